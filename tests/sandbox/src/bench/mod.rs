//! `cargo bench --bench controller`: the controller's speed and size on a real API server, beside a bare client.
//!
//! docs/performance.md describes each measure.

mod fleet;
mod floor;
mod measure;
mod subject;
mod table;
mod watch;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;

use self::fleet::Fleet;
use self::floor::Floor;
use self::measure::{Server, Timings};
use self::subject::Subject;
use self::table::{Line, Start};
use crate::{Options, Provider, World};

/// The key of the requests that the controller answers.
const REQUEST: &str = "machine-preserver.io/preserve";

/// Measures machine-preserver on a real API server, and prints a Markdown table.
#[derive(Parser)]
#[command(name = "cargo bench --bench controller --", bin_name = "cargo bench --bench controller --")]
struct Arguments {
    /// The numbers of machines, in rising order
    #[arg(long, value_name = "N,..", value_delimiter = ',', default_value = "1000,10000", value_parser = clap::value_parser!(u32).range(50..))]
    sizes: Vec<u32>,
    /// What to measure [default: everything]
    #[arg(long, value_name = "ROW,..", value_delimiter = ',')]
    rows: Vec<Row>,
    /// How many deadlines fall on each second
    #[arg(long, value_name = "N", default_value = "20", value_parser = clap::value_parser!(u32).range(1..))]
    expiries_per_second: u32,
    /// The program to measure [default: the one that cargo has built]
    #[arg(long, value_name = "FILE")]
    controller: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Row {
    /// From one request to scale-down-disabled
    Request,
    /// The same for a tenth of the machines at once
    Burst,
    /// From a failure that is not held to its verdict
    Verdict,
    /// Lateness of the end of a tenth of the machines' holds, at the largest size
    Expiry,
    /// Peak resident memory over the other rows
    Memory,
    /// Calls, and CPU for each event, while only Node heartbeats flow
    Idle,
    /// Time to ready
    Ready,
    /// A standby's takeover after SIGTERM and after SIGKILL, at the smallest size
    Takeover,
}

impl Arguments {
    fn wants(&self, row: Row) -> bool {
        self.rows.is_empty() || self.rows.contains(&row)
    }
}

struct Bench<'a> {
    arguments: &'a Arguments,
    binary: PathBuf,
    world: &'a World,
    fleet: Fleet,
    lines: Vec<Line>,
    /// What the smallest size gave, with which the larger ones are compared.
    first_start: Option<Start>,
    first_event_cost: Option<Duration>,
    began: Instant,
}

/// `built` is the controller that cargo has built with the same profile as the benchmark.
pub async fn run(built: &str) -> Result<()> {
    let arguments = &Arguments::parse();
    ensure!(
        arguments.sizes.is_sorted_by(|one, next| one < next),
        "--sizes must rise, since one fleet grows through them"
    );
    let binary = arguments.controller.clone().unwrap_or_else(|| built.into());
    ensure!(binary.is_file(), "there is no program {}", binary.display());

    let began = Instant::now();
    let world = &World::try_start(Options { bare: true, ..Options::new(Provider::Gardener).dedicated() }).await?;
    let (fleet, lines) = (Fleet::new(world), Vec::new());
    let mut bench = Bench { arguments, binary, world, fleet, lines, first_start: None, first_event_cost: None, began };
    let outcome = bench.all_sizes().await;

    // What was measured before an error took minutes, and is still true.
    let version = world.control().read("/version").await.unwrap_or_default();
    table::print(bench.lines, version["gitVersion"].as_str().unwrap_or("unknown"), began.elapsed());
    outcome
}

impl Bench<'_> {
    fn announce(&self, activity: &str) {
        eprintln!("{:4} s  {activity}", self.began.elapsed().as_secs());
    }

    async fn all_sizes(&mut self) -> Result<()> {
        self.world.install(&self.binary).await;
        for &size in &self.arguments.sizes {
            self.announce(&format!("growing the fleet to {size} machines"));
            self.fleet.grow_to(size).await?;
            self.one_size(size).await?;
            if self.arguments.wants(Row::Takeover) && self.arguments.sizes.first() == Some(&size) {
                for signal in [subject::Signal::Terminate, subject::Signal::Kill] {
                    self.announce(&format!("a takeover after {}", signal.name()));
                    let took = subject::take_over(self.world, &self.binary, &mut self.fleet, signal).await?;
                    self.lines.push(Line::takeover(size, signal, took));
                }
            }
        }
        Ok(())
    }

    async fn one_size(&mut self, size: u32) -> Result<()> {
        let arguments = self.arguments;
        let compared: Vec<_> =
            [Row::Request, Row::Burst, Row::Verdict].into_iter().filter(|row| arguments.wants(*row)).collect();
        let mut floors = Vec::new();
        for &row in &compared {
            self.announce(&format!("{row:?}: the floor"));
            let _floor = Floor::start(self.world, row).await?;
            floors.push(self.time(row, size, floor::SERVER).await?);
        }

        self.announce("starting the controller");
        let (subject, took) = Subject::start(self.world, &self.binary).await?;
        let start = Start { size, took, cpu: subject.cpu_time()? };
        if arguments.wants(Row::Ready) {
            self.lines.push(Line::ready(start, self.first_start));
        }
        self.first_start.get_or_insert(start);

        for (row, floor) in compared.into_iter().zip(floors) {
            self.announce(&format!("{row:?}: the controller"));
            let calls_before = subject.until_quiet().await?;
            let timings =
                self.time(row, size, Server { request: REQUEST, verdict: "machine-preserver.io/verdict" }).await?;
            self.lines.push(match row {
                Row::Verdict => Line::verdict(size, &timings, &floor, subject.until_quiet().await?.since(calls_before)),
                _ => Line::hold(row, size, &timings, &floor),
            });
        }
        if arguments.wants(Row::Idle) {
            self.announce("Idle");
            let (calls_before, cpu_before) = (subject.until_quiet().await?, subject.cpu_time()?);
            let events = self.fleet.heartbeats().await?;
            // Before the calls are counted, since a scrape takes CPU in proportion to the holds.
            let cost = subject.cpu_time_at_rest().await?.saturating_sub(cpu_before) / events;
            let calls = subject.until_quiet().await?.since(calls_before);
            self.lines.extend([Line::idle(size, events, calls), Line::event_cost(size, cost, self.first_event_cost)]);
            self.first_event_cost.get_or_insert(cost);
        }
        let is_last = arguments.sizes.last() == Some(&size);
        let outcome = if arguments.wants(Row::Expiry) && is_last { self.expire(size).await } else { Ok(()) };
        if arguments.wants(Row::Memory) {
            self.lines.push(Line::memory(size, subject.peak_kibibytes()?));
        }
        outcome
    }

    async fn expire(&mut self, size: u32) -> Result<()> {
        self.announce("Expiry");
        let (machines, per_second) = (self.fleet.take(size / 10)?, self.arguments.expiries_per_second);
        let lateness = measure::expiries(self.world.target(), &machines, per_second).await?;
        self.lines.push(Line::expiry(size, per_second, &lateness));
        Ok(())
    }

    async fn time(&mut self, row: Row, size: u32, server: Server) -> Result<Timings> {
        let (api, tenth) = (self.world.target(), size / 10);
        match row {
            Row::Burst => measure::burst(api, &self.fleet.take(tenth)?, server).await,
            Row::Verdict => measure::verdicts(api, &self.fleet.take(tenth.min(measure::SAMPLES))?, server).await,
            _ => measure::requests(api, &self.fleet.take(tenth.min(measure::SAMPLES))?, server).await,
        }
    }
}
