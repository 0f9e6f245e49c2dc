//! Several shoots on one seed, which has neither the VPA's nor the monitoring CRDs.

use jiff::SignedDuration;
use sandbox::{
    Identity, Kind, Object,
    gardenlet::{self, CONTROLLER, TYPE},
};
use serde_json::{Value, json};

use super::seed::{GUARDED, HOME, JOB, SECRET, Seed, Shoot};
use crate::{
    chart::{pod::DEPLOYMENT, tools::documents},
    support::{EXPIRES_AT, FOR, in_seconds},
};

const VALID: &str = "PreservationConfigValid";

#[tokio::test]
async fn shoots_on_one_seed_keep_their_faults_and_their_power_to_themselves() {
    let seed = Seed::alone().await;
    let (a, b, broken) =
        (seed.shoot("shoot--a").await, seed.shoot("shoot--b").await, seed.shoot("shoot--broken").await);
    let garden = seed.world.control_plane().kubeconfig("default");
    let leader = seed.replica(&garden);

    // Its namespace takes no Secret.
    let (quotas, none) = (Kind::namespaced("v1", "ResourceQuota", "resourcequotas"), json!({"count/secrets": "0"}));
    broken.api.create(quotas, json!({"metadata": {"name": "none"}, "spec": {"hard": none}})).await.unwrap();
    broken.api.patch_status(quotas, "none", json!({"status": {"hard": none, "used": none}})).await.unwrap();
    broken.ask("reconcile", &json!([])).await;
    let fails =
        |extension: &Value| extension.text("/status/lastOperation/description").contains("cannot write the Secret");
    assert_eq!(broken.until(Kind::EXTENSION, TYPE, "names the cause", fails).await["status"]["lastError"], Value::Null);

    let _standby = seed.replica(&garden);
    a_bad_config_leaves_the_last_good_policies_and_names_its_field(&a).await;
    leader.terminate(&seed.world).await;
    an_operators_policy_is_left_alone(&b).await;
    each_namespace_is_guarded_against_its_own_manager_and_any_other(&seed, &a, &b).await;
    logs_are_read_unless_the_owner_says_no(&b).await;
    an_owners_bucket_and_steps_make_the_seed_call_nobody(&b).await;
    what_is_deleted_by_hand_comes_back(&a).await;
    a_forced_deletion_does_not_call_the_shoot(&b).await;
    a_forced_deletion_does_not_call_the_shoot(&broken).await;
    an_idle_extension_writes_only_its_leases(&seed).await;
    the_extension_reaches_only_its_own_objects(&a).await;
}

async fn a_bad_config_leaves_the_last_good_policies_and_names_its_field(shoot: &Shoot<'_>) {
    let good = json!([{"name": "gpu", "pools": ["gpu-a"], "timeout": "48h"}, {"name": "all", "budget": {"cpu": 8}}]);
    shoot.reconcile(&good).await;
    let specs = async || {
        let all = shoot.api.list(Kind::PRESERVATION_POLICY, "").await.unwrap();
        all.iter().map(|policy| (policy.name(), policy["spec"].clone())).collect::<Value>()
    };
    let in_force = json!({"gpu": {"pools": ["gpu-a"], "timeout": "48h"}, "all": {"budget": {"cpu": 8}}});
    assert_eq!(specs().await, in_force);

    for (bad, field) in [
        (json!({"name": "gpu", "timout": "1h"}), "timout"),
        (json!({"name": "gpu", "timeout": "1M"}), "timeout"),
        (json!({"name": "new", "autoPreserveMax": "two"}), "autoPreserveMax"),
        (json!({"name": "GPU nodes\u{1b}[2J"}), "name"),
        (json!({"name": "gpu", "frozen": true, "timeout": "1h", "pools": ["gpu-a"]}), "timeout"),
    ] {
        let extension = shoot.reconcile(&json!([{"name": "all", "budget": {"cpu": 1}}, bad])).await;
        let message = extension.condition(VALID).unwrap().text("/message");
        assert!(message.contains("providerConfig.policies[1]") && message.contains(field), "{message}");
        assert!(!message.contains('\u{1b}'), "{message}");
        assert_eq!(specs().await, in_force);
    }
    assert!(shoot.until_constraints(&[VALID]).await.contains("providerConfig.policies[1]"));

    shoot.reconcile(&json!([{"name": "gpu", "timeout": "1h"}])).await;
    assert_eq!(specs().await, json!({"gpu": {"timeout": "1h"}}));
    shoot.until_constraints(&[]).await;
}

async fn an_operators_policy_is_left_alone(shoot: &Shoot<'_>) {
    let theirs = json!({"metadata": {"name": "limits"}, "spec": {"maxTimeout": "3d"}});
    let theirs = shoot.api.create(Kind::PRESERVATION_POLICY, theirs).await.unwrap();
    let extension = shoot.reconcile(&json!([{"name": "limits", "maxTimeout": "30d"}, {"name": "web"}])).await;
    assert_eq!(extension.condition_status(VALID), "True");
    assert_eq!(shoot.get(Kind::PRESERVATION_POLICY, "limits.of-shoot").await.text("/spec/maxTimeout"), "30d");
    assert!(!shoot.get(Kind::PRESERVATION_POLICY, "web").await.is_null());
    shoot.reconcile(&json!([])).await;
    assert_eq!(shoot.get(Kind::PRESERVATION_POLICY, "limits").await, theirs);
}

async fn each_namespace_is_guarded_against_its_own_manager_and_any_other(seed: &Seed, a: &Shoot<'_>, b: &Shoot<'_>) {
    let outside = &seed.shoot("shoot--without").await;
    let metadata = json!({
        "name": "held",
        "labels": {"machine-preserver.io/preserved": "true"},
        "annotations": {EXPIRES_AT: in_seconds(3600)},
    });
    for shoot in [a, b, outside] {
        shoot.api.create(Kind::GARDENER_MACHINE, json!({"metadata": metadata})).await.unwrap();
    }
    let manager = |of: &Shoot<'_>| Identity::service_account(&of.name, "machine-controller-manager").with_all_rights();
    let delete = async |who: Identity, shoot: &Shoot<'_>| {
        shoot.api.acting_as(&who).delete_with(Kind::GARDENER_MACHINE, "held", json!({"dryRun": ["All"]})).await
    };
    let garble = async |who: Identity, shoot: &Shoot<'_>| {
        shoot.api.acting_as(&who).annotate(Kind::GARDENER_MACHINE, "held?dryRun=All", &[(FOR, Some("soon"))]).await
    };
    for (shoot, other) in [(a, b), (b, a)] {
        shoot.until_condition("ControlPlaneHealthy", "False").await;
        assert!(delete(manager(shoot), shoot).await.unwrap_err().is_refusal());
        assert!(delete(manager(other), shoot).await.unwrap_err().is_refusal());
        garble(manager(shoot), shoot).await.expect("it copies what a pool's template says");
        assert!(garble(manager(other), shoot).await.unwrap_err().is_refusal());

        let controller = || Identity::service_account(&other.name, CONTROLLER);
        assert_eq!(delete(controller(), shoot).await.unwrap_err().code, 403);
        assert_eq!(
            shoot.api.acting_as(&controller()).get(Kind::GARDENER_CLUSTER, &shoot.name).await.unwrap_err().code,
            403
        );
        delete(controller(), other).await.expect("a controller ends its own holds");
    }
    delete(manager(outside), outside).await.expect("a namespace without the label is not guarded");
}

/// Returns the controller's container, and the objects in the shoot.
async fn deployed_with(shoot: &Shoot<'_>, config: &Value) -> (Value, Vec<Value>) {
    shoot.api.apply(Kind::EXTENSION, gardenlet::extension("reconcile", config)).await.unwrap();
    shoot.until_accepted().await;
    let in_shoot = gardenlet::managed_objects(&shoot.get(SECRET, "machine-preserver-gardener-objects").await).unwrap();
    (shoot.get(DEPLOYMENT, CONTROLLER).await["spec"]["template"]["spec"]["containers"][0].take(), documents(&in_shoot))
}

async fn logs_are_read_unless_the_owner_says_no(shoot: &Shoot<'_>) {
    for (config, are_read) in [(json!({"keepLogs": false}), false), (json!({"kind": "PreservationConfig"}), true)] {
        let (container, in_shoot) = deployed_with(shoot, &config).await;
        let has_right = in_shoot.iter().any(|object| {
            object["roleRef"]["name"] == "machine-preserver-gardener.keep-logs"
                && object["subjects"][0]["name"] == CONTROLLER
        });
        assert_eq!((!container.to_string().contains("--keep-logs=false"), has_right), (are_read, are_read));
        let collector = in_shoot.iter().find(|object| object["kind"] == "DaemonSet").unwrap();
        assert_eq!(collector.annotation("resources.gardener.cloud/skip-health-check"), Some("true"));
        let user = in_shoot.iter().filter(|object| object.name() == "machine-preserver-gardener.user");
        assert!(user.map(Value::to_string).all(|role| !role.contains("events")), "a user lists no Events");
    }
}

async fn an_owners_bucket_and_steps_make_the_seed_call_nobody(shoot: &Shoot<'_>) {
    let resources =
        json!([{"name": "keys", "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": "bucket-keys"}}]);
    let patch = json!({"spec": {"shoot": {"spec": {"resources": resources}}}});
    shoot.api.patch(Kind::GARDENER_CLUSTER, &shoot.name, patch).await.unwrap();
    let evidence =
        json!({"store": "s3://logs?endpoint=http://127.0.0.1:9", "credentialsResourceName": "keys", "steps": ["aws"]});

    let (container, in_shoot) = deployed_with(shoot, &json!({"evidence": evidence})).await;

    assert!(container["args"].to_string().contains("--evidence-store=s3://logs") && container["envFrom"].is_null());
    let variables =
        container.items("/env").iter().map(|it| [it.text("/name"), it.text("/valueFrom/secretKeyRef/name")]);
    assert_eq!(
        variables.collect::<Vec<_>>(),
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| [name, "ref-bucket-keys"])
    );
    assert!(in_shoot.iter().any(|object| object["kind"] == "Role" && object.name().ends_with(".step-aws")));
    let controller = shoot.api.acting_as(&Identity::service_account(&shoot.name, CONTROLLER));
    assert_eq!(controller.create(JOB, json!({"metadata": {"name": "step"}})).await.unwrap_err().code, 403);
    assert!(deployed_with(shoot, &json!({"kind": "PreservationConfig"})).await.0["env"].is_null());
}

async fn what_is_deleted_by_hand_comes_back(shoot: &Shoot<'_>) {
    for (kind, name) in
        [(DEPLOYMENT, CONTROLLER), (Kind::MANAGED_RESOURCE, CONTROLLER), (Kind::PRESERVATION_POLICY, "gpu")]
    {
        shoot.api.delete(kind, name).await.unwrap();
        shoot.until(kind, name, "is back", |object| !object.is_null()).await;
    }
    shoot.api.patch(Kind::NAMESPACE, &shoot.name, json!({"metadata": {"labels": {GUARDED: null}}})).await.unwrap();
    shoot.until(Kind::NAMESPACE, &shoot.name, "is guarded again", |namespace| namespace.label(GUARDED).is_some()).await;
}

async fn a_forced_deletion_does_not_call_the_shoot(shoot: &Shoot<'_>) {
    let metadata = json!({"annotations": {"confirmation.gardener.cloud/force-deletion": "true"}, "deletionTimestamp": in_seconds(0)});
    shoot.sync(json!({"metadata": metadata})).await;
    shoot.api.delete(Kind::EXTENSION, TYPE).await.unwrap();
    shoot.until(Kind::EXTENSION, TYPE, "is gone", Value::is_null).await;
    assert_eq!(shoot.leftovers(&[JOB]).await, [""; 0]);
}

async fn an_idle_extension_writes_only_its_leases(seed: &Seed) {
    let user = Identity::service_account(HOME, "machine-preserver-extension").user;
    let requests = || seed.world.control_plane().requests_by(&user).into_iter().filter(|it| it.resource != "leases");
    let is_quiet = async || {
        let last = requests().rfind(|request| request.verb != "watch").unwrap().received;
        jiff::Timestamp::now().duration_since(last) > SignedDuration::from_secs(1)
    };
    seed.world.eventually("the extension is idle", &is_quiet).await;
    let writes = requests().filter(sandbox::Request::is_write).count();
    // Passes over one shoot do not overlap, so the start of the second shows that the first is over.
    for pass in ["first", "second"] {
        let reads = requests().count();
        seed.world.control().annotate(Kind::GARDENER_CLUSTER, "shoot--a", &[("synced", Some(pass))]).await.unwrap();
        seed.world.eventually("it looks at the shoot", async || requests().count() > reads + 10).await;
        seed.world.eventually("the extension is idle again", &is_quiet).await;
    }
    assert_eq!(requests().filter(sandbox::Request::is_write).count(), writes, "it finds nothing to write");
}

async fn the_extension_reaches_only_its_own_objects(shoot: &Shoot<'_>) {
    let api = shoot.api.acting_as(&Identity::service_account(HOME, "machine-preserver-extension"));
    assert_eq!(api.get(SECRET, "cloudprovider").await.unwrap_err().code, 403);
    assert_eq!(api.list(SECRET, "").await.unwrap_err().code, 403);
    assert_eq!(api.apply(SECRET, json!({"metadata": {"name": "ca"}})).await.unwrap_err().code, 403);
    assert_eq!(api.delete(DEPLOYMENT, "kube-apiserver").await.unwrap_err().code, 403);
}
