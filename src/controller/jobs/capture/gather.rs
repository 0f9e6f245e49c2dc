//! Gathers the three objects of a capture's essence. Each takes megabytes until it is packed, so only a few nodes
//! are gathered at once.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Semaphore;

use crate::{
    api::{Api, Error, Paging, Resource},
    capture::{
        Archive, Collector,
        collector::{BYTES_OF_ALL_LOGS, BYTES_OF_EACH_LOG},
        essence::{Essence, capture_name},
        pods::{Pods, events_in},
        protocol::Tails,
        redact,
    },
    case::{Bounds, Pod, logs},
    controller::jobs::workplace::Workplace,
};

/// The nodes whose pods are being read.
static PODS: Semaphore = Semaphore::const_new(4);
const MOST_FAILING: usize = 100;
const BOUNDS: Bounds = Bounds {
    lines: 2000,
    bytes_of_each: BYTES_OF_EACH_LOG,
    bytes_of_all: BYTES_OF_ALL_LOGS,
    silence: Duration::from_secs(3),
    time: Duration::from_secs(20),
};

pub const PODS_PART: &str = "pods";

pub struct Gatherer<'a> {
    pub place: &'a Workplace,
    pub case_file: String,
    pub since: Timestamp,
}

impl Gatherer<'_> {
    fn api(&self) -> &Api {
        &self.place.clusters.target
    }

    /// The pods' specs, and their Events and the Node's. Also returns the failing containers.
    pub async fn pods(&self) -> Result<(Essence, Vec<String>), Error> {
        let (_turn, node) = (PODS.acquire().await, &self.place.node);
        let (mut pods, mut archive) = (Pods::default(), Archive::default());
        pods.list(self.api(), node, "spec.kept.json", &mut archive).await?;
        pods.add_events(self.api(), &[], "kept.json", &mut archive).await;
        let of_node =
            Resource::NODES.events().with_fields(&format!("involvedObject.kind=Node,involvedObject.name={node}"));
        archive.absorb(events_in(self.api(), of_node, "node.kept.json".into(), &|it| Some(redact::object(it))).await);

        let mut failing = Vec::new();
        for pod in pods.all {
            let containers = pod.containers.iter().filter(|container| container.is_failing());
            failing.extend(containers.map(|container| format!("{}_{}/{}", pod.namespace, pod.name, container.name)));
            failing.truncate(MOST_FAILING);
        }
        Ok((Essence::pack(&self.case_file, self.since, PODS_PART, archive).await?, failing))
    }

    pub async fn node(&self, collector: &Collector, failing: &[String]) -> Result<Essence, Error> {
        let with_containers = self.place.homes.options.switches.keep_logs;
        let tails = Tails { capture: capture_name(self.since), with_containers, failing: failing.into() };
        Essence::pack(&self.case_file, self.since, "node", collector.tails(&tails).await?).await
    }

    /// Also says whether the kubelet has served any.
    pub async fn logs(&self) -> Result<(Essence, bool), Error> {
        let (mut pods, mut archive) = (Vec::new(), Archive::default());
        let on_node = Resource::pods_on(&self.place.node);
        self.api().list_as(&on_node, Paging::Of(32), |text| pods.extend(Pod::read(text))).await?;
        archive.add_logs(logs::fetch(self.api(), &pods, BOUNDS, |_, _| {}).await, "kept.log");
        let has_any = archive.files().next().is_some();
        Ok((Essence::pack(&self.case_file, self.since, "logs", archive).await?, has_any))
    }
}
