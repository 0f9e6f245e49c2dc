//! One folder for each pool manager: its objects become facts, and it says which marks and guards steer it.

mod autoscaler;
mod cluster_api;
mod complaint;
mod gardener;
mod interface;
mod karpenter;
mod keep_marks;
mod nodes;
mod registry;
mod related;
mod sets;

#[cfg(test)]
pub mod fixture;

pub use self::{
    complaint::complaint,
    gardener::{MACHINES, shoot_lifecycle},
    interface::{NEWCOMER, Provider, RuleSources},
    keep_marks::forgotten_marks,
    related::Related,
};
