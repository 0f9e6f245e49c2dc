//! `kubectl preserve hold`.

use std::time::Duration;

use anyhow::{bail, ensure};
use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use tokio::time::{Instant, sleep};

use super::{
    action::{Action, Answer, Edit, Written},
    change::{DryRun, WriteFlags},
    choice::Choice,
    clock::{self, Clock},
    consent::Claim,
    seen::Seen,
    session::Session,
    status,
    terminal::print_to_stderr,
};
use crate::{
    api::{Api, Resource, to_json},
    base::{CLOCK_TOLERANCE, Length},
    hold::{
        Carrier, DrainMode, EffectiveRequest, Hold, Mode, Order, Refusal, Request, State, Warning, keys, record::term,
    },
    provider::is_spot,
};

const EXAMPLES: &str = "\
Examples:
  # Keep a node over the weekend, and keep new pods off it
  kubectl preserve hold node-7 --until 'monday 09:00' --cordon --reason 'disk hangs'

  # Catch the next failure anywhere in a pool
  kubectl preserve hold --pool gpu --when-failed --for 2d

  # Hand a hold over
  kubectl preserve hold node-7 --owner next-shift

  # Hold a machine that never joined
  kubectl preserve hold --machine -n shoot--dev gpu-z1-5d8f7-x7k2p";

/// The pauses between looks at an object's Events, while there is no answer.
const EVENT_PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(2))
    .with_max_delay(Duration::from_secs(8))
    .without_max_times();

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    #[command(flatten)]
    choice: Choice,
    /// How long from now, or from the failure, such as 90m or 3d [default: the pool's timeout]
    #[arg(long = "for", value_name = "LENGTH", value_parser = clock::length, conflicts_with = "until")]
    length: Option<Length>,
    /// Until when, such as '2030-01-31 09:00' or 'monday 09:00'. Without a zone it is local time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Hold only from the next failure on
    #[arg(long)]
    when_failed: bool,
    /// Why, for whoever looks next
    #[arg(long, value_name = "TEXT", value_parser = text)]
    reason: Option<String>,
    /// Whose hold it is. On a running hold this hands it over [default: your Kubernetes user]
    #[arg(long, value_name = "NAME", value_parser = text)]
    owner: Option<String>,
    /// How the node is drained if it fails: auto, evict, force or never [default: as the pool says]
    #[arg(long, value_name = "MODE", value_parser = drain)]
    drain: Option<DrainMode>,
    /// Also cordon the node. The cordon outlasts the hold
    #[arg(long, conflicts_with = "when_failed")]
    cordon: bool,
    #[command(flatten)]
    flags: WriteFlags,
}

fn text(text: &str) -> anyhow::Result<String> {
    ensure!(!text.trim().is_empty() && text.len() <= Request::MAX_TEXT, "expected {}", keys::accepted(keys::REASON));
    Ok(text.trim().into())
}

fn drain(text: &str) -> Result<DrainMode, String> {
    DrainMode::parse(text).ok_or_else(|| format!("expected {}", keys::accepted(keys::DRAIN)))
}

pub async fn caller(api: &Api) -> Option<String> {
    const REVIEWS: Resource = Resource::new("authentication.k8s.io", "v1", "SelfSubjectReview", "selfsubjectreviews");
    let answer = api.dry_run().create(&REVIEWS, &to_json(&SelfSubjectReview::default())).await.ok()?;
    serde_json::from_str::<SelfSubjectReview>(&answer).ok()?.status?.user_info?.username
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    ensure!(!options.cordon || session.scope.carrier == Carrier::Node, "only a node can be cordoned, not a machine");
    let until = options.until.as_ref().map(|text| session.clock.deadline(text, clock::now())).transpose()?;
    let (objects, caller) = tokio::join!(session.choose(&options.choice), session.user());
    let (objects, caller) = (objects?, caller.map(str::to_owned));
    if caller.is_none() && options.owner.is_none() && !objects.is_empty() {
        print_to_stderr("The cluster does not say who you are, so the hold has no owner. --owner names one.");
    }
    let new_request = NewRequest { options, until, caller, clock: &session.clock };
    let asked_at = CLOCK_TOLERANCE.before(session.scope.api.clock().now());
    let holding = Holding { session, new_request, asked_at };
    let count = objects.len();
    // No question may keep the other nodes waiting.
    let (claimed, free): (Vec<_>, _) =
        objects.into_iter().partition(|seen| Claim::on(seen).is_some() && holding.takes(seen).is_some());
    session.carry_out(&holding, free, &options.flags).await?;
    session.carry_out(&holding, claimed, &options.flags).await?;
    if count > 1 {
        print_to_stderr(&format!(
            "This may cost up to {count} extra VMs: a held machine is replaced if it fails, or if its pool is rolled out."
        ));
    }
    Ok(())
}

/// Whether the deadline comes from the other object's request, which no request on this one can shorten.
fn rests_on_other_object(seen: &Seen, hold: &Hold) -> bool {
    let other = seen.record().and_then(|record| term::supporting_request(record, seen.carrier.other()));
    let request = seen.effective();
    other.is_some() && !request.is_request() && term::named_by(&request, None, hold).is_none()
}

struct NewRequest<'a> {
    options: &'a Options,
    until: Option<Timestamp>,
    caller: Option<String>,
    clock: &'a Clock,
}

impl NewRequest<'_> {
    /// Whether a request has another owner, who stays.
    fn is_anothers(&self, request: &EffectiveRequest) -> bool {
        request.owner.is_some() && request.owner != self.caller && self.options.owner.is_none()
    }

    fn deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.until.or(self.options.length.map(|length| length.after(now)))
    }

    fn shortens(&self, request: &EffectiveRequest) -> bool {
        let (length, until) = (self.options.length, self.until);
        request.is_request()
            && ((length.is_some() && length < request.length) || (until.is_some() && until < request.until))
    }

    /// What this takes from the hold or the request that is there.
    fn takes(&self, seen: &Seen, now: Timestamp) -> Vec<String> {
        let (request, hold, mut taken) = (seen.effective(), seen.hold(), Vec::new());
        if self.options.when_failed && hold.is_some_and(|hold| !term::has_failed(hold)) {
            return taken;
        }
        if let Some(hold) = hold {
            let earlier =
                self.deadline(now).filter(|wanted| *wanted < hold.own_end() && !rests_on_other_object(seen, hold));
            taken.extend(earlier.map(|it| {
                format!("move its deadline from {} to {}", self.clock.show(hold.own_end()), self.clock.show(it))
            }));
        } else if self.shortens(&request) {
            taken.push("shorten its term".into());
        }
        let mode = request.drain.or(seen.record().zip(hold).map(|(record, hold)| hold.drain_mode(&record.requests)));
        let harder = self.options.drain.filter(|wanted| *wanted > mode.unwrap_or_default());
        taken.extend(harder.map(|wanted| format!("change its drain mode to {}", wanted.name())));
        let heir = self.options.owner.as_ref().filter(|owner| request.owner.as_ref().is_some_and(|it| it != *owner));
        taken.extend(heir.map(|owner| format!("hand it over to {owner}")));
        taken
    }

    fn edit(&self, seen: &Seen, now: Timestamp) -> Edit {
        let (options, request, hold) = (self.options, seen.effective(), seen.hold());
        if options.when_failed && hold.is_some_and(|hold| !term::has_failed(hold)) {
            // Writing `when-failed` in place of `now` would end the hold.
            let note = "It is held already, whether it fails or not, so nothing was changed".into();
            return Edit { notes: vec![note], ..Edit::default() };
        }
        // Terms that stand without a request or a hold are left over, and not part of this request.
        let is_live = hold.is_some() || request.is_request();
        let (mut edit, request) =
            if is_live { (Edit::default(), request) } else { (Edit::withdrawal(), EffectiveRequest::default()) };
        edit.annotations.retain(|key, _| key.starts_with(keys::PREFIX));
        let mode = if options.when_failed && !request.is_for_now() { Mode::WhenFailed } else { Mode::Now };
        edit.set(keys::PRESERVE, if mode == Mode::Now { "now" } else { "when-failed" });
        edit.cordon = options.cordon.then_some(true);
        if let Some(drain) = options.drain {
            edit.set(keys::DRAIN, drain.name());
        }
        if options.drain == Some(DrainMode::Never) {
            edit.annotations.extend([Order::Drain, Order::Force].map(|order| (order.key(), None)));
        }
        if let Some(hold) = hold {
            self.move_deadline(seen, hold, now, &mut edit);
        } else {
            self.set_term(seen, &request, mode, &mut edit);
        }
        self.set_owner_and_reason(seen, &request, &mut edit);
        edit
    }

    /// `for` counts from the start of a hold, and the user counts from now. So a running hold gets `until`.
    fn move_deadline(&self, seen: &Seen, hold: &Hold, now: Timestamp, edit: &mut Edit) {
        // The user is asked before a hold that somebody claims is shortened. Without a claim there is no question.
        let (wanted, may_shorten) = (self.deadline(now), self.options.flags.yes || Claim::on(seen).is_some());
        let request = seen.effective();
        if rests_on_other_object(seen, hold) {
            return edit.annotations.extend(wanted.map(|wanted| (keys::UNTIL, Some(wanted.to_string()))));
        }
        if let Some(wanted) = wanted.filter(|wanted| may_shorten || *wanted >= hold.own_end()) {
            edit.set(keys::UNTIL, &wanted);
            return;
        }
        if let Some(wanted) = wanted {
            edit.notes.push(format!(
                "It was held for longer already. To shorten that to {}, add --yes",
                self.clock.show(wanted)
            ));
        }
        // The running deadline may rest on a request that is gone. Write it out, or the new request would shorten the
        // hold.
        if term::given_by(&request, None, hold) < hold.own_end() {
            edit.set(keys::UNTIL, &hold.own_end());
        }
    }

    fn set_term(&self, seen: &Seen, request: &EffectiveRequest, mode: Mode, edit: &mut Edit) {
        let (length, until) = (self.options.length, self.until);

        if mode == Mode::Now && request.mode == Some(Mode::WhenFailed) {
            edit.notes.push("This replaces a when-failed request, which does not come back after the hold".into());
        } else if self.shortens(request) && !self.options.flags.yes && Claim::on(seen).is_none() {
            return edit.notes.push("The request had a longer term already. To shorten that, add --yes".into());
        }
        if length.is_some() || until.is_some() {
            edit.annotations.insert(keys::FOR, length.map(|length| length.to_string()));
            edit.annotations.insert(keys::UNTIL, until.map(|until| until.to_string()));
        }
    }

    /// Somebody else's owner and reason stay, unless the hold is handed over.
    fn set_owner_and_reason(&self, seen: &Seen, request: &EffectiveRequest, edit: &mut Edit) {
        let options = self.options;
        if self.is_anothers(request) {
            let unwritten = "your reason was not written, because the hold is not yours. Use `kubectl preserve note`";
            let is_new = options.reason.is_some() && options.reason != request.reason;
            return edit.shortfalls.extend(is_new.then(|| unwritten.into()));
        }
        for (key, value) in
            [(keys::OWNER, options.owner.as_ref().or(self.caller.as_ref())), (keys::REASON, options.reason.as_ref())]
        {
            edit.annotations.extend(value.map(|value| (key, Some(value.clone()))));
        }
        if let Some(from) = request.owner.as_ref().filter(|from| options.owner.as_ref().is_some_and(|to| to != *from)) {
            edit.notes.push(format!("Handed over from {from}"));
        }
        let other = seen.carrier.other();
        if let Some(theirs) = seen.record().map(|record| record.requests.on(other)).filter(|theirs| theirs.is_request())
        {
            let owner = theirs.owner.as_deref().unwrap_or("somebody");
            edit.notes.push(format!("On its {}, {owner} asks to hold it too. The later deadline counts", other.name()));
        }
    }
}

struct Holding<'a> {
    session: &'a Session,
    new_request: NewRequest<'a>,
    /// An Event from before this is no answer.
    asked_at: Timestamp,
}

impl Action for Holding<'_> {
    fn plan(&self, seen: &Seen) -> anyhow::Result<Edit> {
        ensure!(!seen.meta.is_deleting(), "{seen} is not held: {}", Refusal::TooLate);
        Ok(self.new_request.edit(seen, clock::now()))
    }

    fn takes(&self, seen: &Seen) -> Option<String> {
        Some(self.new_request.takes(seen, clock::now()).join(", and ")).filter(|taken| !taken.is_empty())
    }

    async fn follow(&self, written: &Written, deadline: Instant) -> anyhow::Result<Answer> {
        let (session, mine) = (self.session, &written.after);
        let is_answered = |seen: &Seen| {
            seen.answer().is_some_and(|record| !matches!(record.state, State::Idle | State::Ending(_)))
                || seen.effective().mode != mine.effective().mode
                || seen.has_no_machine()
        };
        let waited = tokio::select! {
            waited = session.wait(mine, deadline, is_answered) => waited?,
            refusal = self.refused_write(mine) => bail!("{mine} is not fully held. {refusal}. The request stays"),
        };
        let seen = waited.answered(mine, |seen| {
            let until = seen.hold().map(|hold| format!("still held until {}", session.clock.countdown(hold.deadline)));
            format!(
                "It is {}. The request stays, and counts once a controller sees it",
                until.as_deref().unwrap_or("NOT held yet")
            )
        })?;
        match seen.record().map(|record| (record, &record.state, record.refusal())) {
            None if seen.has_no_machine() => self.take_back(written, seen.clone(), Refusal::NoMachine).await,
            Some((record, State::Held(hold), _)) if seen.answer().is_some() => {
                let mut answer = status::held(&session.clock, &written.before, &seen, record, hold);
                answer
                    .notes
                    .splice(..0, written.edit.cordon.map(|_| "It is cordoned, and stays so after the hold".into()));
                let named = term::named_by(&seen.effective(), None, hold)
                    .filter(|_| self.new_request.deadline(hold.start).is_some());
                answer.shortfalls.extend(named.and_then(|wanted| status::cut_short(&session.clock, hold, wanted)));
                Ok(self.completed(answer, written, &seen).await)
            }
            Some((record, State::Armed { length }, _)) if seen.answer().is_some() => {
                let answer = status::armed(&session.clock, &written.before, &seen, record, *length);
                Ok(self.completed(answer, written, &seen).await)
            }
            Some((_, _, Some(refusal))) => self.take_back(written, seen.clone(), refusal).await,
            _ => bail!(
                "{seen}: the hold ended at once, or somebody changed the request. See: kubectl preserve describe {}",
                seen.meta.name
            ),
        }
    }
}

impl Holding<'_> {
    /// Adds what a hold and an armed request have in common.
    async fn completed(&self, mut answer: Answer, written: &Written, seen: &Seen) -> Answer {
        let request = seen.effective();
        if let Some(owner) = request.owner.as_ref().filter(|_| self.new_request.is_anothers(&request)) {
            let reason = request.reason.as_ref().map(|reason| format!(" (\"{reason}\")")).unwrap_or_default();
            answer.notes.push(format!("It belongs to {owner}{reason} and stays so. --owner hands it over"));
        }
        answer.notes.extend(self.session.coming_failure(seen).await);
        answer.notes.extend(status::uncounted_faults(seen));
        if is_spot(&seen.meta.labels) && !written.before.is_held_or_requested() {
            answer.notes.push("It is a spot instance, and no hold can stop the cloud from taking it back".into());
        }
        let in_force = seen.record().and_then(|record| record.requests.drain());
        if let Some((wanted, mode)) =
            self.new_request.options.drain.zip(in_force).filter(|(wanted, mode)| mode < wanted)
        {
            answer.shortfalls.push(format!(
                "its drain mode is {} and not {}, because the gentler of two requests counts",
                mode.name(),
                wanted.name()
            ));
        }
        answer
    }

    /// Waits for the answer that only an Event can give: the controller cannot write to the object.
    async fn refused_write(&self, seen: &Seen) -> String {
        let mut pauses = EVENT_PAUSES.build();
        loop {
            sleep(pauses.next().unwrap_or_default()).await;
            let Ok(mut events) = self.session.scope.events(seen).await else { return std::future::pending().await };
            events.retain(|event| event.is_ours() && event.at >= self.asked_at);
            if let Some(last) = events.pop().filter(|last| last.reason == Warning::WRITE_REFUSED) {
                return last.message;
            }
        }
    }

    /// A refused request would be granted whenever the refusal lifts, long after the user was told no.
    async fn take_back(&self, written: &Written, seen: Seen, refusal: Refusal) -> anyhow::Result<Answer> {
        let other_manager = seen.warnings().find(|it| it.name() == "OtherManager");
        let advice = refusal.advice().map(|advice| format!(". {advice}")).unwrap_or_default();
        let why = other_manager.map_or_else(|| format!("{refusal}{advice}"), Warning::to_string);
        let refused = format!("{seen} is not held ({}): {why}", refusal.name());
        let undo = |now: &Seen| {
            ensure!(now.effective() == written.after.effective() && now.hold().is_none(), "it has changed since");
            let before = |key| (key, written.before.meta.annotations.get(key).map(str::to_owned));
            let annotations = written.edit.annotations.keys().copied().map(before).collect();
            Ok(Edit { annotations, cordon: written.edit.cordon.map(|_| false), ..Edit::default() })
        };
        match self.session.write(seen, DryRun::None, undo).await {
            Ok(undone) if undone.after.effective().is_request() => bail!("{refused}. An earlier request stays on it"),
            Ok(_) => bail!("{refused}. The request was taken back"),
            Err(_) if refusal == Refusal::TooLate => bail!(refused),
            Err(error) => bail!("{refused}. The request could not be taken back: {error:#}"),
        }
    }
}
