//! Which of a pod's volumes attach to one node at a time, and so stay with a node that the pod cannot leave.

use serde_json::Value;

use crate::api::{Api, Resource};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    OneNode,
    ManyNodes,
    Unknown,
}

pub async fn access_of(api: &Api, namespace: &str, claim: &str) -> Access {
    let text = match api.get(&Resource::CLAIMS.within(namespace), claim).await {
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
