//! A Node's conditions, and the rules by which one counts as a failure.

use jiff::Timestamp;

use crate::base::Length;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeCondition {
    pub kind: std::sync::Arc<str>,
    /// `Some(true)` for `True`, `Some(false)` for `False`, `None` for `Unknown`.
    pub status: Option<bool>,
    pub since: Option<Timestamp>,
}

impl NodeCondition {
    /// Whether a healthy node has this status. An unknown type goes by its name, since most are named for a fault.
    pub fn is_usual(&self) -> bool {
        let is_named_for_health = ["Ready", "Healthy", "Available"].iter().any(|word| self.kind.ends_with(word))
            && !self.kind.contains("Not");
        self.status == Some(is_named_for_health || FailureCondition::TRUE_WHEN_HEALTHY.contains(&&*self.kind))
    }

    /// Whether it is of a well-known type, and says that something is wrong.
    pub fn is_known_fault(&self) -> bool {
        !self.is_usual() && self.is_well_known()
    }

    /// Whether it is of a well-known type, and says that nothing is wrong.
    pub fn is_known_health(&self) -> bool {
        self.is_usual() && self.is_well_known()
    }

    fn is_well_known(&self) -> bool {
        let is_among = |kinds: &[&str]| kinds.contains(&&*self.kind);
        is_among(&FailureCondition::TRUE_WHEN_HEALTHY) || is_among(&FailureCondition::FALSE_WHEN_HEALTHY)
    }
}

/// A node condition that counts as a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailureCondition {
    pub kind: String,
    /// `Some(true)` for `True`, `Some(false)` for `False`, `None` for `Unknown`.
    pub status: Option<bool>,
    /// How long it must have had that status.
    pub lasting: Length,
}

impl FailureCondition {
    /// The conditions that are `True` on a healthy node: the kubelet's, k3s's, and those of EKS's node monitoring agent.
    pub const TRUE_WHEN_HEALTHY: [&str; 7] = [
        "EtcdIsVoter",
        "Ready",
        "KernelReady",
        "ContainerRuntimeReady",
        "NetworkingReady",
        "StorageReady",
        "AcceleratedHardwareReady",
    ];
    /// The conditions that are `False` on a healthy node: Kubernetes' own, and those of node-problem-detector
    /// as it comes, and as Gardener, AKS and GKE run it.
    pub const FALSE_WHEN_HEALTHY: [&str; 22] = [
        "MemoryPressure",
        "DiskPressure",
        "PIDPressure",
        "NetworkUnavailable",
        "KernelDeadlock",
        "ReadonlyFilesystem",
        "CorruptDockerOverlay2",
        "FrequentUnregisterNetDevice",
        "FrequentKubeletRestart",
        "FrequentDockerRestart",
        "FrequentContainerdRestart",
        "KubeletUnhealthy",
        "ContainerRuntimeUnhealthy",
        "XfsShutdown",
        "CperHardwareErrorFatal",
        "ReadOnlyRootFileSystem",
        "ResourceExhausted",
        "ClusterNetworkProblem",
        "HostNetworkProblem",
        "KubeletProblem",
        "ContainerRuntimeProblem",
        "FilesystemCorruptionProblem",
    ];

    /// How the names of other conditions end that are `False` on a healthy node.
    pub const ENDINGS_OF_FAULTS: [&str; 8] =
        ["Problem", "Pressure", "Unhealthy", "Unavailable", "Error", "Failure", "Restart", "Scheduled"];

    pub fn matches(&self, condition: &NodeCondition) -> bool {
        *self.kind == *condition.kind && self.status == condition.status
    }

    /// Whether it would count every healthy node as failed. The CRD refuses such a rule, and a stored one is ignored.
    pub fn matches_healthy_nodes(&self) -> bool {
        match self.status {
            Some(true) => Self::TRUE_WHEN_HEALTHY.contains(&self.kind.as_str()),
            Some(false) => {
                Self::FALSE_WHEN_HEALTHY.contains(&self.kind.as_str())
                    || Self::ENDINGS_OF_FAULTS.iter().any(|end| self.kind.ends_with(end))
            }
            None => false,
        }
    }
}
