//! The overview of the pools.

use super::{MACHINES, NODES, Rig};
use crate::{
    api::Meta,
    hold::DrainMode,
    index::Index,
    installation::Kind,
    provider::{
        fixture::{NAMESPACE, Object, installation},
        pool_of_node,
    },
};

#[test]
fn a_pool_without_machines_has_the_controllers_own_default_drain_too() {
    let provider = installation(Kind::ClusterApi).provider().unwrap();
    let mut rig = Rig(Index::new(NAMESPACE, provider.into(), Some(DrainMode::Force)));
    rig.see("machinedeployments", &Object::new("asleep")).list(NODES, 10, &[]);
    let overview = rig.0.overview().unwrap();
    let settings = overview.settings_of(&overview.pools[0]);
    assert_eq!(settings.iter().find(|setting| setting.key == "drain").unwrap().value, "force");
}

#[test]
fn machines_of_two_pools_are_told_apart_even_if_their_names_start_alike() {
    let mut rig = Rig::standby(Kind::ClusterApi);
    let node = |name: &str| Object::new(name).annotation("cluster.x-k8s.io/machine", name);
    let all = [("web-5d8f-aaa", "web"), ("web-5d8f-bbb", "web"), ("worker-1", "db"), ("worker-2", "gpu")];
    for (name, pool) in all {
        let machine = Object::new(name).label("cluster.x-k8s.io/deployment-name", pool);
        rig.see(MACHINES, &machine.with("status.nodeRef.name", name));
    }
    assert_eq!(rig.0.overview(), None);
    rig.list(NODES, 10, &all.map(|(name, _)| node(name)));

    let overview = rig.0.overview().unwrap();
    let pool = |name| pool_of_node(&Meta::of(&node(name).text()).unwrap(), &[&overview]).map(str::to_owned);
    assert_eq!(all.map(|(name, _)| pool(name).unwrap()), all.map(|(_, pool)| pool));
    assert_eq!([pool("web-5d8f-new"), pool("worker-3")], [Some("web".into()), None]);
    assert_eq!(overview.pools.iter().map(|pool| pool.machines.len()).sum::<usize>(), 3);
}
