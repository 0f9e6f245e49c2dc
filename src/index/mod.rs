//! The controller's view of both clusters, as a pure value: no I/O, no clock, no lock and no queue.
//!
//! Objects go in, from a watch or as the reply to a call. Out come the [`Effects`]: which machines to decide about, and
//! what to tell. Each part has one job and keeps its state to itself, and [`Index`] only passes changes between them.

mod cache;
mod call;
mod circumstances;
mod facts;
mod live;
mod notes;
mod orphans;
mod overview;
mod people;
mod pools;
mod reports;
mod scrape;
mod sizes;
mod tombstones;
mod vacancy;
mod waking;

#[cfg(test)]
mod tests;

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use self::{
    cache::Update,
    circumstances::Circumstances,
    facts::decide_about,
    notes::Notes,
    orphans::Orphans,
    overview::unseen_record,
    pools::Pools,
    scrape::{hold_samples, pool_samples},
    tombstones::Tombstones,
    vacancy::has_just_returned,
    waking::{Waking, matters_to_others},
};
use crate::{
    api::{Change, Meta, Name, Resource, Version},
    hold::{Claim, Decision, DrainMode, HoldEvent, JobReport, NodeWatch, Record, State, Step, Stored, Warning, keys},
    installation::Side,
    model::{Fleet, Machine, Node},
    policy::{self, MatchingNodes, Overview, Policy, PoolView},
    provider::{Provider, Related},
};

pub use self::{
    cache::{Cache, Collection, Object},
    call::{Call, Write},
    circumstances::Time,
    live::Live,
    orphans::{Next, missing_machine},
    pools::PoolNames,
    reports::{Line, Report, Subject},
    scrape::{HoldSample, PoolSample, Scrape},
    waking::{Key, Lane, lane},
};
pub struct Index {
    pub circumstances: Circumstances,
    cache: Cache,
    pools: Pools,
    notes: Notes,
    orphans: Orphans,
    tombstones: Tombstones,
    /// The Machines and Nodes that have left their watch and are not known to be gone. They are read instead.
    unwatched: HashSet<Key>,
    waking: Waking,
    reports: Vec<Report>,
    pools_changed: bool,
}

/// What has followed from the changes since this was last taken.
pub struct Effects {
    pub wake: Vec<(Key, Lane)>,
    pub reports: Vec<Report>,
    /// Whether a policy's status or the overview may have changed.
    pub pools_changed: bool,
}

/// A collection to watch, and where it is.
pub struct Feed {
    pub side: Side,
    pub resource: Resource,
    pub collection: Collection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Watch,
    /// A read of a Node, which may have left the watch's selector.
    NodeRead,
    Reply,
}

impl Index {
    pub fn new(namespace: &str, provider: Arc<dyn Provider>, default_drain: Option<DrainMode>) -> Self {
        let circumstances = Circumstances { namespace: namespace.into(), ..Circumstances::default() };
        let (pools, notes, orphans, tombstones, unwatched, waking, reports, pools_changed) = Default::default();
        let cache = Cache::new(provider, default_drain);
        Self { circumstances, cache, pools, notes, orphans, tombstones, unwatched, waking, reports, pools_changed }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn fleet(&self) -> &Fleet {
        self.cache.fleet()
    }

    pub fn now(&self) -> Timestamp {
        self.circumstances.time.now
    }

    pub fn take_effects(&mut self) -> Effects {
        let (reports, pools_changed) = (std::mem::take(&mut self.reports), std::mem::take(&mut self.pools_changed));
        Effects { wake: self.waking.take(&self.cache), reports, pools_changed }
    }

    /// A standby keeps its view up to date, and neither wakes nor tells anything.
    pub fn set_leading(&mut self, is_leading: bool) {
        self.waking.is_leading = is_leading;
        self.notes.clear();
        self.pools.count_held_time(Some(self.now()));
        self.pools.count_held_time(is_leading.then_some(self.now()));
        self.waking.all(self.cache.fleet());
        self.pools_changed = true;
    }

    pub fn inherit_holds(&mut self) {
        self.cache.inherit_holds();
    }

    /// What must be watched. Of the Nodes it is those that match the selector.
    pub fn feeds(&self, node_selector: Option<&str>) -> Vec<Feed> {
        let provider = self.cache.provider();
        let mut all = Vec::from_iter(provider.machines().map(|machines| (machines, Collection::Machines)));
        all.extend(provider.surroundings().into_iter().map(|(resource, it)| (resource, Collection::Related(it))));
        all.insert(0, (policy::RESOURCE.within(&self.circumstances.namespace), Collection::Policies));
        let resource = node_selector.into_iter().fold(Resource::NODES, Resource::with_labels);
        let others = all.into_iter().map(|(resource, collection)| Feed { side: Side::Control, resource, collection });
        [Feed { side: Side::Target, resource, collection: Collection::Nodes }].into_iter().chain(others).collect()
    }

    /// Takes in what a watch reports. An object that cannot be read is an error, and stays as it was last known.
    pub fn take_in(&mut self, feed: &Feed, change: &Change) -> serde_json::Result<()> {
        let (collection, was) = (feed.collection, self.circumstances.nodes);
        match change {
            Change::Seen(text) => self.load(self.cache.parse(collection, text)?, Route::Watch),
            Change::Gone(text) => Meta::of(text).map(|last| self.forget(collection, &last, last.is_deleting()))?,
            Change::Listed { uids, .. }
                if matches!(collection, Collection::Related(Related::Cluster(_))) && uids.is_empty() =>
            {
                self.forget(collection, &Meta::default(), true);
            }
            Change::Listed { uids, version } => {
                let lacking =
                    self.cache.known(collection).filter(|meta| !uids.contains(&meta.uid) && meta.version <= **version);
                for last in lacking.map(|meta| Meta { version: (*version).clone(), ..meta.clone() }).collect::<Vec<_>>()
                {
                    self.forget(collection, &last, last.is_deleting());
                }
            }
            Change::Rewound => {
                self.tombstones = Tombstones::default();
                self.cache.forget_versions(collection);
            }
            Change::Up | Change::Down(_) => {}
        }
        self.circumstances.follow_watch(feed.side, feed.resource.plural, change);
        match was {
            _ if was == self.circumstances.nodes => {}
            NodeWatch::NeverListed => self.apply(vec![Update::Settings]),
            _ => self.waking.holds(self.cache.fleet()),
        }
        Ok(())
    }

    /// Takes in the answer to a call: the object as it now is, or `None` if the one with this `uid` does not exist.
    pub fn take_reply(&mut self, call: &Call, uid: Option<String>, reply: Option<&str>) -> serde_json::Result<()> {
        let (_, _, collection) = call.target();
        if let Some(text) = reply {
            let route = if call.machines.is_none() && call.write.is_none() { Route::NodeRead } else { Route::Reply };
            self.load(self.cache.parse(collection, text)?, route);
        } else if let Some(uid) = uid {
            self.forget(
                collection,
                &Meta { name: call.name.clone(), uid, version: Version::newest(), ..Meta::default() },
                true,
            );
        }
        Ok(())
    }

    /// Takes in a machine from a list of the held ones. If it is a Node, the watch's selector may leave it out.
    pub fn take_held(&mut self, text: &str) {
        let collection =
            if self.cache.provider().machines().is_some() { Collection::Machines } else { Collection::Nodes };
        match self.cache.parse(collection, text) {
            Ok(Object::Node(node)) if !self.fleet().nodes.contains_key(&node.meta.name) => {
                if node.record.record().is_some_and(|record| record.namespace == self.circumstances.namespace) {
                    self.unwatched.insert(Key::Node(node.meta.name.clone()));
                    self.load(Object::Node(node), Route::NodeRead);
                }
            }
            parsed => parsed.into_iter().for_each(|object| self.load(object, Route::Reply)),
        }
    }

    fn load(&mut self, object: Object, route: Route) {
        let tracked = match &object {
            Object::Node(node) => Some((Key::Node(node.meta.name.clone()), &node.meta)),
            Object::Machine(machine) => Some((Key::Machine(machine.meta.name.clone()), &machine.meta)),
            _ => None,
        };
        if let Some((key, meta)) = tracked {
            // An object that the watch delivers is watched again, even if an earlier reply made us drop it.
            if route == Route::Watch {
                self.unwatched.remove(&key);
                self.tombstones.revive_if_last(meta);
            } else if route == Route::NodeRead && self.tombstones.revive(meta) {
                self.unwatched.insert(key);
            }
            if self.tombstones.has(meta) {
                return;
            }
        }
        let updates = self.cache.put(object, self.now());
        self.apply(updates);
    }

    /// Drops an object that seems to be gone. Unless that `is_certain`, it may only have left its watch's selector, and
    /// one on which we have work left is read from now on instead.
    fn forget(&mut self, collection: Collection, last: &Meta, is_certain: bool) {
        let (fleet, name) = (self.cache.fleet(), &last.name);
        let tracked = match collection {
            Collection::Nodes => {
                Some((Key::Node(name.clone()), fleet.nodes.get(name).map(|it| &it.meta), fleet.machine_of(name)))
            }
            Collection::Machines => {
                Some((Key::Machine(name.clone()), fleet.machine(name).map(|it| &it.meta), fleet.machine(name)))
            }
            _ => None,
        };
        if let Some((key, known, machine)) = tracked {
            // Another object may have its name already.
            let is_known = known.is_some_and(|known| known.uid == last.uid);
            if let Some(machine) = machine.filter(|it| is_known && !is_certain && self.has_work_left(it)) {
                self.unwatched.insert(key);
                return self.waking.machines([&machine.meta.name]);
            }
            self.tombstones.add(last);
            if !is_known {
                return;
            }
        }
        let updates = self.cache.remove(collection, name, self.now());
        self.apply(updates);
    }

    /// Whether forgetting a machine or its Node would leave marks or a VM behind. For a standby it never does.
    fn has_work_left(&self, machine: &Machine) -> bool {
        let is_running = |record: &Record| matches!(record.state, State::Held(_) | State::Ending(_));
        self.waking.is_leading && machine.record.record().map_or(machine.meta.labels.has(keys::PRESERVED), is_running)
    }

    /// The reads that stand in for the watch, for those of a machine's objects that have left it.
    pub fn unwatched_reads(&self, name: &str) -> Vec<Call> {
        let node = self.fleet().machine(name).and_then(|machine| machine.node.clone());
        let both = [(Some(Key::Machine(name.into())), self.cache.provider().machines()), (node.map(Key::Node), None)];
        let left = both.into_iter().filter_map(|(key, kind)| Some(Call::read(kind, self.unwatched.get(&key?)?.name())));
        left.collect()
    }

    /// Forgets a machine's objects that have left their watch. Returns whether they are kept, since work is left.
    pub fn drop_unwatched(&mut self, name: &str) -> bool {
        let left = self.unwatched_reads(name);
        if self.fleet().machine(name).is_some_and(|machine| self.has_work_left(machine)) {
            return !left.is_empty();
        }
        for call in left.iter().rev() {
            if let Some(last) = call.known(self.fleet()).cloned() {
                self.forget(call.target().2, &last, false);
            }
        }
        false
    }

    /// Passes changes to the cache on to the other parts.
    fn apply(&mut self, updates: Vec<Update>) {
        for update in updates {
            let fleet = self.cache.fleet();
            self.pools_changed |= match update {
                // A policy's status says how many nodes each of its rules matches.
                Update::Node { has_new_health: true, .. } | Update::NodeGone(_) => {
                    self.cache.failure_conditions().next().is_some()
                }
                Update::Machine { .. } | Update::Node { .. } | Update::Set { is_new: false, .. } | Update::Cluster => {
                    false
                }
                _ => true,
            };
            match update {
                Update::Machine { name, old, differs } => self.machine_changed(&name, old.as_deref(), differs),
                Update::MachineGone { last, node } => self.machine_gone(&last, node.as_deref()),
                Update::Node { name, has_new_health } => {
                    self.waking.node(fleet, &name);
                    if let Some(machine) = fleet.machine_of(&name).filter(|_| has_new_health) {
                        self.waking.machines(self.pools.followers(&self.cache.pool_of(machine)));
                    }
                }
                Update::NodeGone(name) => {
                    self.waking.node(fleet, &name);
                    self.orphans.forget(&name);
                    self.unwatched.remove(&Key::Node(name));
                }
                Update::Set { name, is_new } => {
                    self.waking
                        .machines(is_new.then(|| fleet.members(&name)).into_iter().flatten().map(|it| &it.meta.name));
                    self.waking.machines(fleet.concerned(&name).chain(self.pools.all_followers()));
                }
                Update::Lifecycle => {
                    tracing::info!(lifecycle = ?fleet.cluster.lifecycle, "the cluster's life cycle changed");
                    self.waking.all(fleet);
                }
                Update::Settings => {
                    self.pools.forget_settings();
                    self.waking.all(fleet);
                }
                Update::Cluster => self.waking.holds(fleet),
                Update::Inventory => {}
            }
        }
    }

    fn machine_changed(&mut self, name: &Name, old: Option<&Machine>, differs: bool) {
        let Some((pool, claim)) = self.fleet().machine(name).map(|it| (self.cache.pool_of(it), it.claim())) else {
            return;
        };
        // With a new version, a write that was under way has either landed or never will. But a hold whose first write
        // has lost a race keeps its slot until the next decision, or a later failure could take it meanwhile.
        let is_starting = claim == Claim::default() && old.is_some_and(|old| old.claim() == claim);
        if !(is_starting && self.waking.is_leading) {
            self.claim(name, &pool, claim);
        }
        let fleet = self.cache.fleet();
        let Some(machine) = fleet.machine(name).filter(|_| differs && self.waking.is_leading) else { return };
        self.reports.extend(Report::of_change(&self.cache, old, machine, self.now()));
        self.waking.machines([name]);
        self.pools_changed |= old.is_none_or(|old| {
            old.node != machine.node || [old, machine].iter().any(|it| unseen_record(&self.cache, it).is_some())
        });
        if old.is_none_or(|old| matters_to_others(&**self.cache.provider(), old, machine)) {
            let crowded_set = machine.set().filter(|set| fleet.surplus(set).is_some());
            self.waking.machines(
                self.pools.followers(&pool).chain(crowded_set.into_iter().flat_map(|set| fleet.concerned(set))),
            );
        }
    }

    fn machine_gone(&mut self, last: &Machine, node: Option<&Node>) {
        let (name, pool) = (&last.meta.name, self.cache.pool_of(last));
        if self.waking.is_leading && last.record != Stored::Nothing {
            self.reports.extend(Report::of_loss(&self.cache, last, node, self.now()));
            if let Some(node) = node {
                self.orphans.note_told(&node.meta.name);
            }
        }
        self.unwatched.remove(&Key::Machine(name.clone()));
        self.notes.forget(name);
        self.pools.follow(name, None);
        self.claim(name, &pool, Claim::default());
        self.waking.machines(self.pools.followers(&pool).chain([name]));
        last.node.iter().for_each(|node| self.waking.node(self.cache.fleet(), node));
    }

    fn claim(&mut self, machine: &Name, pool: &Arc<str>, claim: Claim) {
        for pool in self.pools.claim(machine, pool, claim, self.waking.is_leading.then_some(self.now())) {
            self.waking.machines(self.pools.followers(&pool));
            self.pools_changed = true;
        }
    }

    /// Decides about a machine, and reserves in its pool what the step would take. Both happen under one lock, which
    /// is what makes a limit hold under parallel workers.
    pub fn decide(&mut self, name: &str, live: &Live) -> Option<Decision> {
        let machine = self.cache.fleet().machine(name)?;
        let (name, pool) = (machine.meta.name.clone(), live.pool.as_ref().unwrap_or(&self.cache).pool_of(machine));
        self.pools.add(&pool);
        let view = self.pools.view(&pool, &self.cache)?;
        let (decision, has_failed) = decide_about(machine, &self.cache, live, &view, &self.circumstances, &self.notes);
        if let unheld @ Some(_) = self.notes.add_evidence(&name, &pool, &decision) {
            let report = Report::about(&self.cache, machine, self.fleet().node_of(machine), Vec::new(), self.now());
            self.reports.push(Report { unheld, ..report });
        }
        let (stored, has_just_returned) = (machine.claim(), has_just_returned(machine, self.now()));
        self.pools
            .follow(&name, (decision.follows_pool || machine.origin().is_some() || has_just_returned).then_some(&pool));
        match &decision.step {
            Some(Step::Machine { record, .. }) => {
                let next =
                    record.as_ref().map(|record| Claim::of(record, machine.meta.is_deleting())).unwrap_or_default();
                self.claim(&name, &pool, stored.reserve(next, has_just_returned));
            }
            // A write that timed out may still land, so its reservation stands while it is tried again.
            Some(_) => {}
            None => self.claim(&name, &pool, stored),
        }
        if let Some(remark) = self.notes.add_decision(&name, &decision, has_failed) {
            self.tell(&name, remark);
        }
        Some(decision)
    }

    /// Whether a write to this machine has failed, and what was reserved for it still stands.
    pub fn has_reservation(&self, name: &str) -> bool {
        self.pools
            .claim_by(name)
            .zip(self.fleet().machine(name))
            .is_some_and(|(claim, machine)| *claim != machine.claim())
    }

    pub fn pool_around(&self, machine: &str) -> Option<PoolView<'_>> {
        self.pools.view(&self.cache.pool_of(self.fleet().machine(machine)?), &self.cache)
    }

    pub fn next_for_node(&mut self, name: &str, gone: Option<&str>) -> Next {
        let (next, report) = self.orphans.next(&self.cache, &self.circumstances, name, gone);
        self.reports.extend(report);
        next
    }

    pub fn take_job_report(&mut self, machine: &Name, report: JobReport) {
        self.notes.add_job_report(machine, report);
        self.waking.machines([machine]);
    }

    /// Says once that the API server refuses a write, which the object itself then cannot show.
    pub fn note_refused_write(&mut self, machine: &str, warning: Warning) {
        if self.fleet().machine(machine).is_some() && self.notes.add_refused_write(machine, &warning) {
            self.tell(machine, HoldEvent::Warning(warning));
        }
    }

    fn tell(&mut self, machine: &str, event: HoldEvent) {
        let (cache, now) = (&self.cache, self.now());
        let report = |machine| Report::about(cache, machine, cache.fleet().node_of(machine), vec![event.into()], now);
        self.reports.extend(cache.fleet().machine(machine).map(report));
    }

    /// Only the leader shows holds and pools, so that two replicas never count one hold twice.
    pub fn scrape(&mut self) -> Scrape {
        let mut scrape =
            Scrape { leading: self.waking.is_leading, clock_skew: self.circumstances.time.skew, ..Scrape::default() };
        if scrape.leading {
            self.pools.count_held_time(Some(self.now()));
            (scrape.holds, scrape.pools) =
                (hold_samples(&self.cache), pool_samples(&self.cache, &mut self.pools, &self.notes));
        }
        scrape
    }

    /// There is none before the Nodes are known.
    pub fn overview(&mut self) -> Option<Overview> {
        (self.circumstances.nodes != NodeWatch::NeverListed).then(|| overview::overview(&self.cache, &mut self.pools))
    }

    /// Whether any machine is held or detached.
    pub fn has_holds(&self) -> bool {
        self.pools.have_holds()
    }

    pub fn pool_names(&mut self) -> PoolNames {
        self.pools.names(&self.cache)
    }

    /// This takes a pass over the fleet, if any policy has `failureConditions`.
    pub fn matching_nodes(&self) -> MatchingNodes {
        let (fleet, mut counts) = (self.fleet(), MatchingNodes::new());
        let named: HashSet<&str> = self.cache.failure_conditions().map(|rule| rule.kind.as_str()).collect();
        for machine in fleet.machines().take_while(|_| !named.is_empty()) {
            let conditions = fleet.node_of(machine).into_iter().flat_map(|node| &node.conditions);
            for condition in conditions.filter(|it| named.contains(&*it.kind)) {
                *counts.entry((self.cache.pool_of(machine), condition.kind.clone(), condition.status)).or_default() +=
                    1;
            }
        }
        counts
    }

    pub fn status_of(&self, policy: &Policy, names: &PoolNames, matching: &MatchingNodes) -> Value {
        let covered = names.with_machines.iter().filter(|pool| policy.covers(pool));
        let pools: Vec<_> = covered.filter_map(|pool| self.pools.view(pool, &self.cache)).collect();
        policy::status(policy, &pools, &names.empty, matching, self.cache.provider().ignored_setting(), self.now())
    }
}
