//! `drain` and `return`, on each platform.

use sandbox::{Launch, Machine, Object, Options, Provider, Workload};

use crate::support::{self, Site, TAINT, User, traces};

/// Holds a machine, and lets it fail, be replaced and get well.
async fn repair(site: &Site, machine: &Machine, request: &str) {
    site.request(machine, request).await;
    site.fail_held(machine).await;
    site.until_replaced(machine).await;
    site.recover(machine).await;
    until_recovering(site, machine).await;
}

async fn until_recovering(site: &Site, machine: &Machine) {
    let has_signs =
        |node: &serde_json::Value| node.annotation(support::RECORD).is_some_and(|it| it.contains("healthySince"));
    site.until_node(machine, "is recovering", has_signs).await;
}

async fn assert_in_service(site: &Site, machine: &Machine) {
    let node = site.node(machine).await;
    assert!(!node.is_held() && !node.has_taint(TAINT) && !node.is_cordoned(), "{node:#}");
    site.until_settled("web").await;
    assert!(site.members("web").await.contains(machine) && site.is_kept(machine).await);
}

#[tokio::test]
async fn a_shoot_owner_drains_a_healthy_node_and_returns_a_repaired_one_at_the_cost_of_another() {
    let site = &Site::start(Options::new(Provider::Gardener).separate_target()).await;
    let [machine] = &site.pool("web").await;
    let (ann, node) = (User::named_in_chart(site, "ann").await, &machine.node);
    site.create_pod(machine, "shop", Workload::Bare).await;
    site.create_pod(machine, "agent", Workload::DaemonSet).await;
    ann.run(&format!("drain {node}")).await.fails_with(&["is not held"]);
    ann.run(&format!("hold {node} --drain never")).await.says(&["held"]);

    ann.run(&format!("drain {node}")).await.says(&[&format!("node/{node} drained")]);
    assert!(site.pod("shop").await.is_null() && !site.pod("agent").await.is_null());
    assert!(site.node(machine).await.has_taint(TAINT) && site.members("web").await == [machine.clone()]);
    site.until_event(machine, "Drained").await;
    assert_eq!(ann.run(&format!("get {node} -o json")).await.json().text("/drain"), "done");
    ann.run(&format!("drain {node} --cancel")).await.says(&["no order to drain"]);
    site.until_node(machine, "takes pods", |node| !node.has_taint(TAINT) && !node.is_cordoned()).await;

    site.fail_held(machine).await;
    let replacement = &site.until_replaced(machine).await[0];
    ann.run(&format!("return {node}")).await.fails_with(&["stays held", "not healthy"]);
    site.recover(machine).await;
    until_recovering(site, machine).await;
    ann.run(&format!("return {node}")).await.fails_with(&["stays held", "set is full", "--make-room"]);
    assert!(site.is_kept(replacement).await);

    site.pause_manager().await;
    let awaits_place = async || {
        let said = ann.run(&format!("return {node} --make-room --timeout 1s")).await;
        said.code == Some(1) && said.err.contains("until that has no machine too many")
    };
    site.eventually("the return waits for the set", awaits_place).await;
    ann.run(&format!("release {node}")).await.fails_with(&["may delete the VM", "--yes"]);
    site.resume_manager();
    ann.run(&format!("return {node} --make-room")).await.says(&[&format!("node/{node} returned to service")]);
    site.until_gone(replacement).await;
    assert_in_service(site, machine).await;
    assert_eq!(traces(site, machine).await, [""; 0]);
}

#[tokio::test]
async fn no_machine_returns_to_a_set_that_a_rollout_has_replaced() {
    let (site, [machine]) = &Site::gardener().await;
    repair(site, machine, "now").await;
    let replacement = &site.members("web").await[0];
    site.rollout("web").await;
    site.until_gone(replacement).await;

    let said = User::admin(site, "ann").run(&format!("return {} --make-room", machine.node)).await;

    said.fails_with(&["stays held", "a rollout has replaced the set"]);
    assert!(traces(site, machine).await.iter().all(|key| !key.contains("return") && !key.contains("room")));
    site.stay_held(&[machine]).await;
}

#[tokio::test]
async fn on_cluster_api_a_machine_returns_only_to_a_set_that_is_short() {
    let site = &Site::start(Options::new(Provider::ClusterApi).no_creation_timeout()).await;
    let [machine] = &site.pool("web").await;
    let (ann, node) = (User::admin(site, "ann"), &machine.node);
    repair(site, machine, "when-failed").await;
    ann.run(&format!("return {node} --make-room")).await.fails_with(&["cannot be made to remove another", "scaled up"]);

    site.update_pool("web", |pool| (pool.launch, pool.size) = (Launch::NoVm, 2)).await;
    site.eventually("the set is short", async || site.machines("web").await.len() == 3).await;
    ann.run(&format!("return {node}")).await.says(&["returned to service in", "armed again"]);
    assert_in_service(site, machine).await;
}

#[tokio::test]
async fn on_karpenter_a_repaired_node_returns_without_waiting_for_its_grace() {
    let site = &Site::start(Provider::Karpenter).await;
    let [machine] = &site.pool("web").await;
    repair(site, machine, "now").await;
    // The pool has one node too many now, which is Karpenter's to choose.
    site.pause_manager().await;

    User::admin(site, "ann").run(&format!("return {}", machine.node)).await.says(&["returned to service"]);

    assert_eq!(traces(site, machine).await, [""; 0]);
    assert!(site.is_kept(machine).await && !site.node(machine).await.has_taint(TAINT));
}

#[tokio::test]
async fn a_plain_node_is_drained_and_returned() {
    let site = &Site::start(Provider::Nodes).await;
    // `--pool` finds the Nodes of every world, so no other test has a pool of this name.
    let [machine] = &site.pool("ordered").await;
    let ann = User::admin(site, "ann");
    site.create_pod(machine, "shop", Workload::Bare).await;
    ann.run("hold --pool ordered").await.says(&["held"]);

    ann.run("drain --pool ordered").await.says(&["drained"]);
    assert!(site.pod("shop").await.is_null() && site.node(machine).await.is_cordoned());
    ann.run("return --pool ordered").await.says(&["returned to service"]);

    let node = site.until_node(machine, "is unmarked", |node| node.annotation(support::RECORD).is_none()).await;
    assert!(!node.is_cordoned() && !node.has_taint(TAINT));
    assert_eq!(traces(site, machine).await, [""; 0]);
}
