//! The connection. Each call has a time limit, none is retried here, and no write passes a closed gate.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;

use super::{Access, Error, ServerClock, credentials::Credentials, error::is_word_of_absence};

/// The name under which the API server files our writes.
pub const FIELD_MANAGER: &str = "machine-preserver";

const LONGEST_REFUSAL: usize = 4 << 20;

/// Is told of each call: its verb, the HTTP status if there was an answer, and how long it took.
pub type Observer = Arc<dyn Fn(&str, Option<u16>, Duration) + Send + Sync>;

#[derive(Clone)]
pub struct Api {
    credentials: Arc<Credentials>,
    observer: Option<Observer>,
    clock: ServerClock,
    pub(super) is_dry_run: bool,
    gate: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl Api {
    pub async fn connect(access: Access) -> anyhow::Result<Self> {
        Ok(Self::signed_with(Credentials::load(access).await?))
    }

    /// Finds a cluster as kubectl does: in the given file, in `KUBECONFIG`, in `~/.kube/config`, or from inside a pod.
    pub async fn from_kubeconfig(path: Option<&Path>) -> anyhow::Result<Self> {
        Self::connect(Access { kubeconfig: path.map(Into::into), ..Access::default() }).await
    }

    fn signed_with(credentials: Credentials) -> Self {
        let (observer, clock, is_dry_run, gate) = Default::default();
        Self { credentials: Arc::new(credentials), observer, clock, is_dry_run, gate }
    }

    pub fn address(&self) -> &str {
        &self.credentials.address
    }

    /// Such as "the cluster prod at URL".
    pub fn name(&self) -> &str {
        &self.credentials.name
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        &self.credentials.namespace
    }

    pub fn clock(&self) -> &ServerClock {
        &self.clock
    }

    pub fn observed(&self, observer: Observer) -> Self {
        Self { observer: Some(observer), ..self.clone() }
    }

    /// The same connection, which writes only while `open` says so.
    pub fn gated(&self, open: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { gate: Some(Arc::new(open)), ..self.clone() }
    }

    /// The same connection, whose creations and patches are checked by the server and not stored.
    pub fn dry_run(&self) -> Self {
        Self { is_dry_run: true, ..self.clone() }
    }

    /// For a library that makes calls of its own, which are neither gated nor observed.
    pub async fn client(&self) -> kube::Client {
        self.credentials.client().await
    }

    pub(super) async fn call(&self, request: Request<Vec<u8>>) -> Result<String, Error> {
        let response = self.open(request, self.credentials.time_limit()).await?;
        text(read(self.credentials.time_limit(), response, usize::MAX).await?)
    }

    pub(super) async fn call_for_at_most(&self, request: Request<Vec<u8>>, bytes: usize) -> Result<String, Error> {
        text(self.fetch(request, self.credentials.time_limit(), bytes).await?)
    }

    /// Sends any request, and returns when the answer begins. The caller reads its body, and bounds that.
    pub async fn open(&self, request: Request<Vec<u8>>, time_limit: Duration) -> Result<Response<Body>, Error> {
        let method = request.method().clone();
        if method != Method::GET && self.gate.as_ref().is_some_and(|open| !open()) {
            return Err(Error::NotLeader);
        }
        self.send_within(method.as_str(), request, time_limit).await
    }

    /// An answer that may be large, such as a pod's, and may have at most so many bytes.
    pub async fn fetch(
        &self,
        mut request: Request<Vec<u8>>,
        time_limit: Duration,
        most: usize,
    ) -> Result<Vec<u8>, Error> {
        // A connection's buffer grows with the answer and never shrinks, and a watch that reused it would keep it.
        request.headers_mut().insert(header::CONNECTION, header::HeaderValue::from_static("close"));
        read(time_limit, self.open(request, time_limit).await?, most).await
    }

    pub(super) async fn send(&self, verb: &str, request: Request<Vec<u8>>) -> Result<Response<Body>, Error> {
        self.send_within(verb, request, self.credentials.time_limit()).await
    }

    async fn send_within(
        &self,
        verb: &str,
        request: Request<Vec<u8>>,
        time_limit: Duration,
    ) -> Result<Response<Body>, Error> {
        let (path, started) = (request.uri().path().to_owned(), Instant::now());
        let client = self.credentials.client().await;
        let outcome = in_time(time_limit, client.send(request.map(Body::from))).await;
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
        let body = read(time_limit, response, LONGEST_REFUSAL).await.unwrap_or_default();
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

fn text(bytes: Vec<u8>) -> Result<String, Error> {
    String::from_utf8(bytes).map_err(|error| Error::Malformed(error.to_string()))
}

async fn read(time_limit: Duration, response: Response<Body>, most: usize) -> Result<Vec<u8>, Error> {
    let (mut body, mut bytes) = (response.into_body(), Vec::new());
    while let Some(frame) = in_time(time_limit, async { body.frame().await.transpose() }).await? {
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        if bytes.len() > most {
            return Err(Error::Malformed(format!("it is longer than {most} bytes")));
        }
    }
    Ok(bytes)
}

async fn in_time<T>(time_limit: Duration, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    match tokio::time::timeout(time_limit, call).await {
        Ok(outcome) => outcome.map_err(|error| Error::unreachable(&error)),
        Err(_) => Err(Error::Unreachable(format!("no answer within {} s", time_limit.as_secs_f64()))),
    }
}
