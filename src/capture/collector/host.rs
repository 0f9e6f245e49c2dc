//! Captures the host: its kernel's and its services' logs, its runtime, its disks and its processes.
//!
//! The image has no programs, and a journal is best read by its own systemd. So these are the host's, run in its root.

use std::{
    fmt::Write,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use futures::future::join_all;
use rustix::fs::{CWD, OFlags};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    time::timeout,
};

use super::{disk::Disk, link::open_in};
use crate::{base::last_lines, capture::Archive};

const PATH: &str = "/opt/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The programs run side by side, and a drain may be waiting.
const TIMEOUT: Duration = Duration::from_secs(8);
const LONGEST: usize = 512 << 10;

const JOURNAL: &str = "journalctl --quiet --no-pager --output=short-iso-precise --lines=5000";
/// Each file with the start and the rest of its command.
const COMMANDS: [(&str, &str, &str); 10] = [
    ("kernel.log", "dmesg", ""),
    // Unlike `dmesg`, this reaches back before a reboot.
    ("journal-kernel.log", JOURNAL, "_TRANSPORT=kernel"),
    ("journal-kubelet.log", JOURNAL, "--unit=kubelet --unit=k3s* --unit=rke2*"),
    ("journal-runtime.log", JOURNAL, "--unit=containerd --unit=crio"),
    ("journal-warnings.log", JOURNAL, "--priority=warning"),
    ("runtime-pods.txt", "crictl", "pods"),
    ("runtime-containers.txt", "crictl", "ps --all"),
    ("runtime-tasks.txt", "ctr", "--namespace=k8s.io tasks list"),
    ("disks.txt", "df", "-kl"),
    ("inodes.txt", "df", "-il"),
];
/// Only these of `/var/log`, since others such as cloud-init's hold the node's credentials.
pub const LOG_FILES: [&str; 7] =
    ["containerd.log", "daemon.log", "dmesg", "kern.log", "kubelet.log", "messages", "syslog"];
const PROC_FILES: [&str; 9] = [
    "pressure/cpu",
    "pressure/io",
    "pressure/memory",
    "loadavg",
    "meminfo",
    "uptime",
    "version",
    "diskstats",
    "1/mounts",
];

/// Runs one of the host's programs. The collector calls itself with this, since only a whole process can change root.
#[derive(clap::Args)]
pub struct OnHost {
    root: PathBuf,
    program: String,
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

/// Returns only if the program cannot be started.
pub fn run_on_host(OnHost { root, program, arguments }: &OnHost) -> anyhow::Error {
    let error = match std::os::unix::fs::chroot(root) {
        Ok(()) => {
            std::process::Command::new(program).args(arguments).current_dir("/").env_clear().env("PATH", PATH).exec()
        }
        Err(error) => error,
    };
    anyhow::anyhow!("cannot run the host's {program}: {error}")
}

/// The files are all in one folder, and each has at most the last 512 KiB.
pub async fn capture(disk: &Disk) -> Archive {
    let outputs = join_all(COMMANDS.map(|(_, start, rest)| output(&disk.root, format!("{start} {rest}"))));
    let disk = disk.clone();
    let (outputs, files) = tokio::join!(outputs, timeout(TIMEOUT, tokio::task::spawn_blocking(move || files(&disk))));
    let mut archive = files
        .ok()
        .and_then(Result::ok)
        .unwrap_or_else(|| Archive::lacking(&["files"], "the host's /var/log or /proc did not answer"));
    for ((file, ..), (text, problem)) in COMMANDS.into_iter().zip(outputs) {
        if problem.is_none() || !text.is_empty() {
            archive.add(&[file], text);
        }
        if let Some(why) = problem {
            archive.lacks(&[file], why);
        }
    }
    archive
}

/// What a command printed, and why that may not be all.
async fn output(root: &Path, line: String) -> (String, Option<String>) {
    let (mut printed, mut complaint) = (Vec::new(), Vec::new());
    let run = async {
        let mut command = Command::new("/proc/self/exe");
        command.arg("on-host").arg(root).args(line.split_whitespace()).kill_on_drop(true);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (out, error) = (child.stdout.take(), child.stderr.take());
        tokio::try_join!(read_end(out, &mut printed, LONGEST), read_end(error, &mut complaint, 300))?;
        child.wait().await
    };
    let problem = match timeout(TIMEOUT, run).await {
        Ok(Ok(status)) if status.success() => None,
        Ok(Ok(status)) => {
            Some(format!("{} ({status})", String::from_utf8_lossy(&complaint).trim().trim_start_matches("error: ")))
        }
        Ok(Err(error)) => Some(error.to_string()),
        Err(_) => Some(format!("`{}` did not finish within {} s", line.trim(), TIMEOUT.as_secs())),
    };
    (last_lines(&String::from_utf8_lossy(&printed), LONGEST).into(), problem)
}

async fn read_end(from: Option<impl AsyncRead + Unpin>, end: &mut Vec<u8>, most: usize) -> io::Result<()> {
    let (Some(mut from), mut piece) = (from, vec![0; 16 << 10]) else { return Ok(()) };
    loop {
        let count = from.read(&mut piece).await?;
        if count == 0 {
            return Ok(());
        }
        // The byte to spare shows whether the first line is whole.
        end.drain(..(end.len() + count).saturating_sub(most + 1).min(end.len()));
        end.extend_from_slice(&piece[..count]);
    }
}

/// The last whole lines of a regular file.
pub fn end_of_file(path: &Path, most: usize) -> io::Result<String> {
    let (mut file, mut bytes) = (File::from(open_in(CWD, path, OFlags::empty())?), Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most as u64 + 1)))?;
    file.take(most as u64 + 1).read_to_end(&mut bytes)?;
    Ok(last_lines(&String::from_utf8_lossy(&bytes), most).into())
}

fn files(disk: &Disk) -> Archive {
    let mut archive = Archive::default();
    let logs = LOG_FILES.map(|name| (name.to_owned(), disk.at("/var/log").join(name)));
    let of_proc = PROC_FILES
        .map(|name| (format!("{}.txt", name.trim_start_matches("1/").replace('/', "-")), disk.at("/proc").join(name)));
    for (name, path) in logs.into_iter().filter(|(_, path)| path.exists()).chain(of_proc) {
        match end_of_file(&path, LONGEST) {
            Ok(text) => archive.add(&[&name], text),
            Err(error) => archive.lacks(&[&name], error),
        }
    }
    archive.add(&["processes.txt"], processes(&disk.at("/proc")));
    archive
}

/// Without their arguments, which hold passwords.
fn processes(proc: &Path) -> String {
    let mut table = String::from("PID PARENT STATE THREADS RESIDENT-PAGES CPU-TICKS NAME\n");
    for entry in fs::read_dir(proc).into_iter().flatten().flatten() {
        let stat = fs::read(entry.path().join("stat")).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        let Some(((id, name), rest)) =
            stat.rsplit_once(") ").and_then(|(head, rest)| Some((head.split_once(" (")?, rest)))
        else {
            continue;
        };
        let fields: Vec<&str> = rest.split(' ').collect();
        let [state, parent, user, system, threads, pages] =
            [0, 1, 11, 12, 17, 21].map(|place| *fields.get(place).unwrap_or(&"-"));
        let _ =
            writeln!(table, "{id} {parent} {state} {threads} {pages} {user}+{system} {}", crate::base::printable(name));
        if table.len() > LONGEST {
            table.push_str("There were more.\n");
            break;
        }
    }
    table
}
