//! All I/O on machines. The watches feed the index, the index feeds the queue, and a worker visits each key until its
//! machine is as it should be. Drains and the policies' statuses have tasks of their own.

mod brake;
mod drain;
mod policy_status;
mod queue;
mod shared_index;
pub mod visit;
mod watches;
mod workers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::{
    drain::Drains, policy_status::PolicyStatuses, queue::Queue, shared_index::SharedIndex, watches::Watches,
    workers::Workers,
};
use crate::{api::Api, installation::Side};

#[derive(Clone)]
pub struct Clusters {
    pub control: Api,
    pub target: Api,
}

impl Clusters {
    pub fn api(&self, side: Side) -> &Api {
        match side {
            Side::Control => &self.control,
            Side::Target => &self.target,
        }
    }

    pub fn map(&self, change: impl Fn(&Api, Side) -> Api) -> Self {
        Self { control: change(&self.control, Side::Control), target: change(&self.target, Side::Target) }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
