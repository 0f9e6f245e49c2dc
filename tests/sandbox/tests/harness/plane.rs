//! The control plane's own promises: clean exits, the audit log, restarts, and the fault proxy.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams, WatchEvent, WatchParams};
use sandbox::{ControlPlane, Crds, Exchange, Fault, Identity, Kind, Object, Process, Proxy, TIMEOUT, poll};
use serde_json::json;

/// Set for the copy of this test binary that plays a test about to be killed.
const VICTIM: &str = "SANDBOX_TEST_VICTIM";

#[tokio::test]
async fn no_process_outlives_a_killed_test() {
    if let Some(log) = std::env::var_os(VICTIM) {
        let process = Process::spawn(Command::new("sleep").arg("600"), log.as_ref()).unwrap();
        eprintln!("{}", process.id());
        return tokio::time::sleep(TIMEOUT).await;
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim.args(["no_process_outlives_a_killed_test", "--nocapture"]).env(VICTIM, log.path());
    let mut victim = victim.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = BufReader::new(victim.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    // A zombie that nobody reaps has ended all the same.
    let runs = || {
        let state = match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
            Ok(stat) => stat.split(' ').nth(2).unwrap_or_default().into(),
            Err(_) if cfg!(target_os = "linux") => Vec::new(),
            Err(_) => Command::new("ps").args(["-o", "stat=", "-p", &pid]).output().unwrap().stdout,
        };
        state.first().is_some_and(|state| *state != b'Z')
    };
    assert!(runs());
    victim.kill().unwrap();
    victim.wait().unwrap();
    assert!(poll(TIMEOUT, async || !runs()).await.is_some());
}

#[tokio::test]
async fn the_audit_log_tells_writes_from_dry_runs_across_a_restart() {
    let plane = ControlPlane::start(Crds::None).await.unwrap();
    let alice = plane.api().acting_as(&Identity::user("alice").with_all_rights());
    alice.create(Kind::NODE, json!({"metadata": {"name": "a"}})).await.unwrap();
    alice.delete_with(Kind::NODE, "a", json!({"dryRun": ["All"]})).await.unwrap();
    let logged =
        async |count| poll(TIMEOUT, async || Some(plane.requests_by("alice")).filter(|all| all.len() == count)).await;
    logged(2).await.unwrap();
    plane.restart_api_server().await.unwrap();
    alice.patch_status(Kind::NODE, "a", json!({})).await.unwrap();
    let refused = plane.api().acting_as(&Identity::user("bob")).delete(Kind::NODE, "a").await.unwrap_err();
    assert_eq!(refused.code, 403);

    let requests = logged(3).await.unwrap();
    let seen: Vec<_> =
        requests.iter().map(|it| (&*it.verb, &*it.resource, &*it.name, it.code, it.is_write())).collect();
    let expected = [
        ("create", "nodes", "a", 201, true),
        ("delete", "nodes", "a", 200, false),
        ("patch", "nodes/status", "a", 200, true),
    ];
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn the_proxy_injects_each_kind_of_fault() {
    let plane = ControlPlane::start(Crds::None).await.unwrap();
    let (admin, proxy) = (plane.api(), Proxy::start(&plane));
    let created = admin.create(Kind::NODE, json!({"metadata": {"name": "a"}})).await.unwrap();
    let kubeconfig = kube::config::Kubeconfig::read_from(plane.kubeconfig("default")).unwrap();
    let mut config = kube::Config::try_from(kubeconfig).unwrap();
    (config.cluster_url, config.default_retry) = (proxy.url().parse().unwrap(), false);
    let nodes = kube::Api::<Node>::all(config.try_into().unwrap());
    let write = async |value: &str| {
        let patch = Patch::Merge(json!({"metadata": {"labels": {"step": value}}}));
        nodes.patch("a", &PatchParams::default(), &patch).await.map(drop).map_err(|error| match error {
            kube::Error::Api(status) => status.code,
            _ => 0,
        })
    };
    let stored =
        async || admin.get(Kind::NODE, "a").await.unwrap().unwrap().label("step").unwrap_or_default().to_owned();
    let hangs = async |value| tokio::time::timeout(Duration::from_millis(300), write(value)).await.is_err();

    for fault in [Fault::Status(409), Fault::Throttle(1), Fault::Hang, Fault::LoseReply] {
        proxy.inject_times(1, fault, Exchange::is_write);
    }
    assert_eq!(
        (write("1").await, write("2").await, hangs("3").await, &*stored().await),
        (Err(409), Err(429), true, "")
    );
    assert_eq!((write("4").await, &*stored().await), (Err(0), "4"));
    assert_eq!(proxy.writes()[3].body["metadata"]["labels"]["step"], "4");

    proxy.inject_times(1, Fault::Delay, Exchange::is_write);
    let (delayed, ()) = tokio::join!(write("5"), async {
        poll(TIMEOUT, async || proxy.writes().len() == 5).await.unwrap();
        assert_eq!(stored().await, "4");
        proxy.heal();
    });
    assert_eq!((delayed, &*stored().await), (Ok(()), "5"));

    proxy.block_after_writes(2);
    write("6").await.unwrap();
    tokio::select! {
        _ = write("7") => panic!("the last write was answered"),
        () = proxy.until_blocked() => {}
    }
    assert_eq!((hangs("8").await, &*stored().await), (true, "7"));
    proxy.heal();

    let watch = async || nodes.watch(&WatchParams::default(), created.resource_version()).await.unwrap().boxed();
    proxy.inject_times(1, Fault::Gone, Exchange::is_watch);
    assert!(matches!(watch().await.try_next().await, Ok(Some(WatchEvent::Error(status))) if status.code == 410));
    let mut open = watch().await;
    assert!(matches!(open.try_next().await, Ok(Some(WatchEvent::Modified(_)))));
    proxy.cut_off();
    while let Ok(Some(_)) = open.try_next().await {}
    assert_eq!(write("9").await, Err(0));
    proxy.heal();
    assert_eq!(write("10").await, Ok(()));
}
