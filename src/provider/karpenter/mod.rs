//! Karpenter: `NodeClaim`s at v1.
//!
//! - Karpenter copies a claim's annotations to its Node when that registers. The copy of a request is removed, so that
//!   a release on the claim ends the hold.
//! - The guard's refusal of the taint `karpenter.sh/disrupted` only bridges the time until a held Node has its mark. A
//!   consolidation that has got past that is not fought, but a repair is.
//! - Up to 1.14, repair annotates the claim and deletes it. From 1.15 it taints the Node, gives the claim a condition,
//!   and deletes it once a replacement is there. Both are served, by whichever sign comes.
//! - A claim whose Node has vanished is let go as `Lost`. If the cloud's controller deletes the Node of a lost VM, that
//!   shows as `Deleted`. If nothing removes the Node, the hold runs to its end.
//! - Once Karpenter has found its repair blocked by too many unhealthy nodes, it looks again only after 5 minutes, also
//!   if the pool's label has left a held Node meanwhile.

mod repair;

#[cfg(test)]
mod tests;

use futures::future::BoxFuture;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use self::repair::{DISRUPTION, DO_NOT_REPAIR, TERMINATION};
use super::{Provider, Related, autoscaler, sets};
use crate::{
    api::{Clusters, Error, Meta, Permission, RawCondition, Resource},
    base::Length,
    guard::{DeletionRules, GuardRules, cel::ANNOTATIONS},
    hold::{MachineFacts, MarkKey, NodeFacts, Origin, SetFacts, Status, Vm, Warning, When, keys},
    installation::Side,
    model::{DrainRules, Fleet, Machine, Node, Pod, Treatment},
};

const CLAIMS: Resource = Resource::new("karpenter.sh", "v1", "NodeClaim", "nodeclaims");
const POOLS: Resource = Resource::new("karpenter.sh", "v1", "NodePool", "nodepools");
/// Karpenter counts a pool's unhealthy nodes by this label, and stops repairing and consolidating if there are many.
const POOL: &str = "karpenter.sh/nodepool";
/// Stops consolidation and drift. Repair and expiry take the guard.
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// The taint on a node whose disruption has begun.
const DISRUPTED: &str = "karpenter.sh/disrupted";

pub struct Karpenter;

/// A pod's `do-not-disrupt` is `true`, or a length from the pod's start. The pods that others rely on go last.
fn treatment(pod: &Pod) -> Treatment {
    let value = pod.meta.annotations.get(DO_NOT_DISRUPT).unwrap_or_default();
    match value.parse().ok().filter(SignedDuration::is_positive) {
        _ if pod.tolerates(DISRUPTED) => Treatment::Skip,
        Some(length) => {
            Treatment::WaitUntil(pod.start_time().and_then(|it| it.checked_add(length).ok()).unwrap_or(Timestamp::MAX))
        }
        None if value == "true" => Treatment::WaitUntil(Timestamp::MAX),
        None if ["system-cluster-critical", "system-node-critical"].contains(&&*pod.priority_class) => {
            Treatment::Evict { turn: 1 }
        }
        None => Treatment::USUAL,
    }
}

impl Provider for Karpenter {
    fn surroundings(&self) -> Vec<(Resource, Related)> {
        vec![(POOLS, Related::Sets)]
    }

    fn permissions(&self, side: Side) -> Vec<Permission> {
        Vec::from_iter((side == Side::Control).then(|| Permission::watch(POOLS)))
    }

    fn machines(&self) -> Option<Resource> {
        Some(CLAIMS)
    }

    fn ignored_setting(&self) -> Option<(&'static str, &'static str)> {
        Some(("maxReplacements", "nodes are added here for pods that wait, whatever is held"))
    }

    fn read_machine(&self, text: &str) -> serde_json::Result<Machine> {
        #[derive(Deserialize)]
        struct Raw {
            metadata: Meta,
            #[serde(default)]
            spec: Spec,
            #[serde(default)]
            status: RawStatus,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            expire_after: Option<String>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct RawStatus {
            #[serde(rename = "providerID")]
            provider_id: String,
            node_name: Option<String>,
            conditions: Vec<RawCondition>,
        }
        let Raw { metadata, spec, status } = serde_json::from_str(text)?;
        let lifetime = spec.expire_after.and_then(|text| text.parse::<Length>().ok());
        let registered = status.conditions.iter().any(|c| &*c.kind == "Registered" && c.truth() == Some(true));
        let is_repair = |it: &&RawCondition| {
            (&*it.kind, it.reason.as_deref().unwrap_or_default()) == DISRUPTION && it.truth() == Some(true)
        };
        let repaired_since = status.conditions.iter().find(is_repair).and_then(|it| it.last_transition_time.as_deref());
        let given_up = repaired_since.or(metadata.annotations.get(TERMINATION)).filter(|_| !metadata.is_deleting());
        Ok(Machine {
            node: status.node_name.filter(|name| !name.is_empty()).map(Into::into),
            is_given_up: given_up.is_some(),
            status: match given_up {
                Some(time) => Status::Failed { id: time.into() },
                _ if registered => Status::Unwatched,
                _ => Status::Starting,
            },
            vm: if status.provider_id.is_empty() { Vm::Never } else { Vm::Exists },
            pool: metadata.labels.get(POOL).map(Into::into),
            gives_up_at: lifetime.zip(metadata.created).map(|(lifetime, created)| lifetime.after(created)),
            ..Machine::new(metadata)
        })
    }

    fn uses(&self, key: &str) -> bool {
        [POOL, DO_NOT_DISRUPT, DO_NOT_REPAIR, TERMINATION].contains(&key)
    }

    fn manages(&self, node: &Node) -> bool {
        node.meta.labels.has(POOL) || node.meta.owners.iter().any(|owner| &*owner.kind == CLAIMS.kind)
    }

    fn describe(
        &self,
        fleet: &Fleet,
        machine: &Machine,
        facts: &mut MachineFacts,
        node: Option<(&Node, &mut NodeFacts)>,
    ) {
        facts.cannot_stop = Some("the cloud from taking the VM away, as it does with spot instances");
        facts.traces_of_failure.push(MarkKey::annotation(TERMINATION));
        (facts.retires_from, facts.hides_readiness, facts.is_copied_to_node) = (machine.gives_up_at, true, true);
        // Only a static pool has replicas.
        if fleet.set(&self.pool(fleet, machine)).is_some_and(|pool| pool.replicas > 0) {
            let message = "The machine is not replaced, because its pool is static and counts it for as long as it exists. \
                           Raise the pool's replicas by one to make up for it. A scale-down may wait until the hold ends";
            facts.warnings.push((When::Down, Warning::from_provider("NotReplaced", message)));
        }
        let is_braking = repair::is_braking(fleet, machine);
        facts.warnings.extend(is_braking.then(sets::repair_halted));
        // There is no count of replicas: evicted pods get a new node anyway, and a recovered one can always go back.
        facts.set = Some(SetFacts {
            origin: Origin { set: self.pool(fleet, machine).to_string(), deployment: None },
            // Expiry takes a claim that has not been given up yet, which starts the hold of an armed, unhealthy one.
            wanted_from: machine.gives_up_at.filter(|_| !machine.is_held()),
            is_braking,
            has_room: true,
            would_keep: true,
            has_detached_owners: true,
            ..SetFacts::default()
        });
        let Some((node, node_facts)) = node else {
            // Karpenter's finalizer keeps a Node for as long as its VM exists.
            if machine.node.is_some() {
                facts.vm = Vm::Gone;
            }
            return;
        };
        if repair::has_recovered(machine, node) {
            facts.status = Status::Unwatched;
        }
        facts.faulty_since = repair::faulty_since(machine, node);
        let veto = |key| (MarkKey::annotation(key), Some("true".into()));
        node_facts.marks.during(When::Held).extend([DO_NOT_DISRUPT, DO_NOT_REPAIR].map(veto));
        node_facts.marks.during(When::AboutToFail).extend([veto(DO_NOT_REPAIR)]);
        // A node that is not ready uses up its pool's disruption budget. But without the label a node loses its
        // DaemonSets, and its pool's limits miss it, so a ready one keeps it for as long as it can.
        if !node.is("Ready") || (machine.origin().is_some() && repair::is_blocked(fleet, machine)) {
            node_facts.marks.during(When::Outside).insert(MarkKey::label(POOL), None);
        }
        node_facts.doomed = node.has_taint(DISRUPTED) && !machine.is_given_up;
        autoscaler::blame_program(node_facts, node.has_taint(DISRUPTED));
    }

    fn pool_labels(&self) -> Vec<String> {
        vec![POOL.into()]
    }

    fn keep_mark(&self) -> (&'static str, Option<&'static str>) {
        (DO_NOT_DISRUPT, None)
    }

    fn drain_rules<'a>(&'a self, _: &'a Clusters, _: &'a Machine) -> BoxFuture<'a, Result<DrainRules, Error>> {
        Box::pin(async { Ok(Box::new(treatment) as DrainRules) })
    }

    fn guard(&self) -> GuardRules {
        let (condition, reason) = DISRUPTION;
        GuardRules {
            deletion: Some(DeletionRules {
                machines: CLAIMS,
                subject: "system:serviceaccount:kube-system:karpenter".into(),
                // On Azure, in a namespace of its own, and on EKS Auto Mode.
                other_subjects: &[
                    "system:serviceaccount:kube-system:karpenter-sa",
                    "system:serviceaccount:karpenter:karpenter",
                    "group:eks:managed",
                ],
                only_labelled: None,
                exempt: None,
                failed_since: format!(
                    "dyn(oldObject).?status.?conditions.orValue([])\
                     .filter(c, c.type == '{condition}' && c.status == 'True' && c.?reason.orValue('') == '{reason}')\
                     .map(c, string(c.?lastTransitionTime.orValue('')))[?0].orValue({ANNOTATIONS}[?'{TERMINATION}'].orValue(''))"
                ),
                unhealthy_since: format!("{ANNOTATIONS}[?'{}'].orValue('')", keys::UNHEALTHY_SINCE),
                readopts: false,
            }),
            removal_taints: vec![DISRUPTED],
            ..GuardRules::default()
        }
    }
}
