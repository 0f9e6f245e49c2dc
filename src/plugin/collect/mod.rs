//! `kubectl preserve collect`. Each part of the archive is fetched on its own, and one that cannot be had is listed
//! with the reason.

mod kept;
mod node_logs;
mod objects;
mod output;
mod pods;
mod source;
mod spool;

use std::{path::PathBuf, time::Duration};

use flate2::{Compression, write::GzEncoder};
use tokio::time::Instant;

use self::{
    output::{Destination, Progress},
    source::Source,
    spool::Spool,
};
use super::{clock, dead_kubelet, names, seen::Seen, session::Session, story, terminal::print_to_stderr};
use crate::{
    api::Resource,
    base::Length,
    capture::{Archive, archive::plain},
    hold::Carrier,
};

const EXAMPLES: &str = "\
Examples:
  kubectl preserve collect node-7 -o node-7.tar.gz

  # With the files in the pods' emptyDir volumes, such as a heap dump
  kubectl preserve collect node-7 --volumes --timeout 10m

The archive holds no Secret, and no value from a pod's environment, arguments or annotations.
Logs and volumes are as their programs wrote them, so read them before you pass them on.";

/// How many of the missing parts are printed.
const MOST_SHOWN: usize = 3;
const NEXT_STEPS: &str = "next-steps.txt";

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
    /// Also take the files in the pods' emptyDir volumes from the node. They can be large, and can hold secrets
    #[arg(long)]
    volumes: bool,
    /// How long to collect. What has not come by then is listed as missing
    #[arg(long, value_name = "LENGTH", default_value = "1m", value_parser = clock::length)]
    timeout: Length,
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let (name, now) = (&options.name, clock::now());
    let folder = plain(&format!("{name:.200}-{}", now.strftime("%Y%m%d-%H%M%S")));
    let destination = Destination::check(options.output.as_deref(), &format!("{folder}.tar.gz"))?;
    let (archive, spools) = gather(session, options).await?;
    destination.write(|to| {
        let mut tar = tar::Builder::new(GzEncoder::new(to, Compression::fast()));
        archive.append_to(&mut tar, &folder, now)?;
        spools.iter().try_for_each(|spool| spool.append_to(&mut tar, &folder, now))?;
        tar.into_inner()?.finish()?.flush()
    })?;

    let missing = archive.missing();
    for (path, why) in missing.iter().take(MOST_SHOWN) {
        print_to_stderr(&format!("missing: {path}: {why}"));
    }
    archive
        .files()
        .filter(|(path, _)| *path == NEXT_STEPS)
        .flat_map(|(_, text)| text.lines())
        .for_each(print_to_stderr);
    let spooled = spools.iter().flat_map(|spool| &spool.paths).map(String::as_str);
    let paths: Vec<_> = archive.files().map(|(path, _)| path).chain(spooled).collect();
    let first =
        ["story.txt", "kernel.log"].iter().filter_map(|name| paths.iter().copied().find(|path| path.ends_with(name)));
    let (count, first) = (paths.len(), first.collect::<Vec<_>>().join(" and "));
    let hint = if first.is_empty() { first } else { format!(". Start with {first}") };
    let rest = if missing.is_empty() { String::new() } else { format!(". missing.txt lists {} more", missing.len()) };
    let summary = format!("wrote {destination}, with {count} files{rest}{hint}");
    if matches!(destination, Destination::File(_)) {
        session.terminal.line(&summary);
    } else {
        print_to_stderr(&summary);
    }
    Ok(())
}

/// Fails only if the name is neither that of an object nor that of a case.
async fn gather(session: &Session, options: &Options) -> anyhow::Result<(Archive, Vec<Spool>)> {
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
    let source = Source { session, file, lines: options.tail, with_volumes: options.volumes, deadline, progress };
    let spools = Box::pin(source.add_the_rest(seen.as_ref(), &mut archive)).await;
    Ok((archive, spools))
}

impl Source<'_> {
    async fn add_the_rest(&self, seen: Option<&Seen>, archive: &mut Archive) -> Vec<Spool> {
        self.progress.show("objects and logs");
        self.note_gaps_of_case_file(archive);
        let named_node = seen.filter(|seen| seen.carrier == Carrier::Node).map(|seen| &*seen.meta.name);
        let node = named_node.or(self.case().and_then(|case| case.node.as_deref()));
        let recorded = seen.and_then(Seen::record).map(|record| (&*record.namespace, &*record.machine));
        let machine = recorded.or(self.case().map(|case| (&*case.namespace, &*case.machine)));
        let is_there = self.node(node, archive).await;
        let present = node.filter(|_| is_there);
        let node_logs = node_logs::gather(self.api(), present, self.lines, self.time_left());
        let nodes = Resource::NODES;
        let (machine, events, node_logs, (pods, gone), (kept, spools)) = tokio::join!(
            self.machine(machine),
            self.events_of(&nodes, node),
            node_logs,
            self.pods(present),
            self.kept(present)
        );
        for part in [kept, machine, events, node_logs, pods] {
            archive.absorb(part);
        }
        for pod in gone {
            let on_disk = format!("/pods/{}_{}_", pod.namespace, pod.name);
            let is_on_disk = spools.iter().flat_map(|spool| &spool.paths).any(|path| path.contains(&on_disk));
            if !is_on_disk && !archive.tells_of_logs(&pod.namespace, &pod.name) {
                archive
                    .lacks(&["pods", &pod.namespace, &pod.name, "logs"], "the pod is gone, and its logs were not kept");
            }
        }
        if let Some(seen) = seen.filter(|_| is_there) {
            let advice = dead_kubelet::advice(self.session, seen).await;
            let lines: String = advice.iter().flat_map(|(label, text)| [label, " ", text.as_str(), "\n"]).collect();
            if !lines.is_empty() {
                archive.add(&[NEXT_STEPS], lines);
            }
        }
        spools
    }

    fn note_gaps_of_case_file(&self, archive: &mut Archive) {
        let Some(file) = &self.file else { return };
        let mut gaps = Vec::from_iter(file.case.as_ref().err().map(|why| format!("all but its notes: it is {why}")));
        gaps.extend(
            file.damaged_supplement.as_ref().map(|why| format!("its causes, people and checksums: they are {why}")),
        );
        if let Some(case) = self.case() {
            gaps.extend((case.entries_dropped > 0).then(|| format!("{} steps that did not fit", case.entries_dropped)));
            for snapshot in &case.snapshots {
                gaps.extend(snapshot.missing.iter().map(|what| format!("of the node at {}, {what}", snapshot.at)));
                gaps.extend(
                    (snapshot.pods_dropped > 0).then(|| format!("{} pods that did not fit", snapshot.pods_dropped)),
                );
            }
        }
        for what in gaps {
            archive.lacks(&["case.json"], what);
        }
    }
}
