//! The overview that the heartbeat carries to the cluster with the Nodes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::Index;
use crate::{
    hold::{NodeWatch, Record, State, Usage},
    model::Machine,
    policy::{MachineOverview, Overview, stem},
};

impl Index {
    /// Fills in `overview`. There is none before the Nodes are known.
    pub fn overview(&mut self, mut overview: Overview) -> Option<Overview> {
        if self.nodes == NodeWatch::NeverListed {
            return None;
        }
        let (names, mut machines) = (self.pool_names(), self.unlabelled_machines(&overview));
        for name in &names.with_machines {
            let settings = self.pools.settings(name, &*self.provider, &self.fleet);
            overview.add_pool(name, &settings, &self.pools.get(name)?.usage, machines.remove(name).unwrap_or_default());
        }
        for name in &names.empty {
            let settings = self.pools.merge(name, &*self.provider, &self.fleet);
            overview.add_pool(name, &settings, &Usage::default(), BTreeSet::new());
        }
        let unseen = self.fleet.machines().filter_map(|machine| Some((machine, self.unseen_record(machine)?)));
        overview.machines.extend(unseen.map(|(machine, record)| MachineOverview {
            name: machine.meta.name.to_string(),
            record: record.to_json(),
        }));
        Some(overview)
    }

    /// The record of a machine that is held or asked about, if it has no Node to carry a copy.
    pub(super) fn unseen_record<'a>(&self, machine: &'a Machine) -> Option<&'a Record> {
        let record = machine.record.record().filter(|it| !matches!(it.state, State::Idle | State::LetGo { .. }))?;
        self.fleet.node_of(machine).is_none().then_some(record)
    }

    /// For each pool, its machines whose Nodes' labels do not name it: by their stem, unless another pool has that too.
    fn unlabelled_machines(&self, overview: &Overview) -> HashMap<Arc<str>, BTreeSet<String>> {
        let unlabelled = || {
            self.fleet.machines().filter_map(|machine| {
                let (labels, pool) = (&self.fleet.node_of(machine)?.meta.labels, self.pool_of(machine));
                (overview.pool_by_label(|key| labels.get(key)) != Some(&pool)).then_some((&*machine.meta.name, pool))
            })
        };
        let mut pool_of_stem = HashMap::new();
        for (machine, pool) in unlabelled() {
            pool_of_stem.entry(stem(machine)).or_insert_with(|| Some(pool.clone())).take_if(|first| *first != pool);
        }
        let mut by_pool = HashMap::<_, BTreeSet<String>>::new();
        for (stem, pool) in pool_of_stem.iter().filter_map(|(stem, pool)| Some((stem, pool.clone()?))) {
            by_pool.entry(pool).or_default().insert((*stem).into());
        }
        if pool_of_stem.values().any(Option::is_none) {
            for (machine, pool) in unlabelled().filter(|(machine, _)| pool_of_stem.get(stem(machine)) == Some(&None)) {
                by_pool.entry(pool).or_default().insert(machine.into());
            }
        }
        by_pool
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        hold::DrainMode,
        installation::Kind,
        model::{Deployment, Node},
        provider::fixture::{NAMESPACE, Object, installation, minute},
    };

    const POOL: &str = "cluster.x-k8s.io/deployment-name";

    #[test]
    fn a_pool_without_machines_has_the_controllers_own_default_drain_too() {
        let installation = installation(Kind::ClusterApi);
        let mut index = Index::new(NAMESPACE, installation.provider().unwrap().into(), Some(DrainMode::Force));
        index.nodes = NodeWatch::Up;
        let asleep = Deployment { pool: "asleep".into(), ..Deployment::default() };
        index.fleet.deployments.insert("asleep".into(), asleep);

        let overview = index.overview(installation.blank_overview()).unwrap();

        let settings = overview.settings_of(&overview.pools[0]);
        assert_eq!(settings.iter().find(|setting| setting.key == "drain").unwrap().value, "force");
    }

    #[test]
    fn machines_of_two_pools_are_told_apart_even_if_their_names_start_alike() {
        let installation = installation(Kind::ClusterApi);
        let mut index = Index::new(NAMESPACE, installation.provider().unwrap().into(), None);
        let node =
            |name: &str| Node::parse(&Object::new(name).annotation("cluster.x-k8s.io/machine", name).text()).unwrap();
        let all = [("web-5d8f-aaa", "web"), ("web-5d8f-bbb", "web"), ("worker-1", "db"), ("worker-2", "gpu")];
        for (name, pool) in all {
            let machine =
                index.read_machine(&Object::new(name).label(POOL, pool).with("status.nodeRef.name", name).text());
            index.fleet.put_machine(name, machine, minute(0));
            index.fleet.put_node(node(name));
        }
        assert_eq!(index.overview(installation.blank_overview()), None);
        index.nodes = NodeWatch::Up;

        let overview = index.overview(installation.blank_overview()).unwrap();

        let pool = |name| Overview::pool_of_node(&node(name).meta, &[&overview]).map(str::to_owned);
        assert_eq!(all.map(|(name, _)| pool(name).unwrap()), all.map(|(_, pool)| pool));
        assert_eq!([pool("web-5d8f-new"), pool("worker-3")], [Some("web".into()), None]);
        assert_eq!(overview.pools.iter().map(|pool| pool.machines.len()).sum::<usize>(), 3);
    }
}
