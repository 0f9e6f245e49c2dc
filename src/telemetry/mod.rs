//! What the controller tells: log lines, Events and metrics.

mod events;
mod exposition;
mod http;
mod logs;
mod metrics;
mod pool_counter;
mod samples;

pub use self::{
    events::Events,
    http::{listen, serve},
    logs::LogOptions,
    metrics::{Metrics, extension_metrics},
};
