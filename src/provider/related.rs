//! The collections that a provider needs watched besides its machines.

use serde_json::Value;

use super::Deployment;
use crate::{api::Resource, hold::Lifecycle};

/// A collection around the machines that a provider needs watched, with the way to read its objects.
#[derive(Clone)]
pub enum Related {
    /// The sets that keep machines at a count.
    Sets(Resource),
    /// The deployments that own the sets.
    Deployments(Resource, fn(&str) -> serde_json::Result<Deployment>),
    /// The one object that says what is happening to the whole cluster.
    Cluster(Resource, fn(&Value) -> Lifecycle),
}

impl Related {
    pub(crate) fn resource(&self) -> &Resource {
        let (Self::Sets(resource) | Self::Deployments(resource, _) | Self::Cluster(resource, _)) = self;
        resource
    }
}
