//! `kubectl preserve collect`. Each part of the archive is fetched on its own, and one that cannot be had is listed
//! with the reason.

mod archive;
mod node_logs;
mod objects;
mod output;
mod pods;
mod redact;
mod source;

use std::{path::PathBuf, time::Duration};

use tokio::time::Instant;

use self::{
    archive::{Archive, plain},
    output::{Destination, Progress},
    source::Source,
};
use super::{clock, names, seen::Seen, session::Session, story, terminal::print_to_stderr};
use crate::{api::Resource, base::Length, hold::Carrier};

const EXAMPLES: &str = "\
Examples:
  kubectl preserve collect node-7 -o node-7.tar.gz

The archive holds no Secret, and no value from a pod's environment, arguments or annotations.
Logs are as their programs wrote them, so read them before you pass them on.";

/// How many of the missing parts are printed.
const MOST_SHOWN: usize = 8;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The node or machine, also one that is gone, or the name of a case file
    #[arg(value_name = "NODE", value_parser = names::name)]
    name: String,
    /// The archive to write, or - for standard output [default: NODE-TIME.tar.gz]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How many lines from the end of each log
    #[arg(long, value_name = "N", default_value = "5000", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    tail: u32,
    /// How long to collect. What has not come by then is listed as missing
    #[arg(long, value_name = "LENGTH", default_value = "1m", value_parser = clock::length)]
    timeout: Length,
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let (name, now) = (&options.name, clock::now());
    let folder = plain(&format!("{name:.200}-{}", now.strftime("%Y%m%d-%H%M%S")));
    let destination = Destination::check(options.output.as_deref(), &format!("{folder}.tar.gz"))?;
    let archive = gather(session, options).await?;
    destination.write(|to| archive.write(&folder, now, to))?;

    let missing = archive.missing();
    for (path, why) in missing.iter().take(MOST_SHOWN) {
        print_to_stderr(&format!("missing: {path}: {why}"));
    }
    let rest = if missing.is_empty() { String::new() } else { format!(". missing.txt lists {} more", missing.len()) };
    let summary = format!("wrote {destination}, with {} files{rest}", archive.file_count());
    if matches!(destination, Destination::File(_)) {
        session.terminal.line(&summary);
    } else {
        print_to_stderr(&summary);
    }
    Ok(())
}

/// Fails only if the name is neither that of an object nor that of a case.
async fn gather(session: &Session, options: &Options) -> anyhow::Result<Archive> {
    let (mut archive, progress) = (Archive::default(), Progress::new());
    let deadline = Instant::now() + Duration::from_secs(options.timeout.as_seconds().into());
    progress.show("the case file");
    let seen = session.scope.get(&options.name).await;
    let file = session.current_case_file(&options.name, seen.as_ref().ok().and_then(Option::as_ref)).await;
    let (seen, file) = match (seen, file) {
        (Err(error), Err(_)) => return Err(error),
        (Ok(None), Err(error)) => {
            return Err(error.context(format!("there is no {} {}", session.scope.carrier.name(), options.name)));
        }
        (seen, file) => (seen.ok().flatten(), file.inspect_err(|error| archive.lacks(&["case.json"], error)).ok()),
    };
    if let Some(file) = &file {
        archive.add_json(&["case.json"], &story::Data::of(file));
        archive.add(&["story.txt"], story::whole(&session.clock, file));
    }
    let source = Source { session, file, lines: options.tail, deadline, progress };
    Box::pin(source.add_the_rest(seen.as_ref(), &mut archive)).await;
    Ok(archive)
}

impl Source<'_> {
    async fn add_the_rest(&self, seen: Option<&Seen>, archive: &mut Archive) {
        self.progress.show("objects and logs");
        if let Some(why) = self.file.as_ref().and_then(|file| file.case.as_ref().err()) {
            archive.lacks(&["case.json"], format!("all but its notes: it is {why}"));
        }
        let named_node = seen.filter(|seen| seen.carrier == Carrier::Node).map(|seen| &*seen.meta.name);
        let node = named_node.or(self.case().and_then(|case| case.node.as_deref()));
        let recorded = seen.and_then(Seen::record).map(|record| (&*record.namespace, &*record.machine));
        let machine = recorded.or(self.case().map(|case| (&*case.namespace, &*case.machine)));
        let is_there = self.node(node, archive).await;
        let present = node.filter(|_| is_there);
        let node_logs = node_logs::gather(self.api(), present, self.lines, self.time_left());
        let nodes = Resource::NODES;
        let parts = tokio::join!(self.machine(machine), self.events_of(&nodes, node), node_logs, self.pods(present));
        for part in <[Archive; 4]>::from(parts) {
            archive.absorb(part);
        }
    }
}
