//! An S3 bucket on loopback, served by `rclone serve s3`, which refuses a wrong signature.

use std::{fs, net::TcpStream, path::PathBuf, process::Command};

use crate::{Process, Program, TIMEOUT, World, free_port, poll};

pub struct Bucket {
    /// Has the objects as files.
    pub folder: PathBuf,
    port: u16,
    server: Option<Process>,
}

impl Bucket {
    /// The variables with which a client signs in.
    pub const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "dummy"), ("AWS_SECRET_ACCESS_KEY", "dummy-secret")];

    /// Its server is down until [`Self::start`].
    pub fn new(world: &World) -> Self {
        let folder = world.scratch_path("buckets/logs");
        fs::create_dir_all(&folder).expect("a writable directory");
        Self { folder, port: free_port(), server: None }
    }

    pub async fn start(&mut self) {
        let (buckets, [(_, id), (_, secret)]) = (self.folder.parent().expect("a parent"), Self::KEYS);
        let mut rclone = Command::new(Program::Rclone.path());
        rclone.args(["serve", "s3", "--config=", "--dir-cache-time=0", &format!("--auth-key={id},{secret}")]);
        rclone.arg(format!("--addr=127.0.0.1:{}", self.port)).arg(buckets);
        self.server = Some(Process::spawn(&mut rclone, &buckets.with_extension("log")).expect("rclone"));
        poll(TIMEOUT, async || TcpStream::connect(("127.0.0.1", self.port)).is_ok()).await.expect("rclone listens");
    }

    /// The flag of `run`.
    pub fn flag(&self) -> String {
        format!("--evidence-store=s3://logs/prod?region=us-east-1&endpoint=http://127.0.0.1:{}", self.port)
    }
}
