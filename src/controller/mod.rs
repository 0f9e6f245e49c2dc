//! All I/O on machines. The watches feed the index, the index feeds the queue, and a worker visits each key until its
//! machine is as it should be. Jobs and the policies' statuses have tasks of their own.

mod brake;
mod jobs;
mod policy_status;
mod queue;
mod shared_index;
mod visit;
mod watches;
mod workers;

pub use self::{
    jobs::{Homes, Jobs},
    policy_status::PolicyStatuses,
    queue::Queue,
    shared_index::SharedIndex,
    visit::{Visit, Visitor},
    watches::Watches,
    workers::Workers,
};
