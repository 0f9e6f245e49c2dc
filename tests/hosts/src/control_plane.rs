//! The host with etcd, the API server, the controller manager and the scheduler.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use sandbox::{Process, free_port};
use serde_json::json;

use crate::command::until;
use crate::{footprint::Footprint, host::Host, network};

const ADMIN: &str = "admin";
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const SCHEDULER: &str = "system:kube-scheduler";
/// The API server writes it, with its CA.
const CERTIFICATE: &str = "pki/apiserver.crt";

pub struct ControlPlane {
    /// The admin's, for use on the machine.
    pub kubeconfig: PathBuf,
    pub client: kube::Client,
    /// Brings the API server to the machine's loopback.
    _tunnel: Process,
}

impl ControlPlane {
    /// Starts the programs, and writes `/shared/NAME.kubeconfig` for the kubelet of each of these workers.
    pub async fn start(footprint: &Footprint, host: &Host, workers: &[String]) -> Result<Self> {
        let admin_token = write_credentials(footprint, workers)?;
        start_api_server(host)?;
        let (tunnel, port) = open_tunnel(footprint, host).await?;

        let kubeconfig = footprint.directory().join("kubeconfig");
        let certificate = footprint.shared(CERTIFICATE).display().to_string();
        fs::write(&kubeconfig, kubeconfig_text(&format!("127.0.0.1:{port}"), &certificate, &admin_token))?;
        let client = until("the API server is ready", async || {
            let file = Kubeconfig::read_from(&kubeconfig)?;
            let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            let client = kube::Client::try_from(config)?;
            client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
            Ok(Some(client))
        });
        let client = client.await?;
        start_controllers(host)?;
        Ok(Self { kubeconfig, client, _tunnel: tunnel })
    }
}

/// Gives each user a token and a kubeconfig. Returns the admin's token.
fn write_credentials(footprint: &Footprint, workers: &[String]) -> Result<String> {
    let new_token = || fs::read_to_string("/proc/sys/kernel/random/uuid").map(|uuid| uuid.trim().to_owned());
    let admin_token = new_token()?;
    let mut rows = vec![format!("{admin_token},{ADMIN},{ADMIN},system:masters")];

    let controllers = [("controller-manager", CONTROLLER_MANAGER.into(), ""), ("scheduler", SCHEDULER.into(), "")];
    let kubelets = workers.iter().map(|name| (name.as_str(), format!("system:node:{name}"), ",system:nodes"));
    for (file, user, group) in kubelets.chain(controllers) {
        let token = new_token()?;
        let kubeconfig = kubeconfig_text(network::CONTROL_PLANE, &format!("/shared/{CERTIFICATE}"), &token);
        fs::write(footprint.shared(&format!("{file}.kubeconfig")), kubeconfig)?;
        rows.push(format!("{token},{user},{user}{group}"));
    }
    fs::write(footprint.shared("tokens.csv"), rows.join("\n"))?;
    Ok(admin_token)
}

fn kubeconfig_text(address: &str, certificate: &str, token: &str) -> String {
    let server = format!("https://{address}");
    let cluster = json!({"server": server, "tls-server-name": "kubernetes", "certificate-authority": certificate});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "hosts", "cluster": cluster}],
        "users": [{"name": "hosts", "user": {"token": token}}],
        "contexts": [{"name": "hosts", "context": {"cluster": "hosts", "user": "hosts"}}],
        "current-context": "hosts",
    });
    format!("{config:#}")
}

fn start_api_server(host: &Host) -> Result<()> {
    host.start("etcd", &["--data-dir=/var/lib/etcd", "--unsafe-no-fsync"])?;
    host.run("openssl ecparam -name prime256v1 -genkey -noout -out /etc/signing.key")?;
    host.start(
        "kube-apiserver",
        &[
            "--etcd-servers=http://127.0.0.1:2379",
            &format!("--advertise-address={}", network::CONTROL_PLANE),
            &format!("--service-cluster-ip-range={}", network::SERVICES),
            "--secure-port=443",
            "--cert-dir=/shared/pki",
            "--token-auth-file=/shared/tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--allow-privileged",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-signing-key-file=/etc/signing.key",
            "--service-account-key-file=/etc/signing.key",
            "--kubelet-preferred-address-types=InternalIP",
        ],
    )
}

fn start_controllers(host: &Host) -> Result<()> {
    host.start(
        "kube-controller-manager",
        &[
            "--kubeconfig=/shared/controller-manager.kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--use-service-account-credentials",
            &format!("--root-ca-file=/shared/{CERTIFICATE}"),
            "--flex-volume-plugin-dir=/var/lib/volume-plugins",
            "--kube-api-qps=200",
            "--kube-api-burst=200",
            // Ten missed renewals: soon enough for a test, and more than a busy machine causes.
            "--node-monitor-grace-period=20s",
            "--node-monitor-period=1s",
        ],
    )?;
    host.start(
        "kube-scheduler",
        &["--kubeconfig=/shared/scheduler.kubeconfig", "--leader-elect=false", "--secure-port=0"],
    )
}

/// A Unix socket crosses from one network namespace to the other. Returns the port on the machine's loopback.
async fn open_tunnel(footprint: &Footprint, host: &Host) -> Result<(Process, u16)> {
    host.start("socat", &["UNIX-LISTEN:/shared/api.sock,fork,backlog=128", "TCP:127.0.0.1:443,nodelay"])?;
    let log = footprint.shared("logs/machine-socat.log");
    // Another program can take a free port first.
    for port in std::iter::repeat_with(free_port).take(5) {
        let mut socat = Command::new("socat");
        socat.arg(format!("TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=128"));
        let mut tunnel = Process::spawn(socat.arg("UNIX-CONNECT:api.sock").current_dir(footprint.shared("")), &log)?;
        let has_settled =
            async || Ok(tunnel.exit_status().is_some() || TcpStream::connect(("127.0.0.1", port)).is_ok());
        until("socat listens", has_settled).await?;
        if tunnel.exit_status().is_none() {
            return Ok((tunnel, port));
        }
    }
    bail!("socat cannot listen on loopback:\n{}", fs::read_to_string(log)?)
}
