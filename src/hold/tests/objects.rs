//! A Machine and its Node as plain values, with a provider and an API server for them.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    base::Resources,
    hold::{
        Cause, ConditionEdit, Cordon, Edits, Found, MachineFacts, ManagerMarks, MarkKey, Marks, NodeCondition,
        NodeFacts, Origin, OwnersEdit, Peer, Preserved, Record, Refusal, Request, SetFacts, Status, Step, Stored, Vm,
        When, keys,
    },
};

pub const NAMESPACE: &str = "shoot";
pub const POOL: &str = "gpu";
/// The label by which a pool manager selects its objects.
pub const SELECTOR: &str = "example.com/selector";
pub const PRIORITY: &str = "example.com/priority";
pub const NO_SCALE_DOWN: &str = "example.com/scale-down-disabled";
pub const NO_REMEDIATION: &str = "example.com/skip-remediation";
pub const REPAIR_TRACE: &str = "example.com/termination-timestamp";

/// The ways in which pool managers differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Sets select machines by label, and scale down by priority.
    Sets,
    /// Like `Sets`, and the manager acts on the shared request key.
    SharedKey,
    /// Like `Sets`, and a health check judges every machine that is not marked.
    HealthChecked,
    /// No sets: the Node is labelled, and a replacement costs nothing extra.
    Claims,
    /// The Node is the only object.
    NodesOnly,
}

impl Style {
    pub const ALL: [Self; 5] = [Self::Sets, Self::SharedKey, Self::HealthChecked, Self::Claims, Self::NodesOnly];

    pub fn has_sets(self) -> bool {
        matches!(self, Self::Sets | Self::SharedKey | Self::HealthChecked)
    }

    fn machine_marks(self) -> ManagerMarks {
        ManagerMarks(
            [
                (When::Spared, mark(self.has_sets(), MarkKey::annotation, PRIORITY, Some("9"))),
                (When::Outside, mark(self.has_sets(), MarkKey::label, SELECTOR, None)),
                (When::Detached, mark(self == Self::HealthChecked, MarkKey::annotation, NO_REMEDIATION, Some(""))),
                (When::LetGo, mark(self == Self::SharedKey, MarkKey::annotation, keys::PRESERVE_SHARED, Some("false"))),
            ]
            .into(),
        )
    }

    fn node_marks(self) -> ManagerMarks {
        ManagerMarks(
            [
                (When::Held, mark(true, MarkKey::annotation, NO_SCALE_DOWN, Some("true"))),
                (When::Outside, mark(self == Self::Claims, MarkKey::label, SELECTOR, None)),
            ]
            .into(),
        )
    }
}

fn mark(applies: bool, mark: fn(&str) -> MarkKey, key: &str, value: Option<&str>) -> Marks {
    applies.then(|| (mark(key), value.map(str::to_owned))).into_iter().collect()
}

/// What the two kinds of object have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    pub found: Found,
    pub template: Found,
    pub record: Stored,
    pub deleting: bool,
}

impl Meta {
    fn selected() -> Self {
        Self { found: Found::from([(MarkKey::label(SELECTOR), POOL.into())]), ..Self::default() }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.found.iter().find(|(mark, _)| matches!(mark, MarkKey::Annotation(k) if k == key)).map(|(_, v)| v.as_str())
    }

    pub fn has_label(&self, key: &str) -> bool {
        self.found.keys().any(|mark| matches!(mark, MarkKey::Label(k) if k == key))
    }

    pub fn request(&self) -> Request {
        Request::read(|key| self.annotation(key))
    }

    pub fn set(&mut self, mark: MarkKey, value: Option<&str>) {
        let is_record =
            matches!(&mark, MarkKey::Annotation(key) if [keys::RECORD, keys::ADDENDUM].contains(&key.as_str()));
        match value {
            Some(value) => self.found.insert(mark, value.into()),
            None => self.found.remove(&mark),
        };
        if is_record {
            self.record = Stored::read(|key| self.annotation(key));
        }
    }

    pub fn annotate(&mut self, key: &str, value: Option<&str>) {
        self.set(MarkKey::annotation(key), value);
    }

    fn edit(&mut self, edits: &Edits) {
        for (mark, value) in edits {
            self.set(mark.clone(), value.as_deref());
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub meta: Meta,
    pub name: String,
    /// The set that made it.
    pub set: String,
    /// Whether that set is its controller.
    pub owned: bool,
    pub status: Status,
    pub vm: Vm,
    pub peer: Option<Peer>,
    pub unsupported: Option<Refusal>,
}

impl Machine {
    pub fn running(name: &str, set: &str) -> Self {
        Self {
            meta: Meta::selected(),
            name: name.into(),
            set: set.into(),
            owned: true,
            status: Status::Running,
            vm: Vm::Exists,
            peer: None,
            unsupported: None,
        }
    }

    /// The standing of a machine that its set does not want to remove, in a set that is full.
    pub fn standing(&self, style: Style) -> SetFacts {
        SetFacts {
            origin: Origin { set: self.set.clone(), deployment: Some(POOL.into()) },
            replaces: style.has_sets(),
            has_room: !style.has_sets(),
            would_keep: style != Style::HealthChecked || self.status == Status::Running,
            has_detached_owners: !(self.owned && style.has_sets()),
            ..SetFacts::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub meta: Meta,
    pub uid: String,
    pub conditions: Vec<NodeCondition>,
    pub preserved: Option<Preserved>,
    pub symptoms: Vec<Cause>,
    pub cordon: Cordon,
    pub doomed: bool,
    pub boot_id: Option<String>,
    pub cpus: u64,
}

impl Node {
    pub fn ready(uid: &str, since: Timestamp) -> Self {
        Self {
            meta: Meta::selected(),
            uid: uid.into(),
            conditions: vec![NodeCondition { kind: "Ready".into(), status: Some(true), since: Some(since) }],
            preserved: None,
            symptoms: Vec::new(),
            cordon: Cordon::None,
            doomed: false,
            boot_id: Some("first".into()),
            cpus: 4,
        }
    }

    pub fn report(&mut self, kind: &str, status: Option<bool>, now: Timestamp) {
        let new = NodeCondition { kind: Arc::from(kind), status, since: Some(now) };
        match self.conditions.iter_mut().find(|old| old.kind == new.kind) {
            Some(old) if old.status == status => {}
            Some(old) => *old = new,
            None => self.conditions.push(new),
        }
    }

    pub fn is_tainted(&self) -> bool {
        self.meta.found.contains_key(&MarkKey::Taint(keys::TAINT.into()))
    }

    pub fn facts(&self, style: Style) -> NodeFacts {
        NodeFacts {
            uid: self.uid.clone(),
            copy: self.meta.record.clone(),
            found: self.meta.found.clone(),
            request: self.meta.request(),
            template: self.meta.template.clone(),
            marks: style.node_marks(),
            conditions: self.conditions.clone(),
            preserved: self.preserved.clone(),
            symptoms: self.symptoms.clone().into(),
            cordon: self.cordon,
            deleting: self.meta.deleting,
            doomed: self.doomed,
            boot_id: self.boot_id.clone(),
            size: Resources::of_machine([("cpu".into(), self.cpus * 1000)]),
            ..NodeFacts::default()
        }
    }

    /// Applies a step that is meant for the Node. A taint and a condition never change in one call.
    pub fn apply(&mut self, step: &Step) {
        match step {
            Step::Machine { edits, .. } => self.meta.edit(edits),
            Step::Node { edits, condition } => {
                let mut taints = edits.clone();
                taints.retain(|mark, _| matches!(mark, MarkKey::Taint(_)));
                match (taints.is_empty(), condition) {
                    (false, Some(_)) => return self.meta.edit(&taints),
                    (_, Some(ConditionEdit::Set(preserved))) => self.preserved = Some(preserved.clone()),
                    (_, Some(ConditionEdit::Remove)) => self.preserved = None,
                    (_, None) => {}
                }
                self.meta.edit(edits);
            }
            _ => panic!("{step:?} is not for a Node"),
        }
    }
}

impl Machine {
    /// Applies a step that is meant for the Machine.
    pub fn apply(&mut self, step: &Step) {
        match step {
            Step::Machine { edits, owners, record } => {
                self.meta.edit(edits);
                assert_eq!(
                    self.meta.record.record(),
                    record.as_deref(),
                    "the step names another record than it stores"
                );
                self.owned = owners.as_ref().map_or(self.owned, |edit| matches!(edit, OwnersEdit::HandBack(_)));
            }
            Step::PeerDeadline(time) => self.peer = Some(Peer { deadline: *time, ..Peer::default() }),
            Step::Delete(_) => self.meta.deleting = true,
            _ => panic!("{step:?} is not for a Machine"),
        }
    }
}

/// Whether a step writes to the Node.
pub fn is_for_node(style: Style, step: &Step) -> bool {
    style == Style::NodesOnly || matches!(step, Step::Node { .. })
}

/// The object that carries the record.
pub fn carrier<'a>(style: Style, machine: &'a Machine, node: Option<&'a Node>) -> &'a Meta {
    node.filter(|_| style == Style::NodesOnly).map_or(&machine.meta, |node| &node.meta)
}

pub fn record_of<'a>(style: Style, machine: &'a Machine, node: Option<&'a Node>) -> Option<&'a Record> {
    carrier(style, machine, node).record.record()
}

pub fn machine_facts(style: Style, machine: &Machine, node: Option<&Node>, set: SetFacts) -> MachineFacts {
    let meta = carrier(style, machine, node);
    let is_node = style == Style::NodesOnly;
    let unwatched = is_node || (style == Style::HealthChecked && !machine.owned);
    MachineFacts {
        name: machine.name.clone(),
        record: meta.record.clone(),
        found: meta.found.clone(),
        request: if is_node { Request::default() } else { meta.request() },
        template: machine.meta.template.clone(),
        marks: style.machine_marks(),
        status: if unwatched { Status::Unwatched } else { machine.status.clone() },
        vm: machine.vm,
        deleting: meta.deleting,
        unsupported: machine.unsupported,
        set: (!is_node).then_some(set),
        peer: machine.peer,
        traces_of_failure: Vec::from_iter((style == Style::Claims).then(|| MarkKey::annotation(REPAIR_TRACE))),
        ..MachineFacts::default()
    }
}
