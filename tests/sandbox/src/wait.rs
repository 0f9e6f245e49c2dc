//! Waiting for a condition.

use std::time::{Duration, Instant};

use jiff::Timestamp;

/// How long to wait for something that should come at once. Generous, since only a failing test uses it up.
pub const TIMEOUT: Duration = Duration::from_secs(45);

/// What a check may return: `true`, or `Some` value, once the condition holds.
pub trait Outcome {
    type Value;
    fn reached(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();
    fn reached(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn reached(self) -> Option<T> {
        self
    }
}

/// Repeats `check`, less and less often, until it succeeds or `limit` has passed.
pub async fn poll<O: Outcome>(limit: Duration, mut check: impl AsyncFnMut() -> O) -> Option<O::Value> {
    let start = Instant::now();
    loop {
        let last_try = start.elapsed() >= limit;
        let value = check().await.reached();
        if value.is_some() || last_try {
            return value;
        }
        tokio::time::sleep((start.elapsed() / 2).clamp(Duration::from_millis(50), Duration::from_millis(400))).await;
    }
}

/// Waits until a time has passed.
pub async fn until_time(time: Timestamp) {
    while let Ok(left) = Timestamp::now().duration_until(time).try_into() {
        tokio::time::sleep(left).await;
    }
}
