//! Reads what kind of storage stands behind a claim.

use serde_json::Value;

use crate::{
    api::{Api, Resource},
    model::Storage,
};

pub async fn storage_of(api: &Api, namespace: &str, claim: &str) -> Storage {
    let spec_of = async |resource: &Resource, name: &str| {
        let read = api.get(resource, name).await.inspect_err(|error| {
            tracing::warn!(namespace, claim, %error, "cannot tell whether a pod's volume can leave its held node");
        });
        Some(serde_json::from_str::<Value>(&read.ok()??).ok()?.get_mut("spec")?.take())
    };
    let bound = async {
        let claim = spec_of(&Resource::CLAIMS.within(namespace), claim).await?;
        spec_of(&Resource::VOLUMES, claim["volumeName"].as_str().filter(|name| !name.is_empty())?).await
    };
    bound.await.as_ref().map_or(Storage::Unknown, Storage::of_persistent_volume)
}
