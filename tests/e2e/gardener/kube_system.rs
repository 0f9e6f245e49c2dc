//! Case files in a shoot's `kube-system`, among other programs' objects.

use std::process::Command;

use sandbox::{ApiResult, Identity, Kind, Object, Options, Pool, Provider};
use serde_json::{Value, json};

use crate::{
    CONTROLLER,
    chart::tools::run,
    support::{PRESERVE, User},
};

const SYSTEM: &str = "kube-system";

fn binding(role: &str, user: &str) -> Value {
    json!({
        "metadata": {"name": format!("{role}.{user}")},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role},
        "subjects": [{"kind": "User", "name": user}],
    })
}

fn is_confined(outcome: ApiResult) -> bool {
    outcome.is_err_and(|error| error.message.contains("may change only its own objects"))
}

#[tokio::test]
async fn in_kube_system_case_files_are_found_and_nothing_else_can_be_changed() {
    let world = Options::new(Provider::Gardener).dedicated().start().await;
    let [earlier, later] = world.create_pool(Pool::new("web", 2)).await.try_into().unwrap();
    let admin = User::admin(&world, "admin");
    let has_history = async |node: &str| admin.run("history").await.out.contains(node);
    let controller = world.start_controller(CONTROLLER).await;
    world.annotate_node(&earlier, &[(PRESERVE, "now")]).await;
    world.eventually("the first file is written", async || has_history(&earlier.node).await).await;
    admin.run(&format!("release {}", earlier.node)).await.says(&[]);
    drop(controller);

    let place = ["--case-namespace", SYSTEM];
    let manifests =
        run(Command::new(CONTROLLER).args(["manifests", "--rbac"]).args(world.product_arguments()).args(place));
    world.apply(&manifests).await;
    let system = world.target().in_namespace(SYSTEM);
    system.create(Kind::CONFIG_MAP, json!({"metadata": {"name": "coredns"}})).await.unwrap();
    let ours = system.acting_as(&Identity::service_account(world.namespace(), "machine-preserver"));
    let label = json!({"app.kubernetes.io/name": "machine-preserver"});
    let relabel = || json!({"metadata": {"labels": label}});
    let dry_run = async || is_confined(ours.delete_with(Kind::CONFIG_MAP, "coredns", json!({"dryRun": ["All"]})).await);
    world.eventually("the controller may not delete another's ConfigMap", dry_run).await;
    assert!(is_confined(ours.patch(Kind::CONFIG_MAP, "coredns", relabel()).await));
    for (kind, name) in [(Kind::CONFIG_MAP, "coredns-custom"), (Kind::LEASE, "cloud-controller-manager")] {
        assert!(is_confined(ours.create(kind, json!({"metadata": {"name": name, "labels": label}})).await), "{name}");
    }

    let _controller = world.controller(CONTROLLER).args(&place).start().await;
    world.annotate_node(&later, &[(PRESERVE, "now")]).await;
    world.eventually("the plugin finds the second file", async || has_history(&later.node).await).await;
    assert!(has_history(&earlier.node).await, "and still the first");
    let files = system.list(Kind::CONFIG_MAP, "labelSelector=app.kubernetes.io/component=case-file").await.unwrap();
    let file = files.iter().find(|file| file.name().starts_with(&later.name)).unwrap().name();

    let users = format!("machine-preserver.{}.user", world.namespace());
    for verb in ["patch", "update"] {
        let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": [verb]});
        system.create(Kind::ROLE, json!({"metadata": {"name": verb}, "rules": [rule]})).await.unwrap();
    }
    let people: [(_, &[&str]); 3] =
        [("on-call", &["patch", &users]), ("owner", &["patch", "update", &users]), ("stranger", &["patch"])];
    for (user, roles) in people {
        for role in roles {
            system.create(Kind::ROLE_BINDING, binding(role, user)).await.unwrap();
        }
    }
    let annotate = async |user, name| {
        system.acting_as(&Identity::user(user)).annotate(Kind::CONFIG_MAP, name, &[("by", Some(user))]).await
    };
    for user in ["stranger", "owner"] {
        world.eventually("others keep their rights", async || annotate(user, "coredns").await.is_ok()).await;
    }
    assert!(annotate("on-call", "coredns").await.unwrap_err().is_refusal());
    let mut for_nodes = binding(&users, "on-call");
    for_nodes["roleRef"]["kind"] = "ClusterRole".into();
    system.create(Kind::CLUSTER_ROLE_BINDING, for_nodes).await.unwrap();
    let on_call = User::with(&world, "on-call", &Identity::user("on-call"));
    world.eventually("the role is in force", async || on_call.run("list").await.out.contains(&later.node)).await;
    on_call.run(&format!("note {} looked", later.node)).await.says(&[]);
    on_call.run(&format!("history {}", later.node)).await.says(&[file, "looked"]);
}
