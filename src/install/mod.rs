//! What must be in a cluster before the controller runs: the CRDs, the guard, the permissions and the collector. `manifests` prints
//! them from here, and the controller checks them against the same source.

mod collector;
mod evidence;
mod manifests;
mod options;
mod permissions;
mod preflight;
mod review;
mod roles;

pub use self::{
    evidence::evidence_problem,
    manifests::{manifests, objects, to_yaml},
    options::Options,
    permissions::{account_with, for_users, needed},
    preflight::{check_control, check_target, is_outage},
    review::denied,
};
