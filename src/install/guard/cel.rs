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
/// The time, in a policy that has the clock.
pub(super) const NOW: &str = "timestamp(dyn(params).spec.renewTime)";
