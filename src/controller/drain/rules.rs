//! Cluster API's `MachineDrainRule`s, which spare pods from its drain and so from ours.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use super::treatment::Pod;
use crate::{
    api::{Error, Meta, Pairs, Resource},
    controller::Clusters,
    hold::MarkKey,
    model::Machine,
    provider::RuleSources,
};

type Labels = BTreeMap<String, String>;

/// The rules for one machine, in order of name, which is the order in which they are tried.
#[derive(Default)]
pub(super) struct DrainRules {
    rules: Vec<Spec>,
    namespaces: HashMap<String, Labels>,
}

#[derive(Deserialize)]
struct Rule {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    drain: Drain,
    #[serde(default)]
    machines: Vec<Term>,
    #[serde(default)]
    pods: Vec<Term>,
}

#[derive(Deserialize)]
struct Drain {
    behavior: String,
    #[serde(default)]
    order: i32,
}

/// What a rule, or a pod's own label, asks of a drain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Behavior {
    Drain { order: i32 },
    Skip,
    WaitCompleted,
}

impl Behavior {
    /// Cluster API takes these in any case, and with or without the hyphen. Any other value says nothing.
    pub fn of_label(value: &str) -> Option<Self> {
        match value.replace('-', "").to_ascii_lowercase().as_str() {
            "skip" => Some(Self::Skip),
            "waitcompleted" => Some(Self::WaitCompleted),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
struct Term {
    selector: Option<LabelSelector>,
    /// Selects the Cluster of a machine, or the namespace of a pod.
    #[serde(rename = "clusterSelector", alias = "namespaceSelector")]
    outer: Option<LabelSelector>,
}

/// Without terms everything is selected, and otherwise what any of them selects.
fn selects(terms: &[Term], own: &Labels, outer: &Labels) -> bool {
    let matches = |selector: &Option<LabelSelector>, labels| {
        selector.clone().is_none_or(|it| Selector::try_from(it).is_ok_and(|it| it.matches(labels)))
    };
    terms.is_empty() || terms.iter().any(|term| matches(&term.selector, own) && matches(&term.outer, outer))
}

fn labels(pairs: &Pairs) -> Labels {
    pairs.iter().map(|(key, value)| (key.into(), value.into())).collect()
}

impl DrainRules {
    pub async fn read(clusters: &Clusters, sources: &RuleSources, machine: &Machine) -> Result<Self, Error> {
        let mut rules = Vec::new();
        clusters.control.list(&sources.rules, |text| rules.extend(serde_json::from_str::<Rule>(text))).await?;
        if rules.is_empty() {
            return Ok(Self::default());
        }
        let mut cluster = Labels::new();
        clusters
            .control
            .list(&sources.cluster, |text| cluster.extend(Meta::of(text).iter().flat_map(|it| labels(&it.labels))))
            .await?;
        // A detached machine is selected by the labels that it had.
        let mut own = labels(&machine.meta.labels);
        for (mark, change) in machine.record.record().iter().flat_map(|record| record.changed.machine.iter()) {
            if let (MarkKey::Label(key), Some(value)) = (mark, &change.from) {
                own.insert(key.clone(), value.clone());
            }
        }
        let rules =
            rules.into_iter().map(|rule| rule.spec).filter(|it| selects(&it.machines, &own, &cluster)).collect();
        let mut namespaces = HashMap::new();
        let keep = |text: &str| namespaces.extend(Meta::of(text).map(|it| (it.name.to_string(), labels(&it.labels))));
        clusters.target.list(&Resource::NAMESPACES, keep).await?;
        Ok(Self { rules, namespaces })
    }

    /// What the first rule for this pod says.
    pub fn behavior_for(&self, pod: &Pod) -> Behavior {
        let (own, unknown) = (labels(&pod.meta.labels), Labels::new());
        let namespace = self.namespaces.get(&pod.namespace).unwrap_or(&unknown);
        let drain = self.rules.iter().find(|rule| selects(&rule.pods, &own, namespace)).map(|rule| &rule.drain);
        let spared = drain.and_then(|drain| Behavior::of_label(&drain.behavior));
        spared.unwrap_or(Behavior::Drain { order: drain.map_or(0, |drain| drain.order) })
    }
}
