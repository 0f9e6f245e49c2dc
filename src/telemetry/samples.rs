//! The metrics that are read from the index at each scrape, so that a hold's series end with it.
#![expect(clippy::cast_precision_loss, reason = "Prometheus has only floats")]

use std::{borrow::Cow, fmt};

use jiff::Timestamp;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeGaugeValue},
    metrics::MetricType,
};

use crate::{
    base::{Length, Resources, printable},
    hold::{Drain, Hold, Part, Record},
    index::{HoldSample, PoolSample, Scrape},
};

/// The most characters of a label whose value a person or a node wrote.
const MAX_TEXT: usize = 63;

type Labels<'a> = Vec<(&'a str, Cow<'a, str>)>;

impl HoldSample {
    fn hold(&self) -> Option<&Hold> {
        self.record.as_ref()?.hold()
    }

    fn drain(&self) -> Option<&Drain> {
        self.hold()?.condition.drain()
    }

    /// With an `expiryWarning` of zero this is the deadline, since the alert takes a missing reminder for "expiring
    /// now".
    fn reminder(&self) -> Option<Timestamp> {
        let hold = self.hold()?;
        if hold.terms.expiry_warning == Length::ZERO { Some(hold.deadline) } else { hold.reminder() }
    }

    fn labels(&self) -> Labels<'_> {
        let trigger = self.hold().map_or("unknown", |hold| hold.trigger.name());
        let all = [("pool", &*self.pool), ("machine", &self.machine), ("node", &self.node), ("trigger", trigger)];
        all.map(|(key, value)| (key, value.into())).into()
    }

    /// How many pods are blocked, and how many are stuck.
    fn pods(&self) -> (u32, u32) {
        if let Some(Drain::Waiting { blocked, stuck, .. }) = self.drain() { (*blocked, *stuck) } else { (0, 0) }
    }
}

impl PoolSample {
    fn labels<'a>(&'a self, further: Option<(&'a str, &'a str)>) -> Labels<'a> {
        further.into_iter().chain([("pool", &*self.name)]).map(|(key, value)| (key, value.into())).collect()
    }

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

fn units(thousandths: u64) -> f64 {
    thousandths as f64 / 1000.0
}

/// Writes one metric. Each series has its labels, in order of name, and its value.
fn write<'a, V: EncodeGaugeValue>(
    to: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels<'a>, V)>,
) -> fmt::Result {
    let kind = if name.ends_with("_total") { MetricType::Counter } else { MetricType::Gauge };
    let mut metric = to.encode_descriptor(name, help, None, kind)?;
    series.into_iter().try_for_each(|(mut labels, value)| {
        labels.sort();
        if labels.is_empty() {
            metric.encode_gauge(&value)
        } else {
            metric.encode_family(&labels)?.encode_gauge(&value)
        }
    })
}

/// A registry of these series would take ten times the memory of their text.
impl Collector for Scrape {
    fn encode(&self, mut to: DescriptorEncoder) -> fmt::Result {
        write(&mut to, "leader", "Whether this replica leads.", [(vec![], i64::from(self.leading))])?;
        write(&mut to, "queue_depth", "Machines that wait for a worker.", [(vec![], self.queue_depth)])?;
        let help = "How far this replica's clock is ahead of the API server's. 0 while they agree to within 5 s.";
        write(&mut to, "clock_skew_seconds", help, [(vec![], self.clock_skew.as_secs())])?;
        write_holds(&mut to, &self.holds)?;
        write_pools(&mut to, &self.pools)
    }
}

fn write_holds(to: &mut DescriptorEncoder, holds: &[HoldSample]) -> fmt::Result {
    let mut gauge = |name, help, value: fn(&HoldSample) -> Option<i64>| {
        write(to, name, help, holds.iter().filter_map(|sample| Some((sample.labels(), value(sample)?))))
    };
    gauge("hold_expiry_timestamp_seconds", "When a running hold ends.", |s| Some(s.deadline.as_second()))?;
    gauge("hold_start_timestamp_seconds", "When a running hold started.", |s| Some(s.hold()?.start.as_second()))?;
    let help = "From when a running hold counts as expiring soon. A hold shorter than expiryWarning has none.";
    gauge("hold_reminder_timestamp_seconds", help, |s| s.reminder().map(Timestamp::as_second))?;
    let help = "Whether a held machine is out of its set, and so is deleted at the end.";
    gauge("hold_detached", help, |s| Some(s.detached.into()))?;
    let help = "Whether the end of a running hold destroys its VM.";
    gauge("hold_destroys_vm", help, |s| Some(s.fate.destroys_vm().into()))?;
    let help = "Volumes that a held node keeps from moving.";
    gauge("hold_pinned_volumes", help, |s| {
        Some(s.record.as_deref().and_then(Record::pinned).map_or(0, |it| it.count).into())
    })?;
    gauge("hold_blocked_pods", "Pods that cannot be evicted from a held node.", |s| Some(s.pods().0.into()))?;
    gauge("hold_stuck_pods", "Evicted pods that stay Terminating on a held node.", |s| Some(s.pods().1.into()))?;

    let homes = holds.iter().flat_map(|sample| {
        let outcomes = sample.hold().and_then(|hold| hold.evidence.as_ref()).into_iter().flat_map(|it| &it.outcomes);
        outcomes.filter_map(|outcome| {
            let home = match outcome.part {
                Part::Node => "node",
                Part::Cluster => "cluster",
                Part::Store => "store",
                Part::Step(_) => return None,
            };
            Some(([sample.labels(), vec![("home", home.into())]].concat(), i64::from(outcome.has_succeeded)))
        })
    });
    write(to, "hold_evidence_kept", "Whether a held machine's evidence has reached one of its homes.", homes)?;

    let mut info = |name, help, more: fn(&HoldSample) -> Option<Labels>| {
        write(to, name, help, holds.iter().filter_map(|sample| Some(([sample.labels(), more(sample)?].concat(), 1))))
    };
    info("hold_info", "How a held machine has fared, and how far its drain is.", |s| {
        let state = s.hold().map_or("unknown", |hold| hold.condition.name());
        Some(vec![("state", state.into()), ("drain", s.drain().map_or("none", Drain::name).into())])
    })?;
    info("hold_cause_info", "Why a held machine failed.", |s| {
        Some(vec![("cause", label_value(&s.hold()?.cause.as_ref()?.brief()).into())])
    })?;
    info("hold_evidence_info", "The best place that a held machine's evidence has reached.", |s| {
        Some(vec![("evidence", <&str>::from(s.hold()?.evidence.as_ref()?.saved()).into())])
    })?;
    info("hold_cut_info", "Why a hold's deadline was brought forward.", |s| {
        Some(vec![("cut", s.hold()?.cut_by()?.label().into())])
    })?;
    info("hold_owner_info", "Who holds a machine.", |s| {
        Some(vec![("owner", label_value(s.record.as_ref()?.owner()?).into())])
    })
}

fn write_pools(to: &mut DescriptorEncoder, pools: &[PoolSample]) -> fmt::Result {
    let mut gauge = |name, help, value: fn(&PoolSample) -> u64| {
        write(to, name, help, pools.iter().map(|p| (p.labels(None), value(p))))
    };
    let help = "Machines that have failed and are neither held nor being deleted.";
    gauge("pool_unheld_failed_machines", help, |p| p.unheld_failed.into())?;
    let help = "Holds that are over, while their marks or machines are yet to be removed.";
    gauge("pool_ending_holds", help, |p| p.ending.into())?;
    let help = "Settings that are ignored because they cannot be read.";
    gauge("pool_unreadable_settings", help, |p| p.settings.problems.len() as u64)?;
    let help = "Whether maxReplacements is written, and so limits every hold.";
    gauge("pool_limits_replacements", help, |p| p.settings.max_replacements.source.is_some().into())?;
    gauge("pool_paused", "Whether automatic holds are paused.", |p| p.settings.paused.value.into())?;
    gauge("pool_frozen", "Whether running holds are frozen.", |p| p.settings.frozen.value.into())?;
    let held_seconds = pools.iter().map(|p| (p.labels(None), p.held_seconds));
    write(to, "pool_held_machine_seconds_total", "The time for which machines have been held.", held_seconds)?;

    let slots = || {
        pools
            .iter()
            .flat_map(|p| p.slots().map(|(slot, used, allowed)| (p.labels(Some(("slot", slot))), used, allowed)))
    };
    let used = slots().map(|(labels, used, _)| (labels, used));
    write(to, "pool_slots_used", "Automatic holds, cordon holds and replacements in use.", used)?;
    let allowed = slots().map(|(labels, _, limit)| (labels, limit));
    write(to, "pool_slots_allowed", "The limit on each kind of slot.", allowed)?;
    let amounts = pools.iter().flat_map(|p| {
        let devices = p.held.0.keys().map(String::as_str).filter(|name| name.contains('/'));
        let names = [Resources::MACHINES, "cpu", "memory"].into_iter().chain(devices);
        names.map(|name| (p.labels(Some(("resource", name))), units(p.held.get(name))))
    });
    write(to, "pool_held_resources", "Machines, cores, bytes of memory and devices that are held.", amounts)?;
    let budgets = pools.iter().flat_map(|p| {
        p.settings.budget.iter().map(|(name, limit)| (p.labels(Some(("resource", name))), units(limit.value)))
    });
    write(to, "pool_budget_resources", "The limit on each resource, where there is one.", budgets)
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
