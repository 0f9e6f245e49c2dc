//! Who an actor is to the API server.

/// The group that every control plane binds to `cluster-admin`.
pub(super) const ALL_RIGHTS: &str = "sandbox:all-rights";

#[derive(Clone, Debug)]
pub struct Identity {
    pub user: String,
    pub groups: Vec<String>,
}

impl Identity {
    /// A person who may do only what a test grants.
    pub fn user(name: &str) -> Self {
        Self { user: name.into(), groups: vec!["system:authenticated".into()] }
    }

    /// A ServiceAccount that may do only what a test grants.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self::user(&format!("system:serviceaccount:{namespace}:{name}"))
            .in_group("system:serviceaccounts")
            .in_group(&format!("system:serviceaccounts:{namespace}"))
    }

    pub fn kubelet(node: &str) -> Self {
        Self::user(&format!("system:node:{node}")).in_group("system:nodes").with_all_rights()
    }

    pub fn autoscaler() -> Self {
        Self::service_account("kube-system", "cluster-autoscaler").with_all_rights()
    }

    pub fn garbage_collector() -> Self {
        Self::service_account("kube-system", "generic-garbage-collector").with_all_rights()
    }

    #[must_use]
    pub fn in_group(mut self, group: &str) -> Self {
        self.groups.push(group.into());
        self
    }

    /// RBAC then allows everything; admission policies still apply.
    #[must_use]
    pub fn with_all_rights(self) -> Self {
        self.in_group(ALL_RIGHTS)
    }
}
