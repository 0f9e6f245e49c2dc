//! The plugin where the machine is not a Gardener Machine in the cluster of its Node.

use jiff::ToSpan;
use sandbox::{Identity, Object, Options, Provider};

use crate::support::{Site, User, traces};

/// Holds a node, extends that, and releases it after it has failed.
async fn see_a_hold_through(site: &Site) {
    let [machine] = &site.pool("web").await;
    let (node, ann) = (&machine.node, User::admin(site, "ann"));
    ann.run(&format!("hold {node} --for 2d --reason 'disk hangs'")).await.says(&["(2d left), owner ann"]);
    let first = site.machine(machine).await.expires_at().unwrap();
    ann.run(&format!("extend {node} --by 1d")).await.says(&["(3d left)"]);
    assert_eq!(site.machine(machine).await.expires_at(), Some(first + 24.hours()));

    site.fail_held(machine).await;
    site.until_replaced(machine).await;
    ann.run(&format!("list -l kubernetes.io/hostname={node}")).await.says(&["web held,failed now 3d ann disk hangs"]);
    ann.run(&format!("describe {node}")).await.says(&["At the end: the VM is deleted"]);
    ann.run(&format!("release {node}")).await.fails_with(&["the VM is deleted", "--yes"]);
    assert!(site.vm_exists(machine));
    ann.run(&format!("release {node} --yes")).await.says(&["released"]);
    site.until_gone(machine).await;

    let closed = async || Some(ann.run(&format!("history {node}")).await).filter(|said| said.out.contains("HoldEnded"));
    site.eventually("the case file is closed", closed).await.says(&["it was released", "disk hangs"]);
}

#[tokio::test]
async fn the_plugin_sees_a_hold_through_on_karpenter() {
    see_a_hold_through(&Site::start(Provider::Karpenter).await).await;
}

#[tokio::test]
async fn with_two_clusters_the_plugin_needs_only_that_of_the_nodes_unless_the_machine_asks() {
    let site = &Site::start(Options::new(Provider::Gardener).separate_target()).await;
    see_a_hold_through(site).await;

    let [machine] = &site.pool("db").await;
    let kubeconfig = site.control_plane().kubeconfig_as(&Identity::user("ben").with_all_rights(), site.namespace());
    let (ann, ben) = (User::admin(site, "ann"), User { kubeconfig, ..User::admin(site, "ben") });
    ben.run(&format!("hold --machine {}", machine.name)).await.says(&["held until", "owner ben"]);
    site.until_held(machine).await;
    ann.run(&format!("release {}", machine.node)).await.fails_with(&["--machine", &machine.name]);
    site.stay_held(&[machine]).await;
    ben.run(&format!("release --machine {}", machine.name)).await.says(&["released"]);
    site.eventually("nothing is left", async || traces(site, machine).await.is_empty()).await;
}
