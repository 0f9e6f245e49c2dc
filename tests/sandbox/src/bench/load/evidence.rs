//! What capturing evidence costs.

use std::{fmt::Write, time::Duration};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Setup;
use crate::bench::{
    CONTROLLER, REQUEST,
    fleet::{for_each, phase},
    measure::{Timings, one_by_one, verdicts},
    subject::Subject,
    table::Line,
    watch::Sightings,
};
use crate::plane::credentials::random_letters;
use crate::{Bucket, Fault, Kind, Object, Proxy, World, keys::RECORD, poll};

const LIMIT: Duration = Duration::from_mins(20);
const PODS: u32 = 250;

async fn arm(world: &World, machines: &[String]) -> Result<()> {
    for_each(machines, |name| world.target().annotate(Kind::NODE, name, &[(REQUEST, Some("when-failed"))])).await
}

async fn fail(world: &World, machine: &str) -> crate::ApiResult {
    world.control().patch_status(Kind::GARDENER_MACHINE, machine, phase("Failed")).await
}

/// Waits until the records of so many machines have this text.
async fn until_recorded(world: &World, count: usize, text: &str) -> Result<()> {
    let have_it = async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let machines = world.control().list(Kind::GARDENER_MACHINE, "").await.unwrap_or_default();
        machines.iter().filter(|it| it.annotation(RECORD).is_some_and(|record| record.contains(text))).count() == count
    };
    poll(LIMIT, have_it).await.with_context(|| format!("not every record says {text}"))
}

/// Both settings take turns. Each sample waits until the controller has done all that the last one caused.
pub(super) async fn with_and_without(setup: &mut Setup<'_>) -> Result<Vec<Line>> {
    const ROUNDS: [bool; 8] = [false, true, true, false, true, false, false, true];
    setup.fleet.grow_to(200).await?;
    // With a policy, a failure that is not held gets a case file.
    setup.world.policy("all", json!({"autoPreserveMax": 0})).await;
    let (mut judged, mut detached) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for is_on in ROUNDS {
        let (subject, _) = Subject::start(setup.controller().args(&[&format!("--evidence={is_on}")])).await?;
        let (unheld, armed, world) = (setup.fleet.take(15)?, setup.fleet.take(10)?, &setup.world);
        arm(world, &armed).await?;
        subject.until_quiet().await?;
        judged[usize::from(is_on)].push(verdicts(world.control(), &unheld, CONTROLLER).await?);
        for machine in armed.chunks(1) {
            tokio::time::sleep(Duration::from_millis(300)).await;
            let effects =
                Sightings::start(world.control(), Kind::GARDENER_MACHINE, |it| it.has("machine-preserver.io/detached"));
            detached[usize::from(is_on)]
                .push(one_by_one(effects.await?, machine, async |name| fail(world, name).await).await?);
        }
        subject.until_quiet().await?;
    }
    let line = |(what, [off, on]): (&str, [Vec<Timings>; 2])| {
        Ok(Line::capture(what, &Timings::joined(on)?, &Timings::joined(off)?))
    };
    [("verdict", judged), ("detach", detached)].into_iter().map(line).collect()
}

pub(super) async fn collector(setup: &mut Setup<'_>) -> Result<Line> {
    let (machines, world) = (setup.fleet.add(1).await?, &setup.world);
    let (proxy, mut bucket, disk) = (Proxy::start(world.target_plane()), Bucket::new(world), world.disk(&machines[0]));
    bucket.start().await;
    let log = format!("{}\n", random_letters(127)).repeat(1 << 16);
    for number in 0..128 {
        disk.write(&format!("/var/log/pods/shop_web-{number}_{number}/main/0.log"), &log);
    }
    let _subject =
        Subject::start(setup.controller().args(&[&bucket.flag()]).envs(&Bucket::KEYS).target_through(&proxy)).await?;
    let process = world.run_collector(setup.binary, &machines[0], &proxy).await;
    arm(world, &machines).await?;
    fail(world, &machines[0]).await?;
    until_recorded(world, 1, "sha256").await?;
    Ok(Line::collector(process.peak_kibibytes()?))
}

pub(super) async fn mass_failure(setup: &mut Setup<'_>, nodes: u32) -> Result<Vec<Line>> {
    let peak = outage(setup, nodes, PODS).await?;
    let bytes = setup.world.essences().await.iter().map(|object| object.to_string().len()).sum::<usize>();
    Ok(vec![Line::mass_failure(nodes, PODS, peak), Line::evidence_size(nodes, u32::try_from(bytes / 1024)?)])
}

/// Fails so many armed nodes at once, and returns the controller's peak memory in KiB. The proxy answers for every
/// collector, with as many logs as one sends, which do not compress.
pub(super) async fn outage(setup: &mut Setup<'_>, nodes: u32, pods_each: u32) -> Result<u32> {
    let (machines, world) = (setup.fleet.add(nodes).await?, &setup.world);
    let container =
        |number| json!({"name": format!("container-{number}"), "image": "registry.sandbox.test/shop/web:1.2.3"});
    let containers: Value = (0..10).map(container).collect();
    let pods = machines.iter().flat_map(|node| (0..pods_each).map(move |number| (node, number)));
    let create = |(node, number)| {
        let spec = json!({"nodeName": node, "containers": containers});
        world.target().create(Kind::POD, json!({"metadata": {"name": format!("{node}-{number}")}, "spec": spec}))
    };
    for_each(pods, create).await?;
    for node in &machines {
        world.create_collector_pod(node, json!({"running": {}})).await;
    }
    let noise = |_| {
        (0..256).fold(String::new(), |mut text, _| {
            writeln!(text, "{}", random_letters(127)).map(|()| text).unwrap_or_default()
        })
    };
    let files: Value =
        (0..32).map(|number| format!("pods/shop/web-{number}/main.kept.log")).zip((0..).map(noise)).collect();
    let proxy = Proxy::start(world.target_plane());
    proxy.inject(Fault::Foreign(200, json!({"files": files, "missing": []}).to_string().leak()), |call| {
        call.concerns("tails")
    });
    proxy.inject(Fault::Foreign(200, "{}"), |call| call.concerns("keep"));
    let (subject, _) = Subject::start(setup.controller().target_through(&proxy)).await?;
    arm(world, &machines).await?;
    subject.until_quiet().await?;

    for_each(&machines, |name| fail(world, name)).await?;

    until_recorded(world, machines.len(), "isComplete").await?;
    let has_evicted = async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        subject.controller().metrics().await.count("api_requests_total", &[("verb", "POST")])
            >= u64::from(nodes * pods_each)
    };
    poll(LIMIT, has_evicted).await.context("the drains did not finish")?;
    subject.controller().peak_kibibytes()
}
