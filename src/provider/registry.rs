//! The one place that lists the providers.

use clap::ValueEnum;

use super::{Provider, cluster_api, gardener, karpenter, nodes};
use crate::installation::{Installation, Kind, McmPreservation};

impl Installation {
    /// The provider, knowing nothing of the cluster yet.
    pub fn provider(&self) -> anyhow::Result<Box<dyn Provider>> {
        for (given, flag, kind) in [
            (self.cluster_name.is_some(), "--cluster-name", Kind::ClusterApi),
            (self.pool_label.is_some(), "--pool-label", Kind::Nodes),
            (self.mcm_preservation != McmPreservation::Auto, "--mcm-preservation", Kind::Gardener),
        ] {
            anyhow::ensure!(!given || kind == self.provider, "{flag} goes only with --provider {}", kind.name());
        }
        Ok(match self.provider {
            Kind::Gardener => Box::new(gardener::Gardener::new(self)),
            Kind::ClusterApi => Box::new(cluster_api::ClusterApi::new(self)),
            Kind::Karpenter => Box::new(karpenter::Karpenter),
            Kind::Nodes => Box::new(nodes::Nodes::new(self)),
        })
    }
}

/// Each provider with its default flags.
pub fn all_providers(namespace: &str) -> impl Iterator<Item = Box<dyn Provider>> {
    Kind::value_variants().iter().filter_map(move |kind| Installation::new(*kind, namespace).provider().ok())
}
