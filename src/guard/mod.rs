//! The guard: admission policies that the API server enforces by itself, whether or not the controller runs.
//!
//! CEL has no clock. The policies that must lapse take the API servers' identity Leases as their parameter, and read
//! the time at which each was last renewed.

mod admission;
pub mod cel;
pub mod manager;
pub mod notes;
pub mod own_objects;
pub mod probe;
mod rules;
pub mod shared;
pub mod signatures;
mod values;

use jiff::Timestamp;
use k8s_openapi::{
    api::admissionregistration::v1::{
        MatchCondition, MatchResources, NamedRuleWithOperations, ValidatingAdmissionPolicySpec, Validation,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use serde_json::Value;

use self::admission::{clock, event_rule, labelled, rule, with_binding};
use crate::{
    api::{Resource, object::named},
    installation::{Installation, Side},
};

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
    matches: NamedRuleWithOperations,
    /// CEL: whether the policy looks at this request.
    applies: String,
    /// CEL that must be true, each with the message if it is not.
    checks: Vec<(String, String)>,
}

/// Where a policy applies, and under which names.
struct Scope {
    name: String,
    probe_name: String,
    namespaces: Option<LabelSelector>,
    objects: Option<LabelSelector>,
    subject: Subject,
}

/// Whose deletions the guard refuses, as it tells a probe.
enum Subject {
    Named(String),
    /// CEL that gives the name.
    Computed(&'static str),
}

impl Guard {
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

    pub fn side(self) -> Side {
        if matches!(self, Self::ScaleDown | Self::NodeRequests) { Side::Target } else { Side::Control }
    }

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
        let label = rules.deletion.as_ref().and_then(|rules| rules.only_labelled.clone());
        let labels = label.map(|(key, value)| [(key.into(), value)].into());
        probe::event(ObjectMeta { labels, ..named(self.probe_name(installation)) }, namespace, clock_after)
    }

    fn objects(self, installation: &Installation, rules: &GuardRules) -> Option<[Value; 2]> {
        let deletion = rules.deletion.as_ref();
        let policy = match self {
            Self::Deletion => rules::deletion(deletion?),
            Self::Adoption => rules::adoption(deletion?),
            Self::MachineRequests => rules::machine_requests(deletion?, &manager::by_manager(deletion?)),
            Self::ScaleDown => rules::scale_down(rules),
            Self::NodeRequests => rules::node_requests(rules),
        };
        let machines = deletion.filter(|_| self.side() == Side::Control);
        let namespace = machines.and_then(|rules| rules.machines.namespace.as_ref());
        let label = machines.and_then(|rules| rules.only_labelled.as_ref());
        let scope = Scope {
            name: installation.cluster_wide_name(self.name()),
            probe_name: self.probe_name(installation),
            namespaces: namespace.map(|name| labelled("kubernetes.io/metadata.name", name)),
            objects: label.map(|(key, value)| labelled(key, value)),
            subject: Subject::Named(deletion.map_or("nobody", |rules| &rules.subject).into()),
        };
        Some(self.frame(policy, scope))
    }

    /// The policy with its probe, and its binding.
    fn frame(self, Policy { matches, applies, checks }: Policy, scope: Scope) -> [Value; 2] {
        let constraints = MatchResources {
            resource_rules: Some(vec![matches, event_rule(&scope.probe_name)]),
            namespace_selector: scope.namespaces,
            object_selector: scope.objects,
            ..MatchResources::default()
        };

        let probe_passes =
            if self.has_clock() { format!("{} <= timestamp(dyn(object).message)", cel::NOW) } else { "false".into() };
        let (message, message_expression) = match scope.subject {
            Subject::Named(name) => (Some(format!("{PROBE_ANSWER} {name}")), None),
            Subject::Computed(name) => (None, Some(format!("'{PROBE_ANSWER} ' + {name}"))),
        };
        let probe = Validation {
            expression: format!("!({IS_PROBE}) || {probe_passes}"),
            message,
            message_expression,
            ..Validation::default()
        };
        let checks = checks.into_iter().map(|(expression, message)| Validation {
            expression: format!("{IS_PROBE} || {expression}"),
            message: Some(format!("machine-preserver: {message}")),
            reason: Some("Forbidden".into()),
            ..Validation::default()
        });
        let applies = MatchCondition { name: "applies".into(), expression: format!("{IS_PROBE} || ({applies})") };
        let spec = ValidatingAdmissionPolicySpec {
            failure_policy: Some("Fail".into()),
            match_constraints: Some(constraints),
            match_conditions: Some(vec![applies]),
            param_kind: self.has_clock().then(clock),
            validations: Some(std::iter::once(probe).chain(checks).collect()),
            ..ValidatingAdmissionPolicySpec::default()
        };
        with_binding(&scope.name, "guard", spec)
    }
}

/// A policy that refuses nothing. Once no binding names Leases as a parameter, an API server's view of them freezes
/// until it restarts, and a guard installed later would never lapse. This one is meant to outlast an uninstall.
fn clock_keeper(name: &str) -> [Value; 2] {
    let nothing = vec![event_rule("machine-preserver-clock")];
    let spec = ValidatingAdmissionPolicySpec {
        failure_policy: Some("Ignore".into()),
        match_constraints: Some(MatchResources { resource_rules: Some(nothing), ..MatchResources::default() }),
        param_kind: Some(clock()),
        validations: Some(vec![Validation { expression: "true".into(), ..Validation::default() }]),
        ..ValidatingAdmissionPolicySpec::default()
    };
    with_binding(name, "clock", spec)
}

pub fn objects(installation: &Installation, rules: &GuardRules, sides: &[Side]) -> Vec<Value> {
    let here = Guard::all(rules).into_iter().filter(|guard| sides.contains(&guard.side()));
    clock_keeper(&installation.cluster_wide_name("clock"))
        .into_iter()
        .chain(here.filter_map(|guard| guard.objects(installation, rules)).flatten())
        .collect()
}
