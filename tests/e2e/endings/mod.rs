//! No held VM is destroyed by surprise: an ending is confirmed first, a rash edit gives notice, and a slip is refused.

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
mod warnings;

use crate::support::in_seconds;

/// Waits for longer than the least time that any cut gives.
async fn outlast_the_debounce() {
    sandbox::until_time(in_seconds(13)).await;
}
