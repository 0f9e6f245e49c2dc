//! Puts the rules of the guard into admission policies, each with its probe.

use jiff::Timestamp;
use k8s_openapi::{
    api::admissionregistration::v1::{MatchResources, Validation},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use serde_json::Value;

use super::{
    GuardRules,
    admission::{clock, event_rule, keeper, labelled, refusing, with_binding},
    cel, deletion_warning, manager,
    probe::{self, PROBE_ANSWER},
    rules::{self, Rules},
};
use crate::{
    api::{Resource, named},
    installation::{Installation, Side},
};

const IS_PROBE: &str = "request.resource.resource == 'events'";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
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

/// Where a policy applies, and under which names.
pub struct Scope {
    pub name: String,
    pub probe_name: String,
    pub namespaces: Option<LabelSelector>,
    pub objects: Option<LabelSelector>,
    pub subject: Subject,
}

/// Whose deletions the guard refuses, as it tells a probe.
pub enum Subject {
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
        self.into()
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

    /// An Event to create as a dry run, with the collection to create it in. The policy refuses it with
    /// [`PROBE_ANSWER`] if it is in force and its clock, if it has one, shows a time after `clock_after`. So the
    /// controller can test the guard with no more than the right to write Events.
    pub fn probe(self, installation: &Installation, rules: &GuardRules, clock_after: Timestamp) -> (Resource, Value) {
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

    pub fn frame(self, Rules { matches, applies, checks }: Rules, scope: Scope) -> [Value; 2] {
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
        let checks = checks.into_iter().map(|(expression, message)| (format!("{IS_PROBE} || {expression}"), message));
        let mut spec = refusing(constraints, format!("{IS_PROBE} || ({applies})"), checks);
        spec.validations.get_or_insert_default().insert(0, probe);
        spec.param_kind = self.has_clock().then(clock);
        with_binding(&scope.name, "guard", spec)
    }
}

/// Without it, a guard that is installed after an uninstall would never lapse.
pub fn clock_keeper(name: &str) -> [Value; 2] {
    keeper(name, "clock", clock())
}

pub fn objects(installation: &Installation, rules: &GuardRules, sides: &[Side]) -> Vec<Value> {
    let here = Guard::all(rules).into_iter().filter(|guard| sides.contains(&guard.side()));
    let warning = |name, resource: &Resource| {
        let namespaces = resource.namespace.as_ref().map(|name| labelled("kubernetes.io/metadata.name", name));
        deletion_warning::objects(&installation.cluster_wide_name(name), resource, namespaces)
    };
    let machines = rules.deletion.as_ref().filter(|_| sides.contains(&Side::Control));
    let of_machines = machines.map(|rules| warning("held-machine", &rules.machines));
    let of_nodes = sides.contains(&Side::Target).then(|| warning("held-node", &Resource::NODES));
    clock_keeper(&installation.cluster_wide_name("clock"))
        .into_iter()
        .chain(here.filter_map(|guard| guard.objects(installation, rules)).flatten())
        .chain(of_machines.into_iter().chain(of_nodes).flatten())
        .collect()
}
