//! A seed with the extension installed, and what Gardener does to a shoot there.

use std::process::Command;

use sandbox::{
    Api, Kind, Object, Options, Program, Provider, World,
    gardenlet::{self, CONTROLLER, TYPE},
};
use serde_json::{Value, json};

use crate::chart::{
    pod::{DEPLOYMENT, Pod},
    tools::{documents, only, outcome, path},
};

pub const HOME: &str = "extension-machine-preserver-x7k2p";
pub const SECRET: Kind = Kind::namespaced("v1", "Secret", "secrets");
pub const JOB: Kind = Kind::namespaced("batch/v1", "Job", "jobs");
pub const GUARDED: &str = "machine-preserver.io/guarded";

/// The extension's chart, with the values that gardenlet adds.
pub fn render(values: &[&str]) -> Result<Vec<Value>, String> {
    let mut helm = Command::new(Program::Helm.path());
    helm.args(["template", TYPE, "--kube-version=1.30.0", "--namespace", HOME])
        .arg(path("charts/machine-preserver-extension"));
    helm.arg("--set=gardener.version=v1.150.0,gardener.seed.name=here,gardener.garden.clusterIdentity=g,gardener.gardenlet.featureGates.A=true");
    outcome(helm.args(values.iter().flat_map(|value| ["--set", value]))).map(|yaml| documents(&yaml))
}

pub struct Seed {
    pub world: World,
    deployment: Value,
}

impl Seed {
    /// The world's namespace is one shoot's. The seed serves as the garden too.
    pub async fn start(options: Options, further_kinds: &[Kind]) -> Self {
        let world = options.dedicated().start().await;
        let kinds = [&[Kind::EXTENSION, Kind::MANAGED_RESOURCE, Kind::SHOOT], further_kinds].concat();
        world.apply(&gardenlet::crds(&kinds).unwrap()).await;
        world.control().apply(Kind::NAMESPACE, json!({"metadata": {"name": HOME}})).await.unwrap();
        let objects = render(&["hibernationWait=2m"]).unwrap();
        world.apply(&objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")).await;
        Self { world, deployment: only(&objects, DEPLOYMENT.name).clone() }
    }

    pub async fn alone() -> Self {
        Self::start(Options::new(Provider::Gardener), &[]).await
    }

    /// A replica of the extension, which reaches the garden through this kubeconfig.
    pub fn replica(&self, garden: &std::path::Path) -> Pod {
        let mut deployment = self.deployment.clone();
        let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array_mut().unwrap();
        arguments.push(format!("--garden-kubeconfig={}", garden.display()).into());
        Pod::start(&self.world, &deployment)
    }

    pub async fn shoot(&self, namespace: &str) -> Shoot<'_> {
        let shoot =
            Shoot { world: &self.world, api: self.world.control().in_namespace(namespace), name: namespace.into() };
        shoot.api.apply(Kind::NAMESPACE, json!({"metadata": {"name": namespace}})).await.unwrap();
        shoot.garden().create(Kind::SHOOT, gardenlet::shoot(namespace)).await.unwrap();
        shoot.api.apply(Kind::GARDENER_CLUSTER, gardenlet::cluster(&gardenlet::shoot(namespace))).await.unwrap();
        shoot
    }
}

pub struct Shoot<'a> {
    world: &'a World,
    /// The seed, in the shoot's namespace.
    pub api: Api,
    pub name: String,
}

impl Shoot<'_> {
    pub fn garden(&self) -> Api {
        self.api.in_namespace("default")
    }

    /// `null` if there is none.
    pub async fn get(&self, kind: Kind, name: &str) -> Value {
        self.api.get(kind, name).await.unwrap().unwrap_or_default()
    }

    pub async fn until(&self, kind: Kind, name: &str, goal: &str, test: impl Fn(&Value) -> bool) -> Value {
        let goal = format!("in {}, the {} {name} {goal}", self.name, kind.name);
        self.world.eventually(&goal, async || Some(self.get(kind, name).await).filter(&test)).await
    }

    /// Changes the Shoot in the `Cluster`, by a merge patch.
    pub async fn sync(&self, shoot: Value) {
        self.api.patch(Kind::GARDENER_CLUSTER, &self.name, json!({"spec": {"shoot": shoot}})).await.unwrap();
    }

    pub async fn ask(&self, operation: &str, policies: &Value) {
        self.api.apply(Kind::EXTENSION, gardenlet::extension(operation, &gardenlet::config(policies))).await.unwrap();
    }

    pub async fn until_accepted(&self) -> Value {
        self.until(Kind::EXTENSION, TYPE, "is accepted", gardenlet::is_accepted).await
    }

    pub async fn reconcile(&self, policies: &Value) -> Value {
        self.ask("reconcile", policies).await;
        self.until_accepted().await
    }

    /// Applies the shoot's objects, and runs the controller's pod.
    pub async fn run_controller(&self) -> Pod {
        let name = self.get(Kind::MANAGED_RESOURCE, CONTROLLER).await.text("/spec/secretRefs/0/name").to_owned();
        let objects = gardenlet::managed_objects(&self.get(SECRET, &name).await).unwrap();
        for object in self.world.target().apply_yaml(&objects).await.unwrap() {
            assert!(["", "kube-system"].contains(&object.text("/metadata/namespace")), "out of reach: {object}");
        }
        self.api.patch_status(Kind::MANAGED_RESOURCE, CONTROLLER, gardenlet::applied()).await.unwrap();
        let pod = Pod::start(self.world, &self.get(DEPLOYMENT, CONTROLLER).await);
        let status = json!({"status": {"replicas": 1, "readyReplicas": 1, "availableReplicas": 1}});
        self.api.patch_status(DEPLOYMENT, CONTROLLER, status).await.unwrap();
        pod
    }

    pub async fn until_condition(&self, kind: &str, status: &str) -> Value {
        let goal = format!("has {kind}={status}");
        let extension =
            self.until(Kind::EXTENSION, TYPE, &goal, |extension| extension.condition_status(kind) == status);
        extension.await.condition(kind).unwrap().clone()
    }

    /// Waits until the Shoot's constraints have just these types, and returns their messages as one text.
    pub async fn until_constraints(&self, kinds: &[&str]) -> String {
        let messages = async || {
            let shoot = self.garden().get(Kind::SHOOT, &self.name).await.unwrap().unwrap();
            let all = shoot.items("/status/constraints");
            let fits = all.iter().map(|constraint| constraint.text("/type")).eq(kinds.iter().copied());
            fits.then(|| all.iter().map(|constraint| constraint.text("/message")).collect())
        };
        self.world.eventually(&format!("the Shoot {} has the constraints {kinds:?}", self.name), messages).await
    }

    /// The kinds of which the extension has left an object for this shoot.
    pub async fn leftovers(&self, further_kinds: &[Kind]) -> Vec<&'static str> {
        let kinds = [
            DEPLOYMENT,
            JOB,
            SECRET,
            Kind::CONFIG_MAP,
            Kind::SERVICE_ACCOUNT,
            Kind::MANAGED_RESOURCE,
            Kind::PRESERVATION_POLICY,
            Kind::namespaced("v1", "Service", "services"),
            Kind::ROLE,
            Kind::ROLE_BINDING,
            Kind::CLUSTER_ROLE,
            Kind::CLUSTER_ROLE_BINDING,
        ];
        let mut left = Vec::new();
        for kind in kinds.iter().chain(further_kinds) {
            let ours = self.api.list(*kind, "labelSelector=app.kubernetes.io/managed-by=machine-preserver-extension");
            let is_here = |object: &Value| kind.namespaced || object.name().ends_with(&format!(".{}", self.name));
            left.extend(ours.await.unwrap().iter().any(is_here).then_some(kind.name));
        }
        left
    }
}
