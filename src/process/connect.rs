//! Connects to the clusters, and checks that everything needed is there.

use std::sync::Arc;

use anyhow::Context;

use super::options::Options;
use crate::{
    api::{Api, Clusters, Resource},
    install,
    installation::Side,
    provider::Provider,
    telemetry::Metrics,
};

/// Whether the cluster with the Nodes must answer at the start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Required,
    /// Its outage is exactly when machines fail, and they can be held from the control cluster alone.
    MayBeAway,
}

pub struct Connection {
    /// These write whether or not this replica leads, as the Lease and the self-test need.
    pub clusters: Clusters,
    pub provider: Arc<dyn Provider>,
    /// The clusters that answered.
    pub reached: &'static [Side],
}

pub async fn connect(options: &Options, metrics: &Metrics, target_is: Target) -> anyhow::Result<Connection> {
    let mut provider = options.provider.provider()?;
    let control = Api::from_kubeconfig(options.kubeconfig.as_deref()).await?;
    let target = match &options.target_kubeconfig {
        Some(path) => Api::from_kubeconfig(Some(path)).await?,
        None => control.clone(),
    };
    install::check_control(&options.provider, &mut *provider, &control).await?;
    let reached: &[Side] = match check_target(options, &*provider, &target).await {
        Ok(()) => &[Side::Control, Side::Target],
        Err(error) if target_is == Target::MayBeAway && install::is_outage(&error) => {
            tracing::warn!("{error:#}. Failed machines are held meanwhile, and no hold ends");
            &[Side::Control]
        }
        Err(error) => return Err(error),
    };
    let clusters = Clusters { control, target }.map(|api, side| api.observed(metrics.api_observer(side)));
    Ok(Connection { clusters, provider: provider.into(), reached })
}

async fn check_target(options: &Options, provider: &dyn Provider, target: &Api) -> anyhow::Result<()> {
    install::check_target(&options.provider, provider, target).await?;
    if let Some(selector) = &options.node_selector {
        let none = Resource::NODES.with_labels(selector).with_fields("metadata.name=-");
        target.list(&none, |_| {}).await.context("cannot use --node-selector")?;
    }
    Ok(())
}
