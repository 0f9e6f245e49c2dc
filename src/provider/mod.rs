//! One folder for each pool manager: its objects become facts, and it says which marks and guards steer it.

mod autoscaler;
mod cluster_api;
mod gardener;
mod interface;
mod karpenter;
mod node_signs;
mod nodes;
mod registry;
mod sets;

#[cfg(test)]
pub mod fixture;

pub use self::{
    gardener::{FORCE_DELETION, MACHINES, is_being_restored, shoot_lifecycle},
    interface::{NEWCOMER, NO_POOL, Provider, Related, ZONE_LABEL},
    node_signs::{forgotten_marks, is_spot, pool_of_node},
    registry::all_providers,
};
