//! The order in which a Cluster API set removes equally healthy machines.

use std::cmp::Ordering;

use serde::Deserialize;

use super::Machine;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Order {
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
