//! Single calls: each has a time limit, none is retried here, and no write passes a closed gate.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Access, Error, Meta, Resource, ServerClock, Version, credentials::Credentials, error::is_word_of_absence};

/// The name under which the API server files our writes.
pub const FIELD_MANAGER: &str = "machine-preserver";
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// Nodes are large, and a page is held in memory whole.
const PAGE: &str = "100";

/// Is told of each call: its verb, the HTTP status if there was an answer, and how long it took.
pub type Observer = Arc<dyn Fn(&str, Option<u16>, Duration) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchKind {
    /// Lists are replaced whole.
    Merge,
    /// Lists are merged by key. Only built-in kinds take this.
    Strategic,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMeta {
    resource_version: Version,
    r#continue: Option<String>,
}

/// A connection to one API server.
#[derive(Clone)]
pub struct Api {
    credentials: Arc<Credentials>,
    observer: Option<Observer>,
    clock: ServerClock,
    is_dry_run: bool,
    lists_metadata: bool,
    gate: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

/// Finds a cluster as kubectl does: in the given file, in `KUBECONFIG`, in `~/.kube/config`, or from inside a pod.
pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Api> {
    Api::connect(Access {
        kubeconfig: kubeconfig.map(Into::into),
        context: context.map(Into::into),
        ..Access::default()
    })
    .await
}

impl Api {
    pub async fn connect(access: Access) -> anyhow::Result<Self> {
        Ok(Self::signed_with(Credentials::load(access).await?))
    }

    fn signed_with(credentials: Credentials) -> Self {
        Self {
            credentials: Arc::new(credentials),
            observer: None,
            clock: ServerClock::default(),
            is_dry_run: false,
            lists_metadata: false,
            gate: None,
        }
    }

    pub fn address(&self) -> &str {
        &self.credentials.address
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        &self.credentials.namespace
    }

    pub fn clock(&self) -> &ServerClock {
        &self.clock
    }

    /// The same connection, with its calls reported.
    pub fn observed(&self, observer: Observer) -> Self {
        Self { observer: Some(observer), ..self.clone() }
    }

    /// The same connection, which writes only while `open` says so.
    pub fn gated(&self, open: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { gate: Some(Arc::new(open)), ..self.clone() }
    }

    /// The same connection, whose patches are checked by the server and not stored.
    pub fn dry_run(&self) -> Self {
        Self { is_dry_run: true, ..self.clone() }
    }

    /// The same connection for a watch that needs only the objects' metadata, and is sent nothing else.
    pub fn metadata_only(&self) -> Self {
        Self { lists_metadata: true, ..self.clone() }
    }

    /// Reads one object. Whatever else comes back in its place, as from a proxy, is an error.
    pub async fn get_object(&self, resource: &Resource, name: &str) -> Result<Option<String>, Error> {
        let text = self.get(&resource.path_of(name)).await?;
        match text.as_deref().map(Meta::of).transpose()? {
            Some(meta) if *meta.name != *name => {
                Err(Error::Malformed(format!("it is not the {} {name}", resource.kind)))
            }
            _ => Ok(text),
        }
    }

    /// Reads what is at `path`, or `None` if the API server says that nothing is.
    pub async fn get(&self, path: &str) -> Result<Option<String>, Error> {
        match self.call(Method::GET, path, "", None).await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    /// Hands every object of a collection to `each`, a page at a time, and returns the version of the list.
    pub async fn list(&self, resource: &Resource, mut each: impl FnMut(&str)) -> Result<Version, Error> {
        let mut next = None;
        loop {
            let path = resource.query(&[("limit", Some(PAGE)), ("continue", next.as_deref())]);
            let text = self.call(Method::GET, &path, "", None).await?;
            let page: Page = serde_json::from_str(&text)?;
            page.items.into_iter().flatten().for_each(|item| each(item.get()));
            next = page.metadata.r#continue.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// The version that a list of this collection would have now.
    pub(super) async fn latest_version(&self, resource: &Resource) -> Result<Version, Error> {
        let text = self.call(Method::GET, &resource.query(&[("limit", Some("1"))]), "", None).await?;
        Ok(serde_json::from_str::<Page>(&text)?.metadata.resource_version)
    }

    /// Creates an object at `path`, and returns it as stored. A `dry_run` stores nothing.
    pub async fn create(&self, path: &str, object: &Value, dry_run: bool) -> Result<String, Error> {
        let path = format!("{path}?fieldManager={FIELD_MANAGER}{}", if dry_run { "&dryRun=All" } else { "" });
        self.call(Method::POST, &path, "application/json", Some(object)).await
    }

    /// Patches the object at `path` if it still has this version, and returns it as stored.
    pub async fn patch(
        &self,
        path: &str,
        kind: PatchKind,
        version: &Version,
        mut body: Value,
    ) -> Result<String, Error> {
        body["metadata"]["resourceVersion"] = version.as_str().into();
        let content_type = match kind {
            PatchKind::Merge => "application/merge-patch+json",
            PatchKind::Strategic => "application/strategic-merge-patch+json",
        };
        let path = format!("{path}?{}", self.write_query());
        self.call(Method::PATCH, &path, content_type, Some(&body)).await
    }

    /// Creates or changes an object by a server-side apply, and returns it as stored.
    pub async fn apply(&self, resource: &Resource, name: &str, object: &Value) -> Result<String, Error> {
        let path = format!("{}?{}&force=true", resource.path_of(name), self.write_query());
        self.call(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).await
    }

    /// Replaces an object that names its version, or creates one that does not. An unknown field is an error.
    pub async fn store_strictly(&self, resource: &Resource, name: &str, object: &Value) -> Result<String, Error> {
        let is_new = object["metadata"]["resourceVersion"].is_null();
        let (method, path) =
            if is_new { (Method::POST, resource.path()) } else { (Method::PUT, resource.path_of(name)) };
        let path = format!("{path}?{}&fieldValidation=Strict", self.write_query());
        self.call(method, &path, "application/json", Some(object)).await
    }

    fn write_query(&self) -> String {
        format!("fieldManager={FIELD_MANAGER}{}", if self.is_dry_run { "&dryRun=All" } else { "" })
    }

    /// Deletes the object at `path` if it has this UID, with further `DeleteOptions`.
    pub async fn delete(&self, path: &str, uid: &str, mut options: Value) -> Result<String, Error> {
        options["preconditions"]["uid"] = uid.into();
        self.call(Method::DELETE, path, "application/json", Some(&options)).await
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<String, Error> {
        if method != Method::GET && self.gate.as_ref().is_some_and(|open| !open()) {
            return Err(Error::NotLeader);
        }
        let mut request = Request::builder().method(&method).uri(path);
        if body.is_some() {
            request = request.header(header::CONTENT_TYPE, content_type);
        }
        let response = self.send(method.as_str(), request, body.map(Value::to_string).unwrap_or_default()).await?;
        String::from_utf8(read(self.credentials.patience(), response).await?)
            .map_err(|error| Error::Malformed(error.to_string()))
    }

    /// Starts a watch, and returns its stream of lines.
    pub(super) async fn stream(&self, path: &str) -> Result<Body, Error> {
        Ok(self.send("WATCH", Request::get(path), String::new()).await?.into_body())
    }

    pub(super) async fn send(
        &self,
        verb: &str,
        request: http::request::Builder,
        body: String,
    ) -> Result<Response<Body>, Error> {
        let request = if self.lists_metadata {
            let kind = if verb == "WATCH" { "PartialObjectMetadata" } else { "PartialObjectMetadataList" };
            request.header(header::ACCEPT, format!("application/json;as={kind};g=meta.k8s.io;v=v1"))
        } else {
            request
        };
        let request = request.body(Body::from(body.into_bytes())).map_err(|error| Error::unreachable(&error))?;
        let (path, started) = (request.uri().path().to_owned(), Instant::now());
        let client = self.credentials.client().await;
        let outcome = in_time(self.credentials.patience(), client.send(request)).await;
        if let Some(observer) = &self.observer {
            observer(verb, outcome.as_ref().ok().map(|response| response.status().as_u16()), started.elapsed());
        }
        let response = outcome?;
        let (date, took) = (response.headers().get(header::DATE).cloned(), started.elapsed());
        let set_clock = || date.iter().for_each(|date| self.clock.observe(date.as_bytes(), took));
        if response.status().is_success() {
            set_clock();
            return Ok(response);
        }
        let seconds = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let code = response.status().as_u16();
        if code == 401 {
            self.credentials.were_rejected();
        }
        let body = read(self.credentials.patience(), response).await.unwrap_or_default();
        let error = Error::refused(code, &body, seconds.map(|seconds: u64| Duration::from_secs(seconds.min(60))));
        if !error.is_not_found() {
            return Err(error);
        }
        if !is_word_of_absence(&path, &body) {
            return Err(Error::Unreachable(format!("{error}, which is not the API server's word on {path}")));
        }
        set_clock();
        Err(error)
    }
}

#[cfg(test)]
impl From<kube::Client> for Api {
    fn from(client: kube::Client) -> Self {
        Self::signed_with(Credentials::fixed(client))
    }
}

async fn read(patience: Duration, response: Response<Body>) -> Result<Vec<u8>, Error> {
    let (mut body, mut bytes) = (response.into_body(), Vec::new());
    while let Some(frame) = in_time(patience, async { body.frame().await.transpose() }).await? {
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    Ok(bytes)
}

async fn in_time<T>(patience: Duration, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    match tokio::time::timeout(patience, call).await {
        Ok(outcome) => outcome.map_err(|error| Error::unreachable(&error)),
        Err(_) => Err(Error::Unreachable(format!("no answer within {} s", patience.as_secs_f64()))),
    }
}
