//! Watches that keep nothing but the moment at which something was seen.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{AsyncBufReadExt, StreamExt};
use serde::Deserialize;
use tokio::sync::watch;

use crate::background::Task;
use crate::{Api, Kind, Object};

const LIMIT: Duration = Duration::from_mins(3);

/// A Node or a Machine.
#[derive(Deserialize)]
pub(super) struct Seen {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    annotations: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    current_status: Phase,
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
}

/// Hands each change from now on to `each`, for as long as the task lives.
pub(super) async fn follow(api: &Api, kind: Kind, mut each: impl FnMut(Seen) + Send + 'static) -> Result<Task> {
    #[derive(Deserialize)]
    struct Event {
        object: Seen,
    }
    let (api, collection) = (api.clone(), api.collection(kind));
    let list = api.read(&format!("{collection}?limit=1")).await?;
    let path = format!("{collection}?watch=true&resourceVersion={}", list.resource_version());
    let stream = Task::spawn(async move { api.stream(&path).await.map(Box::pin) }).join().await?;
    Ok(Task::spawn(async move {
        let mut lines = stream.lines();
        while let Some(Ok(line)) = lines.next().await {
            match serde_json::from_str::<Event>(&line) {
                Ok(event) => each(event.object),
                Err(_) => eprintln!("a watch on {} failed: {line}", kind.plural),
            }
        }
    }))
}

/// When each object first passed a test.
pub(super) struct Sightings {
    times: watch::Receiver<HashMap<String, Instant>>,
    _watch: Task,
}

impl Sightings {
    pub async fn start(api: &Api, kind: Kind, test: impl Fn(&Seen) -> bool + Send + 'static) -> Result<Self> {
        let (sender, times) = watch::channel(HashMap::new());
        let note = move |seen: Seen| {
            if test(&seen) {
                sender.send_modify(|times| _ = times.entry(seen.metadata.name).or_insert_with(Instant::now));
            }
        };
        Ok(Self { times, _watch: follow(api, kind, note).await? })
    }

    pub async fn time_of(&mut self, name: &str) -> Result<Instant> {
        let seen = tokio::time::timeout(LIMIT, self.times.wait_for(|times| times.contains_key(name))).await;
        Ok(seen
            .with_context(|| format!("waited {LIMIT:?} in vain for a change to {name}"))?
            .context("a watch ended")?[name])
    }
}
