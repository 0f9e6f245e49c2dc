//! Pieces of CEL that the policies share.
//!
//! They are spliced in as text, and must never become a policy's `variables`. An API server keeps the types of all
//! policies' variables in one map without a lock, and crashes if it loads one such policy while it evaluates another
//! (kubernetes/kubernetes#135757).

/// The labels as they are stored before the request. Empty if there are none, or no object yet.
pub const LABELS: &str = "dyn(oldObject == null ? {} : dyn(oldObject).metadata.?labels.orValue({}))";
/// The annotations as they are stored before the request.
pub const ANNOTATIONS: &str = "dyn(oldObject == null ? {} : dyn(oldObject).metadata.?annotations.orValue({}))";
/// The labels that a create or an update would store.
pub(super) const NEW_LABELS: &str = "dyn(object).metadata.?labels.orValue({})";
/// The annotations that a create or an update would store.
pub(super) const NEW_ANNOTATIONS: &str = "dyn(object).metadata.?annotations.orValue({})";
/// Matches the times that `timestamp` can read and count with. CEL cannot catch an error, and a policy that has one
/// refuses for ever, so this knows the length of each month.
pub(super) const TIME_PATTERN: &str = concat!(
    "^((19|2[01])[0-9][0-9]-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)",
    "|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)",
    "T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$"
);
/// Matches the lengths that `duration` can read and count with, and the empty text.
pub(super) const DURATION_PATTERN: &str = "^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,9}s)?$";

/// Whether the text `time` is a time of which `test`, an expression in `t`, is true.
pub(super) fn time_passes(time: &str, test: &str) -> String {
    format!("[string({time})].exists(s, s != '' && s.matches('{TIME_PATTERN}') && [timestamp(s)].exists(t, {test}))")
}

/// The time, in a policy that has the clock.
pub(super) const NOW: &str = "timestamp(dyn(params).spec.renewTime)";

/// The value of an annotation, or `''`.
pub(super) fn annotation(annotations: &str, key: &str) -> String {
    format!("string({annotations}[?'{key}'].orValue(''))")
}
