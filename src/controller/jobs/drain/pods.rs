//! The pods that one drain has to deal with, and how far it is.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{replicas, volumes::Access};
use crate::{
    api::Change,
    case,
    hold::{Drain, DrainReport, DrainTask, Pinned},
    model::{DrainRules, Pod, Treatment, Volume},
};

/// A kubelet that works needs a moment after a pod's grace period to remove it.
const KUBELET_DELAY: SignedDuration = SignedDuration::from_secs(10);
const NAMED_PODS: usize = 10;

/// The outcome of the latest attempt to move a pod.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    None,
    Unanswered,
    Refused,
    Accepted,
}

/// A pod that is still on the node.
#[derive(Clone)]
pub(super) struct Entry {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub is_replica: bool,
    treatment: Treatment,
    volumes: Vec<Volume>,
    /// When it should be gone, once it has been evicted.
    gone_by: Option<Timestamp>,
    attempt: Attempt,
}

impl Entry {
    /// Whether the drain is unfinished while this pod is there.
    fn must_leave(&self) -> bool {
        self.treatment != Treatment::Skip || self.gone_by.is_some()
    }

    fn awaited_until(&self) -> Option<Timestamp> {
        if let Treatment::WaitUntil(end) = self.treatment { Some(end) } else { None }
    }

    fn is_awaited(&self, now: Timestamp) -> bool {
        self.awaited_until().is_some_and(|end| now < end)
    }

    /// Whether to evict or delete the pod now. `force` also skips the wait for a pod to complete, which on a dead node
    /// never ends.
    fn is_due(&self, task: DrainTask, turn: i32, now: Timestamp) -> bool {
        let is_leaving = self.gone_by.is_some() || self.attempt == Attempt::Accepted;
        task.evicts
            && self.must_leave()
            && (is_forced(task, now) || !(is_leaving || self.is_awaited(now) || self.turn() > turn))
    }

    fn turn(&self) -> i32 {
        if let Treatment::Evict { turn } = self.treatment { turn } else { 0 }
    }

    fn is_stuck(&self, task: DrainTask, now: Timestamp) -> bool {
        self.stuck_from(task).is_some_and(|from| from <= now)
    }

    fn is_blocked(&self, now: Timestamp) -> bool {
        self.must_leave() && self.gone_by.is_none() && (self.attempt == Attempt::Refused || self.is_awaited(now))
    }

    fn stuck_from(&self, task: DrainTask) -> Option<Timestamp> {
        let gone_by = self.gone_by?;
        if task.unreachable { Some(Timestamp::MIN) } else { gone_by.checked_add(KUBELET_DELAY).ok() }
    }
}

pub(super) fn is_forced(task: DrainTask, now: Timestamp) -> bool {
    task.force_from.is_some_and(|from| from <= now)
}

/// The pods that were on the node when the drain began. One that arrives later tolerates the taint, and evicting it
/// would only bring it back.
pub(super) struct Pods {
    task: DrainTask,
    rules: DrainRules,
    /// By namespace and name of the claim.
    access: BTreeMap<(String, String), Access>,
    /// Where the controller's own pods are.
    namespace: String,
    /// By UID.
    left: BTreeMap<String, Entry>,
    is_listed: bool,
    /// Every pod of the first list, for the case file.
    first_list: BTreeMap<String, case::Pod>,
}

impl Pods {
    pub fn new(task: DrainTask, namespace: String, rules: DrainRules) -> Self {
        let (access, left, is_listed, first_list) = Default::default();
        Self { task, rules, access, namespace, left, is_listed, first_list }
    }

    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub fn take_first_list(&mut self) -> Vec<case::Pod> {
        std::mem::take(&mut self.first_list).into_values().collect()
    }

    pub fn take_in(&mut self, change: &Change) {
        if let (Change::Seen(text), false) = (change, self.is_listed) {
            self.first_list.extend(case::Pod::read(text).map(|pod| (format!("{}/{}", pod.namespace, pod.name), pod)));
        }
        match change {
            Change::Seen(text) => Pod::read(text).into_iter().for_each(|pod| self.see(pod)),
            Change::Gone(text) => Pod::read(text).into_iter().for_each(|pod| self.forget(&pod.meta.uid)),
            Change::Listed { uids, .. } => {
                self.left.retain(|uid, _| uids.contains(uid));
                self.is_listed = true;
            }
            Change::Rewound | Change::Up | Change::Down(_) => {}
        }
    }

    fn see(&mut self, pod: Pod) {
        let treatment = pod.treatment(&self.rules, self.task.since);
        if treatment == Treatment::Ignore {
            self.forget(&pod.meta.uid);
        } else if let Some(known) = self.left.get_mut(&pod.meta.uid) {
            (known.treatment, known.gone_by) = (treatment, pod.meta.deleted);
        } else if !self.is_listed {
            let entry = Entry {
                is_replica: replicas::is_replica(&pod, &self.namespace),
                uid: pod.meta.uid,
                namespace: pod.namespace,
                name: pod.meta.name.to_string(),
                treatment,
                volumes: pod.volumes,
                gone_by: pod.meta.deleted,
                attempt: Attempt::None,
            };
            self.left.insert(entry.uid.clone(), entry);
        }
    }

    pub fn forget(&mut self, uid: &str) {
        self.left.remove(uid);
    }

    /// The pods to evict or delete now.
    pub fn due(&self, now: Timestamp) -> Vec<Entry> {
        let turn = self.turn(now);
        self.left.values().filter(|pod| pod.is_due(self.task, turn, now)).cloned().collect()
    }

    /// The earliest turn among the pods that have yet to leave. One that is stuck keeps no other waiting.
    fn turn(&self, now: Timestamp) -> i32 {
        let waited_for = self.left.values().filter(|pod| pod.must_leave() && !pod.is_stuck(self.task, now));
        waited_for.map(Entry::turn).min().unwrap_or_default()
    }

    /// Whether one is due for the first time, as when its wait has just ended.
    pub fn has_newly_due(&self, now: Timestamp) -> bool {
        let turn = self.turn(now);
        self.left.values().any(|pod| pod.attempt == Attempt::None && pod.is_due(self.task, turn, now))
    }

    pub fn note(&mut self, uid: &str, attempt: Attempt) {
        // A call without an answer does not overwrite the answer to an earlier call.
        if let Some(pod) = self.left.get_mut(uid)
            && (attempt != Attempt::Unanswered || pod.attempt == Attempt::None)
        {
            pod.attempt = attempt;
        }
    }

    pub fn report(&self, now: Timestamp) -> DrainReport {
        let progress = if self.task.evicts { self.progress(now) } else { Drain::Skipped };
        DrainReport { since: self.task.since, progress, pinned: self.pinned(now) }
    }

    fn progress(&self, now: Timestamp) -> Drain {
        // On a dead node, even a pod that is spared keeps its volumes from moving.
        if !self.left.values().any(Entry::must_leave) && self.pinned(now).count == 0 {
            return Drain::Done;
        }
        let stuck = self.names(|pod| pod.is_stuck(self.task, now));
        let blocked = self.names(|pod| pod.is_blocked(now));
        let count = |names: &[String]| u32::try_from(names.len()).unwrap_or(u32::MAX);
        match (count(&blocked), count(&stuck)) {
            (0, 0) => Drain::Pending,
            (b, s) => Drain::Waiting {
                blocked: b,
                stuck: s,
                pods: stuck.into_iter().chain(blocked).take(NAMED_PODS).collect(),
            },
        }
    }

    /// The pods that neither work nor can leave.
    fn stranded(&self, now: Timestamp) -> impl Iterator<Item = &Entry> {
        self.left.values().filter(move |pod| self.task.unreachable || pod.is_stuck(self.task, now))
    }

    fn access(&self, pod: &Entry, volume: &Volume) -> Access {
        match volume {
            Volume::Disk(_) => Access::OneNode,
            Volume::Claim(name) => {
                self.access.get(&(pod.namespace.clone(), name.clone())).copied().unwrap_or(Access::Unknown)
            }
        }
    }

    /// The claims of stranded pods that have yet to be read, by namespace and name.
    pub fn unread_claims(&self, now: Timestamp) -> BTreeSet<(String, String)> {
        let all = self.stranded(now).flat_map(|pod| pod.volumes.iter().map(move |volume| (pod, volume)));
        let unread = all.filter(|(pod, volume)| self.access(pod, volume) == Access::Unknown);
        unread.map(|(pod, volume)| (pod.namespace.clone(), volume.name().into())).collect()
    }

    pub fn note_access(&mut self, claim: (String, String), access: Access) {
        self.access.insert(claim, access);
    }

    fn pinned(&self, now: Timestamp) -> Pinned {
        let (mut volumes, mut pods, mut is_certain) = (BTreeSet::new(), BTreeSet::new(), false);
        for pod in self.stranded(now) {
            for volume in pod.volumes.iter().filter(|volume| self.access(pod, volume) != Access::ManyNodes) {
                volumes.insert(format!("{}/{}", pod.namespace, volume.name()));
                pods.insert(format!("{}/{}", pod.namespace, pod.name));
                is_certain |= self.access(pod, volume) == Access::OneNode;
            }
        }
        let first = |names: BTreeSet<String>| names.into_iter().take(NAMED_PODS).collect();
        let count = u32::try_from(volumes.len()).unwrap_or(u32::MAX);
        Pinned { count, volumes: first(volumes), pods: first(pods), is_certain }
    }

    pub fn has_volumes(&self) -> bool {
        self.left.values().any(|pod| !pod.volumes.is_empty())
    }

    /// When time alone will change the progress, or what is due.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let times = self.left.values().flat_map(|pod| [pod.stuck_from(self.task), pod.awaited_until()]);
        times.flatten().chain(self.task.force_from).filter(|time| *time > now).min()
    }

    fn names(&self, test: impl Fn(&Entry) -> bool) -> Vec<String> {
        let mut names: Vec<_> =
            self.left.values().filter(|pod| test(pod)).map(|pod| format!("{}/{}", pod.namespace, pod.name)).collect();
        names.sort();
        names
    }
}
