//! `machine-preserver cleanup`: ends every hold and removes every mark, before an uninstall.
//!
//! It is the controller itself, run once with nothing allowed to stay. So it ends holds by the same rules, and can be
//! interrupted and run again.

use std::{fmt::Write, sync::Arc, time::Duration};

use anyhow::{anyhow, bail};
use tokio::task::JoinSet;

use super::{
    Controller, Options,
    run::{first_failure, stop_signal},
};
use crate::{
    hold::{Length, Lifecycle, State, Status, Stored, printable},
    provider::Machine,
    telemetry::Metrics,
};

const WORKERS: u16 = 16;
/// How often the index, which the watches keep current, is looked at.
const LOOK: Duration = Duration::from_millis(100);

/// The flags of `cleanup`.
#[derive(Clone, Debug, clap::Args)]
pub struct CleanupOptions {
    /// The clusters and the provider.
    #[command(flatten)]
    pub options: Options,
    /// Go on even if that destroys held machines
    #[arg(long, short)]
    pub yes: bool,
    /// Only say what would happen
    #[arg(long)]
    pub dry_run: bool,
    /// How long to wait for the marks and the detached machines to go
    #[arg(long, value_name = "LENGTH", default_value = "10m")]
    pub timeout: Length,
}

/// Cleans up, and returns what to tell the user.
///
/// # Errors
/// If it would destroy machines and was not told to, or does not finish.
pub async fn cleanup(options: CleanupOptions) -> anyhow::Result<String> {
    let CleanupOptions { options, yes, dry_run, timeout } = options;
    let metrics = Arc::new(Metrics::new(options.provider.provider)?);
    let (controller, reports) = Controller::connect(options, metrics).await?;
    let mut tasks = JoinSet::new();
    controller.start(reports, &mut tasks).await;
    let plan = controller.cleanup_plan(yes || dry_run)?;
    if dry_run {
        return Ok(format!("{plan}Nothing was changed."));
    }

    let stop = stop_signal()?;
    let mut candidate = controller.candidate();
    candidate.seize().await?;
    let outcome = async {
        // A hold may have started before the running controller stepped down.
        controller.catch_up().await?;
        let plan = controller.cleanup_plan(yes)?;
        controller.index().uninstalling = true;
        tasks.spawn(controller.clone().lead(WORKERS));
        let finished = async {
            while !controller.leftovers().is_empty() {
                tokio::time::sleep(LOOK).await;
            }
        };
        let unfinished = |why: &str| anyhow!("{why}. Run cleanup again to finish with: {}", controller.leftovers().join(", "));
        tokio::select! {
            never = candidate.campaign() => match never {},
            failure = first_failure(&mut tasks) => Err(failure),
            () = stop => Err(unfinished("interrupted")),
            () = tokio::time::sleep(Duration::from_secs(timeout.as_seconds().into())) => Err(unfinished(&format!("not done after {timeout}"))),
            () = finished => Ok(format!("{plan}Every mark is removed.")),
        }
    }
    .await;
    controller.flush().await;
    if outcome.is_ok() {
        candidate.retire().await;
    } else {
        candidate.resign().await;
    }
    outcome
}

/// What the end of its hold would do to a machine, if that is its destruction.
fn doom(machine: &Machine) -> Option<&'static str> {
    let record = machine.record.record().filter(|_| !machine.meta.is_deleting())?;
    let is_down = record.hold().is_some_and(|hold| hold.condition.is_down());
    match (record.placement.is_outside(), is_down) {
        (true, true) => Some("failed and detached: it is deleted"),
        (true, false) => Some("detached: it is deleted, unless its set is short of machines"),
        (false, true) => Some("failed: its pool manager or the autoscaler removes it"),
        (false, false) => None,
    }
}

impl Controller {
    /// What a cleanup would do, as lines of text.
    fn cleanup_plan(&self, may_destroy: bool) -> anyhow::Result<String> {
        let index = self.index();
        if index.fleet.lifecycle == Lifecycle::Moving {
            bail!(
                "the cluster is paused or is moving to another control plane, and takes its holds with it. Nothing was changed"
            );
        }
        let mut machines: Vec<&Machine> =
            index.fleet.machines().filter(|machine| machine.record != Stored::Nothing).collect();
        machines.sort_by_key(|machine| &machine.meta.name);
        let mut doomed = String::new();
        for machine in &machines {
            let name = &machine.meta.name;
            if let (Stored::Unreadable(why), _) | (_, Status::Unreadable(why)) = (&machine.record, &machine.status) {
                bail!("cannot clean up the machine {name}, because {}. Nothing was changed", printable(why));
            }
            if let Some(doom) = doom(machine) {
                let owner = machine.record.record().and_then(|record| record.requests.owner());
                let owner = owner.map(|owner| format!(", held by \"{}\"", printable(owner))).unwrap_or_default();
                writeln!(doomed, "  {name} (pool {}{owner}) is {doom}", printable(&index.pool_of(machine)))?;
            }
        }
        if !doomed.is_empty() && !may_destroy {
            bail!(
                "cleanup would destroy these machines:\n{doomed}Nothing was changed. To go on, run it again with --yes"
            );
        }
        let holds = machines.iter().filter(|machine| machine.is_held()).count();
        let destroys = if doomed.is_empty() { "no machine.\n".into() } else { format!("these machines:\n{doomed}") };
        Ok(format!("Cleanup ends {holds} hold(s), and destroys {destroys}"))
    }

    /// The objects that still show something of ours.
    fn leftovers(&self) -> Vec<String> {
        let index = self.index();
        // A verdict is what lets a failed machine go, and it goes with the machine.
        let is_clean = |stored: &Stored, awaits_deletion: bool| match stored.record() {
            Some(record) => {
                awaits_deletion && matches!(record.state, State::LetGo { .. }) && !record.placement.is_outside()
            }
            None => true,
        };
        let is_going =
            |machine: &Machine| machine.meta.is_deleting() || matches!(machine.status, Status::Failed { .. });
        let machines = index.fleet.machines().filter(|machine| !is_clean(&machine.record, is_going(machine)));
        let nodes = index.fleet.nodes.values().filter(|node| {
            node.record.record().is_some_and(|copy| copy.namespace == self.namespace())
                && !is_clean(&node.record, index.fleet.machine_of(&node.meta.name).is_some_and(is_going))
        });
        let machines = machines.map(|machine| format!("machine {}", machine.meta.name));
        machines.chain(nodes.map(|node| format!("node {}", node.meta.name))).collect()
    }
}
