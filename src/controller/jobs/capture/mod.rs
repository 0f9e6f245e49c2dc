//! The job that brings the evidence of one failure into its three homes.
//!
//! It works in attempts, each of which does what is left. The first is the one that a drain waits for. The job ends
//! when every home has its part, so a collector that starts hours later still gets to work.

mod gather;
mod upload;

use std::{sync::Mutex, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use tokio::{sync::Semaphore, time::sleep};

use self::gather::Gatherer;
use super::{
    collectors::{Order, Unreached},
    workplace::Workplace,
};
use crate::{
    api::{Error, pauses},
    base::{lock, whole_seconds},
    capture::{
        Collector,
        essence::{Essence, capture_name},
        protocol::{Keep, Kept},
    },
    hold::{Evidence, JobReport, Part},
};

/// How long a drain waits for the first attempt.
const LONGEST_WAIT: Duration = Duration::from_mins(1);
const PAUSES: ExponentialBuilder = pauses(Duration::from_secs(1), Duration::from_mins(2));

/// The nodes whose logs are being fetched or wait to be stored. A turn can wait for a sick node.
static TAILS: Semaphore = Semaphore::const_new(4);

/// One object of the essence.
#[derive(Default)]
enum Progress {
    #[default]
    Wanted,
    Gathered(Essence),
    Stored,
}

#[derive(Default)]
struct Parts {
    pods: Progress,
    /// The ends of the containers' logs as the kubelet serves them, which stand in for the collector's.
    logs: Progress,
    /// Whether it has served any.
    has_served_logs: bool,
    /// The collector's ends of the host's and the containers' logs.
    node: Progress,
    /// The containers whose logs get room first.
    failing: Vec<String>,
}

struct Capture<'a> {
    place: &'a Workplace,
    gatherer: Gatherer<'a>,
    evidence: Mutex<Evidence>,
    /// Whether the hold says already why the node has no collector.
    is_absence_explained: Mutex<bool>,
}

pub async fn run(place: Workplace, since: Timestamp) {
    let Some((case_file, evidence)) = place.evidence(since) else { return };
    let mut parts = Parts::default();
    if evidence.has(&Part::Cluster) {
        // An earlier leader has stored them, before a drain that is over by now.
        (parts.pods, parts.logs) = (Progress::Stored, Progress::Stored);
    }
    // The steps report their own outcomes.
    let outcomes = evidence.outcomes.iter().filter(|it| !matches!(it.part, Part::Step(_))).cloned().collect();
    let (gatherer, evidence) =
        (Gatherer { place: &place, case_file, since }, Mutex::new(Evidence { outcomes, ..evidence }));
    let capture = Capture { place: &place, gatherer, evidence, is_absence_explained: Mutex::new(false) };
    let end_the_wait = async {
        sleep(LONGEST_WAIT).await;
        capture.report();
        std::future::pending::<()>().await;
    };
    tokio::select! {
        () = capture.until_complete(&mut parts) => {}
        () = end_the_wait => {}
    }
}

impl Capture<'_> {
    fn report(&self) {
        let evidence = lock(&self.evidence).clone();
        self.place.report(JobReport::Capture(evidence));
    }

    fn note(&self, part: Part, result: Result<String, String>) {
        lock(&self.evidence).note(part, result);
    }

    async fn until_complete(&self, parts: &mut Parts) {
        let (homes, mut pauses) = (&self.place.homes, PAUSES.build());
        loop {
            // An attempt is large, and most jobs are waiting most of the time.
            let collector = Box::pin(self.attempt(parts)).await;
            let store = homes.options.evidence_store.as_ref().filter(|_| lock(&self.evidence).archive.is_none());
            let mut is_uploaded = store.is_none();
            if let Some((collector, store)) = collector.zip(store) {
                self.report();
                let uploaded = Box::pin(upload::send(&self.gatherer, &collector, store)).await;
                self.note(Part::Store, uploaded.as_ref().map(|archive| archive.url.clone()).map_err(Clone::clone));
                is_uploaded = uploaded.is_ok();
                lock(&self.evidence).archive = uploaded.ok();
            }
            let is_kept = [Part::Node, Part::Cluster].iter().all(|part| lock(&self.evidence).has(part));
            let is_complete = is_kept && is_uploaded && matches!(parts.node, Progress::Stored);
            lock(&self.evidence).is_complete = is_complete;
            self.report();
            if is_complete {
                return;
            }
            homes.collectors.pause(&self.place.node, pauses.next().unwrap_or_default()).await;
        }
    }

    /// Does what is left on the node and in the cluster. Returns the collector, if it has answered.
    async fn attempt(&self, parts: &mut Parts) -> Option<Collector> {
        let is_silent = self.place.is_kubelet_silent();
        let pods = async {
            let mut outcome = Ok(());
            if matches!(parts.pods, Progress::Wanted) {
                let gathered = self.gatherer.pods().await;
                outcome =
                    gathered.map(|(pods, failing)| (parts.pods, parts.failing) = (Progress::Gathered(pods), failing));
            }
            let outcome = outcome.and(self.store(&mut parts.pods).await);
            if is_silent {
                self.report();
            }
            outcome
        };
        let (collector, mut outcome) = tokio::join!(self.keep_on_node(!is_silent), pods);

        let turn = TAILS.acquire().await;
        if let (Some(collector), Progress::Wanted) = (&collector, &parts.node) {
            match self.gatherer.node(collector, &parts.failing).await {
                Ok(node) => parts.node = Progress::Gathered(node),
                Err(error) => outcome = Err(error),
            }
        }
        let keeps_logs = self.place.homes.options.switches.keep_logs;
        if keeps_logs && matches!((&parts.node, &parts.logs), (Progress::Wanted, Progress::Wanted)) {
            let gathered = self
                .gatherer
                .logs()
                .await
                .map(|(logs, has_any)| (parts.logs, parts.has_served_logs) = (Progress::Gathered(logs), has_any));
            outcome = outcome.and(gathered);
        }
        let outcome = outcome.and(self.store(&mut parts.node).await).and(self.store(&mut parts.logs).await);
        drop(turn);

        let has_node_logs = matches!(parts.node, Progress::Stored);
        let has_served_logs = parts.has_served_logs && matches!(parts.logs, Progress::Stored);
        lock(&self.evidence).has_logs |= has_node_logs || has_served_logs;
        let what = match () {
            () if has_node_logs && keeps_logs => {
                "the ends of the host's and the containers' logs, and the pods' specs and Events"
            }
            () if has_node_logs => "the ends of the host's logs, and the pods' specs and Events",
            () if has_served_logs => "the pods' specs and Events, and the ends of those logs that the kubelet served",
            () => "the pods' specs and Events, but no log",
        };
        // What is kept stays kept, and a new leader does not know all that the last one has stored.
        if !lock(&self.evidence).has(&Part::Cluster) || matches!(parts.node, Progress::Stored) {
            self.note(Part::Cluster, outcome.map(|()| what.into()).map_err(|error| error.to_string()));
        }
        collector
    }

    async fn store(&self, progress: &mut Progress) -> Result<(), Error> {
        if let Progress::Gathered(essence) = progress {
            self.place.keep_in_cluster(essence).await?;
            *progress = Progress::Stored;
        }
        Ok(())
    }

    /// Has the collector link the pods' files aside and capture the host.
    async fn keep_on_node(&self, waits: bool) -> Option<Collector> {
        let (collectors, node) = (&self.place.homes.collectors, &self.place.node);
        let order = Order::Keep(Keep { follow: None, capture: Some(capture_name(self.gatherer.since)) });
        let answer = collectors.order(node, &order, waits).await;
        let before = lock(&self.evidence).of(&Part::Node).map(|outcome| outcome.has_succeeded);
        let is_absent = answer.as_ref().err() == Some(&Unreached::NoPod);
        let was_explained = std::mem::replace(&mut *lock(&self.is_absence_explained), is_absent);
        match answer {
            Ok((collector, _)) if before == Some(true) => Some(collector),
            Ok((collector, kept)) => {
                self.note(Part::Node, describe(kept, before.map(|_| self.place.index.lock().now())));
                Some(collector)
            }
            Err(_) if before == Some(true) || (is_absent && was_explained) => None,
            Err(unreached) => {
                let why = collectors.explain(node, unreached).await;
                let why = if waits { why } else { format!("the kubelet is silent, and {why}") };
                self.note(Part::Node, Err(why));
                None
            }
        }
    }
}

/// `late` is the present time, if an earlier attempt has failed.
fn describe(Kept { pods, places, missing, problem }: Kept, late: Option<Timestamp>) -> Result<String, String> {
    problem.map_or(Ok(()), Err)?;
    let mut parts = vec![format!("the logs and emptyDir files of {pods} pod(s), in {}", places.join(" and "))];
    parts.extend((missing > 0).then(|| format!("missing.txt there names {missing} thing(s) that are not kept")));
    parts.extend(
        late.map(|now| {
            format!("The collector came only at {}, so files deleted before may be lost", whole_seconds(now))
        }),
    );
    Ok(parts.join(". "))
}
