//! The plugin's command line.

use clap::Parser;

use super::{
    cluster::Cluster, collect, describe, doctor, drain, extend, hand_back, history, hold, list, note, policy, release,
};

const EXAMPLES: &str = "\
Examples:
  kubectl preserve hold node-7 --for 3d --reason 'disk hangs'
  kubectl preserve list
  kubectl preserve note node-7 'sdb times out under load'
  kubectl preserve collect node-7 -o ticket.tar.gz
  kubectl preserve release node-7
  kubectl preserve history node-7";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  kubectl preserve completion > ~/.local/bin/kubectl_complete-preserve
  chmod +x ~/.local/bin/kubectl_complete-preserve";

/// Hold a failed or suspicious node for debugging, while its pool keeps working.
#[derive(Parser)]
#[command(name = "kubectl-preserve", bin_name = "kubectl preserve", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub cluster: Cluster,
}

#[derive(clap::Subcommand)]
pub enum Command {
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
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completion,
}
