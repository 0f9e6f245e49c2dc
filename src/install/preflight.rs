//! Checks at start that the controller can work, so that a mistake gets one message with its cause and its cure.

use anyhow::{anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use super::{permissions::needed, review::denied};
use crate::{
    api::{Api, Error},
    installation::{Installation, Side},
    policy,
    provider::Provider,
};

fn manifests_command(installation: &Installation) -> String {
    let cluster_name =
        installation.cluster_name.as_ref().map(|name| format!(" --cluster-name {name}")).unwrap_or_default();
    let (kind, namespace) = (installation.provider.name(), &installation.namespace);
    format!("machine-preserver manifests --provider {kind} --namespace {namespace}{cluster_name}")
}

/// Reaches the control cluster, lets the provider look around, and checks the CRDs and every permission.
pub async fn check_control(
    installation: &Installation,
    provider: &mut dyn Provider,
    control: &Api,
) -> anyhow::Result<()> {
    reach(control, Side::Control, "--kubeconfig").await?;
    provider.discover(control).await?;
    let manifests = manifests_command(installation);
    if let Some(machines) = provider.machines()
        && !control.serves(&machines).await?
    {
        bail!(
            "the cluster at {} has no CRD {}. Point --kubeconfig at the cluster in which the pool manager keeps its \
             machines, or choose another --provider",
            control.address(),
            machines.full_name()
        );
    }
    if !control.serves(&policy::RESOURCE).await? {
        let (address, crd) = (control.address(), policy::RESOURCE.full_name());
        bail!(
            "the cluster at {address} has no CRD {crd}. Install it, and the guard, with: {manifests} | kubectl apply -f -"
        );
    }
    check_permissions(installation, provider, control, Side::Control).await
}

pub async fn check_target(installation: &Installation, provider: &dyn Provider, target: &Api) -> anyhow::Result<()> {
    reach(target, Side::Target, "--target-kubeconfig").await?;
    check_permissions(installation, provider, target, Side::Target).await
}

/// Whether a check failed because the cluster is away, which is nobody's mistake.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Error>().is_some_and(|error| error.code().is_none_or(|code| code == 429 || code >= 500))
}

async fn check_permissions(
    installation: &Installation,
    provider: &dyn Provider,
    api: &Api,
    side: Side,
) -> anyhow::Result<()> {
    let permissions = needed(installation, provider, &provider.guard(), side);
    let essential = permissions.iter().filter(|permission| !permission.optional);
    let reviews: Vec<_> = essential.map(|permission| denied(api, permission)).collect();
    // Each call that runs at once opens a connection, so ask only as many at a time as the watches will reuse.
    let denied: Vec<_> = stream::iter(reviews).buffered(5).try_collect().await?;
    let denied: Vec<String> = denied.into_iter().flatten().collect();
    ensure!(
        denied.is_empty(),
        "in the {} cluster at {}, this user is not allowed to {}. The roles that it needs are printed by: {} --rbac",
        side.name(),
        api.address(),
        denied.join("; "),
        manifests_command(installation)
    );
    Ok(())
}

async fn reach(api: &Api, side: Side, flag: &str) -> anyhow::Result<()> {
    let (side, address) = (side.name(), api.address());
    api.discover("/api").await.map(drop).map_err(|error| match error.code() {
        Some(401 | 403) => {
            anyhow!("the {side} cluster at {address} rejects our credentials: {error}. Check the user in {flag}")
        }
        None if error.to_string().contains("CaUsedAsEndEntity") => anyhow!(
            "the {side} cluster at {address} presents a CA certificate as its own, which kubectl accepts and we do not. \
             Give the API server a certificate that is signed by the CA in {flag}"
        ),
        _ => anyhow!(error)
            .context(format!("cannot reach the {side} cluster at {address} (check that it is up, and the server in {flag})")),
    })
}
