//! `kubectl preserve`. It writes requests and reads records, as anybody could with `kubectl annotate`, and waits for
//! the controller's answer. It decides nothing about a hold itself.

mod case_files;
mod case_namespace;
mod change;
mod choice;
mod clock;
mod collect;
mod complete;
mod controllers;
mod dates;
mod describe;
mod doctor;
mod drain;
mod extend;
mod followed;
mod hand_back;
mod history;
mod hold;
mod list;
mod names;
mod note;
mod policy;
mod release;
mod scope;
mod signing;
mod status;
mod story;
mod terminal;

use std::{process::ExitCode, rc::Rc, sync::OnceLock};

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

pub use self::clock::Clock;
use self::{scope::Scope, terminal::Terminal};
use crate::{
    api::Access,
    hold::Carrier,
    installation::{USUAL_CASE_NAMESPACE, dns_label},
};

const EXAMPLES: &str = "\
Examples:
  kubectl preserve hold node-7 --for 3d --reason 'disk hangs'
  kubectl preserve list
  kubectl preserve note node-7 'sdb times out under load'
  kubectl preserve collect node-7 -o ticket.tar.gz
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
    #[command(visible_aliases = ["get", "ls"])]
    List(list::Options),
    /// Show a hold, its timeline, and what will happen at its end
    Describe(describe::Options),
    /// Move the deadline of a hold further out
    Extend(extend::Options),
    /// Move the pods off a held node now, whether it has failed or not
    Drain(drain::Options),
    /// Put a repaired node back into service, and end its hold
    Return(hand_back::Options),
    /// End holds, and take back requests
    Release(release::Options),
    /// Add a note to the case file of a hold
    Note(note::Options),
    /// Write an archive for a ticket: the case file, objects, Events and logs
    Collect(collect::Options),
    /// List and show case files, also of nodes that are gone
    History(history::Options),
    /// Show the settings in force for each pool, where they come from, and the free slots
    Policy(policy::Options),
    /// Check the controller, the guard and your permissions, and look for forgotten marks
    Doctor(doctor::Options),
    /// Print the script through which kubectl completes this plugin's arguments
    #[command(after_help = complete::EXAMPLES)]
    Completion,
}

/// Where to look.
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
struct Cluster {
    #[command(flatten)]
    access: Access,
    /// Work on Machines in place of Nodes. The kubeconfig must lead to the cluster that has them
    #[arg(long, global = true)]
    machine: bool,
    /// The namespace of the Machines [default: that of the context]
    #[arg(long, short, global = true, value_name = "NS", value_parser = dns_label)]
    namespace: Option<String>,
    /// List the Machines of every namespace. Nodes have none
    #[arg(long, short = 'A', global = true)]
    all_namespaces: bool,
    /// The namespace of the case files and the controller's heartbeat [default: machine-preserver or kube-system,
    /// whichever has the heartbeat]
    #[arg(long, global = true, value_name = "NS", value_parser = dns_label)]
    case_namespace: Option<String>,
}

impl Cluster {
    /// What a name without a prefix stands for.
    fn usual_carrier(&self) -> Carrier {
        if self.machine { Carrier::Machine } else { Carrier::Node }
    }
}

/// What every command works with.
struct Session {
    scope: Scope,
    /// Whose names this session deals with. A command line that names both Nodes and Machines has one for each.
    carrier: Carrier,
    usual_carrier: Carrier,
    case_namespace: String,
    clock: Clock,
    terminal: Rc<Terminal>,
    /// The objects that the command has changed, if they are so many that they share a watch.
    followed: OnceLock<followed::Followed>,
    user: tokio::sync::OnceCell<Option<String>>,
}

/// Runs the plugin with the arguments of this process.
pub async fn main() -> ExitCode {
    let terminal = Rc::new(Terminal::new());
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    if words.next().as_deref() == Some(complete::COMMAND) {
        terminal.raw(&complete::answer(words.collect()).await);
        return terminal.exit_code();
    }
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if matches!(cli.command, Command::Completion) {
        terminal.raw(&complete::script());
        return terminal.exit_code();
    }
    let arguments = matches.subcommand().map_or(&matches, |(_, arguments)| arguments);
    let names = choice::words(arguments).unwrap_or_else(|error| error.exit());
    for carrier in names::carriers(&names, cli.cluster.usual_carrier()) {
        if let Err(error) = run(&cli, arguments, carrier, terminal.clone()).await {
            terminal.fail(&error);
        }
    }
    terminal.exit_code()
}

async fn run(cli: &Cli, arguments: &ArgMatches, carrier: Carrier, terminal: Rc<Terminal>) -> anyhow::Result<()> {
    let Cli { command, cluster } = cli;
    let scope = Scope::connect(cluster, carrier).await?;
    // A request on a Node is urgent, and does not wait for a search that it has no use for.
    let is_request = matches!(
        command,
        Command::Hold(_) | Command::Extend(_) | Command::Drain(_) | Command::Return(_) | Command::Release(_)
    );
    let is_searched = !is_request || arguments.contains_id("pool") || scope.carrier != carrier;
    let named = cluster.case_namespace.as_deref().or((!is_searched).then_some(USUAL_CASE_NAMESPACE));
    let session = &Session {
        case_namespace: case_namespace::find(&scope, named).await?,
        scope,
        carrier,
        usual_carrier: cluster.usual_carrier(),
        clock: Clock::local(),
        terminal,
        followed: OnceLock::new(),
        user: tokio::sync::OnceCell::new(),
    };
    match command {
        Command::Hold(options) => hold::run(session, options).await,
        Command::List(options) => list::run(session, options).await,
        Command::Describe(options) => describe::run(session, options).await,
        Command::Extend(options) => extend::run(session, options).await,
        Command::Drain(options) => drain::run(session, options).await,
        Command::Return(options) => hand_back::run(session, options).await,
        Command::Release(options) => release::run(session, options).await,
        Command::Note(options) => note::run(session, options).await,
        Command::Collect(options) => collect::run(session, options).await,
        Command::History(options) => history::run(session, options).await,
        Command::Policy(options) => policy::run(session, options).await,
        Command::Doctor(options) => doctor::run(session, options).await,
        Command::Completion => Ok(()),
    }
}
