//! The pool managers, and the names by which each is known.

use crate::Identity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Provider {
    Gardener,
    ClusterApi,
    Karpenter,
    Nodes,
}

impl Provider {
    pub const ALL: [Self; 4] = [Self::Gardener, Self::ClusterApi, Self::Karpenter, Self::Nodes];

    /// The value of the product's `--provider`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gardener => "gardener",
            Self::ClusterApi => "cluster-api",
            Self::Karpenter => "karpenter",
            Self::Nodes => "nodes",
        }
    }

    /// Whether machines belong to MachineSets, in a namespace.
    pub fn has_sets(self) -> bool {
        matches!(self, Self::Gardener | Self::ClusterApi)
    }

    /// The Node label that names the pool.
    pub fn pool_label(self) -> &'static str {
        match self {
            Self::Gardener => "worker.gardener.cloud/pool",
            Self::ClusterApi => "pool",
            Self::Karpenter => "karpenter.sh/nodepool",
            Self::Nodes => "eks.amazonaws.com/nodegroup",
        }
    }

    /// The Node annotation that, set to `true`, keeps a node from scale-down.
    pub fn scale_down_annotation(self) -> &'static str {
        match self {
            Self::Karpenter => "karpenter.sh/do-not-disrupt",
            _ => "cluster-autoscaler.kubernetes.io/scale-down-disabled",
        }
    }

    /// The namespace and name of the pool manager's ServiceAccount.
    pub(crate) fn service_account(self, namespace: &str) -> (&str, &'static str) {
        match self {
            Self::Gardener => (namespace, "machine-controller-manager"),
            Self::ClusterApi => ("capi-system", "capi-manager"),
            Self::Karpenter => ("kube-system", "karpenter"),
            Self::Nodes => ("kube-system", "cluster-autoscaler"),
        }
    }

    /// Who the pool manager is to the API server.
    pub fn identity(self, namespace: &str) -> Identity {
        let (namespace, name) = self.service_account(namespace);
        Identity::service_account(namespace, name).with_all_rights()
    }
}
