//! `machine-preserver cleanup`: ends every hold and removes every mark, before an uninstall.
//!
//! It is the controller itself, run once with nothing allowed to stay. So it ends holds by the same rules, and can be
//! interrupted and run again.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{anyhow, bail, ensure};
use tokio::task::JoinSet;

use super::{
    Controller, Options, Target,
    index::Cleanup,
    run::{first_failure, stop_signal},
};
use crate::{
    hold::{Length, Lifecycle, NodeWatch, State, Status, Stored, keys, printable},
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
    let (controller, reports) = Controller::connect(options, metrics, Target::Required).await?;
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
        controller.index().cleanup = Some(Cleanup { may_destroy: yes });
        tasks.spawn(controller.clone().lead(WORKERS));
        let finished = async {
            while !controller.leftovers().is_empty() {
                // A machine that falls ill meanwhile is kept, and so would never be done.
                let doomed = if yes { String::new() } else { controller.doomed() };
                ensure!(doomed.is_empty(), "cleanup has stopped, since it would now destroy:\n{doomed}To go on, run it again with --yes");
                tokio::time::sleep(LOOK).await;
            }
            Ok(())
        };
        let unfinished = |why: &str| anyhow!("{why}. Run cleanup again to finish with: {}", controller.leftovers().join(", "));
        tokio::select! {
            never = candidate.campaign() => match never {},
            failure = first_failure(&mut tasks) => Err(failure),
            () = stop => Err(unfinished("interrupted")),
            () = tokio::time::sleep(Duration::from_secs(timeout.as_seconds().into())) => Err(unfinished(&format!("not done after {timeout}"))),
            finished = finished => finished.map(|()| format!("{plan}Every mark is removed.")),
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

impl Controller {
    /// One line for each machine that a cleanup would destroy.
    fn doomed(&self) -> String {
        let index = self.index();
        let line = |machine: &Machine| {
            let record = machine.record.record().filter(|_| !machine.meta.is_deleting())?;
            let is_kept = machine.is_asked_for() || record.placement.is_outside();
            let fate = Some(machine.fate(index.fleet.node_of(machine))).filter(|fate| is_kept && fate.destroys_vm())?;
            let owner = record.requests.owner().map(|owner| format!(", held by \"{}\"", printable(owner)));
            let pool = printable(&index.pool_of(machine));
            Some(format!("  {} (pool {pool}{}): {fate}\n", machine.meta.name, owner.unwrap_or_default()))
        };
        index.fleet.machines().filter_map(line).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// What a cleanup would do, as lines of text.
    fn cleanup_plan(&self, may_destroy: bool) -> anyhow::Result<String> {
        let doomed = self.doomed();
        let index = self.index();
        ensure!(index.nodes != NodeWatch::NeverListed, "the nodes cannot be listed. Nothing was changed");
        if index.fleet.lifecycle == Lifecycle::Moving {
            bail!(
                "the cluster is paused or is moving to another control plane, and takes its holds with it. Nothing was changed"
            );
        }
        let mut machines: Vec<&Machine> =
            index.fleet.machines().filter(|machine| machine.record != Stored::Nothing).collect();
        machines.sort_by_key(|machine| &machine.meta.name);
        for machine in &machines {
            let name = &machine.meta.name;
            if let (Stored::Unreadable(why), _) | (_, Status::Unreadable(why)) = (&machine.record, &machine.status) {
                bail!("cannot clean up the machine {name}, because {}. Nothing was changed", printable(why));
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
            let is_ours = node.record.record().is_some_and(|copy| copy.namespace == self.namespace());
            let has_answer =
                node.record == Stored::Nothing && node.meta.annotations.get(keys::STATE) == Some("refused");
            has_answer
                || (is_ours && !is_clean(&node.record, index.fleet.machine_of(&node.meta.name).is_some_and(is_going)))
        });
        let machines = machines.map(|machine| format!("machine {}", machine.meta.name));
        machines.chain(nodes.map(|node| format!("node {}", node.meta.name))).collect()
    }
}
