//! What `prometheus-client` needs to write Prometheus's classic text format, which every scraper and `promtool` read.

use std::fmt;

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text::encode_registry},
    metrics::MetricType,
    registry::{Metric, Registry},
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4";

pub fn new_registry() -> Registry {
    Registry::with_prefix("machine_preserver")
}

pub fn text_of(registries: &[&Registry]) -> String {
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = registries.iter().try_for_each(|registry| encode_registry(&mut text, registry));
    text
}

/// Registers gauges as a counter. The library's own counters would leave `_total` out of their help line.
pub fn register_counter(registry: &mut Registry, name: &'static str, help: &'static str, counts: impl Metric) {
    registry.register_collector(Box::new(Counter(name, help, counts)));
}

#[derive(Debug)]
struct Counter<M>(&'static str, &'static str, M);

impl<M: Metric> Collector for Counter<M> {
    fn encode(&self, mut to: DescriptorEncoder) -> fmt::Result {
        self.2.encode(to.encode_descriptor(self.0, self.1, None, MetricType::Counter)?)
    }
}
