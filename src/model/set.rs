//! The sets and deployments that own machines.

use std::sync::Arc;

use serde::Deserialize;

use crate::api::{Meta, Pairs};

/// A `MachineSet`, which has the same shape in Gardener and in Cluster API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Set {
    pub meta: Meta,
    pub replicas: usize,
    pub selector: Pairs,
    /// The number of the rollout that made it.
    pub revision: u64,
    /// The requests in its template.
    pub template: Pairs,
    pub delete_policy: DeletePolicy,
    /// Whether its controller has acted on its present spec, and so has already tried to remove any surplus.
    pub has_acted: bool,
}

impl Set {
    pub const KIND: &str = "MachineSet";

    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let whole: serde_json::Value = serde_json::from_str(text)?;
        let (mut meta, spec, status) = (Meta::deserialize(&whole["metadata"])?, &whole["spec"], &whole["status"]);
        let policies = [&spec["deletion"]["order"], &spec["deletePolicy"]];
        // After a refused DELETE, Cluster API moves on only the generations of its conditions.
        let conditions = [&status["conditions"], &status["v1beta2"]["conditions"]];
        let observers = conditions.into_iter().filter_map(serde_json::Value::as_array).flatten().chain([status]);
        let observed = observers.filter_map(|observer| observer["observedGeneration"].as_i64()).max();
        let annotations = std::mem::take(&mut meta.annotations);
        let revision = annotations.iter().find(|(key, _)| key.ends_with(".io/revision"));
        Ok(Self {
            meta,
            replicas: Option::deserialize(&spec["replicas"])?.unwrap_or(0),
            selector: Pairs::deserialize(&spec["selector"]["matchLabels"])?,
            revision: revision.and_then(|(_, number)| number.parse().ok()).unwrap_or(0),
            template: Pairs::deserialize(&spec["template"]["metadata"]["annotations"])?.requests(),
            delete_policy: policies.into_iter().find_map(|it| DeletePolicy::deserialize(it).ok()).unwrap_or_default(),
            has_acted: observed >= whole["metadata"]["generation"].as_i64(),
        })
    }

    pub fn deployment(&self) -> Option<&str> {
        self.meta.controller(Deployment::KIND)
    }
}

/// A `MachineDeployment`: a pool, or one zone of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deployment {
    pub meta: Meta,
    pub pool: Arc<str>,
    /// The settings that it carries, by name, as they are written.
    pub settings: Vec<(&'static str, String)>,
}

impl Deployment {
    pub const KIND: &str = "MachineDeployment";

    pub fn new(mut meta: Meta, pool: Option<&str>, settings: Vec<(&'static str, String)>) -> Self {
        meta.annotations = Pairs::default();
        Self { pool: pool.unwrap_or(&meta.name).into(), meta, settings }
    }
}

/// Which of its equally healthy machines a Cluster API set removes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum DeletePolicy {
    Oldest,
    Newest,
    /// Despite its name, this sorts by the machines' names.
    #[default]
    #[serde(other)]
    Random,
}
