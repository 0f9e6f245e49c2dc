//! The requests on a machine's two objects, as the record stores them.

use serde::{Deserialize, Serialize};

use super::{
    annotations::{EffectiveRequest, Mode},
    carrier::Carrier,
    drain_mode::DrainMode,
};
use crate::{base::is_default, hold::Trigger};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Requests {
    #[serde(skip_serializing_if = "is_default")]
    pub machine: EffectiveRequest,
    #[serde(skip_serializing_if = "is_default")]
    pub node: EffectiveRequest,
    /// The Node that carried the request. Only on that one can it be removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_uid: Option<String>,
}

impl Requests {
    pub fn on(&self, carrier: Carrier) -> &EffectiveRequest {
        if carrier == Carrier::Node { &self.node } else { &self.machine }
    }

    pub fn both(&self) -> [&EffectiveRequest; 2] {
        [&self.machine, &self.node]
    }

    pub fn any(&self, mode: Mode) -> bool {
        self.both().iter().any(|asked| asked.mode == Some(mode))
    }

    /// The trigger that they give for a machine that has not failed.
    pub fn trigger_if_healthy(&self) -> Option<Trigger> {
        self.any(Mode::Now).then_some(Trigger::Now)
    }

    pub fn trigger_if_failed(&self) -> Option<Trigger> {
        self.trigger_if_healthy().or_else(|| self.both().into_iter().find_map(EffectiveRequest::trigger))
    }

    pub fn owner(&self) -> Option<&str> {
        self.node.owner.as_deref().or(self.machine.owner.as_deref())
    }

    pub fn reason(&self) -> Option<&str> {
        self.node.reason.as_deref().or(self.machine.reason.as_deref())
    }

    /// The gentler of the drain modes that they name.
    pub fn drain(&self) -> Option<DrainMode> {
        self.both().iter().filter_map(|asked| asked.drain).min()
    }
}
