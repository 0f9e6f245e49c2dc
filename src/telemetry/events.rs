//! Writes a Kubernetes Event for each line of a report, in sequence and off the path that protects a machine.
//!
//! Events go to the Node. They also go to the Machine if it has no Node or carries the request, and so do those that
//! say that the Node's cluster may be out of reach. One is lost if the process dies between a write and its Event.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Metrics;
use crate::{
    api::{Api, Error, FIELD_MANAGER, Resource, pauses},
    base::{truncated, whole_seconds},
    hold::{EffectiveRequest, HoldEvent, Record, Warning},
    index::{Line, Report, Subject},
};

/// Beyond this many, while a cluster is down, Events are dropped.
const BACKLOG: usize = 10_000;
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(500), Duration::from_secs(16)).with_max_times(5);
/// Once the workers are idle, or have had their time, this many Events go before the next is waited for.
const BATCH: usize = 64;
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

type Backlog = watch::Sender<VecDeque<(Resource, String)>>;

/// The Events on their way to each cluster. One cluster being down does not delay the other's.
pub struct Events {
    control: (Api, Backlog),
    target: (Api, Backlog),
    metrics: Arc<Metrics>,
}

impl Events {
    pub fn new(control: Api, target: Api, metrics: Arc<Metrics>) -> Self {
        Self { control: (control, Backlog::default()), target: (target, Backlog::default()), metrics }
    }

    pub fn add(&self, report: &Report) {
        let doubts_node = report.lines.iter().any(|line| {
            matches!(line.event, HoldEvent::Warning(Warning::EndingWaits { .. } | Warning::VerdictWaits { .. }))
        });
        let asked_on_machine = |record: &Arc<Record>| record.requests.machine != EffectiveRequest::default();
        let on_machine =
            report.node.is_none() || doubts_node || report.before.iter().chain(&report.after).any(asked_on_machine);
        let subjects =
            [(report.node.as_ref(), &self.target.1), (report.machine.as_ref().filter(|_| on_machine), &self.control.1)];
        for (subject, backlog) in subjects.into_iter().filter_map(|(subject, backlog)| Some((subject?, backlog))) {
            let events = subject.resource.events();
            for (place, line) in report.lines.iter().enumerate() {
                if backlog.borrow().len() < BACKLOG {
                    backlog.send_modify(|backlog| {
                        backlog.push_back((events.clone(), to_event(report, subject, place, line).to_string()));
                    });
                } else {
                    self.metrics.event_dropped();
                }
            }
        }
    }

    /// Writes what is queued, for ever. `idle` says when more urgent work leaves room.
    pub async fn run<F: Future<Output = ()>>(&self, idle: impl Fn() -> F) -> Infallible {
        tokio::select! {
            never = self.write(&self.control, &idle) => never,
            never = self.write(&self.target, &idle) => never,
        }
    }

    /// Gives what is queued a moment to be written, before the process ends.
    pub async fn flush(&self) {
        let empty = async {
            // Reports that are on their way get here first.
            tokio::task::yield_now().await;
            for (_, backlog) in [&self.control, &self.target] {
                let _ = backlog.subscribe().wait_for(VecDeque::is_empty).await;
            }
        };
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, empty).await;
    }

    async fn write<F: Future<Output = ()>>(
        &self,
        (api, backlog): &(Api, Backlog),
        idle: &impl Fn() -> F,
    ) -> Infallible {
        loop {
            let _ = backlog.subscribe().wait_for(|backlog| !backlog.is_empty()).await;
            idle().await;
            for _ in 0..BATCH {
                let Some((events, event)) = backlog.borrow().front().cloned() else { break };
                self.send(api, &events, &serde_json::from_str(&event).unwrap_or_default()).await;
                backlog.send_modify(|backlog| drop(backlog.pop_front()));
            }
        }
    }

    async fn send(&self, api: &Api, events: &Resource, event: &Value) {
        let may_pass = |error: &Error| error.code().is_none_or(|code| code == 429 || code >= 500);
        let written = (|| api.create(events, event))
            .retry(PAUSES)
            .when(may_pass)
            .adjust(|error, pause| pause.map(|pause| error.retry_after().unwrap_or(pause)));
        // A conflict means that an earlier attempt has landed.
        if let Some(error) = written.await.err().filter(|error| !error.is_conflict()) {
            tracing::warn!(%error, "cannot write an Event");
            self.metrics.event_dropped();
        }
    }
}

fn to_event(report: &Report, subject: &Subject, place: usize, line: &Line) -> Value {
    // The name is settled here, so a write that is repeated because its reply was lost makes no second Event.
    // Events of the same second are listed by name, so the name also keeps them in order.
    let kind = truncated(subject.resource.plural, 5);
    let stem = truncated(&subject.name, 200).trim_end_matches(['-', '.']);
    let name = format!("{stem}.{:016x}{place:02x}{kind}", report.at.as_nanosecond());
    let (resource, at) = (&subject.resource, whole_seconds(report.at));
    json!({
        "metadata": {"name": name},
        "involvedObject": {
            "apiVersion": resource.api_version(),
            "kind": resource.kind,
            "namespace": resource.namespace,
            "name": subject.name,
            "uid": subject.uid,
        },
        "type": if line.event.is_warning() { "Warning" } else { "Normal" },
        "reason": line.event.name(),
        "message": truncated(&line.text, 4096),
        "source": {"component": FIELD_MANAGER},
        "reportingComponent": FIELD_MANAGER,
        "firstTimestamp": at,
        "lastTimestamp": at,
        "count": 1,
    })
}
