//! A real control plane on loopback: etcd, the API server, and the controller manager's garbage collector.

mod audit;
mod crds;
pub(crate) mod credentials;
mod etcd;
mod identity;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::Method;
use serde_json::{Value, json};

pub use self::audit::Request;
pub use self::crds::{Crds, reference_directory};
use self::credentials::random_letters;
use self::etcd::Etcd;
pub use self::identity::Identity;
use crate::process::{Process, Scratch, free_port, tail};
use crate::sim::store::Store;
use crate::sim::timing::Wake;
use crate::wait::poll;
use crate::{Api, Kind, Object, Program, Programs};

const START_LIMIT: Duration = Duration::from_mins(3);
/// The user behind [`ControlPlane::api`].
const ADMIN: &str = "admin";
/// The user who stands in for others. Unlike the admin's, its reads are audited.
const STAND_IN: &str = "stand-in";

/// Everything stops when it is dropped.
pub struct ControlPlane {
    controller_manager: Option<Process>,
    api_server: Mutex<Option<Process>>,
    etcd: Mutex<Etcd>,
    audit: Mutex<audit::Log>,
    events: OnceLock<Store>,
    api_server_program: PathBuf,
    port: u16,
    /// Each static token is this secret followed by a user's name.
    secret: String,
    scratch: Scratch,
}

impl ControlPlane {
    /// Starts a control plane for the caller alone.
    pub async fn start(crds: Crds) -> Result<Self> {
        Self::start_as(crds, false).await
    }

    /// A `bare` one has no audit log and no controller manager.
    pub(crate) async fn start_as(crds: Crds, bare: bool) -> Result<Self> {
        let mut plane = Self::start_api_server(crds, bare).await?;
        // Only now, since the garbage collector looks for new kinds just twice a minute.
        if let Some(program) = Programs::from_env().controller_manager()?.filter(|_| !bare) {
            plane.controller_manager = Some(plane.start_controller_manager(program)?);
        }
        Ok(plane)
    }

    /// A target cluster. Nothing there needs the controller manager.
    pub(crate) async fn start_target() -> Result<Self> {
        Self::start_api_server(Crds::None, false).await
    }

    async fn start_api_server(crds: Crds, bare: bool) -> Result<Self> {
        let programs = Programs::from_env();
        let scratch = Scratch::new()?;
        let plane = Self {
            controller_manager: None,
            api_server: Mutex::new(None),
            audit: Mutex::default(),
            events: OnceLock::new(),
            api_server_program: programs.get(Program::ApiServer)?,
            etcd: Mutex::new(Etcd::start(programs.get(Program::Etcd)?, &scratch, bare)?),
            port: free_port(),
            secret: random_letters(32),
            scratch,
        };
        plane.write_configuration(bare)?;
        plane.spawn_api_server()?;
        let definitions = crds.definitions()?;
        plane.until_ready().await?;
        plane.install(definitions).await?;
        Ok(plane)
    }

    /// The control plane with these CRDs that all tests of this process share. It stops when the process ends.
    /// Worlds that must take turns can run side by side in different lanes.
    pub async fn shared(crds: Crds, lane: usize) -> Result<Arc<Self>> {
        type Slot = Arc<tokio::sync::OnceCell<Arc<ControlPlane>>>;
        static PLANES: Mutex<BTreeMap<(Crds, usize), Slot>> = Mutex::new(BTreeMap::new());
        let slot = PLANES.lock().unwrap().entry((crds, lane)).or_default().clone();
        let start = async || {
            let plane = Self::start(crds).await?;
            plane.keep_leases_watched().await?;
            anyhow::Ok(Arc::new(plane))
        };
        let plane = slot.get_or_try_init(start).await?;
        plane.report_crash()?;
        Ok(plane.clone())
    }

    /// Fails with the cause if the API server has ended by itself. Its log is gone once the tests are over.
    fn report_crash(&self) -> Result<()> {
        let Some(status) = self.api_server.lock().unwrap().as_mut().and_then(Process::exit_status) else {
            return Ok(());
        };
        let path = self.scratch.path("apiserver.log");
        let log = fs::read_to_string(&path)?;
        // Go prints the cause first, and then the stack of every goroutine.
        let from_cause =
            log.lines().skip_while(|line| !line.starts_with("fatal error:") && !line.starts_with("panic:"));
        let cause = from_cause.take(15).collect::<Vec<_>>().join("\n");
        bail!("the API server ended with {status}\n{}", if cause.is_empty() { tail(&path, 15) } else { cause })
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// A new client with all rights, as the user `admin`.
    pub fn api(&self) -> Api {
        Api::new(self.client_config(Some(ADMIN)).expect("the API server's certificate"))
    }

    /// A kubeconfig file for the user `admin`.
    pub fn kubeconfig(&self, namespace: &str) -> PathBuf {
        self.write_kubeconfig(&json!({"token": self.static_token(ADMIN)}), namespace)
    }

    /// A kubeconfig file for anyone else.
    pub fn kubeconfig_as(&self, identity: &Identity, namespace: &str) -> PathBuf {
        let user = json!({"token": self.static_token(STAND_IN), "as": identity.user, "as-groups": identity.groups});
        self.write_kubeconfig(&user, namespace)
    }

    /// A new, real token of an existing ServiceAccount.
    pub async fn token(&self, namespace: &str, service_account: &str) -> Result<String> {
        let path = format!("{}/{service_account}/token", Kind::SERVICE_ACCOUNT.collection(namespace));
        let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
        Ok(self.api().send(Method::POST, &path, "application/json", &request).await?.text("/status/token").into())
    }

    /// All requests of one user so far, oldest first.
    pub fn requests_by(&self, user: &str) -> Vec<Request> {
        self.audit.lock().unwrap().requests_by(&self.scratch.path("audit.log"), user)
    }

    /// The Events of all namespaces, from one watch. To list them costs the server more with every test that has run.
    pub(crate) fn events(&self) -> &Store {
        self.events.get_or_init(|| Store::watch(&self.api(), Kind::EVENT.everywhere(), "", &Wake::default()))
    }

    /// Kills the API server. Its data stays in etcd.
    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    /// Kills the API server if it runs, starts it on the same port, and waits until it is ready.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.stop_api_server();
        self.spawn_api_server()?;
        self.until_ready().await
    }

    /// Copies all that is stored. The API server restarts.
    pub async fn back_up(&self) -> Result<()> {
        self.stop_api_server();
        self.etcd.lock().unwrap().back_up()?;
        self.restart_api_server().await
    }

    /// Goes back to the backup, resource versions included. The API server restarts.
    pub async fn restore(&self) -> Result<()> {
        self.stop_api_server();
        self.etcd.lock().unwrap().restore()?;
        self.restart_api_server().await
    }

    /// The `cluster` entry of a kubeconfig.
    pub(crate) fn cluster_entry(&self) -> Value {
        json!({"server": self.url(), "certificate-authority": self.certificate()})
    }

    /// Without a user, requests carry whatever credentials their sender puts on them.
    pub(crate) fn client_config(&self, user: Option<&str>) -> Result<kube::Config> {
        let mut config = kube::Config::new(self.url().parse()?);
        let chain = pem::parse_many(fs::read(self.certificate())?)?;
        config.root_cert = Some(vec![chain.last().context("no certificate yet")?.contents().to_vec()]);
        config.auth_info.token = user.map(|user| self.static_token(user).into());
        config.default_retry = false;
        config.read_timeout = None;
        Ok(config)
    }

    fn certificate(&self) -> PathBuf {
        self.scratch.path("apiserver.crt")
    }

    fn static_token(&self, user: &str) -> String {
        format!("{}{}", self.secret, user.replace(':', "-"))
    }

    fn write_kubeconfig(&self, user: &Value, namespace: &str) -> PathBuf {
        let file = self.scratch.path(&format!("kubeconfig-{}", random_letters(8)));
        fs::write(&file, credentials::kubeconfig(&self.cluster_entry(), user, namespace))
            .expect("a writable directory");
        file
    }

    fn write_configuration(&self, bare: bool) -> Result<()> {
        let collector = Identity::garbage_collector().user;
        let tokens = [ADMIN, STAND_IN, &collector]
            .map(|user| format!("{},{user},{user},system:masters\n", self.static_token(user)));
        fs::write(self.scratch.path("tokens.csv"), tokens.concat())?;
        let mut policy = audit::policy(&[ADMIN, &collector]);
        if bare {
            policy["rules"] = json!([{"level": "None"}]);
        }
        fs::write(self.scratch.path("audit.json"), policy.to_string())?;
        credentials::write_signing_key(&self.scratch.path("signing.key"), &self.scratch.path("signing.pub"))
    }

    fn spawn_api_server(&self) -> Result<()> {
        let mut command = Command::new(&self.api_server_program);
        // Memory is cheaper than the collector's share of two cores.
        command.current_dir(self.scratch.path("")).env("GOGC", "300");
        command.arg(format!("--etcd-servers={}", self.etcd.lock().unwrap().url));
        command.arg(format!("--secure-port={}", self.port));
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://sandbox.test",
            "--service-account-signing-key-file=signing.key",
            "--service-account-key-file=signing.pub",
            "--service-cluster-ip-range=10.0.0.0/24",
            // Both rely on controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            // No Node has such an address, so a call for a kubelet fails without leaving the API server.
            "--kubelet-preferred-address-types=ExternalDNS",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=100000",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
        ]);
        *self.api_server.lock().unwrap() = Some(Process::spawn(&mut command, &self.scratch.path("apiserver.log"))?);
        Ok(())
    }

    async fn until_ready(&self) -> Result<()> {
        let mut api = None;
        let outcome = poll(START_LIMIT, async || {
            if self.api_server.lock().unwrap().as_mut().is_none_or(|process| process.exit_status().is_some()) {
                return Some(false);
            }
            // The API server writes its certificate before it listens.
            if api.is_none() && std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok() {
                api = self.client_config(Some(ADMIN)).ok().map(Api::new);
            }
            api.as_ref()?.read("/readyz").await.ok().map(|_| true)
        });
        if outcome.await != Some(true) {
            let [api_server, etcd] = ["apiserver.log", "etcd.log"].map(|log| tail(&self.scratch.path(log), 15));
            bail!("the API server did not become ready\n--- kube-apiserver\n{api_server}\n--- etcd\n{etcd}");
        }
        Ok(())
    }

    async fn install(&self, definitions: Vec<Value>) -> Result<()> {
        let api = self.api();
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "sandbox-all-rights"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": identity::ALL_RIGHTS}],
        });
        api.apply_yaml(&binding.to_string()).await?;
        for definition in &definitions {
            api.create(Kind::CRD, definition.clone()).await?;
        }
        for definition in &definitions {
            api.until_served(definition).await?;
        }
        Ok(())
    }

    fn start_controller_manager(&self, program: PathBuf) -> Result<Process> {
        let user = json!({"token": self.static_token(&Identity::garbage_collector().user)});
        let mut command = Command::new(program);
        command.env("GOGC", "300").arg("--kubeconfig").arg(self.write_kubeconfig(&user, "default")).args([
            "--controllers=garbagecollector,disruption",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]);
        Process::spawn(&mut command, &self.scratch.path("controller-manager.log"))
    }

    /// Once no binding names Leases as its parameter, the API server's cache of them freezes until it restarts. This
    /// policy matches nothing, and keeps one test's clean-up from stopping the guard's clock for all later ones.
    async fn keep_leases_watched(&self) -> Result<()> {
        let (api, name) = (self.api(), "sandbox-keeps-leases-watched");
        let rule =
            json!({"apiGroups": ["sandbox.test"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]});
        let policy = json!({
            "paramKind": {"apiVersion": Kind::LEASE.api_version, "kind": Kind::LEASE.name},
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "true"}],
        });
        let binding = json!({
            "policyName": name,
            "paramRef": {"namespace": "kube-system", "selector": {}, "parameterNotFoundAction": "Allow"},
            "validationActions": ["Audit"],
        });
        api.create(Kind::ADMISSION_POLICY, json!({"metadata": {"name": name}, "spec": policy})).await?;
        api.create(Kind::ADMISSION_BINDING, json!({"metadata": {"name": name}, "spec": binding})).await?;
        Ok(())
    }
}
