//! The floor: a client that decides nothing and keeps nothing, and makes its calls as soon as its watch shows a cause.
//!
//! It runs just before the controller, with the same identity and as many calls at a time, and writes no Events and no
//! case files.
//!
//! | For | Its calls |
//! |---|---|
//! | A start | It lists the Nodes, Machines, sets, deployments and policies side by side, in pages of 100. |
//! | A request | It patches the Machine, the Node's status and the Node's metadata. The controller needs two writes, so it can be faster. |
//! | A failure | It reads the Node, and patches the Machine. |
//! | An ending | It reads the Node, and patches the Machine, the Node's status and the Machine again. |

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{AsyncReadExt, future::try_join_all};
use http::Method;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::Row;
use super::fleet::{PARALLEL, for_each};
use super::measure::Server;
use super::watch::{Seen, follow};
use crate::background::Task;
use crate::controller::SERVICE_ACCOUNT;
use crate::sim::kubelet::condition;
use crate::{Api, ApiResult, Kind, Object, Provider, World};

/// Keys of its own keep the controller, which starts later, away from its machines.
pub(super) const SERVER: Server = Server { request: "sandbox.test/preserve", verdict: "sandbox.test/verdict" };
const RECORD: &str = "sandbox.test/record";
/// About as long as the record of a healthy hold.
const RECORD_BYTES: usize = 800;

pub(super) struct Floor {
    _watch: Task,
}

impl Floor {
    pub async fn start(world: &World, row: Row) -> Result<Self> {
        let api = client(world).await?;
        let is_verdict = row == Row::Verdict;
        let (client, permits) = (api.clone(), Arc::new(Semaphore::new(PARALLEL)));
        let (mut answered, mut calls) = (HashSet::new(), JoinSet::new());
        let answer = move |seen: Seen| {
            let is_cause = if is_verdict { seen.is_failed() } else { seen.has(SERVER.request) };
            if is_cause && answered.insert(seen.name().to_owned()) {
                let (api, permits) = (client.clone(), permits.clone());
                calls.spawn(async move {
                    let _permit = permits.acquire().await;
                    let outcome =
                        if is_verdict { let_go(&api, seen.name()).await } else { hold(&api, seen.name()).await };
                    outcome.inspect_err(|error| eprintln!("the floor failed on {}: {error}", seen.name())).is_ok()
                });
            }
        };
        Ok(Self { _watch: follow(&api, if is_verdict { Kind::GARDENER_MACHINE } else { Kind::NODE }, answer).await? })
    }
}

/// It has the controller's identity, so that the API server does the same checks for both.
async fn client(world: &World) -> Result<Api> {
    let plane = world.control_plane();
    let mut config = plane.client_config(None)?;
    config.auth_info.token = Some(plane.token(world.namespace(), SERVICE_ACCOUNT).await?.into());
    Ok(Api::new(config).in_namespace(world.namespace()))
}

/// How long it takes to list what the controller lists before it is ready.
pub(super) async fn start_up(world: &World) -> Result<Duration> {
    let api = client(world).await?;
    let kinds =
        [Kind::NODE, Kind::GARDENER_MACHINE, Kind::GARDENER_SET, Kind::GARDENER_DEPLOYMENT, Kind::PRESERVATION_POLICY];
    let started = Instant::now();
    Task::spawn(async move { try_join_all(kinds.map(|kind| list(&api, kind))).await }).join().await?;
    Ok(started.elapsed())
}

/// Of each page it reads only the way to the next.
async fn list(api: &Api, kind: Kind) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        metadata: Value,
    }
    let mut next = String::new();
    loop {
        let mut body = Vec::new();
        let page = api.stream(&format!("{}?limit=100&continue={next}", api.collection(kind))).await?;
        Box::pin(page).read_to_end(&mut body).await?;
        next = serde_json::from_slice::<Page>(&body)?.metadata.text("/continue").into();
        if next.is_empty() {
            return Ok(());
        }
    }
}

/// Marks these machines, and returns how long it then takes to unmark them all with the calls of an ending.
pub(super) async fn endings(world: &World, names: &[String]) -> Result<Duration> {
    let api = &client(world).await?;
    for_each(names, |name| hold(api, name)).await?;
    let started = Instant::now();
    for_each(names, |name| end(api, name)).await?;
    Ok(started.elapsed())
}

fn marks(label: Option<&str>, record: Option<&str>) -> Value {
    json!({"metadata": {"labels": {"sandbox.test/preserved": label}, "annotations": {RECORD: record}}})
}

async fn hold(api: &Api, name: &str) -> ApiResult {
    let mut marks = marks(Some("true"), Some(&"r".repeat(RECORD_BYTES)));
    api.patch(Kind::GARDENER_MACHINE, name, marks.clone()).await?;
    api.set_node_condition(name, condition("Held", "True", "Requested", Timestamp::now())).await?;
    marks["metadata"]["annotations"][Provider::Gardener.scale_down_annotation()] = "true".into();
    api.patch(Kind::NODE, name, marks).await
}

async fn end(api: &Api, name: &str) -> ApiResult {
    api.get(Kind::NODE, name).await?;
    api.patch(Kind::GARDENER_MACHINE, name, marks(None, Some(&"e".repeat(RECORD_BYTES)))).await?;
    let mut unmarked = marks(None, None);
    unmarked["metadata"]["annotations"][Provider::Gardener.scale_down_annotation()] = Value::Null;
    unmarked["status"] = json!({"conditions": [condition("Held", "False", "Expired", Timestamp::now())]});
    let status = format!("{}/{name}/status", api.collection(Kind::NODE));
    api.send(Method::PATCH, &status, "application/strategic-merge-patch+json", &unmarked).await?;
    api.patch(Kind::GARDENER_MACHINE, name, marks(None, None)).await
}

async fn let_go(api: &Api, name: &str) -> ApiResult {
    api.get(Kind::NODE, name).await?;
    api.annotate(Kind::GARDENER_MACHINE, name, &[(SERVER.verdict, Some("let-go"))]).await
}
