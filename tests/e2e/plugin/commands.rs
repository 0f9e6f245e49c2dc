//! Each answer that `hold`, `extend`, `release` and `list` can give.

use std::process::Stdio;

use jiff::ToSpan;
use sandbox::{Kind, Launch, Object, Options, Pool, Provider, TIMEOUT, World};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{self, Site, User, finish, traces};

#[tokio::test]
async fn hold_says_when_it_is_cut_or_refused_and_takes_a_refused_request_back() {
    let site = Site::start(Provider::Gardener).await;
    let (machines, ann) = (site.pool::<2>("web").await, User::admin(&site, "ann"));
    let [first, second] = [&machines[0].node, &machines[1].node];
    site.set_policy("all", json!({"maxTimeout": "2d", "budget": {"machines": 1}})).await;

    ann.run(&format!("hold {first} --for 9d --dry-run")).await.says(&["machine-preserver.io/for=216h", "(dry run)"]);
    assert_eq!(traces(&site, &machines[0]).await, [""; 0]);
    let cut = ann.run(&format!("hold {first} --for 9d")).await.fails_with(&["held only until", "cut by: maxTimeout"]);
    cut.check(1, &cut.out, &["(2d left)", "cut to the pool's limit"]);
    ann.run(&format!("extend {first} --by 1h")).await.fails_with(&["was not extended", "maxTimeout"]);
    ann.run(&format!("hold {first} --when-failed")).await.says(&["held already"]);
    ann.run(&format!("hold {first} --for 1h")).await.says(&["(1h left)"]);
    ann.run(&format!("extend {first} --until '2001-01-01 09:00'")).await.fails_with(&["in the past"]);

    ann.run(&format!("hold {second} --cordon")).await.fails_with(&["OverBudget", "budget", "taken back"]);
    site.eventually("nothing is left", async || traces(&site, &machines[1]).await.is_empty()).await;
    assert!(!site.node(&machines[1]).await.is_cordoned());
    ann.run(&format!("extend {second} --by 1h")).await.fails_with(&["is not held"]);

    let mistyped = ann.run(&format!("release {second}x node/{first}")).await;
    mistyped.check(1, &mistyped.out, &[&format!("node/{first} released")]);
    mistyped.fails_with(&[&format!("Did you mean {second}?")]);
    assert_eq!(traces(&site, &machines[0]).await, [""; 0]);
}

#[tokio::test]
async fn a_node_that_is_going_or_has_no_machine_is_not_held() {
    let site = Site::start(Provider::Gardener).await;
    let (machines, ann) = (site.pool::<1>("web").await, User::admin(&site, "ann"));
    let labels = site.node(&machines[0]).await["metadata"]["labels"].as_object().unwrap().clone();
    let labels: serde_json::Map<_, _> = labels.into_iter().filter(|(key, _)| key.contains("sandbox")).collect();
    let name = format!("{}-stranger", site.namespace());
    site.target().create(Kind::NODE, json!({"metadata": {"name": name, "labels": labels}})).await.unwrap();
    ann.run(&format!("hold {name}")).await.fails_with(&["NoMachine", "taken back"]);
    assert_eq!(site.target().get(Kind::NODE, &name).await.unwrap().unwrap().annotation(support::PRESERVE), None);

    let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"});
    site.patch_node(&machines[0], json!({"spec": {"taints": [taint]}})).await;
    ann.run(&format!("hold {}", machines[0].node)).await.fails_with(&["too late"]);
}

#[tokio::test]
async fn hold_waits_for_a_slow_answer_whatever_an_old_event_says() {
    let mut site = Site::start(Provider::Gardener).await;
    let (machines, ann) = (site.pool::<1>("web").await, User::admin(&site, "ann"));
    let node = site.node(&machines[0]).await;
    let refusal = json!({
        "metadata": {"name": format!("{}.old", node.name())},
        "involvedObject": {"kind": "Node", "name": node.name(), "uid": node.uid()},
        "reason": "HoldRefused",
        "message": "Not held (NoMachine)",
        "source": {"component": "machine-preserver"},
        "lastTimestamp": support::in_seconds(-3600),
    });
    site.target().in_namespace("default").create(Kind::EVENT, refusal).await.unwrap();
    site.controller.pause();

    let mut hold = ann.kubectl();
    let mut hold =
        hold.args(["preserve", "hold", node.name()]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(hold.stderr.take().unwrap()).lines();
    let waits = async { while !notes.next_line().await.unwrap().expect("it waits").contains("Waiting up to") {} };
    tokio::time::timeout(TIMEOUT, waits).await.expect("a note that it waits");
    site.until_node(&machines[0], "has the request", |node| node.annotation(support::PRESERVE).is_some()).await;
    site.controller.resume();

    let output = hold.wait_with_output().await.unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("held until"), "{output:?}");
}

#[tokio::test]
async fn holds_that_nobody_asked_for_are_extended_and_released_like_any_other() {
    let site = Site::start(Provider::ClusterApi).await;
    let (machines, ann) = (site.pool::<2>("web").await, User::admin(&site, "ann"));
    let [cordoned, failed] = &machines[..] else { panic!() };
    site.set_policy("all", json!({"timeout": "5h", "autoPreserveMax": 1, "cordonedMax": 1})).await;
    site.cordon(cordoned).await;
    site.fail(failed).await;
    for machine in &machines {
        site.eventually("the node is held", async || site.node(machine).await.is_held()).await;
    }

    let before = site.node(failed).await.expires_at().unwrap();
    ann.run(&format!("extend {} --by 1h", failed.node)).await.says(&["At the end"]);
    let node = site.node(failed).await;
    assert_eq!(node.expires_at(), Some(before + 1.hour()));
    assert_eq!(
        support::REQUEST.map(|key| node.annotation(key).map(|_| key)).iter().flatten().collect::<Vec<_>>(),
        [&support::UNTIL]
    );
    ann.run(&format!("describe {}", failed.node)).await.says(&["Trigger: automatic"]);
    ann.run(&format!("release {} -y", failed.node)).await.says(&["released"]);
    site.until_gone(failed).await;

    ann.run(&format!("release {}", cordoned.node)).await.says(&["released", "still cordoned"]);
    let left = traces(&site, cordoned).await;
    assert!(left.iter().all(|key| [support::RECORD, support::STATE].contains(&key.as_str())), "{left:?}");
    site.uncordon(cordoned).await;
    site.eventually("nothing is left", async || traces(&site, cordoned).await.is_empty()).await;
}

#[tokio::test]
async fn release_deals_with_every_spelling_and_says_what_keeps_a_hold() {
    let site = Site::start(Provider::Gardener).await;
    let (machines, ann) = (site.pool::<1>("web").await, User::admin(&site, "ann"));
    let (machine, node) = (&machines[0], &machines[0].node);
    let until_held = async || site.eventually("the node is held", async || site.node(machine).await.is_held()).await;
    site.annotate_node(machine, &[(support::MCM_PRESERVE, "now"), (support::PRESERVE_WHEN_FAILED, "true")]).await;
    until_held().await;
    ann.run(&format!("release {node}")).await.says(&["released"]);
    site.eventually("nothing is left", async || traces(&site, machine).await.is_empty()).await;
    ann.run(&format!("release {node}")).await.says(&["is not held"]);

    User::admin(&site, "operator").run(&format!("hold --machine {}", machine.name)).await.says(&["held until"]);
    until_held().await;
    ann.run(&format!("hold {node} --for 1h")).await.says(&["(3d left)", "operator asks to hold it too"]);
    ann.run(&format!("release {node}")).await.fails_with(&["still held", "by operator on its machine", "--machine"]);
    assert_eq!(site.node(machine).await.annotation(support::PRESERVE), None);

    site.set_policy("all", json!({})).await;
    site.set_policy("all", json!({"frozen": true})).await;
    ann.run(&format!("release --yes --machine {}", machine.name)).await.fails_with(&["still held", "frozen"]);
    site.set_policy("all", json!({"frozen": false})).await;
    site.eventually("nothing is left", async || traces(&site, machine).await.is_empty()).await;
}

#[tokio::test]
async fn a_machine_without_a_node_is_held_through_the_control_cluster() {
    let site = Site::start(Options::new(Provider::Gardener).no_creation_timeout()).await;
    let machines = site.create_pool(Pool { launch: Launch::NoNode, ..Pool::new("web", 1) }).await;
    let ann = User::admin(&site, "ann");
    let name = &machines[0].name;
    ann.run(&format!("hold --machine -n {} {name} --for 2h", site.namespace()))
        .await
        .says(&[&format!("machine/{name} held")]);
    ann.run("list --machine -o name").await.says(&[&format!("machine/{name}")]);
    ann.run(&format!("release --machine {name}")).await.fails_with(&["may delete the VM", "--yes"]);
    ann.run(&format!("release --machine {name} --yes")).await.says(&["released"]);
    assert!(!site.machine(&machines[0]).await.is_held());
    site.eventually("there is a case file", async || {
        ann.run(&format!("history {name}")).await.out.contains("HoldEnded")
    })
    .await;
}

#[tokio::test]
async fn list_follows_changes_and_no_control_character_reaches_the_terminal() {
    let site = Site::start(Provider::Gardener).await;
    let (machines, ann) = (site.pool::<2>("web").await, User::admin(&site, "ann"));
    let (selector, node) = (site.node_selector(), &machines[0].node);
    let mut watch = ann
        .kubectl()
        .args(["preserve", "list", "-w", "-l", &selector])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut until_line = async |part: &str| {
        let found = async { while !lines.next_line().await.unwrap().unwrap().contains(part) {} };
        tokio::time::timeout(TIMEOUT, found).await.unwrap_or_else(|_| panic!("no line with {part}"));
    };
    until_line("STATE").await;

    let reason = "\x1b[2Jone\ntwo\u{9b}\u{202e}";
    let armed = ann.run(&format!("hold -l {selector} --when-failed --for 2d --reason '{reason}'")).await;
    assert_eq!(armed.says(&["armed: if it fails, it is held for 2d, owner ann"]).out.lines().count(), 2);
    until_line("armed").await;
    site.fail(&machines[0]).await;
    until_line("held,failed").await;
    site.eventually("there is a case file", async || ann.run(&format!("history {node}")).await.code == Some(0)).await;
    let listings = ["", "-o wide", "-o json", "-o yaml"].map(|format| format!("list -l {selector} {format}"));
    for line in listings
        .into_iter()
        .chain(["describe", "history", "history -o yaml"].map(|command| format!("{command} {node}")))
    {
        let out = ann.run(&line).await.says(&["[2Jone"]).out;
        assert!(out.is_ascii() && !out.contains('\x1b') && !out.contains("\ntwo"), "{line}: {out}");
    }
    assert_eq!(ann.run(&format!("list -l {selector} -o json")).await.json().text("/items/0/reason"), reason);

    drop(lines);
    ann.run(&format!("release {}", machines[1].node)).await.says(&["no longer asked for"]);
    let ended = tokio::time::timeout(TIMEOUT, watch.wait_with_output()).await.unwrap().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
}

#[tokio::test]
async fn the_cluster_is_chosen_as_kubectl_chooses_it_and_bad_input_is_named() {
    let world = World::start(Provider::Gardener).await;
    let ann = User::admin(&world, "ann");
    let flag = format!("--kubeconfig={}", ann.kubeconfig.display());
    let list = ["preserve", "list", "-l", "no=such", &flag];
    finish(ann.kubectl().env("KUBECONFIG", ann.home.join("missing")).args(list)).await.says(&[]);
    ann.run("list --context elsewhere").await.fails_with(&["elsewhere"]);
    ann.run("hold -l no=such").await.fails_with(&["no node matches"]);
    ann.run("hold a --until '01/02/2031 09:00'").await.fails_with(&["could be the month"]);
    for (line, complaint) in [
        ("hold", "required"),
        ("release -l ''", "label selector"),
        ("hold a --for 3", "with its unit"),
        ("hold a --for 0s", "above zero"),
        ("hold a --drain gently", "evict, force or never"),
        ("extend a", "--by"),
        (&format!("hold a --reason {}", "x".repeat(1025)), "1 KiB"),
    ] {
        let said = ann.run(line).await;
        said.check(2, &said.err, &[complaint]);
    }
}
