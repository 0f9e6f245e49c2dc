//! Gives each shoot a task of its own, and wakes it when one of its objects changes.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{FutureExt, future::join_all};
use prometheus::IntGauge;
use serde::Deserialize;
use tokio::{
    sync::{Notify, Semaphore, mpsc, watch},
    task::JoinSet,
    time::timeout,
};
use tracing::Instrument;

use super::{
    constraints::Garden,
    gardener::{CLUSTERS, EXTENSIONS},
    holds::held_machines,
    names::{OWN_NAME, TYPE},
    objects::{self, DEPLOYMENTS, MANAGED_BY, MANAGED_RESOURCES},
    pass::{self, Next},
    seed::Seed,
};
use crate::{
    api::{self, Change, Error, Resource, pauses},
    guard::GUARDED,
    policy,
};

/// How many shoots are looked at at once. A look calls only the seed and waits for nothing, so none keeps its turn long.
const TURNS: usize = 16;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const PAUSES: ExponentialBuilder = pauses(SHORTEST_PAUSE, Duration::from_secs(10));
/// Finds the missing objects that no watch is kept on.
const ROUND: Duration = Duration::from_mins(10);
/// How long the constraints of a shoot that has left may take to go.
const GARDEN_PATIENCE: Duration = Duration::from_mins(10);

pub struct Dispatcher {
    seed: Seed,
    garden: Garden,
    turns: Semaphore,
    pub shoots: IntGauge,
    pub failing: IntGauge,
}

enum Wake {
    /// A namespace with an `Extension`.
    Extension(String),
    /// A namespace, which may be anybody's.
    Other(String),
    /// A watch may have missed a deletion.
    All,
}

/// The collections whose changes call for a look.
pub fn watched() -> [Resource; 7] {
    let named = |resource: Resource, name: &str| resource.with_fields(&format!("metadata.name={name}"));
    [
        named(EXTENSIONS, TYPE),
        CLUSTERS,
        Resource::NAMESPACES.with_labels(&format!("{GUARDED}=true")),
        held_machines(),
        named(DEPLOYMENTS, objects::NAME),
        named(MANAGED_RESOURCES, objects::NAME),
        policy::RESOURCE.with_labels(&format!("{MANAGED_BY}={OWN_NAME}")),
    ]
}

/// A `Cluster` is named after its namespace.
fn namespace_of(object: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Names,
    }
    #[derive(Deserialize)]
    struct Names {
        name: String,
        namespace: Option<String>,
    }
    let Names { name, namespace } = serde_json::from_str::<Object>(object).ok()?.metadata;
    Some(namespace.unwrap_or(name))
}

/// Counts in a gauge for as long as it exists.
struct Counted<'a>(&'a IntGauge);

impl<'a> Counted<'a> {
    fn new(gauge: &'a IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Dispatcher {
    pub fn new(seed: Seed, garden: Garden) -> prometheus::Result<Self> {
        Ok(Self {
            seed,
            garden,
            turns: Semaphore::new(TURNS),
            shoots: IntGauge::new("machine_preserver_extension_shoots", "Shoots that this replica serves.")?,
            failing: IntGauge::new("machine_preserver_extension_failing_shoots", "Shoots whose last look failed.")?,
        })
    }

    /// Serves every shoot. It ends only if a task has panicked.
    pub async fn serve(self: Arc<Self>) -> tokio::task::JoinError {
        let (sender, mut wakes) = mpsc::unbounded_channel();
        let mut watches = Box::pin(join_all(watched().map(|resource| self.watch(resource, sender.clone()))));
        let (mut shoots, mut tasks) = (HashMap::<String, Arc<Notify>>::new(), JoinSet::new());
        loop {
            let wake = tokio::select! {
                _ = &mut watches => continue,
                Some(wake) = wakes.recv() => wake,
                Some(ended) = tasks.join_next() => {
                    let namespace: String = match ended {
                        Ok(namespace) => namespace,
                        Err(panic) => return panic,
                    };
                    // A new `Extension` may have come after its last look.
                    match shoots.remove(&namespace).and_then(|woken| woken.notified().now_or_never()) {
                        Some(()) => Wake::Extension(namespace),
                        None => continue,
                    }
                }
            };
            match wake {
                Wake::Extension(namespace) if !shoots.contains_key(&namespace) => {
                    let (woken, span) = (Arc::<Notify>::default(), tracing::error_span!("shoot", namespace));
                    shoots.insert(namespace.clone(), woken.clone());
                    tasks.spawn(self.clone().serve_one(namespace, woken).instrument(span));
                }
                Wake::Extension(namespace) | Wake::Other(namespace) => {
                    shoots.get(&namespace).inspect(|woken| woken.notify_one());
                }
                Wake::All => shoots.values().for_each(|woken| woken.notify_one()),
            }
        }
    }

    async fn watch(&self, resource: Resource, wakes: mpsc::UnboundedSender<Wake>) -> Infallible {
        let wake = if resource.plural == EXTENSIONS.plural { Wake::Extension } else { Wake::Other };
        let (mut has_listed, mut was_down) = (false, false);
        api::watch(&self.seed.api.metadata_only(), &resource, |change| {
            let wake = match change {
                Change::Seen(object) | Change::Gone(object) => namespace_of(object).map(wake),
                Change::Listed { .. } => std::mem::replace(&mut has_listed, true).then_some(Wake::All),
                Change::Down(error) if !std::mem::replace(&mut was_down, true) => {
                    tracing::warn!(resource = resource.plural, %error, "a watch is down");
                    None
                }
                Change::Up => {
                    was_down = false;
                    None
                }
                Change::Down(_) | Change::Rewound => None,
            };
            // The receiver outlives the watches.
            let _ = wake.map(|wake| wakes.send(wake));
        })
        .await
    }

    /// Returns the namespace when it has no `Extension` any more.
    async fn serve_one(self: Arc<Self>, namespace: String, woken: Arc<Notify>) -> String {
        let ((wanted, to_write), (has_written, mut written)) = (watch::channel(None), watch::channel(None));
        let looks = async {
            let (_served, mut failing, mut pauses) = (Counted::new(&self.shoots), None, PAUSES.build());
            loop {
                let turn = self.turns.acquire().await;
                // A task that waits for its turn need not have room for the look.
                let outcome = Box::pin(pass::look(&self.seed, &namespace, &wanted)).await;
                drop(turn);
                match &outcome {
                    Ok(_) => drop(failing.take()),
                    Err(error) if error.downcast_ref().is_some_and(Error::is_conflict) => {}
                    Err(error) => {
                        tracing::warn!("{error:#}");
                        failing.get_or_insert_with(|| Counted::new(&self.failing));
                    }
                }
                let pause = match outcome {
                    Ok(Next::Never) => {
                        let last = wanted.borrow().clone();
                        tokio::select! {
                            _ = timeout(GARDEN_PATIENCE, written.wait_for(|written| *written == last)) => return,
                            () = woken.notified() => continue,
                        }
                    }
                    Ok(Next::Later) => {
                        pauses = PAUSES.build();
                        ROUND
                    }
                    Ok(Next::Soon) => pauses.next().unwrap_or(ROUND),
                    Err(_) => {
                        // Reporting an error is a change too, and would wake us without end.
                        tokio::time::sleep(SHORTEST_PAUSE).await;
                        pauses.next().unwrap_or(ROUND)
                    }
                };
                let _ = timeout(pause, woken.notified()).await;
            }
        };
        tokio::select! {
            () = looks => {}
            never = self.garden.follow(to_write, has_written) => match never {},
        }
        namespace
    }
}
