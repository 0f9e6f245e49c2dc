//! The collector's endpoints. [`protocol`](crate::capture::protocol) says what each takes and gives.

use std::{fs, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Path, Request, State},
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::StatusCode;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::Mutex, task::JoinSet, time::timeout};

use super::{
    disk::make_folder,
    host,
    keeper::Keeper,
    pack::{Contents, Plan},
    tails,
    upload::{self, streamed},
};
use crate::capture::{
    Archive,
    archive::MISSING,
    protocol::{Keep, Kept, TICKET_HEADER, Tails, Upload, Uploaded},
    tickets::Scope,
};

/// How long an answer waits for the disk, or for an upload.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A download goes through the API server, so it takes only this much of each container's log.
const BYTES_OF_DOWNLOADED_LOG: u64 = 4 << 20;

struct Server {
    keeper: Arc<Keeper>,
    /// The latest capture of the host by its name, as far as it goes to the cluster. The disk may not have taken it.
    captured: Mutex<Option<(String, Archive)>>,
    /// The upload that runs, by the name of its capture.
    uploading: Mutex<Option<(String, JoinSet<anyhow::Result<Uploaded>>)>>,
}

type Shared = State<Arc<Server>>;
type Answer = Result<Response, (StatusCode, String)>;

pub fn routes(keeper: Arc<Keeper>, node: &str, keys: &std::path::Path) -> Router {
    let needs = |scope: Scope| {
        let (node, key) = (node.to_owned(), keys.join(scope.name()));
        from_fn(move |request: Request, next: Next| {
            let ticket = request.headers().get(TICKET_HEADER).and_then(|it| it.to_str().ok()).unwrap_or_default();
            // The key is read each time, since the controller makes a new one if somebody deletes the old.
            let is_admitted = scope.admits(&fs::read_to_string(&key).unwrap_or_default(), &node, ticket);
            async move {
                if is_admitted {
                    return next.run(request).await;
                }
                (StatusCode::FORBIDDEN, "the collector refuses this ticket").into_response()
            }
        })
    };
    let orders = Router::new()
        .route("/keep", post(keep))
        .route("/clean", post(clean))
        .route("/tails", post(tails))
        .route("/pods/{capture}", post(add_pods))
        .route("/upload", post(upload));
    orders
        .route_layer(needs(Scope::Orders))
        .route("/logs", get(|server| download(server, false)).route_layer(needs(Scope::Logs)))
        .route("/volumes", get(|server| download(server, true)).route_layer(needs(Scope::Volumes)))
        .with_state(Arc::new(Server { keeper, captured: Mutex::default(), uploading: Mutex::default() }))
}

fn failed(why: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, why.to_string())
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, (StatusCode, String)> {
    serde_json::from_slice(body).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
}

fn json(answer: &impl Serialize) -> Answer {
    serde_json::to_vec(answer).map(IntoResponse::into_response).map_err(failed)
}

impl Server {
    /// Works on the disk, which may hang.
    async fn on_disk<T: Send + 'static>(&self, work: impl FnOnce(&Keeper) -> T + Send + 'static) -> Result<T, String> {
        let keeper = self.keeper.clone();
        match timeout(TIMEOUT, tokio::task::spawn_blocking(move || work(&keeper))).await {
            Ok(done) => done.map_err(|error| error.to_string()),
            Err(_) => Err(format!("the node's disk did not answer within {} s", TIMEOUT.as_secs())),
        }
    }

    /// The ends of the host's files. Each name is captured once, so a repeated order leaves the first capture as it is.
    async fn capture(&self, name: &str) -> Archive {
        let mut captured = self.captured.lock().await;
        if let Some((_, ends)) = captured.as_ref().filter(|(latest, _)| latest == name) {
            return ends.clone();
        }
        let (disk, folder) = (&self.keeper.disk, self.keeper.disk.capture_home(name));
        let (host, saving) = (host::capture(disk).await, name.to_owned());
        let ends = tails::of_host(name, &host);
        let saved = self.on_disk(move |_| {
            if folder.join(MISSING).exists() {
                return load(&folder).map(|earlier| Some(tails::of_host(&saving, &earlier)));
            }
            make_folder(&folder)?;
            host.files().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
            fs::write(folder.join(MISSING), host.missing_text()).map(|()| None)
        });
        let earlier = saved.await.ok().and_then(Result::ok).flatten();
        captured.insert((name.into(), earlier.unwrap_or(ends))).1.clone()
    }

    async fn plan(&self, contents: Contents, mut texts: Archive) -> Result<Plan, String> {
        self.on_disk(move |keeper| {
            texts.absorb_missing(&[], &keeper.missing());
            Plan::new(&keeper.disk, contents, texts)
        })
        .await
    }
}

/// A capture of the host that is on the disk.
fn load(folder: &std::path::Path) -> std::io::Result<Archive> {
    let mut archive = Archive::default();
    for entry in fs::read_dir(folder)?.flatten() {
        match (entry.file_name().to_string_lossy().as_ref(), fs::read_to_string(entry.path())) {
            (MISSING, text) => archive.absorb_missing(&[], &text?),
            (name, Ok(text)) => archive.add(&[name], text),
            (_, Err(_)) => {}
        }
    }
    Ok(archive)
}

async fn keep(State(server): Shared, body: Bytes) -> Answer {
    let Keep { follow, capture } = parse(&body)?;
    let capturing = async {
        if let Some(name) = capture {
            server.capture(&name).await;
        }
    };
    let (kept, ()) = tokio::join!(server.on_disk(move |keeper| keeper.keep(follow)), capturing);
    json(&kept.unwrap_or_else(|why| Kept { problem: Some(why), ..Kept::default() }))
}

async fn clean(State(server): Shared) -> Answer {
    *server.uploading.lock().await = None;
    *server.captured.lock().await = None;
    json(&server.on_disk(Keeper::clean).await.map_err(failed)?.map_err(failed)?)
}

async fn tails(State(server): Shared, body: Bytes) -> Answer {
    let asked: Tails = parse(&body)?;
    let mut archive = server.capture(&asked.capture).await;
    if asked.with_containers {
        match server.on_disk(move |keeper| tails::of_containers(&keeper.disk, &asked)).await {
            Ok(logs) => archive.absorb(logs),
            Err(why) => archive.lacks(&["pods", "logs"], why),
        }
    }
    json(&archive)
}

async fn add_pods(State(server): Shared, Path(capture): Path<String>, packed: Bytes) -> Answer {
    let write = move |keeper: &Keeper| fs::write(keeper.disk.capture_home(&capture).join("pods.tar.gz"), packed);
    json(&server.on_disk(write).await.map_err(failed)?.map_err(failed)?)
}

async fn upload(State(server): Shared, body: Bytes) -> Answer {
    let (asked, mut uploading): (Upload, _) = (parse(&body)?, server.uploading.lock().await);
    if uploading.as_ref().is_none_or(|(capture, _)| *capture != asked.capture) {
        let bytes_of_each_log = asked.with_containers.then_some(u64::MAX);
        let contents = Contents { bytes_of_each_log, with_volumes: asked.with_volumes };
        // If the disk did not take the capture of the host, its ends are all that there is.
        let is_saved = server.keeper.disk.capture_home(&asked.capture).join(MISSING).exists();
        let texts = if is_saved { Archive::default() } else { server.capture(&asked.capture).await };
        let plan = server.plan(contents, texts).await.map_err(failed)?;
        uploading.insert((asked.capture.clone(), JoinSet::new())).1.spawn(upload::send(plan, asked));
    }
    let Some((_, task)) = uploading.as_mut() else { return json(&Uploaded::Running) };
    let Ok(Some(done)) = timeout(TIMEOUT, task.join_next()).await else { return json(&Uploaded::Running) };
    *uploading = None;
    json(&done.map_err(failed)?.unwrap_or_else(|error| Uploaded::Failed(format!("{error:#}"))))
}

async fn download(State(server): Shared, with_volumes: bool) -> Answer {
    let (disk, mut now) = (server.keeper.disk.clone(), Archive::default());
    let host = host::capture(&disk).await;
    host.files().for_each(|(name, text)| now.add(&["host", "now", name], text.into()));
    host.missing().iter().for_each(|(name, why)| now.lacks(&["host", "now", name], why));
    drop(host);
    let contents = Contents { bytes_of_each_log: Some(BYTES_OF_DOWNLOADED_LOG), with_volumes };
    let plan = server.plan(contents, now).await.map_err(failed)?;
    let (tar, _) = streamed(move |to| plan.write(to, with_volumes.then_some(&disk)));
    Ok(Body::from_stream(tar).into_response())
}
