//! Asks an API server what it serves.

use serde_json::Value;

use super::{Api, Resource};

/// Whether the cluster has this kind.
pub async fn is_served(api: &Api, resource: &Resource) -> anyhow::Result<bool> {
    let Some(group) = api.get(&resource.group_path()).await? else { return Ok(false) };
    let group: Value = serde_json::from_str(&group)?;
    Ok(group["resources"].as_array().into_iter().flatten().any(|served| served["name"] == resource.plural))
}
