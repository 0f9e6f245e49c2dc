//! Runs one real visit against the server. Before each call the world may move on, and the call may go wrong.

use std::{
    cell::{Cell, RefCell, RefMut},
    ops::DerefMut,
};

use futures::FutureExt;
use jiff::Timestamp;

use super::{
    history::History,
    object::Kind,
    server::{Actor, Knowledge},
    watch::kind_of,
};
use crate::{
    api::{Error, Name, PatchKind, Resource},
    controller::{Visit, Visitor},
    hold::Job,
    index::{Index, Key, Write},
    installation::Side,
};

/// Nothing in the models undoes a write again and again, so a visit that makes more is going in circles.
const MOST_WRITES: u32 = 40;
const WORKERS: usize = 2;

struct Worker<'a> {
    history: RefCell<&'a mut History>,
    knowledge: Knowledge,
    writes: Cell<u32>,
}

impl History {
    /// Visits a key that has been woken, and says whether there was one.
    pub fn visit_next(&mut self) -> bool {
        let key = self.controller.take_key(self.controller_time(), &mut self.dice);
        key.inspect(|key| self.visit(key)).is_some()
    }

    pub fn visit(&mut self, key: &Key) {
        self.server.trace(format_args!("  a visit to {key:?}"));
        let knowledge = Knowledge {
            visit: self.server.log.len(),
            visit_at: self.controller_time(),
            policies: self.controller.watches.iter().find(|watch| watch.kind == Kind::Policy).unwrap().position,
            is_cleanup: self.controller.is_cleanup,
        };
        let failures = self.controller.failures(key);
        self.controller.running.push(key.clone());
        let worker = Worker { history: RefCell::new(self), knowledge, writes: Cell::new(0) };
        let mut visit = Visit::new(&worker, key, failures);
        let outcome = visit.run().now_or_never().expect("no call waits");
        let wake_at = visit.wake_at().map(Timestamp::as_second);
        self.controller.running.pop();
        match outcome {
            Ok(()) => self.controller.done(key, wake_at),
            Err(error) => {
                self.server.trace(format_args!("  the visit fails: {error}"));
                self.controller.failed(key, wake_at, self.controller_time());
            }
        }
    }

    fn before_call(&mut self, side: Side) -> Result<(), Error> {
        while self.dice.percent(self.faults.races) {
            match self.dice.below(6) {
                0 | 1 => self.something_happens(),
                2 => self.manager.reconcile(&mut self.server, &mut self.dice),
                3 => self.server.now += self.dice.pick(&[1, 3]),
                4 if self.controller.running.len() < WORKERS => drop(self.visit_next()),
                _ => self.deliver_some(),
            }
        }
        if side == Side::Target && self.faults.is_target_down {
            return Err(Error::Unreachable("the target cluster is down".into()));
        }
        self.stray_error()
    }

    fn stray_error(&mut self) -> Result<(), Error> {
        let is_error = self.dice.percent(self.faults.errors);
        self.controller.is_dead |= is_error && self.dice.percent(10);
        match (self.controller.is_dead, is_error) {
            (true, _) => Err(Error::NotLeader),
            (false, false) => Ok(()),
            (false, true) if self.dice.percent(50) => Err(Error::Unreachable("no answer".into())),
            (false, true) => Err(refused(self.dice.pick(&[403, 429, 500]))),
        }
    }
}

fn refused(code: u16) -> Error {
    Error::Refused { code, message: "refused".into(), retry_after: None }
}

impl Visitor for Worker<'_> {
    fn index(&self) -> impl DerefMut<Target = Index> {
        RefMut::map(self.history.borrow_mut(), |history| {
            history.controller.index.circumstances.time = history.faults.time(history.server.now);
            &mut history.controller.index
        })
    }

    fn may_call(&self, _: Side) -> bool {
        true
    }

    fn may_write(&self, key: &Key) -> bool {
        self.writes.update(|writes| writes + 1);
        assert!(self.writes.get() <= MOST_WRITES, "the writes to {key:?} do not end");
        true
    }

    fn server_time(&self, _: Side) -> Option<Timestamp> {
        Timestamp::from_second(self.history.borrow().server.now).ok()
    }

    fn set_jobs(&self, machine: &str, _: Option<Name>, jobs: &[Job]) {
        let drain = jobs.iter().find_map(|job| if let Job::Drain(task) = job { Some(*task) } else { None });
        self.history.borrow_mut().controller.drains.set(machine, drain);
    }

    async fn get(&self, side: Side, resource: &Resource, name: &str) -> Result<Option<String>, Error> {
        let mut history = self.history.borrow_mut();
        history.before_call(side)?;
        history.server.trace(format_args!("  it reads {} {name}", resource.kind));
        Ok(history.server.world.get(kind_of(resource), name).map(|object| object.text().to_owned()))
    }

    async fn list(&self, side: Side, resource: &Resource, mut each: impl FnMut(&str)) -> Result<(), Error> {
        let world = {
            let mut history = self.history.borrow_mut();
            history.before_call(side)?;
            history.server.trace(format_args!("  it lists {}", resource.plural));
            history.server.world.clone()
        };
        for object in world.all(kind_of(resource)).filter(|object| object.matches(resource.labels.as_deref())) {
            each(object.text());
        }
        Ok(())
    }

    async fn write(&self, side: Side, resource: &Resource, name: &str, write: &Write) -> Result<String, Error> {
        let history = &mut **self.history.borrow_mut();
        history.before_call(side)?;
        let (server, kind, actor) = (&mut history.server, kind_of(resource), Actor::Controller(self.knowledge));
        let object = server.world.get(kind, name).ok_or_else(|| refused(404))?;
        let (Write::Patch { version, .. } | Write::Delete { version, .. }) = write;
        let was_detached = object.is_detached();
        let is_another = matches!(write, Write::Delete { uid, .. } if object.meta("uid") != uid);
        if is_another || object.meta("resourceVersion") != version.as_str() {
            server.trace(format_args!("  its write to {kind:?} {name} conflicts"));
            return Err(refused(409));
        }
        match write {
            Write::Patch { kind: PatchKind::Main | PatchKind::Status, patch, .. } => {
                server.patch(actor, kind, name, patch);
            }
            Write::Patch { patch, .. } => server.patch_conditions(actor, kind, name, patch.clone()),
            Write::Delete { .. } => server.delete(actor, kind, name),
        }
        let reply = server.world.get(kind, name).map(|object| object.text().to_owned());
        history.oracle.read(&history.server, &history.manager);
        let is_handed_back = was_detached && history.server.world.get(kind, name).is_some_and(|it| !it.is_detached());
        if is_handed_back && history.manager.has_sets() && history.dice.percent(70) {
            history.manager.shed(&mut history.server, &mut history.dice);
        }
        // The write has landed, but its reply can still be late or lost.
        if history.dice.percent(history.faults.races) {
            history.something_happens();
            history.deliver_some();
        }
        history.stray_error()?;
        Ok(reply.unwrap_or_default())
    }
}
