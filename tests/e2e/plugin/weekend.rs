//! One hold from Friday to Monday, by two people who have only the roles that the chart gives them.

use std::os::unix::fs::PermissionsExt;

use jiff::ToSpan;
use sandbox::{Object, Options, Pool, Provider, Workload};

use crate::CONTROLLER;
use crate::support::{User, finish};

#[tokio::test]
async fn a_hold_is_handed_over_extended_released_and_read_after_the_machine_is_gone() {
    let world = Options::new(Provider::Gardener).dedicated().start().await;
    let machine = world.create_pool(Pool::new("gpu", 2)).await.remove(0);
    let node = &machine.node;
    world.create_pod(&machine, "trainer", Workload::Bare).await;
    let _controller = world.start_controller(CONTROLLER).await;
    let (ann, ben) = (User::named_in_chart(&world, "ann").await, User::named_in_chart(&world, "ben").await);
    let deadline = async || world.node(&machine).await.expires_at().unwrap();
    for forbidden in ["get pods -A", "get secrets -A", "get configmaps -n kube-system", &format!("delete node {node}")]
    {
        finish(ann.kubectl().args(forbidden.split(' '))).await.fails_with(&["Forbidden"]);
    }

    // Friday.
    let healthy = world
        .eventually("doctor is content", async || Some(ann.run("doctor").await).filter(|said| said.code == Some(0)));
    healthy.await.says(&["ann may hold", "is running", "found the guard in force", "refuses an unreadable request"]);
    let held = ann.run(&format!("hold {node} --for 3d --reason 'Xid 79 on GPU 3'")).await;
    let friday = deadline().await;
    let local = (friday + 2.hours()).strftime("%a %Y-%m-%d %H:%M XYZ");
    held.says(&[&format!("node/{node} held until {local} (3d left), owner ann")]);

    // Saturday: the node dies, and the next shift finds it.
    world.fail(&machine).await;
    world.until_replaced(&machine).await;
    let story = async || Some(ben.run(&format!("describe {node}")).await).filter(|said| said.out.contains("Drained"));
    let described = world.eventually("the timeline shows the drain", story).await;
    described.says(&[
        "Owner: ann",
        "Drain: auto: done",
        "At the end: the VM is deleted",
        "MachineFailed",
        "Case file:",
    ]);
    ben.run("list").await.says(&[&format!("{node} gpu held,failed now 3d ann Xid 79 on GPU 3")]);
    ben.run(&format!("hold {node} --for 1h")).await.fails_with(&["belongs to ann", "move its deadline", "--yes"]);
    ann.run(&format!("hold {node} --owner ben")).await.says(&["owner ben", "Handed over from ann"]);
    ann.run(&format!("drain {node}")).await.fails_with(&["belongs to ben"]);
    let mut delete = User::admin(&world, "admin").kubectl();
    let said = finish(delete.args(["delete", "node", node, "--dry-run=server"])).await;
    said.check(0, &said.err, &["Warning", &format!("held for debugging by ben until {friday}")]);
    assert_eq!(deadline().await, friday);

    // Sunday.
    ben.run(&format!("extend {node} --by 1d")).await.says(&["(4d left)"]);
    assert_eq!(deadline().await, friday + 24.hours());
    let (script, completer) = (ben.run("completion").await.out, ben.home.join("kubectl_complete-preserve"));
    std::fs::write(&completer, script).unwrap();
    std::fs::set_permissions(&completer, PermissionsExt::from_mode(0o755)).unwrap();
    let offered = async || finish(ben.kubectl().args(["__complete", "preserve", "release", ""])).await.out;
    // A script cannot be started while a child of another test still has it open from the write.
    world.eventually("only the held node is offered", async || offered().await == format!("{node}\n:4\n")).await;

    // Monday.
    ben.run(&format!("release {node}")).await.fails_with(&["the VM is deleted", "no terminal", "--yes"]);
    ben.run(&format!("release {node} --dry-run")).await.says(&["(dry run)", "the VM is deleted"]);
    assert!(world.node(&machine).await.is_held() && world.vm_exists(&machine));
    ben.run(&format!("release {node} --yes")).await.says(&["released"]);
    world.until_gone(&machine).await;

    let is_gone =
        async || ann.run(&format!("describe {node}")).await.out.contains("is gone. This is its last case file");
    world.eventually("describe tells the story", is_gone).await;
    let closed = async || Some(ann.run(&format!("history {node}")).await).filter(|said| said.out.contains("HoldEnded"));
    world.eventually("the case file is closed", closed).await.says(&[
        "it was released",
        "Owner: ann, from",
        "Owner: ben, from",
        "HoldTakenOver",
        "HoldExtended",
        "The node at",
        "The failed node at",
        "/trainer Running",
        "providerID:",
        "bootID:",
    ]);
    ann.run("history").await.says(&[
        &format!("{node} gpu now"),
        "Released ben",
        "POOL MACHINE-HOURS CPU-HOURS GPU-HOURS gpu",
        "OWNER MACHINE-HOURS CPU-HOURS GPU-HOURS ann 0.0",
        "ben 0.0",
    ]);
    let report = ann.run("history -o json").await.json();
    assert_eq!(report.text("/items/0/end/reason"), "Released");
    // The heartbeat may still show the machine as it was between the end of its Node and its own.
    world.eventually("the list is empty", async || ann.run("list").await.says(&[]).out.is_empty()).await;
}
