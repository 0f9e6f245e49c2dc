//! What identifies one installation: its pool manager, its namespace, and the names of its objects.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    /// Gardener's machine-controller-manager
    Gardener,
    /// Cluster API
    ClusterApi,
    /// Karpenter
    Karpenter,
    /// Plain nodes under the cluster-autoscaler
    Nodes,
}

/// What chooses a provider and says where its objects are.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Installation {
    /// The program that manages the machines
    #[arg(long)]
    pub provider: Kind,
    /// The namespace of the policies, the leader's Lease and, if they have one, the machines
    #[arg(long, short, value_name = "NS", value_parser = dns_label)]
    pub namespace: String,
    /// cluster-api: the Cluster whose workers are held [default: the only one in the namespace]
    #[arg(long, value_name = "NAME", value_parser = dns_name)]
    pub cluster_name: Option<String>,
    /// nodes: the node label that names the pool [default: that of EKS, eksctl, GKE, AKS or kOps]
    #[arg(long, value_name = "KEY")]
    pub pool_label: Option<String>,
    /// gardener: whether MCM preserves machines itself, as it does from 0.62 on
    #[arg(long, value_name = "WHETHER", default_value = "auto")]
    pub mcm_preservation: McmPreservation,
}

fn dns_name(text: &str) -> Result<String, &'static str> {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let valid = text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || matches!(c, '-' | '.'));
    valid.then(|| text.into()).ok_or("expected a Kubernetes name: at most 63 lower-case letters, digits and dashes")
}

pub fn dns_label(text: &str) -> Result<String, &'static str> {
    if text.contains('.') { Err("the name of a namespace has no dots") } else { dns_name(text) }
}

impl Installation {
    pub fn new(provider: Kind, namespace: &str) -> Self {
        let mcm_preservation = McmPreservation::Auto;
        Self { provider, namespace: namespace.into(), cluster_name: None, pool_label: None, mcm_preservation }
    }

    /// What tells this installation from others in its namespace.
    pub fn instance(&self) -> String {
        self.cluster_name
            .as_ref()
            .map_or_else(|| "machine-preserver".into(), |name| format!("machine-preserver-{name}"))
    }

    /// The name of one of its cluster-scoped objects. A dot cannot be part of a namespace's name, so two installations
    /// never arrive at the same one.
    pub fn cluster_wide_name(&self, part: &str) -> String {
        format!("{}.{}.{part}", self.instance(), self.namespace)
    }

    /// The metadata of one of its objects in the case namespace, which several installations may share.
    pub fn metadata(&self, name: &str, component: &str) -> ObjectMeta {
        let mut metadata = metadata(name, None, component);
        metadata.labels.get_or_insert_default().extend(self.labels().map(|(key, value)| (key.into(), value.into())));
        metadata
    }

    /// The label selector that picks its objects from those of all installations.
    pub fn selector(&self) -> String {
        self.labels().map(|(key, value)| format!("{key}={value}")).join(",")
    }

    fn labels(&self) -> [(&str, &str); 2] {
        [(NAMESPACE_LABEL, &self.namespace), (CLUSTER_LABEL, self.cluster_name.as_deref().unwrap_or_default())]
    }

    pub fn heartbeat_name(&self) -> String {
        self.cluster_wide_name("heartbeat")
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum McmPreservation {
    /// Tell from the Machine CRD and from the machines
    Auto,
    /// It does
    On,
    /// It does not
    Off,
}

/// One of the two clusters, which may be the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Side {
    /// Where the machines and the policies are
    Control,
    /// Where the nodes and the pods are
    Target,
}

impl Side {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The labels that say whose an object is, where several installations may share a namespace.
pub const NAMESPACE_LABEL: &str = "machine-preserver.io/namespace";
pub const CLUSTER_LABEL: &str = "machine-preserver.io/cluster-name";
/// Where the case files are, unless a flag says otherwise.
pub const USUAL_CASE_NAMESPACE: &str = "machine-preserver";
/// Where they are in a Gardener shoot, because Gardener's resource manager reaches no namespace of ours there.
pub const SYSTEM_NAMESPACE: &str = "kube-system";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Place {
    /// The namespace of the case files and the controller's heartbeat, in the cluster with the nodes
    #[arg(long, global = true, value_name = "NS", default_value = USUAL_CASE_NAMESPACE, value_parser = dns_label)]
    pub case_namespace: String,
}

impl Place {
    /// Whether the namespace is the cluster's own, which we neither create nor have to ourselves.
    pub fn is_system(&self) -> bool {
        self.case_namespace == SYSTEM_NAMESPACE
    }
}

/// The metadata of an object that `manifests` prints.
pub fn metadata(name: &str, namespace: Option<&str>, component: &str) -> ObjectMeta {
    let labels = [("app.kubernetes.io/name", "machine-preserver"), ("app.kubernetes.io/component", component)];
    ObjectMeta {
        name: Some(name.into()),
        namespace: namespace.map(Into::into),
        labels: Some(labels.map(|(key, value)| (key.into(), value.into())).into()),
        ..ObjectMeta::default()
    }
}
