//! The `PreservationPolicy` resource: its types, its CRD, and how it is read and reported on.

mod overview;
mod read;
mod status;
mod types;

pub use self::{
    overview::{InForce, MachineOverview, Overview, PoolOverview, stem},
    read::Policy,
    status::{PoolView, status},
    types::{RESOURCE, crd},
};
