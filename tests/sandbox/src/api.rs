//! A small client that speaks JSON to one API server as one identity.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use http::{Method, Request};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::background::{RUNTIME, Task};
use crate::kind::{self, Kind};
use crate::wait::{TIMEOUT, poll};
use crate::{Identity, Object};

const JSON: &str = "application/json";
const MERGE: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

/// A request that did not succeed. The code is 0 if no answer came.
#[derive(Clone, Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

pub type ApiResult<T = Value> = Result<T, ApiError>;

impl ApiError {
    /// Whether an admission policy refused the request.
    pub fn is_refusal(&self) -> bool {
        self.message.contains("ValidatingAdmissionPolicy")
    }

    fn unanswered(cause: impl fmt::Display) -> Self {
        Self { code: 0, message: cause.to_string() }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for ApiError {}

/// Cheap to clone, and usable from any runtime.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    namespace: String,
    identity: Option<Identity>,
}

impl Api {
    pub(crate) fn new(config: kube::Config) -> Self {
        let _runtime = RUNTIME.enter();
        let client = kube::Client::try_from(config).expect("a client for the sandbox's own configuration");
        Self { client, namespace: "default".into(), identity: None }
    }

    #[must_use]
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    #[must_use]
    pub fn acting_as(&self, identity: &Identity) -> Self {
        Self { identity: Some(identity.clone()), ..self.clone() }
    }

    pub async fn get(&self, kind: Kind, name: &str) -> ApiResult<Option<Value>> {
        match self.read(&self.path(kind, name)).await {
            Err(error) if error.code == 404 => Ok(None),
            other => other.map(Some),
        }
    }

    /// Lists objects. `query` is empty or, for example, `labelSelector=a=b`.
    pub async fn list(&self, kind: Kind, query: &str) -> ApiResult<Vec<Value>> {
        match self.read(&format!("{}?{query}", self.collection(kind))).await?["items"].take() {
            Value::Array(items) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    /// Creates an object; its `apiVersion` and `kind` are filled in.
    pub async fn create(&self, kind: Kind, object: Value) -> ApiResult {
        self.send(Method::POST, &self.collection(kind), JSON, &typed(kind, object)).await
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, kind: Kind, name: &str, patch: Value) -> ApiResult {
        self.send(Method::PATCH, &self.path(kind, name), MERGE, &patch).await
    }

    /// Sends a JSON merge patch to the status subresource.
    pub async fn patch_status(&self, kind: Kind, name: &str, patch: Value) -> ApiResult {
        self.send(Method::PATCH, &format!("{}/status", self.path(kind, name)), MERGE, &patch).await
    }

    /// Sets annotations, and removes those whose value is `None`.
    pub async fn annotate(&self, kind: Kind, name: &str, annotations: &[(&str, Option<&str>)]) -> ApiResult {
        let annotations: Value = annotations.iter().copied().collect();
        self.patch(kind, name, json!({"metadata": {"annotations": annotations}})).await
    }

    /// Adds or replaces one condition of a Node, and leaves the others.
    pub async fn set_node_condition(&self, node: &str, condition: Value) -> ApiResult {
        let (path, body) = (self.path(Kind::NODE, node) + "/status", json!({"status": {"conditions": [condition]}}));
        self.send(Method::PATCH, &path, "application/strategic-merge-patch+json", &body).await
    }

    pub async fn delete(&self, kind: Kind, name: &str) -> ApiResult {
        self.delete_with(kind, name, json!({})).await
    }

    /// Deletes with `DeleteOptions`, such as `{"dryRun": ["All"]}`.
    pub async fn delete_with(&self, kind: Kind, name: &str, options: Value) -> ApiResult {
        self.send(Method::DELETE, &self.path(kind, name), JSON, &options).await
    }

    pub async fn evict(&self, pod: &str) -> ApiResult {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.send(Method::POST, &format!("{}/eviction", self.path(Kind::POD, pod)), JSON, &eviction).await
    }

    /// Applies one object on the server, taking over fields that others own.
    pub async fn apply(&self, kind: Kind, object: Value) -> ApiResult {
        self.apply_at(&self.path(kind, object.name()), &typed(kind, object)).await
    }

    /// Applies each document of any kind in turn, and waits until a CRD among them is served.
    pub async fn apply_yaml(&self, yaml: &str) -> ApiResult<Vec<Value>> {
        let documents: Vec<Value> = serde_saphyr::from_str_multiple(yaml).map_err(ApiError::unanswered)?;
        self.apply_all(&documents).await
    }

    pub(crate) async fn apply_all(&self, documents: &[Value]) -> ApiResult<Vec<Value>> {
        let mut applied = Vec::new();
        for document in documents.iter().filter(|document| !document.is_null()) {
            applied.push(self.apply_at(&self.path_of(document).await?, document).await?);
            if document["kind"] == Kind::CRD.name {
                self.until_served(document).await?;
            }
        }
        Ok(applied)
    }

    /// Deletes an object of any kind.
    pub async fn delete_object(&self, object: &Value) -> ApiResult {
        self.send(Method::DELETE, &self.path_of(object).await?, JSON, &json!({})).await
    }

    pub async fn read(&self, path: &str) -> ApiResult {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    /// Sends any request. An answer that is not JSON comes back as a string, and `managedFields` comes back empty.
    pub async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> ApiResult {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = self.request(method, path).header("content-type", content_type).body(body.into());
        let (client, request) = (self.client.clone(), request.map_err(ApiError::unanswered)?);
        let exchange = Task::spawn(async move {
            let response = client.send(request).await.map_err(ApiError::unanswered)?;
            let status = response.status();
            let bytes = response.into_body().collect().await.map_err(ApiError::unanswered)?.to_bytes();
            let text = String::from_utf8_lossy(&bytes);
            let answer = parse_without_managed_fields(&text).unwrap_or_else(|_| text.into());
            if status.is_success() {
                return Ok(answer);
            }
            let message = answer["message"].as_str().map_or_else(|| answer.to_string(), str::to_owned);
            Err(ApiError { code: status.as_u16(), message })
        });
        exchange.join().await
    }

    /// Opens a watch. Only for use on the background runtime.
    pub(crate) async fn stream(&self, path: &str) -> ApiResult<impl futures::AsyncBufRead + use<>> {
        let request = self.request(Method::GET, path).body(Vec::new()).map_err(ApiError::unanswered)?;
        self.client.request_stream(request).await.map_err(ApiError::unanswered)
    }

    pub(crate) fn collection(&self, kind: Kind) -> String {
        kind.collection(&self.namespace)
    }

    pub(crate) async fn until_served(&self, crd: &Value) -> ApiResult<()> {
        let api_version = format!("{}/{}", crd.text("/spec/group"), crd.text("/spec/versions/0/name"));
        let served = poll(TIMEOUT, async || self.discover(&api_version, crd.text("/spec/names/kind")).await.is_ok());
        served.await.ok_or_else(|| ApiError::unanswered(format!("{} is not served", crd.name())))
    }

    fn request(&self, method: Method, path: &str) -> http::request::Builder {
        let request = Request::builder().method(method).uri(path).header("user-agent", self.field_manager());
        let Some(identity) = &self.identity else { return request };
        let request = request.header("impersonate-user", &identity.user);
        identity.groups.iter().fold(request, |request, group| request.header("impersonate-group", group))
    }

    fn field_manager(&self) -> &str {
        self.identity.as_ref().and_then(|identity| identity.user.rsplit(':').next()).unwrap_or("sandbox")
    }

    fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", self.collection(kind))
    }

    async fn apply_at(&self, path: &str, object: &Value) -> ApiResult {
        self.send(Method::PATCH, &format!("{path}?force=true&fieldManager={}", self.field_manager()), APPLY, object)
            .await
    }

    async fn path_of(&self, object: &Value) -> ApiResult<String> {
        // A kind has the same plural and scope on every API server.
        static DISCOVERED: Mutex<BTreeMap<String, Value>> = Mutex::new(BTreeMap::new());
        let (api_version, kind) = (object.text("/apiVersion"), object.text("/kind"));
        let key = format!("{api_version}/{kind}");
        let known = DISCOVERED.lock().unwrap().get(&key).cloned();
        let resource = if let Some(resource) = known { resource } else { self.discover(api_version, kind).await? };
        DISCOVERED.lock().unwrap().insert(key, resource.clone());
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        let namespace = (resource["namespaced"] == true).then_some(namespace);
        Ok(format!("{}/{}", kind::collection(api_version, namespace, resource.text("/name")), object.name()))
    }

    async fn discover(&self, api_version: &str, kind: &str) -> ApiResult {
        let group = self.read(&kind::group_path(api_version)).await?;
        let mut resources = group.items("/resources").iter();
        let found = resources.find(|resource| resource["kind"] == kind && !resource.text("/name").contains('/'));
        found.cloned().ok_or_else(|| ApiError { code: 404, message: format!("{api_version} has no kind {kind}") })
    }
}

fn typed(kind: Kind, mut object: Value) -> Value {
    object["apiVersion"] = kind.api_version.into();
    object["kind"] = kind.name.into();
    object
}

/// `managedFields` is half of a typical object, and nothing here reads it. Parsing is slow in a debug build.
pub(crate) fn parse_without_managed_fields(text: &str) -> serde_json::Result<Value> {
    const START: &str = r#""managedFields":["#;
    let (mut kept, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, fields)) = rest.split_once(START) {
        kept.extend([before, START]);
        rest = &fields[fields.find(']').unwrap_or_default()..];
    }
    kept.push_str(rest);
    // The name of a field may have a bracket in it.
    serde_json::from_str(&kept).or_else(|_| serde_json::from_str(text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::parse_without_managed_fields;

    #[test]
    fn managed_fields_are_left_out_and_nothing_else_is() {
        let object =
            |fields| json!({"annotations": {"a": r#"{"managedFields":[1]}"#}, "managedFields": fields, "z": [1]});
        let parsed = |value: serde_json::Value| parse_without_managed_fields(&value.to_string()).unwrap();
        let list = json!([object(json!([{"f:a": {}}])), object(json!([{"f:b": {}}]))]);
        assert_eq!(parsed(list), json!([object(json!([])), object(json!([]))]));
        assert_eq!(parsed(object(json!([{"f:a[0]": {}}]))), object(json!([{"f:a[0]": {}}])));
    }
}
