//! The controller's process: start-up, leadership, the self-test and `cleanup`.

mod cleanup;
mod cleanup_plan;
mod connect;
mod election;
mod heartbeat;
mod leader;
mod options;
mod replica;
mod run;
mod self_test;
mod stop;
mod subject;

pub use self::{
    cleanup::{CleanupOptions, cleanup},
    election::{Candidate, Leadership},
    options::Serving,
    run::{RunOptions, run},
    stop::stop_signal,
};
