//! The pauses between the attempts at anything that is tried again.

use std::time::Duration;

use backon::ExponentialBuilder;

/// Pauses without end that double from `first`. Jitter makes each up to twice as long, and none longer than `longest`.
pub const fn pauses(first: Duration, longest: Duration) -> ExponentialBuilder {
    let before_jitter = longest.checked_div(2).expect("2 is not zero");
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(before_jitter).with_jitter().without_max_times()
}
