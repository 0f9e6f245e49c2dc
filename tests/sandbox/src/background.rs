//! The runtime on which the sandbox does its own work.
//!
//! Each `#[tokio::test]` has a runtime that ends with the test and stalls while the test blocks. Connections and
//! simulators must do neither, so they live here.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("sandbox").enable_all().build().expect("a runtime")
});

/// A background task that ends when it is dropped.
pub(crate) struct Task<T = ()>(JoinHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(RUNTIME.spawn(work))
    }

    pub async fn join(mut self) -> T {
        (&mut self.0).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
