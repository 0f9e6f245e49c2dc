//! The program behind `cargo cluster`.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    hosts::run_by_hand().await
}
