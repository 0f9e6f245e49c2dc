//! The chart, the kustomize base, `cleanup`, the metrics, the alerts and the dashboard.

mod alerts;
pub mod cleanup;
mod dashboard;
mod install;
mod one_source;
pub mod pod;
mod scrape;
pub mod tools;
mod values;
