//! Tells a shoot's owner, in the Shoot's status, of running holds and of a bad `providerConfig`.
//!
//! Only this needs the garden. It has a task of its own, so an outage of the garden delays no work on the seed.

use std::{path::PathBuf, sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::{OnceCell, Semaphore, watch},
    time::Instant,
};

use super::{
    gardener::{Condition, Finding, SHOOTS, ShootName, lifecycle_of},
    health,
    holds::Running,
};
use crate::{
    api::{Api, Meta, PatchKind, pauses},
    hold::Lifecycle,
};

const HOLDS: &str = "HeldMachinesAbsent";
/// How long the last write for a shoot that has left is tried.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_mins(10);
const MOST_NAMED: usize = 10;
const PAUSES: ExponentialBuilder = pauses(Duration::from_millis(500), Duration::from_mins(2));

/// The constraints that a Shoot should have. As with Gardener's own, one that would be true is left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub shoot: ShootName,
    pub findings: Vec<Finding>,
}

pub fn about(holds: &[Running]) -> Option<Finding> {
    let next = holds.first()?;
    let describe = |hold: &Running| {
        format!("{} until {}{}", hold.name, hold.deadline, if hold.destroys_vm { " (then destroyed)" } else { "" })
    };
    let names: Vec<_> = holds.iter().take(MOST_NAMED).map(describe).collect();
    let doomed = holds.iter().filter(|hold| hold.destroys_vm).count();
    let side_effect =
        " A held node that is not ready, or was replaced, can make EveryNodeReady and SystemComponentsHealthy false.";
    let message = format!(
        "machine-preserver holds {} machine(s), and the next deadline is {}. Hibernating the Shoot destroys every held VM. \
         Turning the extension off ends every hold, which destroys {doomed} VM(s).{} Held: {}{}.",
        holds.len(),
        next.deadline,
        if doomed > 0 { side_effect } else { "" },
        names.join(", "),
        if holds.len() > MOST_NAMED { ", and more" } else { "" },
    );
    Some(Finding::bad(HOLDS, "MachinesHeld", message))
}

pub struct Garden {
    kubeconfig: Option<PathBuf>,
    /// Gardener fills in the token after the pod has started.
    api: OnceCell<Api>,
    turns: Semaphore,
}

impl Garden {
    pub fn new(kubeconfig: Option<PathBuf>) -> Self {
        Self { kubeconfig, api: OnceCell::new(), turns: Semaphore::new(8) }
    }

    /// Writes what is `wanted` of one Shoot, until nobody wants anything any longer and the last of it is written.
    pub async fn follow(self: Arc<Self>, mut wanted: watch::Receiver<Option<Wanted>>) {
        while wanted.changed().await.is_ok() {
            let attempt = || async {
                let Some(latest) = wanted.borrow().clone() else { return Ok(()) };
                self.write(&latest).await
            };
            let warn = |error: &anyhow::Error, _| tracing::warn!("cannot write the Shoot's constraints: {error:#}");
            let (started, is_served) = (Instant::now(), || wanted.has_changed().is_ok());
            let _ = attempt
                .retry(PAUSES)
                .when(|_| is_served() || started.elapsed() < LAST_WRITE_TIMEOUT)
                .notify(warn)
                .await;
        }
    }

    async fn write(&self, Wanted { shoot: name, findings }: &Wanted) -> anyhow::Result<()> {
        let Some(kubeconfig) = self.kubeconfig.as_deref().filter(|_| !name.name.is_empty()) else { return Ok(()) };
        let _turn = self.turns.acquire().await?;
        let api = self.api.get_or_try_init(|| Box::pin(Api::from_kubeconfig(Some(kubeconfig)))).await?;
        let shoots = SHOOTS.within(&name.namespace);
        let Some(text) = api.get(&shoots, &name.name).await? else { return Ok(()) };
        let (meta, shoot) = (Meta::of(&text)?, serde_json::from_str::<Value>(&text)?);
        // During a migration each write to the status raises the generation, which starts gardenlet's flow anew. The
        // next seed writes the constraints when it is over.
        if (!name.uid.is_empty() && meta.uid != name.uid) || lifecycle_of(&shoot) == Lifecycle::Moving {
            return Ok(());
        }
        let stored = Option::<Vec<Condition>>::deserialize(&shoot["status"]["constraints"])?.unwrap_or_default();
        let mut constraints = stored.clone();
        let is_ours = |kind: &str| [HOLDS, health::CONFIG].contains(&kind);
        constraints.retain(|old| !is_ours(&old.kind) || findings.iter().any(|finding| finding.kind == old.kind));
        for finding in findings {
            finding.enter(&mut constraints, api.clock().now());
        }
        if constraints != stored {
            // The version protects the others' constraints, and refuses the write if a migration has begun meanwhile.
            let patch = json!({"status": {"constraints": constraints}});
            api.patch(&shoots, &name.name, PatchKind::Status, &meta.version, patch).await?;
        }
        Ok(())
    }
}
