//! All I/O on machines. The watches feed the index, the index feeds the queue, and a worker visits each key until its
//! machine is as it should be. Drains and the policies' statuses have tasks of their own.

mod brake;
mod clusters;
mod drain;
mod policy_status;
mod queue;
mod shared_index;
mod visit;
mod watches;
mod workers;

pub use self::{
    clusters::Clusters,
    drain::Drains,
    policy_status::PolicyStatuses,
    queue::Queue,
    shared_index::SharedIndex,
    visit::{Visit, Visitor},
    watches::Watches,
    workers::Workers,
};
