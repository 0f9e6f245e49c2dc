//! `kubectl preserve drain`. The controller does the work, so it takes no more rights than a hold.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::time::Instant;

use super::{
    action::{Action, Answer, Edit, Written},
    change::{Waited, WriteFlags},
    choice::Choice,
    seen::Seen,
    session::Session,
    status,
};
use crate::hold::{Drain, DrainMode, Order, OrderedDrain};

const EXAMPLES: &str = "\
The pods' logs and emptyDir files are kept first, if a collector can run on the node.

Examples:
  # Move the pods off a held node, whether it has failed or not
  kubectl preserve drain node-7

  # Let pods onto a healthy one again
  kubectl preserve drain node-7 --cancel";

/// Pods may take minutes to leave, but a controller that has not begun by now is not there.
const FIRST_ANSWER: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("timeout", |timeout| timeout.default_value("5m")))]
pub struct Options {
    #[command(flatten)]
    choice: Choice,
    /// Also delete the pods that are left once the node has been not ready for five minutes. If the VM
    /// still runs, two copies of a pod may then run at once
    #[arg(long)]
    force: bool,
    /// Take the order back
    #[arg(long, conflicts_with = "force")]
    cancel: bool,
    #[command(flatten)]
    flags: WriteFlags,
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let objects = session.choose_held(&options.choice).await?;
    if options.cancel {
        session.carry_out(&Cancelling { session }, objects, &options.flags).await
    } else {
        session.carry_out(&Draining { session, is_forced: options.force }, objects, &options.flags).await
    }
}

fn progress(seen: &Seen) -> Option<Drain> {
    seen.hold()?.ordered_drain().cloned()
}

fn is_frozen(seen: &Seen) -> bool {
    seen.hold().and_then(|hold| hold.orders.drain.as_ref()).is_some_and(|ordered| ordered.is_frozen)
}

struct Draining<'a> {
    session: &'a Session,
    is_forced: bool,
}

impl Action for Draining<'_> {
    fn plan(&self, seen: &Seen) -> anyhow::Result<Edit> {
        let (record, hold) = seen.record().zip(seen.hold()).with_context(|| {
            format!("{seen} is not held. Hold it first, so that no autoscaler removes it once it is empty")
        })?;
        let (other, wanted) = (seen.carrier.other(), if self.is_forced { DrainMode::Force } else { DrainMode::Evict });
        let theirs = record.requests.on(other).drain;
        if let Some(mode) = theirs.filter(|mode| *mode < wanted) {
            bail!(
                "{seen} is not drained: the request on its {} says drain={}, and the gentler mode counts",
                other.name(),
                mode.name()
            );
        }
        let mut edit = Edit::default();
        edit.annotations.extend([Order::Return, Order::MakeRoom].map(|order| (order.key(), None)));
        edit.set(Order::Drain.key(), &hold.start);
        edit.annotations.insert(Order::Force.key(), self.is_forced.then(|| hold.start.to_string()));
        let mode = record.requests.drain().unwrap_or(hold.terms.drain);
        if mode < wanted {
            let (mode, wanted) = (mode.name(), wanted.name());
            edit.notes.push(format!("Its drain mode changes from {mode} to {wanted}, for as long as the order stands"));
        }
        Ok(edit)
    }

    fn takes(&self, seen: &Seen) -> Option<String> {
        let ordered = seen.hold()?.orders.drain.as_ref();
        ordered
            .is_none_or(|order| self.is_forced && !order.is_forced)
            .then(|| "evict its pods, which ends their processes".into())
    }

    async fn follow(&self, Written { after, .. }: &Written, deadline: Instant) -> anyhow::Result<Answer> {
        let is_mine = |order: &OrderedDrain| order.is_forced == self.is_forced;
        let has_begun = |seen: &Seen| seen.hold().is_none_or(|hold| hold.orders.drain.as_ref().is_some_and(is_mine));
        let waited = self.session.wait(after, deadline.min(Instant::now() + FIRST_ANSWER), has_begun).await?;
        let seen = waited.answered(after, |_| "The order stays, and counts once one sees it".into())?;
        // Pods that are stuck on a dead node do not leave by waiting.
        let is_over = |seen: &Seen| {
            is_frozen(seen) || !matches!(progress(seen), Some(Drain::Pending | Drain::Waiting { stuck: 0, .. }))
        };
        let (Waited::Answered(seen) | Waited::TimedOut(seen)) = self.session.wait(&seen, deadline, is_over).await?
        else {
            bail!("too late: {after} is gone");
        };
        let goes_on = "The controller goes on, and `kubectl preserve describe` shows how far it is";
        match progress(&seen) {
            Some(Drain::Done) => Ok(Answer { notes: status::news(after, &seen), ..Answer::new("drained", "") }),
            None => bail!("{seen} is not drained: its hold has ended, or somebody took the order back"),
            Some(Drain::Skipped) => bail!("{seen} is not drained: it has no Node, or a request says drain=never"),
            _ if is_frozen(&seen) => {
                bail!("{seen} is not drained yet: its pool is frozen. The order counts when that is over")
            }
            Some(Drain::Pending) => bail!("{seen} is not empty yet. {goes_on}"),
            Some(waiting @ Drain::Waiting { .. }) => {
                let mode = seen.record().zip(seen.hold()).map(|(record, hold)| hold.drain_mode(&record.requests));
                let advice = mode.and_then(|mode| waiting.advice(mode)).map(|it| it + ". ").unwrap_or_default();
                bail!("{seen} is not empty yet. {waiting}. {advice}{goes_on}")
            }
        }
    }
}

struct Cancelling<'a> {
    session: &'a Session,
}

impl Action for Cancelling<'_> {
    fn plan(&self, seen: &Seen) -> anyhow::Result<Edit> {
        let (key, other) = (Order::Drain.key(), seen.carrier.other().name());
        ensure!(
            seen.meta.annotations.has(key) || progress(seen).is_none(),
            "the order to drain {seen} is on its {other}"
        );
        Ok(Edit { annotations: [(key, None), (Order::Force.key(), None)].into(), ..Edit::default() })
    }

    async fn follow(&self, Written { after, .. }: &Written, deadline: Instant) -> anyhow::Result<Answer> {
        let waited = self.session.wait(after, deadline, |seen| progress(seen).is_none()).await?;
        let seen = waited.answered(after, |_| "The order is removed, and the taint is still there".into())?;
        let has_failed = seen.hold().is_some_and(|hold| hold.condition.is_failed());
        let note = "It has failed, so it stays tainted, and is drained unless you hold it with --drain never";
        Ok(Answer {
            notes: Vec::from_iter(has_failed.then(|| note.into())),
            ..Answer::new("has no order to drain", "")
        })
    }
}
