//! What the collector has been told, and the loop that carries it out. All of this blocks.

use std::{
    fs, io,
    sync::Mutex,
    time::{Duration, Instant},
};

use super::{
    disk::{Disk, Missing},
    kubelet::Kubelet,
    link,
};
use crate::{base::lock, capture::protocol::Kept};

/// The file that outlasts a restart of the collector. It holds `follow` or `keep`.
const ORDER: &str = "order";
const TICK: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Files that nobody has asked for go once the kubelet has been back for this long.
pub const UNCLAIMED_FOR: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Idle,
    /// It has kept files because the kubelet stopped, which it last saw then.
    Unclaimed(Instant),
    Told {
        follows: bool,
    },
}

struct State {
    mode: Mode,
    missing: Missing,
    kubelet: Kubelet,
    /// A kubelet that has not been seen since the start or the last clean-up cannot be seen to stop.
    has_seen_kubelet: bool,
}

pub struct Keeper {
    pub disk: Disk,
    state: Mutex<State>,
}

impl Keeper {
    pub fn new(disk: Disk) -> Self {
        let mode = match fs::read_to_string(disk.logs_home().join(ORDER)) {
            Ok(order) => Mode::Told { follows: order == "follow" },
            Err(_) if disk.logs_home().exists() => Mode::Unclaimed(Instant::now()),
            Err(_) => Mode::Idle,
        };
        let state = State { mode, missing: Missing::load(&disk), kubelet: Kubelet::default(), has_seen_kubelet: false };
        Self { disk, state: Mutex::new(state) }
    }

    pub fn keep(&self, follow: Option<bool>) -> Kept {
        let state = &mut *lock(&self.state);
        let follows = follow.unwrap_or(state.mode == Mode::Told { follows: true });
        state.mode = Mode::Told { follows };
        let (outcome, order) = (self.look(state), if follows { "follow" } else { "keep" });
        // If this fails, so has the look, which says why.
        let _ = fs::write(self.disk.logs_home().join(ORDER), order);
        let problem = outcome.as_ref().err().map(ToString::to_string);
        Kept { pods: outcome.unwrap_or(0), places: self.disk.places().into(), missing: state.missing.count(), problem }
    }

    pub fn clean(&self) -> io::Result<()> {
        self.clean_up(&mut lock(&self.state))
    }

    /// The text of `missing.txt`.
    pub fn missing(&self) -> String {
        lock(&self.state).missing.text()
    }

    /// Never returns. A look that takes long is repeated seldom, so that a sick disk gets little load from us.
    pub fn watch(&self) {
        loop {
            let began = Instant::now();
            self.tick(began);
            std::thread::sleep((began.elapsed() * 10).clamp(TICK, LONGEST_PAUSE));
        }
    }

    pub(super) fn tick(&self, now: Instant) {
        let state = &mut *lock(&self.state);
        let runs = state.kubelet.runs(&self.disk.at("/proc"));
        let has_stopped = state.has_seen_kubelet && !runs;
        state.has_seen_kubelet |= runs;
        if has_stopped && state.mode == Mode::Idle {
            tracing::warn!("the kubelet has stopped, so the pods' files are kept");
        }
        let outcome = match state.mode {
            Mode::Idle | Mode::Unclaimed(_) if has_stopped => {
                state.mode = Mode::Unclaimed(now);
                self.look(state).map(drop)
            }
            Mode::Idle => Ok(()),
            // Two collectors share a node while the chart gives way to the extension, and only one gets the orders.
            Mode::Unclaimed(since) if now >= since + UNCLAIMED_FOR && !self.disk.logs_home().join(ORDER).exists() => {
                self.clean_up(state)
            }
            Mode::Told { follows } if follows || has_stopped => self.look(state).map(drop),
            Mode::Told { .. } | Mode::Unclaimed(_) => {
                self.relieve(state);
                Ok(())
            }
        };
        if let Err(error) = outcome {
            tracing::debug!(%error, "cannot look after the kept files");
        }
    }

    fn look(&self, state: &mut State) -> io::Result<usize> {
        let outcome = link::keep_all(&self.disk, &mut state.missing);
        self.relieve(state);
        outcome
    }

    fn relieve(&self, state: &mut State) {
        self.disk.relieve(&mut state.missing);
        state.missing.save(&self.disk);
    }

    fn clean_up(&self, state: &mut State) -> io::Result<()> {
        self.disk.remove_all()?;
        tracing::info!("nothing is kept any longer");
        (state.mode, state.missing, state.has_seen_kubelet) = (Mode::Idle, Missing::load(&self.disk), false);
        Ok(())
    }
}
