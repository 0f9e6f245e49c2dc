//! Cluster API: the worker Machines of one Cluster.
//!
//! A detached machine gets `skip-remediation`, which freezes its health check, so its health is read from its Node. To
//! go back it first loses that annotation, and gets its labels once the check has passed. A check that selects by
//! `cluster.x-k8s.io/deployment-name` cannot see it then, so after a minute it stays detached.
//!
//! External remediation is not stopped: the request for it is made before the detach, and the remediator's own DELETE
//! passes the guard. A controller that finds neither its Cluster nor any Machine leaves the Nodes alone, since after
//! `clusterctl move` another may be serving them.

mod drain_rules;
mod health_check;
mod objects;
mod removal;

#[cfg(test)]
mod tests;

use anyhow::{Context, bail};
use futures::future::BoxFuture;

use self::objects::{DEPLOYMENT_NAME, HEALTH_CHECK, NODE_HEALTHY, UPDATE_IN_PROGRESS};
use super::{Provider, Related, autoscaler, interface::RemovalPosition, sets};
use crate::{
    api::{Api, Clusters, Error, Meta, Owner, Permission, Resource},
    guard::{DeletionRules, GuardRules, cel::LABELS},
    hold::{
        Lifecycle, MachineFacts, ManagerMarks, MarkKey, NodeFacts, Origin, OwnersEdit, Refusal, SetFacts, Status, When,
    },
    installation::{Installation, Side},
    model::{DrainRules, Fleet, Machine, Node},
};

const GROUP: &str = "cluster.x-k8s.io";
const VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];

const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
/// The labels by which sets, deployments and health checks count a machine.
const MEMBERSHIP: [&str; 3] = [DEPLOYMENT_NAME, "cluster.x-k8s.io/set-name", "machine-template-hash"];
const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";
const MACHINE_POOL: &str = "cluster.x-k8s.io/pool-name";
/// Without it, a detached machine still counts toward a health check's limit of unhealthy ones.
const SKIP_REMEDIATION: &str = "cluster.x-k8s.io/skip-remediation";
const MACHINE_OF_NODE: &str = "cluster.x-k8s.io/machine";
const NO_DRAIN: &str = "machine.cluster.x-k8s.io/exclude-node-draining";

pub struct ClusterApi {
    namespace: String,
    cluster: Option<String>,
    version: &'static str,
    has_drain_rules: bool,
}

impl ClusterApi {
    pub fn new(options: &Installation) -> Self {
        Self {
            namespace: options.namespace.clone(),
            cluster: options.cluster_name.clone(),
            version: VERSIONS[0],
            has_drain_rules: false,
        }
    }

    fn all(&self, kind: &'static str, plural: &'static str) -> Resource {
        Resource::new(GROUP, self.version, kind, plural).within(&self.namespace)
    }

    fn of_cluster(&self, kind: &'static str, plural: &'static str) -> Resource {
        let all = self.all(kind, plural);
        self.cluster.iter().fold(all, |all, name| all.with_labels(&format!("{CLUSTER_NAME}={name}")))
    }

    fn the_cluster(&self) -> Resource {
        let name = self.cluster.as_deref().unwrap_or_default();
        self.all("Cluster", "clusters").named(name)
    }

    fn rules(&self) -> Resource {
        self.all("MachineDrainRule", "machinedrainrules")
    }

    fn api_version(&self) -> String {
        format!("{GROUP}/{}", self.version)
    }

    async fn find_cluster(&mut self, control: &Api) -> anyhow::Result<()> {
        let mut names = Vec::new();
        let clusters = self.all("Cluster", "clusters");
        let listed =
            control.list(&clusters, |text| names.extend(Meta::of(text).map(|meta| meta.name.to_string()))).await;
        listed.with_context(|| format!("cannot list the Clusters in the namespace {}", self.namespace))?;
        let there = if names.is_empty() { "none".into() } else { names.join(", ") };
        match (&self.cluster, names.as_slice()) {
            (None, [only]) => self.cluster = Some(only.clone()),
            (None, _) => bail!("pass --cluster-name: the Clusters in the namespace {} are: {there}", self.namespace),
            // It may be on its way, or gone with only our cleanup left to do.
            (Some(name), _) if !names.contains(name) => {
                tracing::warn!(cluster = name, there, "no such Cluster in the namespace; check --cluster-name");
            }
            (Some(_), _) => {}
        }
        Ok(())
    }

    fn set_facts(&self, fleet: &Fleet, machine: &Machine) -> Option<SetFacts> {
        let mut set = sets::facts(fleet, machine, &self.api_version())?;
        if machine.origin().is_some() {
            set.would_keep = machine.removal_rank == removal::HEALTHY_RANK;
            return Some(set);
        }
        if let Some(pick) = removal::pick(fleet, machine) {
            (set.wanted_from, set.is_wish_a_guess) = (Some(pick.from), pick.is_a_guess);
        }
        set.blocks_from = sets::blocks_from(fleet, machine, &set.origin);
        set.is_braking = health_check::is_braking(fleet, machine);
        Some(set)
    }
}

/// Takes a detached machine out of its deployment's selector, whatever that is, since an upgrade waits for all that it
/// selects. A health check may go by the same labels and must pass a returning machine, so those come back first.
fn leave_selector(fleet: &Fleet, machine: &Machine, origin: &Origin, marks: &mut ManagerMarks) {
    let set = fleet.set(&origin.set).or_else(|| fleet.current_set(origin));
    // A set that no deployment made may have only labels of its own, and would adopt the machine at once.
    let has_membership = set.is_none_or(|set| MEMBERSHIP.iter().any(|key| set.selector.has(key)));
    let removed = marks.during(if has_membership { When::Detached } else { When::Outside });
    let keys = set.into_iter().flat_map(|set| set.selector.iter()).map(|(key, _)| key);
    removed.extend(keys.filter(|key| *key != CLUSTER_NAME).map(|key| (MarkKey::label(key), None)));
    sets::keep_removed_labels(machine, removed);
}

impl Provider for ClusterApi {
    fn discover<'a>(&'a mut self, control: &'a Api) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async {
            for version in VERSIONS {
                self.version = version;
                if control.serves(&self.all("Machine", "machines")).await? {
                    self.has_drain_rules = control.serves(&self.rules()).await?;
                    return self.find_cluster(control).await;
                }
            }
            bail!(
                "the cluster at {} serves no machines.{GROUP} at v1beta2 or v1beta1. \
                 Point --kubeconfig at the management cluster, or choose another --provider",
                control.address()
            )
        })
    }

    fn machines(&self) -> Option<Resource> {
        Some(self.of_cluster("Machine", "machines"))
    }

    fn surroundings(&self) -> Vec<(Resource, Related)> {
        vec![
            (self.all("MachineSet", "machinesets"), Related::Sets),
            // Not selected by label, since one that lacked the label would look deleted.
            (self.all("MachineDeployment", "machinedeployments"), Related::Deployments(objects::deployment)),
            (self.the_cluster(), Related::Cluster(objects::cluster)),
        ]
    }

    fn own_failure_rule(&self) -> Option<&'static str> {
        Some("its MachineHealthCheck fails, or without one after the pool's failedAfter")
    }

    fn read_machine(&self, text: &str) -> serde_json::Result<Machine> {
        objects::machine(text)
    }

    fn uses(&self, key: &str) -> bool {
        [autoscaler::SCALE_DOWN_DISABLED, SKIP_REMEDIATION, MACHINE_OF_NODE, CLUSTER_NAME].contains(&key)
            || [UPDATE_IN_PROGRESS, NO_DRAIN, objects::DELETE_MACHINE].contains(&key)
    }

    fn manages(&self, node: &Node) -> bool {
        node.meta.annotations.has(MACHINE_OF_NODE)
    }

    fn lifecycle(&self, fleet: &Fleet, machine: &Machine) -> Lifecycle {
        // Cluster API makes the Cluster an owner, so the garbage collector does not take a machine with its pool. In a
        // cache a missing deployment may only be late, but no teardown is believed before a live read has shown it too.
        let deployment = machine.origin().and_then(|origin| origin.deployment.as_ref());
        match sets::lifecycle(fleet, machine) {
            Lifecycle::Running if deployment.is_some_and(|name| !fleet.deployments.contains_key(name)) => {
                Lifecycle::Deleting
            }
            other => other,
        }
    }

    fn describe(
        &self,
        fleet: &Fleet,
        machine: &Machine,
        facts: &mut MachineFacts,
        node: Option<(&Node, &mut NodeFacts)>,
    ) {
        let labels = &machine.meta.labels;
        facts.unsupported = (labels.has(CONTROL_PLANE).then_some(Refusal::ControlPlane))
            .or(labels.has(MACHINE_POOL).then_some(Refusal::NotReplaceable));
        facts.set = self.set_facts(fleet, machine);
        facts.cannot_stop = Some(
            "a health check's external remediation, an in-place update, cloud-side repair, or the loss of a spot instance",
        );
        facts.is_spared_from_drain = machine.meta.annotations.has(NO_DRAIN);
        facts.warnings.extend(machine.meta.annotations.has(UPDATE_IN_PROGRESS).then(sets::update_not_stopped));
        facts.warnings.extend(facts.set.as_ref().is_some_and(|set| set.is_braking).then(sets::repair_halted));
        // The health check is frozen for a detached machine, and the guard does not wait for those we cannot hold.
        if (machine.origin().is_some() && !health_check::would_still_fail(fleet, machine))
            || facts.unsupported.is_some()
        {
            facts.status = Status::Unwatched;
        }
        facts.marks.during(When::Outside).extend(MEMBERSHIP.map(|key| (MarkKey::label(key), None)));
        // A set takes a Node that is unreachable for a healthy one, until its health check has failed.
        facts.marks.during(When::FirstToLeave).insert(MarkKey::annotation(objects::DELETE_MACHINE), Some("yes".into()));
        facts.marks.during(When::Detached).insert(MarkKey::annotation(SKIP_REMEDIATION), Some(String::new()));
        if let Some(set) = machine.set().and_then(|set| fleet.set(set)) {
            facts.template = set.template.as_annotations();
        }
        if let Some(set) = &facts.set {
            leave_selector(fleet, machine, &set.origin, &mut facts.marks);
        }
        if let Some((node, node_facts)) = node {
            autoscaler::describe(node, node_facts);
            // Here the autoscaler deletes through the set, so the guard can still save a machine that has failed.
            node_facts.doomed &= !matches!(machine.status, Status::Failed { .. });
        }
    }

    fn removal_position(&self, machine: &Machine) -> RemovalPosition {
        (0, i16::from(machine.removal_rank) - i16::from(removal::UNHEALTHY_RANK))
    }

    fn owners(&self, fleet: &Fleet, machine: &Machine, edit: &OwnersEdit) -> Option<Vec<Owner>> {
        Some(match edit {
            OwnersEdit::Detach(origin) => sets::detached_owners(fleet, machine, origin, &self.api_version()),
            // With its labels back, the set adopts it. The Cluster became an owner only because it had no controller.
            OwnersEdit::HandBack(_) => sets::other_owners(machine).filter(|owner| &*owner.kind != "Cluster").collect(),
        })
    }

    fn drain_rules<'a>(
        &'a self,
        clusters: &'a Clusters,
        machine: &'a Machine,
    ) -> BoxFuture<'a, Result<DrainRules, Error>> {
        Box::pin(drain_rules::read(clusters, self.has_drain_rules.then(|| self.rules()), self.the_cluster(), machine))
    }

    fn zone_pointer(&self) -> &'static str {
        "/spec/failureDomain"
    }

    fn guard(&self) -> GuardRules {
        let since = |kind: &str, test: &str| {
            format!(
                "dyn(oldObject).?status.?conditions.orValue([]).filter(c, c.type == '{kind}' && {test})\
                 .map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue('')"
            )
        };
        GuardRules {
            deletion: Some(DeletionRules {
                machines: self.all("Machine", "machines"),
                subject: "system:serviceaccount:capi-system:capi-manager".into(),
                other_subjects: &[],
                only_labelled: self.cluster.clone().map(|name| (CLUSTER_NAME, name)),
                exempt: Some(format!("'{CONTROL_PLANE}' in {LABELS} || '{MACHINE_POOL}' in {LABELS}")),
                failed_since: since(HEALTH_CHECK, "c.status == 'False'"),
                unhealthy_since: since(NODE_HEALTHY, "c.status != 'True' && has(dyn(oldObject).status.nodeRef)"),
                readopts: true,
            }),
            removal_taints: vec![autoscaler::CHOSEN],
            ..GuardRules::default()
        }
    }

    fn permissions(&self, side: Side) -> Vec<Permission> {
        if side == Side::Target {
            // Drain rules select pods by the labels of their namespace.
            return vec![Permission::new(Resource::NAMESPACES, &["list"])];
        }
        [("MachineSet", "machinesets"), ("MachineDeployment", "machinedeployments"), ("Cluster", "clusters")]
            .map(|(kind, plural)| Permission::watch(self.all(kind, plural)))
            .into_iter()
            .chain([Permission::new(self.rules(), &["list"])])
            .collect()
    }
}
