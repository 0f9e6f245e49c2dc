//! Shows that something does not happen, without counting on the controller to be fast.
//!
//! A test that only waits passes whenever the controller gets no CPU. So the test asks the controller something that
//! concerns no machine, and waits for the answer.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use super::machines::find_event;
use super::wait::until_cached;
use super::{Machine, World, done};
use crate::keys::PRESERVE;
use crate::sim::{GUARD_GROUP_LABEL, WITNESS_LABEL, WORLD_LABEL};
use crate::{Kind, Object, TIMEOUT};

/// The name of the policy, and the start of the name of each Node.
pub(super) const NAME: &str = "witness";

/// A question whose answer shows how far the controller has got.
#[derive(Clone, Copy, Debug)]
pub enum Witness {
    /// An edit of a policy for no pool, which its status answers. Any edit of a policy has the controller queue every
    /// machine.
    Policy,
    /// A request on a Node that cannot be held, which an Event answers. The Node is queued behind every machine, and
    /// Events are written in order once the queue is empty.
    Node,
}

impl Witness {
    pub const BOTH: [Self; 2] = [Self::Policy, Self::Node];
    /// For a controller that cannot see the Nodes. The first answer may overtake the visits that it has caused.
    pub const WITHOUT_NODES: [Self; 2] = [Self::Policy; 2];
    /// For a controller that cannot see the policies.
    pub const WITHOUT_POLICIES: [Self; 2] = [Self::Node; 2];
}

impl World {
    /// Waits until the simulators and the controller have looked at the present state, and acted on it.
    pub async fn until_looked(&self) {
        self.until_answered(Witness::BOTH).await;
    }

    /// Asserts that `check` is true now, and still when everybody has looked at the present state.
    pub async fn stays(&self, description: &str, check: impl AsyncFnMut() -> bool) {
        self.stays_with(Witness::BOTH, description, check).await;
    }

    /// [`Self::stays`] with other witnesses.
    pub async fn stays_with(&self, witnesses: [Witness; 2], description: &str, mut check: impl AsyncFnMut() -> bool) {
        assert!(check().await, "it is not true that {description}");
        let broken = async {
            loop {
                tokio::time::sleep(Duration::from_millis(500)).await;
                if !check().await {
                    return;
                }
            }
        };
        let has_stayed = tokio::select! {
            () = self.until_answered(witnesses) => true,
            () = broken => false,
        };
        assert!(has_stayed && check().await, "it did not stay true that {description}");
    }

    /// Waits until everybody has looked at the machine and its Node, and written to neither.
    pub async fn until_quiet(&self, machine: &Machine) {
        let versions = async || {
            [self.machine(machine).await, self.node(machine).await].map(|object| object.resource_version().to_owned())
        };
        let quiet = async || {
            let before = versions().await;
            self.until_looked().await;
            versions().await == before
        };
        self.eventually(&format!("nobody writes to {machine}"), quiet).await;
    }

    /// Waits until each simulator has the present machines, Nodes and pods in its cache and, unless it is paused, has
    /// acted on them.
    pub async fn until_simulators_have_looked(&self) {
        done("list nodes", self.scene.nodes.catch_up().await);
        done("list pods", self.scene.pods.catch_up().await);
        if self.machine_kind() != Kind::NODE {
            done("list machines", self.machine_store().catch_up().await);
        }
        self.scene.call_roll().await;
    }

    async fn until_answered(&self, witnesses: [Witness; 2]) {
        static ASKED: AtomicUsize = AtomicUsize::new(0);
        self.until_simulators_have_looked().await;
        for witness in witnesses {
            let name = format!("{NAME}-{}", ASKED.fetch_add(1, Ordering::Relaxed));
            match witness {
                Witness::Policy => self.set_policy(NAME, json!({"pools": [name], "timeout": "1h"})).await,
                Witness::Node => self.until_node_is_refused(&name).await,
            }
        }
        self.scene.call_roll().await;
    }

    async fn until_node_is_refused(&self, name: &str) {
        let labels = json!({
            WORLD_LABEL: self.namespace(),
            GUARD_GROUP_LABEL: self.scene.guard_group(),
            WITNESS_LABEL: "",
            // Without this, the provider of plain nodes would hold it.
            "type": "virtual-kubelet",
        });
        let node = json!({"metadata": {"name": name, "labels": labels, "annotations": {PRESERVE: "now"}}});
        done("create a witness", self.target().create(Kind::NODE, node).await);
        let events = self.target_plane.events();
        let answer = async || find_event(events, name, |_| true);
        until_cached(&events.wake, TIMEOUT, "the controller answers a request on a Node", answer).await;
        done("delete a witness", self.target().delete(Kind::NODE, name).await);
    }
}
