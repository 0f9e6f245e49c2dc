//! The flags for evidence.

use super::Location;
use crate::installation::dns_label;

/// What both `run` and `manifests` must know, since the roles depend on it.
#[derive(Clone, Debug, PartialEq, Eq, clap::Args)]
#[group(skip)]
pub struct Switches {
    /// Keep the evidence of a failed held machine, on its node and in the cluster
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub evidence: bool,
    /// Let containers' logs leave the node without a person asking for them
    #[arg(long, value_name = "BOOL", default_value = "true", num_args = 0..=1, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub keep_logs: bool,
    /// A pod template in the case namespace, to run for each held failure. It can be repeated
    #[arg(long = "step", value_name = "NAME", value_parser = step_name)]
    pub steps: Vec<String>,
}

pub fn step_name(text: &str) -> Result<String, &'static str> {
    dns_label(text.trim())
        .map_err(|_| "expected the name of a PodTemplate: at most 63 lower-case letters, digits and dashes")
}

impl Default for Switches {
    fn default() -> Self {
        Self { evidence: true, keep_logs: true, steps: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    pub switches: Switches,
    /// The bucket for whole archives: s3://BUCKET/PREFIX, az://CONTAINER/PREFIX or gs://BUCKET/PREFIX
    #[arg(long, value_name = "URL")]
    #[expect(clippy::doc_markdown, reason = "this is the text of --help")]
    pub evidence_store: Option<Location>,
    /// Send the kept emptyDir files to the bucket too
    #[arg(long, requires = "evidence_store")]
    pub evidence_volumes: bool,
}

impl Options {
    /// Refuses flags that would have no effect.
    pub fn check(&self) -> anyhow::Result<()> {
        let is_used = self.evidence_store.is_some() || !self.switches.steps.is_empty();
        anyhow::ensure!(
            self.switches.evidence || !is_used,
            "--evidence-store and --step do not go with --evidence=false"
        );
        Ok(())
    }
}
