//! What watches report goes into an index with a real provider, and effects come out.

mod overview;
mod room;

use super::{
    Index,
    cache::Collection,
    circumstances::Time,
    live::Live,
    orphans::{Next, missing_machine},
    waking::{Key, Lane},
};
use crate::{
    api::{Change, Error, Meta},
    base::Length,
    hold::{DrainMode, EndReason, HoldEvent, NodeWatch, Record, State, Status, Step, keys},
    installation::Kind,
    provider::fixture::{NAMESPACE, Object, installation, minute},
};

const CLUSTERS: &str = "clusters";
const MACHINES: &str = "machines";
const NODES: &str = "nodes";
const SETS: &str = "machinesets";
const POLICIES: &str = "preservationpolicies";
const NOBODY: [&str; 0] = [];

struct Rig(Index);

impl Rig {
    fn standby(kind: Kind) -> Self {
        let mut index = Index::new(NAMESPACE, installation(kind).provider().unwrap().into(), None);
        index.circumstances.time = Time { now: minute(10), ..Time::default() };
        Self(index)
    }

    /// A leader under Gardener with these machines and their Nodes, in a set of the right size.
    fn leader(machines: &[Object]) -> Self {
        let mut rig = Self::standby(Kind::Gardener);
        rig.see(SETS, &Object::set("set", machines.len().try_into().unwrap()));
        rig.list(NODES, 10, &machines.iter().map(|machine| marked_node(machine.name())).collect::<Vec<_>>());
        rig.list(MACHINES, 10, machines);
        rig.0.set_leading(true);
        rig.0.take_effects();
        rig
    }

    fn report(&mut self, plural: &str, change: &Change) -> serde_json::Result<()> {
        let feed = self.0.feeds(None).into_iter().find(|feed| feed.resource.plural == plural).unwrap();
        self.0.take_in(&feed, change)
    }

    fn see(&mut self, plural: &str, object: &Object) -> &mut Self {
        self.report(plural, &Change::Seen(&object.text())).unwrap();
        self
    }

    fn gone(&mut self, plural: &str, object: &Object) -> &mut Self {
        self.report(plural, &Change::Gone(&object.text())).unwrap();
        self
    }

    fn list(&mut self, plural: &str, version: u32, objects: &[Object]) {
        let meta = |object: &Object| Meta::of(&object.text()).unwrap();
        for object in objects {
            self.see(plural, object);
        }
        let uids = objects.iter().map(|object| meta(object).uid).collect();
        let version = meta(&Object::new("list").version(version)).version;
        self.report(plural, &Change::Listed { uids: &uids, version: &version }).unwrap();
    }

    /// The names that were woken since the effects were last taken, each once.
    fn woken(&mut self) -> Vec<String> {
        let mut names: Vec<_> = self.0.take_effects().wake.iter().map(|(key, _)| key.name().to_owned()).collect();
        names.sort();
        names.dedup();
        names
    }

    fn events(&mut self) -> Vec<HoldEvent> {
        self.0.take_effects().reports.into_iter().flat_map(|report| report.lines).map(|line| line.event).collect()
    }

    fn status(&self, name: &str) -> Option<Status> {
        self.0.fleet().machine(name).map(|machine| machine.status.clone())
    }

    /// The pool's holds, and how many of them are detached.
    fn counts(&self, pool: &str) -> (u32, u32) {
        let usage = self.0.pools.view(pool, &self.0.cache).unwrap().usage;
        (usage.holds(), usage.detached())
    }
}

fn running(name: &str) -> Object {
    Object::mcm_machine(name, "Running")
}

fn unknown(name: &str) -> Object {
    Object::mcm_machine(name, "Unknown")
}

fn failed(name: &str) -> Object {
    Object::mcm_machine(name, "Failed")
}

fn marked_node(name: &str) -> Object {
    Object::ready_node(name).label(keys::PRESERVED, "true")
}

fn deployment() -> Object {
    Object::new("pool").label("worker.gardener.cloud/pool", "pool").with("spec", serde_json::json!({}))
}

fn policy(timeout: &str) -> Object {
    Object::new("all").with("spec.timeout", timeout)
}

#[test]
fn an_old_or_repeated_version_is_dropped() {
    let mut rig = Rig::leader(&[running("a")]);
    for version in [9, 10] {
        rig.see(MACHINES, &unknown("a").version(version)).see(NODES, &marked_node("a").cordoned().version(version));
    }
    assert_eq!((rig.status("a"), rig.0.fleet().nodes["a"].unschedulable), (Some(Status::Running), false));
    assert_eq!(rig.woken(), NOBODY);
    assert_eq!(rig.see(MACHINES, &unknown("a").version(100)).status("a"), Some(Status::Unhealthy));
}

#[test]
fn a_change_to_nothing_that_we_use_wakes_nobody_but_moves_the_version() {
    let mut rig = Rig::leader(&[running("a")]);
    rig.see(MACHINES, &running("a").annotation("theirs", "1").version(11));
    rig.see(NODES, &marked_node("a").label("theirs", "1").with("status.images", ["new"]).version(11));
    rig.see(SETS, &Object::set("set", 1).version(11));
    assert_eq!(rig.woken(), NOBODY);
    assert_eq!(rig.0.fleet().machine("a").unwrap().meta.version.as_str(), "11");
}

#[test]
fn a_change_to_a_node_wakes_its_machine_or_else_the_node() {
    let mut rig = Rig::leader(&[running("a"), running("b")]);
    rig.see(NODES, &marked_node("a").cordoned().version(11)).see(NODES, &Object::ready_node("stray"));
    let expected = [(Key::Machine("a".into()), Lane::Urgent), (Key::Node("stray".into()), Lane::Routine)];
    assert_eq!(rig.0.take_effects().wake, expected);
}

#[test]
fn a_set_that_shrinks_wakes_only_the_members_that_have_something_to_lose() {
    let armed =
        Record { state: State::Armed { length: Length::hours(1) }, ..Record::blank(NAMESPACE, "armed", "pool") };
    let mut rig = Rig::leader(&[running("held").held(), running("armed").record(&armed), running("plain")]);
    assert_eq!(rig.see(MACHINES, &unknown("plain").version(11)).woken(), ["plain"]);
    assert_eq!(rig.see(SETS, &Object::set("set", 2).version(12)).woken(), ["held"]);
    // While the set has a surplus, its choice depends on every member.
    assert_eq!(rig.see(MACHINES, &running("plain").version(13)).woken(), ["held", "plain"]);
}

#[test]
fn a_policy_wakes_everybody_but_its_status_nobody() {
    let mut rig = Rig::leader(&[running("a"), running("b")]);
    assert_eq!(rig.see(POLICIES, &policy("1h")).woken(), ["a", "b"]);
    assert_eq!(rig.see(POLICIES, &policy("1h").with("status.holds", 1).version(11)).woken(), NOBODY);
    assert_eq!(rig.gone(POLICIES, &policy("1h")).woken(), ["a", "b"]);
}

#[test]
fn a_detached_machine_is_woken_when_its_pool_changes() {
    let mut rig = Rig::leader(&[running("a").detached(), running("b").held()]);
    rig.0.decide("a", &Live::default()).unwrap();
    rig.0.take_effects();
    assert_eq!(rig.see(MACHINES, &running("b").held().deleting().version(11)).woken(), ["a", "b"]);
}

#[test]
fn a_detached_machine_is_woken_when_a_member_becomes_more_or_less_likely_to_be_shed() {
    for (key, value) in [("machinepriority.machine.sapcloud.io", "1"), (keys::PRESERVE, "now")] {
        let mut rig = Rig::leader(&[running("a").detached(), running("b")]);
        rig.see("machinedeployments", &deployment()).0.decide("a", &Live::default()).unwrap();
        rig.0.take_effects();
        assert_eq!(rig.see(MACHINES, &running("b").annotation(key, value).version(11)).woken(), ["a", "b"]);
    }
}

#[test]
fn a_standby_keeps_count_but_wakes_and_tells_nobody_until_it_leads() {
    let mut rig = Rig::leader(&[running("a"), running("b").held(), running("c").held()]);
    rig.0.set_leading(false);
    rig.see(MACHINES, &failed("a").held().version(11)).gone(MACHINES, &running("b").held().version(12));
    rig.see(NODES, &Object::ready_node("stray")).see(SETS, &Object::set("set", 0)).see(POLICIES, &policy("1h"));
    let effects = rig.0.take_effects();
    assert_eq!((effects.wake, effects.reports.len(), rig.counts("pool")), (Vec::new(), 0, (2, 0)));
    rig.0.set_leading(true);
    assert_eq!(rig.woken(), ["a", "b", "c", "stray"]);
}

#[test]
fn the_counts_follow_the_records() {
    let mut rig = Rig::leader(&[running("a").held(), running("b").held()]);
    assert_eq!(rig.counts("pool"), (2, 0));
    assert_eq!(rig.see(MACHINES, &running("a").detached().version(11)).counts("pool"), (2, 1));
    assert_eq!(rig.see(MACHINES, &running("b").version(12)).counts("pool"), (1, 1));
    assert_eq!(rig.gone(MACHINES, &running("a").deleting().version(13)).counts("pool"), (0, 0));
}

#[test]
fn a_late_reply_does_not_bring_back_what_is_gone() {
    let (machine, mut rig) = (running("a").held(), Rig::leader(&[running("a").held()]));
    rig.gone(MACHINES, &machine.clone().deleting().version(12)).gone(NODES, &marked_node("a").deleting().version(12));
    assert_eq!(rig.events().len(), 1);
    rig.see(MACHINES, &machine.version(11)).see(NODES, &marked_node("a").version(11));
    assert_eq!((rig.status("a"), rig.0.fleet().nodes.len(), rig.counts("pool")), (None, 0, (0, 0)));
    assert_eq!(rig.events(), []);
}

#[test]
fn a_new_machine_under_an_old_name_ends_the_old_hold_and_outlives_its_deletion() {
    let mut rig = Rig::leader(&[running("a").held()]);
    rig.see(MACHINES, &unknown("a").with("metadata.uid", "new").version(20));
    assert_eq!((rig.events(), rig.counts("pool")), (vec![HoldEvent::Ended(EndReason::Lost)], (0, 0)));
    assert_eq!(rig.gone(MACHINES, &running("a").deleting().version(15)).status("a"), Some(Status::Unhealthy));
}

#[test]
fn a_list_drops_what_it_lacks_unless_that_is_newer() {
    let mut rig = Rig::leader(&[running("listed"), running("lacking"), running("newer").version(30)]);
    rig.list(MACHINES, 20, &[running("listed")]);
    assert_eq!(["listed", "lacking", "newer"].map(|name| rig.status(name).is_some()), [true, false, true]);
    assert_eq!(rig.see(MACHINES, &running("lacking").version(19)).status("lacking"), None);
}

#[test]
fn a_hold_that_a_list_lacks_is_read_and_not_given_up() {
    let mut rig = Rig::leader(&[running("a").held()]);
    rig.list(MACHINES, 20, &[]);
    rig.list(NODES, 20, &[]);
    assert_eq!((rig.counts("pool"), rig.0.unwatched_reads("a").len()), ((1, 0), 2));
    assert_eq!(rig.events(), []);
    rig.see(MACHINES, &running("a").held().version(21)).see(NODES, &marked_node("a").version(21));
    assert_eq!(rig.0.unwatched_reads("a").len(), 0);
}

#[test]
fn after_a_rewind_older_versions_and_deleted_machines_count_again() {
    let mut rig = Rig::leader(&[running("a"), running("b"), running("c")]);
    rig.gone(MACHINES, &running("b").deleting().version(11));
    rig.report(MACHINES, &Change::Rewound).unwrap();
    rig.list(MACHINES, 6, &[unknown("a").version(5), running("b").version(5)]);
    assert_eq!(["a", "b", "c"].map(|name| rig.status(name)), [Some(Status::Unhealthy), Some(Status::Running), None]);
}

#[test]
fn a_malformed_machine_keeps_its_hold_and_its_node_and_a_malformed_node_stays_as_it_was() {
    let mut rig = Rig::leader(&[running("a").held()]);
    rig.see(MACHINES, &running("a").held().with("status", "broken").version(11));
    assert!(rig.report(NODES, &Change::Seen(&marked_node("a").with("spec", 7).version(11).text())).is_err());
    assert!(matches!(rig.status("a"), Some(Status::Unreadable(_))));
    assert_eq!(rig.counts("pool"), (1, 0));
    assert!(rig.0.fleet().node_of(rig.0.fleet().machine("a").unwrap()).unwrap().is("Ready"));
}

#[test]
fn nodes_are_known_only_after_a_list_and_their_outage_wakes_only_the_holds() {
    let mut unlisted = Rig::standby(Kind::Gardener);
    unlisted.report(NODES, &Change::Up).unwrap();
    assert_eq!(unlisted.0.circumstances.nodes, NodeWatch::NeverListed);

    let mut rig = Rig::leader(&[running("a").held(), running("b")]);
    rig.report(NODES, &Change::Down(&Error::Unreachable(String::new()))).unwrap();
    assert_eq!(rig.0.circumstances.nodes, NodeWatch::Down);
    assert_eq!(rig.woken(), ["a"]);
}

#[test]
fn a_plain_node_comes_and_goes_as_its_own_machine() {
    let mut rig = Rig::standby(Kind::Nodes);
    assert_eq!(rig.see(NODES, &Object::ready_node("a").held()).counts("pool"), (1, 0));
    rig.gone(NODES, &Object::ready_node("a").deleting().version(11));
    assert_eq!((rig.status("a"), rig.counts("pool")), (None, (0, 0)));
}

#[test]
fn verdicts_and_requests_are_urgent_and_a_settled_hold_is_not() {
    let requested = |object: Object| object.annotation(keys::PRESERVE, "now");
    for (case, machine, node, lane) in [
        ("a failure", failed("a"), Object::ready_node("a"), Lane::Urgent),
        ("a settled hold", running("a").held(), marked_node("a"), Lane::Routine),
        ("a failure during a hold", failed("a").held(), marked_node("a"), Lane::Urgent),
        ("a hold that the Node does not show", running("a").held(), Object::ready_node("a"), Lane::Urgent),
        ("a new request on the Machine", requested(running("a").held()), marked_node("a"), Lane::Urgent),
        ("a new request on the Node", running("a").held(), requested(marked_node("a")), Lane::Urgent),
        ("a release", running("a").held(), marked_node("a").annotation(keys::PRESERVE, "false"), Lane::Routine),
    ] {
        let mut rig = Rig::leader(&[machine]);
        assert_eq!(super::lane(rig.see(NODES, &node.version(11)).0.cache(), &Key::Machine("a".into())), lane, "{case}");
    }
}

#[test]
fn a_control_cluster_with_neither_the_cluster_nor_a_machine_leaves_the_nodes_to_another() {
    let mut rig = Rig::standby(Kind::ClusterApi);
    rig.list(NODES, 10, &[marked_node("held").held(), Object::ready_node("asked").annotation(keys::PRESERVE, "now")]);
    rig.list(MACHINES, 10, &[]);
    rig.list(CLUSTERS, 10, &[]);
    rig.0.set_leading(true);
    rig.0.take_effects();

    assert_eq!(missing_machine(&rig.0.cache, &rig.0.circumstances, "held"), None);
    assert!(matches!(rig.0.next_for_node("asked", None), Next::Wait(None)));

    assert_eq!(rig.see(CLUSTERS, &Object::new("cluster")).woken(), ["asked", "held"]);
    assert_eq!(missing_machine(&rig.0.cache, &rig.0.circumstances, "held").as_deref(), Some("held"));
    assert!(matches!(rig.0.next_for_node("asked", None), Next::Call(_)));
}

#[test]
fn a_reservation_outlasts_a_conflict_and_calls_for_a_read_until_its_write_has_landed() {
    let asked = running("a").annotation(keys::PRESERVE, "now");
    let mut rig = Rig::leader(&[asked.clone(), running("b").held()]);
    rig.see("machinedeployments", &deployment());
    assert!(!rig.0.has_reservation("a"));
    rig.0.decide("a", &Live::default()).unwrap();
    assert_eq!(rig.counts("pool"), (2, 0));
    assert!(rig.0.has_reservation("a"));
    assert!(!rig.0.has_reservation("b"));
    assert!(
        rig.see(MACHINES, &asked.clone().annotation(keys::REASON, "a rival write").version(11)).0.has_reservation("a")
    );
    assert!(!rig.see(MACHINES, &asked.held().version(12)).0.has_reservation("a"));
}

#[test]
fn a_detached_machine_is_woken_when_a_reserved_hold_begins() {
    let armed = Record { state: State::Armed { length: Length::hours(1) }, ..Record::blank(NAMESPACE, "b", "pool") };
    let asked = running("b").record(&armed).annotation(keys::PRESERVE, "now");
    let mut rig = Rig::leader(&[running("a").detached(), asked.clone()]);
    rig.see("machinedeployments", &deployment());
    rig.0.decide("a", &Live::default()).unwrap();
    let action = rig.0.decide("b", &Live::default()).unwrap().step;
    let Some(Step::Machine { record: Some(record), .. }) = action else { panic!("no hold starts") };
    rig.0.take_effects();
    assert_eq!(rig.see(MACHINES, &asked.record(&record).version(11)).woken(), ["a", "b"]);
}

#[test]
fn a_sick_node_is_admitted_with_a_device_that_only_it_reports() {
    let is_held_under = |gpus: u32| {
        let mut rig = Rig::leader(&[failed("a").annotation(keys::PRESERVE, "when-failed"), running("b")]);
        let sick = Object::new("a").condition("Ready", "False", minute(1)).version(11);
        let sick =
            sick.with("metadata.uid", "anew").with("status.capacity", serde_json::json!({"nvidia.com/gpu": "4"}));
        let policy = policy("1h").with("spec.budget", serde_json::json!({"nvidia.com/gpu": gpus}));
        rig.see("machinedeployments", &deployment()).see(NODES, &sick).see(POLICIES, &policy);
        rig.0.decide("a", &Live::default()).unwrap();
        rig.counts("pool").0 == 1
    };
    assert_eq!([3, 4].map(is_held_under), [false, true]);
}

#[test]
fn settings_that_are_read_live_are_those_of_the_cache() {
    let mut rig =
        Rig(Index::new(NAMESPACE, installation(Kind::Gardener).provider().unwrap().into(), Some(DrainMode::Force)));
    rig.see(MACHINES, &running("a")).see(POLICIES, &policy("1h"));
    let mut live = rig.0.cache.for_live_read("a");
    live.put(live.parse(Collection::Policies, &policy("1h").text()).unwrap(), minute(10));
    let settings = live.settings("default");
    assert_eq!((settings.drain.value, settings.timeout.value), (DrainMode::Force, Length::hours(1)));
    assert_eq!(settings, rig.0.cache.settings("default"));
}

#[test]
fn nodes_that_say_the_same_share_one_copy_of_it() {
    let saying = |name: &str, message: &str| {
        Object::new(name)
            .with("status.conditions", serde_json::json!([{"type": "Odd", "status": "True", "message": message}]))
    };
    let mut rig = Rig::standby(Kind::Gardener);
    rig.list(NODES, 10, &[saying("a", "fine"), saying("b", "fine"), saying("c", "broken")]);
    rig.see(NODES, &saying("b", "fine").version(11));
    let [a, b, c] = ["a", "b", "c"].map(|name| &rig.0.fleet().nodes[name].symptoms);
    assert!(std::sync::Arc::ptr_eq(a, b) && c[0].message == "broken");
}
