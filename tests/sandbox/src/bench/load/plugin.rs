//! `kubectl preserve hold` on a whole pool, beside `kubectl annotate` on another.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::Setup;
use crate::bench::REQUEST;
use crate::bench::table::Line;
use crate::{Program, Provider};

/// The controller answers the requests of both. Only the plugin waits for those answers.
pub(super) async fn hold_many(setup: &mut Setup<'_>, plugin: &Path, nodes: u32) -> Result<Line> {
    let pools = setup.fleet.add_pools(2, nodes).await?;
    let (subject, kubeconfig) = (setup.start_controller().await?, setup.world.kubeconfig());

    let kubectl = || {
        let mut kubectl = Command::new(Program::Kubectl.path());
        kubectl.arg("--cache-dir").arg(setup.world.scratch_path("kubectl-cache")).env("KUBECONFIG", &kubeconfig);
        kubectl
    };
    // A user's kubectl knows the cluster's kinds already.
    ensure!(kubectl().args(["get", "namespaces"]).output().await?.status.success(), "kubectl does not work");
    let mut annotate = kubectl();
    annotate.args(["annotate", "nodes", &format!("{REQUEST}=now")]);
    let mut hold = Command::new(plugin);
    hold.args(["hold", "--timeout", "3m"]).env("KUBECONFIG", &kubeconfig);

    let mut times = Vec::new();
    for (mut command, pool) in [annotate, hold].into_iter().zip(pools) {
        command.args(["-l", &format!("{}={}", Provider::Gardener.pool_label(), pool.name)]);
        subject.until_quiet().await?;
        times.push(time(command, pool.machines.len()).await?);
    }
    Ok(Line::plugin(nodes, times[1], times[0]))
}

async fn time(mut command: Command, nodes: usize) -> Result<Duration> {
    let program = command.as_std().get_program().display().to_string();
    let started = Instant::now();
    let output = command.output().await.with_context(|| format!("cannot start {program}"))?;
    let took = started.elapsed();
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    let told = String::from_utf8_lossy(&output.stdout).lines().filter(|line| line.starts_with("node/")).count();
    ensure!(told == nodes, "{program} told of {told} nodes, not {nodes}");
    Ok(took)
}
