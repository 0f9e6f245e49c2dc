//! The objects that the controller knows, cut down to the fields that it uses and that all pool managers share.

mod annotations;
mod cluster;
mod cordon;
mod fleet;
mod machine;
mod node;
mod pod;
mod set;
mod volume;
mod writers;

pub use self::{
    cluster::{ClusterState, PoolSize},
    fleet::Fleet,
    machine::Machine,
    node::{Capacity, Node, Taint, larger},
    pod::{DrainRules, Pod, Treatment},
    set::{DeletePolicy, Deployment, Set},
    volume::{Storage, Volume},
    writers::Writers,
};
