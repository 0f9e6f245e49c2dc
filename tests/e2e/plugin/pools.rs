//! What somebody who can reach only the cluster with the Nodes learns of pools, and of machines that have no Node.

use sandbox::{Identity, Kind, Launch, Object, Options, Pool, Provider, World};
use serde_json::json;

use crate::support::{self, Printed, Site, User};

/// Runs a command until its output has this text, whatever the spacing.
async fn until_said(world: &World, user: &User, line: &str, text: &str) -> Printed {
    let has_text = |said: &Printed| said.out.split_whitespace().collect::<Vec<_>>().join(" ").contains(text);
    world.eventually(&format!("`{line}` says {text}"), async || Some(user.run(line).await).filter(has_text)).await
}

#[tokio::test]
async fn a_shoot_owner_sees_settings_slots_causes_and_machines_without_a_node() {
    let options = Options::new(Provider::Gardener).no_creation_timeout();
    let mut site = Site::start(options.separate_target()).await;
    let ([sick, _], [web]) = (&site.pool("gpu").await, &site.pool("web").await);
    let lonely = &site.create_pool(Pool { launch: Launch::NoNode, ..Pool::new("stuck", 1) }).await[0];
    site.create_pool(Pool::new("asleep", 0)).await;
    let rules = json!([{"type": "GpuXid"}]);
    site.set_policy(
        "gpu",
        json!({"pools": ["gpu"], "autoPreserveMax": 2, "budget": {"machines": 3}, "failureConditions": rules}),
    )
    .await;
    site.set_policy("all", json!({"maxTimeout": "2d"})).await;
    let ann = User::named_in_chart(&site, "ann").await;

    site.set_condition(sick, "GpuXid", "True").await;
    let settings = until_said(&site, &ann, "policy gpu", "gpu autoPreserveMax 2 1 1 policy/gpu").await.says(&[
        "POOL SETTING VALUE USED FREE SOURCE",
        "gpu timeout 72h - - default",
        "gpu maxTimeout 48h - - policy/all",
        "gpu maxReplacements 5 1 4 default",
        "gpu budget.machines 3 1 2 policy/gpu",
    ]);
    assert!(!settings.out.contains("web"), "{settings:?}");
    ann.run("policy -o name").await.says(&["pool/asleep pool/gpu pool/stuck pool/web"]);
    assert_eq!(ann.run("policy asleep -o json").await.json().text("/settings/1/source"), "policy/all");
    ann.run("policy gup").await.fails_with(&["no pool gup", "Did you mean gpu?"]);
    until_said(&site, &ann, "list", "GpuXid=True").await.says(&["CAUSE", &format!("{} gpu held,failed", sick.node)]);
    assert_eq!(ann.run("list -o json").await.json().text("/items/0/cause/condition"), "GpuXid");

    site.annotate_machine(lonely, &[(support::PRESERVE, "now"), (support::OWNER, "operator")]).await;
    let row = format!("machine/{} stuck held now 2d operator", lonely.name);
    until_said(&site, &ann, "list", &row).await;
    ann.run("list --pool stuck").await.says(&[&row]);
    assert!(!ann.run("list --pool gpu").await.out.contains(&lonely.name));
    ann.run(&format!("describe machine/{}", lonely.name)).await.says(&["held until", "Owner: operator"]);
    let cure = format!("--machine -n {} {}", site.namespace(), lonely.name);
    ann.run(&format!("release machine/{}", lonely.name)).await.fails_with(&["has no Node", &cure]);

    ann.run("hold --pool web").await.says(&[&format!("node/{} held", web.node)]);
    assert!(site.controller.terminate().await.success());
    for line in ["policy", "list"] {
        let said = ann.run(line).await.says(&["stuck"]);
        said.check(0, &said.err, &["No controller is running"]);
    }
}

#[tokio::test]
async fn a_pool_is_held_and_released_although_no_label_of_its_nodes_names_it() {
    let site = &Site::start(Provider::ClusterApi).await;
    let ([first, second], [other]) = (&site.pool("whole").await, &site.pool("whole-b").await);
    let ann = User::admin(site, "ann");
    until_said(site, &ann, &format!("get {} {} {}", first.node, second.node, other.node), "whole-b none").await;

    assert_eq!(ann.run("hold --pool whole --when-failed").await.says(&["armed"]).out.lines().count(), 2);
    ann.run("hold --pool hwole").await.fails_with(&["no node in the pool hwole", "Did you mean whole?"]);
    ann.run(&format!("hold {}", other.node)).await.says(&["held"]);
    site.fail_held(first).await;
    site.until_replaced(first).await;
    ann.run("extend --pool whole --by 1h").await.says(&[&format!("node/{} held", first.node)]);

    ann.run("release --pool whole").await.fails_with(&[&first.node, "--yes"]);
    assert!(site.is_kept(first).await);
    assert_eq!(
        ann.run("release --pool whole --yes").await.says(&["released", "no longer asked for"]).out.lines().count(),
        2
    );
    site.until_gone(first).await;
    assert!(site.node(other).await.is_held());
}

#[tokio::test]
async fn a_policy_that_matches_no_pool_says_so_until_the_pool_exists() {
    let site = &Site::start(Provider::Gardener).await;
    site.policy("gpu", json!({"pools": ["gpu"], "timeout": "1h"})).await;
    let policy = site.until_policy("gpu", "matches nothing", |it| it.condition_status("Matched") == "False").await;
    assert_eq!(policy.condition("Matched").unwrap()["message"], "it matches no pool; there is no pool gpu");

    site.create_pool(Pool::new("gpu", 0)).await;
    site.until_policy("gpu", "matches the empty pool", |it| it.condition_status("Matched") == "True").await;
}

#[tokio::test]
async fn the_heartbeat_is_found_in_whichever_namespace_the_user_may_read() {
    let world = Options::new(Provider::Nodes).dedicated().start().await;
    world.create_pool(Pool::new("web", 1)).await;
    let mut site = Site::on(world, &[]).await;
    let reader = async |site: &Site, name: &str, namespace: &str| {
        let rules = json!([{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["list"]}]);
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name});
        let subjects = json!([{"kind": "User", "name": name}]);
        let (api, metadata) = (site.target().in_namespace(namespace), json!({"name": name}));
        let kind = |name, plural| Kind::namespaced("rbac.authorization.k8s.io/v1", name, plural);
        api.create(kind("Role", "roles"), json!({"metadata": metadata, "rules": rules})).await.unwrap();
        let binding = json!({"metadata": metadata, "roleRef": role, "subjects": subjects});
        api.create(kind("RoleBinding", "rolebindings"), binding).await.unwrap();
        User::with(site, name, &Identity::user(name))
    };
    let (old, new) = (reader(&site, "old", "machine-preserver").await, reader(&site, "new", "kube-system").await);
    until_said(&site, &old, "policy", "web timeout 72h").await;
    assert!(site.controller.terminate().await.success());

    let place = ["--case-namespace", "kube-system"];
    let mut manifests = std::process::Command::new(crate::CONTROLLER);
    manifests.args(["manifests", "--rbac"]).args(site.product_arguments()).args(place);
    site.apply(&crate::chart::tools::run(&mut manifests)).await;
    site.policy("all", json!({"timeout": "5h"})).await;
    let _controller = site.world.controller(crate::CONTROLLER).args(&place).start().await;
    until_said(&site, &new, "policy", "web timeout 5h").await;
    User::admin(&site, "admin").run("policy").await.says(&["web timeout 5h"]);
    old.run("policy").await.says(&["web timeout 72h"]);
}
