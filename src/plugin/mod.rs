//! `kubectl preserve`. It writes requests and reads records, as anybody could with `kubectl annotate`, and waits for
//! the controller's answer. It decides nothing about a hold itself.

mod change;
mod clock;
mod complete;
mod describe;
mod doctor;
mod extend;
mod followed;
mod history;
mod hold;
mod list;
mod release;
mod scope;
mod status;
mod terminal;

use std::{path::PathBuf, process::ExitCode, sync::OnceLock};

use clap::Parser;

pub use self::clock::Clock;
use self::{scope::Scope, terminal::Terminal};
use crate::installation::{Place, dns_label};

const EXAMPLES: &str = "\
Examples:
  kubectl preserve hold node-7 --for 3d --reason 'disk hangs'
  kubectl preserve list
  kubectl preserve release node-7
  kubectl preserve history node-7";

/// Hold a failed or suspicious node for debugging, while its pool keeps working.
#[derive(Parser)]
#[command(name = "kubectl-preserve", bin_name = "kubectl preserve", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Hold nodes, now or when they fail
    Hold(hold::Options),
    /// List the nodes that are held or asked about
    #[command(visible_alias = "ls")]
    List(list::Options),
    /// Show a hold, its timeline, and what will happen at its end
    Describe(describe::Options),
    /// Move the deadline of a hold further out
    Extend(extend::Options),
    /// End holds, and take back requests
    Release(release::Options),
    /// List and show case files, also of nodes that are gone
    History(history::Options),
    /// Check the controller, the guard and your permissions, and look for forgotten marks
    Doctor,
    /// Print the script through which kubectl completes this plugin's arguments
    #[command(after_help = complete::EXAMPLES)]
    Completion,
}

/// Where to look.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
struct Cluster {
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// Work on Machines in place of Nodes. The kubeconfig must lead to the cluster that has them
    #[arg(long, global = true)]
    machine: bool,
    /// The namespace of the Machines [default: that of the context]
    #[arg(long, short, global = true, value_name = "NS", value_parser = dns_label)]
    namespace: Option<String>,
    #[command(flatten)]
    cases: Place,
}

/// What every command works with.
struct Session {
    scope: Scope,
    case_namespace: String,
    clock: Clock,
    terminal: Terminal,
    /// The objects that the command has changed, if they are so many that they share a watch.
    followed: OnceLock<followed::Followed>,
}

/// Runs the plugin with the arguments of this process.
pub async fn main() -> ExitCode {
    let terminal = Terminal::new();
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    if words.next().as_deref() == Some(complete::COMMAND) {
        terminal.raw(&complete::answer(words.collect()).await);
        return terminal.exit_code();
    }
    let Cli { command, cluster } = Cli::parse();
    if matches!(command, Command::Completion) {
        terminal.raw(&complete::script());
        return terminal.exit_code();
    }
    let scope = match Scope::connect(&cluster).await {
        Ok(scope) => scope,
        Err(error) => {
            terminal.fail(&error);
            return terminal.exit_code();
        }
    };
    let session = Session {
        scope,
        case_namespace: cluster.cases.case_namespace,
        clock: Clock::local(),
        terminal,
        followed: OnceLock::new(),
    };
    let outcome = match command {
        Command::Hold(options) => hold::run(&session, &options).await,
        Command::List(options) => list::run(&session, &options).await,
        Command::Describe(options) => describe::run(&session, &options).await,
        Command::Extend(options) => extend::run(&session, &options).await,
        Command::Release(options) => release::run(&session, &options).await,
        Command::History(options) => history::run(&session, &options).await,
        Command::Doctor => doctor::run(&session).await,
        Command::Completion => Ok(()),
    };
    if let Err(error) = outcome {
        session.terminal.fail(&error);
    }
    session.terminal.exit_code()
}
