//! Runs the product's commands against a site, as its administrator and without a terminal.

use std::path::Path;
use std::process::Stdio;

use sandbox::Proxy;
use tokio::process::Command;

use super::{PLUGIN, Site};
use crate::CONTROLLER;

/// What a command printed on both of its streams: `Ok` if it succeeded.
pub type Said = Result<String, String>;

impl Site {
    /// `kubectl preserve`.
    pub async fn plugin(&self, line: &str) -> Said {
        run(Command::new(PLUGIN).args(line.split_whitespace()), &self.kubeconfig()).await
    }

    /// `kubectl preserve`, which reaches its cluster through a proxy.
    pub async fn plugin_through(&self, proxy: &Proxy, line: &str) -> Said {
        let (direct, kubeconfig) = (std::fs::read_to_string(self.kubeconfig()).unwrap(), self.scratch_path("by-proxy"));
        std::fs::write(&kubeconfig, direct.replace(&self.target_plane().url(), &proxy.url())).unwrap();
        run(Command::new(PLUGIN).args(line.split_whitespace()), &kubeconfig).await
    }

    /// `machine-preserver cleanup`.
    pub async fn cleanup(&self, flags: &[&str]) -> Said {
        let mut command = Command::new(CONTROLLER);
        command.arg("cleanup").args(self.product_arguments()).args(["--node-selector", &self.node_selector()]);
        run(command.args(flags), &self.kubeconfig()).await
    }
}

async fn run(command: &mut Command, kubeconfig: &Path) -> Said {
    command.arg("--kubeconfig").arg(kubeconfig).env("NO_COLOR", "1").stdin(Stdio::null());
    let output = command.kill_on_drop(true).output().await.expect("the product's binary");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(text) }
}
