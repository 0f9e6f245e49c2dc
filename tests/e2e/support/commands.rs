//! Runs the product's commands against a site, as its administrator and without a terminal.

use std::process::Stdio;

use tokio::process::Command;

use super::Site;
use crate::CONTROLLER;

/// What a command printed on both of its streams: `Ok` if it succeeded.
pub type Said = Result<String, String>;

impl Site {
    /// `kubectl preserve`.
    pub async fn plugin(&self, line: &str) -> Said {
        self.run(Command::new(env!("CARGO_BIN_EXE_kubectl-preserve")).args(line.split_whitespace())).await
    }

    /// `machine-preserver cleanup`.
    pub async fn cleanup(&self, flags: &[&str]) -> Said {
        let mut command = Command::new(CONTROLLER);
        command.arg("cleanup").args(self.product_arguments()).args(["--node-selector", &self.node_selector()]);
        self.run(command.args(flags)).await
    }

    async fn run(&self, command: &mut Command) -> Said {
        command.arg("--kubeconfig").arg(self.kubeconfig()).env("NO_COLOR", "1").stdin(Stdio::null());
        let output = command.kill_on_drop(true).output().await.expect("the product's binary");
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(text) } else { Err(text) }
    }
}
