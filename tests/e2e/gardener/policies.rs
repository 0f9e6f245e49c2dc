//! The policy resource, and how settings from several places merge.

use sandbox::{Kind, Object, Options, Pool, Provider, Workload, World};
use serde_json::{Value, json};

use crate::CONTROLLER;
use crate::support::{FOR, NOTICE, Recorded, SCALE_DOWN_DISABLED, Site};

const POOL_TIMEOUT: &str = "machine-preserver.io/pool-timeout";
const POOL_COUNT: &str = "machine-preserver.io/pool-auto-preserve-max";

async fn installed() -> World {
    let world = World::start(Provider::Gardener).await;
    world.install(CONTROLLER).await;
    world
}

async fn rejection(world: &World, spec: Value) -> String {
    let policy = json!({"metadata": {"name": "all"}, "spec": spec});
    world.control().apply(Kind::PRESERVATION_POLICY, policy).await.expect_err("a rejection").message
}

/// The value and source of a pool's setting, from a policy's status.
fn setting<'a>(policy: &'a Value, pool: &str, key: &str) -> Option<(&'a str, &'a str)> {
    let pool = policy.items("/status/pools").iter().find(|it| it["name"] == pool)?;
    let setting = pool.items("/settings").iter().find(|it| it["key"] == key)?;
    Some((setting.text("/value"), setting.text("/source")))
}

#[tokio::test]
async fn a_bad_setting_is_rejected_with_its_key_and_the_reason() {
    let world = installed().await;
    for (key, value, reason) in [
        ("timeout", json!("3 sleeps"), "such as 90m"),
        ("timeout", json!("0s"), "above zero"),
        ("maxTimeout", json!(72), "string"),
        ("recoveryGrace", json!("-5m"), "such as 90m"),
        ("autoPreserveMax", json!(-1), "greater than or equal to 0"),
        ("drain", json!("gently"), "supported values"),
        ("pools", json!([]), "at least 1"),
        ("budget", json!({"ram": "4Gi"}), "machines, cpu, memory"),
        ("budget", json!({"cpu": "lots"}), "should match"),
        ("failureConditions", json!([{"status": "True"}]), "Required"),
    ] {
        let message = rejection(&world, json!({key: value})).await;
        assert!(message.contains(key) && message.contains(reason), "{message}");
    }
}

#[tokio::test]
async fn a_key_with_nothing_after_it_counts_as_left_out() {
    let world = installed().await;
    let spec = json!({"drain": null, "timeout": null, "failureConditions": [{"type": "Gpu", "status": null}]});
    let stored = world.control().create(Kind::PRESERVATION_POLICY, json!({"metadata": {"name": "all"}, "spec": spec}));
    assert_eq!(stored.await.unwrap()["spec"], json!({"failureConditions": [{"type": "Gpu"}]}));
}

#[tokio::test]
async fn no_other_field_changes_while_a_policy_is_frozen_or_in_the_write_that_freezes_it() {
    let world = installed().await;
    world.policy("all", json!({"timeout": "1h"})).await;
    assert!(rejection(&world, json!({"timeout": "2h", "frozen": true})).await.contains("timeout cannot change"));
    world.policy("all", json!({"timeout": "1h", "frozen": true})).await;

    assert!(rejection(&world, json!({"frozen": true})).await.contains("timeout cannot change"));
    let added = json!({"timeout": "1h", "paused": true, "frozen": true});
    assert!(rejection(&world, added).await.contains("paused cannot change"));
    world.policy("all", json!({"timeout": "1h", "frozen": false})).await;
    world.policy("all", json!({"timeout": "2h"})).await;
}

#[tokio::test]
async fn every_policy_in_the_page_on_pools_is_accepted_and_understood() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/pools.md")).unwrap();
    let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let documents = blocks.flat_map(|block| serde_saphyr::from_str_multiple::<Value, Vec<_>>(block).unwrap());
    let examples: Vec<_> = documents.filter(|document| document["kind"] == "PreservationPolicy").collect();
    assert!(!examples.is_empty());
    let site = Site::start(Provider::Gardener).await;

    for (number, mut example) in examples.into_iter().enumerate() {
        let name = format!("example-{number}");
        example["metadata"] = json!({"name": name});
        assert_eq!(site.apply(&example.to_string()).await[0]["spec"], example["spec"]);
        site.until_policy(&name, "is valid", |policy| policy.condition_status("Valid") == "True").await;
    }
}

#[tokio::test]
async fn settings_merge_key_by_key_and_the_status_names_each_source() {
    let site = Site::start(Provider::Gardener).await;
    let with_fields = |name| Pool { preserve_timeout: Some("4h0m0s".into()), ..Pool::new(name, 1) };
    let pools = [
        (with_fields("named").annotated(POOL_TIMEOUT, "3h"), 2, "policy/named"),
        (with_fields("annotated").annotated(POOL_TIMEOUT, "3h"), 3, "pool annotation"),
        (with_fields("fields"), 4, "pool manager"),
        (Pool::new("plain", 1), 5, "policy/all"),
    ];
    site.set_policy("all", json!({"timeout": "5h", "drain": "never"})).await;
    site.set_policy("named", json!({"pools": ["named"], "timeout": "2h"})).await;

    for (pool, hours, source) in pools {
        let machine = site.create_pool(pool).await.remove(0);
        assert_eq!(site.hold(&machine).await.length().as_hours(), hours);
        let shown = |policy: &Value| setting(policy, &machine.pool, "timeout") == Some((&format!("{hours}h"), source));
        let policy = site.until_policy("all", "shows the timeout", shown).await;
        assert_eq!(setting(&policy, &machine.pool, "drain"), Some(("never", "policy/all")));
        assert_eq!(setting(&policy, &machine.pool, "recoveryGrace"), Some(("10m", "default")));
    }
    let policy = site.until_policy("all", "counts the holds", |policy| policy.count("/status/holds") == 4).await;
    assert_eq!(policy.condition_status("Overridden"), "True");
}

#[tokio::test]
async fn the_status_shows_slots_in_use_and_which_policy_is_paused_frozen_or_overridden() {
    let (site, [machine]) = Site::gardener().await;
    site.set_policy("older", json!({"pools": ["web"], "autoPreserveMax": 2})).await;
    site.set_policy("younger", json!({"pools": ["web"], "autoPreserveMax": 0})).await;

    site.fail_held(&machine).await;

    let older = site.until_policy("older", "counts", |policy| policy.count("/status/pools/0/detached") == 1).await;
    assert_eq!((older.count("/status/pools/0/automatic"), older.count("/status/pools/0/holds")), (1, 1));
    assert!(["Overridden", "Paused", "Frozen"].iter().all(|kind| older.condition_status(kind) == "False"));
    let younger = site.until_policy("younger", "lost", |policy| policy.condition_status("Overridden") == "True").await;
    assert!(younger.condition("Overridden").unwrap().text("/message").contains("policy/older"));
    site.policy("halt", json!({"paused": true, "frozen": true})).await;
    let halted = |policy: &Value| ["Paused", "Frozen"].iter().all(|kind| policy.condition_status(kind) == "True");
    site.until_policy("older", "is paused and frozen", halted).await;
}

#[tokio::test]
async fn the_pool_timeout_alone_implies_an_automatic_hold_and_mcms_timeout_alone_does_not() {
    let site = Site::start(Provider::Gardener).await;
    for (pool, is_held) in [
        (Pool::new("implied", 1).annotated(POOL_TIMEOUT, "3h"), true),
        (Pool::new("counted", 1).annotated(POOL_COUNT, "1"), true),
        (Pool::new("none", 1).annotated(POOL_TIMEOUT, "3h").annotated(POOL_COUNT, "0"), false),
        (Pool { preserve_timeout: Some("3h".into()), ..Pool::new("field", 1) }, false),
        (Pool::new("on-node", 1), false),
    ] {
        let machine = site.create_pool(pool).await.remove(0);
        if machine.pool == "on-node" {
            site.annotate_node(&machine, &[(POOL_TIMEOUT, "3h"), (POOL_COUNT, "1")]).await;
        }
        if is_held {
            assert_eq!(site.fail_held(&machine).await.record()["trigger"], "automatic");
        } else {
            site.fail(&machine).await;
            site.until_gone(&machine).await;
        }
    }
}

#[tokio::test]
async fn a_malformed_policy_or_pool_annotation_is_reported_and_ends_nothing() {
    let site = Site::start(Options::new(Provider::Gardener).dedicated()).await;
    let annotated = site.create_pool(Pool::new("annotated", 1).annotated(POOL_COUNT, "1")).await.remove(0);
    let [named] = site.pool("named").await;
    site.set_policy("all", json!({"autoPreserveMax": 0})).await;
    site.set_policy("named", json!({"pools": ["named"], "autoPreserveMax": 1})).await;
    site.fail_held(&annotated).await;
    site.fail_held(&named).await;
    // As with the CRD of another release, which lets through what this one cannot read.
    let crd = "preservationpolicies.machine-preserver.io";
    let mut versions = site.control().get(Kind::CRD, crd).await.unwrap().unwrap()["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    site.control().patch(Kind::CRD, crd, json!({"spec": {"versions": versions}})).await.unwrap();

    let typos = json!({"spec": {"autoPreserveMax": "one", "maxTimeout": "a bit"}});
    let is_stored = async || site.control().patch(Kind::PRESERVATION_POLICY, "named", typos.clone()).await.is_ok();
    site.eventually("the typos are stored", is_stored).await;
    site.update_pool("annotated", |pool| *pool = pool.clone().annotated(POOL_COUNT, "uno")).await;

    site.until_policy("all", "names the typos", |policy| {
        let invalid = policy.condition("Valid").filter(|valid| valid["status"] == "False");
        invalid
            .is_some_and(|it| ["uno", "autoPreserveMax", "maxTimeout"].iter().all(|s| it.text("/message").contains(s)))
    })
    .await;
    site.stay_held(&[&annotated, &named]).await;
}

#[tokio::test]
async fn a_warning_comes_once_before_the_deadline_and_not_for_a_shorter_hold() {
    let (site, [long, short]) = Site::gardener().await;
    site.set_policy("all", json!({"expiryWarning": "1h"})).await;
    site.annotate_node(&long, &[(FOR, "1h0m2s")]).await;
    site.annotate_node(&short, &[(FOR, "30m")]).await;
    site.hold(&short).await;
    let node = site.hold(&long).await;

    let warning = site.until_told(&long, "HoldExpiring", &node.expires_at().unwrap().to_string()).await;

    assert_eq!(warning["type"], "Warning");
    assert!(warning.time("/firstTimestamp").unwrap().duration_since(node.start()).as_secs() >= 2);
    site.stay_held(&[&long, &short]).await;
    assert_eq!((site.told(&long, "HoldExpiring").await, site.told(&short, "HoldExpiring").await), (1, 0));
}

#[tokio::test]
async fn frozen_holds_are_not_repaired_drained_or_ended_while_the_pool_still_heals() {
    let (site, [expired, edited, fresh, unasked]) = Site::gardener().await;
    site.hold_failed(&expired).await;
    site.hold(&edited).await;
    site.create_pod(&fresh, "evidence", Workload::Bare).await;
    site.set_policy("all", json!({"frozen": true})).await;

    site.expire(&expired).await;
    site.unannotate_node(&edited, &[SCALE_DOWN_DISABLED]).await;
    site.hold_failed(&fresh).await;
    site.fail(&unasked).await;
    site.until_gone(&unasked).await;

    site.stay_held(&[&expired, &edited, &fresh]).await;
    let untouched = async || {
        site.node(&edited).await.annotation(SCALE_DOWN_DISABLED).is_none() && !site.pod("evidence").await.is_null()
    };
    site.stays("nothing is repaired or drained", untouched).await;
    assert!(!site.manager_may_delete(&expired).await);

    site.set_policy("all", json!({"frozen": false})).await;
    site.until_left(&expired, NOTICE).await;
    site.until_event(&fresh, "Drained").await;
    site.until_node(&edited, "is repaired", |node| node.annotation(SCALE_DOWN_DISABLED).is_some()).await;
}

#[tokio::test]
async fn a_freeze_does_not_hold_up_the_deletion_of_the_shoot() {
    let (site, [failed, healthy]) = Site::gardener().await;
    site.hold_failed(&failed).await;
    site.hold(&healthy).await;
    site.set_policy("all", json!({"frozen": true})).await;

    site.delete_cluster().await;

    site.eventually("no machine is left", async || site.machine_objects().await.is_empty()).await;
    assert!(site.vms().is_empty());
}
