//! `kubectl preserve release`.

use anyhow::{bail, ensure};
use tokio::time::Instant;

use super::{
    action::{Action, Answer, Edit, Written},
    change::{DryRun, Waited, WriteFlags},
    choice::Choice,
    clock,
    seen::Seen,
    session::Session,
    status,
    terminal::print_to_stderr,
};
use crate::hold::{Carrier, EffectiveRequest, Fate, Mode, Request, State, Warning, keys, record::term};

const EXAMPLES: &str = "\
Examples:
  kubectl preserve release node-7

  # See what would happen to a whole pool
  kubectl preserve release --pool gpu --dry-run

  # In a script, even if that deletes the VM
  kubectl preserve release node-7 --yes";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    flags: WriteFlags,
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let mut objects = session.choose(&options.choice).await?;
    if options.choice.is_wholesale() {
        objects.retain(Seen::is_held_or_requested);
        if objects.is_empty() {
            print_to_stderr("None of them is held or asked about.");
        }
    }
    let releasing = Releasing { session, is_dry_run: options.flags.dry_run != DryRun::None };
    session.carry_out(&releasing, objects, &options.flags).await
}

/// The request on the machine's other object, if it keeps the hold going whatever is done to this one.
fn lasting_other_request(seen: &Seen) -> Option<&EffectiveRequest> {
    term::lasting_request(seen.record()?, seen.carrier.other(), clock::now())
}

/// What the object would ask for without our key.
fn request_without_own_key(seen: &Seen) -> EffectiveRequest {
    Request::read(|key| seen.meta.annotations.get(key).filter(|_| key != keys::PRESERVE)).effective()
}

/// Whether it takes `false` to end the hold: nobody asked for it, or the pool may put the request back.
fn needs_opt_out(seen: &Seen) -> bool {
    let is_plain =
        seen.effective().own_key && seen.effective().is_request() && request_without_own_key(seen).mode.is_none();
    seen.hold().is_some_and(|hold| !(hold.trigger.is_manual() && is_plain)) && lasting_other_request(seen).is_none()
}

pub struct Releasing<'a> {
    pub session: &'a Session,
    pub is_dry_run: bool,
}

impl Action for Releasing<'_> {
    fn plan(&self, seen: &Seen) -> anyhow::Result<Edit> {
        if !seen.is_held_or_requested() {
            return Ok(Edit::default());
        }
        let mut edit = Edit::withdrawal();
        if needs_opt_out(seen) {
            edit.set(keys::PRESERVE, "false");
        }
        edit.notes.extend((self.is_dry_run && self.destroys(seen)).then(|| format!("After a release {}", seen.fate)));
        if self.is_dry_run && lasting_other_request(seen).is_some() {
            edit.notes.push(format!("The request on its {} would keep it held", seen.carrier.other().name()));
        }
        Ok(edit)
    }

    fn takes(&self, seen: &Seen) -> Option<String> {
        // The request on the other object stays, and with it whatever is written there.
        let has_effect = seen.effective().is_request() || lasting_other_request(seen).is_none();
        has_effect.then(|| if seen.hold().is_some() { "end that hold" } else { "take that request back" }.into())
    }

    fn destroys(&self, seen: &Seen) -> bool {
        seen.is_held_or_requested() && lasting_other_request(seen).is_none() && seen.fate.destroys_vm()
    }

    async fn follow(&self, Written { before, after, .. }: &Written, deadline: Instant) -> anyhow::Result<Answer> {
        let mut answer = Answer::new("released", "");
        let is_answered = |seen: &Seen| match seen.record().map(|record| (record, &record.state)) {
            Some((_, State::Held(_))) => seen.answer().is_some(),
            Some((_, State::Ending(_))) => seen.meta.is_deleting(),
            Some((record, State::Armed { .. } | State::Refused { .. })) => {
                !record.requests.on(seen.carrier).is_request() || seen.effective().is_request()
            }
            _ => true,
        };
        let seen = match self.session.wait(after, deadline, is_answered).await? {
            Waited::Gone => return Ok(Answer { rest: ", and is gone".into(), ..answer }),
            Waited::TimedOut(seen) if matches!(seen.record().map(|record| &record.state), Some(State::Ending(_))) => {
                answer.notes.push(format!("The controller has not finished yet: {}", before.fate));
                answer.notes.extend(opt_out_note(&seen));
                return Ok(answer);
            }
            waited => waited.answered(after, |seen| {
                let note = opt_out_note(seen).map(|note| format!(". {note}")).unwrap_or_default();
                format!("The release is written, and counts once one sees it{note}")
            })?,
        };
        if seen.hold().is_some() {
            bail!("{seen} is still held: {}", self.why_held(&seen));
        }
        if before.hold().is_none() {
            answer.word = if before.is_held_or_requested() { "is no longer asked for" } else { "is not held" };
        } else if !before.fate.destroys_vm() || !seen.meta.is_deleting() && !is_let_go(&seen) {
            answer.notes.extend(cordon_note(&seen));
            answer.notes.extend(status::uncounted_faults(&seen));
        } else {
            answer.rest = format!(": {}", if before.fate == Fate::LetGo { Fate::LetGo } else { Fate::Deleted });
        }
        if seen.record().is_some_and(|record| matches!(record.state, State::Armed { .. })) {
            let carrier = if seen.effective().is_request() { seen.carrier } else { seen.carrier.other() };
            answer.notes.push(format!("It is still armed, by a request on the {}", carrier.name()));
        }
        if needs_opt_out(before) {
            answer.notes.extend(self.remove_opt_out(seen).await);
        }
        Ok(answer)
    }
}

pub fn cordon_note(seen: &Seen) -> Option<String> {
    let cure = format!("kubectl uncordon {}", seen.meta.name);
    seen.is_cordoned.then(|| format!("It is still cordoned, so an autoscaler may remove it. Undo that with: {cure}"))
}

fn is_let_go(seen: &Seen) -> bool {
    seen.record().is_some_and(|record| matches!(record.state, State::LetGo { .. }))
}

fn opt_out_note(seen: &Seen) -> Option<String> {
    (seen.effective().mode == Some(Mode::Never))
        .then(|| format!("{}=false stays on it, and rules out automatic holds until you remove it", keys::PRESERVE))
}

impl Releasing<'_> {
    fn why_held(&self, seen: &Seen) -> String {
        let Some((theirs, hold)) = lasting_other_request(seen).zip(seen.hold()) else {
            if seen.effective().is_request() {
                return "a new request has been made".into();
            }
            let note = opt_out_note(seen).map(|note| format!(". {note}")).unwrap_or_default();
            for warning in seen.warnings() {
                if let Warning::EndingWaits { read } = warning {
                    return format!("{read}. The release counts when that is over{note}");
                }
            }
            return format!("its pool is frozen, or its cluster is paused. The release counts when that is over{note}");
        };
        let owner = theirs.owner.as_ref().map(|owner| format!(" by {owner}")).unwrap_or_default();
        let cure = match (seen.carrier, seen.record()) {
            (Carrier::Node, Some(record)) => format!(
                "In the pool manager's cluster, end that with: kubectl preserve release --machine -n {} {}",
                record.namespace, record.machine
            ),
            _ => "Release the node too".into(),
        };
        let until = self.session.clock.countdown(hold.deadline);
        format!("a request{owner} on its {} keeps it until {until}. {cure}", seen.carrier.other().name())
    }

    /// Takes `false` off again, since it would rule out every later automatic hold. Returns a note if it stays.
    async fn remove_opt_out(&self, seen: Seen) -> Option<String> {
        let is_going = seen.meta.is_deleting() || is_let_go(&seen);
        let plan = |seen: &Seen| {
            let request = request_without_own_key(seen);
            let would_hold_again = if is_going { request.is_request() } else { request.is_for_now() };
            ensure!(!would_hold_again, "the pool has put its own request back");
            let mut edit = Edit::default();
            edit.annotations.extend((seen.effective().mode == Some(Mode::Never)).then_some((keys::PRESERVE, None)));
            Ok(edit)
        };
        let note = opt_out_note(&seen).filter(|_| !is_going);
        let error = self.session.write(seen, DryRun::None, plan).await.err()?;
        note.map(|note| format!("{note}: {error:#}"))
    }
}
