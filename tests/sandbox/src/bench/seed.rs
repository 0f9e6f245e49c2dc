//! The Gardener extension and its shared guard, on a seed of many shoots. No controller runs for them but one, whose
//! memory stands for all.
//!
//! The guard is put in and taken out several times on the same seed, so that a change in the computer's speed falls on
//! both sides. The API server restarts each time, since it does not give memory back. Its memory is what it has
//! resident after that round's writes. The computer's speed also changes between rounds, by more than the guard costs,
//! so each write's time is divided by that of a read just before it, which no admission policy sees.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::fleet::for_each;
use super::table::Line;
use crate::gardenlet::{self, TYPE};
use crate::{Api, Identity, Kind, Metrics, Object, Process, World, free_port, poll};

const HOME: &str = "extension";
/// On each side.
const ROUNDS: u32 = 16;
const WRITES: u32 = 400;
/// Of the shoot whose controller is measured. They all fail at once, with so many pods each.
pub(super) const MACHINES: u32 = 20;
pub(super) const PODS: u32 = 30;
/// Longer than the pause between two heartbeats.
const IDLE: Duration = Duration::from_secs(40);
const LIMIT: Duration = Duration::from_mins(15);
const DEPLOYMENTS: Kind = Kind::namespaced("apps/v1", "Deployment", "deployments");
/// It says what the extension's own pods request.
const CHART: &str = include_str!("../../../../charts/machine-preserver-extension/values.yaml");

fn namespace(number: u32) -> String {
    format!("shoot--bench--{number}")
}

/// `used` is that one controller's peak memory, in KiB.
pub(super) async fn measure(world: &World, binary: &Path, shoots: u32, used: u32) -> Result<Vec<Line>> {
    let api = world.control();
    for object in world.installed.get().into_iter().flatten().filter(|object| is_guard(object)) {
        remove(api, object).await?;
    }
    api.apply_yaml(&gardenlet::crds(&[Kind::EXTENSION, Kind::MANAGED_RESOURCE])?).await?;
    api.apply(Kind::NAMESPACE, json!({"metadata": {"name": HOME}})).await?;
    let printed =
        Command::new(binary).args(["manifests", "--provider=gardener", "--shared", "--rbac", "-n", HOME]).output()?;
    ensure!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    let manifests: Vec<Value> = serde_saphyr::from_str_multiple(&String::from_utf8(printed.stdout)?)?;
    for object in &manifests {
        api.apply_yaml(&object.to_string()).await?;
    }
    for_each(0..shoots, |number| create_shoot(api, number)).await?;

    let mut lines = vec![serve(world, binary, shoots).await?, requests(api, shoots, used).await?];
    let guard: Vec<_> = manifests.into_iter().filter(is_guard).collect();
    lines.splice(0..0, compare(world, &guard, shoots).await?);
    Ok(lines)
}

fn is_guard(object: &Value) -> bool {
    object.text("/kind").starts_with(Kind::ADMISSION_POLICY.name)
}

/// Also removes a policy that has a finalizer, so that it outlasts an uninstall.
async fn remove(api: &Api, object: &Value) -> crate::ApiResult<()> {
    let kind =
        if object["kind"] == Kind::ADMISSION_POLICY.name { Kind::ADMISSION_POLICY } else { Kind::ADMISSION_BINDING };
    api.patch(kind, object.name(), json!({"metadata": {"finalizers": null}})).await?;
    api.delete(kind, object.name()).await.map(drop)
}

async fn create_shoot(api: &Api, number: u32) -> crate::ApiResult {
    let (name, api) = (namespace(number), api.in_namespace(&namespace(number)));
    api.create(Kind::NAMESPACE, json!({"metadata": {"name": name}})).await?;
    // A cloud profile of 100 kB, which is what makes a real `Cluster` large.
    let mut cluster = gardenlet::cluster(&gardenlet::shoot(&name));
    let machine_type =
        |size| json!({"name": format!("general-{size}"), "cpu": "8", "memory": "32Gi", "notes": "x".repeat(440)});
    cluster["spec"]["cloudProfile"] = json!({"spec": {"machineTypes": (0..200).map(machine_type).collect::<Value>()}});
    api.create(Kind::GARDENER_CLUSTER, cluster).await?;
    api.create(
        Kind::GARDENER_MACHINE,
        json!({"metadata": {"name": "one", "annotations": {"priority": "3"}}, "spec": {}}),
    )
    .await?;
    api.create(Kind::CONFIG_MAP, json!({"metadata": {"name": "unrelated"}})).await?;
    let config = gardenlet::config(&json!([{"name": "all", "timeout": "48h"}]));
    api.create(Kind::EXTENSION, gardenlet::extension("reconcile", &config)).await
}

async fn server_metrics(api: &Api) -> Result<Metrics> {
    Ok(Metrics::parse(api.read("/metrics").await?.as_str().context("the metrics are not text")?.into()))
}

/// The API server's count of writes, but for those to Leases. It leaves out dry runs, which store nothing: one tests
/// the guard at each look at a shoot whose controller is not running, as none is here.
async fn writes(api: &Api) -> Result<f64> {
    let metrics = server_metrics(api).await?;
    let all = metrics.series("apiserver_request_total", &[("dry_run", "")]).into_iter();
    let is_write = |verb: &str| ["POST", "PUT", "PATCH", "APPLY", "DELETE"].contains(&verb);
    let writes = all.filter(|sample| is_write(&sample.labels["verb"]) && sample.labels["resource"] != "leases");
    Ok(writes.map(|sample| sample.value).sum())
}

/// Runs the extension until every shoot has succeeded, and then for a while longer.
async fn serve(world: &World, binary: &Path, shoots: u32) -> Result<Line> {
    let (api, account) = (world.control(), Identity::service_account(HOME, "machine-preserver-extension"));
    let mut command = Command::new(binary);
    command.args([
        "extension",
        "--image=machine-preserver",
        "-n",
        HOME,
        &format!("--listen=127.0.0.1:{}", free_port()),
    ]);
    command.env_remove("GARDEN_KUBECONFIG").env("KUBECONFIG", world.control_plane().kubeconfig_as(&account, HOME));
    let (extension, started) = (Process::spawn(&mut command, &world.scratch_path("extension.log"))?, Instant::now());
    for number in 0..shoots {
        let api = api.in_namespace(&namespace(number));
        let is_accepted =
            async || api.get(Kind::EXTENSION, TYPE).await.ok().flatten().is_some_and(|it| gardenlet::is_accepted(&it));
        poll(LIMIT, is_accepted).await.context("a shoot has not succeeded")?;
    }
    let (took, before) = (started.elapsed(), writes(api).await?);
    ensure!(before > f64::from(shoots), "the API server's metrics count no writes");
    tokio::time::sleep(IDLE).await;
    Ok(Line::extension(shoots, extension.peak_kibibytes()?, took, writes(api).await? - before))
}

async fn requests(api: &Api, shoots: u32, used_kibibytes: u32) -> Result<Line> {
    let mebibytes = |pods: &Value, resources: &Value| {
        let each: u64 = resources.text("/requests/memory").strip_suffix("Mi")?.parse().ok()?;
        Some(each * pods.as_u64()?)
    };
    let chart: Value = serde_saphyr::from_str(CHART)?;
    let extension = mebibytes(&chart["replicas"], &chart["resources"]).context("the chart requests no memory")?;
    let deployments = api.list(DEPLOYMENTS.everywhere(), "").await?;
    ensure!(deployments.len() == shoots as usize, "not every shoot has a Deployment");
    let each =
        |it: &Value| mebibytes(&it["spec"]["replicas"], &it["spec"]["template"]["spec"]["containers"][0]["resources"]);
    let controllers = deployments.iter().map(each).sum::<Option<u64>>().context("a controller requests no memory")?;
    Ok(Line::requests(
        shoots,
        [extension, controllers].map(u32::try_from).map(|it| it.unwrap_or(u32::MAX)),
        MACHINES,
        used_kibibytes,
    ))
}

#[derive(Default)]
struct Side {
    bytes: Vec<f64>,
    config_maps: Vec<f64>,
    machines: Vec<f64>,
}

async fn seconds<T>(call: impl Future<Output = crate::ApiResult<T>>) -> Result<f64> {
    let sent = Instant::now();
    call.await?;
    Ok(sent.elapsed().as_secs_f64())
}

fn median(mut all: Vec<f64>) -> f64 {
    all.sort_by(f64::total_cmp);
    all[all.len() / 2]
}

async fn compare(world: &World, guard: &[Value], shoots: u32) -> Result<[Line; 3]> {
    let (api, mut sides) = (world.control(), [Side::default(), Side::default()]);
    let mut is_installed = true;
    // With, without, without, with, and so on.
    for (round, is_wanted) in (0..2 * ROUNDS).map(|round| (round, matches!(round % 4, 0 | 3))) {
        for object in guard.iter().filter(|_| is_wanted != is_installed) {
            if is_wanted { api.apply_yaml(&object.to_string()).await.map(drop) } else { remove(api, object).await }?;
        }
        is_installed = is_wanted;
        world.control_plane().restart_api_server().await?;
        let (first, garbled) = (api.in_namespace(&namespace(0)), [("machine-preserver.io/for", Some("soon"))]);
        let is_as_wanted = async || match first.annotate(Kind::GARDENER_MACHINE, "one?dryRun=All", &garbled).await {
            Ok(_) => !is_wanted,
            Err(error) => is_wanted && error.is_refusal(),
        };
        poll(LIMIT, is_as_wanted).await.context("the guard is not as it should be")?;

        let side = &mut sides[usize::from(is_wanted)];
        for count in 0..WRITES {
            let (api, value) = (api.in_namespace(&namespace(count % shoots)), format!("{round}-{count}"));
            let manager = Identity::service_account(&namespace(count % shoots), "machine-controller-manager");
            let (manager, change) = (api.acting_as(&manager.with_all_rights()), [("count", Some(value.as_str()))]);
            let read = seconds(api.get(Kind::CONFIG_MAP, "unrelated")).await?;
            side.config_maps.push(seconds(api.annotate(Kind::CONFIG_MAP, "unrelated", &change)).await? / read);
            side.machines.push(seconds(manager.annotate(Kind::GARDENER_MACHINE, "one", &change)).await? / read);
        }
        let metrics = server_metrics(api).await?;
        side.bytes.push(metrics.sum("process_resident_memory_bytes", &[]));
    }
    let [without, with] = sides;
    let mean = |bytes: &[f64]| bytes.iter().sum::<f64>() / f64::from(ROUNDS);
    Ok([
        Line::server_memory(shoots, mean(&with.bytes), mean(&without.bytes)),
        Line::guarded(
            "A write to an unrelated ConfigMap",
            shoots,
            median(with.config_maps),
            median(without.config_maps),
            1.1,
        ),
        Line::guarded("MCM's update of a Machine", shoots, median(with.machines), median(without.machines), 1.15),
    ])
}
