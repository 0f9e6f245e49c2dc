//! The overview that the heartbeat carries to the cluster with the Nodes.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{cache::Cache, pools::Pools};
use crate::{
    hold::{Record, State, Usage},
    model::Machine,
    policy::{MachineOverview, Overview, stem, without_effect},
    provider::NO_POOL,
};

const MOST_PROBLEMS: usize = 20;

pub fn overview(cache: &Cache, pools: &mut Pools) -> Overview {
    let provider = cache.provider();
    let mut overview = Overview::new(provider.pool_labels(), provider.machines().is_none().then(|| NO_POOL.into()));
    let (names, mut machines) = (pools.names(cache), unlabelled_machines(cache, &overview));
    for pool in names.with_machines.iter().filter_map(|name| pools.view(name, cache)) {
        overview.add_pool(&pool.name, &pool.settings, pool.usage, machines.remove(&pool.name).unwrap_or_default());
    }
    for name in &names.empty {
        overview.add_pool(name, &cache.settings(name), &Usage::default(), BTreeSet::new());
    }
    let exists = |name: &str| names.with_machines.iter().chain(&names.empty).any(|pool| **pool == *name);
    let in_vain = cache.policies().values().flat_map(|policy| {
        let all = without_effect(policy, exists, provider.ignored_setting());
        all.into_iter().map(|what| format!("{}: {what}", policy.layer.source))
    });
    overview.problems = in_vain.collect::<BTreeSet<_>>().into_iter().take(MOST_PROBLEMS).collect();
    overview.failure_rule = provider.own_failure_rule().map(Into::into);
    overview.machines.extend(cache.fleet().machines().filter_map(|machine| {
        Some(MachineOverview { record: unseen_record(cache, machine)?.to_json(), name: machine.meta.name.to_string() })
    }));
    overview.machines.sort_by(|one, other| one.name.cmp(&other.name));
    overview
}

/// The record of a machine that is held or asked about, if it has no Node to carry a copy.
pub fn unseen_record<'a>(cache: &Cache, machine: &'a Machine) -> Option<&'a Record> {
    let record = machine.record.record().filter(|it| !matches!(it.state, State::Idle | State::LetGo { .. }))?;
    cache.fleet().node_of(machine).is_none().then_some(record)
}

/// For each pool, its machines whose Nodes' labels do not name it: by their stem, unless another pool has that too.
fn unlabelled_machines(cache: &Cache, overview: &Overview) -> HashMap<Arc<str>, BTreeSet<String>> {
    let unlabelled = || {
        cache.fleet().machines().filter_map(|machine| {
            let (labels, pool) = (&cache.fleet().node_of(machine)?.meta.labels, cache.pool_of(machine));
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
