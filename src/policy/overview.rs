//! What a controller tells the cluster with the Nodes about things that are not there: each pool's settings and slots,
//! which Nodes are its own, and the machines that have none. It travels with the heartbeat.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::status::in_force;
use crate::{
    base::Resources,
    hold::{Settings, Source, Trigger, Usage},
};

/// An object's annotations may have 256 KiB together.
const ROOM_FOR_POOLS: usize = 160 << 10;
const ROOM_FOR_MACHINES: usize = 64 << 10;
const DEFAULT: &str = "default";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overview {
    /// Each setting with the value that it has where a pool says nothing else.
    pub defaults: Vec<(String, String)>,
    pub pools: Vec<PoolOverview>,
    /// The Node labels that name a pool. The first that a Node has counts.
    pub pool_labels: Vec<String>,
    /// The pool of a Node that has none of them, where every Node is in one.
    pub unlabelled: Option<String>,
    /// The machines that have a record and no Node to show it.
    pub machines: Vec<MachineOverview>,
    /// What the first few policies say in vain.
    pub problems: Vec<String>,
    /// When a node that is not ready counts as failed, if `failedAfter` does not always decide that.
    pub failure_rule: Option<String>,
    /// How many did not fit.
    pub pools_omitted: usize,
    pub machines_omitted: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolOverview {
    pub name: String,
    pub holds: u32,
    /// The value and the source of each setting that is not among the defaults.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    settings: BTreeMap<String, (String, String)>,
    /// How much is taken of each setting that is a limit, in thousandths.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    used: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    /// Where no label tells: the names of its machines, or the [`stem`] that they share.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub machines: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineOverview {
    pub name: String,
    /// The text of its record.
    pub record: String,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct InForce<'a> {
    pub key: &'a str,
    pub value: &'a str,
    pub source: &'a str,
    /// If it limits the pool's holds: how much of it is taken, and how much is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free: Option<String>,
}

/// A machine's name without the random end that its set gave it. No name ends as a stem does.
pub fn stem(machine: &str) -> &str {
    machine.rfind('-').map_or(machine, |dash| &machine[..=dash])
}

const COUNTS: [&str; 3] = ["autoPreserveMax", "cordonedMax", "maxReplacements"];

impl Overview {
    pub fn new(pool_labels: Vec<String>, unlabelled: Option<String>) -> Self {
        let defaults = in_force(&Settings::default()).into_iter().map(|(key, value, _)| (key, value)).collect();
        Self { defaults, pool_labels, unlabelled, ..Self::default() }
    }

    pub fn add_pool(&mut self, name: &str, settings: &Settings, usage: &Usage, machines: BTreeSet<String>) {
        let is_usual = |(key, value, source): &(String, String, Option<&Source>)| {
            source.is_none() && self.defaults.iter().any(|default| (&default.0, &default.1) == (key, value))
        };
        let rows = in_force(settings).into_iter().filter(|row| !is_usual(row));
        let rows = rows.map(|(key, value, source)| (key, (value, source.map_or(DEFAULT.into(), Source::to_string))));
        let counts = [usage.count(Trigger::Automatic), usage.count(Trigger::Cordon), usage.detached()];
        let counts = COUNTS.into_iter().zip(counts).map(|(key, count)| (key.to_owned(), u64::from(count) * 1000));
        let total = usage.total();
        let budget = settings.budget.keys().map(|name| (format!("budget.{name}"), total.get(name)));
        self.pools.push(PoolOverview {
            name: name.into(),
            holds: usage.holds(),
            settings: rows.collect(),
            used: counts.chain(budget).filter(|(_, amount)| *amount > 0).collect(),
            problems: settings.problems.iter().take(4).cloned().chain(settings.cut_timeout()).collect(),
            machines,
        });
    }

    /// Cut to fit into an annotation. Pools with holds are the last to go.
    pub fn into_text(mut self) -> String {
        self.pools.sort_by(|one, other| (one.holds == 0, &one.name).cmp(&(other.holds == 0, &other.name)));
        self.pools_omitted = keep_within(&mut self.pools, ROOM_FOR_POOLS);
        self.machines_omitted = keep_within(&mut self.machines, ROOM_FOR_MACHINES);
        serde_json::to_string(&self).unwrap_or_default()
    }

    pub fn settings_of<'a>(&'a self, pool: &'a PoolOverview) -> Vec<InForce<'a>> {
        let usual = self.defaults.iter().map(|(key, value)| match pool.settings.get(key) {
            Some((value, source)) => (key, value, source.as_str()),
            None => (key, value, DEFAULT),
        });
        let further = pool.settings.iter().filter(|(key, _)| self.defaults.iter().all(|(usual, _)| usual != *key));
        let all = usual.chain(further.map(|(key, (value, source))| (key, value, source.as_str())));
        all.map(|(key, value, source)| {
            let is_limit = COUNTS.contains(&key.as_str()) || key.starts_with("budget.");
            let limit = Resources::parse_quantity(value).filter(|_| is_limit);
            let used = pool.used.get(key).copied().unwrap_or(0);
            let free = limit.map(|limit| Resources::format_quantity(limit.saturating_sub(used)));
            InForce { key, value, source, used: limit.map(|_| Resources::format_quantity(used)), free }
        })
        .collect()
    }

    /// The pool that a Node's labels name.
    pub fn pool_by_label<'a>(&'a self, label: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
        self.pool_labels.iter().find_map(|key| label(key)).or(self.unlabelled.as_deref())
    }

    /// The pool of a machine whose Node's labels do not name it.
    pub fn pool_by_machine(&self, machine: &str) -> Option<&str> {
        let find = |name: &str| self.pools.iter().find(|pool| pool.machines.contains(name));
        find(machine).or_else(|| find(stem(machine))).map(|pool| pool.name.as_str())
    }
}

/// Drops what does not fit into so many bytes, and says how many that were.
fn keep_within<T: Serialize>(all: &mut Vec<T>, mut room: usize) -> usize {
    let before = all.len();
    all.retain(|one| {
        let left = serde_json::to_string(one).ok().and_then(|text| room.checked_sub(text.len() + 1));
        room = left.unwrap_or(room);
        left.is_some()
    });
    before - all.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Length,
        hold::{Layer, Rank, Values},
    };

    fn settings() -> Settings {
        let budget = Resources([("memory".to_owned(), 1000 << 36)].into_iter().collect());
        let values = Values { timeout: Some(Length::hours(12)), budget, ..Values::default() };
        let source = Source { rank: Rank::PoolPolicy, created: None, name: "gpu".into() };
        Settings::merge(&[Layer { source, position: None, values, problems: Vec::new() }])
    }

    fn read_back(overview: Overview) -> Overview {
        serde_json::from_str(&overview.into_text()).unwrap()
    }

    #[test]
    fn every_setting_comes_back_with_its_source_although_only_some_are_sent() {
        let (mut overview, settings) = (Overview::new(Vec::new(), None), settings());
        overview.add_pool("gpu", &settings, &Usage::default(), BTreeSet::new());
        let overview = read_back(overview);

        let shown = overview.settings_of(&overview.pools[0]);
        let said: Vec<_> = shown.iter().map(|it| format!("{} {} {}", it.key, it.value, it.source)).collect();
        let row = |(key, value, source): (_, _, Option<&Source>)| {
            format!("{key} {value} {}", source.map_or(DEFAULT.into(), Source::to_string))
        };
        assert_eq!(said, in_force(&settings).into_iter().map(row).collect::<Vec<_>>());
        assert_eq!(shown.iter().filter_map(|it| it.free.as_deref()).collect::<Vec<_>>(), ["1", "0", "4", "64Gi"]);
        assert_eq!(overview.pools[0].settings.len(), 4);
    }

    #[test]
    fn what_does_not_fit_into_an_annotation_is_counted_and_pools_with_holds_stay() {
        let (mut overview, settings) = (Overview::new(Vec::new(), None), settings());
        for number in 0..5000 {
            overview.add_pool(&format!("pool-{number:04}"), &settings, &Usage::default(), BTreeSet::new());
            overview.machines.push(MachineOverview { record: "\"".repeat(500), ..MachineOverview::default() });
        }
        overview.pools[4999].holds = 1;
        assert!(overview.clone().into_text().len() < 230 << 10);

        let overview = read_back(overview);
        assert_eq!(overview.pools[0].name, "pool-4999");
        assert!(overview.pools.len() > 500 && overview.machines.len() > 50);
        assert_eq!(overview.pools.len() + overview.pools_omitted, 5000);
        assert_eq!(overview.machines.len() + overview.machines_omitted, 5000);
    }
}
