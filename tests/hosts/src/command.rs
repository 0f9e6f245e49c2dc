//! Running a program to its end, and waiting for one that goes on.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sandbox::{Outcome, poll};

/// How long to wait for anything. Generous, since only a failure uses it up.
pub const TIMEOUT: Duration = Duration::from_mins(2);

/// The standard output of a command that succeeds. The error of one that fails has all its output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot start {command:?}"))?;
    let [out, error] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?} ended with {}\n{out}{error}", output.status);
    Ok(out.into_owned())
}

/// Repeats `check` until it gives `true` or `Some`. An error counts as not yet, and the last one is reported.
pub async fn until<O: Outcome>(goal: &str, mut check: impl AsyncFnMut() -> Result<O>) -> Result<O::Value> {
    let mut last_error = String::new();
    let reached = poll(TIMEOUT, async || {
        check().await.inspect_err(|error| last_error = format!(". The last error: {error:#}")).ok()?.reached()
    });
    reached.await.with_context(|| format!("waited {TIMEOUT:?} in vain until {goal}{last_error}"))
}
