//! The chart, the kustomize base, `cleanup`, the metrics, the alerts and the dashboard.

mod alerts;
mod cleanup;
mod dashboard;
mod install;
mod one_source;
mod pod;
mod scrape;
pub mod tools;
mod values;
