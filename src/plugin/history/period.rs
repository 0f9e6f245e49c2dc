//! The stretch of time that `history` is asked about.

use anyhow::{Context, ensure};
use jiff::{Timestamp, ToSpan, Zoned, civil::Date, tz::TimeZone};
use serde::Serialize;

use crate::plugin::clock::{self, Clock};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Only this calendar month, in local time: last, this, 2030-01 or jan
    #[arg(long, conflicts_with_all = ["since", "until"])]
    month: Option<String>,
    /// Only from this time on, such as 2030-01-31, yesterday, or 7d for a week ago
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only before this time. A day alone stands for its start
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

/// From `since` up to, but without, `until`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Period {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Options {
    pub fn period(&self, clock: &Clock, now: Timestamp) -> anyhow::Result<Period> {
        if let Some(text) = &self.month {
            return month(text, &now.to_zoned(TimeZone::system()));
        }
        let read = |text: &String| clock::length(text).map(|ago| ago.before(now)).or_else(|_| clock.moment(text, now));
        let (since, until) = (self.since.as_ref().map(read).transpose()?, self.until.as_ref().map(read).transpose()?);
        ensure!(since.zip(until).is_none_or(|(since, until)| since < until), "--since must be before --until");
        Ok(Period { since, until })
    }
}

fn month(text: &str, now: &Zoned) -> anyhow::Result<Period> {
    let this = now.date().first_of_month();
    let words = text.to_lowercase().replace(['-', '/', '.', ','], " ").split_whitespace().collect::<Vec<_>>().join(" ");
    let first = match words.trim_end_matches(" month") {
        "this" | "current" => Some(this),
        "last" | "previous" => Some(this.checked_sub(1.month())?),
        named => {
            let dated = |form| Date::strptime(format!("%d {form}"), format!("01 {named}")).ok();
            let with_year =
                ["%Y %m", "%m %Y", "%B %Y", "%b %Y"].into_iter().filter_map(dated).find(|day| day.year() >= 1970);
            let is_called =
                |day: &Date| named.len() >= 3 && day.strftime("%B").to_string().to_lowercase().starts_with(named);
            with_year.or_else(|| this.series(-1.month()).take(12).find(is_called))
        }
    };
    let first = first
        .with_context(|| format!("cannot use the month '{text}': write last, this or {}", this.strftime("%Y-%m")))?;
    let start = |day: Date| day.to_zoned(now.time_zone().clone()).map(|zoned| Some(zoned.timestamp()));
    Ok(Period { since: start(first)?, until: start(first.checked_add(1.month())?)? })
}

impl Period {
    /// The part of a stretch of time that lies within it. One that only ends as the period begins has none.
    pub fn clip(self, start: Timestamp, end: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let (since, until) = (self.since.unwrap_or(Timestamp::MIN), self.until.unwrap_or(Timestamp::MAX));
        (start < until && (end > since || start >= since)).then(|| (start.max(since), end.min(until)))
    }

    pub fn show(self, clock: &Clock) -> Option<String> {
        let edge = |time: Option<Timestamp>, open: &str| time.map_or(open.into(), |time| clock.show(time));
        (self != Self::default())
            .then(|| format!("From {} until {}", edge(self.since, "the first hold"), edge(self.until, "now")))
    }
}

#[test]
fn a_month_is_read_as_people_write_it_and_runs_between_local_midnights() {
    let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let now = "2030-04-30T12:00:00Z".parse::<Timestamp>().unwrap().to_zoned(berlin);
    let march = Period { since: "2030-02-28T23:00:00Z".parse().ok(), until: "2030-03-31T22:00:00Z".parse().ok() };
    for text in ["last", "Last month", "2030-03", "2030-3", "03/2030", "3.2030", "mar", "March", "march 2030"] {
        assert_eq!(month(text, &now).ok(), Some(march), "{text}");
    }
    assert_eq!(month("dec", &now).unwrap().until, "2029-12-31T23:00:00Z".parse().ok());
    assert!(["03/04", "3", "ma", "2030-13", ""].iter().all(|text| month(text, &now).is_err()));
}
