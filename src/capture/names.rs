//! The names of the objects that one installation needs for evidence.

use crate::{api::Resource, guard::collectors::COLLECTOR_NAME, installation::Installation};

const GROUP: &str = "machine-preserver.io";
/// The essence. It has a resource of its own, so that no built-in role reads it.
pub const ESSENCES: Resource = Resource::new(GROUP, "v1alpha1", "Evidence", "evidences");
/// The private keys that sign tickets. They are no Secrets, since the controller may read no Secret.
pub const KEYS: Resource = Resource::new(GROUP, "v1alpha1", "CollectorKey", "collectorkeys");

/// On a collector's pod: [`Names::keys`].
pub const KEYS_ANNOTATION: &str = "machine-preserver.io/keys";

#[derive(Clone)]
pub struct Names {
    pub installation: Installation,
    /// The namespace of the case files.
    pub namespace: String,
}

impl Names {
    /// The value of the Node label that this installation's collectors select.
    pub fn label(&self) -> &str {
        self.installation.cluster_name.as_ref().unwrap_or(&self.installation.namespace)
    }

    /// The `ConfigMap` with the public keys, and the start of the private keys' names.
    pub fn keys(&self) -> String {
        self.installation.cluster_wide_name("keys")
    }

    pub fn collector_pods(&self) -> Resource {
        let pods = Resource::PODS.within(&self.namespace).with_labels(&self.installation.selector());
        pods.with_labels(&format!("app.kubernetes.io/name={COLLECTOR_NAME}"))
    }

    pub fn daemon_sets(&self) -> Resource {
        Resource::DAEMON_SETS
            .within(&self.namespace)
            .of_component("collector")
            .with_labels(&self.installation.selector())
    }
}
