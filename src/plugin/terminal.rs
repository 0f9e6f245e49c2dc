//! Everything that is printed passes through here, so that what a user or a cluster wrote stays text.

use std::{
    cell::Cell,
    fmt::Write as _,
    io::{self, ErrorKind, IsTerminal, Write},
    process::ExitCode,
};

use anstyle::AnsiColor;
use clap::{
    ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use serde::Serialize;

use crate::base::printable;

/// The forms in which a list can be printed, besides the usual table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Wide,
    Json,
    Yaml,
    Name,
}

/// The flags of a command that prints a table.
#[derive(clap::Args)]
#[group(skip)]
pub struct Output {
    /// The form of the output
    #[arg(long = "output", short = 'o', value_name = "FORMAT", ignore_case = true)]
    pub format: Option<Format>,
    /// Print a table without its header
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set, hide_default_value = true, hide_possible_values = true)]
    pub no_headers: bool,
}

/// The flag of a command that prints a text for people, or else data.
#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct DataOutput {
    /// Print data in this form
    #[arg(long = "output", short = 'o', value_name = "FORMAT", ignore_case = true,
          value_parser = PossibleValuesParser::new(["json", "yaml"]).try_map(|it| Format::from_str(&it, true)))]
    pub format: Option<Format>,
}

/// Several things as data. As in kubectl, one that was asked for by name is printed without this.
#[derive(Serialize)]
pub struct Items<T> {
    pub items: Vec<T>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Bad,
    Good,
    Doubtful,
}

#[derive(Default)]
pub struct Terminal {
    is_closed: Cell<bool>,
    has_failed: Cell<bool>,
}

impl Terminal {
    /// Prints text that is known to be safe. A reader that has left stops the output, and not a change half way.
    pub fn raw(&self, text: &str) {
        if self.is_closed() {
            return;
        }
        let mut out = anstream::stdout().lock();
        if let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
            self.is_closed.set(true);
            if error.kind() != ErrorKind::BrokenPipe {
                self.fail(&anyhow::anyhow!("cannot write the output: {error}"));
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    pub fn line(&self, text: &str) {
        self.raw(&format!("{}\n", printable(text)));
    }

    /// Prints a line that starts in colour.
    pub fn toned(&self, tone: Tone, start: &str, rest: &str) {
        let colour = match tone {
            Tone::Bad => AnsiColor::Red,
            Tone::Good => AnsiColor::Green,
            Tone::Doubtful => AnsiColor::Yellow,
        }
        .on_default();
        self.raw(&format!("{colour}{}{colour:#}{}\n", printable(start), printable(rest)));
    }

    pub fn table(&self, indent: usize, rows: &[Vec<String>]) {
        self.raw(&table(indent, rows));
    }

    /// Prints a table whose first row is its header.
    pub fn listing(&self, output: &Output, rows: &[Vec<String>]) {
        self.table(0, rows.get(usize::from(output.no_headers)..).unwrap_or_default());
    }

    /// Prints JSON, or YAML if that is asked for.
    pub fn data(&self, format: Format, value: &impl Serialize) -> anyhow::Result<()> {
        let text = if format == Format::Yaml {
            serde_saphyr::to_string(value)?
        } else {
            serde_json::to_string_pretty(value)? + "\n"
        };
        self.raw(&escaped(&text));
        Ok(())
    }

    /// Reports an error, and makes the exit code say so. The command may go on with its other nodes.
    pub fn fail(&self, error: &anyhow::Error) {
        self.has_failed.set(true);
        print_to_stderr(&format!("error: {error:#}"));
    }

    pub fn exit_code(&self) -> ExitCode {
        if self.has_failed.get() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

/// Prints a line that is not part of the result.
pub fn print_to_stderr(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Asks a question. `None` if nobody is there to see and answer it.
pub fn confirm(question: &str) -> Option<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return None;
    }
    write!(io::stderr(), "{} [y/N] ", printable(question)).ok()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).ok()?;
    Some(matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes"))
}

pub fn table(indent: usize, rows: &[Vec<String>]) -> String {
    let mut aligned = tabwriter::TabWriter::new(Vec::new()).padding(3);
    for row in rows {
        let cells: Vec<String> = row.iter().map(|cell| printable(cell)).collect();
        // Writing to memory cannot fail.
        let _ = writeln!(aligned, "{:indent$}{}", "", cells.join("\t"));
    }
    let aligned = aligned.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&aligned).lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

pub fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(|cell| if cell.is_empty() { "-" } else { cell }.to_owned()).into()
}

/// `text`, cut to fit a column.
pub fn clipped(text: &str) -> String {
    const WIDTH: usize = 48;
    if text.chars().count() <= WIDTH {
        text.into()
    } else {
        text.chars().take(WIDTH - 3).chain("...".chars()).collect()
    }
}

/// JSON or YAML, with escapes for the characters that those allow and a terminal acts on.
fn escaped(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut safe, c| {
        if c < '\x7f' || printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            safe.push(c);
        } else {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        }
        safe
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_break_out_of_its_table() {
        let rows = [row(["a\tb\n\x1b[2J", "c"]), row(["", "d"])];
        assert_eq!(table(0, &rows), "a\\tb\\n\\u{1b}[2J   c\n-                 d\n");
    }

    #[test]
    fn escaped_json_is_harmless_and_means_the_same() {
        let text = "é\x1b\x7f\u{9b}\u{202e}";
        let json = escaped(&serde_json::to_string(text).unwrap());
        assert_eq!(printable(&json), json);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
