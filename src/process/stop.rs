//! What ends the process: a signal, or a task that has failed.

use std::convert::Infallible;

use anyhow::anyhow;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// The tasks never return, so one that ends has panicked. Going on without it would be worse than a restart.
pub async fn first_failure(tasks: &mut JoinSet<Infallible>) -> anyhow::Error {
    match tasks.join_next().await {
        Some(Err(error)) => anyhow!("a task of the controller failed: {error}"),
        None => std::future::pending().await,
    }
}
