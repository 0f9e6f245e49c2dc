//! A stand-in for an API server that runs in the test's own process, so that time can be paused.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{Router, body::Body, extract::Request, response::Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Api;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub uri: String,
    pub content_type: Option<String>,
    pub body: Value,
    pub at: Instant,
}

/// The calls so far.
#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<Vec<Call>>>);

impl Calls {
    pub fn all(&self) -> Vec<Call> {
        self.0.lock().unwrap().clone()
    }
}

/// A server that answers as `respond` says. With `None` the call hangs.
pub fn serve(respond: impl FnMut(&Call) -> Option<Response> + Send + 'static) -> (Api, Calls) {
    let (respond, calls) = (Arc::new(Mutex::new(respond)), Calls::default());
    let log = calls.clone();
    let router = Router::new().fallback(move |request: Request| async move {
        let (head, body) = request.into_parts();
        let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
        let content_type = head.headers.get("content-type").map(|value| value.to_str().unwrap().into());
        let call =
            Call { method: head.method.to_string(), uri: head.uri.to_string(), content_type, body, at: Instant::now() };
        let response = respond.lock().unwrap()(&call);
        log.0.lock().unwrap().push(call);
        match response {
            Some(response) => response,
            None => std::future::pending().await,
        }
    });
    (kube::Client::new(router, "default").into(), calls)
}

/// A server that gives these answers in order, and then hangs.
pub fn script(responses: impl IntoIterator<Item = Response>) -> (Api, Calls) {
    let mut responses = Vec::from_iter(responses).into_iter();
    serve(move |_| responses.next())
}

pub fn response(code: u16, body: &(impl ToString + ?Sized)) -> Response {
    Response::builder().status(code).body(body.to_string().into()).unwrap()
}

/// A body that arrives in these pieces.
pub fn in_pieces(pieces: &[&str]) -> Response {
    let pieces: Vec<_> = pieces.iter().map(|piece| Ok::<_, Infallible>((*piece).to_owned())).collect();
    Response::new(Body::from_stream(futures::stream::iter(pieces)))
}

/// What an API server says of an object that does not exist.
pub fn not_found(name: &str) -> Response {
    response(404, &json!({"kind": "Status", "reason": "NotFound", "details": {"name": name}}))
}
