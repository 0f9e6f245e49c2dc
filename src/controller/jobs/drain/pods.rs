//! The pods that one drain has to deal with, and how far it is.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    entry::{Answer, Entry, Removal},
    replicas,
};
use crate::{
    api::Change,
    base::truncated,
    case,
    hold::{Drain, DrainMode, DrainReport, DrainTask, Pinned},
    model::{DrainRules, Pod, Storage, Treatment, Volume},
};

const NAMED_PODS: usize = 10;

/// The pods that were on the node when the drain began. One that arrives later tolerates the taint, and evicting it
/// would only bring it back.
pub(super) struct Pods {
    task: DrainTask,
    rules: DrainRules,
    /// The claims of every pod that has been seen on the node, by namespace and name.
    claims: BTreeMap<(String, String), Storage>,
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
        let (claims, left, is_listed, first_list) = Default::default();
        Self { task, rules, claims, namespace, left, is_listed, first_list }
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
        for volume in &pod.volumes {
            if let Volume::Claim(name) = volume {
                self.claims.entry((pod.namespace.clone(), name.clone())).or_insert(Storage::Unknown);
            }
        }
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
                attempt: None,
                refusal: None,
            };
            self.left.insert(entry.uid.clone(), entry);
        }
    }

    pub fn get(&self, uid: &str) -> Option<&Entry> {
        self.left.get(uid)
    }

    pub fn forget(&mut self, uid: &str) {
        self.left.remove(uid);
    }

    /// The pods to evict or delete now.
    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = (&Entry, Removal)> {
        let turn = self.turn(now);
        self.left.values().filter(|pod| self.task.evicts() && pod.must_leave()).filter_map(move |pod| {
            if self.deleted_from(pod).is_some_and(|from| from <= now) {
                // One that is still there afterwards has a finalizer, which another DELETE would not remove.
                (pod.attempt != Some((Removal::Delete, Answer::Accepted))).then_some((pod, Removal::Delete))
            } else {
                pod.may_be_evicted(turn, now).then_some((pod, Removal::Evict))
            }
        })
    }

    fn deleted_from(&self, pod: &Entry) -> Option<Timestamp> {
        pod.deleted_from(self.task, self.is_safe_to_delete(pod))
    }

    fn is_safe_to_delete(&self, pod: &Entry) -> bool {
        pod.volumes.iter().all(|volume| self.storage(pod, volume) == Storage::CloudDisk)
    }

    /// The earliest turn among the pods that have yet to leave. One that is stuck keeps no other waiting.
    fn turn(&self, now: Timestamp) -> i32 {
        let waited_for = self.left.values().filter(|pod| pod.must_leave() && !pod.is_stuck(self.task, now));
        waited_for.map(Entry::turn).min().unwrap_or_default()
    }

    /// Whether something is due for the first time, as when a pod's wait has just ended.
    pub fn has_newly_due(&self, now: Timestamp) -> bool {
        self.due(now).any(|(pod, removal)| pod.attempt.is_none_or(|(tried, _)| tried != removal))
    }

    pub fn note(&mut self, uid: &str, removal: Removal, answer: Answer) {
        // A call without an answer does not overwrite the answer to an earlier one of its kind.
        if let Some(pod) = self.left.get_mut(uid)
            && (answer != Answer::None || pod.attempt.is_none_or(|(tried, _)| tried != removal))
        {
            pod.attempt = Some((removal, answer));
        }
    }

    pub fn note_refusal(&mut self, uid: &str, message: &str) {
        if let Some(pod) = self.left.get_mut(uid) {
            pod.refusal.get_or_insert_with(|| truncated(message, 512).into());
        }
    }

    pub fn report(&self, now: Timestamp) -> DrainReport {
        let (since, evicts) = (self.task.since, self.task.evicts());
        let progress = match self.progress(now) {
            Drain::Pending | Drain::Done if !evicts => Drain::Skipped,
            progress => progress,
        };
        DrainReport { since, evicts, progress, pinned: self.pinned(now) }
    }

    fn progress(&self, now: Timestamp) -> Drain {
        // On a dead node, even a pod that is spared keeps its volumes from moving.
        if !self.left.values().any(Entry::must_leave) && self.pinned(now).count == 0 {
            return Drain::Done;
        }
        let stuck = self.names(|pod| pod.is_stuck(self.task, now));
        let blocked = self.names(|pod| self.task.evicts() && pod.is_blocked(now));
        let count = |names: &[String]| u32::try_from(names.len()).unwrap_or(u32::MAX);
        match (count(&blocked), count(&stuck)) {
            (0, 0) => Drain::Pending,
            (b, s) => Drain::Waiting {
                blocked: b,
                stuck: s,
                pods: stuck.into_iter().chain(blocked).take(NAMED_PODS).collect(),
                refusal: self
                    .left
                    .values()
                    .filter(|pod| b > 0 && pod.is_blocked(now))
                    .find_map(|pod| pod.refusal.clone()),
            },
        }
    }

    /// The pods that neither work nor can leave.
    fn stranded(&self, now: Timestamp) -> impl Iterator<Item = &Entry> {
        self.left.values().filter(move |pod| self.task.unreachable || pod.is_stuck(self.task, now))
    }

    fn storage(&self, pod: &Entry, volume: &Volume) -> Storage {
        match volume {
            Volume::Inline(_, storage) => *storage,
            Volume::Claim(name) => {
                self.claims.get(&(pod.namespace.clone(), name.clone())).copied().unwrap_or(Storage::Unknown)
            }
        }
    }

    /// The claims that have yet to be read, by namespace and name. They matter only where pods may not leave.
    pub fn unread_claims(&self, now: Timestamp) -> Vec<(String, String)> {
        let matter = self.task.dead_from.is_some() || self.stranded(now).next().is_some();
        self.claims
            .iter()
            .filter(|(_, it)| matter && **it == Storage::Unknown)
            .map(|(claim, _)| claim.clone())
            .collect()
    }

    pub fn note_storage(&mut self, claim: (String, String), storage: Storage) {
        self.claims.insert(claim, storage);
    }

    fn pinned(&self, now: Timestamp) -> Pinned {
        let (mut volumes, mut pods, mut kinds) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        let will_move =
            |pod: &Entry| self.task.mode >= DrainMode::Auto && pod.must_leave() && self.is_safe_to_delete(pod);
        for pod in self.stranded(now).filter(|pod| !will_move(pod)) {
            for volume in pod.volumes.iter().filter(|volume| self.storage(pod, volume) != Storage::Shared) {
                volumes.insert(format!("{}/{}", pod.namespace, volume.name()));
                pods.insert(format!("{}/{}", pod.namespace, pod.name));
                kinds.push(self.storage(pod, volume));
            }
        }
        let has_local_data = self.claims.values().any(|storage| *storage == Storage::Local);
        let needs_vm_gone = kinds.contains(&Storage::Exclusive)
            || (self.task.mode < DrainMode::Auto && kinds.contains(&Storage::CloudDisk));
        // A claim that cannot be read may be a local one.
        let is_certain = needs_vm_gone && !has_local_data && !kinds.contains(&Storage::Unknown);
        let first = |names: BTreeSet<String>| names.into_iter().take(NAMED_PODS).collect();
        let count = u32::try_from(volumes.len()).unwrap_or(u32::MAX);
        Pinned { count, volumes: first(volumes), pods: first(pods), is_certain, has_local_data }
    }

    pub fn is_empty(&self) -> bool {
        self.left.is_empty()
    }

    /// When time alone will change the progress, or what is due.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let times = |pod: &Entry| [pod.stuck_from(self.task), pod.awaited_until(), self.deleted_from(pod)];
        self.left.values().flat_map(times).flatten().filter(|time| *time > now).min()
    }

    fn names(&self, test: impl Fn(&Entry) -> bool) -> Vec<String> {
        let mut names: Vec<_> =
            self.left.values().filter(|pod| test(pod)).map(|pod| format!("{}/{}", pod.namespace, pod.name)).collect();
        names.sort();
        names
    }
}
