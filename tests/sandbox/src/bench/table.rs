//! The goals, and the table that sets each figure against its goal.

use std::time::Duration;

use super::Row;
use super::measure::Timings;
use super::subject::{Calls, Signal};

/// How much more an event may cost in a larger fleet, and still count as flat.
const FLAT: f64 = 1.25;

pub(super) struct Line {
    row: Row,
    measure: String,
    size: u32,
    figure: String,
    floor: Option<Duration>,
    /// The goal, and whether it is met.
    goal: Option<(String, bool)>,
}

fn show(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds >= 1.0 => format!("{seconds:.2} s"),
        seconds if seconds >= 0.001 => format!("{:.1} ms", seconds * 1e3),
        seconds => format!("{:.0} µs", seconds * 1e6),
    }
}

impl Line {
    fn new(row: Row, measure: impl Into<String>, size: u32, figure: String) -> Self {
        Self { row, measure: measure.into(), size, figure, floor: None, goal: None }
    }

    fn goal(self, goal: impl Into<String>, is_met: bool) -> Self {
        Self { goal: Some((goal.into(), is_met)), ..self }
    }

    fn at_most(self, ratio: f64, limit: f64, of: &str) -> Self {
        let figure = format!("{} ({ratio:.2} times)", self.figure);
        Self { figure, ..self }.goal(format!("at most {limit} times {of}"), ratio <= limit)
    }

    fn beside(self, took: Duration, floor: Duration, limit: f64, of: &str) -> Self {
        Self { floor: Some(floor), ..self }.at_most(took.div_duration_f64(floor), limit, of)
    }

    fn within(row: Row, measure: impl Into<String>, size: u32, took: Duration, seconds: u64) -> Self {
        Self::new(row, measure, size, show(took))
            .goal(format!("at most {seconds} s"), took <= Duration::from_secs(seconds))
    }

    fn mebibytes(row: Row, measure: impl Into<String>, size: u32, kibibytes: u32, limit: Option<f64>) -> Self {
        let mebibytes = f64::from(kibibytes) / 1024.0;
        let goal = limit.map(|limit| (format!("at most {limit} MiB"), mebibytes <= limit));
        Self { goal, ..Self::new(row, measure, size, format!("{mebibytes:.1} MiB")) }
    }

    pub fn hold(row: Row, size: u32, timings: &Timings, floor: &Timings) -> Self {
        let (measure, percent, limit) = if row == Row::Burst {
            (format!("Burst of {} requests, until the last is marked", timings.count()), 100, 1.5)
        } else {
            (format!("Request to `scale-down-disabled`, median of {}", timings.count()), 50, 1.25)
        };
        let (took, floor) = (timings.percentile(percent), floor.percentile(percent));
        Self::new(row, measure, size, show(took)).beside(took, floor, limit, "the floor")
    }

    pub fn verdict(size: u32, timings: &Timings, floor: &Timings, Calls { reads, writes }: Calls) -> Self {
        let failures = timings.count();
        let measure = format!("Failure that is not held to its verdict, median of {failures}");
        let figure = format!("{}; {reads} reads and {writes} writes in all", show(timings.percentile(50)));
        let line = Self { floor: Some(floor.percentile(50)), ..Self::new(Row::Verdict, measure, size, figure) };
        line.goal("one read and one write each", reads.max(writes) <= failures as u64)
    }

    pub fn expiry(size: u32, per_second: u32, lateness: &Timings) -> Self {
        let measure =
            format!("Lateness of expiry, 99th percentile of {} holds, {per_second} due each second", lateness.count());
        Self::within(Row::Expiry, measure, size, lateness.percentile(99), 1)
    }

    pub fn memory(size: u32, kibibytes: u32) -> Self {
        let goal = [(1_000, 25.0), (10_000, 50.0)].into_iter().find(|(machines, _)| size <= *machines);
        Self::mebibytes(Row::Memory, "Peak memory", size, kibibytes, goal.map(|(_, limit)| limit))
    }

    pub fn idle(size: u32, events: u32, Calls { reads, writes }: Calls) -> Self {
        let figure = format!("{reads} reads, {writes} writes");
        Self::new(Row::Idle, format!("Calls during {events} Node status updates"), size, figure)
            .goal("none", reads + writes == 0)
    }

    pub fn event_cost(size: u32, instructions: u32, first: Option<u32>) -> Self {
        let line = Self::new(Row::Cpu, "CPU for each Node status update", size, format!("{instructions} instructions"));
        match first {
            Some(first) => line.at_most(f64::from(instructions) / f64::from(first), FLAT, "the smallest fleet's"),
            None => line,
        }
    }

    pub fn ready(size: u32, took: Duration, cpu: Duration, floor: Duration) -> Self {
        let figure = format!("{} of CPU, {}", show(cpu), show(took));
        Self::new(Row::Ready, "Time to ready", size, figure).beside(took, floor, 1.25, "the floor")
    }

    pub fn takeover(size: u32, signal: Signal, took: Duration) -> Self {
        let limit = if signal == Signal::Kill { 20 } else { 3 };
        Self::within(Row::Takeover, format!("Takeover after {}", signal.name()), size, took, limit)
    }

    pub fn overtake(holds: u32, pending: usize, waited_for: usize, limit: usize) -> Self {
        let measure = format!("Endings that a verdict waits for, when {holds} holds expire in one second");
        let line =
            Self::new(Row::Overtake, measure, holds + 1, format!("{waited_for} of the {pending} that were left"));
        line.goal(format!("at most {limit}"), waited_for <= limit)
    }

    pub fn mass_expiry(holds: u32, took: Duration, floor: Duration) -> Self {
        let measure = format!("{holds} holds expire in one second, until the last has ended");
        Self::new(Row::MassExpiry, measure, holds, show(took)).beside(took, floor, 1.5, "the floor")
    }

    pub fn hang(failures: u32, took: Duration) -> Self {
        let measure = format!("Request on a Machine, while the target cluster hangs and {failures} machines fail");
        Self::within(Row::Hang, measure, failures + 1, took, 5)
    }

    pub fn silence(size: u32, took: Duration) -> Self {
        Self::within(Row::Silence, "Request after every open connection has died silently", size, took, 45)
    }

    pub fn policies(what: &str, size: u32, kibibytes: u32) -> Self {
        Self::mebibytes(Row::Policies, format!("Peak memory with {what}"), size, kibibytes, Some(64.0))
    }

    pub fn pools(what: &str, size: u32, series: usize, after: Duration, limit: Duration) -> Self {
        let (measure, figure) =
            (format!("Series left of {what} that are deleted"), format!("{series} after {}", show(after)));
        Self::new(Row::Pools, measure, size, figure).goal(format!("none after {} s", limit.as_secs()), series == 0)
    }

    pub fn plugin(nodes: u32, took: Duration, annotate: Duration) -> Self {
        let line =
            Self::new(Row::Plugin, format!("`kubectl preserve hold -l` on {nodes} nodes"), 2 * nodes, show(took));
        line.beside(took, annotate, 1.0, "`kubectl annotate`")
    }

    /// Two runs of the same setting differ by up to a tenth.
    pub fn capture(what: &str, on: &Timings, off: &Timings) -> Self {
        let (measure, took) =
            (format!("Failure to its {what} with capture on, median of {}", on.count()), on.percentile(50));
        Self::new(Row::Capture, measure, 200, show(took)).beside(took, off.percentile(50), 1.1, "that with capture off")
    }

    pub fn collector(kibibytes: u32) -> Self {
        Self::mebibytes(Row::Collector, "The collector's peak memory with 1 GiB of logs", 1, kibibytes, Some(32.0))
    }

    pub fn mass_failure(nodes: u32, pods: u32, kibibytes: u32) -> Self {
        let measure = format!("Peak memory when all fail at once, each with {pods} pods of 10 containers");
        Self::mebibytes(Row::MassFailure, measure, nodes, kibibytes, Some(128.0))
    }

    pub fn evidence_size(nodes: u32, kibibytes: u32) -> Self {
        Self::mebibytes(Row::MassFailure, "The evidence in the cluster after that", nodes, kibibytes, Some(64.0))
    }

    pub fn history(files: u32, took: Duration, among_ten: Duration, kibibytes: u32) -> [Self; 2] {
        let measure = format!("`history NODE` among {files} full case files");
        [
            Self::mebibytes(Row::History, format!("{measure}, peak memory"), files, kibibytes, Some(50.0)),
            Self::new(Row::History, format!("{measure}, median"), files, show(took)).beside(
                took,
                among_ten,
                2.0,
                "that among 10",
            ),
        ]
    }

    pub fn server_memory(shoots: u32, with: f64, without: f64) -> Self {
        let figure = format!("{:.0} MiB, against {:.0} MiB", with / 1_048_576.0, without / 1_048_576.0);
        let line = Self::new(Row::Seed, "The API server's memory under the shared guard", shoots, figure);
        line.at_most(with / without, 1.15, "that without")
    }

    /// A write's time is given as a multiple of a read's.
    pub fn guarded(write: &str, shoots: u32, with: f64, without: f64, limit: f64) -> Self {
        let figure = format!("as long as {with:.2} reads, against {without:.2}");
        let line = Self::new(Row::Seed, format!("{write} under the shared guard, median"), shoots, figure);
        line.at_most(with / without, limit, "that without")
    }

    pub fn extension(shoots: u32, kibibytes: u32, took: Duration, idle_writes: f64) -> Self {
        let line = Self::mebibytes(Row::Seed, "The extension's peak memory", shoots, kibibytes, None);
        let figure = format!("{}; every shoot served in {}; {idle_writes} writes when idle", line.figure, show(took));
        Self { figure, ..line }
            .goal("at most 50 MiB, and no writes but Leases", kibibytes <= 50 * 1024 && idle_writes < 1.0)
    }

    /// The requests are in MiB, and `used` is the peak of one controller in KiB.
    pub fn requests(shoots: u32, [extension, controllers]: [u32; 2], machines: u32, used: u32) -> Self {
        let (all, each, used) =
            (f64::from(extension + controllers) / 1024.0, controllers / shoots, f64::from(used) / 1024.0);
        let figure = format!(
            "{all:.1} GiB; {each} MiB for each controller, which uses {used:.1} MiB when {machines} machines fail"
        );
        let line = Self::new(Row::Seed, "Memory requested for all our pods", shoots, figure);
        line.goal("at most 8 GiB, and no less than is used", all <= 8.0 && used <= f64::from(each))
    }
}

pub(super) fn print(mut lines: Vec<Line>, kubernetes: &str, took: Duration) {
    lines.sort_by_key(|line| (line.row, line.size));
    println!("\n| Measure | Machines | Controller | Floor | Goal | Result |\n|---|--:|---|---|---|---|");
    for Line { measure, size, figure, floor, goal, .. } in lines {
        let (goal, result) =
            goal.map(|(goal, is_met)| (goal, if is_met { "met" } else { "**missed**" })).unwrap_or_default();
        println!("| {measure} | {size} | {figure} | {} | {goal} | {result} |", floor.map(show).unwrap_or_default());
    }
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    println!("\nKubernetes {kubernetes}, {cores} cores, {} s in all.", took.as_secs());
    if cfg!(debug_assertions) {
        println!("This build of the benchmark is not optimised, so the figures say little.");
    }
}
