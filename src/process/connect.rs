//! Connects to the clusters, and checks that everything needed is there.

use std::sync::Arc;

use anyhow::Context;

use super::options::Options;
use crate::{
    api::{Api, Clusters, Error, Resource},
    install,
    provider::Provider,
    telemetry::Metrics,
};

pub struct Connection {
    /// These write whether or not this replica leads, as the Lease and the self-test need.
    pub clusters: Clusters,
    pub provider: Arc<dyn Provider>,
    /// Why the cluster with the Nodes cannot be used, if it cannot.
    pub target_outage: Option<anyhow::Error>,
}

pub async fn connect(options: &Options, metrics: &Metrics) -> anyhow::Result<Connection> {
    let mut provider = options.provider.provider()?;
    if options.is_restored {
        provider.assume_restored();
    }
    let control = Api::from_kubeconfig(options.kubeconfig.as_deref()).await?;
    let target = match &options.target_kubeconfig {
        Some(path) => Api::from_kubeconfig(Some(path)).await?,
        None => control.clone(),
    };
    install::check_control(&options.provider, &mut *provider, &control).await?;
    let target_outage = match check_target(options, &*provider, &target).await {
        // Another cluster's token may be old and its roles yet to come, as after a wake-up, and an exit would back off.
        Err(error)
            if !install::is_outage(&error) && (options.target_kubeconfig.is_none() || is_bad_request(&error)) =>
        {
            return Err(error);
        }
        outcome => outcome.err(),
    };
    let clusters = Clusters { control, target }.map(|api, side| api.observed(metrics.api_observer(side)));
    Ok(Connection { clusters, provider: provider.into(), target_outage })
}

fn is_bad_request(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Error>().is_some_and(|error| error.code() == Some(400))
}

async fn check_target(options: &Options, provider: &dyn Provider, target: &Api) -> anyhow::Result<()> {
    install::check_target(&options.provider, provider, target).await?;
    if let Some(selector) = &options.node_selector {
        let none = Resource::NODES.with_labels(selector).with_fields("metadata.name=-");
        target.list(&none, |_| {}).await.context("cannot use --node-selector")?;
    }
    Ok(())
}
