//! Lengths and deadlines as people type them.
//!
//! Each grammar comes with a regular expression for the guard and the policy's schema, which must accept the same
//! text as the parser.

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};
use serde::{Deserialize, Serialize};

/// Matches a [`Length`], zero included.
pub const LENGTH_PATTERN: &str = r"(?i)^\s*([0-9]{1,9}([.][0-9]{1,9})? *(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) *){1,8}\s*$";
/// Matches what [`parse_deadline`] reads, and the few days that a month does not have.
pub const DEADLINE_PATTERN: &str = r"(?i)^\s*[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])[t ]([01][0-9]|2[0-3]):[0-5][0-9](:([0-5][0-9]|60)([.][0-9]{1,9})?)? ?(z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])\s*$";
/// Matches the lengths that could as well be meant as months. Only in a policy that was stored with one do they mean minutes.
pub const MONTHS_PATTERN: &str = r"^\s*0*([0-9]|1[0-2])([.][0-9]+)? *M\s*$";
/// What to tell somebody who has typed one.
pub const MONTHS_ADVICE: &str = "1M to 12M could mean minutes or months: write 1m for a minute, or 30d for a month";

/// Whether a text matches [`MONTHS_PATTERN`].
pub fn looks_like_months(text: &str) -> bool {
    let number = text.trim().strip_suffix('M').map(|number| number.trim_end_matches(' '));
    number.and_then(billionths).is_some_and(|count| count < 13_000_000_000)
}

/// The start of the year 9999, which stands for every later time.
const END_OF_TIME: Timestamp = Timestamp::constant(253_370_764_800, 0);

/// A length of time in whole seconds, at most a century.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Length(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a length with its unit, such as 90m, 1.5h, 72h0m0s or 3d")]
pub struct NotALength;

impl Length {
    pub const ZERO: Self = Self(0);
    const CENTURY: u32 = 100 * 365 * 86_400;

    pub const fn seconds(count: u32) -> Self {
        Self(if count < Self::CENTURY { count } else { Self::CENTURY })
    }

    pub const fn minutes(count: u32) -> Self {
        Self::seconds(count.saturating_mul(60))
    }

    pub const fn hours(count: u32) -> Self {
        Self::seconds(count.saturating_mul(3600))
    }

    /// The time from `start` to `end`, or zero if `end` comes first.
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self::seconds(u32::try_from((end.as_second() - start.as_second()).max(0)).unwrap_or(u32::MAX))
    }

    pub const fn as_seconds(self) -> u32 {
        self.0
    }

    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(SignedDuration::from_secs(self.0.into())).map_or(END_OF_TIME, |time| time.min(END_OF_TIME))
    }

    pub fn before(self, end: Timestamp) -> Timestamp {
        end.checked_sub(SignedDuration::from_secs(self.0.into())).unwrap_or(Timestamp::MIN)
    }
}

impl FromStr for Length {
    type Err = NotALength;

    fn from_str(text: &str) -> Result<Self, NotALength> {
        let mut rest = text.trim();
        let mut picos = 0;
        for _ in 0..8 {
            let (number, tail) = split_where(rest, |c| !c.is_ascii_digit() && c != '.');
            let (unit, tail) = split_where(tail.trim_start_matches(' '), |c| !c.is_ascii_alphabetic());
            picos += billionths(number).ok_or(NotALength)? * unit_millis(unit).ok_or(NotALength)?;
            rest = tail.trim_start_matches(' ');
            if rest.is_empty() {
                return Ok(Self::seconds(u32::try_from(picos.div_ceil(1_000_000_000_000)).unwrap_or(u32::MAX)));
            }
        }
        Err(NotALength)
    }
}

pub fn split_where(text: &str, stop: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(stop).unwrap_or(text.len()))
}

fn billionths(number: &str) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if whole.len() > 9 || fraction.is_empty() || fraction.len() > 9 {
        return None;
    }
    Some(whole.parse::<u128>().ok()? * 1_000_000_000 + format!("{fraction:0<9}").parse::<u128>().ok()?)
}

fn unit_millis(unit: &str) -> Option<u128> {
    Some(match unit.to_ascii_lowercase().as_str() {
        "ms" => 1,
        "s" | "sec" | "secs" | "second" | "seconds" => 1000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3_600_000,
        "d" | "day" | "days" => 86_400_000,
        "w" | "week" | "weeks" => 604_800_000,
        _ => return None,
    })
}

/// Prints hours, minutes and seconds only, since Go and CEL know no longer unit.
impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        [(self.0 / 3600, 'h'), (self.0 / 60 % 60, 'm'), (self.0 % 60, 's')]
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

impl TryFrom<String> for Length {
    type Error = NotALength;

    fn try_from(text: String) -> Result<Self, NotALength> {
        text.parse()
    }
}

impl From<Length> for String {
    fn from(length: Length) -> Self {
        length.to_string()
    }
}

/// Reads an RFC 3339 time, to the second. The seconds and the `T` may be left out, the zone may not.
pub fn parse_deadline(text: &str) -> Option<Timestamp> {
    let text = text.trim();
    let (local, zone) = text.split_at(text.rfind(['Z', 'z', '+', '-'])?);
    let local = local.strip_suffix(' ').unwrap_or(local);
    // The time library reads many forms that the guard would refuse.
    let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0").replace([' ', 't'], "T");
    if !matches!(local.len(), 16 | 19 | 21..=29)
        || !"0000-00-00T00:00:00.000000000".starts_with(&shape(local))
        || !matches!(shape(zone).as_str(), "Z" | "z" | "+00:00" | "-00:00" | "+0000" | "-0000")
    {
        return None;
    }
    let shift = format!("1970-01-01T00:00{zone}").parse::<Timestamp>().ok()?.as_duration();
    let local: DateTime = local.parse().ok().filter(|_| shift.abs() < SignedDuration::from_hours(24))?;
    // The last day of 9999, a common way to write "for ever", is past the end of the time library's range.
    let time = Offset::UTC.to_timestamp(local).and_then(|time| time.checked_add(shift));
    Some(time.map_or(END_OF_TIME, |time| whole_seconds(time.min(END_OF_TIME))))
}

pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// Clocks that differ by more than this disagree. Below it, an ending just waits for the slower one.
pub const CLOCK_TOLERANCE: Length = Length::seconds(5);

/// Reads a time in an object. One that makes no sense counts as missing.
pub fn parse_time(text: Option<&str>) -> Option<Timestamp> {
    text?.parse().ok()
}
