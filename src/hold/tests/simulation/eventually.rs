//! What must come about, and stay so, once the faults stop and nobody does anything more.

use super::{
    World,
    events::{Event, Incident, Setting},
};
use crate::hold::{
    Cordon, Length, Lifecycle, Record, keys,
    tests::{
        fixture::On,
        objects::{Machine, NO_SCALE_DOWN, Node, PRIORITY, REPAIR_TRACE, Style},
    },
};

impl World {
    pub(super) fn come_to_rest(&mut self) {
        self.faults = 0;
        self.happen(Event::Enter(Lifecycle::Running));
        for policy in 0..2 {
            self.happen(Event::Set { policy, setting: Setting::Frozen(false) });
        }
        self.settle();
        self.befall_each(&[Incident::TheirProtection(false), Incident::Problem(false)]);
        self.wait_for_every_hold();

        self.happen(Event::Pin(None));
        self.withdraw_every_request();
        self.check_as_found();

        let writes = self.writes;
        self.happen(Event::Wait("30d"));
        self.restart();
        self.settle();
        assert_eq!(self.writes, writes, "an idle controller writes");
    }

    fn befall_each(&mut self, incidents: &[Incident]) {
        for index in 0..self.cluster.hosts.len() {
            if self.cluster.hosts[index].staying().is_some() {
                for incident in incidents {
                    self.happen(Event::To(index, *incident));
                }
            }
        }
        self.settle();
    }

    /// Lets everybody act until nobody has anything to do at this time.
    fn settle(&mut self) {
        for _ in 0..40 {
            self.cluster.manage();
            self.deliver_some();
            let worked = self.work();
            // Where the Node is the only object, the pool manager's progress does not show in the queue.
            let is_changing = |machine: &Machine| machine.meta.deleting;
            if !worked && !self.cluster.hosts.iter().any(|host| host.machine.live.as_deref().is_some_and(is_changing)) {
                return (0..self.cluster.hosts.len()).for_each(|index| self.check_settled(index));
            }
        }
        panic!("the pool does not settle");
    }

    fn check_settled(&self, index: usize) {
        let Some((decision, set)) = self.decide(index, false) else { return };
        assert_eq!(decision.step, None, "nothing woke m{index:02}");
        let (style, host) = (self.cluster.style, &self.cluster.hosts[index]);
        let record = host.record(style);
        let Some(hold) = record.and_then(Record::hold) else {
            return assert!(host.node.live.as_ref().is_none_or(|node| !node.is_tainted()), "a taint is left");
        };
        assert!(host.queued.wake_at.is_some_and(|time| time <= hold.deadline), "m{index:02} would end late");
        assert_eq!(set.wanted_from, None, "m{index:02} stalls its set");
        if let Some(node) = &host.node.live {
            assert_eq!(node.meta.record.record(), record);
            assert_eq!(node.is_tainted(), hold.condition.is_failed());
            assert!(node.meta.annotation(NO_SCALE_DOWN).is_some() && node.meta.has_label(keys::PRESERVED));
            assert!(style == Style::SharedKey || node.preserved.as_ref().is_some_and(|condition| condition.held));
        }
    }

    /// Moves the clock from timer to timer, until no hold runs and no broken machine is left.
    fn wait_for_every_hold(&mut self) {
        for round in 1..100 {
            let (style, hosts) = (self.cluster.style, &self.cluster.hosts);
            let staying = || hosts.iter().filter(|host| host.staying().is_some());
            let timer = staying().filter_map(|host| host.queued.wake_at).min();
            if staying().any(|host| !host.works && host.record(style).and_then(Record::hold).is_none()) {
                let patience = Length::hours(round).after(self.cluster.now);
                self.cluster.now = timer.map_or(patience, |timer| timer.min(patience));
            } else if let Some(timer) = timer {
                self.cluster.now = timer;
            } else {
                return;
            }
            self.settle();
        }
        panic!("a hold or a broken machine stays for ever");
    }

    /// `false` comes first, since nothing else withdraws a request whose Node has been replaced.
    fn withdraw_every_request(&mut self) {
        self.befall_each(&[
            Incident::Annotate(On::Node, keys::PRESERVE, Some("false")),
            Incident::Cordon(Cordon::None),
        ]);
        for host in self.cluster.hosts.iter_mut().filter(|host| host.staying().is_some()) {
            host.machine.change(|machine| keys::REQUEST.iter().for_each(|key| machine.meta.annotate(key, None)));
            host.node.change(|node| keys::REQUEST.iter().for_each(|key| node.meta.annotate(key, None)));
        }
        self.settle();
    }

    fn check_as_found(&self) {
        let cluster = &self.cluster;
        let hosts = cluster.hosts.iter().filter_map(|host| Some((host, host.machine.live.as_deref()?)));
        assert_eq!(hosts.clone().count(), cluster.size(), "a VM has leaked, or the pool is short");
        for (host, machine) in hosts {
            let mut expected = Machine::running(&machine.name, &machine.set);
            expected.meta.annotate(PRIORITY, host.their_priority);
            expected.meta.annotate(REPAIR_TRACE, machine.meta.annotation(REPAIR_TRACE));
            assert_eq!(*machine, expected);
            assert!(!cluster.style.has_sets() || machine.set == cluster.current_set, "a rollout has not finished");
            let node = host.node.live.as_deref().unwrap();
            assert_eq!((&node.meta, &node.preserved), (&Node::ready("", cluster.now).meta, &None));
        }
    }
}
