//! What `prometheus-client` needs to write Prometheus's classic text format, which every scraper and `promtool` read.

use std::fmt;

use prometheus_client::{
    encoding::{EncodeMetric, MetricEncoder, text::encode_registry},
    metrics::MetricType,
    registry::Registry,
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

/// Shows gauges as a counter. The library's own counters leave `_total` out of their help line, as OpenMetrics does.
#[derive(Debug)]
pub struct AsCounter<M>(pub M);

impl<M: EncodeMetric> EncodeMetric for AsCounter<M> {
    fn encode(&self, encoder: MetricEncoder) -> fmt::Result {
        self.0.encode(encoder)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}
