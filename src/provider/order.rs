//! What a set says of how it shrinks, which the public [`Set`] has no room for.

use std::cmp::Ordering;

use serde::Deserialize;

use super::{Machine, Set};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shrinking {
    pub order: Order,
    /// Whether its controller has acted on its present spec, and so has already tried to remove any surplus.
    pub has_acted: bool,
}

/// Which of two equally healthy machines a Cluster API set removes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum Order {
    Oldest,
    Newest,
    /// Despite its name, by name.
    #[default]
    #[serde(other)]
    Random,
}

impl Order {
    pub fn compare(self, one: &Machine, other: &Machine) -> Ordering {
        match self {
            Self::Oldest => one.meta.created.cmp(&other.meta.created),
            Self::Newest => other.meta.created.cmp(&one.meta.created),
            Self::Random => Ordering::Equal,
        }
    }
}

impl Shrinking {
    /// Reads a set, and this beside it.
    pub fn with_set(text: &str) -> serde_json::Result<(Set, Self)> {
        Ok((Set::parse(text)?, Self::of(&serde_json::from_str(text)?)))
    }

    fn of(set: &serde_json::Value) -> Self {
        let (spec, status) = (&set["spec"], &set["status"]);
        let order =
            [&spec["deletion"]["order"], &spec["deletePolicy"]].into_iter().find_map(|it| Order::deserialize(it).ok());
        // After a refused DELETE, Cluster API moves on only the generations of its conditions.
        let conditions = [&status["conditions"], &status["v1beta2"]["conditions"]];
        let observers = conditions.into_iter().filter_map(serde_json::Value::as_array).flatten().chain([status]);
        let observed = observers.filter_map(|observer| observer["observedGeneration"].as_i64()).max();
        Self { order: order.unwrap_or_default(), has_acted: observed >= set["metadata"]["generation"].as_i64() }
    }
}
