//! Runs one life cycle undisturbed and then under each disturbance, and compares the runs.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use sandbox::{Controller, Exchange, Fault, Machine, Object, Pool, Proxy, TIMEOUT, World, poll, until_time};
use serde_json::Value;

use super::portrait::{Names, portrait};
use crate::support::{Recorded, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Disturbance {
    None,
    /// Each write lands, and the controller is killed before it has the reply.
    Kills,
    /// Each write is answered with 409 and with 500 before it lands.
    Errors,
    /// Each write lands, and its reply is lost.
    LostReplies,
}

impl Disturbance {
    const ALL: [Self; 4] = [Self::None, Self::Kills, Self::Errors, Self::LostReplies];

    fn inject(self, proxy: &Proxy) {
        match self {
            Self::None => {}
            Self::Kills => proxy.block_after_writes(1),
            Self::Errors => {
                for code in [409, 500] {
                    proxy.inject(Fault::Status(code), every_other_try());
                }
            }
            Self::LostReplies => drop(proxy.inject(Fault::LoseReply, Exchange::is_write_to_pool)),
        }
    }
}

/// Picks the first try of each write, and spares its repeat.
fn every_other_try() -> impl Fn(&Exchange) -> bool {
    let picked = Mutex::new(HashSet::new());
    move |exchange| {
        let mut picked = picked.lock().unwrap();
        exchange.is_write_to_pool() && !picked.remove(exchange.path()) && picked.insert(exchange.path().to_owned())
    }
}

/// One pass through a life cycle, with the only machine of a pool of its own.
pub struct Run<'a> {
    pub world: &'a World,
    pub machine: Machine,
    names: Names,
    disturbance: Disturbance,
    /// What the undisturbed run showed at each checkpoint.
    expected: &'a RefCell<Vec<Value>>,
    passed: Cell<usize>,
    ending: Cell<Ending>,
}

/// What may end the hold at this point of its life cycle.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Deadline,
    Anything,
}

impl Run<'_> {
    /// From here on the machine need not be guarded.
    pub fn allow_ending(&self) {
        self.ending.set(Ending::Anything);
    }

    /// The objects are at rest, and must be as they were in the undisturbed run.
    pub async fn checkpoint(&self) {
        let (seen, number) = (portrait(self.world, &self.machine, &self.names).await, self.passed.get());
        self.passed.set(number + 1);
        if self.disturbance == Disturbance::None {
            return self.expected.borrow_mut().push(seen);
        }
        let expected = &self.expected.borrow()[number];
        assert!(
            seen == *expected,
            "{:?}, checkpoint {number}:\n{seen}\nbut undisturbed:\n{expected}",
            self.disturbance
        );
    }

    /// Only the stored objects and the guard protect the machine while the controller is dead.
    async fn assert_guarded(&self) {
        let Self { world, machine, .. } = self;
        let object = world.machine(machine).await;
        let needs_guard = object.is_held() || object.phase() == "Failed";
        let is_safe = world.is_kept(machine).await && !(needs_guard && world.manager_may_delete(machine).await);
        let is_due = object.expires_at().is_some_and(|deadline| deadline <= Timestamp::now());
        assert!(is_safe || is_due || self.ending.get() == Ending::Anything, "{machine} can be deleted early: {object}");
    }

    async fn kill_after_each_write(
        &self,
        controller: &mut Controller,
        proxy: &Proxy,
        kills: &Cell<usize>,
    ) -> Infallible {
        loop {
            while poll(TIMEOUT, async || proxy.is_blocked()).await.is_none() {}
            controller.kill();
            kills.set(kills.get() + 1);
            self.assert_guarded().await;
            // Within the second in which a hold started, a deadline that is worked out anew would be the same.
            if let Some(start) = self.world.machine(&self.machine).await.record().time("/start") {
                until_time(start + SignedDuration::from_secs(1)).await;
            }
            proxy.heal();
            proxy.block_after_writes(1);
            controller.respawn();
        }
    }
}

/// Runs `life_cycle`, which has so many `holds`, under every disturbance.
pub async fn compare(world: World, holds: usize, life_cycle: impl AsyncFn(&Run)) {
    let (Site { controller, world }, proxy) = &mut Site::behind_proxy_on(world, &[]).await;
    let expected = RefCell::default();
    for disturbance in Disturbance::ALL {
        let pool = format!("under-{disturbance:?}").to_lowercase();
        let machine = world.create_pool(Pool::new(&pool, 1)).await.remove(0);
        let (names, passed, ending) = (Names::of(world, &machine).await, Cell::new(0), Cell::new(Ending::Deadline));
        let run = Run { world, machine, names, disturbance, expected: &expected, passed, ending };

        let (earlier, kills) = (proxy.writes().len(), Cell::new(0));
        disturbance.inject(proxy);
        tokio::select! {
            () = life_cycle(&run) => {}
            never = run.kill_after_each_write(controller, proxy, &kills) => match never {},
        }
        proxy.heal();

        let writes = proxy.writes().split_off(earlier);
        let faults = kills.get() + writes.iter().filter(|write| write.fault.is_some()).count();
        assert_eq!(faults > 0, disturbance != Disturbance::None, "{disturbance:?}");
        let deadlines: BTreeSet<_> =
            writes.iter().filter(|write| write.succeeded()).filter_map(|write| write.body.expires_at()).collect();
        assert_eq!(deadlines.len(), holds, "{disturbance:?} moved a deadline: {deadlines:?}");
        if disturbance == Disturbance::Kills {
            // An Event dies with the process that was about to write it.
            controller.restart().await;
        } else if holds > 0 {
            world.until_event(&run.machine, "HoldEnded").await;
            for reason in ["HoldStarted", "HoldEnded"] {
                assert_eq!(world.told(&run.machine, reason).await, holds, "{reason} under {disturbance:?}");
            }
        }
    }
}
