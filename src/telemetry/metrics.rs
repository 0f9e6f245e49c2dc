//! The metrics that count or are set as things happen.

use std::{sync::Arc, time::Duration};

use prometheus_client::{
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::Registry,
};

use super::{
    exposition::{new_registry, register_counter, text_of},
    pool_counter::PoolCounter,
};
use crate::{
    api::Observer,
    hold::{EndReason, HoldEvent, Refusal, Trigger},
    index::{Report, Scrape},
    installation::{Kind, Side},
};

/// Why a failure starts no hold if none is refused either.
const NOT_ASKED: &str = "NotAsked";
const SECONDS: [f64; 10] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];

type Labels<const N: usize> = [(&'static str, String); N];
type Gauges<const N: usize> = Family<Labels<N>, Gauge>;

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels<N> {
    pairs.map(|(key, value)| (key, value.into()))
}

pub struct Metrics {
    registry: Registry,
    started: PoolCounter,
    ended: PoolCounter,
    refused: PoolCounter,
    not_held: PoolCounter,
    guard: Gauges<1>,
    watches: Gauges<2>,
    reconciles: Gauges<1>,
    reconcile_seconds: Histogram,
    calls: Gauges<3>,
    call_seconds: Family<Labels<1>, Histogram>,
    events_dropped: Gauge,
}

pub fn extension_metrics((served, failing): (usize, usize)) -> String {
    let mut registry = new_registry();
    registry.register("extension_shoots", "Shoots that this replica serves", ConstGauge::new(served));
    registry.register("extension_failing_shoots", "Shoots whose last look failed", ConstGauge::new(failing));
    text_of(&[&registry])
}

impl Metrics {
    pub fn new(provider: Kind) -> Self {
        let triggers = Trigger::ALL.iter().map(|trigger| trigger.name()).collect();
        let endings = EndReason::ALL.iter().map(|reason| reason.name()).collect();
        let refusals: Vec<_> = Refusal::ALL.iter().map(|reason| reason.name()).collect();
        let misses = [&refusals[..], &[NOT_ASKED]].concat();
        let (guard, watches, reconciles, calls, events_dropped, build): (_, _, _, _, _, Gauges<2>) = Default::default();
        let mut new = Self {
            registry: new_registry(),
            started: PoolCounter::new("holds_started_total", "Holds that started", "trigger", triggers),
            ended: PoolCounter::new("holds_ended_total", "Holds that ended", "reason", endings),
            refused: PoolCounter::new("holds_refused_total", "Holds that were refused", "reason", refusals),
            not_held: PoolCounter::new("failures_not_held_total", "Failures that started no hold", "reason", misses),
            reconcile_seconds: Histogram::new(SECONDS),
            call_seconds: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            guard,
            watches,
            reconciles,
            calls,
            events_dropped,
        };
        build.get_or_create(&labels([("provider", provider.name()), ("version", env!("CARGO_PKG_VERSION"))])).set(1);
        for result in ["success", "error"] {
            new.reconciles.get_or_create(&labels([("result", result)])).set(0);
        }
        let all = &mut new.registry;
        all.register("build_info", "The version and the provider of this replica", build);
        all.register("guard_in_force", "Whether a part of the guard passed its last self-test", new.guard.clone());
        all.register("watch_up", "Whether changes to a resource are reaching this replica", new.watches.clone());
        register_counter(all, "reconciles_total", "Looks at one machine or node", new.reconciles.clone());
        let help = "How long a look took, its writes included";
        all.register("reconcile_duration_seconds", help, new.reconcile_seconds.clone());
        let help = "Calls to an API server. The code is \"none\" if there was no answer";
        register_counter(all, "api_requests_total", help, new.calls.clone());
        all.register("api_request_duration_seconds", "How long an API server took to answer", new.call_seconds.clone());
        register_counter(all, "events_dropped_total", "Events that could not be written", new.events_dropped.clone());
        new
    }

    /// Counts the starts, endings, refusals and unheld failures in a report.
    pub fn count(&self, report: &Report) {
        if let Some(failure) = &report.unheld {
            self.not_held.increase(&report.pool, failure.refusal.map_or(NOT_ASKED, Refusal::name));
        }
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
        self.guard.get_or_create(&labels([("guard", guard)])).set(in_force.into());
    }

    pub fn watch_is_up(&self, side: Side, resource: &str, up: bool) {
        self.watches.get_or_create(&labels([("api", side.name()), ("resource", resource)])).set(up.into());
    }

    pub fn reconciled(&self, succeeded: bool, took: Duration) {
        self.reconciles.get_or_create(&labels([("result", if succeeded { "success" } else { "error" })])).inc();
        self.reconcile_seconds.observe(took.as_secs_f64());
    }

    pub(super) fn event_dropped(&self) {
        self.events_dropped.inc();
    }

    pub fn api_observer(&self, side: Side) -> Observer {
        let (calls, seconds) =
            (self.calls.clone(), self.call_seconds.get_or_create_owned(&labels([("api", side.name())])));
        Arc::new(move |verb, code, took| {
            let code = code.map_or_else(|| "none".into(), |code| code.to_string());
            calls.get_or_create(&labels([("api", side.name()), ("code", &code), ("verb", verb)])).inc();
            seconds.observe(took.as_secs_f64());
        })
    }

    pub fn render(&self, scrape: Scrape) -> String {
        let mut registry = new_registry();
        for counter in [&self.started, &self.ended, &self.refused, &self.not_held] {
            counter.scrape(scrape.pools.iter().map(|pool| pool.name.clone()), &mut registry);
        }
        registry.register_collector(Box::new(scrape));
        text_of(&[&self.registry, &registry])
    }
}
