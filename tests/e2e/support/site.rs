//! A world with a running controller.

use std::ops::Deref;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use sandbox::{Controller, Identity, Kind, Machine, Object, Options, PATIENCE, Pool, Provider, Proxy, World, poll};
use serde_json::{Value, json};

use super::{
    A_WHILE, EXPIRES_AT, FOR, GUARD_UNTIL, PRESERVE, RECORD, Recorded, SHORT_NOTICE, TAINT, TO_BE_DELETED, surface,
};
use crate::CONTROLLER;

pub struct Site {
    pub controller: Controller,
    pub world: World,
}

impl Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Site {
    /// Gardener, with the pool `web` of `N` machines.
    pub async fn gardener<const N: usize>() -> (Self, [Machine; N]) {
        let site = Self::start(Options::new(Provider::Gardener)).await;
        let machines = site.pool("web").await;
        (site, machines)
    }

    /// Without pools.
    pub async fn start(options: Options) -> Self {
        Self::on(options.start().await, &[]).await
    }

    /// A world in which a machine that never comes up is not given up, so that its set stays short.
    pub async fn patient(provider: Provider) -> Self {
        Self::start(Options { creation_timeout: Duration::from_hours(1), ..Options::new(provider) }).await
    }

    /// Starts a controller, with more arguments, in a world that is already there.
    pub async fn on(world: World, arguments: &[&str]) -> Self {
        Self { controller: world.controller(CONTROLLER).args(arguments).start().await, world }
    }

    /// Starts a controller that reaches its cluster through a proxy.
    pub async fn behind_proxy(options: Options) -> (Self, Proxy) {
        let world = options.start().await;
        let proxy = Proxy::start(world.control_plane());
        (Self { controller: world.controller(CONTROLLER).through(&proxy).start().await, world }, proxy)
    }

    pub async fn pool<const N: usize>(&self, name: &str) -> [Machine; N] {
        self.create_pool(Pool::new(name, N)).await.try_into().expect("as many machines as were asked for")
    }

    /// A pool of one for each name, so that what happens to one machine does not concern the others.
    pub async fn singles<const N: usize>(&self, names: [&str; N]) -> [Machine; N] {
        let pools = futures::future::join_all(names.map(|name| self.pool::<1>(name))).await;
        std::array::from_fn(|index| pools[index][0].clone())
    }

    /// Writes a policy, and waits until the controller has read it.
    pub async fn set_policy(&self, name: &str, spec: Value) {
        self.policy(name, spec).await;
        self.until_policy(name, "is read", |policy| {
            policy["status"]["observedGeneration"] == policy["metadata"]["generation"]
        })
        .await;
    }

    pub async fn until_policy(&self, name: &str, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        let read = async || self.control().get(Kind::PRESERVATION_POLICY, name).await.unwrap().filter(&test);
        self.eventually(&format!("the policy {name} {goal}"), read).await
    }

    pub async fn until_node(&self, machine: &Machine, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        let read = async || Some(self.node(machine).await).filter(&test);
        self.eventually(&format!("the node of {machine} {goal}"), read).await
    }

    pub async fn until_machine(&self, machine: &Machine, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        self.eventually(&format!("{machine} {goal}"), async || Some(self.machine(machine).await).filter(&test)).await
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
        self.until_node(machine, "is armed", |node| node.state() == "armed").await;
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

    /// Kills the controller, and rewrites these holds as if they had started so much earlier.
    pub async fn backdate(&mut self, machines: &[&Machine], by: SignedDuration) {
        self.controller.kill();
        for machine in machines {
            let object = self.machine(machine).await;
            let mut marks = json!([object.record(), object.annotation(EXPIRES_AT), object.annotation(GUARD_UNTIL)]);
            // Pods keep their age, and must not seem to have come after the failure.
            let condition = marks[0]["condition"].clone();
            shift_times(&mut marks, -by);
            marks[0]["condition"] = condition;
            let annotations =
                [(RECORD, &*marks[0].to_string()), (EXPIRES_AT, marks.text("/1")), (GUARD_UNTIL, marks.text("/2"))];
            self.annotate_machine(machine, &annotations).await;
            self.annotate_node(machine, &annotations).await;
        }
    }

    /// Goes on as if these holds had run for so much longer.
    pub async fn age(&mut self, machines: &[&Machine], by: SignedDuration) {
        self.backdate(machines, by).await;
        self.controller.restart().await;
    }

    /// Waits until the hold's deadline is this far away, to within a minute, and returns the deadline.
    pub async fn until_left(&self, machine: &Machine, left: SignedDuration) -> Timestamp {
        let fits = |deadline: &Timestamp| (deadline.duration_since(Timestamp::now()) - left).abs().as_secs() < 60;
        let read = async || self.machine(machine).await.expires_at().filter(fits);
        self.eventually(&format!("{machine} has {left:#} left"), read).await
    }

    /// Waits for the notice of a displacement, and lets it run out.
    pub async fn until_displaced(&mut self, machine: &Machine) {
        self.until_left(machine, SHORT_NOTICE).await;
        self.until_warned(machine, "NoticeGiven").await;
        self.stay_held(&[machine]).await;
        self.age(&[machine], SHORT_NOTICE).await;
        self.until_ended(machine, "Displaced").await;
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

    /// Waits for an Event with this reason whose message has this text.
    pub async fn until_told(&self, machine: &Machine, reason: &str, text: &str) -> Value {
        let fits = |event: &Value| event["reason"] == reason && event.text("/message").contains(text);
        let found = async || self.events(machine).await.into_iter().find(fits);
        self.eventually(&format!("{machine} has an Event {reason} that says {text:?}"), found).await
    }

    pub async fn until_warned(&self, machine: &Machine, reason: &str) -> Value {
        let event = self.until_event(machine, reason).await;
        assert_eq!(event["type"], "Warning", "{event}");
        event
    }

    pub async fn until_ended(&self, machine: &Machine, reason: &str) {
        self.until_told(machine, "HoldEnded", &format!("({reason})")).await;
    }

    /// How many Events on the Node have this reason.
    pub async fn told(&self, machine: &Machine, reason: &str) -> usize {
        self.node_events(machine).await.iter().filter(|event| event["reason"] == reason).count()
    }

    /// Asserts that, for a while, these machines keep their VMs, their holds and their deadlines.
    pub async fn stay_held(&self, machines: &[&Machine]) {
        self.stay_held_for(A_WHILE, machines).await;
    }

    pub async fn stay_held_for(&self, period: Duration, machines: &[&Machine]) {
        let deadlines = async || {
            let mut deadlines = Vec::new();
            for machine in machines {
                let object = self.machine(machine).await;
                let is_kept = object.is_held() && !object.is_deleting() && self.vm_exists(machine);
                deadlines.push(object.expires_at().filter(|_| is_kept)?);
            }
            Some(deadlines)
        };
        let first = deadlines().await.unwrap_or_else(|| panic!("not all of {machines:?} are held"));
        self.consistently(period, "the holds stand", async || deadlines().await.as_ref() == Some(&first)).await;
    }

    /// Whether the VM is there, and nobody has begun to delete it.
    pub async fn is_kept(&self, machine: &Machine) -> bool {
        let object = self.machine(machine).await;
        !object.is_null() && !object.is_deleting() && self.vm_exists(machine)
    }

    /// Whether the autoscaler could begin to remove the node now, by a dry run.
    pub async fn autoscaler_may_taint(&self, machine: &Machine) -> bool {
        let patch = json!({"spec": {"taints": [{"key": TO_BE_DELETED, "effect": "NoSchedule"}]}});
        let autoscaler = self.target().acting_as(&Identity::autoscaler());
        match autoscaler.patch(Kind::NODE, &format!("{}?dryRun=All", machine.node), patch).await {
            Err(error) if error.is_refusal() => false,
            outcome => outcome.map(|_| true).unwrap(),
        }
    }

    /// Waits until a gauge has exactly one series with these labels, whose value passes `test`.
    pub async fn until_gauge(&self, name: &str, labels: &[(&str, &str)], test: impl Fn(f64) -> bool) {
        let fits =
            async || matches!(self.controller.metrics().await.series(name, labels)[..], [one] if test(one.value));
        self.eventually(&format!("{name}{labels:?} has the right value"), fits).await;
    }

    /// Asserts that, for a while, the machine is there and not held.
    pub async fn stays_unheld(&self, machine: &Machine) {
        let unheld = async || self.vm_exists(machine) && !self.machine(machine).await.is_held();
        self.consistently(A_WHILE, &format!("{machine} is not held"), unheld).await;
    }

    /// Waits until nobody has written to the machine or its Node for a while.
    pub async fn until_quiet(&self, machine: &Machine) {
        let versions = async || {
            [self.machine(machine).await, self.node(machine).await].map(|object| object.resource_version().to_owned())
        };
        let quiet = async || {
            let first = versions().await;
            poll(A_WHILE, async || versions().await != first).await.is_none()
        };
        self.eventually(&format!("nobody writes to {machine}"), quiet).await;
    }

    /// The [`surface`] of the machine and its Node.
    pub async fn surfaces(&self, machine: &Machine) -> [Value; 2] {
        [surface(&self.machine(machine).await), surface(&self.node(machine).await)]
    }

    pub async fn assert_restored(&self, machine: &Machine, before: &[Value; 2]) {
        self.until_unmarked(machine).await;
        // MCM copies the Node's conditions to the Machine, a moment later.
        poll(PATIENCE, async || self.surfaces(machine).await == *before).await;
        assert_eq!(&self.surfaces(machine).await, before);
    }

    /// The controller's writes to the machine or its Node that the API server took.
    pub fn writes_to(&self, machine: &Machine) -> Vec<sandbox::Request> {
        let mut writes = self.controller_writes();
        writes.retain(|write| write.succeeded() && [&machine.name, &machine.node].contains(&&write.name));
        writes
    }

    /// Removes an object without the deletionTimestamp that its finalizers would bring.
    pub async fn vanish(&self, kind: Kind, name: &str) {
        self.control().patch(kind, name, json!({"metadata": {"finalizers": null}})).await.unwrap();
        self.control().delete(kind, name).await.unwrap();
    }
}

fn shift_times(value: &mut Value, by: SignedDuration) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| shift_times(field, by)),
        Value::Array(items) => items.iter_mut().for_each(|item| shift_times(item, by)),
        Value::String(text) => {
            if let Ok(time) = text.parse::<Timestamp>() {
                *text = (time + by).to_string();
            }
        }
        _ => {}
    }
}
