//! The quick start, as it is written.

use hosts::{output, until};
use sandbox::{Object, Process};

use crate::site::Site;

const PAGE: &str = include_str!("../../../../docs/quickstart.md");

/// The page's blocks of commands, without the lines that build something.
fn blocks() -> Vec<String> {
    let blocks = PAGE.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let commands =
        blocks.map(|block| block.lines().filter(|line| !line.starts_with("cargo ")).collect::<Vec<_>>().join("\n"));
    commands.filter(|block| !block.is_empty()).collect()
}

#[tokio::test]
#[ignore = "needs root: run `cargo real-nodes`"]
async fn the_quick_start_runs_as_written_and_the_chart_installs_after_it() {
    let mut site = Site::bare().await;
    let [start, hold, policy, investigate, clean_up] = <[String; 5]>::try_from(blocks()).unwrap();
    let log = site.directory().join("controller.log");
    let run = |site: &Site, script: &str| output(site.tools.shell(script).unwrap().current_dir(site.directory()));

    let (install, controller) = start.rsplit_once('\n').unwrap();
    run(&site, install).unwrap();
    // Only the port differs, since other tests run beside this one.
    let mut controller = site.tools.shell(&format!("exec {controller} --listen=127.0.0.1:0")).unwrap();
    let mut controller = Process::spawn(&mut controller, &log).unwrap();
    let is_up = async || {
        Ok(["the guard is in force", "leading"].iter().all(|it| std::fs::read_to_string(&log).unwrap().contains(it)))
    };
    until("the controller is up", is_up).await.unwrap();
    until("doctor is content", async || Ok(run(&site, "kubectl preserve doctor").is_ok())).await.unwrap();
    assert!(run(&site, &hold).unwrap().contains("disk hangs"));

    run(&site, &policy).unwrap();
    site.worker("worker-2").unwrap().kill_kubelet().unwrap();
    site.until_held_as_failed("worker-2").await;
    until("it has a case file", async || Ok(run(&site, "kubectl preserve history worker-2").is_ok())).await.unwrap();
    let question = format!("{:#}", run(&site, &investigate).unwrap_err());
    assert!(question.contains("held,failed") && question.contains("no terminal to ask on"), "{question}");
    run(&site, "kubectl preserve release worker-2 --yes").unwrap();
    site.worker("worker-2").unwrap().start_kubelet().unwrap();
    site.until_node("worker-2", "is ready", Object::is_ready).await;

    controller.signal("INT");
    until("the controller stops", async || Ok(controller.exit_status())).await.unwrap();
    run(&site, &clean_up).unwrap();

    site.tools.install_chart_in("machine-preserver", &[]).unwrap();
    until("doctor is content again", async || Ok(run(&site, "kubectl preserve doctor").is_ok())).await.unwrap();
    site.hold("worker-1").await;
    assert!(run(&site, "kubectl preserve history worker-2").unwrap().contains("I stopped the kubelet"));
}
