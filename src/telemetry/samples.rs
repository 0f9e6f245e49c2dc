//! The metrics that are read from the index at each scrape, so that a hold's series end with it.
#![expect(clippy::cast_precision_loss, reason = "Prometheus has only floats")]

use jiff::Timestamp;

use super::exposition::Family;
use crate::{
    base::{Length, Resources, printable},
    hold::{Drain, Hold},
    index::{HoldSample, PoolSample, Snapshot},
};

/// The most characters of a label whose value a person or a node wrote.
const MAX_TEXT: usize = 63;

impl HoldSample {
    fn hold(&self) -> Option<&Hold> {
        self.record.as_ref()?.hold()
    }

    fn drain(&self) -> Option<&Drain> {
        self.hold()?.condition.drain()
    }

    /// A hold whose `expiryWarning` is zero has it at its deadline, since none at all means "within the warning".
    fn reminder(&self) -> Option<Timestamp> {
        let hold = self.hold()?;
        if hold.terms.expiry_warning == Length::ZERO { Some(hold.deadline) } else { hold.reminder() }
    }

    /// Adds a series with one more label, if there is a text for it.
    fn add_text(&self, family: &mut Family, label: &str, text: Option<&str>) {
        if let Some(text) = text {
            family.add(&[self.labels().as_slice(), &[(label, &label_value(text))]].concat(), 1.0);
        }
    }

    /// How many pods are blocked, and how many are stuck.
    fn pods(&self) -> (u32, u32) {
        if let Some(Drain::Waiting { blocked, stuck, .. }) = self.drain() { (*blocked, *stuck) } else { (0, 0) }
    }

    fn labels(&self) -> [(&str, &str); 4] {
        let trigger = self.hold().map_or("unknown", |hold| hold.trigger.name());
        [("pool", &self.pool), ("machine", &self.machine), ("node", &self.node), ("trigger", trigger)]
    }
}

impl PoolSample {
    /// Each kind of slot, with how many are used and how many are allowed.
    fn slots(&self) -> [(&str, u32, u32); 3] {
        [
            ("automatic", self.automatic, self.settings.auto_preserve_max.value),
            ("cordon", self.cordoned, self.settings.cordoned_max.value),
            ("replacement", self.detached, self.settings.max_replacements.value),
        ]
    }
}

fn label_value(text: &str) -> String {
    printable(text).chars().take(MAX_TEXT).collect()
}

fn seconds(time: Timestamp) -> f64 {
    time.as_second() as f64
}

fn units(thousandths: u64) -> f64 {
    thousandths as f64 / 1000.0
}

impl Snapshot {
    pub(super) fn write(&self, queue_depth: usize, text: &mut String) {
        Family::gauge(text, "leader", "Whether this replica leads.").add(&[], self.leading.into());
        Family::gauge(text, "queue_depth", "Machines that wait for a worker.").add(&[], queue_depth as f64);
        let help = "How far this replica's clock is ahead of the API server's. 0 while they agree to within 5 s.";
        Family::gauge(text, "clock_skew_seconds", help).add(&[], self.clock_skew.as_secs() as f64);
        self.write_holds(text);
        self.write_pools(text);
        self.write_limits(text);
    }

    fn write_holds(&self, text: &mut String) {
        let mut gauge = |name, help, value: fn(&HoldSample) -> Option<f64>| {
            let mut family = Family::gauge(text, name, help);
            for (sample, value) in self.holds.iter().filter_map(|sample| Some((sample, value(sample)?))) {
                family.add(&sample.labels(), value);
            }
        };
        gauge("hold_expiry_timestamp_seconds", "When a running hold ends.", |s| Some(seconds(s.deadline)));
        gauge("hold_start_timestamp_seconds", "When a running hold started.", |s| Some(seconds(s.hold()?.start)));
        gauge(
            "hold_reminder_timestamp_seconds",
            "From when a running hold counts as expiring soon. A hold shorter than expiryWarning has none.",
            |s| s.reminder().map(seconds),
        );
        gauge("hold_detached", "Whether a held machine is out of its set, and so is deleted at the end.", |s| {
            Some(s.detached.into())
        });
        gauge("hold_destroys_vm", "Whether the end of a running hold destroys its VM.", |s| {
            Some(s.fate.destroys_vm().into())
        });
        gauge("hold_pinned_volumes", "Volumes that a held node keeps from moving.", |s| Some(s.pinned_volumes.into()));
        gauge("hold_blocked_pods", "Pods that cannot be evicted from a held node.", |s| Some(s.pods().0.into()));
        gauge("hold_stuck_pods", "Evicted pods that stay Terminating on a held node.", |s| Some(s.pods().1.into()));

        let mut info = Family::gauge(text, "hold_info", "How a held machine has fared, and how far its drain is.");
        for sample in &self.holds {
            let state = sample.hold().map_or("unknown", |hold| hold.condition.name());
            let more = [("state", state), ("drain", sample.drain().map_or("none", Drain::name))];
            info.add(&[sample.labels().as_slice(), &more].concat(), 1.0);
        }
        let mut causes = Family::gauge(text, "hold_cause_info", "Why a held machine failed.");
        for sample in &self.holds {
            sample.add_text(&mut causes, "cause", sample.cause.as_deref());
        }
        let mut owners = Family::gauge(text, "hold_owner_info", "Who holds a machine.");
        for sample in &self.holds {
            sample.add_text(&mut owners, "owner", sample.record.as_ref().and_then(|record| record.requests.owner()));
        }
    }

    fn write_pools(&self, text: &mut String) {
        let each = |mut family: Family, value: fn(&PoolSample) -> f64| {
            self.pools.iter().for_each(|pool| family.add(&[("pool", &pool.name)], value(pool)));
        };
        let mut gauge = |name, help, value| each(Family::gauge(text, name, help), value);
        gauge(
            "pool_unheld_failed_machines",
            "Machines that have failed and are neither held nor being deleted.",
            |p| p.unheld_failed.into(),
        );
        gauge("pool_ending_holds", "Holds that are over, while their marks or machines are yet to be removed.", |p| {
            p.ending.into()
        });
        gauge("pool_unreadable_settings", "Settings that are ignored because they cannot be read.", |p| {
            p.settings.problems.len() as f64
        });
        gauge("pool_limits_replacements", "Whether maxReplacements is written, and so limits every hold.", |p| {
            p.settings.max_replacements.source.is_some().into()
        });
        gauge("pool_paused", "Whether automatic holds are paused.", |p| p.settings.paused.value.into());
        gauge("pool_frozen", "Whether running holds are frozen.", |p| p.settings.frozen.value.into());
        let held =
            Family::counter(text, "pool_held_machine_seconds_total", "The time for which machines have been held.");
        each(held, |p| p.held_seconds);
    }

    fn write_limits(&self, text: &mut String) {
        let mut gauge = |name, help, label, values: fn(&PoolSample) -> Vec<(&str, f64)>| {
            let mut family = Family::gauge(text, name, help);
            for pool in &self.pools {
                for (key, value) in values(pool) {
                    family.add(&[("pool", &pool.name), (label, key)], value);
                }
            }
        };
        gauge("pool_slots_used", "Automatic holds, cordon holds and replacements in use.", "slot", |p| {
            p.slots().map(|(slot, used, _)| (slot, used.into())).into()
        });
        gauge("pool_slots_allowed", "The limit on each kind of slot.", "slot", |p| {
            p.slots().map(|(slot, _, allowed)| (slot, allowed.into())).into()
        });
        gauge("pool_held_resources", "Machines, cores, bytes of memory and devices that are held.", "resource", |p| {
            let devices = p.held.0.keys().map(String::as_str).filter(|name| name.contains('/'));
            let names = [Resources::MACHINES, "cpu", "memory"].into_iter().chain(devices);
            names.map(|name| (name, units(p.held.get(name)))).collect()
        });
        gauge("pool_budget_resources", "The limit on each resource, where there is one.", "resource", |p| {
            p.settings.budget.iter().map(|(name, limit)| (name.as_str(), units(limit.value))).collect()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_in_a_label_is_cut_to_63_printable_characters() {
        assert_eq!(label_value("Zoë <zoe@example.org>"), "Zoë <zoe@example.org>");
        assert_eq!(label_value(&"ü".repeat(100)), "ü".repeat(63));
        assert_eq!(label_value("a\nb\u{1b}[2J"), r"a\nb\u{1b}[2J");
        assert_eq!(label_value(&"\n".repeat(63)).len(), 63);
    }
}
