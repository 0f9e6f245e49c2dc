//! Looks at a shoot whenever one of its objects changes, and again when the last look asks for that.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::StreamExt;
use kube::{
    core::{DynamicObject, PartialObjectMeta},
    runtime::{
        Controller,
        controller::{self, Action},
        reflector::ObjectRef,
        watcher,
    },
};
use tokio::{sync::watch, task::JoinSet};
use tracing::Instrument;

use super::{
    constraints::{Garden, Wanted},
    gardener::{CLUSTERS, EXTENSIONS},
    holds::held_machines,
    names::{OWN_NAME, TYPE},
    objects::{self, DEPLOYMENTS, MANAGED_BY, MANAGED_RESOURCES},
    pass::{self, Next},
    seed::Seed,
};
use crate::{
    api::{Error, Resource, WATCH_SECONDS, pauses},
    base::lock,
    guard::GUARDED,
    policy,
};

/// How many shoots are looked at at once. A look calls only the seed and waits for nothing, so each is short.
const PARALLEL_LOOKS: u16 = 16;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const PAUSES: ExponentialBuilder = pauses(SHORTEST_PAUSE, Duration::from_secs(10));
/// A look this often finds the missing objects that no watch is kept on.
const ROUND: Duration = Duration::from_mins(10);

/// A watch only says which shoot to look at, so it needs no more of an object than this.
type Metadata = PartialObjectMeta<DynamicObject>;

pub struct Dispatcher {
    seed: Seed,
    garden: Arc<Garden>,
    /// By namespace.
    shoots: Mutex<HashMap<String, Shoot>>,
    /// One for each shoot, which writes its constraints.
    writers: Mutex<JoinSet<()>>,
}

struct Shoot {
    constraints: watch::Sender<Option<Wanted>>,
    pauses: ExponentialBackoff,
    is_failing: bool,
}

/// The collections whose changes call for a look.
fn watched() -> [Resource; 7] {
    [
        EXTENSIONS.named(TYPE),
        CLUSTERS,
        Resource::NAMESPACES.with_labels(&format!("{GUARDED}=true")),
        held_machines(),
        DEPLOYMENTS.named(objects::NAME),
        MANAGED_RESOURCES.named(objects::NAME),
        policy::RESOURCE.with_labels(&format!("{MANAGED_BY}={OWN_NAME}")),
    ]
}

impl Dispatcher {
    pub fn new(seed: Seed, garden: Garden) -> Self {
        Self { seed, garden: Arc::new(garden), shoots: Mutex::default(), writers: Mutex::default() }
    }

    /// How many shoots are served, and of how many the last look failed.
    pub fn counts(&self) -> (usize, usize) {
        let shoots = lock(&self.shoots);
        (shoots.len(), shoots.values().filter(|shoot| shoot.is_failing).count())
    }

    /// Forgets every shoot, when another replica leads.
    pub fn stand_by(&self) {
        lock(&self.shoots).clear();
        lock(&self.writers).abort_all();
    }

    pub async fn serve(self: Arc<Self>) {
        let client = self.seed.api.client().await;
        let api = |resource: &Resource| kube::Api::<Metadata>::all_with(client.clone(), &resource.api_resource());
        let config = |Resource { labels, fields, .. }| watcher::Config {
            label_selector: labels,
            field_selector: fields,
            ..watcher::Config::default().timeout(WATCH_SECONDS)
        };
        // A `Cluster` is named after its namespace.
        let its_extension = |Metadata { metadata, .. }| {
            Some(ObjectRef::new_with(TYPE, EXTENSIONS.api_resource()).within(&metadata.namespace.or(metadata.name)?))
        };
        // The `Extension`s are among the further watches too, since the main one does not tell of a deletion.
        let main = Controller::new_with(api(&EXTENSIONS), config(EXTENSIONS.named(TYPE)), EXTENSIONS.api_resource());
        let controller = watched().into_iter().fold(main, |controller, resource| {
            controller.watches_with(api(&resource), resource.api_resource(), config(resource), its_extension)
        });
        let look = |extension: Arc<Metadata>, this: Arc<Self>| {
            let namespace = extension.metadata.namespace.clone().unwrap_or_default();
            let span = tracing::error_span!("shoot", namespace);
            async move { Ok::<_, Infallible>(this.look(namespace).await) }.instrument(span)
        };
        let controller = controller.with_config(controller::Config::default().concurrency(PARALLEL_LOOKS));
        let mut outcomes = Box::pin(controller.run(look, |_, never, _| match *never {}, self.clone()));
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Err(controller::Error::ObjectNotFound(gone)) => {
                    drop(lock(&self.shoots).remove(&gone.namespace.unwrap_or_default()));
                }
                Err(error) => tracing::warn!(%error, "a watch is down"),
                Ok(_) => {}
            }
        }
    }

    async fn look(&self, namespace: String) -> Action {
        let constraints =
            lock(&self.shoots).entry(namespace.clone()).or_insert_with(|| self.new_shoot()).constraints.clone();
        let outcome = Box::pin(pass::look(&self.seed, &namespace, &constraints)).await;
        let failure = outcome.as_ref().err().filter(|error| !error.downcast_ref().is_some_and(Error::is_conflict));
        if let Some(error) = failure {
            tracing::warn!("{error:#}");
            // Reporting an error is a change too, and would wake us without end.
            tokio::time::sleep(SHORTEST_PAUSE).await;
        }
        let mut shoots = lock(&self.shoots);
        let Some(mut shoot) = shoots.remove(&namespace).filter(|_| !matches!(outcome, Ok(Next::Never))) else {
            return Action::await_change();
        };
        shoot.is_failing = failure.is_some() || (shoot.is_failing && outcome.is_err());
        let is_settled = matches!(outcome, Ok(Next::Later));
        if is_settled {
            shoot.pauses = PAUSES.build();
        }
        let pause = if is_settled { None } else { shoot.pauses.next() };
        shoots.insert(namespace, shoot);
        Action::requeue(pause.unwrap_or(ROUND))
    }

    fn new_shoot(&self) -> Shoot {
        let ((constraints, wanted), mut writers) = (watch::channel(None), lock(&self.writers));
        while writers.try_join_next().is_some() {}
        writers.spawn(self.garden.clone().follow(wanted).in_current_span());
        Shoot { constraints, pauses: PAUSES.build(), is_failing: false }
    }
}
