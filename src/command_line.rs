//! The command line of `machine-preserver`.

use std::{
    io::{ErrorKind, Write},
    process::ExitCode,
};

use clap::Parser;

use crate::{capture::collector, extension, install, process, telemetry::LogOptions};

/// Holds failed or suspicious machines for debugging while their pool keeps working.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: LogOptions,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the controller
    Run(process::RunOptions),
    /// Print the CRDs, the guard and the namespace for case files, as YAML
    Manifests {
        #[command(flatten)]
        options: install::Options,
        /// Print one guard for a whole Gardener seed, and with --rbac the extension's roles. NS is the extension's
        #[arg(long)]
        shared: bool,
    },
    /// Run the Gardener extension, which gives each shoot that asks for it a controller
    Extension(extension::Options),
    /// End every hold and remove every mark, before uninstalling
    Cleanup(process::CleanupOptions),
    /// Run the collector, which keeps a node's evidence. Its DaemonSet does this
    #[expect(clippy::doc_markdown, reason = "this is the text of --help")]
    Collector(collector::Options),
    #[command(hide = true)]
    OnHost(collector::OnHost),
}

// The work is waiting on API servers, and one thread keeps memory low.
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.log.install();
    let output = match cli.command {
        Command::Run(options) => process::run(options).await.map(|()| String::new()),
        Command::Manifests { options, shared: false } => install::manifests(&options),
        Command::Manifests { options, shared: true } => extension::shared_manifests(&options),
        Command::Extension(options) => Box::pin(extension::run(options)).await.map(|()| String::new()),
        Command::Cleanup(options) => process::cleanup(options).await.map(|summary| summary + "\n"),
        Command::Collector(options) => match process::stop_signal() {
            Ok(stop) => collector::run(options, stop).await.map(|()| String::new()),
            Err(error) => Err(error),
        },
        Command::OnHost(command) => Err(collector::run_on_host(&command)),
    };
    let printed = output.and_then(|text| match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    });
    printed.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
