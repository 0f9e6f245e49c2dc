//! Clears a finished world out of a shared control plane, where its guard, bindings and Nodes would burden later tests.

use serde_json::json;
use tokio::sync::{Mutex, MutexGuard};

use super::World;
use crate::background::RUNTIME;
use crate::{Api, ApiResult, Kind, Object};

pub(super) type Turn = MutexGuard<'static, ()>;

/// Karpenter's objects are cluster-wide, so its worlds use their shared control plane one after the other. This waits
/// for the one before to end, and removes what it left.
pub(super) async fn take_turn(api: &Api, lane: usize) -> ApiResult<Turn> {
    static TURNS: [Mutex<()>; 2] = [const { Mutex::const_new(()) }; 2];
    let turn = TURNS[lane].lock().await;
    for kind in [Kind::NODE_POOL, Kind::NODE_CLAIM] {
        remove_all(api, kind, "").await?;
    }
    Ok(turn)
}

async fn remove_all(api: &Api, kind: Kind, query: &str) -> ApiResult<()> {
    for object in api.list(kind, query).await? {
        // The garbage collector may get there first.
        let _ = api.patch(kind, object.name(), json!({"metadata": {"finalizers": null}})).await;
        let _ = api.delete(kind, object.name()).await;
    }
    Ok(())
}

impl Drop for World {
    fn drop(&mut self) {
        self.actors.clear();
        if std::thread::panicking() {
            eprintln!("{}", self.describe());
        }
        if !self.is_shared {
            return;
        }
        let (api, installed) = (self.control.clone(), self.installed.take().unwrap_or_default());
        let own_nodes = format!("labelSelector={}", self.node_selector());
        RUNTIME.spawn(async move {
            let is_burden = |kind: &str| kind.starts_with(Kind::ADMISSION_POLICY.name) || kind == "ClusterRoleBinding";
            for object in installed.iter().filter(|object| is_burden(object.text("/kind"))) {
                let _ = api.delete_object(object).await;
            }
            let _ = remove_all(&api, Kind::NODE, &own_nodes).await;
        });
    }
}
