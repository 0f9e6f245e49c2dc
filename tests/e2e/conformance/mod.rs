//! The promises, written once and run against every provider, and the traps of each provider.

mod cluster_api;
mod cluster_api_marks;
mod karpenter;
mod karpenter_marks;
mod nodes;
mod page;
mod promises;
mod reference;
mod scale_up;

use std::time::Duration;

use sandbox::{Options, Provider};

/// Shares a control plane, whatever the provider.
fn options(provider: Provider) -> Options {
    // Nothing but time keeps the autoscaler from a plain node that fails: the real one waits for twenty minutes.
    let unneeded_time = Duration::from_secs(if provider == Provider::Nodes { 5 } else { 2 });
    Options { dedicated: false, unneeded_time, ..Options::new(provider) }
}
