//! What a test can see of a case.

use jiff::Timestamp;

use super::{
    fixture::{Case, On},
    objects::{NO_SCALE_DOWN, Node, carrier, record_of},
};
use crate::hold::{EndReason, Hold, HoldEvent, Record, State, Status, Step, Warning, keys};

impl Case {
    pub fn node(&self) -> &Node {
        self.node.as_ref().unwrap()
    }

    pub fn get(&self, on: On, key: &str) -> Option<&str> {
        match on {
            On::Machine => self.machine.meta.annotation(key),
            On::Node => self.node().meta.annotation(key),
        }
    }

    pub fn record(&self) -> Option<&Record> {
        record_of(self.style, &self.machine, self.node.as_ref())
    }

    /// The warnings that stand in the record.
    pub fn warnings(&self) -> Vec<Warning> {
        self.record().iter().flat_map(|record| record.warnings.clone()).collect()
    }

    /// The warnings that have been told so far.
    pub fn warned(&self) -> Vec<Warning> {
        self.told
            .iter()
            .filter_map(|it| if let HoldEvent::Warning(it) = it { Some(it.clone()) } else { None })
            .collect()
    }

    pub fn state(&self) -> State {
        self.record().map_or(State::Idle, |record| record.state.clone())
    }

    #[track_caller]
    pub fn hold(&self) -> &Hold {
        let Some(hold) = self.record().and_then(Record::hold) else { panic!("not held: {:?}", self.told) };
        hold
    }

    /// Whether the record has a hold and the guard can see that.
    pub fn is_held(&self) -> bool {
        self.record().is_some_and(|record| record.hold().is_some())
            && carrier(self.style, &self.machine, self.node.as_ref()).has_label(keys::PRESERVED)
    }

    pub fn is_detached(&self) -> bool {
        self.record().is_some_and(|record| record.placement.is_outside())
    }

    pub fn is_deleted(&self) -> bool {
        self.writes.iter().any(|step| matches!(step, Step::Delete(_)))
    }

    /// Whether the guard lets the pool manager delete the machine for its present failure.
    pub fn is_let_go(&self) -> bool {
        matches!(&self.machine.status, Status::Failed { id } if self.get(On::Machine, keys::VERDICT) == Some(id))
    }

    /// Whether the Node has none of the marks of a hold.
    pub fn is_unmarked(&self) -> bool {
        let node = self.node();
        !node.is_tainted()
            && !node.meta.has_label(keys::PRESERVED)
            && [NO_SCALE_DOWN, keys::EXPIRES_AT].iter().all(|key| node.meta.annotation(key).is_none())
            && node.preserved.as_ref().is_none_or(|preserved| !preserved.held)
    }

    /// Whether nothing shows that the machine was ever asked about.
    pub fn is_as_found(&self) -> bool {
        let new = Self::of(self.style);
        (&self.machine.meta, self.machine.owned || !self.style.has_sets()) == (&new.machine.meta, true)
            && (&self.node().meta, &self.node().preserved) == (&new.node().meta, &None)
    }

    pub fn endings(&self) -> Vec<EndReason> {
        self.told
            .iter()
            .filter_map(|told| if let HoldEvent::Ended(reason) = told { Some(*reason) } else { None })
            .collect()
    }

    /// The reasons of the Events so far.
    pub fn events(&self) -> Vec<&str> {
        self.told.iter().map(HoldEvent::name).collect()
    }

    /// How many Events had this reason.
    pub fn count(&self, event: &str) -> usize {
        self.events().into_iter().filter(|name| *name == event).count()
    }

    pub fn wake_at(&self) -> Option<Timestamp> {
        self.decide().wake_at
    }

    pub fn follows_pool(&self) -> bool {
        self.decide().follows_pool
    }
}
