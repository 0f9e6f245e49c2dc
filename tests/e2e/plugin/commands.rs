//! Each answer that `hold`, `extend`, `release` and `list` can give.

use std::{process::Stdio, time::Duration};

use jiff::ToSpan;
use sandbox::{Controller, Kind, Launch, Machine, Object, Options, PATIENCE, Pool, Provider, World};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::user::{User, finish, traces};
use crate::CONTROLLER;
use crate::support;

async fn start(provider: Provider, pool: Pool) -> (World, Vec<Machine>, Controller, User) {
    let world = World::start(provider).await;
    let machines = world.create_pool(pool).await;
    let controller = world.start_controller(CONTROLLER).await;
    let ann = User::admin(&world, "ann");
    (world, machines, controller, ann)
}

/// Applies a policy, and waits until the controller has read it.
async fn policy(world: &World, spec: serde_json::Value) {
    let generation = world.policy("all", spec).await.count("/metadata/generation");
    let is_read = async || {
        let policy = world.control().get(Kind::PRESERVATION_POLICY, "all").await.unwrap().unwrap();
        policy.count("/status/observedGeneration") == generation
    };
    world.eventually("the policy is read", is_read).await;
}

#[tokio::test]
async fn hold_says_when_it_is_cut_or_refused_and_takes_a_refused_request_back() {
    let (world, machines, _controller, ann) = start(Provider::Gardener, Pool::new("web", 2)).await;
    let [first, second] = [&machines[0].node, &machines[1].node];
    policy(&world, json!({"maxTimeout": "2d", "budget": {"machines": 1}})).await;

    ann.run(&format!("hold {first} --for 9d --dry-run")).await.says(&["machine-preserver.io/for=216h", "(dry run)"]);
    assert_eq!(traces(&world, &machines[0]).await, [""; 0]);
    ann.run(&format!("hold {first} --for 9d")).await.says(&["(2d left)", "cut to the pool's limit"]);
    ann.run(&format!("extend {first} --by 1h")).await.fails_with(&["no longer than before", "maxTimeout"]);
    ann.run(&format!("hold {first} --when-failed")).await.says(&["held already"]);
    ann.run(&format!("hold {first} --for 1h")).await.says(&["(1h left)"]);
    ann.run(&format!("extend {first} --until '2001-01-01 09:00'")).await.fails_with(&["in the past"]);

    ann.run(&format!("hold {second} --cordon")).await.fails_with(&["OverBudget", "budget", "taken back"]);
    world.eventually("nothing is left", async || traces(&world, &machines[1]).await.is_empty()).await;
    assert!(!world.node(&machines[1]).await.is_cordoned());
    ann.run(&format!("extend {second} --by 1h")).await.fails_with(&["is not held"]);

    let mistyped = ann.run(&format!("release {second}x node/{first}")).await;
    mistyped.check(1, &mistyped.out, &[&format!("node/{first} released")]);
    mistyped.fails_with(&[&format!("Did you mean {second}?")]);
    assert_eq!(traces(&world, &machines[0]).await, [""; 0]);
}

#[tokio::test]
async fn a_node_that_is_going_or_has_no_machine_is_not_held() {
    let (world, machines, _controller, ann) = start(Provider::Gardener, Pool::new("web", 1)).await;
    let labels = world.node(&machines[0]).await["metadata"]["labels"].as_object().unwrap().clone();
    let labels: serde_json::Map<_, _> = labels.into_iter().filter(|(key, _)| key.contains("sandbox")).collect();
    let name = format!("{}-stranger", world.namespace());
    world.target().create(Kind::NODE, json!({"metadata": {"name": name, "labels": labels}})).await.unwrap();
    ann.run(&format!("hold {name}")).await.fails_with(&["NoMachine", "taken back"]);
    assert_eq!(world.target().get(Kind::NODE, &name).await.unwrap().unwrap().annotation(support::PRESERVE), None);

    let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"});
    world.patch_node(&machines[0], json!({"spec": {"taints": [taint]}})).await;
    ann.run(&format!("hold {}", machines[0].node)).await.fails_with(&["too late"]);
}

#[tokio::test]
async fn hold_waits_for_a_slow_answer_whatever_an_old_event_says() {
    let (world, machines, mut controller, ann) = start(Provider::Gardener, Pool::new("web", 1)).await;
    let node = world.node(&machines[0]).await;
    let refusal = json!({
        "metadata": {"name": format!("{}.old", node.name())},
        "involvedObject": {"kind": "Node", "name": node.name(), "uid": node.uid()},
        "reason": "HoldRefused",
        "message": "Not held (NoMachine)",
        "source": {"component": "machine-preserver"},
        "lastTimestamp": support::in_seconds(-3600),
    });
    world.target().in_namespace("default").create(Kind::EVENT, refusal).await.unwrap();
    controller.pause();

    let answer_late = async {
        let is_asked = async || world.node(&machines[0]).await.annotation(support::PRESERVE).is_some();
        world.eventually("the request is made", is_asked).await;
        world.consistently(2 * support::A_WHILE, "the request stands", is_asked).await;
        controller.resume();
    };
    let command = format!("hold {}", node.name());
    let (said, ()) = tokio::join!(ann.run(&command), answer_late);

    said.says(&["held until"]);
}

#[tokio::test]
async fn holds_that_nobody_asked_for_are_extended_and_released_like_any_other() {
    let (world, machines, _controller, ann) = start(Provider::ClusterApi, Pool::new("web", 2)).await;
    let [cordoned, failed] = &machines[..] else { panic!() };
    policy(&world, json!({"timeout": "5h", "autoPreserveMax": 1, "cordonedMax": 1})).await;
    world.cordon(cordoned).await;
    world.fail(failed).await;
    for machine in &machines {
        world.eventually("the node is held", async || world.node(machine).await.is_held()).await;
    }

    let before = world.node(failed).await.expires_at().unwrap();
    ann.run(&format!("extend {} --by 1h", failed.node)).await.says(&["At the end"]);
    let node = world.node(failed).await;
    assert_eq!(node.expires_at(), Some(before + 1.hour()));
    assert_eq!(
        support::REQUEST.map(|key| node.annotation(key).map(|_| key)).iter().flatten().collect::<Vec<_>>(),
        [&support::UNTIL]
    );
    ann.run(&format!("describe {}", failed.node)).await.says(&["Trigger: automatic"]);
    ann.run(&format!("release {} -y", failed.node)).await.says(&["released"]);
    world.until_gone(failed).await;

    ann.run(&format!("release {}", cordoned.node)).await.says(&["released", "still cordoned"]);
    let left = traces(&world, cordoned).await;
    assert!(left.iter().all(|key| [support::RECORD, support::STATE].contains(&key.as_str())), "{left:?}");
    world.uncordon(cordoned).await;
    world.eventually("nothing is left", async || traces(&world, cordoned).await.is_empty()).await;
}

#[tokio::test]
async fn release_deals_with_every_spelling_and_says_what_keeps_a_hold() {
    let (world, machines, _controller, ann) = start(Provider::Gardener, Pool::new("web", 1)).await;
    let (machine, node) = (&machines[0], &machines[0].node);
    let until_held = async || world.eventually("the node is held", async || world.node(machine).await.is_held()).await;
    world.annotate_node(machine, &[(support::MCM_PRESERVE, "now"), (support::PRESERVE_WHEN_FAILED, "true")]).await;
    until_held().await;
    ann.run(&format!("release {node}")).await.says(&["released"]);
    world.eventually("nothing is left", async || traces(&world, machine).await.is_empty()).await;
    ann.run(&format!("release {node}")).await.says(&["is not held"]);

    User::admin(&world, "operator").run(&format!("hold --machine {}", machine.name)).await.says(&["held until"]);
    until_held().await;
    ann.run(&format!("hold {node} --for 1h")).await.says(&["(3d left)", "operator asks to hold it too"]);
    ann.run(&format!("release {node}")).await.fails_with(&["still held", "by operator on its machine", "--machine"]);
    assert_eq!(world.node(machine).await.annotation(support::PRESERVE), None);

    policy(&world, json!({})).await;
    policy(&world, json!({"frozen": true})).await;
    ann.run(&format!("release --machine {}", machine.name)).await.fails_with(&["still held", "frozen"]);
    policy(&world, json!({"frozen": false})).await;
    world.eventually("nothing is left", async || traces(&world, machine).await.is_empty()).await;
}

#[tokio::test]
async fn a_machine_without_a_node_is_held_through_the_control_cluster() {
    let world = Options { creation_timeout: Duration::from_hours(1), ..Options::new(Provider::Gardener) }.start().await;
    let machines = world.create_pool(Pool { launch: Launch::NoNode, ..Pool::new("web", 1) }).await;
    let (_controller, ann) = (world.start_controller(CONTROLLER).await, User::admin(&world, "ann"));
    let name = &machines[0].name;
    ann.run(&format!("hold --machine -n {} {name} --for 2h", world.namespace()))
        .await
        .says(&[&format!("machine/{name} held")]);
    ann.run("list --machine -o name").await.says(&[&format!("machine/{name}")]);
    ann.run(&format!("release --machine {name}")).await.fails_with(&["may delete the VM", "--yes"]);
    ann.run(&format!("release --machine {name} --yes")).await.says(&["released"]);
    assert!(!world.machine(&machines[0]).await.is_held());
    world
        .eventually("there is a case file", async || {
            ann.run(&format!("history {name}")).await.out.contains("HoldEnded")
        })
        .await;
}

#[tokio::test]
async fn list_follows_changes_and_no_control_character_reaches_the_terminal() {
    let (world, machines, _controller, ann) = start(Provider::Gardener, Pool::new("web", 2)).await;
    let (selector, node) = (world.node_selector(), &machines[0].node);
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
        tokio::time::timeout(PATIENCE, found).await.unwrap_or_else(|_| panic!("no line with {part}"));
    };
    until_line("STATE").await;

    let reason = "\x1b[2Jone\ntwo\u{9b}\u{202e}";
    let armed = ann.run(&format!("hold -l {selector} --when-failed --for 2d --reason '{reason}'")).await;
    assert_eq!(armed.says(&["armed: if it fails, it is held for 2d, owner ann"]).out.lines().count(), 2);
    until_line("armed").await;
    world.fail(&machines[0]).await;
    until_line("held,failed").await;
    world.eventually("there is a case file", async || ann.run(&format!("history {node}")).await.code == Some(0)).await;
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
    let ended = tokio::time::timeout(PATIENCE, watch.wait_with_output()).await.unwrap().unwrap();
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
