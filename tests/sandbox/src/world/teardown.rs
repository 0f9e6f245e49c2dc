//! Clears a finished world out of a shared control plane, where its guard and its Nodes would burden later tests.

use serde_json::json;

use super::World;
use crate::background::RUNTIME;
use crate::{Kind, Object};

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
            for object in
                installed.iter().filter(|object| object.text("/kind").starts_with(Kind::ADMISSION_POLICY.name))
            {
                let _ = api.delete_object(object).await;
            }
            for node in api.list(Kind::NODE, &own_nodes).await.unwrap_or_default() {
                let _ = api.patch(Kind::NODE, node.name(), json!({"metadata": {"finalizers": null}})).await;
                let _ = api.delete(Kind::NODE, node.name()).await;
            }
        });
    }
}
