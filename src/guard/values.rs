//! The values that the guard refuses when they are typed. One that is there already is never in the way of a write.

use super::cel::{ANNOTATIONS, DURATION_PATTERN, NEW_ANNOTATIONS, TIME_PATTERN, annotation};
use crate::{
    api::FIELD_MANAGER,
    base::{DEADLINE_PATTERN, LENGTH_PATTERN, MONTHS_ADVICE, MONTHS_PATTERN},
    hold::{
        DrainMode, Mode, Request,
        keys::{self, SIGNED},
        request::signature::DIGITS,
    },
};

/// The days that [`DEADLINE_PATTERN`] lets through although no year has them.
const NO_SUCH_DAY: &str = "-(02-3[01]|(0[469]|11)-31)[tT ]";

/// CEL that must be true, each with the message if it is not.
pub(super) fn readable_values() -> Vec<(String, String)> {
    let mut checks: Vec<_> = keys::REQUEST.into_iter().map(request).collect();
    let months = format!("in the annotation {}, {MONTHS_ADVICE}", keys::FOR);
    checks.push((new_value(keys::FOR, &format!("!{}", matches(MONTHS_PATTERN))), months));

    let (shown, until) = (keys::EXPIRES_AT, keys::UNTIL);
    // It changes together with the record, as in a restore, or when the controller repairs it.
    let record = keys::RECORD;
    let is_no_edit = format!(
        "!('{record}' in {NEW_ANNOTATIONS}) || {NEW_ANNOTATIONS}[?'{record}'] != {ANNOTATIONS}[?'{record}'] \
         || dyn(request).?options.?fieldManager.orValue('') == '{FIELD_MANAGER}'"
    );
    checks.push((
        new_value(shown, &format!("{} && ({is_no_edit})", matches(TIME_PATTERN))),
        format!("the annotation {shown} only shows the deadline. To move it, set {until} to {}", keys::accepted(until)),
    ));
    for (key, pattern, what) in [
        (keys::GUARD_UNTIL, TIME_PATTERN, "a time such as 2030-01-31T09:00:00Z"),
        (keys::UNHEALTHY_SINCE, TIME_PATTERN, "a time such as 2030-01-31T09:00:00Z"),
        (keys::ARMED, DURATION_PATTERN, "a length such as 72h"),
    ] {
        let message =
            format!("the annotation {key} is the controller's, and takes {what}. People set {} or {until}", keys::FOR);
        checks.push((new_value(key, &matches(pattern)), message));
    }
    checks
}

fn request(key: &str) -> (String, String) {
    let readable = match key {
        keys::FOR => format!("{} && v.matches('[1-9]')", matches(LENGTH_PATTERN)),
        keys::UNTIL => format!("{} && !{}", matches(DEADLINE_PATTERN), matches(NO_SUCH_DAY)),
        keys::DRAIN => matches(DrainMode::PATTERN),
        keys::PRESERVE_WHEN_FAILED => matches(Request::FLAG_PATTERN),
        keys::REASON | keys::OWNER => "true".into(),
        _ => matches(Mode::PATTERN),
    };
    (new_value(key, &readable), format!("the annotation {key} takes {}", keys::accepted(key)))
}

fn matches(pattern: &str) -> String {
    format!("v.matches(r'{pattern}')")
}

/// Whether an annotation is unchanged or empty, or passes `test`, an expression in `v`.
fn new_value(key: &str, test: &str) -> String {
    format!(
        "{NEW_ANNOTATIONS}[?'{key}'] == {ANNOTATIONS}[?'{key}'] \
         || [{}].all(v, size(bytes(v)) <= {} && (v.trim() == '' || {test}))",
        annotation(NEW_ANNOTATIONS, key),
        Request::MAX_TEXT
    )
}

/// CEL that must be true, each with the message if it is not. A Node that is only being created has no UID to sign for.
pub(super) fn own_signatures() -> [(String, String); 2] {
    [SIGNED, keys::ORDER_SIGNED].map(|key| {
        let is_writers = format!(
            "[{}].all(v, v == '' || (v.matches('^[0-9a-f]{{{DIGITS}}} ') && v.substring({}) == request.userInfo.username))",
            annotation(NEW_ANNOTATIONS, key),
            DIGITS + 1
        );
        (
            format!("oldObject == null || {NEW_ANNOTATIONS}[?'{key}'] == {ANNOTATIONS}[?'{key}'] || {is_writers}"),
            format!("the annotation {key} is written by kubectl preserve, and takes no name but your own"),
        )
    })
}

/// Keeps whoever may only ask for holds from writing the answer. `is_trusted` is CEL that holds for the controller and
/// for administrators, and for none of the plugin's roles.
pub(super) fn own_marks(is_trusted: &str) -> (String, String) {
    use keys::{ADDENDUM, ARMED, DETACHED, EXPIRES_AT, GUARD_UNTIL, RECORD, STATE, UNHEALTHY_SINCE, VERDICT};
    let own =
        [RECORD, ADDENDUM, STATE, EXPIRES_AT, GUARD_UNTIL, ARMED, UNHEALTHY_SINCE, VERDICT, DETACHED].join("', '");
    let is_untouched =
        format!("['{own}'].all(k, !(k in {NEW_ANNOTATIONS}) || {NEW_ANNOTATIONS}[?k] == {ANNOTATIONS}[?k])");
    (
        format!("oldObject == null || {is_untouched} || {is_trusted}"),
        format!("only the controller writes {RECORD} and what it shows of it. To change a hold, use kubectl preserve"),
    )
}
