//! The guard: admission policies that the API server enforces by itself, whether or not the controller runs.
//!
//! CEL has no clock. The policies that must lapse take the API servers' identity Leases as their parameter, and read
//! the time at which each was last renewed.

pub mod cel;
mod rules;
mod values;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    api::Resource,
    installation::{Installation, Side, metadata},
};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const IS_PROBE: &str = "request.resource.resource == 'events'";

/// What a guard's refusal of a probe starts with. The user whose deletions it refuses follows.
pub const PROBE_ANSWER: &str = "machine-preserver probe answered for:";

/// What the guard must know about a pool manager.
#[derive(Clone, Debug)]
pub struct GuardRules {
    /// How it deletes, if it does so through the API server.
    pub deletion: Option<DeletionRules>,
    /// The taints with which the removal of a node begins.
    pub removal_taints: Vec<&'static str>,
    /// Other users under which it copies a pool's annotations to nodes. A typo there must not stop it.
    pub node_writers: Vec<String>,
}

/// How a pool manager deletes machines. The expressions are CEL, and may use `oldObject` and the pieces in
/// [`cel`].
#[derive(Clone, Debug)]
pub struct DeletionRules {
    /// The machines.
    pub machines: Resource,
    /// The user whose DELETE is refused.
    pub subject: String,
    /// A label that our machines have, if others share their namespace.
    pub only_labelled: Option<(&'static str, String)>,
    /// Whether a machine is of a sort that is never held, if the pool manager has such.
    pub exempt: Option<String>,
    /// The time of a machine's failure, or `''`. It must equal the `id` that the provider gives that failure.
    pub failed_since: String,
    /// Since when a machine has been unhealthy, or `''`.
    pub unhealthy_since: String,
    /// Whether a set may take a detached machine back, from a stale view of it.
    pub readopts: bool,
}

/// One policy of the guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// Refuses the pool manager's DELETE.
    Deletion,
    /// Refuses to give a detached machine a controller.
    Adoption,
    /// Refuses an unreadable request on a Machine.
    MachineRequests,
    /// Refuses the taint that begins a node's removal.
    ScaleDown,
    /// Refuses an unreadable request on a Node, and a kubelet's changes.
    NodeRequests,
}

/// What one policy says, without the frame that all share.
struct Policy {
    matches: Value,
    /// CEL: whether the policy looks at this request.
    applies: String,
    /// CEL that must be true, each with the message if it is not.
    checks: Vec<(String, String)>,
}

impl Guard {
    /// The policies that these rules call for.
    pub fn all(rules: &GuardRules) -> Vec<Self> {
        let mut all = Vec::new();
        if let Some(deletion) = &rules.deletion {
            all.extend([Self::Deletion, Self::MachineRequests]);
            all.extend(deletion.readopts.then_some(Self::Adoption));
        }
        all.extend([Self::ScaleDown, Self::NodeRequests]);
        all
    }

    /// Its name in metrics, and the end of its policy's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deletion => "deletion",
            Self::Adoption => "adoption",
            Self::MachineRequests => "machine-requests",
            Self::ScaleDown => "scale-down",
            Self::NodeRequests => "node-requests",
        }
    }

    /// The cluster that enforces it.
    pub fn side(self) -> Side {
        if matches!(self, Self::ScaleDown | Self::NodeRequests) { Side::Target } else { Side::Control }
    }

    /// Whether it reads the clock.
    pub fn has_clock(self) -> bool {
        matches!(self, Self::Deletion | Self::ScaleDown)
    }

    /// The service accounts among which a user is, with its name there, if it is one.
    pub fn account(user: &str) -> Option<(Resource, &str)> {
        let (namespace, name) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        Some((Resource::new("", "v1", "ServiceAccount", "serviceaccounts").within(namespace), name))
    }

    fn probe_name(self, installation: &Installation) -> String {
        format!("machine-preserver-probe.{}.{}", installation.namespace, self.name())
    }

    /// An Event to create as a dry run, with the path to send it to. The policy refuses it with [`PROBE_ANSWER`] if it
    /// is in force and its clock, if it has one, shows a time after `clock_after`. So the controller can test the guard
    /// with no more than the right to write Events.
    pub fn probe(self, installation: &Installation, rules: &GuardRules, clock_after: Timestamp) -> (String, Value) {
        let namespace = if self.side() == Side::Control { installation.namespace.as_str() } else { "default" };
        let mut event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": self.probe_name(installation)},
            "involvedObject": {"namespace": namespace},
            "message": clock_after,
        });
        if let Some((key, value)) = rules.deletion.as_ref().and_then(|rules| rules.only_labelled.as_ref()) {
            event["metadata"]["labels"] = json!({(*key): value});
        }
        (Resource::EVENTS.within(namespace).path(), event)
    }

    fn objects(self, installation: &Installation, rules: &GuardRules) -> Option<[Value; 2]> {
        let deletion = rules.deletion.as_ref();
        let Policy { matches, applies, checks } = match self {
            Self::Deletion => rules::deletion(deletion?),
            Self::Adoption => rules::adoption(deletion?),
            Self::MachineRequests => rules::machine_requests(deletion?),
            Self::ScaleDown => rules::scale_down(rules),
            Self::NodeRequests => rules::node_requests(rules),
        };
        let mut probes = rule("", &["events"], &["CREATE"]);
        probes["resourceNames"] = json!([self.probe_name(installation)]);
        let mut constraints = json!({"resourceRules": [matches, probes]});
        if let Some(deletion) = deletion.filter(|_| self.side() == Side::Control) {
            if let Some(namespace) = &deletion.machines.namespace {
                constraints["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
            }
            if let Some((key, value)) = &deletion.only_labelled {
                constraints["objectSelector"] = json!({"matchLabels": {(*key): value}});
            }
        }

        let probe_passes =
            if self.has_clock() { format!("{} <= timestamp(dyn(object).message)", cel::NOW) } else { "false".into() };
        let subject = deletion.map_or("nobody", |rules| &rules.subject);
        let probe = json!({"expression": format!("!({IS_PROBE}) || {probe_passes}"), "message": format!("{PROBE_ANSWER} {subject}")});
        let checks = checks.into_iter().map(|(expression, message)| {
            json!({"expression": format!("{IS_PROBE} || {expression}"), "message": format!("machine-preserver: {message}"), "reason": "Forbidden"})
        });
        let spec = json!({
            "failurePolicy": "Fail",
            "matchConstraints": constraints,
            "matchConditions": [{"name": "applies", "expression": format!("{IS_PROBE} || ({applies})")}],
            "validations": std::iter::once(probe).chain(checks).collect::<Vec<_>>(),
        });
        Some(with_binding(&installation.cluster_wide_name(self.name()), "guard", spec, self.has_clock()))
    }
}

fn rule(group: &str, resources: &[&str], operations: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": operations})
}

fn with_binding(name: &str, component: &str, mut spec: Value, has_clock: bool) -> [Value; 2] {
    let mut binding = json!({"policyName": name, "validationActions": ["Deny"]});
    if has_clock {
        spec["paramKind"] = json!({"apiVersion": Resource::LEASES.api_version(), "kind": Resource::LEASES.kind});
        binding["paramRef"] = json!({
            "namespace": "kube-system",
            "selector": {"matchLabels": {"apiserver.kubernetes.io/identity": "kube-apiserver"}},
            // A refusal that can never lapse would be worse than none.
            "parameterNotFoundAction": "Allow",
        });
    }
    [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)].map(|(kind, spec)| {
        json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata(name, None, component), "spec": spec})
    })
}

/// A policy that refuses nothing. Once no binding names Leases as a parameter, an API server's view of them freezes
/// until it restarts, and a guard installed later would never lapse. This one is meant to outlast an uninstall.
fn clock_keeper(installation: &Installation) -> [Value; 2] {
    let mut nothing = rule("", &["events"], &["CREATE"]);
    nothing["resourceNames"] = json!(["machine-preserver-clock"]);
    let spec = json!({"failurePolicy": "Ignore", "matchConstraints": {"resourceRules": [nothing]}, "validations": [{"expression": "true"}]});
    with_binding(&installation.cluster_wide_name("clock"), "clock", spec, true)
}

pub fn objects(installation: &Installation, rules: &GuardRules, sides: &[Side]) -> Vec<Value> {
    let here = Guard::all(rules).into_iter().filter(|guard| sides.contains(&guard.side()));
    clock_keeper(installation)
        .into_iter()
        .chain(here.filter_map(|guard| guard.objects(installation, rules)).flatten())
        .collect()
}
