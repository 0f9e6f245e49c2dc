//! Gathers the facts about one machine, and asks `hold` for a decision.

use std::cell::LazyCell;

use super::{
    cache::Cache,
    circumstances::Circumstances,
    live::Live,
    notes::Notes,
    sizes::{as_size, size_of_kind},
    vacancy::{Surroundings, has_just_returned},
};
use crate::{
    base::{Length, whole_seconds},
    hold::{
        self, Cordon, Decision, Facts, HIBERNATION_DELAY, Health, Lifecycle, LiveRead, MachineFacts, MarkKey,
        NodeFacts, NodeWatch, SetFacts, Status, Vm, keys,
    },
    model::{Machine, Node},
    policy::PoolView,
    provider::Provider,
};

/// When to decide again while the cache and a live read disagree, since the watch may be stalled.
const LOOK_AGAIN: Length = Length::seconds(3);

/// The facts about a Node that are the same under every provider.
pub fn node_facts(provider: &dyn Provider, node: &Node) -> NodeFacts {
    let mut found = node.meta.found();
    // The taint that mirrors a cordon comes and goes a moment after it, so the field itself counts.
    let taints = node.taints.iter().filter(|it| it.effect == provider.taint(&it.key).effect && it.key != keys::CORDON);
    let taints = taints.map(|taint| taint.key.as_str()).chain(node.unschedulable.then_some(keys::CORDON));
    found.extend(taints.map(|key| (MarkKey::taint(key), String::new())));
    NodeFacts {
        uid: node.meta.uid.clone(),
        copy: node.record.clone(),
        found,
        request: node.meta.request(),
        conditions: node.conditions.to_vec(),
        symptoms: node.symptoms.clone(),
        preserved: node.preserved.as_deref().cloned(),
        cordon: match (node.unschedulable, node.cordon_author.is_program) {
            (false, _) => Cordon::None,
            (true, false) => Cordon::ByPerson,
            (true, true) => Cordon::ByProgram,
        },
        cordon_is_anothers: node.cordon_author.is_another,
        deleting: node.meta.is_deleting(),
        is_joining: is_joining(node),
        boot_id: node.boot_id.clone(),
        size: as_size(node.healthy_capacity.as_ref().unwrap_or(&node.capacity)),
        ..NodeFacts::default()
    }
}

/// A kubelet registers its Node as not ready, so the two times are then the same.
fn is_joining(node: &Node) -> bool {
    let not_ready = node.condition("Ready").filter(|ready| ready.status == Some(false)).and_then(|ready| ready.since);
    not_ready.zip(node.meta.created).is_some_and(|(since, created)| since.duration_since(created).abs().as_secs() <= 2)
}

/// The facts about a machine and its Node, with what their provider adds.
pub fn describe(cache: &Cache, machine: &Machine) -> (MachineFacts, Option<NodeFacts>) {
    let (provider, node) = (&**cache.provider(), cache.fleet().node_of(machine));
    let mut of_node = node.map(|node| node_facts(provider, node));
    let mut of_machine = MachineFacts {
        name: machine.meta.name.to_string(),
        record: machine.record.clone(),
        found: machine.meta.found(),
        request: machine.meta.request(),
        status: machine.status.clone(),
        vm: machine.vm,
        deleting: machine.meta.is_deleting(),
        complaint: machine.complaint.clone(),
        ..MachineFacts::default()
    };
    provider.describe(cache.fleet(), machine, &mut of_machine, node.zip(of_node.as_mut()));
    (of_machine, of_node)
}

/// Returns the decision, and whether the machine counts among its pool's failed ones.
pub fn decide_about(
    machine: &Machine,
    cache: &Cache,
    live: &Live,
    pool: &PoolView,
    circumstances: &Circumstances,
    notes: &Notes,
) -> (Decision, bool) {
    let (fleet, now) = (cache.fleet(), circumstances.time.now);
    let (mut of_machine, node) = describe(cache, machine);
    if circumstances.nodes == NodeWatch::NeverListed && !live.reads.has(LiveRead::Node) {
        of_machine.vm = machine.vm;
    }
    let members = live.pool.as_ref().filter(|_| live.members().is_some() && machine.set().is_some());
    let is_disputed = members.zip(of_machine.set.as_mut()).is_some_and(|(live, set)| correct_wish(live, machine, set));
    let vacancy = Surroundings { provider: &**cache.provider(), cache: fleet, live, usage: pool.usage, now }
        .vacancy(machine, &mut of_machine);
    let others = || fleet.machines().filter(|it| it.meta.name != machine.meta.name && cache.pool_of(it) == pool.name);
    let works = |other: &Machine| {
        matches!(other.status, Status::Running | Status::Unwatched)
            && fleet.node_of(other).is_some_and(|node| node.is("Ready"))
    };
    let is_down_in_place = machine.hold().is_some_and(|hold| hold.condition.is_down()) && machine.origin().is_none();
    let (live_settings, mut reads) = (live.pool.as_ref().map(|live| live.settings(&pool.name)), live.reads);
    if machine.node.is_none() {
        reads.set(LiveRead::Node, true);
    }
    let facts = Facts {
        namespace: &circumstances.namespace,
        machine: of_machine,
        node,
        pool: pool.name.to_string(),
        settings: live_settings.as_ref().unwrap_or(&pool.settings),
        usage: pool.usage,
        lifecycle: match cache.provider().lifecycle(live.pool.as_ref().map_or(fleet, Cache::fleet), machine) {
            Lifecycle::Running if circumstances.cleanup.is_some() => Lifecycle::Uninstalling,
            other => other,
        },
        pool_is_empty: is_down_in_place && !others().any(works),
        job_reports: notes.job_reports(&machine.meta.name),
        capturing: &circumstances.capturing,
        unasked_collectors: notes.unasked_collectors(&pool.name, &machine.meta.name),
        reads,
        own_clock: now.checked_add(circumstances.time.skew).unwrap_or(now),
        nodes: circumstances.nodes,
        pool_in_doubt: !circumstances.watches_down.is_empty() || fleet.lacks_owner_of(machine),
        cleanup: circumstances.cleanup,
        vacancy,
        has_just_returned: has_just_returned(machine, now),
        hibernates_at: fleet.cluster.next_hibernation(HIBERNATION_DELAY.before(whole_seconds(now))),
    };
    let health = Health::of(&facts, now);
    let may_start_sick = !machine.is_held() && matches!(health, Health::Failed | Health::Unhealthy { .. });
    let sick_node = fleet.node_of(machine).filter(|_| may_start_sick);
    let size = LazyCell::new(|| sick_node.map(|node| size_of_kind(node, others().filter_map(|it| fleet.node_of(it)))));
    let mut decision = hold::decide(&facts, &|| size.clone(), now);
    decision.wake_at = decision.wake_at.into_iter().chain(is_disputed.then(|| LOOK_AGAIN.after(now))).min();
    let has_failed = health == Health::Failed && !facts.machine.deleting && facts.machine.vm != Vm::Parked;
    (decision, has_failed)
}

/// Replaces what a set wants of a machine by what a live read says. Returns whether the cache said otherwise.
fn correct_wish(live: &Cache, machine: &Machine, cached: &mut SetFacts) -> bool {
    let read = live.fleet().machine(&machine.meta.name).and_then(|it| describe(live, it).0.set).unwrap_or_default();
    let differs = (cached.wanted_from, cached.blocks_from) != (read.wanted_from, read.blocks_from);
    (cached.wanted_from, cached.blocks_from, cached.is_wish_a_guess) =
        (read.wanted_from, read.blocks_from, read.is_wish_a_guess);
    differs
}
