//! A real Prometheus, with the chart's rules, scrapes two replicas through a run and a change of leader.

use std::{
    collections::BTreeSet,
    fs::{self, File},
};

use sandbox::{Machine, Object, Pool, Provider, Workload, World};
use serde_json::{Value, json};

use super::{
    cleanup::hold_healthy,
    dashboard::{dashboard, panel, panels},
    prometheus::{Expected, Prometheus, at_most, chart_rules, is, positive},
    tools::{PRESERVE, promtool, read, run},
};
use crate::{
    CONTROLLER,
    support::{FOR, OWNER},
};

const HOUR: f64 = 3600.0;
const ALL: (&str, &str) = (".*", ".*");
const NO_LEADER: &str = "node=Unknown: no controller leads";
const CAUSE: &str = "cause=Ready=Unknown (NodeStatusUnknown)";
const GIB: f64 = 1024.0 * 1024.0 * 1024.0;

/// A query as Grafana sends it.
fn fill(query: &str, cluster: &str, pool: &str) -> String {
    query
        .replace("$cluster", cluster)
        .replace("$pool", pool)
        .replace("$__range", "1h")
        .replace("$__rate_interval", "1h")
}

/// The number for which a panel shows this text.
fn shown_as(title: &str, text: &str) -> f64 {
    let panel = panel(title);
    let overrides = panel.items("/fieldConfig/overrides").iter().flat_map(|column| column.items("/properties"));
    let mappings = overrides.flat_map(|property| property.items("/value"));
    let mappings = mappings.chain(panel.items("/fieldConfig/defaults/mappings"));
    let mut names = mappings.filter_map(|mapping| mapping["options"].as_object()).flatten();
    names.find(|(_, name)| name["text"] == text).unwrap_or_else(|| panic!("{title}: {text}")).0.parse().unwrap()
}

fn fate(labels: &str, text: &str) -> Expected {
    is(labels, shown_as("Holds", text))
}

/// What the first query of the table of holds gives for the two holds of [`play`].
fn times_left((gpu, failed): &(Machine, Machine)) -> Vec<Expected> {
    vec![
        at_most(&format!("node={}, pool=gpu, trigger=now, owner=ada, cause=-", gpu.node), 10.0 * HOUR),
        at_most(&format!("node={}, pool=web, trigger=automatic, owner=-, {CAUSE}", failed.node), 20.0 * HOUR),
    ]
}

/// What each of a panel's queries should give at the end of [`play`].
fn expectations(title: &str, held: &(Machine, Machine), replicas: f64) -> Vec<Vec<Expected>> {
    let [gpu, failed] = [&held.0, &held.1].map(|machine| format!("machine={machine}, node={}", machine.node));
    let by_pool = |web, gpu| vec![is("pool=web", web), is("pool=gpu", gpu), is("pool=calm", 0.0), is("pool=cold", 0.0)];
    let slots = |automatic, replacement, elsewhere| {
        let others = ["gpu", "calm", "cold"].map(|pool| is(&format!("pool={pool}, slot=replacement"), elsewhere));
        [&[is("pool=web, slot=automatic", automatic), is("pool=web, slot=replacement", replacement)], &others[..]]
            .concat()
    };
    let guards = ["deletion", "machine-requests", "scale-down", "node-requests", "clock", "subject"];
    vec![match title {
        "Guard" => vec![is("", shown_as(title, "in force"))],
        "Parts of the guard" => guards.map(|guard| is(&format!("guard={guard}"), 1.0)).into(),
        "Controllers down" | "Watches down" | "Dropped Events" | "Queue" => vec![is("", 0.0)],
        "Held machines" => vec![is("", 2.0)],
        "VMs to be destroyed within a day"
        | "Failed and not held"
        | "Stuck pods"
        | "Paused pools"
        | "Frozen pools"
        | "Lost" => {
            vec![is("", 1.0)]
        }
        "Holds" => return vec![times_left(held), vec![fate(&gpu, "VM stays"), fate(&failed, "VM will be destroyed")]],
        "Drains and replacements" => vec![
            at_most(&format!("{gpu}, state=healthy, drain=none, detached=0"), 600.0),
            at_most(&format!("{failed}, state=failed, drain=stuck, detached=1"), 600.0),
        ],
        "Held machines by pool" => by_pool(1.0, 1.0),
        "Slots" => return vec![slots(1.0, 1.0, 0.0), slots(1.0, 4.0, 3.0)],
        "Refused" | "Failures that were not held" => vec![is("pool=web, reason=CountFull", 1.0)],
        "Ended" => vec![is("pool=calm, reason=Released", 1.0), is("pool=web, reason=Lost", 1.0)],
        "Started" => [("gpu", "now"), ("calm", "now"), ("web", "now"), ("web", "automatic")]
            .map(|(pool, trigger)| is(&format!("pool={pool}, trigger={trigger}"), 1.0))
            .into(),
        "Machine-hours" => ["pool=web", "pool=gpu", "pool=calm"].map(positive).into(),
        "Held CPU" => by_pool(2.0, 2.0),
        "Held memory" => by_pool(8.0 * GIB, 8.0 * GIB),
        "Held GPUs and other devices" => vec![is("pool=gpu, resource=nvidia.com/gpu", 4.0)],
        "Replicas" => vec![is(concat!("version=", env!("CARGO_PKG_VERSION")), replicas)],
        "Reconciles" => vec![positive("result=success"), at_most("result=error", 0.0)],
        "Reconcile time" => return vec![vec![positive("")]; 2],
        "API calls" | "API latency" => vec![positive("api=control"), positive("api=target")],
        _ => panic!("the panel {title} has no expectation"),
    }]
}

/// What a panel's queries give for a cluster of which Prometheus knows nothing.
fn of_unknown_cluster(panel: &Value) -> Vec<Vec<Expected>> {
    match (panel.text("/type"), panel.text("/title")) {
        ("stat", title) => vec![vec![is("", shown_as(title, "unknown"))]],
        (_, "Holds") => vec![vec![is(NO_LEADER, f64::NEG_INFINITY)], vec![fate(NO_LEADER, "unknown")]],
        ("table", _) => vec![vec![is("pool=unknown", f64::NEG_INFINITY)]; panel.items("/targets").len()],
        _ => vec![vec![]; panel.items("/targets").len()],
    }
}

async fn check_panel(prometheus: &Prometheus, title: &str, (cluster, pool): (&str, &str), expected: &[Vec<Expected>]) {
    let panel = panel(title);
    assert_eq!(panel.items("/targets").len(), expected.len(), "{title}");
    // Which other codes a run meets depends on its races.
    let filter =
        if title == "API calls" { r#" and on (code) machine_preserver_api_requests_total{code="200"}"# } else { "" };
    for (target, expected) in panel.items("/targets").iter().zip(expected) {
        prometheus.expect(&(fill(target.text("/expr"), cluster, pool) + filter), expected).await;
    }
}

async fn check_dashboard(prometheus: &Prometheus, held: &(Machine, Machine), replicas: f64) {
    for panel in panels() {
        let title = panel.text("/title");
        check_panel(prometheus, title, ("east", ".*"), &expectations(title, held, replicas)).await;
        check_panel(prometheus, title, ("west", ".*"), &of_unknown_cluster(&panel)).await;
    }
    check_panel(prometheus, "Held machines", (".*", "gpu"), &[vec![is("", 1.0)]]).await;
}

async fn check_dashboard_without_holds(prometheus: &Prometheus) {
    let row = "node=Nothing is held";
    check_panel(prometheus, "Holds", ALL, &[vec![is(row, f64::INFINITY)], vec![fate(row, "none")]]).await;
    for title in ["VMs to be destroyed within a day", "Held machines", "Stuck pods"] {
        check_panel(prometheus, title, ALL, &[vec![is("", 0.0)]]).await;
    }
    for title in
        ["Drains and replacements", "Failures that were not held", "Refused", "Ended", "Started", "Machine-hours"]
    {
        check_panel(prometheus, title, ALL, &[vec![is("pool=none", 0.0)]]).await;
    }
}

async fn check_dashboard_without_leader(prometheus: &Prometheus, held: &(Machine, Machine)) {
    check_panel(prometheus, "Controllers down", ALL, &[vec![is("", 1.0)]]).await;
    for title in ["Guard", "VMs to be destroyed within a day", "Held machines", "Failed and not held", "Stuck pods"] {
        check_panel(prometheus, title, ALL, &[vec![is("", shown_as(title, "unknown"))]]).await;
    }
    let fates = vec![
        fate(NO_LEADER, "unknown"),
        fate(&format!("node={}", held.0.node), "stays (last known)"),
        fate(&format!("node={}", held.1.node), "to be destroyed (last known)"),
    ];
    check_panel(
        prometheus,
        "Holds",
        ALL,
        &[[times_left(held), vec![is(NO_LEADER, f64::NEG_INFINITY)]].concat(), fates],
    )
    .await;
}

/// Leaves a healthy hold and a failed one, which it returns, after a release, a refusal and a loss.
async fn play(world: &World, prometheus: &Prometheus) -> (Machine, Machine) {
    let [gpu, calm] = [world.members("gpu").await.remove(0), world.members("calm").await.remove(0)];
    let [failed, unheld, lost] = <[Machine; 3]>::try_from(world.members("web").await).unwrap();
    world.annotate_node(&gpu, &[(FOR, "10h"), (OWNER, "ada")]).await;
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
        assert!(
            exposed.contains(used[1].trim_end_matches("_bucket").trim_end_matches("_count")),
            "there is no metric {}",
            &used[1]
        );
    }
}

#[tokio::test]
async fn prometheus_shows_each_hold_once_on_the_dashboard_and_remembers_it_through_an_outage() {
    let world = World::start(Provider::Gardener).await;
    let leader = world.controller(CONTROLLER).leader_election().start().await;
    world.eventually("the first replica leads", async || leader.is_leader().await).await;
    let mut replicas = [leader, world.controller(CONTROLLER).leader_election().start().await];
    let (rules, directory) = (chart_rules(world.namespace()), tempfile::tempdir().unwrap());
    let prometheus = Prometheus::start(directory.path(), &rules, &replicas.each_ref(), world.namespace(), &[]);
    let mut gpu = Pool::new("gpu", 1);
    gpu.capacity.insert("nvidia.com/gpu".into(), "4".into());
    for pool in [Pool::new("web", 3), gpu, Pool::new("calm", 1), Pool::new("cold", 1)] {
        world.create_pool(pool).await;
    }
    let deadlock = json!([{"type": "KernelDeadlock"}]);
    let web = json!({"pools": ["web"], "timeout": "20h", "failureConditions": deadlock, "budget": {"cpu": 64}});
    world.policy("web", web).await;
    world.policy("gpu", json!({"pools": ["gpu"], "expiryWarning": "0s"})).await;
    world.policy("calm", json!({"pools": ["calm"], "paused": true})).await;
    world.policy("cold", json!({"pools": ["cold"], "frozen": true})).await;
    prometheus.expect(r#"count(machine_preserver_holds_started_total{trigger="now"} == 0)"#, &[is("", 4.0)]).await;
    check_dashboard_without_holds(&prometheus).await;

    let held = play(&world, &prometheus).await;
    check_dashboard(&prometheus, &held, 2.0).await;
    let holds = [&held.0, &held.1].map(|machine| positive(&format!("machine={machine}")));
    prometheus.expect("machine_preserver_hold_expiry_timestamp_seconds", &holds).await;
    let reminder =
        "machine_preserver_hold_expiry_timestamp_seconds - machine_preserver_hold_reminder_timestamp_seconds";
    prometheus.expect(reminder, &[is("pool=gpu", 0.0), is("pool=web", 2.0 * HOUR)]).await;
    let alerts = |names: &[&str]| -> Vec<_> {
        names.iter().map(|name| is(&format!("alertname=MachinePreserver{name}"), 1.0)).collect()
    };
    prometheus.expect("ALERTS", &alerts(&["MachineHeld", "HoldLost", "CountFull", "PodsStuck", "PoolFrozen"])).await;
    check_exposition(&world, &replicas[0].metrics().await.text);

    replicas[0].terminate().await;
    let successor = format!("instance={}", replicas[1].address());
    prometheus.expect("machine_preserver_leader", &[is(&successor, 1.0)]).await;
    check_dashboard(&prometheus, &held, 1.0).await;

    replicas[1].kill();
    prometheus.expect("machine_preserver_leader", &[]).await;
    prometheus.expect("ALERTS", &alerts(&["MachineHeld", "HoldLost", "PoolFrozen", "NoLeader"])).await;
    prometheus.expect("hold:machine_preserver_hold_expiry_timestamp_seconds:last_known", &holds).await;
    check_dashboard_without_leader(&prometheus, &held).await;
}
