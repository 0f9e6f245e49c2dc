//! The extension's process: its flags, its checks at start, its leadership and its heartbeat.

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};

use super::{
    constraints::Garden,
    dispatch::Dispatcher,
    gardener::EXTENSIONS,
    manifests::permissions,
    names::{HEARTBEAT, OWN_NAME},
    seed::Seed,
};
use crate::{
    api::{Api, Resource, named, to_json},
    base::Length,
    install,
    installation::dns_label,
    process::{Candidate, Leadership, Serving, stop_signal},
    telemetry,
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The extension's own namespace, for its Leases
    #[arg(long, short, value_name = "NS", value_parser = dns_label)]
    namespace: String,
    /// The image of the shoots' controllers
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    image: String,
    /// A Secret in each shoot's namespace with which to pull it. It can be repeated
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Vec<String>,
    /// The seed [default: as kubectl finds it, or the pod's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The garden, for the Shoots' constraints [default: none are written]
    #[arg(long, value_name = "FILE", env = "GARDEN_KUBECONFIG")]
    garden_kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    serving: Serving,
    /// How long a hibernation waits for held VMs to be deleted. Keep it below the registration's reconcileTimeout
    #[arg(long, value_name = "LENGTH", default_value = "150s")]
    hibernation_wait: Length,
    /// Where people read docs/runbooks.md, for the links in alerts
    #[arg(long, value_name = "URL")]
    runbook_url: Option<String>,
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "./:@_-".contains(c));
    is_valid.then(|| text.into()).ok_or("expected an image such as REGISTRY/machine-preserver:0.2.0")
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let Options {
        namespace,
        image,
        image_pull_secret: pull_secrets,
        kubeconfig,
        garden_kubeconfig,
        serving,
        hibernation_wait,
        runbook_url,
    } = options;
    let (listener, stop) = (telemetry::listen(&serving.listen).await?, stop_signal()?);
    let ungated = Api::from_kubeconfig(kubeconfig.as_deref()).await?;
    check(&ungated, &namespace).await?;
    if garden_kubeconfig.is_none() {
        tracing::info!("there is no GARDEN_KUBECONFIG, so the Shoots get no constraints");
    }

    let leadership = Arc::<Leadership>::default();
    let gate = leadership.clone();
    let api = ungated.gated(move || gate.is_held());
    let hibernation_wait = Duration::from_secs(hibernation_wait.as_seconds().into());
    let seed = Seed { api: api.clone(), image, pull_secrets, runbook_url, hibernation_wait };
    let dispatcher = Arc::new(Dispatcher::new(seed, Garden::new(garden_kubeconfig)));
    let counted = dispatcher.clone();
    let metrics = move || telemetry::extension_metrics(counted.counts());

    let lead = async {
        loop {
            leadership.gained().await;
            tracing::info!("leading");
            tokio::select! {
                            () = dispatcher.clone().serve() => return anyhow!("the extension's watches have ended"),
                            never = heartbeat(&api, &namespace) => match never {},
                            () = leadership.lost() => tracing::warn!("no longer leading"),
            }
            dispatcher.stand_by();
        }
    };
    let mut candidate = Candidate::new(ungated, leadership.clone(), &namespace, OWN_NAME);
    tracing::info!("ready");
    tokio::select! {
        // gardenlet stalls every Shoot while we are not ready, so that depends on no shoot and not on the garden.
        never = telemetry::serve(listener, || true, metrics) => match never {},
        never = candidate.lead_if(serving.leader_elect) => match never {},
        failure = lead => return Err(failure),
        () = stop => tracing::info!("stopping"),
    }
    if serving.leader_elect {
        candidate.resign().await;
    }
    Ok(())
}

async fn check(api: &Api, namespace: &str) -> anyhow::Result<()> {
    let address = api.address();
    let is_seed = api.serves(&EXTENSIONS).await.with_context(|| format!("cannot reach the seed at {address}"))?;
    ensure!(
        is_seed,
        "the cluster at {address} has no CRD {}. Point --kubeconfig at a Gardener seed",
        EXTENSIONS.full_name()
    );
    let mut denied = Vec::new();
    for permission in permissions(namespace)? {
        denied.extend(install::denied(api, &permission).await?);
    }
    ensure!(
        denied.is_empty(),
        "in the seed at {address}, this user is not allowed to {}. The roles that it needs are printed by: \
         machine-preserver manifests --provider gardener --namespace {namespace} --shared --rbac",
        denied.join("; ")
    );
    Ok(())
}

async fn heartbeat(api: &Api, namespace: &str) -> Infallible {
    loop {
        let spec = LeaseSpec {
            holder_identity: Some(OWN_NAME.into()),
            renew_time: Some(MicroTime(api.clock().now())),
            ..LeaseSpec::default()
        };
        let lease = to_json(&Lease { metadata: named(HEARTBEAT), spec: Some(spec) });
        if let Err(error) = api.apply(&Resource::LEASES.within(namespace), HEARTBEAT, &lease).await {
            tracing::warn!(%error, "cannot renew the heartbeat");
        }
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
    }
}
