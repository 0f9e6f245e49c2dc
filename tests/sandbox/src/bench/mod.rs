//! `cargo bench --bench controller`: the controller's speed and size on a real API server, beside a bare client.
//!
//! docs/performance.md describes each measure.

mod fleet;
mod floor;
mod instructions;
mod load;
mod measure;
mod relay;
mod seed;
mod subject;
mod table;
mod watch;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use futures::future::join_all;

use self::fleet::Fleet;
use self::floor::Floor;
use self::load::Setup;
use self::measure::{Server, Timings};
pub use self::relay::Relay;
use self::subject::Subject;
use self::table::Line;
use crate::{Program, Programs, World};

/// The key of the requests that the controller answers.
const REQUEST: &str = "machine-preserver.io/preserve";
/// On a Machine for as long as it is held, and so guarded.
const HELD: &str = "machine-preserver.io/expires-at";
const VERDICT: &str = "machine-preserver.io/verdict";
const CONTROLLER: Server = Server { request: REQUEST, verdict: VERDICT };
const HEARTBEATS: u32 = 1000;
const STARTS: usize = 3;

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
    /// The size of the rows mass-expiry, mass-failure, history, policies, plugin and seed, as a share of their full size
    #[arg(long, value_name = "PERCENT", default_value = "100", value_parser = clap::value_parser!(u32).range(1..=1000))]
    load: u32,
    /// The program to measure, with kubectl-preserve beside it [default: the one that cargo has built]
    #[arg(long, value_name = "FILE")]
    controller: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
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
    /// Calls while only Node heartbeats flow
    Idle,
    /// Instructions for each Node heartbeat. It needs valgrind
    Cpu,
    /// Time to ready
    Ready,
    /// A standby's takeover after SIGTERM and after SIGKILL, at the smallest size
    Takeover,
    /// The endings that a verdict waits for, when 150 holds expire in one second
    Overtake,
    /// The time to end 1,000 holds that expire in one second
    MassExpiry,
    /// A request on a Machine, while the target cluster hangs and 64 machines fail
    Hang,
    /// A request after every open connection has died silently
    Silence,
    /// Peak resident memory with 1,000 policies
    Policies,
    /// The series that are left of deleted pools
    Pools,
    /// `kubectl preserve hold -l` on 300 nodes, beside `kubectl annotate`
    Plugin,
    /// From a failure to its verdict and to its detach, with capture on and off
    Capture,
    /// The collector's peak memory while it keeps and uploads 1 GiB of logs
    Collector,
    /// The controller's peak memory and the size of the evidence, when 160 nodes with 250 pods each fail at once
    MassFailure,
    /// `history NODE` among 10 and among 1,000 full case files
    History,
    /// The Gardener extension and its shared guard, on a seed of 250 shoots
    Seed,
}

impl Row {
    /// Whether it is measured on the fleet that grows through `--sizes`.
    fn uses_sizes(self) -> bool {
        !load::TIMED.contains(&self) && !load::SIDE_BY_SIDE.contains(&self)
    }
}

impl Arguments {
    fn wants(&self, row: Row) -> bool {
        self.rows.is_empty() || self.rows.contains(&row)
    }
}

struct Bench<'a> {
    arguments: &'a Arguments,
    binary: &'a Path,
    world: &'a World,
    fleet: Fleet,
    lines: &'a mut Vec<Line>,
    /// What the smallest size gave, with which the larger ones are compared.
    first_event_cost: Option<u32>,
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

    if arguments.wants(Row::Cpu) {
        instructions::check_for_valgrind().await?;
    }

    let (began, mut lines) = (Instant::now(), Vec::new());
    let on_sizes = measure_sizes(arguments, &binary, began, &mut lines).await;
    let under_load = measure_loads(arguments, &binary, began, &mut lines).await;

    // What was measured before an error took minutes, and is still true.
    table::print(lines, &api_server_version()?, began.elapsed());
    on_sizes.and(under_load)
}

fn api_server_version() -> Result<String> {
    let output = std::process::Command::new(Programs::from_env().get(Program::ApiServer)?).arg("--version").output()?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().trim_start_matches("Kubernetes ").into())
}

fn announce(began: Instant, activity: &str) {
    eprintln!("{:4} s  {activity}", began.elapsed().as_secs());
}

async fn measure_sizes(arguments: &Arguments, binary: &Path, began: Instant, lines: &mut Vec<Line>) -> Result<()> {
    if !Row::value_variants().iter().any(|row| row.uses_sizes() && arguments.wants(*row)) {
        return Ok(());
    }
    let Setup { world, fleet, .. } = Setup::start(binary, false).await?;
    let world = &world;
    Bench { arguments, binary, world, fleet, lines, first_event_cost: None, began }.all_sizes().await
}

/// A row that fails does not stop the others.
async fn measure_loads(arguments: &Arguments, binary: &Path, began: Instant, lines: &mut Vec<Line>) -> Result<()> {
    let plugin = &binary.with_file_name("kubectl-preserve");
    let measure = async |row: Row| {
        if !arguments.wants(row) {
            return Ok(Vec::new());
        }
        announce(began, &format!("{row:?}"));
        let measured = load::measure(row, binary, plugin, arguments.load).await;
        let measured = measured.with_context(|| format!("{row:?} could not be measured"));
        measured.inspect_err(|error| announce(began, &format!("{error:#}")))
    };
    let mut outcomes = Vec::new();
    for row in load::TIMED {
        outcomes.push(measure(row).await);
    }
    outcomes.extend(join_all(load::SIDE_BY_SIDE.map(&measure)).await);
    lines.extend(outcomes.iter_mut().flatten().flat_map(std::mem::take));
    outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
}

impl Bench<'_> {
    fn announce(&self, activity: &str) {
        announce(self.began, activity);
    }

    async fn all_sizes(&mut self) -> Result<()> {
        for &size in &self.arguments.sizes {
            self.announce(&format!("growing the fleet to {size} machines"));
            self.fleet.grow_to(size).await?;
            if self.arguments.wants(Row::Cpu) {
                self.announce("Cpu");
                let cost = instructions::for_each_heartbeat(self.world, self.binary, &self.fleet).await?;
                self.lines.push(Line::event_cost(size, cost, self.first_event_cost));
                self.first_event_cost.get_or_insert(cost);
            }
            self.one_size(size).await?;
            if self.arguments.wants(Row::Takeover) && self.arguments.sizes.first() == Some(&size) {
                for signal in [subject::Signal::Terminate, subject::Signal::Kill] {
                    self.announce(&format!("a takeover after {}", signal.name()));
                    let took = subject::take_over(self.world, self.binary, &mut self.fleet, signal).await?;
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

        if arguments.wants(Row::Ready) {
            self.ready(size).await?;
        }
        self.announce("starting the controller");
        let (subject, _) = Subject::start(self.world.controller(self.binary)).await?;

        for (row, floor) in compared.into_iter().zip(floors) {
            self.announce(&format!("{row:?}: the controller"));
            let calls_before = subject.until_quiet().await?;
            let timings = self.time(row, size, CONTROLLER).await?;
            self.lines.push(match row {
                Row::Verdict => Line::verdict(size, &timings, &floor, subject.until_quiet().await?.since(calls_before)),
                _ => Line::hold(row, size, &timings, &floor),
            });
        }
        if arguments.wants(Row::Idle) {
            self.announce("Idle");
            let calls_before = subject.until_quiet().await?;
            self.fleet.heartbeats(HEARTBEATS).await?;
            self.lines.push(Line::idle(size, HEARTBEATS, subject.until_quiet().await?.since(calls_before)));
        }
        let is_last = arguments.sizes.last() == Some(&size);
        let outcome = if arguments.wants(Row::Expiry) && is_last { self.expire(size).await } else { Ok(()) };
        if arguments.wants(Row::Memory) {
            self.lines.push(Line::memory(size, subject.controller().peak_kibibytes()?));
        }
        outcome
    }

    /// The floor and the controller take turns, and the round with the median ratio counts.
    async fn ready(&mut self, size: u32) -> Result<()> {
        self.announce("Ready");
        let mut rounds = Vec::new();
        for _ in 0..STARTS {
            let floor = floor::start_up(self.world).await?;
            let (subject, took) = Subject::start(self.world.controller(self.binary)).await?;
            rounds.push((took, subject.cpu_time()?, floor));
        }
        rounds.sort_by_key(|(took, _, floor)| 1000 * took.as_micros() / floor.as_micros());
        let (took, cpu, floor) = rounds[STARTS / 2];
        self.lines.push(Line::ready(size, took, cpu, floor));
        Ok(())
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
