//! The `PreservationPolicy` resource: its types, its CRD, and how it is read and reported on.

mod node_marks;
mod overview;
mod read;
mod status;
mod types;

pub use self::{
    overview::{InForce, MachineOverview, Overview, PoolOverview, stem},
    read::{POSITION, Policy},
    status::{MatchingNodes, PoolView, status, without_effect},
    types::{RESOURCE, crd},
};
