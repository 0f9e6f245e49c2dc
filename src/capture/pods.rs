//! What the API server knows of a node's pods: their specs and their Events, both redacted.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{
    Archive,
    redact::{self, Secrets},
};
use crate::{
    api::{Api, Error, Paging, Resource},
    case::Pod,
};

/// Far more than a kubelet runs, but finished pods can pile up.
const MOST_PODS: usize = 1000;
const MOST_EVENTS: usize = 1000;
const PARALLEL: usize = 4;
/// A pod with many containers is large, and several nodes are read at once.
const PAGING: Paging = Paging::Of(32);

#[derive(Default)]
pub struct Pods {
    pub all: Vec<Pod>,
    /// By the pod's UID.
    secrets: BTreeMap<String, Secrets>,
}

impl Pods {
    /// Lists a node's pods, and adds each one's spec to the archive under this name. What came before an error stays.
    pub async fn list(&mut self, api: &Api, node: &str, file: &str, archive: &mut Archive) -> Result<(), Error> {
        let mut left_out = 0;
        let take = |text: &str| match Pod::read(text).zip(serde_json::from_str(text).ok()) {
            Some((pod, object)) if self.all.len() < MOST_PODS => {
                let (spec, secrets) = redact::pod(object);
                archive.add_json(&["pods", &pod.namespace, &pod.name, file], &spec);
                self.secrets.insert(pod.uid.clone(), secrets);
                self.all.push(pod);
            }
            _ => left_out += 1,
        };
        api.list_as(&Resource::pods_on(node), PAGING, take).await?;
        if left_out > 0 {
            archive.lacks(&["pods"], format!("{left_out} more than the first {MOST_PODS}"));
        }
        Ok(())
    }

    /// Adds the Events of these pods and of the `gone` ones, in files with this ending. It takes one list for each
    /// namespace, since the API server reads all of a namespace's Events whatever is asked for.
    pub async fn add_events(&self, api: &Api, gone: &[&Pod], ending: &str, archive: &mut Archive) {
        let all = || self.all.iter().chain(gone.iter().copied());
        let uids: BTreeSet<&str> = all().map(|pod| pod.uid.as_str()).collect();
        let namespaces: BTreeSet<String> = all().map(|pod| pod.namespace.clone()).collect();
        let redact = |event: Value| {
            let uid = uids.get(event["involvedObject"]["uid"].as_str()?)?;
            Some(redact::pod_event(event, self.secrets.get(*uid)))
        };
        let of_namespace = |namespace: String| {
            let events = Resource::EVENTS.within(&namespace).with_fields("involvedObject.kind=Pod");
            events_in(api, events, format!("pods-{namespace}.{ending}"), &redact)
        };
        let mut parts = stream::iter(namespaces).map(of_namespace).buffered(PARALLEL);
        while let Some(part) = parts.next().await {
            archive.absorb(part);
        }
    }
}

/// The latest Events that `redact` returns, as one file in the folder `events`.
pub async fn events_in(
    api: &Api,
    events: Resource,
    file: String,
    redact: &(impl Fn(Value) -> Option<Value> + Sync),
) -> Archive {
    let (mut archive, mut kept, mut left_out) = (Archive::default(), VecDeque::new(), 0);
    let listing = api.list(&events, |text| {
        kept.extend(serde_json::from_str(text).ok().and_then(redact));
        if kept.len() > MOST_EVENTS {
            kept.pop_front();
            left_out += 1;
        }
    });
    let (listed, path) = (listing.await, ["events", file.as_str()]);
    if listed.is_ok() || !kept.is_empty() {
        archive.add_json(&path, &kept);
    }
    let too_many = (left_out > 0).then(|| format!("{left_out} more than the last {MOST_EVENTS}"));
    if let Some(why) = listed.err().map(|error| error.to_string()).or(too_many) {
        archive.lacks(&path, why);
    }
    archive
}
