//! Case files stay true under faults, and a failure that is not held has one too.

use sandbox::{Fault, Kind, Object, Provider};
use serde_json::json;

use super::{cases, config_maps, is_about_cases, release, steps, until_case, until_step};
use crate::support::{OWNER, Site, User};

#[tokio::test]
async fn the_files_catch_up_after_a_time_in_which_they_were_forbidden() {
    let (site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let [ending, starting] = site.pool("web").await;
    site.hold(&ending).await;
    until_step(&site, &ending, "HoldStarted").await;
    proxy.inject(Fault::Status(403), is_about_cases);

    release(&site, &ending).await;
    site.hold(&starting).await;
    site.eventually("both writes are refused", async || proxy.faulted().len() >= 4).await;
    proxy.heal();

    assert_eq!(until_step(&site, &ending, "HoldEnded").await["end"]["reason"], "Released");
    until_step(&site, &starting, "HoldStarted").await;
}

#[tokio::test]
async fn the_next_leader_files_the_cause_and_the_handover_that_the_last_one_did_not() {
    let (mut site, proxy) = Site::behind_proxy(Provider::Gardener).await;
    let [machine] = site.pool("web").await;
    site.hold(&machine).await;
    until_step(&site, &machine, "HoldStarted").await;
    proxy.inject(Fault::Hang, is_about_cases);
    site.fail_held(&machine).await;
    site.annotate_node(&machine, &[(OWNER, "ben")]).await;
    site.until_event(&machine, "HoldTakenOver").await;

    site.controller.kill();
    proxy.heal();
    site.controller.restart().await;

    let case = until_step(&site, &machine, "HoldTakenOver").await;
    assert_eq!(steps(&case).iter().filter(|step| **step == "MachineFailed").count(), 1);
    User::admin(&site, "ann")
        .run(&format!("history {}", machine.node))
        .await
        .says(&["Cause: Ready=False", "Owner: ben"]);
}

#[tokio::test]
async fn files_that_were_deleted_by_hand_make_room_and_a_damaged_supplement_is_left_alone() {
    let site = Site::on(sandbox::World::start(Provider::Gardener).await, &["--case-limit=2"]).await;
    let [kept, deleted, new] = site.pool("web").await;
    for machine in [&kept, &deleted] {
        site.hold(machine).await;
        release(&site, machine).await;
        until_step(&site, machine, "HoldEnded").await;
    }
    let file_of = async |machine: &sandbox::Machine| {
        config_maps(&site).await.into_iter().find(|map| map.name().starts_with(&machine.name)).unwrap()
    };
    site.cases().delete(Kind::CONFIG_MAP, file_of(&deleted).await.name()).await.unwrap();

    site.hold(&new).await;
    until_step(&site, &new, "HoldStarted").await;
    assert!(cases(&site).await.iter().any(|case| case["machine"] == kept.name));

    let damage = json!({"data": {"supplement.json": "{\"causes\": ["}});
    site.cases().patch(Kind::CONFIG_MAP, file_of(&new).await.name(), damage.clone()).await.unwrap();
    release(&site, &new).await;
    until_step(&site, &new, "HoldEnded").await;
    assert_eq!(file_of(&new).await["data"]["supplement.json"], damage["data"]["supplement.json"]);
    User::admin(&site, "ann")
        .collect(&new.node, &[])
        .await
        .assert_has("missing.txt", &["case.json: its causes", "damaged"]);
}

#[tokio::test]
async fn a_failure_that_finds_no_slot_leaves_a_file_that_pushes_out_no_holds_file() {
    let site = Site::on(sandbox::World::start(Provider::Gardener).await, &["--case-limit=1"]).await;
    let [held, second] = site.pool("web").await;
    site.set_policy("web", json!({"autoPreserveMax": 1})).await;
    site.fail_held(&held).await;
    site.until_replaced(&held).await;

    site.fail(&second).await;

    site.until_gone(&second).await;
    until_case(&site, &second, "it has a file", |case| case["end"]["reason"] == "NotHeld").await;
    assert_eq!(cases(&site).await.len(), 2);
    let ann = User::admin(&site, "ann");
    ann.run(&format!("history {}", second.node)).await.says(&["Cause: Ready=False", "was not held", "autoPreserveMax"]);
    let report = ann.run(&format!("history {} -o json", second.node)).await.json();
    assert_eq!((report.items("/items").len(), &report["machineHours"]["byPool"]), (1, &json!({})));
}
