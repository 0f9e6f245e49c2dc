//! The `PreservationPolicy` resource: its types, its CRD, and how it is read and reported on.

mod crd;
mod overview;
mod read;
mod status;
mod types;

pub use self::{
    crd::crd,
    read::Policy,
    status::{PoolView, status},
};
pub(crate) use self::{
    overview::{InForce, MachineOverview, Overview, PoolOverview, stem},
    status::{StatusDigest, status_among},
};
use crate::api::Resource;

/// Policies.
pub const RESOURCE: Resource =
    Resource::new("machine-preserver.io", "v1alpha1", "PreservationPolicy", "preservationpolicies");
