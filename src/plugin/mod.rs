//! `kubectl preserve`. It writes requests and reads records, as anybody could with `kubectl annotate`, and waits for
//! the controller's answer. It decides nothing about a hold itself.

mod action;
mod case_files;
mod case_namespace;
mod change;
mod choice;
mod clock;
mod cluster;
mod collect;
mod commands;
mod complete;
mod consent;
mod controllers;
mod dates;
mod dead_kubelet;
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
mod seen;
mod session;
mod signing;
mod status;
mod story;
mod terminal;

use std::{process::ExitCode, rc::Rc, sync::OnceLock};

use clap::{ArgMatches, CommandFactory, FromArgMatches};

pub use self::clock::Clock;
use self::{
    commands::{Cli, Command},
    scope::Scope,
    session::Session,
    terminal::Terminal,
};
use crate::{hold::Carrier, installation::USUAL_CASE_NAMESPACE};

/// Runs the plugin with the arguments of this process.
pub async fn main() -> ExitCode {
    let terminal = Rc::new(Terminal::default());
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
    let is_case_namespace_a_guess = !is_searched && cluster.case_namespace.is_none();
    let named = cluster.case_namespace.as_deref().or(is_case_namespace_a_guess.then_some(USUAL_CASE_NAMESPACE));
    let session = &Session {
        case_namespace: case_namespace::find(&scope, named).await?,
        is_case_namespace_a_guess,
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
