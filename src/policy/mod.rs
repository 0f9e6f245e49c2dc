//! The `PreservationPolicy` resource: its types, its CRD, and how it is read and reported on.

mod crd;
mod read;
mod status;
mod types;

pub(crate) use self::status::StatusDigest;
pub use self::{
    crd::crd,
    read::Policy,
    status::{PoolView, status},
};
use crate::api::Resource;

/// Policies.
pub const RESOURCE: Resource =
    Resource::new("machine-preserver.io", "v1alpha1", "PreservationPolicy", "preservationpolicies");
