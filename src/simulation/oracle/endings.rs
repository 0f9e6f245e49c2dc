//! Promise 7: a held VM goes at a deadline that was shown beforehand, by a person's deliberate act, or with its pool.

use super::{
    Write, asks, is_pool_going, is_torn_down, recorded_time,
    settings::{EXPIRY_WARNING, Settings},
    starts::{gpus_of, surplus},
};
use crate::simulation::{
    manager::{HEALTH_TIMEOUT, Manager},
    object::{EXPIRES_AT, FOR, Kind, Object, PRESERVE, Seconds, UNTIL, World, length_of, time_of},
    server::Change,
};

/// How long a cut must stand even if it destroys nothing.
const DEBOUNCE: Seconds = 10;
/// An `until` that is no further back than this means "now".
const ABOUT_NOW: Seconds = 60;
/// The notice before a hold ends for the sake of a volume, or of a pool that needs its place.
pub(super) const SHORT_NOTICE: Seconds = 15 * 60;
/// How far a clock can be off without that being noticed.
pub(super) const CLOCK_TOLERANCE: Seconds = 5;

/// Checks a change that a pool manager or the garbage collector has made to a machine.
pub(super) fn check_removal(change: &Change, manager: &Manager) {
    let Some(before) = change.before.as_ref().filter(|it| it.is_held() && !it.is_deleting()) else { return };
    if change.after.as_ref().is_none_or(|after| after.is_deleting()) {
        let is_due = recorded_time(before, "deadline") <= change.at;
        let is_expected = is_due || before.is_chosen() || is_pool_going(&change.world, manager);
        assert!(is_expected, "promise 7: the pool manager deletes {}, which is held", before.name);
    }
}

impl Write<'_> {
    fn start(&self) -> Seconds {
        recorded_time(self.before, "start")
    }

    fn shown_deadline(&self) -> Seconds {
        self.before.time(EXPIRES_AT).unwrap()
    }

    fn has_failed(&self) -> bool {
        self.before.record()["condition"]["is"] != "healthy"
    }

    /// The settings that may have admitted this hold, and all later ones.
    fn settings_of_hold(&self) -> &[Settings] {
        self.oracle.settings.since(self.oracle.admissions[&self.before.name].0.policies)
    }

    pub(super) fn check_deletion(&self) {
        if self.after.is_deleting() && !self.before.is_deleting() {
            assert_eq!(
                self.before.state(),
                Some("ending"),
                "promise 7: a machine is deleted before its hold has ended"
            );
            assert!(self.before.is_detached(), "promise 7: a machine in its set is deleted");
        }
    }

    pub(super) fn check_running(&self) {
        assert_eq!(self.start(), recorded_time(self.after, "start"), "promise 3: a hold's start has moved");
        let deadline = self.after.time(EXPIRES_AT).unwrap();
        assert_eq!(deadline, recorded_time(self.after, "deadline"), "promise 6: another deadline is shown");
        let is_allowed = deadline >= self.shown_deadline() || self.may_come_closer(deadline);
        assert!(is_allowed, "promise 7: a deadline comes closer without notice");
        let is = |machine: &Object, condition: &str| machine.record()["condition"]["is"] == condition;
        if is(self.before, "failed") && is(self.after, "recovered") {
            assert!(
                self.has_been_well() || self.past.has_had_return_order || self.before.is_deleting(),
                "a machine counts as recovered too soon"
            );
        }
    }

    fn may_come_closer(&self, deadline: Seconds) -> bool {
        let (start, seen_at) = (self.start(), self.knowledge.visit_at - CLOCK_TOLERANCE);
        let settings = self.settings_of_hold().iter().flat_map(|settings| [settings.timeout, settings.max_timeout]);
        let lengths = settings.chain(self.past.lengths.iter().copied()).map(|length| start + length);
        let is_named = lengths.chain(self.past.deadlines.iter().copied()).any(|named| named <= deadline);
        let is_typed_on = |object: Option<&Object>| {
            let until = object.and_then(|object| object.time(UNTIL));
            let length = object.and_then(|object| object.annotation(FOR)).map(length_of);
            until.is_some_and(|until| (seen_at - ABOUT_NOW..=deadline).contains(&until))
                || length.is_some_and(|length| start + length <= deadline && deadline > seen_at + 2 * CLOCK_TOLERANCE)
                || length.is_some_and(|length| start + length == deadline && deadline > seen_at)
        };
        let is_deliberate = is_typed_on(self.machine()) || self.node_ever(is_typed_on) || self.releases_one_request();
        let is_on_notice = deadline >= seen_at + EXPIRY_WARNING;
        let frees_volume = self.past.has_pinned_volume && self.after.record()["trigger"] == "automatic";
        let may_be_displaced = !self.before.is_detached() && self.may_lack_replacement();
        let is_on_short_notice = (frees_volume || may_be_displaced) && deadline >= seen_at + SHORT_NOTICE;
        let is_after_debounce = deadline >= seen_at + DEBOUNCE;
        (is_named && is_deliberate)
            || (self.is_harmless() && (is_named || is_after_debounce))
            || is_on_notice
            || is_on_short_notice
    }

    /// Whether the end of the hold may leave the VM alone.
    fn is_harmless(&self) -> bool {
        !self.before.is_detached() && self.node_ever(|node| node.is_some_and(|node| self.may_seem_well(node)))
    }

    /// Whether the deadline that was shown has come, and has stood for this long unless nothing is lost.
    fn has_had_notice(&self, notice: Seconds) -> bool {
        let has_stood = self.past.cut_since.is_some_and(|since| since + notice <= self.now + CLOCK_TOLERANCE);
        self.shown_deadline() <= self.now && (has_stood || self.is_harmless())
    }

    /// A deadlock is a failure only while a policy says so.
    fn may_seem_well(&self, node: &Object) -> bool {
        node.is_well() || (node.is_ready() && self.known_settings().any(|settings| !settings.counts_deadlock))
    }

    /// Whether an object that carried a request no longer does, so that the other one's deadline counts.
    fn releases_one_request(&self) -> bool {
        let had = |side: &str| self.before.record()["requests"][side]["mode"].is_string();
        let is_released =
            |object: Option<&Object>| object.is_some_and(|it| matches!(it.annotation(PRESERVE), None | Some("false")));
        (had("machine") && is_released(self.machine())) || (had("node") && self.node_ever(is_released))
    }

    /// Returns the reason that the record gives.
    pub(super) fn check_ending(&self) -> String {
        assert_eq!(self.after.state(), Some("ending"), "promise 6: a hold is over without an ending");
        let reason = self.after.record()["reason"].as_str().unwrap();
        assert!(self.is_justified(reason), "promise 7: {} ends as {reason} without a reason", self.before.name);
        reason.to_owned()
    }

    fn is_justified(&self, reason: &str) -> bool {
        let is_in_set = !self.before.is_detached();
        match reason {
            "Deleted" | "Expired" | "Hibernation" | "Teardown" | "Cleanup" if self.before.is_deleting() => true,
            "Hibernation" => self.ever(World::is_hibernating),
            "Teardown" => self.ever(|world| is_torn_down(world, self.manager)),
            "Cleanup" => self.knowledge.is_cleanup,
            _ if self.known_settings().all(|settings| settings.is_frozen) => false,
            "Expired" => self.is_due() && !self.is_extended() && !self.is_sudden_thaw(),
            "Released" => self.is_released(),
            "Uncordoned" => self.is_uncordoned(),
            "Recovered" => {
                is_in_set && (self.has_been_well() || self.past.has_had_return_order) && self.is_without_request(false)
            }
            "LimitLowered" => self.is_cut() || (self.has_had_notice(EXPIRY_WARNING) && self.is_over_a_lowered_limit()),
            "SlotTaken" => self.has_had_notice(EXPIRY_WARNING) && self.has_no_slot(),
            "VolumesPinned" => self.has_had_notice(SHORT_NOTICE) && self.past.has_pinned_volume,
            "Displaced" => {
                let is_in_the_way = self.is_surplus() || self.blocks_a_sibling();
                self.has_had_notice(SHORT_NOTICE) && is_in_set && self.may_lack_replacement() && is_in_the_way
            }
            "Deleted" => self.node_ever(|node| node.is_some_and(Object::is_deleting)),
            "TooLate" => is_in_set && self.node_ever(|node| node.is_some_and(Object::is_chosen)),
            "Lost" => !self.manager.has_sets() && self.node_ever(|node| node.is_none()),
            _ => false,
        }
    }

    /// By the server's clock. One write can both move the deadline to the present and end the hold.
    fn is_due(&self) -> bool {
        self.shown_deadline() <= self.now || self.may_come_closer(self.now)
    }

    /// Whether the hold was frozen past the deadline that it ends at, and its VM goes without anybody's doing.
    fn is_sudden_thaw(&self) -> bool {
        self.past.frozen_overdue_at.is_some_and(|at| self.shown_deadline() <= at)
            && !(self.is_harmless() || self.is_released() || self.is_uncordoned())
    }

    fn has_no_slot(&self) -> bool {
        let is_over = |limit: usize, world: &World| {
            world.all(self.before.kind).filter(|it| it.is_held() && it.record()["trigger"] == "automatic").count()
                > limit
        };
        let mut live = self.oracle.settings.since(self.knowledge.visit).iter();
        self.before.record()["trigger"] == "automatic"
            && live.any(|it| self.ever(|world| is_over(it.automatic.value, world)))
    }

    /// Whether a request reaches beyond the present, and no limit has ever stood in its way.
    fn is_extended(&self) -> bool {
        let start = self.start();
        let reaches_further = |object: Option<&Object>| {
            let Some(object) = object.filter(|_| asks(object, self.has_failed())) else { return false };
            // An `until` from before the start is ignored, which leaves in force the one that it replaced.
            let is_ignored = object.time(UNTIL).is_some_and(|until| until <= start);
            if is_ignored && self.past.deadlines.iter().any(|earlier| (start + 1..=self.now).contains(earlier)) {
                return false;
            }
            let until = object.time(UNTIL).filter(|_| !is_ignored);
            until.or(object.annotation(FOR).map(|length| start + length_of(length))) > Some(self.now)
        };
        let is_limited = self.settings_of_hold().iter().any(|settings| start + settings.max_timeout <= self.now);
        !is_limited && (reaches_further(self.machine()) || !self.node_ever(|node| !reaches_further(node)))
    }

    fn is_without_request(&self, has_failed: bool) -> bool {
        !asks(self.machine(), has_failed) && self.node_ever(|node| !asks(node, has_failed))
    }

    /// Neither a typo, nor a Node that is absent or has registered anew, is a release.
    fn is_released(&self) -> bool {
        let (record, has_failed) = (self.before.record(), self.has_failed());
        let requests = &record["requests"];
        let rested_on =
            |side: &str| requests[side]["mode"] == "now" || (has_failed && requests[side]["mode"] == "when-failed");
        let is_withdrawn = |object: &Object| match object.annotation(PRESERVE) {
            None => object.kind == Kind::Machine || *object.meta("uid") == requests["nodeUid"],
            Some(mode) => matches!(mode, "false" | "when-failed"),
        };
        self.past.request_changed.is_some()
            && self.is_without_request(has_failed)
            && (!rested_on("machine") || self.machine().is_some_and(is_withdrawn))
            && (!rested_on("node") || self.node_ever(|node| node.is_some_and(is_withdrawn)))
    }

    fn is_uncordoned(&self) -> bool {
        self.before.record()["trigger"] == "cordon"
            && self.past.uncordoned.is_some()
            && self.node_ever(|node| node.is_some_and(|node| !node.is_cordoned()))
            && self.is_without_request(false)
    }

    fn has_been_well(&self) -> bool {
        let grace = self.settings_of_hold().iter().map(|settings| settings.recovery_grace).min().unwrap();
        self.node_ever(|node| {
            match node.filter(|node| self.may_seem_well(node)).and_then(|node| node.condition("Ready")) {
                Some(("True", since)) => time_of(since) + grace <= self.now + CLOCK_TOLERANCE,
                _ => false,
            }
        })
    }

    /// Whether the notice that a lower `maxTimeout` gave has run out, and the settings still have it.
    fn is_cut(&self) -> bool {
        let mut live = self.oracle.settings.since(self.knowledge.visit).iter();
        self.is_due() && live.any(|settings| self.start() + settings.max_timeout <= self.now)
    }

    /// Whether a person has written a count or lowered a budget during the hold, and that has no room for it.
    fn is_over_a_lowered_limit(&self) -> bool {
        let trigger = &self.before.record()["trigger"];
        let (admission, admitted_at) = self.oracle.admissions[&self.before.name];
        // A value that was only away, and that the hold had seen before, is not one that a person has changed.
        let is_lower_count = |settings: &Settings| {
            let written = settings.count(trigger).and_then(|count| count.written);
            written.is_some_and(|it| it.at >= admission.policies || it.was_away_at.is_some_and(|at| at <= admitted_at))
        };
        let budget = self.settings_of_hold().iter().map(|settings| settings.gpu_budget).max().unwrap();
        let is_over = |settings: &Settings, world: &World| {
            let held = || world.all(self.before.kind).filter(|machine| machine.is_held());
            let alike = held().filter(|machine| machine.record()["trigger"] == *trigger).count();
            let gpus: u64 = held().map(|machine| gpus_of(machine)).sum();
            (is_lower_count(settings) && settings.count(trigger).is_some_and(|count| alike > count.value))
                || (settings.gpu_budget < budget && gpus > settings.gpu_budget)
        };
        let mut live = self.oracle.settings.since(self.knowledge.visit).iter();
        live.any(|settings| self.ever(|world| is_over(settings, world)))
    }

    fn may_lack_replacement(&self) -> bool {
        self.known_settings()
            .any(|settings| settings.replacements.is_some_and(|limit| limit <= self.oracle.ever_detached.len()))
    }

    /// Whether its set is still over its size once those that have given way are gone. MCM takes such a machine in any
    /// case. Cluster API keeps one that has recovered, and is then stuck on the next.
    fn is_surplus(&self) -> bool {
        let Some(set) = self.before.set() else { return false };
        let is_going = |it: &Object| has_given_way(it) && (it.phase().is_some() || it.failure().is_some());
        self.ever(|world| surplus(world, set) > world.members(set).filter(|member| is_going(member)).count())
    }

    fn blocks_a_sibling(&self) -> bool {
        let waits = |other: &Object| match other.phase() {
            Some((phase, since)) => phase == "Unknown" && time_of(since) + HEALTH_TIMEOUT <= self.now + CLOCK_TOLERANCE,
            None => other.failure().is_some(),
        };
        let is_blocked = |other: &Object| other.set().is_some() && !other.is_held() && waits(other);
        self.before.failure().is_some() && self.ever(|world| world.staying(Kind::Machine).any(|it| is_blocked(it)))
    }
}

/// A healthy one has no record any more once its marks are off, and its set takes it at its next pass.
fn has_given_way(machine: &Object) -> bool {
    let record = machine.record();
    record["reason"] == "Displaced" || record["verdict"]["ended"] == "Displaced"
}
