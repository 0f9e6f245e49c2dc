//! A lone etcd member, whose data can be backed up and restored.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::process::{Process, Scratch, free_port};

pub(super) struct Etcd {
    process: Process,
    command: Command,
    pub url: String,
    data: PathBuf,
    log: PathBuf,
}

impl Etcd {
    pub fn start(program: PathBuf, scratch: &Scratch, is_measured: bool) -> Result<Self> {
        let [url, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let (mut command, data, log) = (Command::new(program), scratch.path("etcd"), scratch.path("etcd.log"));
        command.arg("--data-dir").arg(&data).args([
            &format!("--listen-client-urls={url}"),
            &format!("--advertise-client-urls={url}"),
            &format!("--listen-peer-urls={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
            &format!("--initial-cluster=default={peer}"),
            "--unsafe-no-fsync",
            // A lone member still waits out an election before it serves.
            "--heartbeat-interval=100",
            "--election-timeout=500",
        ]);
        if !is_measured {
            // Under a test's light load, its threads would mostly wake each other and collect its small heap.
            command.env("GOGC", "800").env("GOMAXPROCS", "1");
        }
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        Ok(Self { process: Process::spawn(&mut command, &log)?, command, url, data, log })
    }

    pub fn back_up(&mut self) -> Result<()> {
        self.while_stopped(|data| copy(data, &data.with_extension("backup")))
    }

    pub fn restore(&mut self) -> Result<()> {
        self.while_stopped(|data| {
            fs::remove_dir_all(data)?;
            copy(&data.with_extension("backup"), data)
        })
    }

    fn while_stopped(&mut self, work: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.process.kill();
        work(&self.data)?;
        self.process = Process::spawn(&mut self.command, &self.log)?;
        Ok(())
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        return Ok(fs::copy(from, to).map(drop)?);
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy(&from.join(&name), &to.join(&name))
    })
}
