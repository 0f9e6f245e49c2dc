//! What a test sees: one pool manager in one namespace.

mod evidence;
mod holds;
mod install;
mod machines;
mod options;
mod pods;
mod pools;
mod teardown;
mod wait;
mod witness;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub use self::evidence::{CASE_NAMESPACE, Disk};
pub use self::machines::Machine;
pub use self::options::Options;
pub use self::pods::Workload;
pub use self::witness::Witness;
use crate::background::Task;
use crate::controller::SERVICE_ACCOUNT;
use crate::process::Scratch;
use crate::sim::{self, Scene, cluster_api, mcm};
use crate::{Api, ApiResult, ControlPlane, Crds, Identity, Kind, Provider, Request};

pub struct World {
    actors: Vec<Task>,
    scene: Arc<Scene>,
    control: Api,
    control_plane: Arc<ControlPlane>,
    target_plane: Arc<ControlPlane>,
    is_shared: bool,
    /// The product's manifests as they were applied.
    pub(crate) installed: OnceCell<Vec<Value>>,
    logs: Mutex<Vec<PathBuf>>,
    scratch: Scratch,
    _turn: Option<teardown::Turn>,
}

impl World {
    /// A world with the default [`Options`].
    pub async fn start(provider: Provider) -> Self {
        Options::new(provider).start().await
    }

    pub async fn try_start(options: Options) -> Result<Self> {
        static STARTED: AtomicUsize = AtomicUsize::new(1);
        let namespace =
            options.namespace.clone().unwrap_or_else(|| format!("w{}", STARTED.fetch_add(1, Ordering::Relaxed)));
        let is_shared = !options.dedicated;
        let control_plane = if is_shared {
            ControlPlane::shared(options.crds, options.repair.lane()).await?
        } else {
            ControlPlane::start_as(options.crds, options.bare).await?.into()
        };
        let target_plane =
            if options.separate_target { ControlPlane::start_target().await?.into() } else { control_plane.clone() };
        let [control, target] = [&control_plane, &target_plane].map(|plane| plane.api().in_namespace(&namespace));
        let turn = if is_shared && options.provider == Provider::Karpenter {
            Some(teardown::take_turn(&control, options.repair.lane()).await?)
        } else {
            None
        };
        prepare(&options, &namespace, &control, &target).await?;

        let scene = Arc::new(Scene::new(&namespace, options, &target));
        Ok(Self {
            actors: if scene.options.bare { Vec::new() } else { sim::start(&scene, &control) },
            scene,
            control,
            control_plane,
            target_plane,
            is_shared,
            installed: OnceCell::new(),
            logs: Mutex::default(),
            scratch: Scratch::new()?,
            _turn: turn,
        })
    }

    pub fn provider(&self) -> Provider {
        self.scene.provider()
    }

    /// The namespace in both clusters, and the name of the `Cluster`.
    pub fn namespace(&self) -> &str {
        &self.scene.namespace
    }

    /// The cluster of the machines and policies, as `admin`.
    pub fn control(&self) -> &Api {
        &self.control
    }

    /// The cluster of the Nodes and Pods, as `admin`.
    pub fn target(&self) -> &Api {
        &self.scene.target
    }

    pub fn control_plane(&self) -> &Arc<ControlPlane> {
        &self.control_plane
    }

    pub fn target_plane(&self) -> &Arc<ControlPlane> {
        &self.target_plane
    }

    /// Whether other worlds use the same control plane.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// The label selector for this world's Nodes. In a shared control plane its controllers get it by default.
    pub fn node_selector(&self) -> String {
        format!("{}={}", sim::WORLD_LABEL, self.namespace())
    }

    pub fn has_separate_target(&self) -> bool {
        self.scene.options.separate_target
    }

    /// A kubeconfig file for the target cluster, as `admin`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.target_plane.kubeconfig(self.namespace())
    }

    /// A path in a directory that goes with the world.
    pub fn scratch_path(&self, name: &str) -> PathBuf {
        self.scratch.path(name)
    }

    /// Who the pool manager is to the API server.
    pub fn manager(&self) -> Identity {
        self.provider().identity(self.namespace())
    }

    /// Stops the pool manager, and waits out the pass that it may be in. Kubelets go on.
    pub async fn pause_manager(&self) {
        self.scene.switches().manager_paused = true;
        drop(self.scene.passes.write().await);
    }

    pub fn resume_manager(&self) {
        self.scene.switches().manager_paused = false;
        self.scene.wake.now();
    }

    /// While `delayed`, MCM's and Cluster API's sets do all their work but send no DELETE, as under a rate limit.
    pub fn delay_deletes(&self, delayed: bool) {
        self.scene.switches().deletes_delayed = delayed;
        self.scene.wake.now();
    }

    /// From now on, nodes that are not Ready, or empty and cordoned or idle, are scaled down. Karpenter and plain
    /// nodes always do so.
    pub fn start_autoscaler(&self) {
        self.scene.switches().autoscaler_started = true;
        self.scene.wake.now();
    }

    /// The autoscaler forgets what the nodes of each pool used to be like.
    pub fn restart_autoscaler(&self) {
        self.scene.switches().example_nodes.clear();
        self.scene.wake.now();
    }

    /// Applies YAML documents to the control cluster, by default in the world's namespace.
    pub async fn apply(&self, yaml: &str) -> Vec<Value> {
        done("apply", self.control.apply_yaml(yaml).await)
    }

    /// Creates or replaces a `PreservationPolicy`. The product's CRD must be installed.
    pub async fn policy(&self, name: &str, spec: Value) -> Value {
        let policy = json!({"metadata": {"name": name}, "spec": spec});
        done("apply a policy", self.control.apply(Kind::PRESERVATION_POLICY, policy).await)
    }

    /// Every request of this world's controllers so far, to either cluster, oldest first.
    pub fn controller_requests(&self) -> Vec<Request> {
        let user = Identity::service_account(self.namespace(), SERVICE_ACCOUNT).user;
        let mut requests = self.control_plane.requests_by(&user);
        if self.has_separate_target() {
            requests.extend(self.target_plane.requests_by(&user));
        }
        requests.sort_by_key(|request| request.received);
        requests
    }

    /// Those of [`Self::controller_requests`] that write to a Node, a Pod or an object of the pool manager. The
    /// answers to a [`Witness`] do not count.
    pub fn controller_writes(&self) -> Vec<Request> {
        let counts = |request: &Request| request.is_write_to_pool() && !request.name.starts_with(witness::NAME);
        self.controller_requests().into_iter().filter(counts).collect()
    }

    /// One of the pool manager's kinds, at the version that is served.
    fn served(&self, kind: Kind) -> Kind {
        self.scene.options.crds.served(kind)
    }
}

/// Creates what is there before any pool: namespaces, the managers' ServiceAccounts and the `Cluster`.
async fn prepare(options: &Options, namespace: &str, control: &Api, target: &Api) -> ApiResult<()> {
    let named = |name: &str| json!({"metadata": {"name": name}});
    let (home, manager) = options.provider.service_account(namespace);
    for api in [control, target].into_iter().take(1 + usize::from(options.separate_target)) {
        api.apply(Kind::NAMESPACE, named(namespace)).await?;
        api.apply(Kind::NAMESPACE, named(home)).await?;
        api.in_namespace(home).apply(Kind::SERVICE_ACCOUNT, named(manager)).await?;
    }
    match options.crds {
        Crds::Gardener | Crds::Gardener061 => {
            control.apply(Kind::GARDENER_CLUSTER, mcm::cluster(namespace, false)).await?
        }
        Crds::ClusterApi | Crds::ClusterApiV1beta1 => {
            control.create(options.crds.served(Kind::CAPI_CLUSTER), cluster_api::cluster(namespace)).await?
        }
        Crds::McmAlone | Crds::Karpenter | Crds::None => Value::Null,
    };
    Ok(())
}

fn done<T>(action: &str, outcome: ApiResult<T>) -> T {
    outcome.unwrap_or_else(|error| panic!("cannot {action}: {error}"))
}
