//! The log.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::index::{Line, Report};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct LogOptions {
    /// The least severe level that is logged: error, warn, info or debug
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    /// The format of the log, on standard error [default: text on a terminal, else json]
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<Format>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogOptions {
    pub fn install(&self) {
        // What the libraries have to say comes back as errors, which we log with their context.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let is_terminal = std::io::stderr().is_terminal();
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let registry = tracing_subscriber::registry().with(ours);
        if self.log_format.map_or(is_terminal, |format| format == Format::Text) {
            registry.with(lines.with_ansi(is_terminal && std::env::var_os("NO_COLOR").is_none())).init();
        } else {
            registry.with(lines.json().flatten_event(true)).init();
        }
    }
}

impl Report {
    pub fn log(&self) {
        let node = self.node.as_ref().map(|node| &*node.name);
        let machine = self.machine.as_ref().map(|machine| &*machine.name).or(node);
        let pool = &*self.pool;
        for Line { event, text, .. } in &self.lines {
            let reason = event.name();
            if event.is_warning() {
                tracing::warn!(pool, machine, node, reason, "{text}");
            } else {
                tracing::info!(pool, machine, node, reason, "{text}");
            }
        }
    }
}
