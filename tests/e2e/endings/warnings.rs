//! Nothing is ignored, refused or destroyed in silence.

use sandbox::{Object, Options, Provider};
use serde_json::json;

use crate::support::{PRESERVE, Recorded, Site};

#[tokio::test]
async fn annotations_that_leave_no_room_for_the_record_are_named_as_the_cause() {
    const LIMIT: usize = 256 * 1024;
    const ROOM_FOR_A_REQUEST: usize = 200;
    let (site, [machine]) = Site::gardener().await;
    let node = site.node(&machine).await;
    let annotations = node["metadata"]["annotations"].as_object().unwrap();
    let used: usize = annotations.iter().map(|(key, value)| key.len() + value.as_str().unwrap().len()).sum();
    site.annotate_node(&machine, &[("x", &"x".repeat(LIMIT - used - ROOM_FOR_A_REQUEST))]).await;

    let said = site.plugin(&format!("hold {} --timeout 20s", machine.node)).await.unwrap_err();

    let names_cause =
        |text: &str| text.contains("annotations") && (text.contains("256 KiB") || text.contains("262144"));
    assert!(names_cause(&said), "{said}");
    let warning = site.until_warned(&machine, "WriteRefused").await;
    assert!(names_cause(warning.text("/message")), "{warning}");
}

#[tokio::test]
async fn a_gauge_says_for_each_hold_whether_its_end_destroys_the_vm() {
    let site = Site::start(Provider::Gardener).await;
    let [healthy, detached, in_set] = site.singles(["healthy", "detached", "in-set"]).await;
    site.set_policy("in-set", json!({"pools": ["in-set"], "maxReplacements": 0})).await;

    tokio::join!(site.hold(&healthy), site.hold_detached(&detached), site.hold_failed(&in_set));

    for (machine, destroys) in [(&healthy, false), (&detached, true), (&in_set, true)] {
        site.until_gauge("hold_destroys_vm", &[("machine", &machine.name)], |value| (value > 0.5) == destroys).await;
    }
}

async fn assert_both_commands_warn(provider: Provider) {
    let site = Site::start(Options::new(provider).no_health_timeout()).await;
    let [machine] = site.pool("web").await;
    site.annotate_machine(&machine, &[(PRESERVE, "now")]).await;
    site.until_held(&machine).await;
    site.fail_since(&machine, std::time::Duration::ZERO).await;
    let release = format!("release --machine -n {} {}", site.namespace(), machine.name);

    let said = site.cleanup(&["--dry-run"]).await.unwrap();
    assert!(said.contains(&machine.name) && !said.contains("no machine"), "{said}");
    let foresees = async || site.plugin(&format!("{release} --dry-run")).await.unwrap().contains("may delete the VM");
    site.eventually("the Machine shows that its node is not Ready", foresees).await;

    for said in [site.cleanup(&[]).await, site.plugin(&release).await] {
        assert!(said.as_ref().is_err_and(|said| said.contains("--yes")), "{said:?}");
    }
    site.stay_held(&[&machine]).await;
    assert_eq!(site.machine(&machine).await.record()["condition"]["is"], "healthy");
}

#[tokio::test]
async fn cleanup_and_release_of_the_machine_warn_of_a_node_that_is_not_ready_and_has_not_failed_yet() {
    tokio::join!(assert_both_commands_warn(Provider::Gardener), assert_both_commands_warn(Provider::Karpenter));
}
