//! Gardener's machine-controller-manager (MCM).

mod failures;
mod in_place;
mod objects;
mod peer;
mod settings;
mod shoot;
mod side_effects;

#[cfg(test)]
mod tests;

use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::{Value, json};

use self::objects::{GROUP, POOL};
use super::{
    Provider, Related,
    autoscaler::{self, DISABLED_BY_MCM},
    interface::RemovalPosition,
    sets,
};
use crate::{
    api::{Api, Owner, Permission, Resource},
    base::Length,
    guard::{DeletionRules, GuardRules},
    hold::{Layer, Lifecycle, MachineFacts, MarkKey, NodeFacts, OwnersEdit, SetFacts, Status, When, keys},
    installation::{Installation, Side},
    model::{ClusterState, Deployment, Fleet, Machine, Node, PoolSize, Set, Taint},
};

pub use self::{
    objects::MACHINES,
    shoot::{is_being_restored, shoot_lifecycle},
};
const API_VERSION: &str = "machine.sapcloud.io/v1alpha1";
const SETS: Resource = Resource::new(GROUP, "v1alpha1", "MachineSet", "machinesets");
const DEPLOYMENTS: Resource = Resource::new(GROUP, "v1alpha1", "MachineDeployment", "machinedeployments");
const CLUSTERS: Resource = Resource::new("extensions.gardener.cloud", "v1alpha1", "Cluster", "clusters");

/// A set removes the machine with the lowest priority first.
const PRIORITY: &str = "machinepriority.machine.sapcloud.io";
const USUAL_PRIORITY: i64 = 3;
const HELD_PRIORITY: &str = "1000";
/// The priority of a machine that Gardener's autoscaler has asked MCM to delete.
const CONDEMNED: i64 = 1;
/// The taint by which Gardener knows that it need not wait for a Node to take a new operating system config.
const OUTGOING: &str = "deployment.machine.sapcloud.io/prefer-no-schedule";
/// The label with which MCM deletes a machine without waiting for its pods.
pub const FORCE_DELETION: &str = "force-deletion";
const MACHINE_NAME: &str = "node.gardener.cloud/machine-name";
/// By default the autoscaler condemns a machine that has had no Node for 20 minutes, and shrinks the pool by it.
const UNREGISTERED_TIMEOUT: Length = Length::minutes(15);

pub struct Gardener {
    namespace: String,
    peer: peer::Detector,
    read_cluster: fn(&Value) -> ClusterState,
    /// MCM also runs without Gardener, and then there is no `Cluster`.
    has_clusters: bool,
}

impl Gardener {
    pub fn new(options: &Installation) -> Self {
        Self {
            namespace: options.namespace.clone(),
            peer: peer::Detector::new(options.mcm_preservation),
            read_cluster: shoot::state,
            has_clusters: true,
        }
    }
}

fn priority(machine: &Machine) -> i64 {
    machine.meta.annotations.get(PRIORITY).and_then(|text| text.parse().ok()).unwrap_or(USUAL_PRIORITY)
}

/// Whether the machine is among those that its set removes for a surplus, by MCM's own ranking.
fn is_picked(fleet: &Fleet, machine: &Machine) -> bool {
    let Some((set, (surplus, _))) = machine.set().and_then(|set| Some((set, fleet.surplus(set)?))) else {
        return false;
    };
    let place = |machine: &Machine| {
        let is_automatic = machine.meta.annotations.get(keys::PRESERVE_SHARED) == Some("auto-preserved");
        let preserved = machine.peer_deadline.map(|(deadline, _)| (!is_automatic, deadline));
        // MCM's last criterion is the age in whole seconds. We break a tie ourselves: the machine that gives way loses
        // its raised priority, so MCM then agrees.
        let tie = (machine.is_asked_for(), machine.meta.name.clone());
        (preserved, priority(machine), machine.removal_rank, machine.meta.created, tie)
    };
    let own = place(machine);
    // A displaced machine goes as soon as MCM sees that, wherever its `preserveExpiryTime` still ranks it.
    let is_ahead = |other: &&Machine| !other.is_changing_sets && (other.is_displaced() || place(other) < own);
    fleet.members(set).filter(is_ahead).take(surplus).count() < surplus
}

fn set_facts(fleet: &Fleet, machine: &Machine) -> Option<SetFacts> {
    let mut set = sets::facts(fleet, machine, API_VERSION)?;
    set.has_room &= priority(machine) != CONDEMNED;
    set.unsafe_from = unsafe_in_set_from(fleet, machine);
    if machine.origin().is_some() || machine.record.record().is_none() {
        return Some(set);
    }
    // Until a healthy hold has raised its priority, the ranking says nothing about it.
    let is_ranked = machine.is_held() || machine.status != Status::Running;
    let is_picked = is_picked(fleet, machine);
    // The autoscaler condemns a machine before it lowers the set's size, and may not get that far.
    set.is_wish_a_guess = priority(machine) == CONDEMNED && !is_picked;
    let is_wanted = is_picked || set.is_wish_a_guess;
    set.wanted_from =
        (is_ranked && is_wanted && !in_place::is_under_way(fleet, machine)).then_some(Timestamp::UNIX_EPOCH);
    // MCM fails one machine of a deployment at a time.
    set.blocks_from = sets::blocks_from(fleet, machine, &set.origin);
    Some(set)
}

/// From when an update or the autoscaler is about to reach a machine in its set.
fn unsafe_in_set_from(fleet: &Fleet, machine: &Machine) -> Option<Timestamp> {
    if in_place::is_candidate(fleet, machine) && in_place::can_be_averted(fleet, machine) {
        return Some(Timestamp::UNIX_EPOCH);
    }
    let is_unregistered = machine.status == Status::Starting && fleet.node_of(machine).is_none();
    let is_at_risk = is_unregistered && shoot::pool_size(fleet, machine).is_none_or(PoolSize::is_autoscaled);
    machine.meta.created.filter(|_| is_at_risk).map(|created| UNREGISTERED_TIMEOUT.after(created))
}

impl Provider for Gardener {
    fn discover<'a>(&'a mut self, control: &'a Api) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async {
            self.has_clusters = control.serves(&CLUSTERS).await?;
            self.peer.discover(control).await;
            Ok(())
        })
    }

    fn machines(&self) -> Option<Resource> {
        Some(MACHINES.within(&self.namespace))
    }

    fn surroundings(&self) -> Vec<(Resource, Related)> {
        let cluster = CLUSTERS.named(&self.namespace);
        let mut all = vec![
            (SETS.within(&self.namespace), Related::Sets),
            (DEPLOYMENTS.within(&self.namespace), Related::Deployments(objects::deployment)),
        ];
        all.extend(self.has_clusters.then_some((cluster, Related::Cluster(self.read_cluster))));
        all
    }

    fn assume_restored(&mut self) {
        self.read_cluster = shoot::state_once_restored;
    }

    fn ignored_setting(&self) -> Option<(&'static str, &'static str)> {
        Some(("failedAfter", "MCM decides when a machine has failed, by the pool's machineHealthTimeout"))
    }

    fn own_failure_rule(&self) -> Option<&'static str> {
        Some("MCM gives it up, which by default takes 10 minutes")
    }

    fn read_machine(&self, text: &str) -> serde_json::Result<Machine> {
        objects::machine(text).inspect(|machine| self.peer.learn_from(machine))
    }

    fn uses(&self, key: &str) -> bool {
        [
            autoscaler::SCALE_DOWN_DISABLED,
            DISABLED_BY_MCM,
            PRIORITY,
            MACHINE_NAME,
            POOL,
            in_place::CANDIDATE,
            in_place::SELECTED,
            peer::LAST_APPLIED,
        ]
        .contains(&key)
    }

    fn manages(&self, node: &Node) -> bool {
        node.meta.labels.has(MACHINE_NAME) || node.meta.labels.has(POOL)
    }

    fn own_settings(&self, fleet: &Fleet, pool: &str) -> Vec<Layer> {
        settings::layers(fleet, pool)
    }

    fn lifecycle(&self, fleet: &Fleet, machine: &Machine) -> Lifecycle {
        sets::lifecycle(fleet, machine)
    }

    fn describe(
        &self,
        fleet: &Fleet,
        machine: &Machine,
        facts: &mut MachineFacts,
        node: Option<(&Node, &mut NodeFacts)>,
    ) {
        facts.set = set_facts(fleet, machine);
        facts.cannot_stop = Some("the cloud from taking the VM away, as it does with spot instances");
        // Without us, a set would rather remove a machine that does not work than one that does.
        let is_spared = priority(machine) != CONDEMNED && machine.status == Status::Running;
        let raised = (MarkKey::annotation(PRIORITY), Some(HELD_PRIORITY.into()));
        facts.marks.during(When::Spared).extend(is_spared.then_some(raised));
        if let Some(origin) = fleet.origin_of(machine) {
            facts.fails_at = failures::blocked_failure(fleet, machine, &origin);
            failures::keep_siblings_waiting(fleet, machine, &origin, facts);
        }
        // With `name` left on, the machine would still block its siblings.
        let selector = facts.set.as_ref().and_then(|set| fleet.set(&set.origin.set)).map(|set| &set.selector);
        let keys = selector.into_iter().flat_map(|selector| selector.iter().map(|(key, _)| key));
        facts.marks.during(When::Outside).extend(
            keys.chain([failures::DEPLOYMENT_LABEL, "machine-template-hash"]).map(|key| (MarkKey::label(key), None)),
        );
        sets::keep_removed_labels(machine, facts.marks.during(When::Outside));
        self.peer.describe(fleet, machine, node.as_ref().map(|(node, _)| *node), facts);

        facts.loses_request = peer::has_node_spoken(machine);
        let blocks_reconcile = self.has_clusters && !self.peer.can_preserve(machine, fleet.node_of(machine));
        facts.warnings = side_effects::warnings(fleet, machine, blocks_reconcile);
        if self.has_clusters {
            // Hibernation stops MCM once the sets are empty, so a detached machine that still drains would stay.
            facts.marks.during(When::Hibernating).insert(MarkKey::label(FORCE_DELETION), Some("True".into()));
        }
        if let Some((node, node_facts)) = node {
            failures::remember_failure_to_join(machine, node, facts);
            autoscaler::describe(node, node_facts);
            // After a rollout, MCM lets the autoscaler back only at the machines that are in a set.
            if machine.origin().is_some() && facts.peer.is_none() && node.meta.annotations.has(DISABLED_BY_MCM) {
                node_facts.stranded_marks =
                    [autoscaler::SCALE_DOWN_DISABLED, DISABLED_BY_MCM].map(MarkKey::annotation).into();
            }
            // Gardener's autoscaler deletes through MCM, so the guard can still save a machine that has failed.
            node_facts.doomed &= !matches!(machine.status, Status::Failed { .. });
            let is_mcms = node.is("Terminating") || node.meta.labels.has(in_place::SELECTED) || facts.peer.is_some();
            autoscaler::blame_program(node_facts, is_mcms);
            node_facts.marks.during(When::Outside).extend(in_place::labels_off());
            // Gardener would wait for a failed Node, and an in-place update for a detached one.
            for when in [When::Failed, When::Outside].into_iter().filter(|_| self.has_clusters) {
                node_facts.marks.during(when).insert(MarkKey::taint(OUTGOING), Some(String::new()));
            }
            node_facts.template = machine.node_template.as_annotations();
            self.peer.cover_on_node(fleet, machine, node, node_facts);
        }
    }

    fn removal_position(&self, machine: &Machine) -> RemovalPosition {
        let priority = machine.peer_deadline.map_or(priority(machine).saturating_sub(USUAL_PRIORITY), |_| i64::MAX);
        (priority, i16::from(machine.removal_rank) - i16::from(objects::PENDING_RANK))
    }

    fn owners(&self, fleet: &Fleet, machine: &Machine, edit: &OwnersEdit) -> Option<Vec<Owner>> {
        Some(match edit {
            OwnersEdit::Detach(origin) => sets::detached_owners(fleet, machine, origin, API_VERSION),
            OwnersEdit::HandBack(origin) => {
                let owner = fleet.set(&origin.set).map(|set| sets::owner(API_VERSION, Set::KIND, &set.meta));
                let controller =
                    owner.map(|owner| Owner { controller: Some(true), block_owner_deletion: Some(true), ..owner });
                controller.into_iter().chain(sets::other_owners(machine)).collect()
            }
        })
    }

    fn peer_deadline(&self, deadline: Timestamp) -> Option<Value> {
        Some(json!({"status": {"currentStatus": {"preserveExpiryTime": deadline}}}))
    }

    fn pool_labels(&self) -> Vec<String> {
        vec![POOL.into()]
    }

    fn taint(&self, key: &str) -> Taint {
        // Exactly as MCM writes it, or each would correct the other.
        let rest = [("value".to_owned(), "True".into())].into_iter().collect();
        if key == OUTGOING {
            Taint { key: key.into(), effect: "PreferNoSchedule".into(), rest }
        } else {
            Taint::no_schedule(key)
        }
    }

    fn has_roles_only_in_system_namespace(&self) -> bool {
        true
    }

    /// A migration strips a detached machine's owners, and brings along only the current `MachineClass`es. MCM cannot
    /// delete a machine whose class is missing. At any other time, the class that made the VM should delete it.
    fn restored_spec(&self, fleet: &Fleet, machine: &Machine) -> Option<Value> {
        let is_restored =
            machine.origin().is_some() && machine.meta.owners.iter().all(|it| &*it.kind != Deployment::KIND);
        let class = settings::of(fleet, machine, settings::CLASS).filter(|_| is_restored)?;
        Some(json!({"class": {"name": class}}))
    }

    fn zone_pointer(&self) -> &'static str {
        "/spec/nodeTemplate/metadata/labels/topology.kubernetes.io~1zone"
    }

    fn guard(&self) -> GuardRules {
        let status = "dyn(oldObject).?status.?currentStatus";
        let since_if = |phases: &str| {
            format!("{status}.?phase.orValue('') in {phases} ? string({status}.?lastUpdateTime.orValue('')) : ''")
        };
        GuardRules {
            deletion: Some(DeletionRules {
                machines: MACHINES.within(&self.namespace),
                subject: format!("system:serviceaccount:{}:machine-controller-manager", self.namespace),
                other_subjects: &[],
                only_labelled: None,
                exempt: None,
                failed_since: since_if("['Failed']"),
                unhealthy_since: since_if("['Unknown', 'CrashLoopBackOff', 'InPlaceUpdateFailed']"),
                readopts: false,
            }),
            removal_taints: vec![autoscaler::CHOSEN],
            node_writers: vec!["system:serviceaccount:kube-system:machine-controller-manager".into()],
            // Before each gardener-node-agent had a certificate, all shared a service account.
            by_node_agent: Some(
                "'gardener.cloud:node-agents' in request.userInfo.groups \
                 || request.userInfo.username == 'system:serviceaccount:kube-system:gardener-node-agent'",
            ),
            may_be_shared: true,
        }
    }

    fn permissions(&self, side: Side) -> Vec<Permission> {
        if side == Side::Target {
            return Vec::new();
        }
        let mut all = vec![
            Permission::watch(SETS.within(&self.namespace)),
            Permission::watch(DEPLOYMENTS.within(&self.namespace)),
            // Where the API server checks owner references, this is what it takes to restore `blockOwnerDeletion`.
            Permission::new(SETS.within(&self.namespace), &["update"]).on("finalizers").optional(),
            Permission::new(MACHINES.within(&self.namespace), &["patch"]).on("status"),
            Permission::new(peer::CRDS, &["get"]).named(&MACHINES.full_name()).optional(),
        ];
        all.extend(self.has_clusters.then(|| Permission::watch(CLUSTERS).named(&self.namespace)));
        all
    }
}
