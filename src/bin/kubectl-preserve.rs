//! The kubectl plugin.

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    machine_preserver::run_plugin().await
}
