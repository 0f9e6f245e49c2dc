//! Builds the product for the demo.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Builds the product's binaries, and returns the controller's path.
pub(super) fn controller() -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Naming the demo as well selects the features with which it has just been built.
    cargo.args(["build", "--workspace", "--bins", "--test", "demo", "--message-format=json-render-diagnostics"]);
    // Cargo set these to describe this package. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot start cargo")?;
    ensure!(output.status.success(), "the product did not build");

    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok);
    let mut ours = messages.filter(|message| message["target"]["name"] == "machine-preserver");
    ours.find_map(|message| message["executable"].as_str().map(PathBuf::from)).context("cargo built no controller")
}
