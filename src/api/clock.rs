//! The API server's time, as the `Date` header of each of its answers gives it.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};

use crate::base::{CLOCK_TOLERANCE, lock};

/// One server's clock. It is carried forward on the monotonic clock, so a jump of ours does not move it.
#[derive(Clone, Default)]
pub struct ServerClock(Arc<Mutex<Option<(Timestamp, Instant)>>>);

impl ServerClock {
    /// Takes the header of an answer that has just come, `took` after its request was sent.
    pub fn observe(&self, date: &[u8], took: Duration) {
        let Ok(date) = DateTimeParser::new().parse_timestamp(date) else { return };
        // The header has no fraction and may have been written at any time during the call, so it only gives a range.
        let latest = date.saturating_add(took + Duration::from_secs(1)).unwrap_or(date);
        if !self.at_least().is_some_and(|known| (date..=latest).contains(&known)) {
            *lock(&self.0) = Some((date, Instant::now()));
        }
    }

    /// A time that the server's clock has passed, once it has answered.
    pub fn at_least(&self) -> Option<Timestamp> {
        let (date, seen) = (*lock(&self.0))?;
        date.checked_add(seen.elapsed()).ok()
    }

    /// How far our clock is ahead of the server's. Zero while they agree.
    pub fn skew(&self) -> SignedDuration {
        let skew = self.at_least().map(|theirs| Timestamp::now().duration_since(theirs)).unwrap_or_default();
        if skew.abs().as_secs() > CLOCK_TOLERANCE.as_seconds().into() { skew } else { SignedDuration::ZERO }
    }

    /// The time that holds go by: ours, which is the finer, unless the server's disagrees.
    pub fn now(&self) -> Timestamp {
        let (skew, own) = (self.skew(), Timestamp::now());
        own.checked_sub(skew).unwrap_or(own)
    }
}

#[cfg(test)]
mod tests {
    use jiff::{ToSpan, fmt::rfc2822::DateTimePrinter};

    use super::*;

    fn answer(clock: &ServerClock, date: Timestamp, took: u64) {
        let header = DateTimePrinter::new().timestamp_to_rfc9110_string(&date).unwrap();
        clock.observe(header.as_bytes(), Duration::from_secs(took));
    }

    #[test]
    fn a_server_that_disagrees_sets_the_time_until_it_agrees_again() {
        let clock = ServerClock::default();
        assert_eq!((clock.at_least(), clock.skew()), (None, SignedDuration::ZERO));
        for minutes in [120_i64, -120] {
            answer(&clock, Timestamp::now() - minutes.minutes() - 20.seconds() * minutes.signum(), 0);
            assert_eq!(clock.skew().as_mins(), minutes);
            assert_eq!(Timestamp::now().duration_since(clock.now()).as_mins(), minutes);
        }
        answer(&clock, Timestamp::now(), 0);
        assert_eq!(clock.skew(), SignedDuration::ZERO);
    }

    #[test]
    fn neither_a_slow_answer_nor_a_garbled_one_is_taken_for_a_skew() {
        let clock = ServerClock::default();
        answer(&clock, Timestamp::now(), 0);
        answer(&clock, Timestamp::now() - 30.seconds(), 60);
        clock.observe(b"yesterday", Duration::ZERO);
        assert_eq!(clock.skew(), SignedDuration::ZERO);
    }
}
