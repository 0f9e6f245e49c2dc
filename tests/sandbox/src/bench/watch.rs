//! Watches that keep nothing but the moment at which something was seen.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, StreamExt};
use serde::Deserialize;
use tokio::sync::watch;

use crate::background::Task;
use crate::{Api, Kind, Object};

const LIMIT: Duration = Duration::from_mins(5);

/// A Node, a Machine or a policy.
#[derive(Deserialize)]
pub(super) struct Seen {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    annotations: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    current_status: Phase,
    observed_generation: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Phase {
    phase: String,
}

impl Seen {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn has(&self, annotation: &str) -> bool {
        self.metadata.annotations.contains_key(annotation)
    }

    pub fn is_failed(&self) -> bool {
        self.status.current_status.phase == "Failed"
    }

    /// Whether a controller has written its status.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation.is_some()
    }
}

/// Hands each change from now on to `each`, for as long as the task lives.
pub(super) async fn follow(api: &Api, kind: Kind, mut each: impl FnMut(Seen) + Send + 'static) -> Result<Task> {
    #[derive(Deserialize)]
    struct Event {
        object: Seen,
    }
    let (api, collection) = (api.clone(), api.collection(kind));
    let list = api.read(&format!("{collection}?limit=1")).await?;
    let mut version = list.resource_version().to_owned();
    Ok(Task::spawn(async move {
        // The API server closes a watch that falls behind in a burst.
        while let Ok(stream) = api.stream(&format!("{collection}?watch=true&resourceVersion={version}")).await {
            let mut lines = Box::pin(stream).lines();
            while let Some(Ok(line)) = lines.next().await {
                let Ok(Event { object }) = serde_json::from_str(&line) else {
                    return eprintln!("a watch on {} failed: {line}", kind.plural);
                };
                version.clone_from(&object.metadata.resource_version);
                each(object);
            }
        }
        eprintln!("a watch on {} could not be opened", kind.plural);
    }))
}

/// When each object first passed a test, and its version then.
pub(super) struct Sightings {
    first: watch::Receiver<HashMap<String, (Instant, String)>>,
    _watch: Task,
}

impl Sightings {
    pub async fn start(api: &Api, kind: Kind, test: impl Fn(&Seen) -> bool + Send + 'static) -> Result<Self> {
        let (sender, first) = watch::channel(HashMap::new());
        let note = move |seen: Seen| {
            if test(&seen) {
                let Metadata { name, resource_version, .. } = seen.metadata;
                sender.send_modify(|first| _ = first.entry(name).or_insert((Instant::now(), resource_version)));
            }
        };
        Ok(Self { first, _watch: follow(api, kind, note).await? })
    }

    pub async fn time_of(&mut self, name: &str) -> Result<Instant> {
        self.until(name, |names| names.contains_key(name)).await?;
        Ok(self.first.borrow()[name].0)
    }

    pub async fn version_of(&mut self, name: &str) -> Result<u64> {
        self.time_of(name).await?;
        Ok(self.first.borrow()[name].1.parse()?)
    }

    pub async fn until_any(&mut self) -> Result<()> {
        self.until("any object", |names| !names.is_empty()).await
    }

    async fn until(&mut self, what: &str, test: impl Fn(&HashMap<String, (Instant, String)>) -> bool) -> Result<()> {
        let seen = tokio::time::timeout(LIMIT, self.first.wait_for(test)).await;
        seen.with_context(|| format!("waited {LIMIT:?} in vain for a change to {what}"))?.context("a watch ended")?;
        Ok(())
    }
}
