//! A real Prometheus, with the chart's rules, scrapes two replicas through a run and a change of leader.

use std::{
    collections::BTreeSet,
    fmt::Write,
    fs::{self, File},
    ops::RangeInclusive,
    process::Command,
};

use sandbox::{
    Controller, Machine, Object, PATIENCE, Pool, Process, Program, Provider, Workload, World, free_port, poll,
};
use serde_json::{Value, json};

use super::{
    cleanup::hold_healthy,
    dashboard::{dashboard, panels},
    pod::get,
    tools::{PRESERVE, only, promtool, read, render, run},
};
use crate::CONTROLLER;

const HOUR: f64 = 3600.0;
const GIB: f64 = 1024.0 * 1024.0 * 1024.0;

/// One series: some of its labels, as `key=value key=value`, and where its value lies.
type Expected = (String, RangeInclusive<f64>);

fn is(labels: &str, value: f64) -> Expected {
    (labels.into(), value..=value)
}

fn positive(labels: &str) -> Expected {
    (labels.into(), f64::MIN_POSITIVE..=f64::MAX)
}

fn at_most(labels: &str, value: f64) -> Expected {
    (labels.into(), (value - 600.0).max(0.0)..=value + 1.0)
}

struct Prometheus {
    _process: Process,
    port: u16,
}

impl Prometheus {
    fn start(world: &World, replicas: &[Controller]) -> Self {
        let chart = render(world.namespace(), &["prometheusRule.enabled=true"]);
        let [rules, file] = ["rules.yaml", "prometheus.yaml"].map(|name| world.scratch_path(name));
        fs::write(&rules, only(&chart, "PrometheusRule")["spec"].to_string()).unwrap();
        let targets: Vec<_> = replicas.iter().map(Controller::address).collect();
        let targets = json!({"targets": targets, "labels": {"cluster": "east", "namespace": world.namespace()}});
        let configuration = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [rules],
            "scrape_configs": [{"job_name": only(&chart, "Service").name(), "static_configs": [targets]}],
        });
        fs::write(&file, configuration.to_string()).unwrap();
        let (mut command, port) = (Command::new(Program::Prometheus.path()), free_port());
        command.arg("--config.file").arg(file).arg("--storage.tsdb.path").arg(world.scratch_path("tsdb"));
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        Self { _process: Process::spawn(&mut command, &world.scratch_path("prometheus.log")).unwrap(), port }
    }

    /// `None` if the query fails.
    async fn query(&self, expression: &str) -> Option<Vec<Value>> {
        let encoded = expression.bytes().fold(String::new(), |mut text, byte| {
            write!(text, "%{byte:02x}").unwrap();
            text
        });
        let answer = get(self.port, &format!("/api/v1/query?query={encoded}")).await?;
        Some(serde_json::from_str::<Value>(&answer).ok()?.items("/data/result").to_vec())
    }

    /// Waits until a query gives these series and no others.
    async fn expect(&self, expression: &str, expected: &[Expected]) {
        let fits = |series: &Value, (labels, values): &Expected| {
            let mut labels = labels.split_whitespace().filter_map(|pair| pair.split_once('='));
            labels.all(|(key, value)| series["metric"][key] == value)
                && series.text("/value/1").parse().is_ok_and(|value| values.contains(&value))
        };
        let mut last = None;
        let matches = async || {
            last = self.query(expression).await;
            last.as_ref().is_some_and(|found| {
                found.len() == expected.len() && expected.iter().all(|one| found.iter().any(|series| fits(series, one)))
            })
        };
        let is_met = poll(PATIENCE, matches).await.is_some();
        assert!(is_met, "{expression}\nshould give {expected:?}\nand gives {}", json!(last));
    }
}

/// A query as Grafana sends it.
fn fill(query: &str, cluster: &str, pool: &str) -> String {
    query
        .replace("$cluster", cluster)
        .replace("$pool", pool)
        .replace("$__range", "1h")
        .replace("$__rate_interval", "1h")
}

/// What each of a panel's queries should give at the end of [`play`].
fn expectations(title: &str, gpu: &Machine, failed: &Machine, replicas: f64) -> Vec<Vec<Expected>> {
    let gpu = format!("pool=gpu trigger=now machine={gpu} node={}", gpu.node);
    let failed = format!("pool=web trigger=automatic machine={failed} node={}", failed.node);
    let by_pool = |web, gpu| vec![is("pool=web", web), is("pool=gpu", gpu), is("pool=calm", 0.0), is("pool=cold", 0.0)];
    let slots = |automatic, replacement, elsewhere| {
        let others = ["gpu", "calm", "cold"].map(|pool| is(&format!("pool={pool} slot=replacement"), elsewhere));
        [&[is("pool=web slot=automatic", automatic), is("pool=web slot=replacement", replacement)], &others[..]]
            .concat()
    };
    let guards = ["deletion", "machine-requests", "scale-down", "node-requests", "clock", "subject"];
    vec![match title {
        "Guard" => guards.map(|guard| is(&format!("guard={guard}"), 1.0)).into(),
        "Installations without a leader" | "Watches down" | "Dropped Events" | "Queue" => vec![is("", 0.0)],
        "Held machines" => vec![is("", 2.0)],
        "Unheld failed machines" | "Stuck pods" | "Paused pools" | "Frozen pools" | "Lost" => vec![is("", 1.0)],
        "Holds" => {
            let left = vec![
                at_most(&format!("{gpu} state=healthy drain=none"), 10.0 * HOUR),
                at_most(&format!("{failed} state=failed drain=stuck"), 72.0 * HOUR),
            ];
            let age =
                vec![at_most(&format!("{gpu} detached=0"), 600.0), at_most(&format!("{failed} detached=1"), 600.0)];
            return vec![left, age];
        }
        "Held machines by pool" => by_pool(1.0, 1.0),
        "Slots" => return vec![slots(1.0, 1.0, 0.0), slots(1.0, 4.0, 3.0)],
        "Ending within a day" => vec![at_most(&gpu, 10.0 * HOUR)],
        "Refused" => vec![is("pool=web reason=CountFull", 1.0)],
        "Ended" => vec![is("pool=calm reason=Released", 1.0), is("pool=web reason=Lost", 1.0)],
        "Started" => ["gpu trigger=now", "calm trigger=now", "web trigger=now", "web trigger=automatic"]
            .map(|labels| is(&format!("pool={labels}"), 1.0))
            .into(),
        "Machine-hours" => ["pool=web", "pool=gpu", "pool=calm"].map(positive).into(),
        "Held CPU" => by_pool(2.0, 2.0),
        "Held memory" => by_pool(8.0 * GIB, 8.0 * GIB),
        "Held GPUs and other devices" => vec![is("pool=gpu resource=nvidia.com/gpu", 4.0)],
        "Replicas" => vec![is(concat!("version=", env!("CARGO_PKG_VERSION")), replicas)],
        "Reconciles" => vec![positive("result=success"), at_most("result=error", 0.0)],
        "Reconcile time" => return vec![vec![positive("")]; 2],
        "API calls" | "API latency" => vec![positive("api=control"), positive("api=target")],
        _ => panic!("the panel {title} has no expectation"),
    }]
}

async fn check_dashboard(prometheus: &Prometheus, (gpu, failed): &(Machine, Machine), replicas: f64) {
    for panel in panels() {
        let (title, targets) = (panel.text("/title"), panel.items("/targets"));
        let expected = expectations(title, gpu, failed, replicas);
        assert_eq!(targets.len(), expected.len(), "{title}");
        for (target, expected) in targets.iter().zip(expected) {
            // Which other codes a run meets depends on its races.
            let filter = if title == "API calls" {
                r#" and on (code) machine_preserver_api_requests_total{code="200"}"#
            } else {
                ""
            };
            prometheus.expect(&(fill(target.text("/expr"), "east", ".*") + filter), &expected).await;
            prometheus.expect(&fill(target.text("/expr"), "west", ".*"), &[]).await;
        }
        if title == "Held machines" {
            prometheus.expect(&fill(panel.text("/targets/0/expr"), ".*", "gpu"), &[is("", 1.0)]).await;
        }
    }
}

/// Leaves a healthy hold and a failed one, which it returns, after a release, a refusal and a loss.
async fn play(world: &World, prometheus: &Prometheus) -> (Machine, Machine) {
    let [gpu, calm] = [world.members("gpu").await.remove(0), world.members("calm").await.remove(0)];
    let [failed, unheld, lost] = <[Machine; 3]>::try_from(world.members("web").await).unwrap();
    world.annotate_node(&gpu, &[("machine-preserver.io/for", "10h")]).await;
    for machine in [&gpu, &calm, &lost] {
        hold_healthy(world, machine).await;
    }
    let of_calm = format!(r#"count({{__name__=~"machine_preserver_hold_.*", machine="{calm}"}})"#);
    prometheus.expect(&of_calm, &[positive("")]).await;
    world.unannotate_node(&calm, &[PRESERVE]).await;

    world.create_pod(&failed, "database", Workload::StatefulSet).await;
    world.unreachable(&failed).await;
    world.until_replaced(&failed).await;
    let is_evicted = async || world.pod("database").await.is_deleting();
    world.eventually("the pod is evicted", is_evicted).await;
    world.set_condition(&unheld, "KernelDeadlock", "True").await;

    world.pause_manager().await;
    let vanishes = async || {
        world.patch_machine(&lost, json!({"metadata": {"finalizers": null}})).await;
        world.machine(&lost).await.items("/metadata/finalizers").is_empty()
    };
    world.eventually("nothing delays the machine's end", vanishes).await;
    world.delete_machine(&lost).await;
    prometheus.expect(&of_calm, &[]).await;
    (gpu, failed)
}

/// Checks one scrape against promtool's lints and against the manual.
fn check_exposition(world: &World, text: &str) {
    let file = world.scratch_path("metrics");
    fs::write(&file, text).unwrap();
    run(promtool(&["check", "metrics"]).stdin(File::open(file).unwrap()));
    let exposed = text.lines().filter_map(|line| line.strip_prefix("# TYPE machine_preserver_")?.split(' ').next());
    let exposed: BTreeSet<_> = exposed.collect();
    let manual = read("docs/metrics.md");
    let documented = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(exposed, documented.collect(), "the metrics, and those in docs/metrics.md");

    let users = read("config/prometheus/alerts.yaml") + &dashboard().to_string();
    for used in regex::Regex::new(r"[^:]machine_preserver_(\w+)").unwrap().captures_iter(&users) {
        assert!(exposed.contains(used[1].trim_end_matches("_bucket")), "there is no metric {}", &used[1]);
    }
}

#[tokio::test]
async fn prometheus_shows_each_hold_once_on_the_dashboard_and_remembers_it_through_an_outage() {
    let world = World::start(Provider::Gardener).await;
    let leader = world.controller(CONTROLLER).leader_election().start().await;
    world.eventually("the first replica leads", async || leader.is_leader().await).await;
    let mut replicas = [leader, world.controller(CONTROLLER).leader_election().start().await];
    let prometheus = Prometheus::start(&world, &replicas);
    let mut gpu = Pool::new("gpu", 1);
    gpu.capacity.insert("nvidia.com/gpu".into(), "4".into());
    for pool in [Pool::new("web", 3), gpu, Pool::new("calm", 1), Pool::new("cold", 1)] {
        world.create_pool(pool).await;
    }
    let deadlock = json!([{"type": "KernelDeadlock"}]);
    world.policy("web", json!({"pools": ["web"], "failureConditions": deadlock, "budget": {"cpu": 64}})).await;
    world.policy("calm", json!({"pools": ["calm"], "paused": true})).await;
    world.policy("cold", json!({"pools": ["cold"], "frozen": true})).await;
    prometheus.expect(r#"count(machine_preserver_holds_started_total{trigger="now"} == 0)"#, &[is("", 4.0)]).await;

    let held = play(&world, &prometheus).await;
    check_dashboard(&prometheus, &held, 2.0).await;
    let holds = [&held.0, &held.1].map(|machine| positive(&format!("machine={machine}")));
    prometheus.expect("machine_preserver_hold_expiry_timestamp_seconds", &holds).await;
    let reminder =
        "machine_preserver_hold_expiry_timestamp_seconds - machine_preserver_hold_reminder_timestamp_seconds";
    prometheus.expect(reminder, &[is("pool=gpu", 2.0 * HOUR), is("pool=web", 2.0 * HOUR)]).await;
    let alerts = |names: &[&str]| -> Vec<_> {
        names.iter().map(|name| is(&format!("alertname=MachinePreserver{name}"), 1.0)).collect()
    };
    prometheus.expect("ALERTS", &alerts(&["HoldLost", "CountFull", "PodsStuck", "PoolFrozen"])).await;
    check_exposition(&world, &replicas[0].metrics().await.text);

    replicas[0].terminate().await;
    let successor = format!("instance={}", replicas[1].address());
    prometheus.expect("machine_preserver_leader", &[is(&successor, 1.0)]).await;
    check_dashboard(&prometheus, &held, 1.0).await;

    replicas[1].kill();
    prometheus.expect("machine_preserver_leader", &[]).await;
    prometheus.expect("ALERTS", &alerts(&["HoldLost", "PoolFrozen", "NoLeader"])).await;
    prometheus.expect("hold:machine_preserver_hold_expiry_timestamp_seconds:last_known", &holds).await;
    let leaderless = panels().into_iter().find(|panel| panel["title"] == "Installations without a leader").unwrap();
    prometheus.expect(&fill(leaderless.text("/targets/0/expr"), ".*", ".*"), &[is("", 1.0)]).await;
}
