//! What a user's credentials and roles allow.

use sandbox::{Identity, Kind, Object, Options, Provider};
use serde_json::{Value, json};

use crate::support::{PRESERVE, RECORD, Site, User, finish, in_seconds, refusal};

#[tokio::test]
async fn a_user_cannot_write_the_record_and_a_request_that_nobody_answers_lapses() {
    let mut site = Site::start(Options::new(Provider::Nodes).dedicated()).await;
    let [held, ignored] = &site.pool("web").await;
    let ann = User::named_in_chart(&site, "ann").await;
    site.hold(held).await;
    let longer = site.node(held).await.annotation(RECORD).unwrap().replace("336h", "7200h").replace('{', "{ ");
    let mut annotate = ann.kubectl();
    annotate.args(["annotate", "--overwrite", "node", &held.node, &format!("{RECORD}={longer}")]);
    finish(&mut annotate).await.fails_with(&["only the controller writes"]);

    let kubelet = site.target().acting_as(&Identity::kubelet("joining").with_all_rights());
    let joining = |key: &str| json!({"metadata": {"name": "joining", "labels": {key: "true"}}});
    refusal(kubelet.create(Kind::NODE, joining("machine-preserver.io/preserved")).await);
    kubelet.create(Kind::NODE, joining("machine-preserver.io/team")).await.expect("a pool's label");

    site.controller.kill();
    site.request(ignored, "now").await;
    assert!(!site.autoscaler_may_taint(ignored).await);
    let three_days_ago = json!({
    "manager": "kubectl-annotate", "operation": "Update", "apiVersion": "v1", "time": in_seconds(-73 * 3600), "fieldsType": "FieldsV1",
    "fieldsV1": {"f:metadata": {"f:annotations": {format!("f:{PRESERVE}"): {}}}},
    });
    site.patch_node(ignored, json!({"metadata": {"managedFields": [three_days_ago]}})).await;
    assert!(site.autoscaler_may_taint(ignored).await);
}

#[tokio::test]
async fn a_login_program_runs_once() {
    let (site, [machine]) = &Site::gardener().await;
    let ann = User::admin(site, "ann");
    let (program, runs) = (ann.home.join("login"), ann.home.join("runs"));
    let token = site.control_plane().token(site.namespace(), "machine-preserver").await.unwrap();
    let version = "client.authentication.k8s.io/v1";
    let granted = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    std::fs::write(&program, format!("echo run >>'{}'; echo '{granted}'", runs.display())).unwrap();
    let mut config: Value = serde_json::from_slice(&std::fs::read(&ann.kubeconfig).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": [program]}});
    std::fs::write(&ann.kubeconfig, config.to_string()).unwrap();

    ann.run(&format!("hold {}", machine.node)).await.says(&["held"]);
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "run\n");
}
