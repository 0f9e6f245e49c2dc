//! When a set has a place for the detached machine `back`, by the order in which the real pool managers shed machines.

use serde_json::json;

use super::{MACHINES, NODES, Rig, SETS, deployment, failed, running, unknown};
use crate::{
    hold::{LiveRead, MachineFacts, Origin, Placement, Record, Usage},
    index::{live::Live, vacancy::Surroundings},
    installation::Kind,
    provider::fixture::{Object, held_record, minute},
};

const PRIORITY: &str = "machinepriority.machine.sapcloud.io";

#[derive(Debug, PartialEq)]
enum Place {
    Free,
    /// A return with `--make-room` can have one, at once or in a moment.
    AtACost,
    AtACostSoon,
    None,
}

fn place(kind: Kind, replicas: u32, others: &[Object]) -> Place {
    let mut rig = Rig::standby(kind);
    let back = if kind == Kind::Gardener { running("back") } else { healthy("back") }.detached();
    rig.see("machinedeployments", &deployment()).see(SETS, &Object::set("set", replicas));
    for machine in others.iter().chain([&back]) {
        rig.see(MACHINES, machine);
        if !machine.name().starts_with("new") {
            rig.see(NODES, &Object::ready_node(machine.name()));
        }
    }
    let (index, mut facts) = (&rig.0, MachineFacts::default());
    let (back, usage) = (index.fleet().machine("back").unwrap(), index.pools.view("pool", &index.cache).unwrap().usage);
    index.cache.provider().describe(index.fleet(), back, &mut facts, None);
    let around = Surroundings {
        provider: &**index.cache.provider(),
        cache: index.fleet(),
        live: &Live::default(),
        usage,
        now: minute(70),
    };
    let vacancy = around.vacancy(back, &mut facts);
    match (facts.set.unwrap().has_room, vacancy.has_spare, vacancy.must_wait) {
        (true, ..) => Place::Free,
        (_, true, false) => Place::AtACost,
        (_, true, true) => Place::AtACostSoon,
        _ => Place::None,
    }
}

fn on_its_way(machine: Object) -> Object {
    let from = Origin { set: "set".into(), deployment: Some("pool".into()) };
    let record = Record { placement: Placement::Returning { from, since: minute(0) }, ..held_record(machine.name()) };
    machine.detached().record(&record)
}

fn returned(name: &str, at: i64) -> Object {
    let fields = json!({"f:metadata": {"f:ownerReferences": {}}});
    running(name).with(
        "metadata.managedFields",
        [json!({"manager": "machine-preserver", "time": minute(at), "fieldsV1": fields})],
    )
}

fn healthy(name: &str) -> Object {
    Object::new(name).owned_by("MachineSet", "set").with("status.nodeRef.name", name)
}

#[test]
fn under_mcm() {
    let pending = |name| Object::mcm_machine(name, "Pending");
    let held = |name| running(name).held().annotation(PRIORITY, "1000");
    let rows = [
        ("a member is missing", 2, vec![running("a")], Place::Free),
        ("a member has never had a Node", 2, vec![running("a"), pending("new")], Place::Free),
        ("the set is full", 2, vec![running("a"), running("b")], Place::AtACost),
        ("a member is not ready", 2, vec![running("a"), unknown("b")], Place::AtACost),
        ("a member's Node has only just come", 2, vec![running("a"), pending("b")], Place::AtACost),
        ("one that is not ready would go before the new one", 2, vec![unknown("a"), pending("new")], Place::AtACost),
        ("or before one that is about to be made", 2, vec![unknown("a")], Place::AtACost),
        (
            "or one with a lower priority",
            2,
            vec![running("a").annotation(PRIORITY, "2"), pending("new")],
            Place::AtACost,
        ),
        ("the new one is held", 2, vec![held("a"), pending("new").held()], Place::None),
        ("another has the place", 2, vec![running("a"), pending("new"), on_its_way(running("b"))], Place::AtACost),
        ("there is one for each", 2, vec![pending("new"), pending("new-2"), on_its_way(running("b"))], Place::Free),
        ("a deleted member still counts", 2, vec![running("a"), running("b").deleting()], Place::AtACost),
        (
            "until it is Terminating",
            2,
            vec![running("a"), Object::mcm_machine("b", "Terminating").deleting()],
            Place::Free,
        ),
        ("a failed hold would be picked", 2, vec![running("a"), failed("b").held()], Place::None),
        ("all are held", 1, vec![held("a")], Place::None),
        ("the only member has just returned", 1, vec![returned("a", 60)], Place::None),
        ("that was long ago", 1, vec![returned("a", 0)], Place::AtACost),
        ("one has just returned", 2, vec![returned("a", 60), running("b")], Place::AtACostSoon),
        ("and is spared", 2, vec![returned("a", 60).annotation(PRIORITY, "1000"), running("b")], Place::AtACost),
        ("the set wants none", 0, vec![], Place::None),
    ];
    for (what, replicas, others, expected) in rows {
        assert_eq!(place(Kind::Gardener, replicas, &others), expected, "{what}");
    }
}

#[test]
fn under_cluster_api() {
    let new = || Object::new("new").owned_by("MachineSet", "set");
    let node_is = |status| healthy("a").condition("NodeHealthy", status, minute(5));
    let rows = [
        ("a member is missing", vec![healthy("a")], Place::Free),
        ("a member has never had a Node", vec![healthy("a"), new()], Place::Free),
        ("a member is unreachable", vec![node_is("Unknown"), healthy("b")], Place::None),
        ("a member is not ready", vec![node_is("False"), healthy("b")], Place::None),
        ("an unreachable one goes after the new one", vec![node_is("Unknown"), new()], Place::Free),
        ("one that is not ready may go before it", vec![node_is("False"), new()], Place::None),
        ("another has the place", vec![healthy("a"), new(), on_its_way(healthy("b"))], Place::None),
    ];
    for (what, others, expected) in rows {
        assert_eq!(place(Kind::ClusterApi, 2, &others), expected, "{what}");
    }
}

#[test]
fn a_machine_that_its_set_has_adopted_is_a_member_even_if_an_earlier_live_read_lacks_it() {
    let rig = Rig::leader(&[running("back").held()]);
    let (index, mut facts) = (&rig.0, MachineFacts::default());
    let mut live = Live { pool: Some(index.cache.for_live_read("back")), ..Live::default() };
    live.reads.set(LiveRead::Members, true);
    let (provider, usage) = (&**index.cache.provider(), &Usage::default());
    let around = Surroundings { provider, cache: index.fleet(), live: &live, usage, now: minute(70) };
    let vacancy = around.vacancy(index.fleet().machine("back").unwrap(), &mut facts);
    assert_eq!((vacancy.is_member, vacancy.has_surplus), (true, true));
}

#[test]
fn a_detached_machine_is_looked_at_again_when_a_member_stops_counting_as_just_returned() {
    let mut rig = Rig::leader(&[returned("a", -20)]);
    rig.see("machinedeployments", &deployment()).see(MACHINES, &running("back").detached());
    rig.see(NODES, &Object::ready_node("back"));
    let (index, mut facts, live) = (&rig.0, MachineFacts::default(), &Live::default());
    let (provider, back) = (&**index.cache.provider(), index.fleet().machine("back").unwrap());
    provider.describe(index.fleet(), back, &mut facts, None);
    let around = Surroundings { provider, cache: index.fleet(), live, usage: &Usage::default(), now: minute(10) };
    assert_eq!(around.vacancy(back, &mut facts).changes_at, Some(minute(40)));
}
