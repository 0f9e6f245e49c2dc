//! A proxy on loopback that puts faults between the controller and an API server.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, bail};
use axum::body::Body;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::ControlPlane;
use crate::background::{RUNTIME, Task};
use crate::wait::{TIMEOUT, poll};

/// What happens to a request in place of the usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This status code, such as 409 or 500, and the server sees nothing.
    Status(u16),
    /// This status code and body, as from a load balancer or a login page, and the server sees nothing.
    Foreign(u16, &'static str),
    /// What follows `/proxy` in its path goes to this port on loopback, as the API server would send it to a pod.
    Forward(u16),
    /// 429 with `Retry-After` of so many seconds.
    Throttle(u32),
    /// No answer until [`Proxy::heal`], and the server sees nothing.
    Hang,
    /// Held back until [`Proxy::heal`], and then passed on.
    Delay,
    /// The server acts on it, and the connection closes in place of the reply.
    LoseReply,
    /// A watch that ends at once with 410 Gone. Open watches are reached with [`Proxy::drop_connections`].
    Gone,
}

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub method: Method,
    /// The path and query.
    pub uri: String,
    pub body: Value,
    pub token: String,
    pub received: Instant,
    pub fault: Option<Fault>,
    /// The API server's status code, once it has answered.
    pub code: Option<u16>,
}

impl Exchange {
    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=true") || self.uri.contains("watch=1")
    }

    /// A GET that is no watch.
    pub fn is_read(&self) -> bool {
        self.method == Method::GET && !self.is_watch()
    }

    /// Whether it asks for a whole collection, or a page of it.
    pub fn is_list(&self) -> bool {
        self.uri.contains("limit=")
    }

    /// Whether it asks to store something. Dry runs and access reviews store nothing.
    pub fn is_write(&self) -> bool {
        let dry_run = self.uri.contains("dryRun=") || self.body["dryRun"].is_array();
        self.method != Method::GET && !dry_run && !self.path().ends_with("reviews")
    }

    /// Whether it is a write to a Node, a Pod or an object of the pool manager.
    pub fn is_write_to_pool(&self) -> bool {
        let bookkeeping = ["events", "leases", "configmaps", "preservationpolicies"];
        self.is_write() && !bookkeeping.into_iter().any(|resource| self.concerns(resource))
    }

    pub fn succeeded(&self) -> bool {
        self.code.is_some_and(|code| (200..300).contains(&code))
    }

    /// Whether it is about this resource, given by its plural, or about the object of this name.
    pub fn concerns(&self, resource: &str) -> bool {
        self.path().split('/').any(|segment| segment == resource)
    }

    pub fn path(&self) -> &str {
        self.uri.split('?').next().unwrap_or_default()
    }
}

type Filter = Box<dyn Fn(&Exchange) -> bool + Send>;

struct Rule {
    filter: Filter,
    fault: Fault,
    remaining: usize,
}

/// A fault that has been injected, for [`Proxy::lift`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Injection(usize);

/// Watches that have fallen behind.
enum Lag {
    Stalled,
    /// Events pass up to the first whose object fits, and then the watch stalls again.
    Until(Box<dyn Fn(&Value) -> bool + Send>),
}

#[derive(Default)]
struct State {
    /// By the resource's plural.
    lags: BTreeMap<&'static str, Lag>,
    clock_shift: SignedDuration,
    rules: BTreeMap<Injection, Rule>,
    log: Vec<Exchange>,
    cut_off: bool,
    /// How many more writes to the pool may start before the proxy blocks.
    writes_left: Option<usize>,
    /// Whether the last of those writes has been answered by the server.
    blocked: bool,
}

struct Shared {
    upstream: kube::Client,
    state: Mutex<State>,
    healed: watch::Sender<()>,
    dropped: watch::Sender<()>,
    lag_changed: watch::Sender<()>,
}

/// Speaks plain HTTP, and passes the caller's bearer token on. Give it to [`crate::ControllerSetup::through`].
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
    _server: Task,
}

impl Proxy {
    pub fn start(plane: &ControlPlane) -> Self {
        let _runtime = RUNTIME.enter();
        let config = plane.client_config(None).expect("the API server's certificate");
        let shared = Arc::new(Shared {
            upstream: config.try_into().expect("a client"),
            state: Mutex::default(),
            healed: watch::Sender::new(()),
            dropped: watch::Sender::new(()),
            lag_changed: watch::Sender::new(()),
        });
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a port on loopback");
        listener.set_nonblocking(true).expect("a socket");
        let port = listener.local_addr().expect("an address").port();
        let server = Task::spawn(serve(TcpListener::from_std(listener).expect("a socket"), shared.clone()));
        Self { port, shared, _server: server }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Gives `fault` to every request that passes `filter`, until [`Self::heal`]. The oldest matching rule wins.
    pub fn inject(&self, fault: Fault, filter: impl Fn(&Exchange) -> bool + Send + 'static) -> Injection {
        self.inject_times(usize::MAX, fault, filter)
    }

    /// Gives `fault` to the next `times` requests that pass `filter`.
    pub fn inject_times(
        &self,
        times: usize,
        fault: Fault,
        filter: impl Fn(&Exchange) -> bool + Send + 'static,
    ) -> Injection {
        static INJECTED: AtomicUsize = AtomicUsize::new(0);
        let injection = Injection(INJECTED.fetch_add(1, Ordering::Relaxed));
        self.shared.state().rules.insert(injection, Rule { filter: Box::new(filter), fault, remaining: times });
        injection
    }

    /// Spares later requests one fault, and leaves the others.
    pub fn lift(&self, injection: Injection) {
        self.shared.state().rules.remove(&injection);
    }

    /// Dates every reply so much later, as an API server with another clock would, until [`Self::heal`].
    pub fn shift_clock(&self, shift: SignedDuration) {
        self.shared.state().clock_shift = shift;
    }

    /// Keeps the watches on a resource open and holds back their events, until [`Self::heal`]. Reads stay current.
    pub fn stall_watches(&self, resource: &'static str) {
        self.shared.state().lags.insert(resource, Lag::Stalled);
    }

    /// Lets a stalled watch go on up to the first object that passes `test`, so that it shows a state of the past.
    pub async fn advance_watch(&self, resource: &'static str, test: impl Fn(&Value) -> bool + Send + 'static) {
        self.shared.state().lags.insert(resource, Lag::Until(Box::new(test)));
        self.shared.lag_changed.send_replace(());
        let has_passed = async || matches!(self.shared.state().lags.get(resource), Some(Lag::Stalled));
        assert!(poll(TIMEOUT, has_passed).await.is_some(), "the watch on {resource} brought no such object");
    }

    /// Closes every connection, open watches included.
    pub fn drop_connections(&self) {
        self.shared.dropped.send_replace(());
    }

    /// Closes every connection, and each new one until [`Self::heal`].
    pub fn cut_off(&self) {
        self.shared.state().cut_off = true;
        self.drop_connections();
    }

    /// Lets `writes` more writes to the pool land. The reply to the last, and every later write, hangs until
    /// [`Self::heal`], so that a test can kill the controller at just that point.
    pub fn block_after_writes(&self, writes: usize) {
        let mut state = self.shared.state();
        (state.writes_left, state.blocked) = (Some(writes), writes == 0);
    }

    /// Whether the last write of [`Self::block_after_writes`] has landed.
    pub fn is_blocked(&self) -> bool {
        self.shared.state().blocked
    }

    pub async fn until_blocked(&self) {
        let blocked = poll(TIMEOUT, async || self.is_blocked()).await;
        assert!(blocked.is_some(), "the controller made too few writes: {:#?}", self.writes());
    }

    /// Ends all faults. Requests that hang lose their connection.
    pub fn heal(&self) {
        let mut state = self.shared.state();
        *state = State { log: std::mem::take(&mut state.log), ..State::default() };
        self.shared.healed.send_replace(());
        self.shared.lag_changed.send_replace(());
    }

    /// All requests so far, oldest first.
    pub fn log(&self) -> Vec<Exchange> {
        self.shared.state().log.clone()
    }

    /// The requests in [`Self::log`] that have met a fault.
    pub fn faulted(&self) -> Vec<Exchange> {
        self.shared.state().log.iter().filter(|exchange| exchange.fault.is_some()).cloned().collect()
    }

    /// The writes to the pool in [`Self::log`].
    pub fn writes(&self) -> Vec<Exchange> {
        self.log().into_iter().filter(Exchange::is_write_to_pool).collect()
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let (shared, mut dropped) = (shared.clone(), shared.dropped.subscribe());
        if shared.state().cut_off {
            continue;
        }
        let _ = stream.set_nodelay(true);
        connections.spawn(async move {
            let service = hyper::service::service_fn(|request| shared.answer_with_date(request));
            tokio::select! {
                _ = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service) => {}
                _ = dropped.changed() => {}
            }
        });
    }
}

/// What the proxy has decided about one request.
struct Decision {
    index: usize,
    fault: Option<Fault>,
    is_last_write: bool,
}

impl State {
    fn decide(&mut self, mut exchange: Exchange) -> Decision {
        let mut is_last_write = false;
        if self.writes_left == Some(0) && exchange.is_write() {
            exchange.fault = Some(Fault::Hang);
        } else if let Some(rule) = self.rules.values_mut().find(|rule| rule.remaining > 0 && (rule.filter)(&exchange)) {
            rule.remaining -= 1;
            exchange.fault = Some(rule.fault);
        } else if let Some(left) = self.writes_left.as_mut().filter(|_| exchange.is_write_to_pool()) {
            *left -= 1;
            is_last_write = *left == 0;
        }
        let decision = Decision { index: self.log.len(), fault: exchange.fault, is_last_write };
        self.log.push(exchange);
        decision
    }

    /// Lets one event through, unless its watch is stalled.
    fn pass_event(&mut self, watch: &Exchange, event: &str) -> bool {
        let Some((_, lag)) = self.lags.iter_mut().find(|(resource, _)| watch.concerns(resource)) else { return true };
        let Lag::Until(test) = lag else { return false };
        if serde_json::from_str::<Value>(event).is_ok_and(|event| test(&event["object"])) {
            *lag = Lag::Stalled;
        }
        true
    }
}

impl Shared {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn answer_with_date(self: &Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let mut response = self.answer(request).await?;
        let date =
            DateTimePrinter::new().timestamp_to_rfc9110_string(&(Timestamp::now() + self.state().clock_shift))?;
        response.headers_mut().insert("date", date.try_into()?);
        Ok(response)
    }

    /// An error closes the connection without a reply.
    async fn answer(self: &Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let authorization = head.headers.get("authorization").and_then(|value| value.to_str().ok());
        let mut healed = self.healed.subscribe();
        let decision = self.state().decide(Exchange {
            method: head.method.clone(),
            uri: head.uri.to_string(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
            token: authorization.unwrap_or_default().trim_start_matches("Bearer ").into(),
            received: Instant::now(),
            fault: None,
            code: None,
        });
        match decision.fault {
            Some(Fault::Status(code)) => return reply(Response::builder().status(code), &failure(code)),
            Some(Fault::Foreign(code, body)) => {
                let kind = if body.starts_with('{') { "application/json" } else { "text/plain" };
                return Ok(Response::builder().status(code).header("content-type", kind).body(body.into())?);
            }
            Some(Fault::Throttle(seconds)) => {
                let mut status = failure(429);
                status["details"] = json!({"retryAfterSeconds": seconds});
                return reply(Response::builder().status(429).header("retry-after", seconds), &status);
            }
            Some(Fault::Forward(port)) => return forward(port, Request::from_parts(head, body.into())).await,
            Some(Fault::Gone) => return reply(Response::builder(), &json!({"type": "ERROR", "object": failure(410)})),
            Some(Fault::Hang) => {
                healed.changed().await?;
                bail!("the request hung");
            }
            Some(Fault::Delay) => healed.changed().await?,
            Some(Fault::LoseReply) | None => {}
        }

        head.headers.remove("host");
        let response = self.upstream.send(Request::from_parts(head, body.to_vec().into())).await?;
        self.state().log[decision.index].code = Some(response.status().as_u16());
        if decision.is_last_write {
            self.state().blocked = !healed.has_changed()?;
            healed.changed().await?;
        }
        if decision.is_last_write || decision.fault == Some(Fault::LoseReply) {
            bail!("the reply is lost");
        }
        let exchange = self.state().log[decision.index].clone();
        if exchange.is_watch() && exchange.succeeded() {
            return Ok(response.map(|events| self.relay(exchange, events)));
        }
        Ok(response.map(Body::new))
    }

    /// Passes a watch's events on one by one.
    fn relay(self: &Arc<Self>, watch: Exchange, events: kube::client::Body) -> Body {
        let (shared, watch) = (self.clone(), Arc::new(watch));
        let lines = events.into_data_stream().map_err(std::io::Error::other).into_async_read().lines();
        Body::from_stream(lines.then(move |event| {
            let (shared, watch) = (shared.clone(), watch.clone());
            async move {
                let (event, mut lag_changed) = (event?, shared.lag_changed.subscribe());
                while !shared.state().pass_event(&watch, &event) {
                    lag_changed.changed().await?;
                }
                anyhow::Ok(event + "\n")
            }
        }))
    }
}

async fn forward(port: u16, mut request: Request<Body>) -> Result<Response<Body>> {
    let Ok(stream) = tokio::net::TcpStream::connect(("127.0.0.1", port)).await else {
        return reply(Response::builder().status(503), &failure(503));
    };
    *request.uri_mut() = request.uri().path().split_once("/proxy").unwrap_or_default().1.parse()?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Body::new))
}

fn reply(head: http::response::Builder, body: &Value) -> Result<Response<Body>> {
    Ok(head.header("content-type", "application/json").body(format!("{body}\n").into())?)
}

fn failure(code: u16) -> Value {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "injected fault"})
}
