//! The ways in which Karpenter repairs a node. All but the first are modelled on its source, and were never seen.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    karpenter::{DISRUPTED, Karpenter},
    scene::Act,
    store::Shared,
};
use crate::{ApiResult, Object, object::now};

const TERMINATION_TIMESTAMP: &str = "karpenter.sh/nodeclaim-termination-timestamp";
const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";
const DISRUPTION_REASON: &str = "DisruptionReason";
/// Stands for the ten minutes for which a disruption's DELETE is tried.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(8);
/// Stands for the two minutes for which a status check must fail.
const STATUS_CHECK_TIME: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// Up to 1.14: the termination timestamp, and then the DELETE.
    Legacy,
    /// Beside that, AWS's provider deletes the claim of a node that stays unreachable, and writes nothing first.
    StatusCheck,
    /// From 1.15: the taint, the claim's condition, and then the DELETE. One node is picked in each pass.
    Disruption,
    /// The same, but each node is first rebooted once.
    Reboot,
}

impl Repair {
    fn is_disruption(self) -> bool {
        matches!(self, Self::Disruption | Self::Reboot)
    }

    pub(crate) fn lane(self) -> usize {
        self.is_disruption().into()
    }
}

impl Karpenter {
    /// What is done about each unhealthy node by itself.
    pub(super) async fn repair(&self, claim: &Shared, node: &Value) -> ApiResult<()> {
        let repair = self.scene.options.repair;
        let is_unreachable = repair == Repair::StatusCheck && node.condition_status("Ready") == "Unknown";
        if self.timers.held_for(&format!("status check of {}", claim.uid()), is_unreachable, STATUS_CHECK_TIME) {
            self.delete(claim).await;
        }
        if !repair.is_disruption() && self.is_due_for_repair(claim, node) {
            let deadline = claim.annotation(TERMINATION_TIMESTAMP).map_or_else(now, str::to_owned);
            let patch = json!({"metadata": {"annotations": {TERMINATION_TIMESTAMP: deadline}}});
            let claim = self.claims.patch(claim, patch).await?;
            self.delete(&claim).await;
        }
        Ok(())
    }

    /// Repair as the first method of disruption. After an error nothing else is disrupted in this pass.
    pub(super) async fn disrupt_unhealthy(&self) -> ApiResult<()> {
        let mut candidate = None;
        for claim in
            self.claims.all().into_iter().filter(|it| self.scene.options.repair.is_disruption() && !it.is_deleting())
        {
            let Some(node) = self.nodes.get(claim.text("/status/nodeName")) else { continue };
            if is_in_repair(&claim) {
                self.go_on(&claim, &node).await?;
            } else if node.annotation(DO_NOT_REPAIR) != Some("true") && self.is_due_for_repair(&claim, &node) {
                candidate.get_or_insert((claim, node));
            }
        }
        let Some((claim, node)) = candidate else { return Ok(()) };
        self.scene.wake.soon();
        let was_rebooted = self.scene.journal().contains_key(&(claim.name().into(), Act::Rebooted));
        if self.scene.options.repair == Repair::Reboot && !was_rebooted {
            self.scene.record(claim.name(), Act::Rebooted);
            return self.nodes.patch_status(&node, json!({"nodeInfo": {"bootID": "rebooted"}})).await.map(drop);
        }
        self.taint(&claim, &node).await?;
        let shown = json!({"type": DISRUPTION_REASON, "status": "True", "reason": "Unhealthy", "message": "", "lastTransitionTime": now()});
        let conditions = [claim.items("/status/conditions"), &[shown]].concat();
        self.claims.patch_status(&claim, json!({"conditions": conditions})).await.map(drop)
    }

    /// Deletes the claim, whatever has been annotated meanwhile. If that takes too long, the repair is taken back.
    async fn go_on(&self, claim: &Shared, node: &Shared) -> ApiResult<()> {
        let timer = format!("repair of {}", claim.uid());
        if !self.timers.held_for(&timer, true, COMMAND_TIMEOUT) {
            self.delete(claim).await;
            return Ok(());
        }
        let taints: Vec<_> = node.items("/spec/taints").iter().filter(|taint| taint["key"] != DISRUPTED).collect();
        self.nodes.patch(node, json!({"spec": {"taints": taints}})).await?;
        let conditions: Vec<_> =
            claim.items("/status/conditions").iter().filter(|it| it["type"] != DISRUPTION_REASON).collect();
        self.claims.patch_status(claim, json!({"conditions": conditions})).await?;
        self.timers.reset(&timer);
        Ok(())
    }
}

pub(super) fn is_in_repair(claim: &Value) -> bool {
    claim.condition(DISRUPTION_REASON).is_some()
}
