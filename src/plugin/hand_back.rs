//! `kubectl preserve return`. The controller puts the machine back into service, and only then is the hold released.

use anyhow::{Context, bail, ensure};
use tokio::time::Instant;

use super::{
    action::{Action, Answer, Edit, Written},
    change::{DryRun, Waited, WriteFlags},
    choice::Choice,
    release::{Releasing, cordon_note},
    seen::Seen,
    session::Session,
};
use crate::hold::{Obstacle, Order, Return, State, Trigger};

const EXAMPLES: &str = "\
Unlike release, this never deletes the VM. If the node cannot return, it stays held and the answer says why.

Examples:
  kubectl preserve return node-7

  # Also if it has been replaced, at the cost of another machine of its set
  kubectl preserve return node-7 --make-room";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("timeout", |timeout| timeout.default_value("90s")))]
pub struct Options {
    #[command(flatten)]
    choice: Choice,
    /// If its set is full, let the pool manager delete another machine in its place, usually the oldest
    #[arg(long)]
    make_room: bool,
    #[command(flatten)]
    flags: WriteFlags,
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let returning = Returning { session, may_make_room: options.make_room };
    let objects = session.choose_held(&options.choice).await?;
    session.carry_out(&returning, objects, &options.flags).await
}

fn progress(seen: &Seen) -> Option<Return> {
    seen.hold()?.orders.back
}

struct Returning<'a> {
    session: &'a Session,
    may_make_room: bool,
}

impl Action for Returning<'_> {
    fn plan(&self, seen: &Seen) -> anyhow::Result<Edit> {
        let hold = seen.hold().with_context(|| format!("{seen} is not held, so there is nothing to return"))?;
        let mut edit = Edit::default();
        edit.set(Order::Return.key(), &hold.start);
        edit.annotations.insert(Order::MakeRoom.key(), self.may_make_room.then(|| hold.start.to_string()));
        Ok(edit)
    }

    fn takes(&self, _: &Seen) -> Option<String> {
        Some("put it back into service, and end that hold".into())
    }

    async fn follow(&self, Written { before, after, .. }: &Written, deadline: Instant) -> anyhow::Result<Answer> {
        let waited = self.session.wait(after, deadline, |seen| self.is_answered(seen)).await?;
        if let Waited::TimedOut(seen) = &waited
            && let Some(state) = progress(seen)
        {
            bail!("{seen} has not returned yet: it is {state}. The order stays. To finish, run this again");
        }
        let seen = waited.answered(after, |_| "The order stays, and counts once one sees it".into())?;
        let notes = match progress(&seen) {
            Some(Return::Refused(obstacle)) => return self.take_back(seen, obstacle).await,
            Some(_) => self.release(seen, deadline).await?,
            None => {
                let is_going = seen.meta.is_deleting() || seen.fate.destroys_vm();
                ensure!(!is_going, "too late: the hold on {seen} has ended, and it is being removed");
                let is_armed = seen.record().is_some_and(|record| matches!(record.state, State::Armed { .. }));
                let armed = is_armed.then(|| "Its when-failed request is armed again".into());
                armed.into_iter().chain(cordon_note(&seen)).collect()
            }
        };
        let origin = before.record().and_then(|record| record.placement.origin());
        let rest = origin.map_or(" to service".into(), |origin| format!(" to service in {}", origin.set));
        Ok(Answer { notes, ..Answer::new("returned", &rest) })
    }
}

impl Returning<'_> {
    fn is_answered(&self, seen: &Seen) -> bool {
        match (seen.record().map(|record| &record.state), progress(seen)) {
            // If we ask to make room, this refusal answered an earlier order.
            (_, Some(Return::Refused(Obstacle::NeedsRoom))) => !self.may_make_room,
            (_, Some(Return::Refused(_))) => true,
            // A hold with another trigger ends by itself once the machine has recovered.
            (Some(State::Held(hold)), state) => {
                state == Some(Return::Done) && matches!(hold.trigger, Trigger::Now | Trigger::Cordon)
            }
            (Some(State::Ending(_)), _) => seen.meta.is_deleting(),
            _ => true,
        }
    }

    /// Returns the notes for the user.
    async fn release(&self, seen: Seen, deadline: Instant) -> anyhow::Result<Vec<String>> {
        let (releasing, context) =
            (Releasing { session: self.session, is_dry_run: false }, format!("{seen} is back in service"));
        let released = async {
            let plan = |seen: &Seen| {
                ensure!(
                    !releasing.destroys(seen),
                    "it stays held, because it has just changed and a release would destroy its VM"
                );
                releasing.plan(seen)
            };
            let written = self.session.write(seen, DryRun::None, plan).await?;
            releasing.follow(&written, deadline).await
        };
        Ok(released.await.context(context)?.notes)
    }

    /// A refused order would be carried out whenever the obstacle goes, long after the user was told no.
    async fn take_back(&self, seen: Seen, obstacle: Obstacle) -> anyhow::Result<Answer> {
        let refused = format!("{seen} stays held, and cannot return to service: {obstacle}");
        let annotations = [Order::Return, Order::MakeRoom].map(|order| (order.key(), None)).into();
        let undo = Edit { annotations, ..Edit::default() };
        match self.session.write(seen, DryRun::None, |_| Ok(undo.clone())).await {
            Ok(_) => bail!(refused),
            Err(error) => bail!("{refused}. The order could not be taken back: {error:#}"),
        }
    }
}
