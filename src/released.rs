//! The paths and names under which items were released, where they have since moved. Nothing in this package uses them,
//! and nothing is added here but an item that moves.

/// Runs the core against real clusters: watch → facts → decide → step → apply.
pub mod controller {
    pub use crate::process::{CleanupOptions, Options, RunOptions, cleanup, run};
}

pub mod case {
    pub use crate::{api::resource::CONFIG_MAPS, installation::Place};
}

pub mod hold {
    pub use crate::hold::request::EffectiveRequest as Asked;
}

pub mod install {
    pub use crate::{
        api::{discovery::is_served, permission::Permission},
        guard::{DeletionRules, Guard, GuardRules, PROBE_ANSWER, cel},
        installation::Side,
    };
}

pub mod provider {
    pub use crate::{
        installation::{Installation as Options, Kind, McmPreservation, dns_label},
        provider::related::Related as Surroundings,
    };
}

pub mod telemetry {
    pub use crate::fleet::{HoldSample, PoolSample, Report, Snapshot, Subject};
}

impl crate::hold::Request {
    /// What this asks for when no hold is running.
    pub fn asked(&self) -> hold::Asked {
        self.effective()
    }
}

impl crate::hold::Requests {
    /// The trigger that they give for a machine that has, or has not, failed.
    pub fn trigger(&self, failed: bool) -> Option<crate::hold::Trigger> {
        if failed { self.trigger_if_failed() } else { self.trigger_if_healthy() }
    }
}

impl hold::Asked {
    /// Whether it asks to hold a machine that has, or has not, failed.
    pub fn holds(&self, failed: bool) -> bool {
        if failed { self.is_request() } else { self.is_for_now() }
    }
}
