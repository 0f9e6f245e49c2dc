//! The whole archive in a bucket.

use sandbox::{Bucket, Options, Provider};

use super::{DUMP, KERNEL, LAST_WORDS, Scene};
use crate::chart::tools::files;

async fn scene_with(variables: &[(&str, &str)], flags: &[&str]) -> (Scene, Bucket) {
    let world = Options::new(Provider::Gardener).captures().start().await;
    let bucket = Bucket::new(&world);
    (Scene::on(world, &[&[bucket.flag().as_str()], flags].concat(), variables).await, bucket)
}

#[tokio::test]
async fn a_store_that_is_down_is_tried_again_and_collect_checks_what_it_fetches() {
    let (scene, mut bucket) = scene_with(&Bucket::KEYS, &["--evidence-volumes"]).await;
    let Scene { site, machine, ann, .. } = &scene;
    let collector = scene.run_collector().await;
    scene.fail_and_drain().await;
    let why = site.until_outcome(machine, "store", false).await;
    assert!(why.contains("refused") && !why.contains("Signature"), "{why}");
    site.until_gauge("hold_evidence_kept", &[("home", "store")], |kept| kept < 1.0).await;

    bucket.start().await;

    site.until_gauge("hold_evidence_kept", &[("home", "store")], |kept| kept > 0.0).await;
    scene.release().await;
    drop(collector);
    let history =
        async || Some(ann.run(&format!("history {}", machine.node)).await).filter(|it| it.out.contains("HoldEnded"));
    site.eventually("the case file is closed", history).await.says(&["Archive: s3://logs/prod/", "SHA-256"]);
    let fetched = ann.collect(&machine.node, &Bucket::KEYS).await;
    fetched.assert_has("store/*/main/0.log", &[LAST_WORDS]);
    fetched.assert_has("store/*/kern.log", &[KERNEL]);
    fetched.assert_has("store/*/heap.dump", &[DUMP]);
    ann.collect(&machine.node, &[]).await.assert_has("missing.txt", &["store: s3://logs/prod/", "AWS_ACCESS_KEY_ID"]);
    assert!(!site.controller.logs().contains("Signature"));

    let [stored] = &files(&bucket.folder)[..] else { panic!("expected one archive") };
    let mut changed = std::fs::read(stored).unwrap();
    *changed.last_mut().unwrap() = 1;
    std::fs::write(stored, changed).unwrap();
    let fetched = ann.collect(&machine.node, &Bucket::KEYS).await;
    fetched.assert_has("missing.txt", &["its checksum is not the one in the case file"]);
    fetched.assert_nowhere(DUMP);
}

#[tokio::test]
async fn a_store_that_refuses_is_named_and_keeps_no_vm_past_its_deadline() {
    let (scene, mut bucket) = scene_with(&[Bucket::KEYS[0], ("AWS_SECRET_ACCESS_KEY", "wrong")], &[]).await;
    let Scene { site, machine, ann, .. } = &scene;
    bucket.start().await;
    let _collector = scene.run_collector().await;

    scene.fail_and_drain().await;

    site.until_told(machine, "EvidenceMissing", "the store answered 403").await;
    ann.collect(&machine.node, &[]).await.assert_has("node-disk/pods/*/main/0.log", &[LAST_WORDS]);
    site.expire(machine).await;
    site.until_gone(machine).await;
    ann.collect(&machine.node, &[]).await.assert_has("missing.txt", &["store: Not yet in the store"]);
}
