//! The simulated actors: cloud, kubelets, pool managers and autoscaler.
//!
//! Each actor is a loop that looks over watched objects whenever one changes, and writes under its own identity.
//!
//! Timeouts of minutes are cut to seconds or to zero. Each actor's file says what it models and what it leaves out, and
//! `tests/harness/managers.rs` shows each at work without the controller.

pub(crate) mod autoscaler;
pub(crate) mod cloud;
pub(crate) mod cluster_api;
pub(crate) mod demand;
mod deployments;
pub(crate) mod karpenter;
mod karpenter_repair;
pub(crate) mod kubelet;
pub(crate) mod mcm;
mod mcm_in_place;
mod mcm_preservation;
mod pool;
mod scene;
mod sets;
pub(crate) mod store;
pub(crate) mod timing;

use std::sync::Arc;

pub use self::karpenter_repair::Repair;
pub use self::pool::{Launch, Pool};
pub use self::scene::Act;
pub(crate) use self::scene::{GUARD_GROUP_LABEL, GUARD_GROUPS, Scene, WITNESS_LABEL, WORLD_LABEL};
use self::sets::Fleet;
use crate::background::Task;
use crate::{Api, Provider};

trait Actor: Send + Sync + 'static {
    /// Looks at everything once and does what is due.
    fn pass(&self) -> impl Future<Output = ()> + Send;
}

/// Starts the kubelets, the pool manager and the autoscaler. They stop when the tasks are dropped.
pub(crate) fn start(scene: &Arc<Scene>, control: &Api) -> Vec<Task> {
    let mut tasks = vec![run(scene, kubelet::Kubelets::new(scene), |_| true)];
    let control = control.acting_as(&scene.provider().identity(&scene.namespace));
    let managing = |scene: &Scene| !scene.switches().manager_paused;
    let mut fleet = None;
    match scene.provider() {
        Provider::Gardener => {
            let mcm = mcm::Mcm::new(scene, &control);
            fleet = Some(mcm.fleet.clone());
            tasks.push(run(scene, mcm, managing));
        }
        Provider::ClusterApi => {
            let cluster_api = cluster_api::ClusterApi::new(scene, &control);
            fleet = Some(cluster_api.fleet.clone());
            tasks.push(run(scene, cluster_api, managing));
        }
        Provider::Karpenter => {
            tasks.push(run(scene, karpenter::Karpenter::new(scene, &control), managing));
            return tasks;
        }
        Provider::Nodes => {}
    }
    let scaling = |scene: &Scene| {
        let switches = scene.switches();
        if scene.provider().has_sets() { switches.autoscaler_started } else { !switches.manager_paused }
    };
    tasks.push(run(scene, autoscaler::Autoscaler::new(scene, fleet.as_ref()), scaling));
    tasks
}

fn run(scene: &Arc<Scene>, actor: impl Actor, enabled: fn(&Scene) -> bool) -> Task {
    let (scene, answer) = (scene.clone(), scene.join_roll_call());
    Task::spawn(async move {
        let mut changes = scene.wake.subscribe();
        loop {
            let (passing, roll_call) = (scene.passes.read().await, scene.roll_call());
            if scene.wake.is_synced() {
                if enabled(&scene) {
                    actor.pass().await;
                }
                answer.send_replace(roll_call);
            }
            drop(passing);
            let _ = changes.changed().await;
        }
    })
}

/// Runs steps a few at a time, as a controller's workers would.
async fn in_parallel(steps: Vec<impl Future>) {
    let mut steps = steps.into_iter().peekable();
    while steps.peek().is_some() {
        futures::future::join_all(steps.by_ref().take(8)).await;
    }
}
