//! A hold belongs to somebody: who is asked, who is named, and what the exit code says.

use std::fmt::Write;

use regex::Regex;
use sandbox::{Machine, Object, Provider};
use serde_json::json;

use crate::support::{Printed, Site, User};

/// Commands with their output, without what differs from run to run.
struct Transcript {
    text: String,
    machine: Machine,
}

impl Transcript {
    async fn run(&mut self, name: &str, user: &User, line: &str) {
        let Printed { code, out, err } = user.run(&line.replace("NODE", &self.machine.node)).await;
        writeln!(self.text, "{name}$ kubectl preserve {line}\n{out}{err}(exit {})\n", code.unwrap()).unwrap();
    }

    fn steady(&self) -> String {
        let varying = [
            (r"\w{3} \d{4}-\d\d-\d\d \d\d:\d\d XYZ( \([^)]* left\))?", "TIME"),
            (r"the cluster \S+ at https://[\d.:]+\d", "CLUSTER"),
            (r"Waiting up to .*\n", ""),
        ];
        let text = self.text.replace(&self.machine.node, "NODE");
        varying.into_iter().fold(text, |text, (from, to)| Regex::new(from).unwrap().replace_all(&text, to).into_owned())
    }
}

#[tokio::test]
async fn nobody_undoes_anothers_hold_unasked_and_the_timeline_names_who_did_what() {
    let (site, [machine, _]) = &Site::gardener().await;
    let (ann, ben) = (&User::admin(site, "ann"), &User::admin(site, "ben"));
    let mut said = Transcript { text: String::new(), machine: machine.clone() };

    said.run("ann", ann, "hold NODE --drain never --reason 'do not touch'").await;
    let before = site.node(machine).await["metadata"]["annotations"].take();
    for line in [
        "drain NODE",
        "release NODE",
        "return NODE",
        "hold NODE --drain evict --for 1h",
        "hold NODE --owner ben",
        "hold NODE --reason mine",
    ] {
        said.run("ben", ben, line).await;
    }
    let after = site.node(machine).await["metadata"]["annotations"].take();
    for key in ["preserve", "drain", "owner", "reason", "until", "drain-now", "return"]
        .map(|key| format!("machine-preserver.io/{key}"))
    {
        assert_eq!(before[&key], after[&key], "{key}");
    }
    said.run("ben", ben, "extend NODE --by 30d").await;
    said.run("ben", ben, "release NODE").await;
    said.run("ben", ben, "hold NODE --drain evict --yes").await;
    said.run("ben", ben, "drain NODE --yes").await;
    said.run("ann", ann, "drain NODE --cancel").await;
    site.fail_held(machine).await;
    site.until_replaced(machine).await;
    site.until_node(machine, "is detached", |node| {
        node.annotation(crate::support::RECORD).is_some_and(|it| it.contains("detached"))
    })
    .await;
    said.run("ann", ann, "release NODE").await;
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
    insta::assert_snapshot!("two-people", said.steady());
    });

    let story = async || {
        Some(ann.run(&format!("describe {}", machine.node)).await).filter(|it| it.out.contains("MachineFailed"))
    };
    site.eventually("the failure is filed", story).await.says(&[
        "HoldChanged vouched: ben The drain mode changed from never to evict",
        "DrainOrdered vouched: ben",
        "DrainWithdrawn vouched: ann",
    ]);
}

#[tokio::test]
async fn whoever_made_a_hold_for_a_team_may_release_it() {
    let (site, [machine]) = &Site::gardener().await;
    let (ann, ben, node) = (User::admin(site, "ann"), User::admin(site, "ben"), &machine.node);
    site.set_condition(machine, "ReadonlyFilesystem", "True").await;
    ann.run(&format!("hold {node} --owner team-a")).await.says(&["owner team-a", "It reports ReadonlyFilesystem=True"]);
    ben.run(&format!("release {node}")).await.fails_with(&["belongs to team-a"]);
    ann.run(&format!("release {node}")).await.says(&["released"]);
}

#[tokio::test]
async fn an_automatic_hold_has_its_policys_owner_and_a_coming_failure_has_its_time() {
    let site = &Site::start(Provider::Nodes).await;
    let [failed, armed] = &site.pool("owned").await;
    let ann = User::admin(site, "ann");
    site.set_policy("all", json!({"timeout": "1d", "owner": "team-storage", "failedAfter": "1h"})).await;
    site.unreachable_since(failed, std::time::Duration::from_hours(2)).await;
    site.until_held(failed).await;
    site.until_gauge("hold_owner_info", &[("owner", "team-storage")], |value| value > 0.0).await;

    site.unreachable_since(armed, std::time::Duration::from_mins(1)).await;
    ann.run(&format!("hold {} --when-failed --for 30d", armed.node)).await.fails_with(&["for only 14d"]);
    let has_time = async || ann.run(&format!("describe {}", armed.node)).await.out.contains("counts as failed at");
    site.eventually("describe says when it fails", has_time).await;
    ann.run(&format!("list {}", armed.node)).await.says(&["armed,not-ready"]);

    ann.run("list --owner team-storage -o name").await.says(&[&failed.node]);
    assert!(!ann.run("list --owner team-storage").await.out.contains(&armed.node));
    let is_billed = async || ann.run("history --owner team-storage").await.out.contains(&failed.node);
    site.eventually("history has the owner", is_billed).await;
}
