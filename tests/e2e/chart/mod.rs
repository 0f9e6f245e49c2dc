//! The chart, the kustomize base, `cleanup`, the metrics, the alerts and the dashboard.

mod alerts;
pub mod cleanup;
mod dashboard;
mod delivery;
mod extras;
mod install;
mod one_source;
pub mod pod;
mod prometheus;
mod release;
mod scrape;
pub mod tools;
mod values;
