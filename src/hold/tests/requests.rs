//! Requests as people type them.

use super::fixture::length;
use crate::hold::{
    DrainMode, EffectiveRequest, Mode, Request, Warning,
    keys::{DRAIN, FOR, OWNER, PRESERVE, PRESERVE_SHARED, PRESERVE_WHEN_FAILED, REASON, REQUEST, UNTIL, accepted},
    request::Reading,
};

fn read(annotations: &[(&str, &str)]) -> Request {
    Request::read(|key| annotations.iter().find(|(name, _)| *name == key).map(|(_, value)| *value))
}

#[test]
fn a_mode_is_read_in_any_case_and_spelling_under_either_key() {
    for (texts, mode) in [
        (&["now", "NOW", " Now\n", "true", "True"][..], Mode::Now),
        (&["when-failed", "when_failed", "When Failed", "whenFailed"], Mode::WhenFailed),
        (&["false", "FALSE "], Mode::Never),
        (&["auto-preserved", "autoPreserved"], Mode::AutoPreserved),
    ] {
        for (text, key) in texts.iter().flat_map(|text| [(text, PRESERVE), (text, PRESERVE_SHARED)]) {
            let request = read(&[(key, text)]);
            assert_eq!((request.mode, request.own_key), (Reading::Read(mode), key == PRESERVE), "{key}={text}");
        }
    }
}

#[test]
fn our_key_wins_over_the_shared_one_which_wins_over_the_early_spelling() {
    let all = [(PRESERVE, "false"), (PRESERVE_SHARED, "now"), (PRESERVE_WHEN_FAILED, "TRUE")];
    for (skip, mode) in [Mode::Never, Mode::Now, Mode::WhenFailed].into_iter().enumerate() {
        assert_eq!(read(&all[skip..]).mode, Reading::Read(mode));
    }
    assert_eq!(read(&[(PRESERVE, " "), (PRESERVE_SHARED, "now")]).mode, Reading::Read(Mode::Now));
}

#[test]
fn an_empty_value_and_a_false_early_spelling_are_no_request() {
    assert_eq!(read(&REQUEST.map(|key| (key, " "))), Request::default());
    assert_eq!(read(&[(PRESERVE_WHEN_FAILED, "False")]), Request::default());
}

#[test]
fn an_unreadable_value_takes_the_meaning_that_destroys_least() {
    let request = read(&[(PRESERVE, "flase"), (FOR, "72"), (UNTIL, "tomorrow"), (DRAIN, "froce")]);
    let gentle = EffectiveRequest {
        mode: Some(Mode::WhenFailed),
        own_key: true,
        drain: Some(DrainMode::Never),
        ..EffectiveRequest::default()
    };
    assert_eq!((request.effective(), request.warnings().count()), (gentle, 4));
    assert_eq!(read(&[(PRESERVE_WHEN_FAILED, "yes")]).effective().mode, Some(Mode::WhenFailed));
}

#[test]
fn a_warning_names_the_value_what_is_accepted_and_what_it_counts_as() {
    for (key, accepted, meaning) in [
        (PRESERVE, "now, when-failed or false", "when-failed"),
        (PRESERVE_WHEN_FAILED, "true or false", "when-failed"),
        (FOR, "90m", "no length given"),
        (UNTIL, "RFC 3339", "no length given"),
        (DRAIN, "evict, force or never", "never"),
    ] {
        let text = read(&[(key, "x\u{1b}[2J")]).warnings().next().unwrap().to_string();
        assert!(text.contains(&format!("{key}=\"x\\u{{1b}}[2J\"")), "{text}");
        assert!(text.contains(accepted) && text.ends_with(&format!("counts as {meaning}")), "{text}");
    }
}

#[test]
fn a_length_of_zero_is_unreadable() {
    assert!(matches!(read(&[(FOR, "0s")]).length, Reading::Unreadable(_)));
    assert_eq!(read(&[(FOR, "1ms")]).length, Reading::Read(length("1s")));
}

#[test]
fn the_largest_annotation_gets_a_short_answer() {
    for filler in ["9", "1s", "é", "\u{1}", "-"] {
        let huge = filler.repeat(256 * 1024 / filler.len());
        let request = read(&REQUEST.map(|key| (key, huge.as_str())));
        assert_eq!(request.warnings().count(), 4);
        assert!(request.warnings().all(|w| matches!(w, Warning::Unreadable { value, .. } if value.len() == 64)));
        assert_eq!([request.reason, request.owner].map(|text| text.unwrap().len()), [Request::MAX_TEXT; 2]);
    }
}

#[test]
fn free_text_is_trimmed_and_cut_between_characters() {
    let long = format!("a{}", "é".repeat(600));
    let request = read(&[(REASON, &long), (OWNER, " ann ")]);
    assert_eq!((request.reason.unwrap().len(), request.owner.as_deref()), (1023, Some("ann")));
    assert!([REASON, OWNER].into_iter().all(|key| accepted(key).contains("1 KiB")));
}
