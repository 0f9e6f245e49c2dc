//! Tells a shoot's owner, in the Shoot's status, of running holds and of a bad `providerConfig`.
//!
//! This is all that needs the garden. It runs beside the work on the seed, so a garden that is away delays none of that.

use std::{convert::Infallible, path::PathBuf, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore, watch};

use super::{
    gardener::{Condition, Finding, SHOOTS, ShootName, lifecycle_of},
    health,
    holds::Running,
};
use crate::{
    api::{self, Api, Meta, PatchKind, pauses},
    hold::Lifecycle,
};

const HOLDS: &str = "HeldMachinesAbsent";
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

    /// Writes what is `wanted` of one Shoot, and passes on to `written` what it has.
    pub async fn follow(
        &self,
        mut wanted: watch::Receiver<Option<Wanted>>,
        written: watch::Sender<Option<Wanted>>,
    ) -> Infallible {
        loop {
            let attempt = || async {
                let latest = wanted.borrow().clone();
                match &latest {
                    Some(latest) => self.write(latest).await.map(|()| Some(latest.clone())),
                    None => Ok(None),
                }
            };
            let warn = |error: &anyhow::Error, _| tracing::warn!("cannot write the Shoot's constraints: {error:#}");
            if let Ok(latest) = attempt.retry(PAUSES).notify(warn).await {
                written.send_replace(latest);
            }
            if wanted.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    async fn write(&self, Wanted { shoot: name, findings }: &Wanted) -> anyhow::Result<()> {
        let Some(kubeconfig) = self.kubeconfig.as_deref().filter(|_| !name.name.is_empty()) else { return Ok(()) };
        let _turn = self.turns.acquire().await?;
        let api = self.api.get_or_try_init(|| Box::pin(api::connect(Some(kubeconfig), None))).await?;
        let shoots = SHOOTS.within(&name.namespace);
        let Some(text) = api.get_object(&shoots, &name.name).await? else { return Ok(()) };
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
            let (path, change) =
                (shoots.path_of(&name.name) + "/status", json!({"status": {"constraints": constraints}}));
            api.patch(&path, PatchKind::Merge, &meta.version, change).await?;
        }
        Ok(())
    }
}
