//! Writes case files, off the path that protects a machine. Whatever goes wrong here, no hold learns of it.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, stream};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};

use super::{
    Case, CaseFile, End, Gap, Gaps, Snapshot,
    catalog::Catalog,
    missed,
    options::Options,
    store,
    update::{PendingSnapshot, Update, file_of},
};
use crate::{
    api::{Api, CONFIG_MAPS, Error, Meta, Paging, only_with, pauses},
    base::whole_seconds,
    guard::signatures,
    hold::{Person, Record},
    index::Report,
    installation::Installation,
};

/// Beyond this many files with something waiting, while the cluster is down, news of others is dropped.
const BACKLOG: usize = 5000;
const BATCH: usize = 32;
const PARALLEL: usize = 4;
/// How long a drain waits for its pods to be stored.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(250), Duration::from_secs(30));
/// Retention goes by the API server's clock and sleep does not, so the two are compared this often.
const LONGEST_SLEEP: Duration = Duration::from_hours(1);

/// The records that show a hold, running or ending, each with its node's name.
pub type Running = Vec<(Arc<Record>, Option<String>)>;

#[derive(Default)]
struct Waiting {
    update: Update,
    /// The order of arrival.
    turn: u64,
    /// Each drain that waits for this write goes on when its sender is dropped.
    drains: Vec<oneshot::Sender<Infallible>>,
}

#[derive(Default)]
struct Backlog {
    files: HashMap<String, Waiting>,
    turns: u64,
    is_writing: bool,
}

impl Backlog {
    fn add(&mut self, name: String, update: Update, drain: Option<oneshot::Sender<Infallible>>) {
        if self.files.len() >= BACKLOG && !self.files.contains_key(&name) {
            return;
        }
        self.turns += 1;
        let waiting = self.files.entry(name).or_insert_with(|| Waiting { turn: self.turns, ..Waiting::default() });
        waiting.update.absorb(update);
        waiting.drains.extend(drain);
    }

    fn put_back(&mut self, name: String, mut update: Update) {
        let waiting = self.files.entry(name).or_default();
        update.absorb(std::mem::take(&mut waiting.update));
        waiting.update = update;
    }

    /// Those that a drain waits for come first, and then the oldest.
    fn take(&mut self) -> Vec<(String, Waiting)> {
        let mut names: Vec<_> = self.files.iter().map(|(name, one)| (one.drains.is_empty(), one.turn, name)).collect();
        names.sort_unstable();
        let names: Vec<String> = names.into_iter().take(BATCH).map(|(.., name)| name.clone()).collect();
        self.is_writing = true;
        names.iter().filter_map(|name| self.files.remove_entry(name)).collect()
    }

    fn is_urgent(&self) -> bool {
        self.files.values().any(|waiting| !waiting.drains.is_empty())
    }
}

pub struct Writer {
    api: Api,
    options: Options,
    installation: Installation,
    backlog: watch::Sender<Backlog>,
}

impl Writer {
    pub fn new(api: Api, options: Options, installation: Installation) -> Self {
        Self { api, options, installation, backlog: watch::Sender::default() }
    }

    pub fn is_on(&self) -> bool {
        self.options.case_limit > 0
    }

    /// Queues what a report says about a hold, or about a failure that starts none.
    pub fn add(&self, report: &Report) {
        let updates = Update::from_report(report).chain(Update::of_unheld(report, &self.installation.namespace));
        for (name, update) in updates.filter(|_| self.is_on()) {
            self.backlog.send_modify(|backlog| backlog.add(name, update, None));
        }
    }

    /// Files a node's pods before its drain.
    pub async fn before_drain(&self, record: &Arc<Record>, node: &str, pods: Snapshot) {
        let Some(name) = file_of(record).filter(|_| self.is_on()) else { return };
        let mut update = Update::of(record, Some(node.into()), self.api.clock().now());
        update.healthy_drains.extend(record.hold().filter(|hold| !hold.condition.is_failed()).and(pods.failure));
        update.snapshots.push(PendingSnapshot::Begun(pods));
        let (sender, stored) = oneshot::channel();
        self.backlog.send_modify(|backlog| backlog.add(name, update, Some(sender)));
        let _ = timeout(DRAIN_TIMEOUT, stored).await;
    }

    /// Returns when nothing is left to write.
    pub async fn flushed(&self) {
        let _ = self.backlog.subscribe().wait_for(|backlog| backlog.files.is_empty() && !backlog.is_writing).await;
    }

    /// Drops what is waiting, when another replica leads.
    pub fn forget(&self) {
        self.backlog.send_replace(Backlog::default());
    }

    /// Writes and prunes for as long as this replica leads. `running` is asked at first, to make up for the time without a
    /// leader, and says `None` if it cannot tell. `idle` says when more urgent work leaves room.
    pub async fn run<F: Future<Output = ()>>(
        &self,
        running: impl Fn() -> Option<Running>,
        idle: impl Fn() -> F,
    ) -> Infallible {
        if !self.is_on() {
            return std::future::pending().await;
        }
        let mut catalog = self.load(running).await;
        let (mut pauses, mut changes) = (PAUSES.build(), self.backlog.subscribe());
        loop {
            if self.round(&mut catalog).await {
                pauses = PAUSES.build();
            } else {
                // A file that cannot be written must not make a drain go without its pods being filed.
                let _ = timeout(pauses.next().unwrap_or_default(), changes.wait_for(Backlog::is_urgent)).await;
            }
            let left = catalog.next_expiry().map(|time| self.api.clock().now().duration_until(time));
            let left = left.map_or(LONGEST_SLEEP, |left| left.try_into().unwrap_or_default()).min(LONGEST_SLEEP);
            let _ = timeout(left, changes.wait_for(|backlog| !backlog.files.is_empty())).await;
            tokio::select! {
                () = idle() => {}
                _ = changes.wait_for(Backlog::is_urgent) => {}
            }
        }
    }

    fn namespace(&self) -> &str {
        &self.options.place.case_namespace
    }

    /// Lists the files until that works. What happens meanwhile waits in the backlog.
    async fn load(&self, running: impl Fn() -> Option<Running>) -> Catalog {
        let mut pauses = PAUSES.build();
        loop {
            match self.catch_up(running()).await {
                Ok(catalog) => return catalog,
                Err(error) => tracing::warn!(namespace = self.namespace(), %error, "cannot list the case files"),
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    /// Lists the files, and queues what they have missed: a start, a step, an end, or the labels of today's version.
    async fn catch_up(&self, running: Option<Running>) -> Result<Catalog, Error> {
        let (now, is_known) = (whole_seconds(self.api.clock().now()), running.is_some());
        let by_file = |(record, node): (Arc<Record>, _)| Some((file_of(&record)?, (record, node)));
        let mut running: HashMap<_, _> = running.into_iter().flatten().filter_map(by_file).collect();
        let mut catalog = Catalog::new(self.options.case_retention, self.options.case_limit.into());
        let mut updates = Vec::new();
        let compare = |file: CaseFile| {
            catalog.put(&file);
            let (name, shown) = (file.meta.name.to_string(), running.remove(&*file.meta.name));
            let Ok(case) = &file.case else { return };
            let unseen = || Update { end: Some(End { at: now, reason: End::UNSEEN.into() }), ..Update::default() };
            let update = match shown {
                Some((record, node)) => missed::update(Some(case), &record, node, now),
                None => (is_known && case.end.is_none()).then(unseen),
            };
            updates.extend(update.or((!file.is_labelled()).then(Update::default)).map(|update| (name, update)));
        };
        CaseFile::list(&self.api, self.namespace(), Some(&self.installation), compare).await?;
        let unfiled = running.into_iter();
        updates.extend(unfiled.filter_map(|(name, (it, node))| Some((name, missed::update(None, &it, node, now)?))));
        self.backlog.send_modify(|backlog| {
            for (name, mut update) in updates {
                // What this leader has seen itself is the better account.
                let seen = backlog.files.remove(&name).unwrap_or_default();
                update.drop_what_is_in(&seen.update);
                update.absorb(seen.update);
                backlog.add(name.clone(), update, None);
                backlog.files.entry(name).and_modify(|waiting| waiting.drains = seen.drains);
            }
        });
        Ok(catalog)
    }

    /// Prunes, and writes one batch. Returns whether nothing has to be tried again.
    async fn round(&self, catalog: &mut Catalog) -> bool {
        let mut batch = Vec::new();
        self.backlog.send_modify(|backlog| batch = backlog.take());
        let needs_no_room = |(name, waiting): &(String, Waiting)| catalog.has(name) || waiting.update.unheld.is_some();
        let (mut known, mut new): (Vec<_>, Vec<_>) = batch.into_iter().partition(needs_no_room);
        new.retain(|(_, waiting)| waiting.update.can_open());

        // The holds that end in this batch may be what makes room for those that start in it.
        let mut is_done = self.write_all(catalog, &mut known).await;
        let is_pruned = self.prune(catalog, new.len()).await;
        let mut no_room = new.split_off(new.len().min(catalog.room()));
        is_done &= self.write_all(catalog, &mut new).await && is_pruned;
        if is_pruned && !no_room.is_empty() {
            let (holds, limit) = (no_room.len(), self.options.case_limit);
            let never_filed = Gap::around(no_room.drain(..).filter_map(|(_, waiting)| waiting.update.time()));
            self.note_gaps(Gaps { never_filed, deleted: None }).await;
            tracing::warn!(holds, limit, "no room for a case file: all belong to running holds (--case-limit)");
        }
        self.backlog.send_modify(|backlog| {
            for (name, waiting) in known.into_iter().chain(new).chain(no_room) {
                backlog.put_back(name, waiting.update);
            }
            backlog.is_writing = false;
        });
        is_done
    }

    /// Leaves in `batch` what has to be tried again, and returns whether that is nothing.
    async fn write_all(&self, catalog: &mut Catalog, batch: &mut Vec<(String, Waiting)>) -> bool {
        let writes = std::mem::take(batch).into_iter().map(|(name, waiting)| (catalog.has(&name), name, waiting));
        let mut writes = stream::iter(writes.collect::<Vec<_>>())
            .map(|(exists, name, mut waiting)| async move {
                let outcome = self.write(&name, exists, &mut waiting.update).await;
                waiting.drains.clear();
                (name, waiting, outcome)
            })
            .buffer_unordered(PARALLEL);
        while let Some((name, waiting, outcome)) = writes.next().await {
            match outcome {
                Ok(Some(file)) => catalog.put(&file),
                Ok(None) => catalog.remove(&name),
                Err(error) => {
                    tracing::warn!(namespace = self.namespace(), name, %error, "cannot write a case file");
                    // A missing right or namespace can be mended, but the server will never take what it calls invalid.
                    batch.extend((!matches!(error.code(), Some(400 | 413))).then_some((name, waiting)));
                }
            }
        }
        batch.is_empty()
    }

    /// Returns the file as it is stored afterwards.
    async fn write(&self, name: &str, exists: bool, update: &mut Update) -> Result<Option<CaseFile>, Error> {
        let files = CONFIG_MAPS.within(self.namespace());
        let mut stored = if exists { CaseFile::get(&self.api, self.namespace(), name).await? } else { None };
        self.check_names(update).await?;
        if stored.is_none() {
            let Some(mut case) = update.open() else { return Ok(None) };
            self.fill(&mut case, update).await;
            let object = store::object(name, &case, &self.installation, false);
            match self.api.create(&files, &object).await {
                // The reply to an earlier try was lost, or the file is unreadable.
                Err(error) if error.is_conflict() => stored = CaseFile::get(&self.api, self.namespace(), name).await?,
                created => return CaseFile::parse(&created?).map(Some),
            }
        }
        let Some(file @ CaseFile { meta, case: Ok(before), .. }) = &stored else { return Ok(stored) };
        let mut case = before.clone();
        self.fill(&mut case, update).await;
        if case == *before && file.is_labelled() {
            return Ok(stored);
        }
        let object = store::object(name, &case, &self.installation, file.damaged_supplement.is_some());
        CaseFile::parse(&self.api.merge(&files, meta, object).await?).map(Some)
    }

    /// Without the guard, a signature is a name that anybody could have typed.
    async fn check_names(&self, update: &mut Update) -> Result<(), Error> {
        let has_vouched = update.people.iter().any(|(_, person)| matches!(person, Person::Vouched(_)));
        if has_vouched && !signatures::are_checked(&self.api, &self.installation).await? {
            for (_, person) in &mut update.people {
                if let Person::Vouched(name) = person {
                    *person = Person::Typed(std::mem::take(name));
                }
            }
        }
        Ok(())
    }

    /// Returns whether nothing has to be tried again.
    async fn note_gaps(&self, gaps: Gaps) -> bool {
        let Err(error) = gaps.add(&self.api, self.namespace(), &self.installation).await else { return true };
        tracing::warn!(namespace = self.namespace(), %error, "cannot note which case files are missing");
        false
    }

    /// Applies an update, with the snapshots that the file lacks. They stay in the update, for another try.
    async fn fill(&self, case: &mut Case, update: &mut Update) {
        update.apply(case);
        let Some(node) = update.node.clone() else { return };
        for index in 0..update.snapshots.len() {
            let pending = &mut update.snapshots[index];
            let mut snapshot = match pending {
                _ if !pending.improves(case) => continue,
                PendingSnapshot::Taken(_) => continue,
                PendingSnapshot::Begun(snapshot) => snapshot.clone(),
                PendingSnapshot::Wanted(failure) => Snapshot::begin(&self.api, &node, *failure).await,
            };
            snapshot.complete(&self.api, &node).await;
            *pending = PendingSnapshot::Taken(snapshot);
            update.apply(case);
        }
    }

    /// Deletes the files that are due. Returns whether nothing has to be tried again.
    async fn prune(&self, catalog: &mut Catalog, arriving: usize) -> bool {
        if catalog.due(self.api.clock().now(), arriving).is_empty() {
            return true;
        }
        // Files that somebody has deleted by hand have made room already.
        let (files, mut uids) = (store::files_of(self.namespace(), Some(&self.installation)), HashSet::new());
        let listing =
            self.api.list_as(&files, Paging::OnlyMetadata, |text| uids.extend(Meta::of(text).map(|it| it.uid)));
        if let Err(error) = listing.await {
            tracing::warn!(namespace = self.namespace(), %error, "cannot list the case files");
            return false;
        }
        catalog.keep_only(&uids);
        let due = catalog.due(self.api.clock().now(), arriving);
        let deleted = Gap::around(due.iter().filter_map(|(name, _)| catalog.time_of(name)));
        if !self.note_gaps(Gaps { deleted, never_filed: None }).await {
            return false;
        }
        for (name, uid) in due {
            match self.api.delete(&CONFIG_MAPS.within(self.namespace()), &name, &only_with(&uid)).await {
                Err(error) if !error.is_not_found() && !error.is_conflict() => {
                    tracing::warn!(namespace = self.namespace(), name, %error, "cannot delete a case file");
                    return false;
                }
                _ => catalog.remove(&name),
            }
        }
        true
    }
}
