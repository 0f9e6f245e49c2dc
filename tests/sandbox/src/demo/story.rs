//! The demo's chapters. Each observation is printed only once it has been made, and panics if it does not come.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use crate::object::stamp;
use crate::{Act, Collected, Kind, Machine, Object, Pool, Proxy, Workload, World};

const POOL: &str = "web";
const REQUEST: &str = "machine-preserver.io/preserve";
const TAINT: &str = "node.machine.sapcloud.io/preserved";
/// Time to read a chapter before the next one starts.
const READING_TIME: Duration = Duration::from_secs(2);

pub(super) async fn tell(world: &World, binary: &Path, proxy: &Proxy) {
    let machines = world.create_pool(Pool::new(POOL, 5)).await;
    println!(
        "Pool {POOL} has {} machines. Lines with > are actions; the others are what was seen next.",
        machines.len()
    );
    let [ordinary, suspect, asked_for, unasked, _] = &machines[..] else { unreachable!("the pool has settled") };
    let followed = [ordinary, suspect, asked_for, unasked];
    let mut story = Story { world, followed, chapters: 0, acted: Instant::now(), told_events: HashSet::new() };

    story.ordinary_failure(ordinary).await;
    story.suspicious_node(suspect).await;
    let collector = story.requested_hold(asked_for, binary, proxy).await;
    story.automatic_hold(unasked).await;
    story.rollout().await;
    story.release(suspect).await;
    story.expiry(asked_for).await;
    drop(collector);
    story.notice(unasked).await;

    let members = world.until_settled(POOL).await.len();
    assert!(world.node(unasked).await.is_held() && world.vm_exists(unasked), "the automatic hold has ended early");
    story.say(&format!("the pool has its {members} machines, and {} is still held for the morning", unasked.node));
    story.post_mortem(asked_for, &binary.with_file_name("kubectl-preserve")).await;
}

struct Story<'a> {
    world: &'a World,
    /// The machines whose Events are printed. Those of the others would only repeat them.
    followed: [&'a Machine; 4],
    chapters: usize,
    acted: Instant,
    told_events: HashSet<String>,
}

impl Story<'_> {
    async fn ordinary_failure(&mut self, machine: &Machine) {
        self.chapter("A failure that nobody asked about").await;
        self.act(&format!("{} stops being Ready", machine.node));
        self.world.fail(machine).await;
        self.see("its VM is destroyed, and the evidence with it", async || !self.world.vm_exists(machine)).await;
        self.see_replacement(machine).await;
    }

    async fn suspicious_node(&mut self, machine: &Machine) {
        let world = self.world;
        self.chapter("A suspicious node is kept from scale-down").await;
        self.annotate(machine, &[(REQUEST, "now"), ("machine-preserver.io/reason", "slow-disk")]).await;
        self.see_hold(machine).await;
        let annotation = world.provider().scale_down_annotation();
        self.see(&format!("it has {annotation}"), async || world.node(machine).await.annotation(annotation).is_some())
            .await;

        self.act(&format!("kubectl cordon {}", machine.node));
        world.cordon(machine).await;
        world.start_autoscaler();
        let skipped = async || world.observed(machine, Act::ScaleDownSkipped) > 0 && world.vm_exists(machine);
        self.see("it is empty and due for scale-down, but passed over", skipped).await;
    }

    /// Returns the collector, which runs on a directory that stands in for the node's disk.
    async fn requested_hold(&mut self, machine: &Machine, binary: &Path, proxy: &Proxy) -> crate::Process {
        let world = self.world;
        self.chapter("A failed machine is held, drained and replaced").await;
        let disk = world.disk(&machine.node);
        disk.add_pod(
            &world.create_pod(machine, "shop", Workload::Bare).await,
            "cannot write the order: I/O error\n",
            "",
        );
        disk.write("/var/log/kern.log", "nvme0: controller is down; will reset\n");
        self.annotate(machine, &[(REQUEST, "when-failed")]).await;
        self.see("it asks for a collector", async || world.node(machine).await.label(crate::keys::COLLECTOR).is_some())
            .await;
        let collector = world.run_collector(binary, &machine.node, proxy).await;
        self.act(&format!("{} stops being Ready, with the pod shop on it", machine.node));
        world.fail(machine).await;
        self.see_hold(machine).await;
        self.see(&format!("it has the taint {TAINT}"), async || world.node(machine).await.has_taint(TAINT)).await;
        self.see("the pod has been evicted", async || world.pod("shop").await.is_null()).await;
        disk.delete_pods();
        self.see("its files are kept on the node", async || disk.has_kept_files()).await;
        self.see_replacement(machine).await;
        self.see("the failed VM is still there", async || world.vm_exists(machine)).await;
        collector
    }

    async fn automatic_hold(&mut self, machine: &Machine) {
        let world = self.world;
        self.chapter("A policy holds a failure while everyone sleeps").await;
        let spec = json!({"pools": [POOL], "timeout": "12h", "autoPreserveMax": 1});
        self.act(&format!("apply a PreservationPolicy with {spec}"));
        world.policy(POOL, spec).await;
        let reported = async || {
            let policy = world.control().get(Kind::PRESERVATION_POLICY, POOL).await;
            policy.ok().flatten().is_some_and(|policy| policy["status"].is_object())
        };
        self.see("the controller reports on it", reported).await;
        self.act(&format!("{} stops being Ready", machine.node));
        world.fail(machine).await;
        self.see_hold(machine).await;
        self.see_replacement(machine).await;
    }

    async fn rollout(&mut self) {
        let world = self.world;
        self.chapter("A rollout finishes, and every hold is kept").await;
        for machine in world.members(POOL).await {
            if !world.node(&machine).await.is_held() {
                self.annotate(&machine, &[(REQUEST, "now"), ("machine-preserver.io/for", "1d")]).await;
                self.see_hold(&machine).await;
            }
        }
        let held = world.machines(POOL).await;
        let deadlines = async || {
            let deadline = async |it| world.node(it).await.expires_at().filter(|_| world.vm_exists(it));
            futures::future::join_all(held.iter().map(deadline)).await
        };
        let promised = deadlines().await;
        assert!(promised.iter().all(Option::is_some), "not every machine is held");

        self.act(&format!("change the machine template of pool {POOL}"));
        world.rollout(POOL).await;
        self.see("every machine of the pool is new and running", async || world.is_settled(POOL).await).await;
        let kept = format!("all {} held VMs are still there, each with its deadline", held.len());
        self.see(&kept, async || deadlines().await == promised).await;
    }

    async fn release(&mut self, machine: &Machine) {
        self.chapter("A release").await;
        self.act(&format!("kubectl annotate node {} {REQUEST}-", machine.node));
        self.world.unannotate_node(machine, &[REQUEST]).await;
        self.see("the pool no longer needs it, so its VM is destroyed", async || !self.world.vm_exists(machine)).await;
    }

    async fn expiry(&mut self, machine: &Machine) {
        let world = self.world;
        self.chapter("An expiry").await;
        let until = stamp(Timestamp::now() + Duration::from_secs(6));
        let deadline: Timestamp = until.parse().expect("our own format");
        self.annotate(machine, &[("machine-preserver.io/until", &until)]).await;
        self.see("the deadline has moved", async || world.node(machine).await.expires_at() == Some(deadline)).await;
        world
            .eventually("the hold ends", async || !world.vm_exists(machine) || !world.node(machine).await.is_held())
            .await;
        let lateness = Timestamp::now().duration_since(deadline);
        assert!(!lateness.is_negative(), "the hold ended {:#} before its deadline", lateness.abs());
        self.say(&format!("the hold has ended, {} ms after its deadline", lateness.as_millis()));
        self.see("its VM is destroyed", async || !world.vm_exists(machine)).await;
    }

    async fn notice(&mut self, machine: &Machine) {
        let world = self.world;
        self.chapter("A slip gives notice, and is taken back").await;
        let deadline = async || world.node(machine).await.expires_at().filter(|_| world.vm_exists(machine));
        let promised = deadline().await.expect("the automatic hold");

        self.limit_holds("2s", "which is a slip for 2d").await;
        let moved = async || deadline().await.filter(|moved| *moved != promised);
        let moved = world.eventually("the deadline has moved", moved).await;
        let left = moved.duration_since(Timestamp::now());
        assert!(left.as_hours() > 0, "the notice is only {left:#}");
        self.say(&format!("{} is past that limit, yet stays until {}", machine.node, stamp(moved)));
        world.until_event(machine, "NoticeGiven").await;
        self.say("a Warning Event says so");

        self.limit_holds("2d", "as was meant").await;
        let restored = format!("it is held until {} again", stamp(promised));
        self.see(&restored, async || deadline().await == Some(promised)).await;
    }

    async fn post_mortem(&mut self, machine: &Machine, plugin: &Path) {
        self.chapter("The cause of a machine that no longer exists").await;
        self.world.until_gone(machine).await;
        self.act(&format!("kubectl preserve collect {}", machine.node));
        let (file, mut collect) = (self.world.scratch_path("ticket.tar.gz"), tokio::process::Command::new(plugin));
        collect.env("KUBECONFIG", self.world.kubeconfig()).args(["collect", &machine.node, "-o"]).arg(&file);
        let output = collect.output().await.expect("the plugin");
        assert!(output.status.success(), "collect has failed: {}", String::from_utf8_lossy(&output.stderr));
        let files = Collected::read(&file);
        let cause = files.file("story.txt").lines().find_map(|line| line.strip_prefix("Cause:")).expect("a cause");
        self.say(&format!("its Node and its VM are gone. The cause was: {}", cause.trim()));
        self.say(&format!("the pod's last words were: {}", files.file("pods/*/shop/main.kept.log").trim()));
        self.say(&format!("and the kernel's: {}", files.file("host/*/kern.log").trim()));
    }

    async fn limit_holds(&mut self, limit: &str, remark: &str) {
        self.act(&format!("set the policy's maxTimeout to {limit}, {remark}"));
        let patch = json!({"spec": {"maxTimeout": limit}});
        self.world.control().patch(Kind::PRESERVATION_POLICY, POOL, patch).await.expect("the policy");
    }

    async fn see_hold(&self, machine: &Machine) {
        let held = async || Some(self.world.node(machine).await).filter(Object::is_held)?.expires_at();
        let deadline = self.world.eventually(&format!("{machine} is held"), held).await;
        self.say(&format!("it is held until {}", stamp(deadline)));
    }

    async fn see_replacement(&self, machine: &Machine) {
        let members = self.world.until_replaced(machine).await;
        self.say(&format!("a replacement has joined, and the pool has {} running machines", members.len()));
    }

    async fn annotate(&mut self, machine: &Machine, annotations: &[(&str, &str)]) {
        let pairs: Vec<_> = annotations.iter().map(|(key, value)| format!("{key}={value}")).collect();
        self.act(&format!("kubectl annotate node {} {}", machine.node, pairs.join(" ")));
        self.world.annotate_node(machine, annotations).await;
    }

    /// Leaves time to read, and then adds the Events that the chapter has brought to the Nodes.
    async fn close_chapter(&mut self) {
        tokio::time::sleep(READING_TIME).await;
        let events = self.world.target().list(Kind::EVENT.everywhere(), "fieldSelector=involvedObject.kind=Node").await;
        let mut events = events.expect("the Events");
        events.retain(|event| self.followed.iter().any(|machine| machine.node == event.text("/involvedObject/name")));
        // Their times are in whole seconds, which is too coarse to order them.
        events.sort_by_key(|event| event.resource_version().parse::<u64>().ok());
        for event in events.iter().filter(|event| self.told_events.insert(event.uid().into())) {
            println!("      Event  {}: {}", event.text("/reason"), event.text("/message"));
        }
    }

    async fn chapter(&mut self, title: &str) {
        self.close_chapter().await;
        self.chapters += 1;
        println!("\n{}. {title}", self.chapters);
    }

    fn act(&mut self, action: &str) {
        self.acted = Instant::now();
        println!("   > {action}");
    }

    async fn see(&self, observation: &str, check: impl AsyncFnMut() -> bool) {
        self.world.eventually(observation, check).await;
        self.say(observation);
    }

    fn say(&self, observation: &str) {
        println!("   {:6.2} s  {observation}", self.acted.elapsed().as_secs_f64());
    }
}
