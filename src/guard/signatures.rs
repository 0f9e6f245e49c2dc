//! Makes the API server vouch for the name in a Node's signature.

use jiff::Timestamp;

use super::{
    Guard, GuardRules,
    cel::{ANNOTATIONS, NEW_ANNOTATIONS, annotation},
    probe,
};
use crate::{
    api::{Api, Error},
    hold::signature::{DIGITS, KEY},
    installation::Installation,
};

/// CEL that must be true, with the message if it is not. A Node that is only being created has no UID to sign for.
pub(super) fn check() -> (String, String) {
    let is_writers = format!(
        "[{}].all(v, v == '' || (v.matches('^[0-9a-f]{{{DIGITS}}} ') && v.substring({}) == request.userInfo.username))",
        annotation(NEW_ANNOTATIONS, KEY),
        DIGITS + 1
    );
    (
        format!("oldObject == null || {NEW_ANNOTATIONS}[?'{KEY}'] == {ANNOTATIONS}[?'{KEY}'] || {is_writers}"),
        format!("the annotation {KEY} is written by kubectl preserve, and takes no name but your own"),
    )
}

/// Whether the cluster with the Nodes has the [`check`] in force.
pub async fn are_checked(target: &Api, installation: &Installation) -> Result<bool, Error> {
    let rules = GuardRules { deletion: None, removal_taints: Vec::new(), node_writers: Vec::new() };
    match probe::send(target, Guard::NodeRequests.probe(installation, &rules, Timestamp::UNIX_EPOCH)).await {
        Err(Error::Refused { code: 400 | 403 | 404 | 422, .. }) => Ok(false),
        answer => Ok(answer?.is_some()),
    }
}
