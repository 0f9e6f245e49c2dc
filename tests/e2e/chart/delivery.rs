//! Alerts on their way from a real Prometheus through a real Alertmanager to a receiver.

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{Router, routing::post};
use regex::{Captures, Regex};
use sandbox::{Machine, Object, Process, Program, TIMEOUT, free_port, poll};
use serde_json::{Value, json};

use super::{
    pod::get,
    prometheus::{Prometheus, chart_rules},
    tools::{documents, read},
};
use crate::{
    support::{FOR, OWNER, Recorded, Site},
    workloads::volumes::{run_database, unfenced_disk},
};

/// Text that a template, a shell or a page might take for more.
const ODD_OWNER: &str = r#"{{ $value }} "Zoë" $(exit 1) <b>\n"#;

struct Alertmanager {
    _process: Process,
    port: u16,
    messages: Arc<Mutex<Vec<Value>>>,
}

impl Alertmanager {
    /// Each of the configuration's receivers becomes a webhook on loopback.
    async fn start(directory: &Path, mut configuration: Value) -> Self {
        let messages = Arc::new(Mutex::new(Vec::new()));
        let received = messages.clone();
        let receive = async move |body: String| received.lock().unwrap().push(serde_json::from_str(&body).unwrap());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let webhook = json!([{"url": format!("http://{}/", listener.local_addr().unwrap()), "send_resolved": false}]);
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());
        for receiver in configuration["receivers"].as_array_mut().unwrap() {
            receiver["webhook_configs"] = webhook.clone();
        }

        let file = directory.join("alertmanager.yaml");
        fs::write(&file, configuration.to_string()).unwrap();
        let (mut command, port) = (Command::new(Program::Alertmanager.path()), free_port());
        command.arg("--config.file").arg(file).arg("--storage.path").arg(directory.join("alertmanager"));
        command.arg(format!("--web.listen-address=127.0.0.1:{port}")).arg("--cluster.listen-address=");
        let log = directory.join("alertmanager.log");
        let process = Process::spawn(&mut command, &log).unwrap();
        let is_ready = poll(TIMEOUT, async || get(port, "/-/ready").await).await.is_some();
        assert!(is_ready, "{}", fs::read_to_string(log).unwrap());
        Self { _process: process, port, messages }
    }

    /// The messages that a receiver has had, each as its alerts.
    fn sent_to(&self, receiver: &str) -> Vec<Vec<Value>> {
        let messages = self.messages.lock().unwrap();
        let its_own = messages.iter().filter(|message| message["receiver"] == receiver);
        its_own.map(|message| message.items("/alerts").to_vec()).collect()
    }

    /// Those of [`Self::sent_to`] that are about a machine.
    fn about(&self, machine: &Machine, receiver: &str) -> Vec<Vec<Value>> {
        let is_about = |alerts: &Vec<Value>| alerts.iter().any(|alert| alert["labels"]["machine"] == *machine.name);
        self.sent_to(receiver).into_iter().filter(is_about).collect()
    }

    async fn firing(&self, filter: &str) -> Vec<Value> {
        serde_json::from_str(&get(self.port, &format!("/api/v2/alerts?{filter}")).await.unwrap()).unwrap()
    }
}

fn names(alerts: &[Value]) -> BTreeSet<&str> {
    alerts.iter().map(|alert| alert.text("/labels/alertname").trim_start_matches("MachinePreserver")).collect()
}

/// Lets each minute of the keys that match last only so many seconds.
fn hurried(configuration: &Value, keys: &str, seconds: u32) -> Value {
    let lengths = Regex::new(&format!(r#""({keys})":"(\d+)m""#)).unwrap();
    let shorter = |found: &Captures| format!(r#""{}":"{}s""#, &found[1], found[2].parse::<u32>().unwrap() * seconds);
    serde_json::from_str(&lengths.replace_all(&configuration.to_string(), shorter)).unwrap()
}

/// Pastes an alert's command into a shell that has kubectl and the plugin.
async fn paste(site: &Site, alert: &Value) {
    let programs = [Program::Kubectl.path(), env!("CARGO_BIN_EXE_kubectl-preserve").into()];
    let search = std::env::join_paths(programs.iter().map(|program| program.parent().unwrap())).unwrap();
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", alert.text("/annotations/command")]).env("PATH", search).env("KUBECONFIG", site.kubeconfig());
    let output = shell.output().await.unwrap();
    assert!(output.status.success(), "{alert}: {output:?}");
}

#[tokio::test]
async fn a_failed_hold_pages_once_and_reaches_its_owner_with_a_command_that_saves_the_vm() {
    let (site, [database, owned, odd]) = Site::gardener().await;
    let directory = tempfile::tempdir().unwrap();
    let example = documents(&read("config/prometheus/alertmanager.yaml")).remove(0);
    let alertmanager = Alertmanager::start(directory.path(), hurried(&example, "group_wait|group_interval", 2)).await;
    let rules = hurried(&chart_rules(site.namespace()), "for", 1);
    let _prometheus =
        Prometheus::start(directory.path(), &rules, &[&site.controller], site.namespace(), &[alertmanager.port]);

    site.set_policy("all", json!({"autoPreserveMax": 1})).await;
    run_database(&site, &database, unfenced_disk()).await;
    site.unreachable(&database).await;
    // The first is shorter than its expiryWarning, and the second reaches its reminder in a moment.
    for (machine, owner, length) in [(&owned, "team-gpu", "1h"), (&odd, ODD_OWNER, "2h2s")] {
        site.annotate_node(machine, &[(OWNER, owner), (FOR, length)]).await;
        site.hold_failed(machine).await;
    }

    let later = BTreeSet::from(["PodsStuck", "CountFull", "HoldExpiringSoon"]);
    let are_held_back = async || names(&alertmanager.firing("active=false").await) == later;
    site.eventually("the later alerts have fired, and are inhibited", are_held_back).await;
    let receivers = [(&database, "on-call"), (&owned, "team-gpu"), (&odd, "on-call")];
    let in_chat = |machine| alertmanager.about(machine, "chat").concat();
    let have_come = async || {
        receivers.iter().all(|(machine, to)| !alertmanager.about(machine, to).is_empty())
            && [&database, &owned, &odd].map(|it| in_chat(it).len()) == [2, 1, 2]
    };
    site.eventually("the messages have come", have_come).await;

    let [page, to_owner, to_odd] = receivers.map(|(machine, to)| alertmanager.about(machine, to).remove(0));
    assert_eq!(["on-call", "team-gpu"].map(|to| alertmanager.sent_to(to).len()), [2, 1], "one for each hold");
    assert_eq!(names(&page), ["VMAboutToBeDestroyed", "VolumesPinned"].into());
    assert_eq!([names(&to_odd), names(&in_chat(&owned))], [(); 2].map(|()| ["VMAboutToBeDestroyed"].into()));
    assert_eq!(
        [names(&to_owner), names(&in_chat(&database))],
        [(); 2].map(|()| ["MachineHeld", "VMAboutToBeDestroyed"].into())
    );
    assert_eq!(to_owner[0].text("/labels/node"), owned.node);
    assert_eq!(to_odd[0].text("/labels/owner"), ODD_OWNER);
    assert!(to_odd[0].text("/annotations/summary").contains(ODD_OWNER), "{to_odd:?}");

    for alert in [page, to_owner, to_odd].concat() {
        if alert["labels"]["alertname"] != "MachinePreserverVolumesPinned" {
            paste(&site, &alert).await;
        }
    }
    for machine in [&database, &owned, &odd] {
        assert!(site.node(machine).await.length().as_hours() >= 24, "{machine} is not extended");
    }
    let has_resolved = async || !names(&alertmanager.firing("").await).contains("VMAboutToBeDestroyed");
    site.eventually("no VM is about to be destroyed", has_resolved).await;
}

#[tokio::test]
async fn routing_by_visibility_as_on_gardener_drops_no_alert() {
    let (directory, mut rules) = (tempfile::tempdir().unwrap(), chart_rules("shoot--a--b"));
    let mut all = BTreeSet::new();
    for rule in rules["groups"][0]["rules"].as_array_mut().unwrap().iter_mut().filter(|rule| rule["alert"].is_string())
    {
        assert_eq!([rule.text("/labels/service"), rule.text("/labels/type")], ["machine-preserver", "seed"]);
        (rule["expr"], rule["for"]) = (json!("vector(1)"), json!("0s"));
        all.insert(rule.text("/alert").trim_start_matches("MachinePreserver").to_owned());
    }
    // A shoot's Alertmanager has the first of these routes, and its seed's has the second.
    let routes = ["owner", "operator"]
        .map(|who| json!({"matchers": [format!(r#"visibility=~"all|{who}""#)], "receiver": who, "continue": true}));
    let configuration = json!({
        "route": {"receiver": "nobody", "group_by": ["service"], "group_wait": "1s", "group_interval": "1s", "routes": routes},
        "receivers": [{"name": "nobody"}, {"name": "owner"}, {"name": "operator"}],
    });
    let alertmanager = Alertmanager::start(directory.path(), configuration).await;
    let _prometheus = Prometheus::start(directory.path(), &rules, &[], "shoot--a--b", &[alertmanager.port]);

    let sent_to = |who| alertmanager.sent_to(who).concat();
    let all_have_come = async || names(&[sent_to("owner"), sent_to("operator")].concat()).into_iter().eq(&all);
    assert!(poll(TIMEOUT, all_have_come).await.is_some(), "dropped: {:?}", names(&sent_to("nobody")));
    assert!(names(&sent_to("owner")).is_superset(&["MachineHeld", "VMAboutToBeDestroyed"].into()));
}
