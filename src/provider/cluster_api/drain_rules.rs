//! Cluster API's `MachineDrainRule`s, which spare pods from its drain and so from ours.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use crate::{
    api::{Clusters, Error, Meta, Pairs, Resource},
    hold::MarkKey,
    model::{DrainRules, Machine, Treatment},
};

type Labels = BTreeMap<String, String>;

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
    #[serde(rename = "order")]
    turn: i32,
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

/// Reads the rules for one machine, if the cluster has their `kind`. The first by name that selects a pod counts.
pub async fn read(
    clusters: &Clusters,
    kind: Option<Resource>,
    cluster: Resource,
    machine: &Machine,
) -> Result<DrainRules, Error> {
    let (mut rules, mut cluster_labels, mut namespaces) = (Vec::new(), Labels::new(), HashMap::new());
    if let Some(kind) = kind {
        clusters.control.list(&kind, |text| rules.extend(serde_json::from_str(text).map(|it: Rule| it.spec))).await?;
    }
    if !rules.is_empty() {
        let keep = |text: &str| cluster_labels.extend(Meta::of(text).iter().flat_map(|it| labels(&it.labels)));
        clusters.control.list(&cluster, keep).await?;
        let keep = |text: &str| namespaces.extend(Meta::of(text).map(|it| (it.name.to_string(), labels(&it.labels))));
        clusters.target.list(&Resource::NAMESPACES, keep).await?;
    }
    // A detached machine is selected by the labels that it had.
    let mut own = labels(&machine.meta.labels);
    for (mark, change) in machine.record.record().iter().flat_map(|record| record.changed.machine.iter()) {
        if let (MarkKey::Label(key), Some(value)) = (mark, &change.from) {
            own.insert(key.clone(), value.clone());
        }
    }
    rules.retain(|rule| selects(&rule.machines, &own, &cluster_labels));
    Ok(Box::new(move |pod| {
        let (own, namespace) = (labels(&pod.meta.labels), namespaces.get(&pod.namespace).cloned().unwrap_or_default());
        rules.iter().find(|rule| selects(&rule.pods, &own, &namespace)).map_or(Treatment::USUAL, |rule| {
            Treatment::sparing(&rule.drain.behavior).unwrap_or(Treatment::Evict { turn: rule.drain.turn })
        })
    }))
}
