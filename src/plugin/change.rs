//! What `hold`, `extend` and `release` share: write a request, wait for the controller, and tell the outcome.

use std::{convert::Infallible, future::pending, time::Duration};

use anyhow::{anyhow, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    action::{Action, Answer, Edit, Written},
    clock,
    consent::Consent,
    followed::Followed,
    scope::PARALLEL,
    seen::Seen,
    session::Session,
    terminal::{Tone, print_to_stderr},
};
use crate::{
    api::pauses,
    base::Length,
    hold::{Record, Stored},
};

/// One for each attempt at a write, while others keep changing the object.
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(2), Duration::from_millis(100)).with_max_times(10);
/// After this long without an answer, the user is told what the plugin waits for.
const PROGRESS_NOTE_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DryRun {
    None,
    Client,
    Server,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct WriteFlags {
    /// Do not ask before destroying a VM, or before taking something from another person's hold
    #[arg(long, short)]
    pub yes: bool,
    /// How long to wait for the controller
    #[arg(long, value_name = "LENGTH", default_value = "30s", value_parser = clock::length)]
    pub timeout: Length,
    /// Only say what would be written. Unless it is `client`, the server checks the write
    #[arg(long, value_name = "HOW", default_value = "none", hide_default_value = true, num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    pub dry_run: DryRun,
}

pub enum Waited {
    Answered(Seen),
    /// The object as it is when the time is up.
    TimedOut(Seen),
    Gone,
}

impl Session {
    /// Writes to all objects first, so that a slow answer about one leaves no other unprotected.
    pub async fn carry_out(&self, action: &impl Action, objects: Vec<Seen>, flags: &WriteFlags) -> anyhow::Result<()> {
        let is_unasked = flags.yes || flags.dry_run != DryRun::None;
        let consent = if is_unasked { Consent::TO_ALL } else { self.ask(action, &objects).await? };
        let plan = |seen: &Seen| consent.check(action, seen).and_then(|()| action.plan(seen));
        let writes = stream::iter(objects).map(|seen| self.write(seen, flags.dry_run, plan));
        let written: Vec<_> = writes.buffered(PARALLEL).collect().await;
        let deadline = Instant::now() + Duration::from_secs(flags.timeout.as_seconds().into());
        let shared_watch = self.share_watch(&written);
        let outcomes = stream::iter(written).map(|written| async move {
            let written = written?;
            let mut answer = match flags.dry_run {
                DryRun::None => action.follow(&written, deadline).await?,
                _ if written.edit.is_empty() => Answer::new("unchanged", " (dry run)"),
                _ => Answer::new(
                    "would get",
                    &format!(" these changes to its annotations: {} (dry run)", written.edit.words()),
                ),
            };
            answer.notes.splice(..0, written.edit.notes);
            answer.shortfalls.extend(written.edit.shortfalls);
            anyhow::Ok((written.before, answer))
        });
        let tell = outcomes.buffered(PARALLEL).for_each(async |outcome| match outcome {
            Ok((seen, Answer { word, rest, notes, shortfalls })) => {
                let tone = if shortfalls.is_empty() { Tone::Good } else { Tone::Doubtful };
                self.terminal.toned(tone, &format!("{seen} {word}"), &rest);
                for note in notes {
                    self.terminal.line(&format!("  {note}."));
                }
                for shortfall in shortfalls {
                    self.terminal.fail(&anyhow!("{seen}: {shortfall}"));
                }
            }
            Err(error) => self.terminal.fail(&error),
        });
        let progress_note = async {
            sleep(PROGRESS_NOTE_AFTER).await;
            print_to_stderr(&format!("Waiting up to {} for the controller...", clock::brief(flags.timeout)));
            pending::<()>().await;
        };
        tokio::select! {
            () = tell => {}
            () = progress_note => {}
            never = shared_watch => match never {},
        }
        Ok(())
    }

    /// Follows the changed objects with one watch, if they are more than are waited for at once. For fewer, a watch on
    /// each is as fast, and brings no news of the rest of the cluster.
    fn share_watch<'a>(&'a self, written: &[anyhow::Result<Written>]) -> impl Future<Output = Infallible> + use<'a> {
        let was_stored = |written: &&Written| written.after.meta.version != written.before.meta.version;
        let changed: Vec<&Seen> = written.iter().flatten().filter(was_stored).map(|written| &written.after).collect();
        let first_write = changed.iter().map(|seen| seen.meta.version.clone()).min();
        let followed = (changed.len() > PARALLEL).then(|| self.followed.get_or_init(|| Followed::new(changed)));
        async move {
            match followed {
                Some(followed) => followed.watch(&self.scope, &self.scope.resource, first_write).await,
                None => pending().await,
            }
        }
    }

    /// Makes the edit that `plan` gives for the object as it is at the moment of the write.
    pub async fn write(
        &self,
        mut seen: Seen,
        dry_run: DryRun,
        plan: impl Fn(&Seen) -> anyhow::Result<Edit>,
    ) -> anyhow::Result<Written> {
        let scope = &self.scope;
        if let Some(record) = seen.record().filter(|_| seen.carrier != scope.carrier) {
            let Record { namespace, machine, .. } = record;
            bail!(
                "{seen} has no Node. Change it in the pool manager's cluster, with: --machine -n {namespace} {machine}"
            );
        }
        let api = if dry_run == DryRun::None { scope.api.clone() } else { scope.api.dry_run() };
        for pause in PAUSES.build() {
            if let Stored::Unreadable(why) = &seen.stored {
                bail!("{seen} is left as it is, because {why}");
            }
            let edit = plan(&seen)?.against(&seen);
            if edit.is_empty() || dry_run == DryRun::Client {
                return Ok(Written { after: seen.clone(), before: seen, edit });
            }
            let annotations = self.signed(&seen, &edit).await;
            let mut patch = json!({"metadata": {"annotations": annotations}});
            if let Some(cordon) = edit.cordon {
                patch["spec"] = json!({"unschedulable": cordon});
            }
            match api.merge(&scope.resource, &seen.meta, patch).await {
                Ok(text) => return Ok(Written { after: scope.read(&text)?, before: seen, edit }),
                Err(error) if error.is_conflict() || error.is_not_found() => sleep(pause).await,
                Err(error) => return Err(scope.explain(&error).context(format!("cannot change {seen}"))),
            }
            let fresh = scope.get(&seen.meta.name).await?.filter(|fresh| fresh.meta.uid == seen.meta.uid);
            seen = fresh.ok_or_else(|| anyhow!("too late: {seen} is gone"))?;
        }
        bail!("{seen} keeps changing. Try again")
    }

    /// Follows an object until `is_answered` says so.
    pub async fn wait(
        &self,
        seen: &Seen,
        deadline: Instant,
        is_answered: impl Fn(&Seen) -> bool,
    ) -> anyhow::Result<Waited> {
        if is_answered(seen) {
            return Ok(Waited::Answered(seen.clone()));
        }
        let answer = async {
            if let Some(shared) = self.followed.get().filter(|followed| followed.has(seen)) {
                return shared.until(seen, &is_answered).await;
            }
            let one = self.scope.resource.clone().named(&seen.meta.name);
            let own = Followed::new([seen]);
            tokio::select! {
                never = own.watch(&self.scope, &one, None) => match never {},
                answer = own.until(seen, &is_answered) => answer,
            }
        };
        let latest = match timeout_at(deadline, answer).await {
            Ok(answer) => answer,
            Err(_) => self.scope.get(&seen.meta.name).await?.filter(|now| now.meta.uid == seen.meta.uid),
        };
        Ok(match latest {
            None => Waited::Gone,
            Some(now) if is_answered(&now) => Waited::Answered(now),
            Some(now) => Waited::TimedOut(now),
        })
    }
}

impl Waited {
    /// The object with the controller's answer. If there is none, `meanwhile` says what is true until there is.
    pub fn answered(self, asked: &Seen, meanwhile: impl Fn(&Seen) -> String) -> anyhow::Result<Seen> {
        match self {
            Self::Answered(seen) => Ok(seen),
            Self::Gone => bail!("too late: {asked} is gone"),
            Self::TimedOut(seen) => bail!(
                "no controller has answered for {seen}. {}. `kubectl preserve doctor` tells whether one is running",
                meanwhile(&seen)
            ),
        }
    }
}
