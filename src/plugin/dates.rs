//! Days and times of day as people type them. What could mean two days is refused.

use anyhow::{Context, anyhow, bail, ensure};
use jiff::{
    ToSpan,
    civil::{Date, Time},
};

const EXPECTED: &str = "expected a time such as '2030-01-31 09:00', '31.1.2030 9:00', 'tomorrow 9am' or 'monday 09:00'";
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Where to look for a day that is named without its week or its year.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Looking {
    Ahead,
    Back,
}

/// A text, taken apart.
pub struct Typed {
    /// The words that name the day, in lower case.
    day: Vec<String>,
    pub time: Option<Time>,
    pub zone: Option<String>,
}

impl Typed {
    pub fn read(text: &str) -> anyhow::Result<Self> {
        let mut typed = Self { day: Vec::new(), time: None, zone: None };
        for word in words(text) {
            let lower = word.to_lowercase();
            if let Some(time) = time_of_day(&lower)? {
                ensure!(typed.time.replace(time).is_none(), EXPECTED);
            } else if typed.time.is_some() && !is_of_day(&lower) {
                ensure!(typed.zone.replace(word).is_none(), EXPECTED);
            } else {
                typed.day.push(lower);
            }
        }
        Ok(typed)
    }

    pub fn day(&self, today: Date, looking: Looking) -> anyhow::Result<Date> {
        day(&self.day.iter().map(String::as_str).collect::<Vec<_>>(), today, looking)
    }
}

fn has_digit_first(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
}

/// The words that matter. `9 pm` is one, and `2030-01-31T09:00` is two.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    for word in text.split(|c: char| c.is_whitespace() || c == ',') {
        let plain = word.to_lowercase().replace('.', "");
        match (plain.as_str(), words.last_mut(), word.split_once(['T', 't'])) {
            ("" | "at" | "on" | "of" | "the", ..) => {}
            ("am" | "pm", Some(last), _) => last.push_str(&plain),
            (.., Some((date, time))) if has_digit_first(date) && has_digit_first(time) => {
                words.extend([date.into(), time.into()]);
            }
            _ => words.push(word.into()),
        }
    }
    words
}

/// `None` for a word that does not look like one.
fn time_of_day(word: &str) -> anyhow::Result<Option<Time>> {
    ensure!(word != "midnight", "midnight could be the start or the end of the day. Write 00:00 or 23:59");
    let word = if word == "noon" { "12:00" } else { word };
    let half = [("am", 0), ("pm", 12)].into_iter().find_map(|(end, from)| Some((word.strip_suffix(end)?, from)));
    if !has_digit_first(word) || (half.is_none() && !word.contains(':')) {
        return Ok(None);
    }
    let time = || {
        let parts: Vec<&str> = half.map_or(word, |(digits, _)| digits).split([':', '.']).collect();
        let part = |place: usize| parts.get(place).map_or(Some(0), |part| number(part).filter(|_| part.len() == 2));
        let hour: i8 = number(parts.first().filter(|_| parts.len() <= 3)?)?;
        let hour = half.map_or(Some(hour), |(_, from)| (1..=12).contains(&hour).then_some(hour % 12 + from))?;
        Time::new(hour, part(1)?, part(2)?, 0).ok()
    };
    time().map(Some).ok_or_else(|| anyhow!("{word} is not a time of day"))
}

/// Digits alone.
fn number<T: std::str::FromStr>(word: &str) -> Option<T> {
    word.parse().ok().filter(|_| has_digit_first(word))
}

/// The place of the name that starts with this word, from 1.
fn place_among(names: &[&str], word: &str) -> Option<i8> {
    let word = word.trim_end_matches('.');
    (1..).zip(names).find(|(_, name)| word.len() >= 3 && name.starts_with(word)).map(|(place, _)| place)
}

fn is_of_day(word: &str) -> bool {
    has_digit_first(word)
        || ["today", "tomorrow", "yesterday", "next"].contains(&word)
        || place_among(&WEEKDAYS, word).or(place_among(&MONTHS, word)).is_some()
}

fn day(words: &[&str], today: Date, looking: Looking) -> anyhow::Result<Date> {
    let weekday = words.first().and_then(|word| place_among(&WEEKDAYS, word));
    let is_that_weekday = |date: &Date| Some(date.weekday().to_monday_one_offset()) == weekday;
    let (step, way) = if looking == Looking::Ahead { (1, "from now") } else { (-1, "ago") };
    match *words {
        [] => bail!("it names no day. Add one, such as today, tomorrow or {today}"),
        ["today"] => Ok(today),
        ["tomorrow"] => Ok(today.tomorrow()?),
        ["yesterday"] => Ok(today.yesterday()?),
        ["next", word] if place_among(&WEEKDAYS, word).is_some() => {
            bail!("that could be the coming {word} or the one after it. Write {word} for the coming one, or the date")
        }
        [_] if is_that_weekday(&today) => bail!("that is today, or a week {way}. Write today, or the date"),
        [_] if weekday.is_some() => today.series(step.days()).take(7).find(is_that_weekday).context(EXPECTED),
        [_, ref rest @ ..] if weekday.is_some() => {
            let date = day(rest, today, looking)?;
            ensure!(is_that_weekday(&date), "{date} is a {}", date.strftime("%A"));
            Ok(date)
        }
        _ => {
            let date = Written::read(words, today)?.date(today, looking);
            date.with_context(|| format!("{} is not a date such as {today}", words.join(" ")))
        }
    }
}

/// The numbers of a date, which may not exist.
struct Written {
    year: Option<i16>,
    month: i8,
    day: i8,
}

impl Written {
    fn read(words: &[&str], today: Date) -> anyhow::Result<Self> {
        let parts: Vec<&str> =
            words.iter().flat_map(|word| word.split(['/', '.', '-'])).filter(|part| !part.is_empty()).collect();
        let (months, numbers): (Vec<&str>, Vec<&str>) = parts.iter().partition(|part| !has_digit_first(part));
        let count = |part: &str| {
            let digits = ["st", "nd", "rd", "th"].iter().find_map(|end| part.strip_suffix(end)).unwrap_or(part);
            number::<i8>(digits).context(EXPECTED)
        };
        let full_year = |part: &str| number::<i16>(part).filter(|_| part.len() == 4).context(EXPECTED);
        // Only those who write the day first use dots.
        let is_day_first = words.iter().any(|word| word.contains('.'));
        match (&*months, &*numbers) {
            ([month], [first, rest @ ..]) if rest.len() <= 1 => {
                let (day, year) = match rest.first() {
                    Some(second) if first.len() == 4 && full_year(first).is_ok() => (second, Some(first)),
                    year => (first, year),
                };
                let (month, year) = (place_among(&MONTHS, month).context(EXPECTED)?, year.map(|it| full_year(it)));
                Ok(Self { year: year.transpose()?, month, day: count(day)? })
            }
            ([], [year, month, day]) if year.len() == 4 => {
                Ok(Self { year: Some(full_year(year)?), month: count(month)?, day: count(day)? })
            }
            ([], [first, second, rest @ ..]) if rest.len() <= 1 => {
                let (first, second) = (count(first)?, count(second)?);
                let is_in_doubt = !is_day_first && first != second && first.max(second) <= 12;
                ensure!(!is_in_doubt, "either number could be the month. Write the year first, as in {today}");
                let year = match rest {
                    [year] if year.len() == 2 && is_day_first => Some(2000 + i16::from(count(year)?)),
                    [year] if year.len() == 2 => bail!("either end could be the year. Write it first, as in {today}"),
                    [year] => Some(full_year(year)?),
                    _ => None,
                };
                let (day, month) = if is_day_first || first > 12 { (first, second) } else { (second, first) };
                Ok(Self { year, month, day })
            }
            _ => bail!(EXPECTED),
        }
    }

    /// Without a year, a day that has just passed is more likely a slip than meant for next year.
    fn date(&self, today: Date, looking: Looking) -> Option<Date> {
        let in_year = |year| Date::new(year, self.month, self.day).ok();
        if let Some(year) = self.year {
            return in_year(year);
        }
        let around = (today.year() - 1..=today.year() + 1).filter_map(in_year);
        match looking {
            Looking::Ahead => around.min_by_key(|date| date.duration_since(today).abs()),
            Looking::Back => around.filter(|date| *date <= today).max(),
        }
    }
}
