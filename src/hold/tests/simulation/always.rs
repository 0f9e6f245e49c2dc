//! What must be true of every write, judged by the cluster as it is and not by the controller's cache.

use jiff::Timestamp;

use super::World;
use crate::hold::{
    Condition, Cordon, EffectiveRequest, EndReason, Hold, Lifecycle, Mode, PeerStamp, Reading, Record, Request, Slot,
    Spent, State, Step, Trigger, Verdict, Vm, keys,
    tests::objects::{Machine, Meta, NO_SCALE_DOWN, Node, PRIORITY, SELECTOR, Style},
};

/// One machine just before a write.
struct Scene<'a> {
    index: usize,
    machine: &'a Machine,
    node: Option<&'a Node>,
    stored: Option<&'a Record>,
}

impl Scene<'_> {
    fn objects(&self) -> impl Iterator<Item = &Meta> {
        self.node.iter().map(|node| &node.meta).chain([&self.machine.meta])
    }

    /// The requests that have not had their hold already.
    fn requests(&self) -> impl Iterator<Item = Request> {
        let spent = self.stored.map(|stored| &stored.spent);
        let on_machine = Some(&self.machine.meta).filter(|_| spent.is_none_or(|spent| spent.machine.is_none()));
        let on_node = self.node.map(|node| &node.meta).filter(|_| spent.is_none_or(|spent| spent.node.is_none()));
        on_machine.into_iter().chain(on_node).map(Meta::request)
    }

    fn asks(&self, failed: bool) -> impl Iterator<Item = Request> {
        self.requests()
            .filter(move |request| matches!(request.mode, Reading::Read(_)) && request.effective().holds(failed))
    }

    /// The earliest time at which the hold may expire, apart from limits. Doubtful requests promise nothing.
    fn promised(&self, stored: &Record, hold: &Hold) -> Option<Timestamp> {
        let usual = hold.terms.timeout.after(hold.start);
        if stored.requests.both() == [&EffectiveRequest::default(); 2]
            && self.requests().all(|r| r == Request::default())
        {
            return Some(usual).filter(|_| stored.spent == Spent::default());
        }
        let deadlines =
            self.asks(hold.condition != Condition::Healthy).map(|request| match (request.until, request.length) {
                (Reading::Read(until), _) if until > hold.start => Some(until),
                (Reading::Absent, Reading::Read(length)) => Some(length.after(hold.start)),
                (Reading::Absent, Reading::Absent) => Some(usual),
                _ => None,
            });
        deadlines.flatten().max()
    }

    fn is_released(&self, stored: &Record, hold: &Hold) -> bool {
        let failed = hold.condition != Condition::Healthy;
        let is_removed = |request: Request| !matches!(request.mode, Reading::Unreadable(_));
        let is_removed_from_node = self.node.is_some_and(|node| {
            let request = node.meta.request();
            (stored.requests.node_uid.as_ref() == Some(&node.uid) || request.mode != Reading::Absent)
                && is_removed(request)
        });
        self.asks(failed).next().is_none()
            && (!stored.requests.machine.holds(failed) || is_removed(self.machine.meta.request()))
            && (!stored.requests.node.holds(failed) || is_removed_from_node)
            && (hold.trigger.is_manual()
                || stored.requests.any(Mode::Never)
                || self.objects().any(|meta| meta.request().mode == Reading::Read(Mode::Never)))
    }
}

impl World {
    /// Checks a step whose precondition holds. A Node that was read in this run is as good as the live one.
    pub(super) fn check_step(&mut self, index: usize, step: &Step, node_is_fresh: bool) {
        let host = &self.cluster.hosts[index];
        if matches!(step, Step::Node { .. } | Step::PeerDeadline(_)) {
            return;
        }
        let scene = Scene {
            index,
            machine: host.machine.live.as_deref().unwrap(),
            node: if node_is_fresh { host.node.cached.as_deref() } else { host.node.live.as_deref() },
            stored: host.record(self.cluster.style),
        };
        let ended = match step {
            Step::Machine { edits, record, .. } => {
                let is_verdict = edits.get(&Slot::annotation(keys::VERDICT)).is_some_and(Option::is_some);
                self.check_record(&scene, record.as_deref(), is_verdict)
            }
            Step::Delete => {
                let stored = scene.stored.expect("a machine without a record is deleted");
                assert!(matches!(stored.state, State::Ending(_)), "a machine is deleted before its hold has ended");
                assert!(stored.placement.is_outside(), "a member of a set is deleted");
                assert_ne!(self.cluster.lifecycle, Lifecycle::Moving);
                None
            }
            _ => None,
        };
        self.endings.extend(ended.map(EndReason::name));
    }

    fn check_record(&self, scene: &Scene, new: Option<&Record>, is_verdict: bool) -> Option<EndReason> {
        // A record that went missing stands in the Node's copy.
        let shows_hold = scene.machine.meta.has_label(keys::PRESERVED);
        let stored = scene.stored.or_else(|| scene.node?.meta.record.record().filter(|_| shows_hold));
        if is_verdict && new.is_some_and(|new| new.state == State::LetGo { verdict: Verdict::NotAsked }) {
            assert!(self.is_tearing_down() || scene.asks(true).next().is_none(), "a request lost the race");
        }
        if let Some(new) = new {
            self.check_limits(scene, stored, new);
        }
        let (stored, hold) = stored.and_then(|stored| Some((stored, stored.hold()?)))?;
        match new.map(|new| &new.state) {
            Some(State::Held(next)) => {
                assert_eq!((next.start, next.terms.timeout), (hold.start, hold.terms.timeout), "the terms moved");
                let recovers = hold.condition.is_failed() && !next.condition.is_failed();
                assert!(!recovers || self.has_been_well(scene, hold), "a machine recovered too soon");
                None
            }
            Some(State::Ending(ending)) => {
                let reason = ending.reason;
                assert!(self.may_end(scene, stored, hold, reason), "{reason:?} without cause: {}", stored.to_json());
                Some(reason)
            }
            other => panic!("a hold became {other:?} without an ending"),
        }
    }

    fn is_tearing_down(&self) -> bool {
        !matches!(self.cluster.lifecycle, Lifecycle::Running | Lifecycle::Moving)
    }

    fn has_been_well(&self, scene: &Scene, hold: &Hold) -> bool {
        let now = self.cluster.now;
        let long_enough = |since| hold.terms.recovery_grace.after(since) <= now || since > now;
        let ready = scene.node.map(|node| &node.conditions[0]);
        ready.is_some_and(|ready| ready.status == Some(true) && ready.since.is_some_and(long_enough))
            || self.is_tearing_down()
            || scene.machine.meta.deleting
    }

    fn may_end(&self, scene: &Scene, stored: &Record, hold: &Hold, reason: EndReason) -> bool {
        let (cluster, settings) = (&self.cluster, &self.cluster.settings);
        let node_is = |test: fn(&Node) -> bool| scene.node.is_some_and(test);
        let is_deleted =
            if cluster.style == Style::NodesOnly { node_is(|n| n.meta.deleting) } else { scene.machine.meta.deleting };
        let in_set = !stored.placement.is_outside();
        let is_past_limit = cluster.lowest_limit.after(hold.start) <= cluster.now;
        match (reason, cluster.lifecycle) {
            (EndReason::Hibernation, Lifecycle::Hibernating)
            | (EndReason::Teardown, Lifecycle::Deleting)
            | (EndReason::Cleanup, Lifecycle::Uninstalling) => true,
            (_, lifecycle) if lifecycle != Lifecycle::Running => false,
            (EndReason::Deleted | EndReason::Expired, _) if is_deleted => true,
            _ if settings.frozen.value => false,
            (EndReason::Expired, _) => {
                let is_edited =
                    hold.adopted.is_some() || scene.machine.peer.is_some_and(|p| p.stamp == PeerStamp::Edited);
                is_past_limit || is_edited || scene.promised(stored, hold).is_none_or(|time| time <= cluster.now)
            }
            (EndReason::Released, _) => scene.is_released(stored, hold),
            (EndReason::Uncordoned, _) => {
                hold.trigger == Trigger::Cordon
                    && node_is(|n| n.cordon == Cordon::None)
                    && scene.asks(false).count() == 0
            }
            (EndReason::Recovered, _) => {
                let is_well = hold.condition == Condition::Recovered || self.has_been_well(scene, hold);
                in_set && is_well && scene.asks(false).count() == 0
            }
            (EndReason::LimitLowered, _) => is_past_limit || (!hold.trigger.is_manual() && self.is_over_limit(hold)),
            (EndReason::Displaced, _) => {
                let set = cluster.standing(scene.index, scene.machine);
                let is_needed = set.wanted_from.is_some() || set.blocks_from.is_some_and(|from| from <= cluster.now);
                in_set && is_needed && self.usage.detached() >= settings.max_replacements.value
            }
            (EndReason::Deleted, _) => node_is(|node| node.meta.deleting),
            (EndReason::TooLate, _) => in_set && node_is(|node| node.doomed),
            (EndReason::Lost, _) => scene.machine.vm == Vm::Gone,
            _ => false,
        }
    }

    fn is_over_limit(&self, hold: &Hold) -> bool {
        let settings = &self.cluster.settings;
        let count = if hold.trigger == Trigger::Cordon { &settings.cordoned_max } else { &settings.auto_preserve_max };
        count.written().is_some_and(|count| self.usage.count(hold.trigger) > count)
            || settings.budget.get("cpu").is_some_and(|cpu| self.usage.total().get("cpu") > cpu.value)
    }

    fn check_limits(&self, scene: &Scene, stored: Option<&Record>, new: &Record) {
        let (style, settings) = (self.cluster.style, &self.cluster.settings);
        let others = || {
            let hosts = self.cluster.hosts.iter().enumerate().filter(|(index, _)| *index != scene.index);
            hosts.filter(|(_, host)| host.staying().is_some()).filter_map(|(_, host)| host.record(style))
        };
        if style.has_sets() && new.placement.is_outside() && !stored.is_some_and(|s| s.placement.is_outside()) {
            let detached = others().filter(|other| other.placement.is_outside()).count();
            assert!(detached < settings.max_replacements.value as usize, "too many replacements");
        }
        let Some(hold) = new.hold().filter(|_| stored.and_then(Record::hold).is_none()) else { return };
        assert!(!self.is_tearing_down(), "a hold starts during a teardown");
        assert!(hold.deadline <= settings.max_timeout.value.after(hold.start), "a hold is too long");
        if !hold.trigger.is_manual() {
            let count =
                if hold.trigger == Trigger::Cordon { &settings.cordoned_max } else { &settings.auto_preserve_max };
            let alike = others().filter_map(Record::hold).filter(|other| other.trigger == hold.trigger).count();
            assert!(alike < count.value as usize && !settings.paused.value, "too many unasked holds");
        }
        if let Some(budget) = settings.budget.get("cpu").filter(|_| hold.size.get("cpu") > 0) {
            let total: u64 = others().filter_map(Record::hold).chain([hold]).map(|hold| hold.size.get("cpu")).sum();
            assert!(total <= budget.value, "the budget is exceeded");
        }
    }

    /// Checks a machine's objects after a write.
    pub(super) fn check_marks(&self, index: usize) {
        let (style, host) = (self.cluster.style, &self.cluster.hosts[index]);
        if let Some(node) = host.node.live.as_ref().filter(|_| host.their_protection) {
            assert!(node.meta.annotation(NO_SCALE_DOWN).is_some(), "somebody else's mark on the Node is lost");
        }
        let Some(machine) = host.staying().filter(|_| style.has_sets()) else { return };
        let record = host.record(style);
        if !machine.meta.has_label(keys::PRESERVED) {
            assert_eq!(machine.meta.annotation(PRIORITY), host.their_priority, "somebody else's priority is lost");
        }
        assert_eq!(machine.owned, machine.meta.has_label(SELECTOR), "a machine is half detached");
        assert!(record.is_none_or(|record| record.placement.is_outside() != machine.owned), "the record is wrong");
    }
}
