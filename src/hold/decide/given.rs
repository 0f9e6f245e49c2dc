//! What every rule may read, and the questions that several of them ask.

use std::ops::Deref;

use jiff::Timestamp;

use crate::{
    base::Resources,
    hold::{
        EndReason, Facts, Fate, Found, Health, Hold, Lifecycle, LiveRead, MarkKey, NodeWatch, PeerStamp, Placement,
        Record, Return, SetFacts, Status,
    },
};

/// A rule's result, or the live read without which it has none.
pub type OrRead<T> = Result<T, LiveRead>;

/// Nothing here changes during a decision.
pub struct Given<'a> {
    pub facts: &'a Facts<'a>,
    pub now: Timestamp,
    pub health: Health,
    /// The record as it was before this decision.
    pub stored: Option<&'a Record>,
    /// What a sick node counts for, since its own report may be wrong. This takes a pass over the fleet.
    pub true_size: &'a dyn Fn() -> Option<Resources>,
}

impl<'a> Deref for Given<'a> {
    type Target = Facts<'a>;

    fn deref(&self) -> &Facts<'a> {
        self.facts
    }
}

impl Given<'_> {
    pub fn stored_hold(&self) -> Option<&Hold> {
        self.stored?.hold()
    }

    /// Why no machine of this pool may be held any longer.
    pub fn teardown(&self) -> Option<EndReason> {
        match self.lifecycle {
            Lifecycle::Running | Lifecycle::Moving => None,
            Lifecycle::Hibernating => Some(EndReason::Hibernation),
            Lifecycle::Deleting => Some(EndReason::Teardown),
            Lifecycle::Uninstalling => Some(EndReason::Cleanup),
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.teardown().is_none() && (self.settings.frozen.value || self.lifecycle == Lifecycle::Moving)
    }

    pub fn has_come(&self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| time <= self.now)
    }

    /// Whether the pool manager held this machine before this controller started. Our counts do not refuse such a hold.
    pub fn is_inherited(&self) -> bool {
        self.machine.peer.is_some_and(|peer| peer.stamp == PeerStamp::Inherited)
    }

    /// Whether the Node has just been read live. It is false if that read has failed.
    pub fn has_fresh_node(&self) -> OrRead<bool> {
        self.reads.outcome(LiveRead::Node).ok_or(LiveRead::Node)
    }

    /// The machine's set, unless the machine is detached.
    pub fn own_set(&self, placement: &Placement) -> Option<&SetFacts> {
        self.machine.set.as_ref().filter(|_| !placement.is_outside())
    }

    /// Whether the pool manager has a reason to remove the machine, apart from a failure that the record knows.
    pub fn is_at_risk(&self, placement: &Placement) -> bool {
        if self.nodes == NodeWatch::NeverListed && self.machine.status == Status::Running {
            return self.stored_hold().is_some_and(|hold| hold.at_risk);
        }
        !self.health.is_healthy()
            || self.has_come(self.machine.retires_from)
            || self.has_come(self.own_set(placement).and_then(|set| set.wanted_from))
            || matches!(placement, Placement::Arriving { .. })
    }

    /// Whether the end of this hold would leave the machine to a pool manager that wants it gone.
    pub fn is_unwanted(&self, placement: &Placement, hold: &Hold) -> bool {
        hold.condition.is_down() || hold.orders.back == Some(Return::AwaitsPlace) || self.is_at_risk(placement)
    }

    pub fn fate(&self, placement: &Placement, hold: &Hold) -> Fate {
        Fate::by(placement.is_outside(), self.is_unwanted(placement, hold))
    }
}

pub fn annotation<'a>(found: &'a Found, key: &str) -> Option<&'a str> {
    found.get(&MarkKey::annotation(key)).map(String::as_str)
}
