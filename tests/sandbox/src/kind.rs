//! The kinds of object that the sandbox reads and writes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const GARDENER: &str = "machine.sapcloud.io/v1alpha1";
const CLUSTER_API: &str = "cluster.x-k8s.io/v1beta2";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

impl Kind {
    pub const NODE: Self = Self::cluster_wide("v1", "Node", "nodes");
    pub const NAMESPACE: Self = Self::cluster_wide("v1", "Namespace", "namespaces");
    pub const POD: Self = Self::namespaced("v1", "Pod", "pods");
    pub const EVENT: Self = Self::namespaced("v1", "Event", "events");
    pub const CONFIG_MAP: Self = Self::namespaced("v1", "ConfigMap", "configmaps");
    pub const SERVICE_ACCOUNT: Self = Self::namespaced("v1", "ServiceAccount", "serviceaccounts");
    pub const DAEMON_SET: Self = Self::namespaced("apps/v1", "DaemonSet", "daemonsets");
    pub const STATEFUL_SET: Self = Self::namespaced("apps/v1", "StatefulSet", "statefulsets");
    pub const JOB: Self = Self::namespaced("batch/v1", "Job", "jobs");
    pub const POD_TEMPLATE: Self = Self::namespaced("v1", "PodTemplate", "podtemplates");
    pub const LEASE: Self = Self::namespaced("coordination.k8s.io/v1", "Lease", "leases");
    pub const ROLE: Self = Self::namespaced(RBAC, "Role", "roles");
    pub const ROLE_BINDING: Self = Self::namespaced(RBAC, "RoleBinding", "rolebindings");
    pub const CLUSTER_ROLE: Self = Self::cluster_wide(RBAC, "ClusterRole", "clusterroles");
    pub const CLUSTER_ROLE_BINDING: Self = Self::cluster_wide(RBAC, "ClusterRoleBinding", "clusterrolebindings");
    pub const CRD: Self =
        Self::cluster_wide("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
    pub const ADMISSION_POLICY: Self =
        Self::cluster_wide(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
    pub const ADMISSION_BINDING: Self =
        Self::cluster_wide(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
    pub const PRESERVATION_POLICY: Self =
        Self::namespaced("machine-preserver.io/v1alpha1", "PreservationPolicy", "preservationpolicies");
    pub const EVIDENCE: Self = Self::namespaced("machine-preserver.io/v1alpha1", "Evidence", "evidences");

    pub const GARDENER_MACHINE: Self = Self::namespaced(GARDENER, "Machine", "machines");
    pub const GARDENER_SET: Self = Self::namespaced(GARDENER, "MachineSet", "machinesets");
    pub const GARDENER_DEPLOYMENT: Self = Self::namespaced(GARDENER, "MachineDeployment", "machinedeployments");
    pub const GARDENER_CLUSTER: Self = Self::cluster_wide("extensions.gardener.cloud/v1alpha1", "Cluster", "clusters");
    pub const EXTENSION: Self = Self::namespaced("extensions.gardener.cloud/v1alpha1", "Extension", "extensions");
    pub const MANAGED_RESOURCE: Self =
        Self::namespaced("resources.gardener.cloud/v1alpha1", "ManagedResource", "managedresources");
    pub const SHOOT: Self = Self::namespaced("core.gardener.cloud/v1beta1", "Shoot", "shoots");

    pub const CAPI_MACHINE: Self = Self::namespaced(CLUSTER_API, "Machine", "machines");
    pub const CAPI_SET: Self = Self::namespaced(CLUSTER_API, "MachineSet", "machinesets");
    pub const CAPI_DEPLOYMENT: Self = Self::namespaced(CLUSTER_API, "MachineDeployment", "machinedeployments");
    pub const CAPI_CLUSTER: Self = Self::namespaced(CLUSTER_API, "Cluster", "clusters");
    pub const CAPI_DRAIN_RULE: Self = Self::namespaced(CLUSTER_API, "MachineDrainRule", "machinedrainrules");

    pub const NODE_CLAIM: Self = Self::cluster_wide("karpenter.sh/v1", "NodeClaim", "nodeclaims");
    pub const NODE_POOL: Self = Self::cluster_wide("karpenter.sh/v1", "NodePool", "nodepools");

    pub const fn namespaced(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { api_version, name, plural, namespaced: true }
    }

    pub const fn cluster_wide(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { api_version, name, plural, namespaced: false }
    }

    /// The same kind, addressed across all namespaces.
    #[must_use]
    pub const fn everywhere(self) -> Self {
        Self { namespaced: false, ..self }
    }

    pub(crate) fn collection(self, namespace: &str) -> String {
        collection(self.api_version, self.namespaced.then_some(namespace), self.plural)
    }
}

pub(crate) fn group_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

pub(crate) fn collection(api_version: &str, namespace: Option<&str>, plural: &str) -> String {
    let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    format!("{}{scope}/{plural}", group_path(api_version))
}
