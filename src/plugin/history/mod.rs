//! `kubectl preserve history`.

mod hours;
mod missing;
mod period;

use serde::Serialize;

use self::{
    hours::{Filter, Sums},
    period::Period,
};
use super::{
    case_files::{self, subject},
    clock::{self, brief},
    names, scope,
    session::Session,
    story,
    terminal::{Format, Output, clipped, print_to_stderr, row},
};
use crate::case::CaseFile;

const EXAMPLES: &str = "\
Examples:
  # What holds cost each owner last month, in machine-, CPU- and GPU-hours
  kubectl preserve history --month last

  # One team's holds in one pool, over the last week
  kubectl preserve history --owner ml-team --pool gpu --since 7d

  # The whole story of one node, also after it is gone
  kubectl preserve history node-7
  kubectl preserve history node-7 -o json > case.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Show the case files of this node or machine, or the file of this name
    #[arg(value_name = "NODE", value_parser = names::name)]
    name: Option<String>,
    /// Only this owner's holds, and of their hours only this owner's share
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only the holds of this pool
    #[arg(long, value_parser = scope::pool)]
    pool: Option<String>,
    #[command(flatten)]
    period: period::Options,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report<'a> {
    items: Vec<story::Data<'a>>,
    period: Period,
    #[serde(flatten)]
    sums: Sums<'a>,
    /// Why the sums may be too low.
    missing: &'a [String],
}

pub async fn run(session: &Session, options: &Options) -> anyhow::Result<()> {
    let (Session { terminal, clock, case_namespace, .. }, now) = (session, clock::now());
    let period = options.period.period(clock, now)?;
    let filter = Filter { owner: options.owner.as_deref(), pool: options.pool.as_deref(), period, now };
    let (mut files, missing) = if let Some(name) = &options.name {
        (session.case_files_of(name).await?, Vec::new())
    } else {
        let files = case_files::all(&session.scope, case_namespace).await?;
        let missing = missing::find(session, &files, &filter).await;
        (files, missing)
    };
    let count = files.len();
    files.retain(|file| filter.passes(file));
    let sums = Sums::of(&files, &filter);
    match (options.output.format, &options.name) {
        (Some(format @ (Format::Json | Format::Yaml)), _) => {
            let items = files.iter().map(story::Data::of).collect();
            terminal.data(format, &Report { items, period, sums, missing: &missing })?;
        }
        (Some(Format::Name), _) => {
            for file in &files {
                terminal.line(&format!("configmap/{}", file.meta.name));
            }
        }
        _ if count == 0 => print_to_stderr(&format!("There are no case files in the namespace {case_namespace}.")),
        _ if files.is_empty() => print_to_stderr(&format!("None of the {count} case file(s) matches.")),
        (_, None) => {
            print_list(session, &options.output, &files);
            // A script that asks for no headers wants one sort of row.
            if !options.output.no_headers {
                print_sums(session, period, &sums);
            }
        }
        (_, Some(_)) => {
            terminal.raw(&files.iter().map(|file| story::whole(clock, file)).collect::<Vec<_>>().join("\n"));
        }
    }
    for what in &missing {
        print_to_stderr(&format!("warning: {what}."));
    }
    Ok(())
}

fn print_list(session: &Session, output: &Output, files: &[CaseFile]) {
    let (now, is_wide) = (clock::now(), output.format == Some(Format::Wide));
    let mut rows =
        vec![row(["NODE", "POOL", "TRIGGER", "STARTED", "HELD", "ENDED", "OWNER", "REASON", "CAUSE", "FILE"])];
    for CaseFile { meta, case, .. } in files {
        rows.push(match case {
            Err(why) => row([&meta.name, "", "", "", "", "", "", &format!("unreadable: {why}"), "", &meta.name]),
            Ok(case) => {
                let fit = |text: Option<&String>| {
                    text.map(|text| if is_wide { text.clone() } else { clipped(text) }).unwrap_or_default()
                };
                let (owner, reason) =
                    case.holder().map(|last| (fit(last.owner.as_ref()), fit(last.reason.as_ref()))).unwrap_or_default();
                let why = fit(case.causes.last().map(|failure| failure.cause.brief()).as_ref());
                let (start, held) = (session.clock.show(case.start), brief(case.length(now)));
                let ended = case.end.as_ref().map_or("not yet", |end| &end.reason);
                row([subject(case), &case.pool, &case.trigger, &start, &held, ended, &owner, &reason, &why, &meta.name])
            }
        });
    }
    for cells in rows.iter_mut().filter(|_| !is_wide) {
        cells.pop();
    }
    session.terminal.listing(output, &rows);
}

fn print_sums(session: &Session, period: Period, Sums { machines, cpus, gpus }: &Sums) {
    let terminal = &session.terminal;
    if let Some(period) = period.show(&session.clock) {
        terminal.line("");
        terminal.line(&format!("{period}:"));
    }
    let all = [machines, cpus, gpus];
    for (title, columns) in [("POOL", all.map(|hours| &hours.by_pool)), ("OWNER", all.map(|hours| &hours.by_owner))] {
        let mut rows = vec![row([title, "MACHINE-HOURS", "CPU-HOURS", "GPU-HOURS"])];
        for name in columns[0].keys() {
            let [machine, cpu, gpu] = columns.map(|column| format!("{:.1}", column.get(name).unwrap_or(&0.0)));
            rows.push(row([&clipped(name), &machine, &cpu, &gpu]));
        }
        terminal.line("");
        terminal.table(0, &rows);
    }
}
