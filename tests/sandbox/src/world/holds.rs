//! The steps of a hold, as a person takes them, and the waits for the controller's answers.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::wait::until_cached;
use super::{Machine, Witness, World, done};
use crate::keys::{FOR, PRESERVE, TAINT};
use crate::recorded::surface;
use crate::{Kind, Object, Recorded, Request, TIMEOUT, poll};

impl World {
    /// Writes a policy, and waits until the controller has read it.
    pub async fn set_policy(&self, name: &str, spec: Value) {
        let generation = self.policy(name, spec).await.count("/metadata/generation");
        self.until_policy(name, "is read", |policy| policy.count("/status/observedGeneration") >= generation).await;
    }

    pub async fn until_policy(&self, name: &str, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        let read =
            async || done("read a policy", self.control.get(Kind::PRESERVATION_POLICY, name).await).filter(&test);
        self.eventually(&format!("the policy {name} {goal}"), read).await
    }

    pub async fn request(&self, machine: &Machine, value: &str) {
        self.annotate_node(machine, &[(PRESERVE, value)]).await;
    }

    /// Asks for `now`, and returns the held Node.
    pub async fn hold(&self, machine: &Machine) -> Value {
        self.request(machine, "now").await;
        self.until_held(machine).await
    }

    /// Asks for `when-failed`, and waits until both objects show it.
    pub async fn arm(&self, machine: &Machine) {
        self.request(machine, "when-failed").await;
        self.until_armed(machine).await;
    }

    /// Asks for `when-failed` and fails the machine at once. Waits until the record, and no Event, says that it is
    /// detached and drained.
    pub async fn request_and_fail(&self, machine: &Machine) {
        self.request(machine, "when-failed").await;
        self.fail(machine).await;
        self.until_detached_and_drained(machine).await;
    }

    /// Asks for `when-failed`, fails the machine, and returns the held Node.
    pub async fn hold_failed(&self, machine: &Machine) -> Value {
        self.arm(machine).await;
        self.fail_held(machine).await
    }

    /// Fails a machine that is or will then be held, and returns the held Node.
    pub async fn fail_held(&self, machine: &Machine) -> Value {
        self.fail(machine).await;
        self.until_node(machine, "is held and tainted", |node| node.is_held() && node.has_taint(TAINT)).await
    }

    /// Holds a failed machine, and waits until it has been replaced and drained.
    pub async fn hold_detached(&self, machine: &Machine) {
        self.hold_failed(machine).await;
        self.until_replaced(machine).await;
        self.until_event(machine, "Drained").await;
    }

    pub async fn release(&self, machine: &Machine) {
        self.unannotate_node(machine, &[PRESERVE]).await;
    }

    /// Shortens a hold to a second from its start.
    pub async fn expire(&self, machine: &Machine) {
        self.annotate_node(machine, &[(FOR, "1s")]).await;
    }

    pub async fn until_held(&self, machine: &Machine) -> Value {
        self.until_node(machine, "is held", |node| node.is_held() && node.condition_status("Preserved") == "True").await
    }

    /// Waits until both objects are there without a record.
    pub async fn until_unmarked(&self, machine: &Machine) {
        let unmarked = |object: &Value| !object.is_null() && !object.is_held() && object.record().is_null();
        self.until_node(machine, "is unmarked", unmarked).await;
        self.until_machine(machine, "is unmarked", unmarked).await;
    }

    /// Waits until the hold's deadline is this far away, to within a minute, and returns the deadline.
    pub async fn until_left(&self, machine: &Machine, left: SignedDuration) -> Timestamp {
        let fits = |deadline: &Timestamp| (deadline.duration_since(Timestamp::now()) - left).abs().as_secs() < 60;
        let has_it = |object: &Value| object.expires_at().is_some_and(|deadline| fits(&deadline));
        self.until_machine(machine, &format!("has {left:#} left"), has_it).await.expires_at().expect("a deadline")
    }

    pub async fn until_warned(&self, machine: &Machine, reason: &str) -> Value {
        let event = self.until_event(machine, reason).await;
        assert_eq!(event["type"], "Warning", "{event}");
        event
    }

    pub async fn until_ended(&self, machine: &Machine, reason: &str) {
        self.until_told(machine, "HoldEnded", &format!("({reason})")).await;
    }

    /// Waits until the machine's record passes `test` and its Node has the same, and returns it.
    pub async fn until_record(&self, machine: &Machine, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        let objects = [(self.machine_store(), &machine.name), (self.scene.nodes.clone(), &machine.node)];
        for (store, name) in &objects {
            done("read an object", store.catch_up_on(name).await);
        }
        let reached = async || {
            let [record, copy] = objects.each_ref().map(|(store, name)| store.get(name).unwrap_or_default().record());
            (test(&record) && record == copy).then_some(record)
        };
        until_cached(&self.scene.wake, TIMEOUT, &format!("{machine} is {goal}"), reached).await
    }

    pub async fn until_armed(&self, machine: &Machine) {
        self.until_record(machine, "armed", |record| record["state"] == "armed").await;
    }

    pub async fn until_detached_and_drained(&self, machine: &Machine) {
        let is_done = |it: &Value| it["placement"]["is"] == "detached" && it["condition"]["drain"]["is"] == "done";
        self.until_record(machine, "detached and drained", is_done).await;
    }

    /// Asserts that these machines keep their VMs, their holds and their deadlines, and that none has a cut. A cut
    /// with notice may have moved a deadline before this is called, and would destroy the VM hours later.
    pub async fn stay_held(&self, machines: &[&Machine]) {
        self.stay_held_with(Witness::BOTH, machines).await;
    }

    /// [`Self::stay_held`] with other witnesses.
    pub async fn stay_held_with(&self, witnesses: [Witness; 2], machines: &[&Machine]) {
        for object in self.keep_their_deadlines(witnesses, machines).await {
            assert!(!object.is_cut(), "{} has a cut: {}", object.name(), object.record());
        }
    }

    /// Asserts that a machine whose hold has a cut keeps its VM, its hold, its deadline and that cut.
    pub async fn stays_on_notice(&self, machine: &Machine) {
        let object = self.keep_their_deadlines(Witness::BOTH, &[machine]).await.remove(0);
        assert!(object.is_cut(), "{machine} has no cut: {}", object.record());
    }

    /// Returns their objects as they are in the end.
    async fn keep_their_deadlines(&self, witnesses: [Witness; 2], machines: &[&Machine]) -> Vec<Value> {
        let (mut first, mut last) = (None, Vec::new());
        let stand = async || {
            let mut objects = Vec::new();
            for machine in machines {
                let object = self.machine(machine).await;
                if !object.is_held() || object.is_deleting() || !self.vm_exists(machine) {
                    return false;
                }
                objects.push(object);
            }
            let deadlines: Vec<_> = objects.iter().map(Object::expires_at).collect();
            last = objects;
            deadlines.iter().all(Option::is_some) && *first.get_or_insert_with(|| deadlines.clone()) == deadlines
        };
        self.stays_with(witnesses, &format!("the holds of {machines:?} stand"), stand).await;
        last
    }

    /// Asserts that the machine is there and not held, also once the controller has looked at it.
    pub async fn stays_unheld(&self, machine: &Machine) {
        let unheld = async || self.vm_exists(machine) && !self.machine(machine).await.is_held();
        self.stays(&format!("{machine} is not held"), unheld).await;
    }

    /// Everything about the machine and its Node that a hold may change and must put back.
    pub async fn surfaces(&self, machine: &Machine) -> [Value; 2] {
        [surface(&self.machine(machine).await), surface(&self.node(machine).await)]
    }

    pub async fn assert_restored(&self, machine: &Machine, before: &[Value; 2]) {
        self.until_unmarked(machine).await;
        // MCM copies the Node's conditions to the Machine, a moment later.
        poll(TIMEOUT, async || self.surfaces(machine).await == *before).await;
        assert_eq!(&self.surfaces(machine).await, before);
    }

    /// The controller's writes to the machine or its Node that the API server took.
    pub fn writes_to(&self, machine: &Machine) -> Vec<Request> {
        let mut writes = self.controller_writes();
        writes.retain(|write| write.succeeded() && [&machine.name, &machine.node].contains(&&write.name));
        writes
    }
}
