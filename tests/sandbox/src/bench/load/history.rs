//! `kubectl preserve history NODE` among few case files and among many.

use std::{
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, process::Command};

use super::Setup;
use crate::bench::{fleet::for_each, measure::Timings, table::Line};
use crate::{Kind, World, object::now, poll, process::peak_kibibytes};

/// A file of 128 KiB as version 0.1 wrote it. The controller adds what today's version has.
fn full_file(world: &World, number: u32) -> Value {
    let pod = |place| {
        let containers = [json!({"name": "main", "image": "registry.sandbox.test/shop/web:1.2.3", "restarts": 0})];
        json!({"namespace": "shop", "name": format!("web-{place:050}"), "uid": format!("{place:036}"), "phase": "Running", "containers": containers})
    };
    let (node, at) = (format!("node-{number}"), now());
    let case = json!({
        "version": 1, "namespace": world.namespace(), "machine": node, "node": node, "pool": "web", "trigger": "now",
        "start": at, "deadline": at, "end": {"at": at, "reason": "Released"}, "holders": [], "timeline": [],
        "snapshots": [{"at": at, "events": [], "pods": (0..480).map(pod).collect::<Value>()}],
    });
    let labels = json!({
        "app.kubernetes.io/name": "machine-preserver",
        "app.kubernetes.io/component": "case-file",
        "machine-preserver.io/namespace": world.namespace(),
        "machine-preserver.io/cluster-name": "",
    });
    json!({"metadata": {"name": format!("{node}-20300101-000000-0000"), "labels": labels}, "data": {"case.json": case.to_string()}})
}

pub(super) async fn one_node(setup: &Setup<'_>, plugin: &Path, most: u32) -> Result<Vec<Line>> {
    let (world, cases, mut measured) = (&setup.world, setup.world.cases(), Vec::new());
    for numbers in [0..10, 10..most] {
        for_each(numbers, |number| cases.create(Kind::CONFIG_MAP, full_file(world, number))).await?;
        let subject = setup.start_controller().await?;
        let unlabelled = "limit=1&labelSelector=app.kubernetes.io/component=case-file,!machine-preserver.io/machine";
        let is_done = async || cases.list(Kind::CONFIG_MAP, unlabelled).await.is_ok_and(|left| left.is_empty());
        poll(Duration::from_mins(5), is_done).await.context("the controller did not label the files")?;
        subject.until_quiet().await?;
        let (mut times, mut peak) = (Vec::new(), 0);
        for _ in 0..9 {
            let (took, kibibytes) = history(world, plugin).await?;
            times.push(took);
            peak = peak.max(kibibytes);
        }
        measured.push((Timings::new(times)?.percentile(50), peak));
    }
    Ok(Line::history(most, measured[1].0, measured[0].0, measured[1].1).into())
}

/// Its time until it prints, and its peak memory. It prints more than a pipe holds, and so waits to be measured.
async fn history(world: &World, plugin: &Path) -> Result<(Duration, u32)> {
    let mut command = Command::new(plugin);
    command.args(["history", "node-7", "-o", "json"]).env("KUBECONFIG", world.kubeconfig()).stdout(Stdio::piped());
    let (started, mut child) = (Instant::now(), command.spawn()?);
    child.stdout.as_mut().context("no pipe")?.read_u8().await.context("history has printed nothing")?;
    let measured = (started.elapsed(), peak_kibibytes(child.id().context("it has ended")?)?);
    ensure!(child.wait_with_output().await?.status.success(), "history has failed");
    Ok(measured)
}
