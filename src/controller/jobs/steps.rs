//! The job that runs the operator's steps for one failure, each as a Kubernetes Job in the cluster with the Nodes.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use jiff::Timestamp;
use serde_json::Value;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::workplace::Workplace;
use crate::{
    api::{Api, Error, Resource, pauses},
    base::lock,
    capture::{
        Archive,
        essence::{Essence, capture_name},
        obstacles::refused_pod,
        step::{LONGEST, Step},
    },
    case::{Bounds, Content, Pod, logs},
    hold::{Evidence, JobReport, Part},
    provider::ZONE_LABEL,
};

/// Over all machines, so that a mass failure neither floods the cluster nor meets the cloud's rate limit.
static RUNNING: Semaphore = Semaphore::const_new(4);
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(500), Duration::from_secs(10));
/// A Job on a node without a kubelet never counts as failed, so the wait has an end of its own.
const MARGIN: Duration = Duration::from_secs(30);
const LOG: Bounds = Bounds {
    lines: 10_000,
    bytes_of_each: 128 << 10,
    bytes_of_all: 256 << 10,
    silence: Duration::from_secs(5),
    time: Duration::from_secs(20),
};

struct Steps<'a> {
    place: &'a Workplace,
    case_file: String,
    /// Only the outcomes of this job.
    evidence: Mutex<Evidence>,
}

pub async fn run(place: Workplace, since: Timestamp) {
    let Some((case_file, stored)) = place.evidence(since) else { return };
    let steps = &Steps { place: &place, case_file, evidence: Mutex::new(Evidence::begun(since)) };
    let Ok(told) = &(|| steps.told(since)).retry(PAUSES).await else { return };
    let due = place.homes.options.switches.steps.iter().filter(|name| !stored.has(&Part::Step((*name).clone())));
    let runs = due.map(|name| async move {
        let _turn = RUNNING.acquire().await;
        let too_long = |_| format!("it did not finish within {} minutes", LONGEST.as_secs() / 60);
        steps.note(name, timeout(LONGEST + MARGIN, steps.run(name, told, since)).await.map_err(too_long).flatten());
    });
    futures::future::join_all(runs.collect::<Vec<_>>()).await;
    let evidence = Evidence { has_run_steps: true, ..lock(&steps.evidence).clone() };
    place.report(JobReport::Steps(evidence));
}

impl Steps<'_> {
    fn api(&self) -> &Api {
        &self.place.clusters.target
    }

    fn note(&self, name: &str, result: Result<String, String>) {
        lock(&self.evidence).note(Part::Step(name.into()), result);
        let evidence = lock(&self.evidence).clone();
        self.place.report(JobReport::Steps(evidence));
    }

    /// What each step is told. What is unknown is empty.
    async fn told(&self, since: Timestamp) -> Result<BTreeMap<&'static str, String>, Error> {
        let Workplace { clusters, index, homes, machine, node, .. } = self.place;
        let (provider, deadline) = {
            let index = index.lock();
            (index.cache().provider().clone(), index.fleet().machine(machine).and_then(|it| Some(it.hold()?.deadline)))
        };
        let parsed = |text: Option<String>| text.and_then(|text| serde_json::from_str::<Value>(&text).ok());
        // The pool manager's word comes before the node's own.
        let mut objects = Vec::new();
        if let Some(machines) = provider.machines() {
            objects.extend(parsed(clusters.control.get(&machines, machine).await?));
        }
        if !node.is_empty() {
            objects.extend(parsed(clusters.target.get(&Resource::NODES, node).await?));
        }
        let first = |places: [&str; 2]| {
            let mut texts = objects.iter().flat_map(|it| places.map(|place| it.pointer(place)?.as_str())).flatten();
            texts.find(|text| !text.is_empty()).unwrap_or_default().to_owned()
        };
        let capture = capture_name(since);
        let upload = homes.options.evidence_store.as_ref().map(|store| store.join(&[&self.case_file, &capture]));
        Ok(BTreeMap::from([
            ("machine", machine.to_string()),
            ("node", node.to_string()),
            ("provider-id", first(["/spec/providerID", "/status/providerID"])),
            ("zone", first([provider.zone_pointer(), ZONE_LABEL])),
            ("case", self.case_file.clone()),
            ("capture", capture),
            ("deadline", deadline.map(|deadline| deadline.to_string()).unwrap_or_default()),
            ("upload", upload.map(|folder| folder.without_settings().to_owned()).unwrap_or_default()),
        ]))
    }

    async fn run(&self, name: &str, told: &BTreeMap<&str, String>, since: Timestamp) -> Result<String, String> {
        let names = &self.place.homes.names;
        let jobs = Resource::JOBS.within(&names.namespace);
        let start = || async {
            let (job, object) = match Step::get(self.api(), &names.namespace, name).await? {
                Ok(step) => step.job(names, told),
                Err(why) => return Ok(Err(why)),
            };
            // An earlier leader may have created it.
            let created = self.api().create(&jobs, &object).await;
            created.map(drop).or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) }).map(|()| Ok(job))
        };
        let started = start.retry(PAUSES).when(|error: &Error| !error.is_lasting()).await;
        let job = started.map_err(|error| format!("its Job cannot be created: {error}"))??;
        let outcome = self.until_finished(name, &jobs, &job).await;
        let is_log_kept = self.place.homes.options.switches.keep_logs && self.keep_log(name, &job, since).await.is_ok();
        let log =
            if is_log_kept { "`kubectl preserve collect` has its log".into() } else { format!("Its Job is {job}") };
        outcome.map(|()| log.clone()).map_err(|why| format!("{why}. {log}"))
    }

    async fn until_finished(&self, name: &str, jobs: &Resource, job: &str) -> Result<(), String> {
        let mut pauses = PAUSES.build();
        loop {
            sleep(pauses.next().unwrap_or_default()).await;
            let Ok(text) = self.api().get(jobs, job).await else { continue };
            let object: Value = serde_json::from_str(&text.ok_or("somebody has deleted its Job")?).unwrap_or_default();
            let status = &object["status"];
            for condition in status["conditions"].as_array().into_iter().flatten().filter(|it| it["status"] == "True") {
                match condition["type"].as_str() {
                    Some("Complete") => return Ok(()),
                    Some("Failed") => return Err(condition["message"].as_str().unwrap_or("its Job has failed").into()),
                    _ => {}
                }
            }
            // The Job goes on trying, and a later success takes the place of this outcome.
            if status["active"].is_null()
                && let Some(why) = refused_pod(self.api(), jobs, job).await
            {
                self.note(name, Err(format!("its pod is refused: {why}")));
            }
        }
    }

    async fn keep_log(&self, name: &str, job: &str, since: Timestamp) -> Result<(), Error> {
        let (mut pods, mut archive) = (Vec::new(), Archive::default());
        let of_job = Resource::PODS.within(&self.place.homes.names.namespace).with_labels(&format!("job-name={job}"));
        self.api().list(&of_job, |text| pods.extend(Pod::read(text))).await?;
        for log in logs::fetch(self.api(), &pods, LOG, |_, _| {}).await {
            let path = ["steps", name, &format!("{}.log", log.container)];
            match log.content {
                Content::Text(text) => archive.add(&path, text),
                Content::Missing(why) => archive.lacks(&path, why),
            }
        }
        self.place
            .keep_in_cluster(&Essence::pack(&self.case_file, since, &format!("step-{name}"), archive).await?)
            .await
    }
}
