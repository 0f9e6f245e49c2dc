//! Calls a collector through the API server. It runs on a sick node, so every answer is bounded in size and time.

use std::time::Duration;

use http::{Method, Request};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Archive, KEYS_ANNOTATION,
    protocol::{Keep, Kept, PORT, TICKET_HEADER, Tails, Upload, Uploaded},
    tickets::Key,
};
use crate::{
    api::{Api, Error, Meta},
    base::{printable, truncated},
};

/// A collector answers within 20 s, whatever its disk does.
const TIMEOUT: Duration = Duration::from_secs(23);
const LONGEST_ANSWER: usize = 4 << 20;
/// The kubelet waits long before it tries again after these.
const HOPELESS: [&str; 4] = ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CrashLoopBackOff"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CollectorPod {
    pub name: String,
    pub node: String,
    /// What the names of its keys start with.
    pub keys: String,
    /// Why it does not run, if it does not.
    pub obstacle: Option<String>,
    /// Whether it is of no use to wait for it.
    pub is_hopeless: bool,
}

impl CollectorPod {
    pub fn read(text: &str) -> Option<Self> {
        let (meta, pod) = (Meta::of(text).ok()?, serde_json::from_str::<Value>(text).ok()?);
        // Until a pod is scheduled, only the affinity that its DaemonSet gave it names its node.
        let pinned = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
                      /nodeSelectorTerms/0/matchFields/0/values/0";
        let node = ["/spec/nodeName", pinned].into_iter().find_map(|place| pod.pointer(place)?.as_str())?;
        let (status, state) = (&pod["status"], &pod["status"]["containerStatuses"][0]["state"]);
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let unscheduled = conditions.find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
        let explained = [unscheduled.unwrap_or(&Value::Null), &state["waiting"], &state["terminated"], status];
        let why = explained.into_iter().find(|it| it["reason"].is_string()).map(|it| {
            let [reason, message] = ["reason", "message"].map(|key| it[key].as_str().unwrap_or_default());
            printable(truncated(format!("{reason}: {message}").trim_end_matches(": "), 300))
        });
        let runs = state["running"].is_object() && status["podIP"].is_string();
        let why = why.unwrap_or_else(|| "the kubelet has not started it".into());
        Some(Self {
            obstacle: (!runs).then(|| format!("the collector {} does not run ({why})", meta.name)),
            is_hopeless: HOPELESS.iter().any(|reason| state["waiting"]["reason"] == *reason),
            keys: meta.annotations.get(KEYS_ANNOTATION).unwrap_or_default().into(),
            name: meta.name.to_string(),
            node: node.into(),
        })
    }
}

pub struct Collector {
    api: Api,
    path: String,
    ticket: String,
}

impl Collector {
    pub fn new(api: &Api, namespace: &str, pod: &CollectorPod, key: &Key) -> Self {
        let path = format!("/api/v1/namespaces/{namespace}/pods/{}:{PORT}/proxy", pod.name);
        Self { api: api.clone(), path, ticket: key.ticket(&pod.node) }
    }

    pub async fn keep(&self, keep: &Keep) -> Result<Kept, Error> {
        self.ask("keep", serde_json::to_vec(keep)?).await
    }

    pub async fn clean(&self) -> Result<(), Error> {
        self.ask("clean", Vec::new()).await
    }

    pub async fn tails(&self, tails: &Tails) -> Result<Archive, Error> {
        let mut checked = Archive::default();
        checked.absorb(self.ask("tails", serde_json::to_vec(tails)?).await?);
        Ok(checked)
    }

    /// Gives it what only the API server knows, for the whole archive.
    pub async fn add_pods(&self, capture: &str, packed: Vec<u8>) -> Result<(), Error> {
        self.ask(&format!("pods/{capture}"), packed).await
    }

    pub async fn upload(&self, upload: &Upload) -> Result<Uploaded, Error> {
        self.ask("upload", serde_json::to_vec(upload)?).await
    }

    /// A tar of what it has kept and of the host as it is now. `what` is `logs` or `volumes`, as the key's scope.
    pub async fn download(&self, what: &str) -> Result<kube::client::Body, Error> {
        Ok(self.api.open(self.request(Method::GET, what, Vec::new())?, TIMEOUT).await?.into_body())
    }

    async fn ask<T: DeserializeOwned>(&self, what: &str, body: Vec<u8>) -> Result<T, Error> {
        let answer = self.api.fetch(self.request(Method::POST, what, body)?, TIMEOUT, LONGEST_ANSWER);
        let too_slow = |_| Error::Unreachable(format!("no answer within {} s", TIMEOUT.as_secs()));
        Ok(serde_json::from_slice(&tokio::time::timeout(TIMEOUT, answer).await.map_err(too_slow)??)?)
    }

    fn request(&self, method: Method, what: &str, body: Vec<u8>) -> Result<Request<Vec<u8>>, Error> {
        let request = Request::builder().method(method).uri(format!("{}/{what}", self.path));
        request.header(TICKET_HEADER, &self.ticket).body(body).map_err(|error| Error::Invalid(error.to_string()))
    }
}
