//! The metrics that are read from the index at each scrape, so that a hold's series end with it.
#![expect(clippy::cast_precision_loss, reason = "Prometheus has only floats")]

use std::sync::Arc;

use jiff::Timestamp;
use prometheus::{CounterVec, GaugeVec, Opts, Registry};

use super::metrics::{new_registry, register};
use crate::hold::{Drain, Hold, Resources, Settings};

/// The holds and pools at one moment.
#[derive(Default)]
pub struct Snapshot {
    /// Whether this replica leads.
    pub leading: bool,
    /// The running holds.
    pub holds: Vec<HoldSample>,
    /// The pools.
    pub pools: Vec<PoolSample>,
}

/// One running hold.
#[expect(missing_docs, reason = "the metrics' help says what each one means")]
pub struct HoldSample {
    pub pool: Arc<str>,
    pub machine: String,
    pub node: String,
    pub deadline: Timestamp,
    /// `None` if its record cannot be read.
    pub hold: Option<Hold>,
    pub detached: bool,
}

/// One pool.
#[expect(missing_docs, reason = "the metrics' help says what each one means")]
pub struct PoolSample {
    pub name: Arc<str>,
    pub settings: Arc<Settings>,
    pub automatic: u32,
    pub cordoned: u32,
    pub detached: u32,
    pub held: Resources,
    pub held_seconds: f64,
    pub unheld_failed: u32,
    pub ending: u32,
}

fn gauge(registry: &Registry, name: &str, help: &str, labels: &[&str]) -> prometheus::Result<GaugeVec> {
    register(registry, GaugeVec::new(Opts::new(name, help), labels)?)
}

impl Snapshot {
    pub(super) fn registry(&self, queue_depth: usize) -> prometheus::Result<Registry> {
        let registry = new_registry()?;
        let none: &[&str] = &[];
        gauge(&registry, "leader", "Whether this replica leads.", none)?
            .with_label_values(none)
            .set(self.leading.into());
        gauge(&registry, "queue_depth", "Machines that wait for a worker.", none)?
            .with_label_values(none)
            .set(queue_depth as f64);
        self.add_holds(&registry)?;
        self.add_pools(&registry)?;
        Ok(registry)
    }

    fn add_holds(&self, registry: &Registry) -> prometheus::Result<()> {
        let labels = ["pool", "machine", "node", "trigger"];
        let of_hold = |name, help| gauge(registry, name, help, &labels);
        let expiry = of_hold("hold_expiry_timestamp_seconds", "When a running hold ends.")?;
        let start = of_hold("hold_start_timestamp_seconds", "When a running hold started.")?;
        let reminder = of_hold(
            "hold_reminder_timestamp_seconds",
            "From when a running hold counts as expiring soon. A hold shorter than expiryWarning has none.",
        )?;
        let detached =
            of_hold("hold_detached", "Whether a held machine is out of its set, and so is deleted at the end.")?;
        let stuck = of_hold("hold_stuck_pods", "Evicted pods that stay Terminating on a held node.")?;
        let blocked = of_hold("hold_blocked_pods", "Pods that cannot be evicted from a held node.")?;
        let with_state = [labels.as_slice(), &["state", "drain"]].concat();
        let info =
            gauge(registry, "hold_info", "How a held machine has fared, and how far its drain is.", &with_state)?;
        for sample in &self.holds {
            let hold = sample.hold.as_ref();
            let values =
                [&*sample.pool, &sample.machine, &sample.node, hold.map_or("unknown", |hold| hold.trigger.name())];
            let drain = hold.and_then(|hold| hold.condition.drain());
            let pods =
                if let Some(Drain::Waiting { blocked, stuck, .. }) = drain { (*blocked, *stuck) } else { (0, 0) };
            expiry.with_label_values(&values).set(sample.deadline.as_second() as f64);
            if let Some(hold) = hold {
                start.with_label_values(&values).set(hold.start.as_second() as f64);
                let remind_at = hold.terms.expiry_warning.before(hold.deadline);
                if hold.start < remind_at && remind_at < hold.deadline {
                    reminder.with_label_values(&values).set(remind_at.as_second() as f64);
                }
            }
            detached.with_label_values(&values).set(sample.detached.into());
            blocked.with_label_values(&values).set(pods.0.into());
            stuck.with_label_values(&values).set(pods.1.into());
            let state = [hold.map_or("unknown", |hold| hold.condition.name()), drain.map_or("none", Drain::name)];
            info.with_label_values(&[values.as_slice(), &state].concat()).set(1.0);
        }
        Ok(())
    }

    fn add_pools(&self, registry: &Registry) -> prometheus::Result<()> {
        let of_pool = |name, help| gauge(registry, name, help, &["pool"]);
        let used = gauge(
            registry,
            "pool_slots_used",
            "Automatic holds, cordon holds and replacements in use.",
            &["pool", "slot"],
        )?;
        let allowed = gauge(registry, "pool_slots_allowed", "The limit on each kind of slot.", &["pool", "slot"])?;
        let held = gauge(
            registry,
            "pool_held_resources",
            "Machines, cores, bytes of memory and devices that are held.",
            &["pool", "resource"],
        )?;
        let budget = gauge(
            registry,
            "pool_budget_resources",
            "The limit on each resource, where there is one.",
            &["pool", "resource"],
        )?;
        let unheld = of_pool(
            "pool_unheld_failed_machines",
            "Machines that have failed and are neither held nor being deleted.",
        )?;
        let ending =
            of_pool("pool_ending_holds", "Holds that are over, while their marks or machines are yet to be removed.")?;
        let unreadable = of_pool("pool_unreadable_settings", "Settings that are ignored because they cannot be read.")?;
        let paused = of_pool("pool_paused", "Whether automatic holds are paused.")?;
        let frozen = of_pool("pool_frozen", "Whether running holds are frozen.")?;
        let seconds = Opts::new("pool_held_machine_seconds_total", "The time for which machines have been held.");
        let seconds = register(registry, CounterVec::new(seconds, &["pool"])?)?;
        for pool in &self.pools {
            let (name, settings) = (&*pool.name, &pool.settings);
            for (slot, count, limit) in [
                ("automatic", pool.automatic, &settings.auto_preserve_max),
                ("cordon", pool.cordoned, &settings.cordoned_max),
                ("replacement", pool.detached, &settings.max_replacements),
            ] {
                used.with_label_values(&[name, slot]).set(count.into());
                allowed.with_label_values(&[name, slot]).set(limit.value.into());
            }
            for resource in
                [Resources::MACHINES, "cpu", "memory"].into_iter().chain(pool.held.0.keys().map(String::as_str))
            {
                held.with_label_values(&[name, resource]).set(pool.held.get(resource) as f64 / 1000.0);
            }
            for (resource, limit) in &settings.budget {
                budget.with_label_values(&[name, resource]).set(limit.value as f64 / 1000.0);
            }
            unheld.with_label_values(&[name]).set(pool.unheld_failed.into());
            ending.with_label_values(&[name]).set(pool.ending.into());
            unreadable.with_label_values(&[name]).set(settings.problems.len() as f64);
            paused.with_label_values(&[name]).set(settings.paused.value.into());
            frozen.with_label_values(&[name]).set(settings.frozen.value.into());
            seconds.with_label_values(&[name]).inc_by(pool.held_seconds);
        }
        Ok(())
    }
}
