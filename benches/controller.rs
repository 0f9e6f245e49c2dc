//! The benchmark. It starts from this package so that cargo builds the controller with it.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    sandbox::bench::run(env!("CARGO_BIN_EXE_machine-preserver")).await
}
