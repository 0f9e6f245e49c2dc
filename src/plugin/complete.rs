//! Completion. kubectl runs `kubectl_complete-preserve` with the words so far, and reads one candidate from each line
//! and then a line that steers the shell.

use std::time::Duration;

use clap::{Arg, CommandFactory, FromArgMatches};

use super::{case_files, case_namespace, cluster::Cluster, commands::Cli, list::Item, scope::Scope};
use crate::{base::printable, heartbeat::Heartbeat};

/// The hidden command that the script calls.
pub const COMMAND: &str = "__complete";

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
const FILES: &str = ":0\n";
const NO_FILES: &str = ":4\n";

pub fn script() -> String {
    format!("#!/bin/sh\nexec kubectl-preserve {COMMAND} \"$@\"\n")
}

/// The candidates for the last of `words`.
pub async fn answer(mut words: Vec<String>) -> String {
    let partial = words.pop().unwrap_or_default();
    let mut root = Cli::command();
    root.build();
    let command = words.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let is_named = |flag: &&Arg, word: &str| {
        flag.get_long().is_some_and(|long| word == format!("--{long}"))
            || flag.get_short().is_some_and(|short| word == format!("-{short}"))
    };
    let mut flags =
        command.get_arguments().filter(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set());
    let candidates: Vec<String> = match words.last().and_then(|last| flags.find(|flag| is_named(flag, last))) {
        Some(flag)
            if flag.get_id() == "kubeconfig" || (command.get_name() == "collect" && flag.get_id() == "output") =>
        {
            return FILES.into();
        }
        Some(flag) if flag.get_id() == "drain" => ["auto", "evict", "force", "never"].map(Into::into).into(),
        Some(flag) if flag.get_id() == "pool" => from_cluster("policy", &words).await,
        Some(flag) => flag.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        None if partial.starts_with('-') => {
            command.get_arguments().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
        }
        None if command.has_subcommands() => {
            command.get_subcommands().map(|command| command.get_name().into()).collect()
        }
        None if command.get_positionals().next().is_none() => Vec::new(),
        None => from_cluster(command.get_name(), &words).await,
    };
    let fitting = candidates.iter().filter(|candidate| candidate.starts_with(&partial) && !words.contains(candidate));
    fitting.map(|candidate| printable(candidate) + "\n").chain([NO_FILES.into()]).collect()
}

async fn from_cluster(command: &str, words: &[String]) -> Vec<String> {
    tokio::time::timeout(LOOKUP_TIMEOUT, Box::pin(names(command, words))).await.ok().flatten().unwrap_or_default()
}

/// The names for which a command makes sense.
async fn names(command: &str, words: &[String]) -> Option<Vec<String>> {
    // With a name in its place, the flags that choose the cluster parse as they will when the command is run.
    let line = ["kubectl-preserve"].into_iter().chain(words.iter().map(String::as_str)).chain(["name"]);
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(line).ok()?;
    let cluster = Cluster::from_arg_matches(&matches).ok()?;
    let scope = Scope::connect(&cluster, cluster.usual_carrier()).await.ok()?;
    let namespace = async || case_namespace::find(&scope, cluster.case_namespace.as_deref()).await.ok();
    if command == "policy" {
        let all = Heartbeat::all(&scope.api, &namespace().await?).await.ok()?;
        return Some(all.into_iter().filter_map(|it| it.overview).flat_map(|it| it.pools).map(|it| it.name).collect());
    }
    if matches!(command, "history" | "note" | "collect") {
        let files = case_files::all(&scope, &namespace().await?).await.ok()?;
        let names =
            files.iter().filter_map(|filed| filed.case.as_ref().ok()).map(|case| case_files::subject(case).to_owned());
        return Some(names.collect::<std::collections::BTreeSet<_>>().into_iter().collect());
    }
    let mut all = scope.list(None).await.ok()?;
    all.retain(|seen| match command {
        "extend" | "drain" | "return" => seen.hold().is_some(),
        "release" => Item::of(seen).is_some(),
        _ => true,
    });
    Some(all.into_iter().map(|seen| seen.meta.name.to_string()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn complete(line: &str) -> String {
        answer(line.split(' ').map(Into::into).collect()).await
    }

    #[tokio::test]
    async fn commands_flags_and_their_values_are_completed_without_a_cluster() {
        assert_eq!(complete("d").await, "describe\ndrain\ndoctor\n:4\n");
        assert_eq!(complete("hold node-7 --wh").await, "--when-failed\n:4\n");
        assert_eq!(complete("hold --drain f").await, "force\n:4\n");
        assert_eq!(complete("--context prod list -o ").await, "wide\njson\nyaml\nname\n:4\n");
        assert_eq!(complete("list --kubeconfig ").await, ":0\n");
    }
}
