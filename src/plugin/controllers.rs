//! What the controllers of this cluster say about their pools, which someone who sees only the Nodes cannot look up.

use super::{clock::brief, seen::Seen, session::Session, terminal::print_to_stderr};
use crate::{
    api::{Error, Meta},
    base::Length,
    heartbeat::Heartbeat,
    hold::{Carrier, Stored},
    model::Machine,
    policy::{MachineOverview, Overview},
    provider::pool_of_node,
};

/// The controllers that are running, or else the one that was heard of last.
#[derive(Default)]
pub struct Controllers {
    pub all: Vec<Heartbeat>,
    /// For how long none has been running.
    silence: Option<Length>,
    /// Whether the user may not read what they say.
    pub is_hidden: bool,
}

impl Session {
    pub async fn controllers(&self) -> Result<Controllers, Error> {
        let mut all = Heartbeat::all(&self.scope.api, &self.case_namespace).await?;
        // A heartbeat is dated by the API server's clock.
        let now = self.scope.api.clock().now();
        if all.iter().any(|heartbeat| heartbeat.is_alive(now)) {
            all.retain(|heartbeat| heartbeat.is_alive(now));
            return Ok(Controllers { all, ..Controllers::default() });
        }
        all.truncate(1);
        let silence = all.first().map(|heartbeat| Length::between(heartbeat.at, now));
        Ok(Controllers { all, silence, is_hidden: false })
    }

    /// For a command that can do without: whoever may only work on Nodes, or sees the Machines themselves, gets none.
    pub async fn controllers_if_readable(&self) -> anyhow::Result<Controllers> {
        if self.scope.carrier == Carrier::Machine {
            return Ok(Controllers::default());
        }
        match self.controllers().await {
            Err(error) if error.code() == Some(403) => Ok(Controllers { is_hidden: true, ..Controllers::default() }),
            outcome => outcome.map_err(|error| self.scope.explain(&error)),
        }
    }
}

impl Controllers {
    pub fn overviews(&self) -> Vec<&Overview> {
        self.all.iter().filter_map(|heartbeat| heartbeat.overview.as_ref()).collect()
    }

    /// Says that `what` may be out of date, if it may.
    pub fn warn_of_silence(&self, what: &str) {
        if let Some(silence) = self.silence {
            print_to_stderr(&format!("No controller is running. {what} as they were {} ago.", brief(silence)));
        }
    }

    /// An object's pool. The record's counts first, since a hold keeps its pool when the labels are removed.
    pub fn pool_of<'a>(&'a self, seen: &'a Seen) -> Option<&'a str> {
        seen.record().map(|record| record.pool.as_str()).or_else(|| match seen.carrier {
            Carrier::Node => pool_of_node(&seen.meta, &self.overviews()),
            Carrier::Machine => seen.pool.as_deref(),
        })
    }

    /// The machines that are held or asked about, and have no Node.
    pub fn machines(&self) -> Vec<Seen> {
        let machines = self.overviews().into_iter().flat_map(|overview| &overview.machines);
        machines.map(machine).collect()
    }
}

fn machine(MachineOverview { name, record }: &MachineOverview) -> Seen {
    let meta = Meta { name: name.as_str().into(), ..Meta::default() };
    Seen::of(Carrier::Machine, Machine { meta, record: Stored::parse(record), ..Machine::default() }, None)
}
