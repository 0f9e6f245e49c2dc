//! Times as people type and read them.

use anyhow::{Context, anyhow, bail, ensure};
use jiff::{
    Timestamp,
    civil::DateTime,
    tz::{AmbiguousOffset, TimeZone},
};

use super::dates::{Looking, Typed};
use crate::base::{Length, MONTHS_ADVICE, looks_like_months, parse_deadline, whole_seconds};

/// The user's time zone.
pub struct Clock(TimeZone);

/// The present, to the second, as the controller counts it.
pub fn now() -> Timestamp {
    whole_seconds(Timestamp::now())
}

/// A length in its two largest units, such as `2d23h`.
pub fn brief(length: Length) -> String {
    // A hold for three days should not read as 2d23h a second after its start.
    let seconds = match length.as_seconds() {
        seconds @ 86_400.. => (seconds + 1800) / 3600 * 3600,
        seconds @ 600.. => (seconds + 30) / 60 * 60,
        seconds => seconds,
    };
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let parts: Vec<_> = parts.iter().filter(|(count, _)| *count > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if parts.is_empty() { "0s".into() } else { parts.concat() }
}

pub fn length(text: &str) -> anyhow::Result<Length> {
    let length: Length = text.parse()?;
    ensure!(!looks_like_months(text), MONTHS_ADVICE);
    ensure!(length > Length::ZERO, "expected a length above zero");
    Ok(length)
}

impl Clock {
    /// The zone that `TZ` or the system names.
    pub fn local() -> Self {
        Self(TimeZone::system())
    }

    /// To the minute, in a form that [`Clock::deadline`] reads back.
    pub fn show(&self, time: Timestamp) -> String {
        time.to_zoned(self.0.clone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string()
    }

    /// To the second, for a timeline.
    pub fn exact(&self, time: Timestamp) -> String {
        time.to_zoned(self.0.clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
    }

    /// A deadline, with how far off it is.
    pub fn countdown(&self, deadline: Timestamp) -> String {
        let now = now();
        if deadline < now {
            return format!("{} (overdue by {})", self.show(deadline), brief(Length::between(deadline, now)));
        }
        format!("{} ({} left)", self.show(deadline), brief(Length::between(now, deadline)))
    }

    /// Reads a time in the future.
    pub fn deadline(&self, text: &str, now: Timestamp) -> anyhow::Result<Timestamp> {
        let time = self.read(text, now, Looking::Ahead).with_context(|| format!("cannot use the time '{text}'"))?;
        ensure!(time > now, "'{text}' is in the past: it is {} now", self.show(now));
        Ok(time)
    }

    /// Reads a time that is likely past. A day alone stands for its start.
    pub(super) fn moment(&self, text: &str, now: Timestamp) -> anyhow::Result<Timestamp> {
        self.read(text, now, Looking::Back).with_context(|| format!("cannot use the time '{text}'"))
    }

    fn read(&self, text: &str, now: Timestamp, looking: Looking) -> anyhow::Result<Timestamp> {
        if let Some(time) = parse_deadline(text) {
            return Ok(time);
        }
        if let Some(ahead) = text.trim().strip_prefix("in ") {
            return Ok(length(ahead)?.after(now));
        }
        if let Some(back) = text.trim().strip_suffix(" ago") {
            return Ok(length(back)?.before(now));
        }
        let typed = Typed::read(text)?;
        let named = typed.zone.as_deref().map(named_zone).transpose()?.flatten();
        let zone = named.as_ref().unwrap_or(&self.0);
        let day = typed.day(now.to_zoned(zone.clone()).date(), looking)?;
        match (typed.time, looking) {
            (Some(time), _) => resolve(day.to_datetime(time), zone, typed.zone.as_deref().filter(|_| named.is_none())),
            (None, Looking::Back) => Ok(day.to_zoned(zone.clone())?.timestamp()),
            (None, Looking::Ahead) => bail!("it names no time of day. Add one, such as 09:00"),
        }
    }
}

/// The zone that a word names beyond doubt. `None` for an abbreviation.
fn named_zone(word: &str) -> anyhow::Result<Option<TimeZone>> {
    if ["utc", "gmt", "z"].contains(&word.to_lowercase().as_str()) {
        return Ok(Some(TimeZone::UTC));
    }
    if word.contains('/') || word.starts_with(['+', '-']) {
        let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(word);
        return zone.map(Some).map_err(|_| anyhow!("{word} is not a time zone that this computer knows"));
    }
    Ok(None)
}

/// The one moment at which the clocks of a zone show `local`. An abbreviation must be the zone's own at that moment.
fn resolve(local: DateTime, zone: &TimeZone, abbreviation: Option<&str>) -> anyhow::Result<Timestamp> {
    let offsets = match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => vec![offset],
        AmbiguousOffset::Fold { before, after } => vec![before, after],
        AmbiguousOffset::Gap { .. } => bail!("the clocks skip that time when they go forward"),
    };
    let mut times = offsets.iter().map(|offset| offset.to_timestamp(local)).collect::<Result<Vec<_>, _>>()?;
    times.retain(|time| {
        abbreviation.is_none_or(|name| zone.to_offset_info(*time).abbreviation().eq_ignore_ascii_case(name))
    });
    match times[..] {
        [time] => Ok(time),
        [] => bail!(
            "an abbreviation such as {} can mean several zones. Write an offset such as +01:00, or a name such as Europe/Berlin",
            abbreviation.unwrap_or_default()
        ),
        [first, .., last] => {
            let offset = |time: Timestamp| time.to_zoned(zone.clone()).strftime("%:z").to_string();
            bail!("that time comes twice when the clocks go back. Add {} or {}", offset(first), offset(last))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Friday.
    const NOW: &str = "2026-12-25T12:00:00Z";

    fn berlin() -> Clock {
        Clock(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap())
    }

    fn read(text: &str) -> Result<String, String> {
        berlin().deadline(text, NOW.parse().unwrap()).map(|time| time.to_string()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_time_is_read_as_people_type_it() {
        for text in [
            "2026-12-28 09:00",
            " 2026-12-28T09:00:00 ",
            "2026-12-28 9:00 cet",
            "2026-12-28 08:00 UTC",
            "2026-12-28T08:00:00Z",
            "2026-12-28 13:30 +05:30",
            "Monday 09:00",
            "mon 11:00 +03",
            "28.12.2026 09:00",
            "28.12.26, 9:00",
            "28.12. 9am",
            "12/28/2026 9:00 AM",
            "28/12 9 a.m.",
            "2026/12/28 at 9am",
            "Dec 28th, 2026 at 9am",
            "28 December 09:00",
            "28-Dec-2026 09:00",
            "Mon Dec 28 09:00:00 CET 2026",
            "8am on Monday UTC",
            "monday 1.30pm +05:30",
            "in 68h",
        ] {
            assert_eq!(read(text).as_deref(), Ok("2026-12-28T08:00:00Z"), "{text}");
        }
        assert_eq!(read("today 17:00").unwrap(), "2026-12-25T16:00:00Z");
        assert_eq!(read("tomorrow 00:30").unwrap(), "2026-12-25T23:30:00Z");
        assert_eq!(read("tomorrow 9am").unwrap(), "2026-12-26T08:00:00Z");
        assert_eq!(read("tomorrow 12:30am").unwrap(), "2026-12-25T23:30:00Z");
        assert_eq!(read("tomorrow 12pm"), read("noon tomorrow"));
        for text in ["4.1.2027 9pm", "Jan 4 21:00", "2027-1-4 21:00"] {
            assert_eq!(read(text).as_deref(), Ok("2027-01-04T20:00:00Z"), "{text}");
        }
    }

    #[test]
    fn looking_back_a_day_is_the_last_of_its_name_and_stands_for_its_start() {
        let moment = |text| berlin().moment(text, NOW.parse().unwrap()).map(|time| time.to_string());
        for text in ["yesterday", "thursday", "24.12.", "2026-12-24 00:00", "37h ago"] {
            assert_eq!(moment(text).unwrap(), "2026-12-23T23:00:00Z", "{text}");
        }
        assert_eq!(moment("Jan 4").unwrap(), "2026-01-03T23:00:00Z");
        assert!(format!("{:#}", moment("03/04").unwrap_err()).contains("could be the month"));
    }

    #[test]
    fn what_is_shown_can_be_typed_back_even_when_the_clocks_go_back() {
        for time in ["2027-10-31T00:30:00Z", "2027-10-31T01:30:00Z"] {
            assert_eq!(read(&berlin().show(time.parse().unwrap())).as_deref(), Ok(time));
        }
    }

    #[test]
    fn a_doubtful_time_is_refused_with_the_reason() {
        for (text, reason) in [
            ("2027-10-31 02:30", "Add +02:00 or +01:00"),
            ("2027-03-28 02:30", "the clocks skip"),
            ("01/02/2027 09:00", "could be the month"),
            ("2026-12-28", "no time of day"),
            ("09:00", "no day"),
            ("friday 17:00", "a week from now"),
            ("2026-12-28 09:00 IST", "several zones"),
            ("2026-12-28 09:00 Mars/Base", "not a time zone"),
            ("03/04", "could be the month"),
            ("03-04-2027 9am", "could be the month"),
            ("27/12/28 9am", "could be the year"),
            ("12.28.2026 9am", "not a date"),
            ("Dec 24 9am", "in the past"),
            ("next monday 9am", "the one after it"),
            ("tomorrow midnight", "start or the end"),
            ("tomorrow 13pm", "not a time of day"),
            ("tomorrow 9:5", "not a time of day"),
            ("tomorrow 9", "expected a time"),
            ("tomorrow 9am 5pm", "expected a time"),
            ("in 1M", "minutes or months"),
            ("Tue 2026-12-28 09:00", "is a Monday"),
            ("2027-02-30 09:00", "not a date"),
            ("2026-12-28 25:00", "not a time of day"),
            ("2026-12-25 12:59", "in the past"),
            ("soon", "expected a time"),
            ("", "no day"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }

    #[test]
    fn a_length_is_rounded_to_two_units() {
        let shown = [0, 59, 90, 3599, 5400, 86_399, 259_199, 93_600].map(|seconds| brief(Length::seconds(seconds)));
        assert_eq!(shown, ["0s", "59s", "1m30s", "1h", "1h30m", "1d", "3d", "1d2h"]);
    }
}
