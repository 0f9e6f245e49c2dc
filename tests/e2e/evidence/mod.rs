//! No held VM is destroyed by surprise: an ending needs evidence, a rash edit gives notice, and a slip is refused.

mod absences;
mod beside_mcm;
mod clocks;
mod cuts;
mod garbage;
mod karpenter;
mod limits;
mod notice;
mod outages;
mod returns;
mod slips;
mod stale_watches;
mod surplus;
mod terms;
mod warnings;

use std::time::Duration;

use sandbox::{ApiResult, Exchange, Options, Provider};

/// Longer than the least time that any cut gives.
const LIMIT_HAS_STOOD: Duration = Duration::from_secs(12);

/// Shares a control plane, whatever the provider.
fn shared(provider: Provider) -> Options {
    Options { dedicated: false, ..Options::new(provider) }
}

fn gardener() -> Options {
    shared(Provider::Gardener)
}

/// A world whose manager takes an hour to give up a node that is not Ready.
fn forbearing(provider: Provider) -> Options {
    Options { health_timeout: Duration::from_hours(1), ..shared(provider) }
}

/// The message with which the guard has refused a write.
#[track_caller]
fn refusal(outcome: ApiResult) -> String {
    let Err(error) = outcome else { panic!("the write was not refused") };
    assert!(error.is_refusal(), "{error}");
    error.message
}

fn is_read(call: &Exchange) -> bool {
    call.method == "GET" && !call.is_watch()
}

/// Whether the call is about this one object.
fn names(call: &Exchange, name: &str) -> bool {
    call.path().split('/').any(|segment| segment == name)
}
