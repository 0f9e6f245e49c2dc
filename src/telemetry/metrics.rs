//! The metrics that count or are set as things happen.

use std::{sync::Arc, time::Duration};

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder,
    core::Collector,
};

use super::{exposition::PREFIX, pool_counter::PoolCounter};
use crate::{
    api::Observer,
    hold::{EndReason, HoldEvent, Refusal, Trigger},
    index::{Report, Snapshot},
    installation::{Kind, Side},
};

const SECONDS: [f64; 10] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];

pub struct Metrics {
    registry: Registry,
    started: PoolCounter,
    ended: PoolCounter,
    refused: PoolCounter,
    guard: IntGaugeVec,
    watches: IntGaugeVec,
    reconciles: IntCounterVec,
    reconcile_seconds: Histogram,
    calls: IntCounterVec,
    call_seconds: HistogramVec,
    events_dropped: IntCounter,
}

fn register<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone())).map(|()| collector)
}

impl Metrics {
    pub fn new(provider: Kind) -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some(PREFIX.into()), None)?;
        let counter = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?)
        };
        let seconds = |name: &str, help: &str| HistogramOpts::new(name, help).buckets(SECONDS.into());
        gauge("build_info", "The version and the provider of this replica.", &["version", "provider"])?
            .with_label_values(&[env!("CARGO_PKG_VERSION"), provider.name()])
            .set(1);
        let triggers = Trigger::ALL.iter().map(|trigger| trigger.name()).collect();
        let endings = EndReason::ALL.iter().map(|reason| reason.name()).collect();
        let refusals = Refusal::ALL.iter().map(|reason| reason.name()).collect();
        let metrics = Self {
            started: PoolCounter::new("holds_started_total", "Holds that started.", "trigger", triggers),
            ended: PoolCounter::new("holds_ended_total", "Holds that ended.", "reason", endings),
            refused: PoolCounter::new("holds_refused_total", "Holds that were refused.", "reason", refusals),
            guard: gauge("guard_in_force", "Whether a part of the guard passed its last self-test.", &["guard"])?,
            watches: gauge(
                "watch_up",
                "Whether changes to a resource are reaching this replica.",
                &["api", "resource"],
            )?,
            reconciles: counter("reconciles_total", "Looks at one machine or node.", &["result"])?,
            reconcile_seconds: register(
                &registry,
                Histogram::with_opts(seconds(
                    "reconcile_duration_seconds",
                    "How long a look took, its writes included.",
                ))?,
            )?,
            calls: counter(
                "api_requests_total",
                "Calls to an API server. The code is \"none\" if there was no answer.",
                &["api", "verb", "code"],
            )?,
            call_seconds: register(
                &registry,
                HistogramVec::new(
                    seconds("api_request_duration_seconds", "How long an API server took to answer."),
                    &["api"],
                )?,
            )?,
            events_dropped: register(
                &registry,
                IntCounter::new("events_dropped_total", "Events that could not be written.")?,
            )?,
            registry,
        };
        for result in ["success", "error"] {
            metrics.reconciles.with_label_values(&[result]);
        }
        Ok(metrics)
    }

    /// Counts the starts, endings and refusals in a report.
    pub fn count(&self, report: &Report) {
        for line in &report.lines {
            let (counter, label) = match &line.event {
                HoldEvent::Started { trigger, .. } => (&self.started, trigger.name()),
                HoldEvent::Ended(reason) => (&self.ended, reason.name()),
                HoldEvent::Refused(reason) => (&self.refused, reason.name()),
                _ => continue,
            };
            counter.increase(&report.pool, label);
        }
    }

    pub fn guard_is_in_force(&self, guard: &str, in_force: bool) {
        self.guard.with_label_values(&[guard]).set(in_force.into());
    }

    pub fn watch_is_up(&self, side: Side, resource: &str, up: bool) {
        self.watches.with_label_values(&[side.name(), resource]).set(up.into());
    }

    pub fn reconciled(&self, succeeded: bool, took: Duration) {
        self.reconciles.with_label_values(&[if succeeded { "success" } else { "error" }]).inc();
        self.reconcile_seconds.observe(took.as_secs_f64());
    }

    pub(super) fn event_dropped(&self) {
        self.events_dropped.inc();
    }

    /// Counts the calls to one cluster.
    pub fn api_observer(&self, side: Side) -> Observer {
        let (calls, seconds) = (self.calls.clone(), self.call_seconds.with_label_values(&[side.name()]));
        Arc::new(move |verb, code, took| {
            let code = code.map_or_else(|| "none".into(), |code| code.to_string());
            calls.with_label_values(&[side.name(), verb, &code]).inc();
            seconds.observe(took.as_secs_f64());
        })
    }

    /// Everything, in Prometheus's text format.
    pub fn render(&self, snapshot: &Snapshot, queue_depth: usize) -> String {
        let mut text = String::new();
        if let Err(error) = TextEncoder::new().encode_utf8(&self.registry.gather(), &mut text) {
            tracing::error!(%error, "cannot render the metrics");
        }
        for counter in [&self.started, &self.ended, &self.refused] {
            counter.scrape(snapshot.pools.iter().map(|pool| pool.name.clone()), &mut text);
        }
        snapshot.write(queue_depth, &mut text);
        text
    }
}
