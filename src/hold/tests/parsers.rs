//! Each parser, and its agreement with the pattern that stands for it in the guard and the policy's schema.

use jiff::Timestamp;
use proptest::{prelude::*, test_runner::RngSeed};
use regex::{Regex, RegexBuilder};

use super::fixture::{START, at, length};
use crate::{
    base::{DEADLINE_PATTERN, LENGTH_PATTERN, Length, Resources, parse_deadline, printable, truncated},
    hold::{DrainMode, Mode, Request, keys, request::Reading},
};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` or `PROPTEST_CASES` ask for others.
pub fn seeded() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..config }
}

/// The pattern as the API server reads it, whose `\s` is narrower than Rust's.
fn go_syntax(pattern: &str) -> String {
    pattern.replace(r"\s", r"[\t\n\f\r ]")
}

/// Text that matches `pattern`, and text that is one or two slips of the finger away from it.
pub fn near(pattern: &str) -> impl Strategy<Value = String> + use<> {
    let pattern = go_syntax(pattern).replacen('^', "", 1).replace('$', "").replace('*', "{0,2}");
    let slips = prop::collection::vec((any::<prop::sample::Index>(), any::<bool>(), "[-+:., _0-9a-zTZ\\[\t]?"), 0..3);
    (prop::string::string_regex(&pattern).unwrap(), slips).prop_map(|(text, slips)| {
        // Unicode folds a few other letters onto `s` and `k`. The guard lets those pass, and they are unreadable.
        let mut text = text.replace('\u{17f}', "s").replace('\u{212a}', "k");
        for (index, overwrite, new) in slips {
            let start = index.index(text.len() + 1);
            text.replace_range(start..text.len().min(start + usize::from(overwrite)), &new);
        }
        text
    })
}

fn agree(pattern: &str, reads: impl Fn(&str) -> bool) {
    let regex: Regex = RegexBuilder::new(&go_syntax(pattern)).build().unwrap();
    let config = seeded();
    proptest!(ProptestConfig { cases: config.cases * 8, ..config }, |(text in near(pattern))| {
        prop_assert_eq!(reads(&text), regex.is_match(&text));
    });
}

#[test]
fn the_pattern_of_a_length_agrees_with_its_parser() {
    agree(LENGTH_PATTERN, |text| text.parse::<Length>().is_ok());
}

#[test]
fn the_pattern_of_a_deadline_agrees_with_its_parser_on_days_that_every_month_has() {
    let late_day = Regex::new(r"^(\s*[0-9]{4}-[0-9]{2})-(29|30|31)").unwrap();
    agree(DEADLINE_PATTERN, |text| parse_deadline(&late_day.replace(text, "$1-28")).is_some());
}

#[test]
fn the_pattern_of_a_mode_agrees_with_its_parser() {
    agree(Mode::PATTERN, |text| Mode::parse(text).is_some());
}

#[test]
fn the_pattern_of_a_drain_mode_agrees_with_its_parser() {
    agree(DrainMode::PATTERN, |text| DrainMode::parse(text).is_some());
}

#[test]
fn the_pattern_of_the_early_spelling_agrees_with_its_parser() {
    agree(Request::FLAG_PATTERN, |text| {
        let request = Request::read(|key| (key == keys::PRESERVE_WHEN_FAILED).then_some(text));
        !matches!(request.mode, Reading::Unreadable(_))
    });
}

#[test]
fn lengths_are_read_as_people_type_them() {
    for (text, seconds) in [
        ("90m", 5400),
        ("72h0m0s", 259_200),
        ("3d", 259_200),
        ("1.5h", 5400),
        (" 1 Week 2 DAYS ", 777_600),
        ("1hr 30 mins 5sec", 5405),
        ("1500ms", 2),
        ("0s", 0),
        ("0.000000001s", 1),
        ("1s1s1s1s1s1s1s1s", 8),
    ] {
        assert_eq!(text.parse().map(Length::as_seconds), Ok(seconds), "{text}");
    }
    for text in ["", "72", "h", "-1h", ".5h", "1.h", "1,5h", "1y", "1e3s", "1234567890s", "1s1s1s1s1s1s1s1s1s"] {
        assert!(text.parse::<Length>().is_err(), "{text}");
    }
}

#[test]
fn a_length_that_overflows_is_a_century() {
    let century = length("36500d");
    assert_eq!(century.as_seconds(), 3_153_600_000);
    assert_eq!([length(&"999999999.999999999w".repeat(8)), Length::hours(u32::MAX)], [century; 2]);
    assert_eq!(Length::between(Timestamp::MIN, Timestamp::MAX), century);
    assert_eq!(century.after(Timestamp::MAX).to_string(), "9999-01-01T00:00:00Z");
    assert_eq!(century.before(Timestamp::MIN), Timestamp::MIN);
}

#[test]
fn a_length_is_printed_in_units_that_go_knows() {
    assert_eq!(["0s", "3d", "90m", "3601s"].map(|text| length(text).to_string()), ["0s", "72h", "1h30m", "1h1s"]);
}

#[test]
fn deadlines_are_read_as_people_type_them() {
    for text in [
        "2030-01-01T09:00:00Z",
        " 2030-01-01t09:00z ",
        "2030-01-01 10:00 +01:00",
        "2030-01-01T10:00:00+0100",
        "2030-01-01T03:30:00.999999999-05:30",
    ] {
        assert_eq!(parse_deadline(text), Some(at("9h")), "{text}");
    }
    for text in [
        "",
        "2030-01-01",
        "2030-01-01T09:00:00",
        "2030-01-01T09Z",
        "2030-01-01T09:00+01",
        "2030-01-01T09:00+24:00",
        "2030-02-30T09:00:00Z",
        "20300101T090000Z",
    ] {
        assert_eq!(parse_deadline(text), None, "{text}");
    }
}

#[test]
fn every_deadline_in_the_year_9999_is_the_end_of_time() {
    for text in ["9999-06-01T00:00:00Z", "9999-12-29T23:59:59-23:59", "9999-12-31T23:59:59-23:59"] {
        assert_eq!(parse_deadline(text).unwrap().to_string(), "9999-01-01T00:00:00Z", "{text}");
    }
}

#[test]
fn quantities_are_read_as_kubernetes_writes_them() {
    for (text, thousandths) in [
        ("64", 64_000),
        (" 500m", 500),
        ("0.0001", 1),
        (".5", 500),
        ("2.", 2000),
        ("2k", 2_000_000),
        ("3M", 3_000_000_000),
        ("1.5Ki", 1_536_000),
        ("256Gi", 1000 << 38),
        ("12e3", 12_000_000),
        ("1.5000000000000000000000000000000000000000Ki", 1_536_000),
        ("1E", u64::MAX),
        ("1e4000", u64::MAX),
        ("1000000000000000000000000000000000000000000", u64::MAX),
    ] {
        assert_eq!(Resources::parse_quantity(text), Some(thousandths), "{text}");
    }
    for text in ["", ".", "-1", "Gi", "1GB", "1K", "1.2.3", "1e", "1 Gi"] {
        assert_eq!(Resources::parse_quantity(text), None, "{text}");
    }
}

#[test]
fn quantities_are_printed_in_the_largest_whole_unit() {
    let texts = ["0", "1500m", "64", "3Mi", "256Gi", "2Ti"];
    assert_eq!(texts.map(|text| Resources::format_quantity(Resources::parse_quantity(text).unwrap())), texts);
}

#[test]
fn a_budget_counts_machines_cpu_memory_and_devices() {
    assert!(["machines", "cpu", "memory", "nvidia.com/gpu"].into_iter().all(Resources::is_counted));
    assert!(!Resources::is_counted("pods"));
}

#[test]
fn text_that_could_steer_a_terminal_is_escaped() {
    assert_eq!(printable("é \n\u{1b}\u{202e}"), r"é \n\u{1b}\u{202e}");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_printed_length_reads_back(seconds: u32) {
        let length = Length::seconds(seconds);
        prop_assert_eq!(length.to_string().parse(), Ok(length));
        prop_assert_eq!(Length::between(START, length.after(START)), length);
        prop_assert_eq!(Length::between(START, length.before(START)), Length::ZERO);
    }

    #[test]
    fn a_deadline_reads_back_in_any_zone(second in 0..253_370_764_800_i64, minutes in -1439..1440) {
        let time = Timestamp::from_second(second).unwrap();
        let zone = jiff::tz::Offset::from_seconds(minutes * 60).unwrap();
        prop_assert_eq!(parse_deadline(&time.display_with_offset(zone).to_string()), Some(time));
    }

    #[test]
    fn a_printed_quantity_reads_back(units: u32, shift in 0..22, scale in prop::sample::select(&[1_u64, 1000])) {
        let thousandths = (u64::from(units) << shift) * scale;
        prop_assert_eq!(Resources::parse_quantity(&Resources::format_quantity(thousandths)), Some(thousandths));
    }

    #[test]
    fn more_digits_never_make_a_quantity_smaller(
        number in "[0-9]{1,45}[.][0-9]{0,45}",
        suffix in "m|k|E|Ki|Ei|e[0-9]{1,3}|",
    ) {
        let read = |text: String| Resources::parse_quantity(&(text + &suffix)).unwrap();
        let larger = [format!("{number}9"), format!("1{number}")].map(read);
        prop_assert!(larger.into_iter().all(|larger| read(number.clone()) <= larger));
    }

    #[test]
    fn any_text_is_read_or_warned_about(text in "(?s).{0,40}|[0-9.:TZ+ é-]{0,40}") {
        let request = Request::read(|_| Some(&text));
        let read = [
            Mode::parse(&text).is_some(),
            text.parse().is_ok_and(|length: Length| length > Length::ZERO),
            parse_deadline(&text).is_some(),
            DrainMode::parse(&text).is_some(),
        ];
        let unreadable = read.iter().filter(|read| !**read && !text.trim().is_empty()).count();
        prop_assert_eq!(request.warnings().count(), unreadable);
        prop_assert!(request.warnings().all(|warning| !warning.to_string().contains(char::is_control)));
        prop_assert!(Resources::parse_quantity(&text).is_none() || text.contains(|c: char| c.is_ascii_digit()));
    }

    #[test]
    fn cut_text_is_the_longest_start_that_fits(text in "(?s).{0,20}", bytes in 0..40_usize) {
        let cut = truncated(&text, bytes);
        let next = text.strip_prefix(cut).unwrap().chars().next();
        prop_assert!(cut.len() <= bytes && next.is_none_or(|next| cut.len() + next.len_utf8() > bytes));
    }
}
