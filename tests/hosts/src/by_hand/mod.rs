//! `cargo cluster`: a cluster to try things on by hand.

mod benchmark;

use anyhow::Result;
use clap::Parser;

use crate::{Cluster, NAMESPACE, SHELL_IMAGE};

/// Starts a cluster with real kubelets, installs the chart, and leaves it running until Ctrl-C. It needs root.
#[derive(Parser)]
#[command(name = "cargo cluster", bin_name = "cargo cluster")]
struct Arguments {
    /// How many nodes there are.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=20))]
    workers: u8,
    /// Leave the chart out. The nodes have its image all the same.
    #[arg(long)]
    no_install: bool,
    /// Measure the time from a failure until the files of 110 pods are kept, and stop.
    #[arg(long, conflicts_with_all = ["workers", "no_install"])]
    bench: bool,
}

/// Reads the command line, and runs a cluster until Ctrl-C.
pub async fn run_by_hand() -> Result<()> {
    let arguments = Arguments::parse();
    if arguments.bench {
        return benchmark::run().await;
    }
    let cluster = Cluster::start(arguments.workers).await?;
    if !arguments.no_install {
        cluster.tools.install_chart(&[])?;
        println!("machine-preserver runs in the namespace {NAMESPACE}.");
    }
    println!("The cluster stays up until Ctrl-C. Its logs are in {}/shared/logs.", cluster.directory().display());
    println!("For a shell on a host:\n");
    for worker in cluster.workers() {
        println!("  {}    # {}", worker.enter_command(), worker.name());
    }
    println!("\nFor kubectl:\n\n  export KUBECONFIG={}", cluster.kubeconfig().display());
    println!("  kubectl debug node/worker-1 -it --image={SHELL_IMAGE} -- sh");
    Ok(tokio::signal::ctrl_c().await?)
}
