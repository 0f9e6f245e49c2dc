//! The collections that a provider needs watched besides its machines.

use serde_json::Value;

use crate::{api::Resource, hold::Lifecycle, model::Deployment};

/// A collection around the machines that a provider needs watched, with the way to read its objects.
#[derive(Clone)]
pub enum Related {
    Sets(Resource),
    Deployments(Resource, fn(&str) -> serde_json::Result<Deployment>),
    /// The one object that says what is happening to the whole cluster.
    Cluster(Resource, fn(&Value) -> Lifecycle),
}

impl Related {
    pub fn resource(&self) -> &Resource {
        let (Self::Sets(resource) | Self::Deployments(resource, _) | Self::Cluster(resource, _)) = self;
        resource
    }
}
