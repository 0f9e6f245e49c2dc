//! Which of a pod's volumes attach to one node at a time, and so stay with a node that the pod cannot leave.

use serde_json::Value;

use crate::api::{Api, Resource};

/// The kinds of disk that a pod can name without a claim.
const DISKS: [&str; 7] =
    ["awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk", "iscsi", "rbd", "vsphereVolume"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Volume {
    Claim(String),
    Disk(String),
}

impl Volume {
    /// Reads an entry of a pod's volumes, unless it goes with the pod or the node.
    pub fn read(volume: &Value) -> Option<Self> {
        if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
            return Some(Self::Claim(claim.into()));
        }
        volume["name"]
            .as_str()
            .filter(|_| DISKS.iter().any(|kind| volume[kind].is_object()))
            .map(|it| Self::Disk(it.into()))
    }

    pub fn name(&self) -> &str {
        let (Self::Claim(name) | Self::Disk(name)) = self;
        name
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    OneNode,
    ManyNodes,
    Unknown,
}

pub(super) async fn access_of(api: &Api, namespace: &str, claim: &str) -> Access {
    let text = match api.get_object(&Resource::CLAIMS.within(namespace), claim).await {
        Ok(Some(text)) => text,
        Ok(None) => return Access::Unknown,
        Err(error) => {
            tracing::warn!(namespace, claim, %error, "cannot tell whether a held node pins a volume");
            return Access::Unknown;
        }
    };
    let claim: Value = serde_json::from_str(&text).unwrap_or_default();
    let mut modes = claim["spec"]["accessModes"].as_array().into_iter().flatten();
    if modes.any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany") {
        Access::ManyNodes
    } else {
        Access::OneNode
    }
}
