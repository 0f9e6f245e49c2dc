//! Fetches the ends of containers' logs from a kubelet that may be dead, within a size and a time.

use std::{sync::Mutex, time::Duration};

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::Pod;
use crate::{
    api::{Api, Error, Resource},
    base::{lock, truncated},
};

const PARALLEL: usize = 8;
/// A shorter tail is useless, so no log is given less room.
const LEAST_BYTES: usize = 1024;

/// The end of one container's log. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// Whether it is of the run before the container's last restart.
    pub previous: bool,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Text(String),
    /// Why it could not be had.
    Missing(String),
}

#[derive(Clone, Copy)]
pub struct Bounds {
    pub lines: u32,
    pub bytes_of_each: usize,
    pub bytes_of_all: usize,
    /// After this long without a byte from the kubelet, it is not asked for the rest.
    pub silence: Duration,
    pub time: Duration,
}

/// One log for each container, and one more for each that has restarted. `progress` gets the count done and the total.
pub async fn fetch(api: &Api, pods: &[Pod], bounds: Bounds, progress: impl Fn(usize, usize)) -> Vec<Log> {
    let mut planned = plan(pods, bounds.bytes_of_each, bounds.bytes_of_all);
    let with_room = planned.iter().enumerate().filter(|(_, (_, bytes))| *bytes > 0);
    let calls: Vec<_> = with_room.map(|(place, (log, bytes))| (place, log.request(bounds.lines), *bytes)).collect();
    let (count, end, last_heard) = (calls.len(), Instant::now() + bounds.time, &Mutex::new(Instant::now()));
    let heard = move || *lock(last_heard) = Instant::now();
    let mut answers = stream::iter(calls)
        .map(|(place, request, bytes)| async move { (place, api.tail(request, bytes, heard).await) })
        .buffer_unordered(PARALLEL);
    let (mut done, silent_from) = (0, || *lock(last_heard) + bounds.silence);
    while done < count && Instant::now() < end.min(silent_from()) {
        let Ok(Some((place, answer))) = timeout_at(end.min(silent_from()), answers.next()).await else { continue };
        // A 500 is the API server's own answer when it cannot reach the kubelet.
        if answer.as_ref().err().is_none_or(|error| error.code().is_some_and(|code| code < 500)) {
            heard();
        }
        let missing = |error: Error| Content::Missing(truncated(&error.to_string(), 512).into());
        planned[place].0.content = answer.map_or_else(missing, Content::Text);
        done += 1;
        progress(done, count);
    }
    let why = if silent_from() <= Instant::now() { "the kubelet did not answer" } else { "the time was up" };
    let unanswered = planned.iter_mut().filter(|(log, _)| log.content == Content::Missing(String::new()));
    unanswered.for_each(|(log, _)| log.content = Content::Missing(why.into()));
    planned.into_iter().map(|(log, _)| log).collect()
}

impl Log {
    fn request(&self, lines: u32) -> Result<http::Request<Vec<u8>>, kube::core::request::Error> {
        let (container, previous, tail_lines) = (Some(self.container.clone()), self.previous, Some(lines.into()));
        let params = kube::api::LogParams { container, previous, tail_lines, timestamps: true, ..Default::default() };
        Resource::PODS.within(&self.namespace).requests().logs(&self.pod, &params)
    }
}

/// The logs, those of failing containers first, each as yet unanswered and with the bytes that it may take.
pub fn plan(pods: &[Pod], bytes_of_each: usize, bytes_of_all: usize) -> Vec<(Log, usize)> {
    let containers = pods.iter().flat_map(|pod| pod.containers.iter().map(move |container| (pod, container)));
    let runs = containers.flat_map(|(pod, container)| {
        (container.restarts > 0)
            .then_some(true)
            .into_iter()
            .chain([false])
            .map(move |previous| (pod, container, previous))
    });
    let (failing, quiet): (Vec<_>, Vec<_>) = runs.partition(|(_, container, _)| container.is_failing());
    let (mut planned, mut left) = (Vec::new(), bytes_of_all);
    // The failing ones leave the others at least a little, if there is that much.
    let for_quiet = (quiet.len() * LEAST_BYTES).min(left / 4);
    for (runs, reserved) in [(failing, for_quiet), (quiet, 0)] {
        let share = ((left - reserved) / runs.len().max(1)).max(LEAST_BYTES).min(bytes_of_each);
        for (pod, container, previous) in runs {
            let bytes = if left - reserved >= share { share } else { 0 };
            left -= bytes;
            let why = if bytes == 0 { "the other logs took all the room" } else { "" };
            let (namespace, pod, container) = (pod.namespace.clone(), pod.name.clone(), container.name.clone());
            planned.push((Log { namespace, pod, container, previous, content: Content::Missing(why.into()) }, bytes));
        }
    }
    planned
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::Container;

    fn pod(name: &str, restarts: u64, state: &str) -> Pod {
        let container = Container { name: "main".into(), restarts, state: Some(state.into()), ..Container::default() };
        Pod { name: name.into(), containers: vec![container], ..Pod::default() }
    }

    fn shares(pods: &[Pod]) -> Vec<(String, usize)> {
        let name = |log: &Log| format!("{}{}", log.pod, if log.previous { " before" } else { "" });
        plan(pods, 8192, 32_768).iter().map(|(log, bytes)| (name(log), *bytes)).collect()
    }

    #[test]
    fn failing_containers_come_first_and_get_their_fill_however_many_quiet_ones_there_are() {
        let mut pods = vec![pod("quiet", 0, "Running"); 100];
        pods.extend([pod("looping", 3, "CrashLoopBackOff"), pod("killed", 0, "OOMKilled (exit 137)")]);
        let shares = shares(&pods);
        assert_eq!(shares[..3], ["looping before", "looping", "killed"].map(|name| (name.to_owned(), 8192)));
        assert_eq!((shares.len(), shares.iter().map(|(_, bytes)| bytes).sum::<usize>()), (103, 32_768));
    }

    #[tokio::test(start_paused = true)]
    async fn logs_that_arrive_slowly_are_all_taken_and_only_a_silent_kubelet_is_blamed() {
        let slowly = |_: &_| {
            let piece = async |_| {
                tokio::time::sleep(Duration::from_secs(1)).await;
                Ok::<_, std::convert::Infallible>("line\n")
            };
            Some(axum::response::Response::new(axum::body::Body::from_stream(stream::iter(0..8).then(piece))))
        };
        let pods = vec![Pod { namespace: "shop".into(), ..pod("web", 0, "Running") }; 8];
        let (silence, time) = (Duration::from_secs(5), Duration::from_mins(1));
        let bounds = Bounds { lines: 10, bytes_of_each: 1024, bytes_of_all: 1 << 20, silence, time };
        for ((api, _), expected) in [
            (crate::api::scripted::serve(slowly), Content::Text("line\n".repeat(8))),
            (crate::api::scripted::serve(|_| None), Content::Missing("the kubelet did not answer".into())),
        ] {
            let logs = fetch(&api, &pods, bounds, |_, _| {}).await;
            assert_eq!(logs.into_iter().map(|log| log.content).collect::<Vec<_>>(), vec![expected; 8]);
        }
    }

    #[test]
    fn with_few_containers_each_gets_the_most_that_one_may() {
        let pods = [pod("init", 0, "Completed (exit 0)"), pod("web", 0, "Running")];
        assert_eq!(shares(&pods), [("init".to_owned(), 8192), ("web".to_owned(), 8192)]);
    }
}
