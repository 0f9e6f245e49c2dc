//! Asks whether the API server vouches for the name in a Node's signature.

use jiff::Timestamp;

use super::{Guard, GuardRules, probe};
use crate::{
    api::{Api, Error},
    installation::Installation,
};

/// Whether the cluster with the Nodes refuses a signature under another user's name.
pub async fn are_checked(target: &Api, installation: &Installation) -> Result<bool, Error> {
    let rules = GuardRules::default();
    match probe::send(target, Guard::NodeRequests.probe(installation, &rules, Timestamp::UNIX_EPOCH)).await {
        Err(Error::Refused { code: 400 | 403 | 404 | 422, .. }) => Ok(false),
        answer => Ok(answer?.is_some()),
    }
}
