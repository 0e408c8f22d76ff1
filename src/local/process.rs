//! A child process that does not outlive us.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);

pub struct Process {
    child: Child,
    /// A shell that waits on a pipe from us. If we are killed the pipe closes, and it kills the child.
    /// Asking would not do: a MySQL whose directory has gone meanwhile never finishes stopping.
    watchdog: Child,
    log: PathBuf,
}

/// A port that is free now. It is below the range that outgoing connections take theirs from.
pub fn free_port() -> Result<u16> {
    // A port also looks free while its server starts or restarts.
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| rand::random_range(10_000..32_000))
        .take(100)
        .find(|port| GIVEN.lock().insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("found no free port")
}

/// The first of `names` that is installed. Servers are often in a directory that PATH leaves out.
pub(super) fn find_program(names: &[&str]) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories =
        std::env::split_paths(&path).chain(["/usr/sbin".into(), "/usr/libexec".into()]);
    directories
        // A server is started in a directory of its own, where a relative path leads elsewhere.
        .filter_map(|directory| directory.canonicalize().ok())
        .flat_map(|directory| names.iter().map(move |name| directory.join(name)))
        .find(|program| program.is_file())
        .with_context(|| {
            format!(
                "found no {} on PATH: install one, or start cartd with scripts/run",
                names.join(" or ")
            )
        })
}

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        // In groups of their own, so that Ctrl-C reaches us first and we stop them in order.
        let child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn();
        let child =
            child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -KILL "$0""#, &child.id().to_string()])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, watchdog, log: log.into() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok()??;
        // Its id may now be given to another process.
        let _ = self.watchdog.kill();
        Some(status)
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            let _ = rustix::process::kill_process(Pid::from_child(&self.child), signal);
        }
    }

    /// Fails with the end of the log if the process ends, or takes too long.
    pub async fn wait_until<F: Future<Output = bool>>(
        &mut self,
        mut is_ready: impl FnMut() -> F,
    ) -> Result<()> {
        let began = Instant::now();
        while !is_ready().await {
            if self.exit_status().is_some() || began.elapsed() > START_TIMEOUT {
                let log = self.log();
                let lines: Vec<_> = log.lines().collect();
                bail!(
                    "it did not start. {} ends:\n{}",
                    self.log.display(),
                    lines[lines.len().saturating_sub(12)..].join("\n")
                );
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Asks it to stop, and waits until it has.
    pub async fn stop(&mut self) -> Option<ExitStatus> {
        self.signal(Signal::TERM);
        let began = Instant::now();
        while self.exit_status().is_none() && began.elapsed() < STOP_TIMEOUT {
            tokio::time::sleep(POLL).await;
        }
        self.exit_status()
    }

    pub fn kill(&mut self) {
        let _ = self.watchdog.kill();
        let _ = self.watchdog.wait();
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
