//! Runs the core against real clusters: watch → facts → decide → step → apply.

mod apply;
mod cases;
mod cleanup;
mod drain;
mod facts;
mod graves;
mod index;
mod leader;
mod live;
mod orphans;
mod policy_status;
mod pools;
mod queue;
mod reports;
mod run;
mod self_test;
mod snapshot;
mod wakes;
mod watches;
mod worker;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Context;
use tokio::sync::{mpsc, watch};

pub use self::{
    cleanup::{CleanupOptions, cleanup},
    run::{RunOptions, run},
};
use self::{drain::Drains, index::Index, leader::Leadership, queue::Queue};
use crate::{
    api::{self, Api, Resource},
    case::{self, Heartbeat},
    install::{self, Side},
    provider::{self, Manager},
    telemetry::{Events, Metrics, News},
};

/// Which clusters to work on, and with which provider.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The provider and its place.
    #[command(flatten)]
    pub provider: provider::Options,
    /// The cluster with the machines and policies [default: as kubectl finds it, or the pod's own]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The cluster with the nodes and pods [default: the same one]
    #[arg(long, value_name = "FILE")]
    pub target_kubeconfig: Option<PathBuf>,
    /// Look only at the nodes that match this label selector
    #[arg(long, value_name = "SELECTOR")]
    pub node_selector: Option<String>,
    /// The case files.
    #[command(flatten)]
    pub cases: case::Options,
}

/// What all of the controller's tasks share.
struct Controller {
    options: Options,
    provider: Arc<dyn Manager>,
    /// These two write only while this replica leads.
    control: Api,
    target: Api,
    /// These two are for the Lease and the self-test, which a standby needs too.
    ungated_control: Api,
    ungated_target: Api,
    index: Mutex<Index>,
    queue: Arc<Queue>,
    drains: Drains,
    events: Events,
    cases: case::Writer,
    /// The outcome of the latest test of the guard.
    heartbeat: watch::Sender<Option<Heartbeat>>,
    /// Ends the renewals of the heartbeat, so that none follows the last.
    is_stopping: watch::Sender<bool>,
    leadership: Arc<Leadership>,
    metrics: Arc<Metrics>,
    /// Whether the cluster with the Nodes did not answer at the start.
    target_was_away: bool,
}

/// Whether the cluster with the Nodes must answer at the start.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Required,
    /// Its outage is exactly when machines fail, and they can be held from the control cluster alone.
    MayBeAway,
}

async fn check_target(options: &Options, provider: &dyn Manager, target: &Api) -> anyhow::Result<()> {
    install::check_target(&options.provider, provider, target).await?;
    if let Some(selector) = &options.node_selector {
        let none = Resource::NODES.with_labels(selector).with_fields("metadata.name=-");
        target.list(&none, |_| {}).await.context("cannot use --node-selector")?;
    }
    Ok(())
}

impl Controller {
    /// Connects and checks that everything needed is there. The receiver gets what there is to tell.
    async fn connect(
        options: Options,
        metrics: Arc<Metrics>,
        target_is: Target,
    ) -> anyhow::Result<(Arc<Self>, mpsc::UnboundedReceiver<News>)> {
        let mut provider = options.provider.manager()?;
        let control = api::connect(options.kubeconfig.as_deref(), None).await?;
        let target = match &options.target_kubeconfig {
            Some(path) => api::connect(Some(path), None).await?,
            None => control.clone(),
        };
        install::check_control(&options.provider, &mut *provider, &control).await?;
        let target_was_away = match check_target(&options, &*provider, &target).await {
            Err(error) if target_is == Target::MayBeAway && install::is_outage(&error) => {
                tracing::warn!("{error:#}. Failed machines are held meanwhile, and no hold ends");
                true
            }
            checked => checked.map(|()| false)?,
        };

        let (provider, leadership, queue) = (
            Arc::<dyn Manager>::from(provider),
            Arc::<Leadership>::default(),
            Arc::new(Queue::new(control.clock().clone())),
        );
        let gated = |api: &Api| {
            let leadership = leadership.clone();
            api.gated(move || leadership.is_held())
        };
        let ungated_control = control.observed(metrics.api_observer(Side::Control));
        let ungated_target = target.observed(metrics.api_observer(Side::Target));
        let (reports, inbox) = mpsc::unbounded_channel();
        let index =
            Index::new(&options.provider.namespace, provider.clone(), control.clock().clone(), queue.clone(), reports);
        let controller = Self {
            control: gated(&ungated_control),
            target: gated(&ungated_target),
            index: Mutex::new(index),
            drains: Drains::default(),
            events: Events::new(ungated_control.clone(), ungated_target.clone(), metrics.clone()),
            cases: case::Writer::new(gated(&ungated_target), options.cases.clone(), options.provider.clone()),
            heartbeat: watch::Sender::default(),
            is_stopping: watch::Sender::default(),
            options,
            provider,
            ungated_control,
            ungated_target,
            queue,
            leadership,
            metrics,
            target_was_away,
        };
        Ok((Arc::new(controller), inbox))
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        lock(&self.index)
    }

    fn namespace(&self) -> &str {
        &self.options.provider.namespace
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
