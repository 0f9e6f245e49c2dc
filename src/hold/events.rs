//! What there is to tell when a record changes.
//!
//! Events, log lines, counters and case files all come from comparing two stored records. So nothing is told that did
//! not happen, and a write whose reply was lost is still told once the watch shows it.

use std::fmt;

use jiff::Timestamp;

use super::{
    Drain, DrainMode, EndReason, Fate, Hold, Obstacle, Outcome, Record, Refusal, Return, State, Trigger, Verdict,
    Warning, record::Orders,
};
use crate::base::{Length, printable};

#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum HoldEvent {
    Armed {
        length: Length,
    },
    Started {
        trigger: Trigger,
        deadline: Timestamp,
        owner: Option<String>,
        reason: Option<String>,
        cannot_stop: Option<String>,
    },
    Refused(Refusal),
    Moved {
        from: Timestamp,
        to: Timestamp,
    },
    TakenOver {
        /// What the hold rests on, if that is what has changed.
        trigger: Option<Trigger>,
        owner: Option<String>,
        reason: Option<String>,
    },
    DrainChanged {
        from: DrainMode,
        to: DrainMode,
    },
    ReasonChanged(Option<String>),
    Failed,
    Recovered,
    Rebooted,
    Detached,
    HandedBack,
    /// The drain is done, or waits for some pods.
    Drain(Drain),
    DrainOrdered,
    DrainWithdrawn,
    Evidence(Outcome),
    ReturnOrdered {
        makes_room: bool,
    },
    ReturnRefused(Obstacle),
    Ended(EndReason),
    Warning(Warning),
    LeftAlone(String),
}

impl HoldEvent {
    /// The reason of the Kubernetes Event.
    pub fn name(&self) -> &str {
        match self {
            Self::Started { .. } => "HoldStarted",
            Self::Refused(Refusal::TooLate) => "TooLate",
            Self::Refused(_) => "HoldRefused",
            Self::Moved { from, to } if to > from => "HoldExtended",
            Self::Moved { .. } => "HoldShortened",
            Self::TakenOver { .. } => "HoldTakenOver",
            Self::DrainChanged { .. } | Self::ReasonChanged(_) => "HoldChanged",
            Self::Failed => "MachineFailed",
            Self::Recovered => "MachineRecovered",
            Self::Rebooted => "NodeRebooted",
            Self::Drain(Drain::Waiting { stuck: 0, .. }) => "DrainBlocked",
            Self::Drain(Drain::Waiting { .. }) => "PodsStuck",
            Self::Drain(_) => "Drained",
            Self::Ended(EndReason::Lost) => "HoldLost",
            Self::Ended(_) => "HoldEnded",
            Self::Evidence(outcome) => outcome.name(),
            Self::Warning(warning) => warning.name(),
            other => <&str>::from(other),
        }
    }

    /// Its message. One that names a deadline or an ending also gives the VM's `fate`, if that is known.
    pub fn text(&self, fate: Option<Fate>) -> String {
        match (self, fate) {
            (Self::Started { .. } | Self::Moved { .. } | Self::Warning(Warning::ExpiresSoon { .. }), Some(fate)) => {
                format!("{self}. At the end {fate}")
            }
            (Self::Ended(reason), Some(fate)) if reason.is_orderly() => format!("{self}. Now {fate}"),
            _ => self.to_string(),
        }
    }

    pub fn is_warning(&self) -> bool {
        use EndReason::{Cleanup, Deleted, Expired, Hibernation, Recovered, Released, Teardown, Uncordoned};
        if let Self::Ended(reason) = self {
            return !matches!(
                reason,
                Expired | Released | Uncordoned | Recovered | Hibernation | Teardown | Cleanup | Deleted
            );
        }
        matches!(
            self,
            Self::Refused(_)
                | Self::Failed
                | Self::Rebooted
                | Self::Drain(Drain::Waiting { .. })
                | Self::Evidence(Outcome { has_succeeded: false, .. })
                | Self::ReturnRefused(_)
                | Self::Warning(_)
                | Self::LeftAlone(_)
        )
    }
}

impl fmt::Display for HoldEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |f: &mut fmt::Formatter<'_>, name: &str, text: &Option<String>| {
            text.iter().try_for_each(|text| write!(f, ". {name}: \"{}\"", printable(text)))
        };
        match self {
            Self::Armed { length } => write!(f, "The machine will be held for {length} if it fails"),
            Self::Started { trigger, deadline, owner, reason, cannot_stop } => {
                let why = match trigger {
Trigger::Now => "somebody asked for that",
Trigger::WhenFailed => "it has failed and had a when-failed request",
Trigger::Automatic => "it has failed and its pool holds failed machines automatically",
Trigger::Cordon => "somebody cordoned it",
};
write!(f, "Held until {deadline}, because {why}")?;
quoted(f, "Owner", owner)?;
quoted(f, "Reason", reason)?;
cannot_stop.iter().try_for_each(|what| write!(f, ". A hold cannot stop {}", printable(what)))
            }
            Self::Refused(refusal) => {
write!(f, "Not held ({}): {refusal}", refusal.name())?;
refusal.advice().iter().try_for_each(|advice| write!(f, ". {advice}"))
}
            Self::Moved { from, to } => write!(f, "The deadline moved from {from} to {to}"),
            Self::TakenOver { trigger, owner, reason } => {
f.write_str(match trigger {
None if owner.is_none() => "The hold no longer has an owner",
None => "The hold was handed over",
Some(Trigger::Now) => "Somebody has asked for the machine, so it stays held even if it is healthy",
Some(Trigger::WhenFailed) => "The hold now rests on a when-failed request, so it ends if the machine recovers",
Some(Trigger::Automatic) => "Nobody asks for the machine any more. It stays held while it is failed",
Some(Trigger::Cordon) => "Nobody asks for the machine any more. It stays held while it is cordoned",
})?;
quoted(f, "Owner", owner)?;
quoted(f, "Reason", reason)
}
Self::DrainChanged { from, to } => write!(f, "The drain mode changed from {} to {}", from.name(), to.name()),
Self::ReasonChanged(None) => f.write_str("The hold's reason was removed"),
Self::ReasonChanged(Some(reason)) => write!(f, "The hold's reason is now \"{}\"", printable(reason)),
Self::Failed => f.write_str("The held machine has failed"),
            Self::Recovered => f.write_str("The held machine has recovered"),
            Self::Rebooted => f.write_str("The held node has rebooted, so what was in its memory is gone"),
            Self::Detached => f.write_str(
                "The machine no longer counts towards its pool, which can now replace it. Its VM is deleted when the hold ends",
            ),
            Self::HandedBack => f.write_str("The machine counts towards its pool again"),
            Self::Drain(progress) => progress.fmt(f),
            Self::DrainOrdered => f.write_str("Somebody has ordered a drain, so the node takes no new pods and its pods are evicted"),
            Self::DrainWithdrawn => f.write_str("The order to drain the node was taken back"),
            Self::Evidence(outcome) => outcome.fmt(f),
            Self::ReturnOrdered { makes_room } => {
let cost = if *makes_room { ". To make room, the pool manager may delete another machine" } else { "" };
write!(f, "Somebody has ordered the machine back into service{cost}")
}
            Self::ReturnRefused(obstacle) => {
                write!(f, "The machine stays held and cannot return to service: {obstacle}")
            }
            Self::Ended(reason) => write!(f, "The hold ended ({}): {reason}", reason.name()),
            Self::Warning(warning) => warning.fmt(f),
            Self::LeftAlone(why) => write!(f, "The machine is kept and left untouched, because {}", printable(why)),
        }
    }
}

/// What happened between two records of one machine, in order.
pub fn events_between(old: Option<&Record>, new: Option<&Record>) -> Vec<HoldEvent> {
    let mut told = Vec::new();
    let (was, is) = (old.and_then(Record::hold), new.and_then(Record::hold));
    let continued = was.filter(|was| is.is_some_and(|is| is.start == was.start));
    if was.is_some() && continued.is_none() {
        told.push(HoldEvent::Ended(match new.map(|new| &new.state) {
            Some(State::Ending(ending)) => ending.reason,
            Some(State::LetGo { verdict: Verdict::Ended(reason) }) => *reason,
            _ => EndReason::Released,
        }));
    }
    let was_outside = old.is_some_and(|old| old.placement.is_outside());
    let Some(new) = new else {
        told.extend(was_outside.then_some(HoldEvent::HandedBack));
        return told;
    };
    match &new.state {
        State::Held(hold) => hold_events(old.zip(continued), new, hold, &mut told),
        State::Armed { length } if !old.is_some_and(|old| matches!(old.state, State::Armed { .. })) => {
            told.push(HoldEvent::Armed { length: *length });
        }
        _ => told.extend(new.refusal().filter(|r| old.and_then(Record::refusal) != Some(*r)).map(HoldEvent::Refused)),
    }
    match (was_outside, new.placement.is_outside()) {
        (false, true) => told.push(HoldEvent::Detached),
        (true, false) => told.push(HoldEvent::HandedBack),
        _ => {}
    }
    // A provider's warning is the same one even if its text has changed.
    let is_same = |one: &Warning, other: &Warning| {
        one == other || (matches!(one, Warning::FromProvider { .. }) && one.name() == other.name())
    };
    let fresh =
        new.warnings.iter().filter(|it| !old.is_some_and(|old| old.warnings.iter().any(|was| is_same(was, it))));
    told.extend(fresh.cloned().map(HoldEvent::Warning));
    if let Some((was, is)) = continued.zip(is) {
        order_events(&was.orders, &is.orders, &mut told);
    }
    told
}

fn hold_events(before: Option<(&Record, &Hold)>, record: &Record, hold: &Hold, told: &mut Vec<HoldEvent>) {
    let [owner, reason] = [record.owner(), record.requests.reason()].map(|text| text.map(str::to_owned));
    let Some((old, was)) = before else {
        let Hold { trigger, deadline, .. } = *hold;
        told.push(HoldEvent::Started { trigger, deadline, owner, reason, cannot_stop: hold.cannot_stop.clone() });
        told.extend(hold.condition.is_failed().then_some(HoldEvent::Failed));
        told.extend(evidence_events(None, hold));
        return;
    };
    if was.trigger != hold.trigger || old.owner() != record.owner() {
        told.push(HoldEvent::TakenOver { trigger: Some(hold.trigger).filter(|it| *it != was.trigger), owner, reason });
    } else if old.requests.reason() != record.requests.reason() {
        told.push(HoldEvent::ReasonChanged(reason));
    }
    // An order that comes or goes has an Event of its own.
    let (from, to) = (was.drain_mode(&old.requests), hold.drain_mode(&record.requests));
    if from != to
        && (was.orders.drain.is_some() == hold.orders.drain.is_some()
            || old.requests.drain() != record.requests.drain())
    {
        told.push(HoldEvent::DrainChanged { from, to });
    }
    if was.deadline != hold.deadline {
        told.push(HoldEvent::Moved { from: was.deadline, to: hold.deadline });
    }
    match (was.condition.is_failed(), hold.condition.is_failed()) {
        (false, true) => told.push(HoldEvent::Failed),
        (true, false) => told.push(HoldEvent::Recovered),
        _ => {}
    }
    if was.boot_id.is_some() && was.boot_id != hold.boot_id {
        told.push(HoldEvent::Rebooted);
    }
    told.extend(evidence_events(Some(was), hold));
    told.extend(drain_event(was.condition.drain(), hold.condition.drain()));
}

fn evidence_events(was: Option<&Hold>, is: &Hold) -> Vec<HoldEvent> {
    let Some(evidence) = &is.evidence else { return Vec::new() };
    let before = was.and_then(|was| was.evidence.as_ref()).filter(|before| before.since == evidence.since);
    let fresh = evidence.outcomes.iter().filter(|it| before.is_none_or(|before| !before.outcomes.contains(it)));
    fresh.cloned().map(HoldEvent::Evidence).collect()
}

fn drain_event(was: Option<&Drain>, is: Option<&Drain>) -> Option<HoldEvent> {
    is.filter(|it| is != was && matches!(it, Drain::Done | Drain::Waiting { .. })).cloned().map(HoldEvent::Drain)
}

fn order_events(was: &Orders, is: &Orders, told: &mut Vec<HoldEvent>) {
    told.extend(match [was, is].map(|orders| orders.drain.as_ref().map(|drain| &drain.progress)) {
        [None, Some(_)] => Some(HoldEvent::DrainOrdered),
        [Some(_), None] => Some(HoldEvent::DrainWithdrawn),
        [was, is] => drain_event(was, is),
    });
    if is.is_returning() && (!was.is_returning() || (is.makes_room && !was.makes_room)) {
        told.push(HoldEvent::ReturnOrdered { makes_room: is.makes_room });
    }
    if let Some(Return::Refused(obstacle)) = is.back.filter(|_| is.back != was.back) {
        told.push(HoldEvent::ReturnRefused(obstacle));
    }
}
