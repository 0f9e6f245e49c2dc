//! The choices that are made when a world starts.

use std::time::Duration;

use crate::{Crds, Provider, World, sim::Repair};

/// Set the rarer fields with `Options { crds: Crds::Gardener061, ..Options::new(Provider::Gardener) }`.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a choice of its own")]
pub struct Options {
    pub provider: Provider,
    pub crds: Crds,
    /// A control plane of its own, which costs seconds of CPU.
    pub dedicated: bool,
    /// For measuring: no simulators, and in a control plane of its own no audit log and no controller manager.
    pub bare: bool,
    /// Nodes and Pods live in a second control plane, which has no controller manager.
    pub separate_target: bool,
    /// The simulated MCM acts on `node.machine.sapcloud.io/preserve` itself, as 0.62.1 does.
    pub native_preservation: bool,
    /// That preservation drains a failed node unless its condition says that this is done, as that of 0.63 does.
    pub reads_drain_from_condition: bool,
    /// How Karpenter repairs.
    pub repair: Repair,
    /// The product captures evidence, as it does by default. Without a collector each drain then waits for seconds.
    pub captures: bool,
    /// By default a name that no other world of this process has.
    pub namespace: Option<String>,
    /// How long MCM and Cluster API bear with a Node that is not Ready. Zero by default.
    pub health_timeout: Duration,
    /// How long they wait for a VM or Node that will never come. One second by default.
    pub creation_timeout: Duration,
    /// How long a node is unneeded before the autoscaler or Karpenter picks it. Two seconds by default, and five
    /// on plain nodes, where nothing but time keeps the autoscaler from one that fails.
    pub unneeded_time: Duration,
    /// The autoscaler's `--status-taint`: a key that it drops from the nodes that it copies.
    pub status_taint: Option<&'static str>,
}

impl From<Provider> for Options {
    fn from(provider: Provider) -> Self {
        Self::new(provider)
    }
}

impl Options {
    pub fn karpenter(repair: Repair) -> Self {
        Self { repair, ..Self::new(Provider::Karpenter) }
    }

    pub fn new(provider: Provider) -> Self {
        let crds = match provider {
            Provider::Gardener => Crds::Gardener,
            Provider::ClusterApi => Crds::ClusterApi,
            Provider::Karpenter => Crds::Karpenter,
            Provider::Nodes => Crds::None,
        };
        Self {
            provider,
            crds,
            dedicated: false,
            bare: false,
            separate_target: false,
            native_preservation: false,
            reads_drain_from_condition: false,
            repair: Repair::Legacy,
            captures: false,
            namespace: None,
            health_timeout: Duration::ZERO,
            creation_timeout: Duration::from_secs(1),
            unneeded_time: Duration::from_secs(if provider == Provider::Nodes { 5 } else { 2 }),
            status_taint: None,
        }
    }

    #[must_use]
    pub fn dedicated(self) -> Self {
        Self { dedicated: true, ..self }
    }

    #[must_use]
    pub fn separate_target(self) -> Self {
        Self { separate_target: true, ..self }
    }

    #[must_use]
    pub fn native_preservation(self) -> Self {
        Self { native_preservation: true, ..self }
    }

    #[must_use]
    pub fn captures(self) -> Self {
        Self { captures: true, ..self }
    }

    /// A machine that never comes up is not given up, so its set stays short.
    #[must_use]
    pub fn no_creation_timeout(self) -> Self {
        Self { creation_timeout: Duration::from_hours(1), ..self }
    }

    /// A machine whose Node is not Ready stays unhealthy, and does not fail.
    #[must_use]
    pub fn no_health_timeout(self) -> Self {
        Self { health_timeout: Duration::from_hours(1), ..self }
    }

    /// No node is removed for being unneeded.
    #[must_use]
    pub fn no_scale_down(self) -> Self {
        Self { unneeded_time: Duration::from_hours(1), ..self }
    }

    pub async fn start(self) -> World {
        World::try_start(self).await.unwrap_or_else(|error| panic!("the sandbox did not start: {error:#}"))
    }
}
