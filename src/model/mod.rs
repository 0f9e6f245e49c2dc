//! The objects that the controller knows, cut down to the fields that it uses and that all pool managers share.

mod annotations;
mod cluster;
pub mod cordon;
mod fleet;
mod machine;
mod node;
mod set;
mod writers;

pub use self::{
    cluster::{ClusterPlan, PoolSize},
    fleet::Fleet,
    machine::Machine,
    node::{Node, Taint},
    set::{DeletePolicy, Deployment, Set, Template},
    writers::Writers,
};
