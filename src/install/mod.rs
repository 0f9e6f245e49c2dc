//! What must be in a cluster before the controller runs: the CRD, the guard and the permissions. `manifests` prints
//! them from here, and the controller checks them against the same source.

mod manifests;
mod options;
mod permissions;
mod preflight;
mod roles;

pub use self::{
    manifests::{manifests, objects, to_yaml},
    options::Options,
    permissions::{account_with, for_users, keeping_logs, needed},
    preflight::{check_control, check_target, denied, is_outage},
};
