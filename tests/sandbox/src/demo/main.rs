//! The program behind `cargo demo`.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    sandbox::demo::run().await
}
