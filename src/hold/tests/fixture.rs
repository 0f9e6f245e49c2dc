//! One machine and a controller for it, driven by chained calls.

use jiff::Timestamp;

use super::objects::{Machine, Meta, NAMESPACE, Node, POOL, Style, is_for_node, machine_facts};
use crate::{
    base::{Length, Resources},
    hold::{
        Capturing, Claim, Cleanup, Cordon, Decision, Drain, DrainReport, DrainTask, Facts, Health, HoldEvent, Job,
        JobReport, Layer, Lifecycle, LiveRead, MarkKey, NodeWatch, Order, Pinned, Rank, Reads, SetFacts, Settings,
        Source, Status, Step, Usage, Vacancy, Values, decide::decide, events_between, keys,
    },
};

/// When every test begins: 2030-01-01T00:00:00Z.
pub const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

pub fn length(text: &str) -> Length {
    text.parse().unwrap()
}

/// The time this long after [`START`].
pub fn at(text: &str) -> Timestamp {
    length(text).after(START)
}

pub fn budget(name: &str, amount: u64) -> Resources {
    Resources([(name.to_owned(), amount * 1000)].into_iter().collect())
}

pub fn layer(rank: Rank, write: impl FnOnce(&mut Values)) -> Layer {
    let mut values = Values::default();
    write(&mut values);
    Layer {
        source: Source { rank, created: None, name: "policy".into() },
        position: None,
        values,
        problems: Vec::new(),
    }
}

/// One of a machine's two objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum On {
    Machine,
    Node,
}

/// Something that happens to a case.
pub type Change = fn(Case) -> Case;

/// The facts that a case passes on as they are.
#[derive(Clone, Debug, Default)]
pub struct Extra {
    pub nodes: NodeWatch,
    pub pool_in_doubt: bool,
    pub cleanup: Option<Cleanup>,
    pub vacancy: Vacancy,
    /// Whether the set has yet to count a machine that was handed back.
    pub is_unadopted: bool,
    pub has_just_returned: bool,
    pub hibernates_at: Option<Timestamp>,
    pub pinned: Option<(Timestamp, Pinned)>,
    pub job_reports: Vec<JobReport>,
    pub capturing: Capturing,
    pub unasked_collectors: u32,
    pub adjustments: Vec<Adjustment>,
}

/// A change to the facts of every decision, given the time at which it was made.
type Adjustment = (fn(&mut Facts, Timestamp), Timestamp);

/// Only [`Case::settle`], [`Case::after`] and [`Case::step`] run the controller.
#[derive(Clone, Debug)]
pub struct Case {
    pub style: Style,
    pub machine: Machine,
    pub node: Option<Node>,
    /// What the cache shows of the Node, if that is behind.
    pub cached_node: Option<Node>,
    pub node_can_be_read: bool,
    /// What else cannot be read.
    pub unreadable: Option<LiveRead>,
    /// How many seconds the controller's own clock is ahead.
    pub skew: i64,
    pub extra: Extra,
    pub wanted_from: Option<Timestamp>,
    pub blocks_from: Option<Timestamp>,
    pub has_room: bool,
    pub pool_is_empty: bool,
    pub layers: Vec<Layer>,
    pub usage: Usage,
    pub lifecycle: Lifecycle,
    pub drain: Option<(Timestamp, Drain)>,
    pub now: Timestamp,
    pub writes: Vec<Step>,
    pub reads: Vec<LiveRead>,
    pub told: Vec<HoldEvent>,
}

impl Case {
    pub fn new() -> Self {
        Self::of(Style::Sets)
    }

    pub fn of(style: Style) -> Self {
        Self {
            style,
            machine: Machine::running("m", "set-1"),
            node: Some(Node::ready("uid-1", START)),
            cached_node: None,
            node_can_be_read: true,
            unreadable: None,
            skew: 0,
            extra: Extra { nodes: NodeWatch::Up, ..Extra::default() },
            wanted_from: None,
            blocks_from: None,
            has_room: false,
            pool_is_empty: false,
            layers: Vec::new(),
            usage: Usage::default(),
            lifecycle: Lifecycle::Running,
            drain: None,
            now: START,
            writes: Vec::new(),
            reads: Vec::new(),
            told: Vec::new(),
        }
    }

    /// A healthy machine, held for 72 hours by `now` on its Node.
    pub fn held() -> Self {
        Self::new().ask("now").settle()
    }

    /// A failed, detached machine, held for 72 hours unasked.
    pub fn automatic() -> Self {
        Self::new().policy(|v| v.auto_preserve_max = Some(1)).fail().settle()
    }

    /// A healthy machine, held for 72 hours because of a cordon.
    pub fn cordoned() -> Self {
        Self::new().policy(|v| v.cordoned_max = Some(1)).cordon(Cordon::ByPerson).settle()
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// Changes the facts from now on, as a provider would. `change` gets the present time.
    pub fn where_facts(self, change: fn(&mut Facts, Timestamp)) -> Self {
        self.with(|case| case.extra.adjustments.push((change, case.now)))
    }

    pub fn with_node(self, change: impl FnOnce(&mut Node)) -> Self {
        self.with(|case| change(case.node.as_mut().unwrap()))
    }

    fn meta_mut(&mut self, on: On) -> &mut Meta {
        match on {
            On::Machine => &mut self.machine.meta,
            On::Node => &mut self.node.as_mut().unwrap().meta,
        }
    }

    pub fn annotate(self, on: On, key: &str, value: &str) -> Self {
        self.with(|case| case.meta_mut(on).annotate(key, Some(value)))
    }

    pub fn remove(self, on: On, key: &str) -> Self {
        self.with(|case| case.meta_mut(on).annotate(key, None))
    }

    /// Writes an annotation that the pool would put back.
    pub fn give_by_template(self, on: On, key: &str, value: &str) -> Self {
        self.annotate(on, key, value).with(|case| {
            case.meta_mut(on).template.insert(MarkKey::annotation(key), value.into());
        })
    }

    pub fn ask(self, mode: &str) -> Self {
        self.annotate(On::Node, keys::PRESERVE, mode)
    }

    pub fn lasting(self, length: &str) -> Self {
        self.annotate(On::Node, keys::FOR, length)
    }

    pub fn release(self) -> Self {
        self.remove(On::Node, keys::PRESERVE)
    }

    /// Gives an order to the running hold, and lets the controller act on it.
    pub fn order(self, order: Order) -> Self {
        let start = self.hold().start.to_string();
        self.annotate(On::Node, order.key(), &start).settle()
    }

    pub fn cordon(self, cordon: Cordon) -> Self {
        self.with_node(|node| node.cordon = cordon)
    }

    /// Changes the policy that names the pool.
    pub fn policy(mut self, write: impl FnOnce(&mut Values)) -> Self {
        if self.layers.is_empty() {
            self.layers.push(layer(Rank::PoolPolicy, |_| {}));
        }
        write(&mut self.layers[0].values);
        self
    }

    pub fn without_replacements(self) -> Self {
        self.policy(|v| v.max_replacements = Some(0))
    }

    pub fn frozen(self, frozen: bool) -> Self {
        self.policy(|v| v.frozen = Some(frozen))
    }

    pub fn during(self, lifecycle: Lifecycle) -> Self {
        self.with(|case| case.lifecycle = lifecycle)
    }

    /// Puts another machine of the pool beside this one.
    pub fn beside(mut self, name: &str, other: &Self) -> Self {
        self.usage.set(name, other.claim());
        self
    }

    pub fn report(mut self, kind: &str, status: Option<bool>) -> Self {
        if let Some(node) = &mut self.node {
            node.report(kind, status, self.now);
        }
        self
    }

    pub fn sicken(self) -> Self {
        self.report("Ready", None).with(|case| case.machine.status = Status::Unhealthy)
    }

    pub fn fail(self) -> Self {
        self.sicken().with(|case| case.machine.status = Status::Failed { id: case.now.to_string() })
    }

    pub fn heal(self) -> Self {
        self.report("Ready", Some(true)).with(|case| case.machine.status = Status::Running)
    }

    /// Heals the machine, and waits out the default grace.
    pub fn recover(self) -> Self {
        self.heal().settle().after("10m")
    }

    /// The set wants to remove the machine.
    pub fn wanted(self) -> Self {
        self.with(|case| case.wanted_from = Some(case.now))
    }

    /// The set is current and short of running machines.
    pub fn with_room(self) -> Self {
        self.with(|case| (case.has_room, case.wanted_from) = (true, None))
    }

    /// The cache misses what happens to the Node from here on.
    pub fn stall_cache(self) -> Self {
        self.with(|case| case.cached_node.clone_from(&case.node))
    }

    /// Time passes while the controller is down.
    pub fn sleep(self, time: &str) -> Self {
        self.with(|case| case.now = length(time).after(case.now))
    }

    pub fn after(self, time: &str) -> Self {
        self.sleep(time).settle()
    }

    /// Forgets what was written and told so far.
    pub fn afresh(self) -> Self {
        Self { writes: Vec::new(), reads: Vec::new(), told: Vec::new(), ..self }
    }

    pub fn settle(mut self) -> Self {
        assert!(!self.run(20), "the writes do not end: {:#?}", self.writes.last());
        self
    }

    /// The controller makes one write, and is killed.
    pub fn step(mut self) -> Self {
        self.run(1);
        self
    }

    /// Returns whether all of the allowed writes were made.
    fn run(&mut self, mut allowed: usize) -> bool {
        let mut reads = Reads::default();
        while allowed > 0 {
            self.usage.set(&self.machine.name, self.claim());
            let Decision { step, remark, .. } = self.decide_with(|facts| facts.reads = reads);
            if let Some(Step::Read(read)) = step {
                reads = self.read(read, reads);
                continue;
            }
            let warning = remark.filter(|remark| matches!(remark, HoldEvent::Warning(_)));
            self.told.extend(warning.filter(|warning| self.told.last() != Some(warning)));
            match step {
                None => return false,
                // The write's precondition fails, and the Node is read again.
                Some(Step::Node { .. }) if self.cached_node.take().is_some() => {}
                Some(step) => {
                    self.write(step);
                    allowed -= 1;
                }
            }
        }
        true
    }

    fn read(&mut self, read: LiveRead, before: Reads) -> Reads {
        let mut reads = before;
        let fails = self.unreadable == Some(read) || (read == LiveRead::Node && !self.node_can_be_read);
        reads.set(read, !fails);
        reads.server_time = Some(self.now);
        assert_ne!(reads, before, "{read:?} is read again");
        self.cached_node.take_if(|_| read == LiveRead::Node && !fails);
        self.reads.push(read);
        reads
    }

    fn write(&mut self, step: Step) {
        let old = self.record().cloned();
        if is_for_node(self.style, &step) {
            self.node.as_mut().unwrap().apply(&step);
        } else {
            self.machine.apply(&step);
        }
        self.told.extend(events_between(old.as_ref(), self.record()));
        self.writes.push(step);
    }

    fn claim(&self) -> Claim {
        self.record().map(|record| Claim::of(record, self.machine.meta.deleting)).unwrap_or_default()
    }

    /// The next decision, if everything has just been read live.
    pub fn decide(&self) -> Decision {
        self.decide_with(|_| {})
    }

    pub fn decide_with(&self, change: impl FnOnce(&mut Facts)) -> Decision {
        self.with_facts(|facts| {
            change(facts);
            decide(facts, &|| None, self.now)
        })
    }

    /// The next decision, if nothing has been read live.
    pub fn decide_from_cache(&self) -> Decision {
        self.decide_with(|facts| facts.reads = Reads::default())
    }

    pub fn health(&self) -> Health {
        self.with_facts(|facts| Health::of(facts, self.now))
    }

    /// The drain that evicts pods, if one is due.
    pub fn eviction(&self) -> Option<DrainTask> {
        self.drain_task().filter(|task| task.evicts())
    }

    pub fn drain_task(&self) -> Option<DrainTask> {
        self.decide().jobs.into_iter().find_map(|job| if let Job::Drain(task) = job { Some(task) } else { None })
    }

    /// Whether the next decision asks for the node's true size.
    pub fn is_weighed(&self) -> bool {
        let is_asked = std::cell::Cell::new(false);
        let true_size = || {
            is_asked.set(true);
            None
        };
        self.with_facts(|facts| decide(facts, &true_size, self.now));
        is_asked.get()
    }

    fn with_facts<T>(&self, judge: impl FnOnce(&mut Facts) -> T) -> T {
        let (extra, mut reads) = (self.extra.clone(), Reads::default());
        for read in [LiveRead::Node, LiveRead::Clock, LiveRead::Members, LiveRead::Holds] {
            reads.set(read, true);
        }
        reads.server_time = Some(self.now);
        let since = self.drain.as_ref().map(|(since, _)| *since).or(extra.pinned.as_ref().map(|(since, _)| *since));
        let report = since.map(|since| {
            JobReport::Drain(DrainReport {
                since,
                evicts: self.drain.is_some(),
                progress: self.drain.clone().map_or(Drain::Skipped, |(_, progress)| progress),
                pinned: extra.pinned.clone().map(|(_, pinned)| pinned).unwrap_or_default(),
            })
        });
        let node = self.cached_node.as_ref().or(self.node.as_ref());
        let standing = self.machine.standing(self.style);
        let set = SetFacts {
            wanted_from: self.wanted_from,
            blocks_from: self.blocks_from,
            has_room: standing.has_room || self.has_room,
            template: self.machine.meta.template.clone(),
            ..standing
        };
        let mut facts = Facts {
            namespace: NAMESPACE,
            machine: machine_facts(self.style, &self.machine, node, set),
            node: node.map(|node| node.facts(self.style)),
            reads,
            own_clock: self.now + jiff::SignedDuration::from_secs(self.skew),
            nodes: extra.nodes,
            pool_in_doubt: extra.pool_in_doubt,
            cleanup: extra
                .cleanup
                .or((self.lifecycle == Lifecycle::Uninstalling).then_some(Cleanup { may_destroy: true })),
            vacancy: Vacancy { is_member: self.machine.owned && !extra.is_unadopted, ..extra.vacancy },
            has_just_returned: extra.has_just_returned,
            hibernates_at: extra.hibernates_at,
            pool: POOL.into(),
            settings: &Settings::merge(&self.layers),
            usage: &self.usage,
            lifecycle: self.lifecycle,
            pool_is_empty: self.pool_is_empty,
            job_reports: &report.into_iter().chain(extra.job_reports).collect::<Vec<_>>(),
            capturing: &extra.capturing,
            unasked_collectors: extra.unasked_collectors,
        };
        for (change, time) in extra.adjustments {
            change(&mut facts, time);
        }
        judge(&mut facts)
    }
}
