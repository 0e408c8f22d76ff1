//! One `cartd serve` process.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use cartd::local::Process;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, waitid};

use super::{Api, Proxy};

pub const CARTD: &str = env!("CARGO_BIN_EXE_cartd");
pub const GUEST_SECRET: &str = "guest-secret-for-the-tests-0123456789";

pub struct Instance {
    pub api: Api,
    pub process: Process,
    /// Its own ways to the two servers.
    pub mysql: Proxy,
    pub redis: Proxy,
    pub command: Command,
    pub(super) log: PathBuf,
}

impl Deref for Instance {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Instance {
    pub(super) async fn wait_until_up(&mut self) {
        let api = &self.api;
        self.process
            .wait_until(|| async { api.get("/healthz").send().await.is_ok() })
            .await
            .unwrap();
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Returns once every thread has stopped, which on a busy machine takes a while.
    pub fn pause(&mut self) {
        self.process.signal(Signal::STOP);
        let id = WaitId::Pid(Pid::from_raw(self.process.id() as i32).unwrap());
        waitid(id, WaitIdOptions::STOPPED).unwrap();
    }

    pub fn resume(&mut self) {
        self.process.signal(Signal::CONT);
    }

    /// Stops it as a deployment would, and starts this build with the same settings.
    #[cfg(feature = "upgrade-tests")]
    pub async fn upgrade(&mut self) {
        self.process.stop().await;
        let mut command = Command::new(CARTD);
        command.arg("serve").current_dir(self.command.get_current_dir().unwrap()).env_clear();
        command.envs(self.command.get_envs().map(|(name, value)| (name, value.unwrap())));
        self.command = command;
        self.restart().await;
    }

    /// On the same port, after `kill -9` if it still runs.
    pub async fn restart(&mut self) {
        self.kill();
        self.process = Process::spawn(&mut self.command, &self.log).unwrap();
        self.wait_until_up().await;
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let log = self.process.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            println!(
                "The log of {} ends:\n{}",
                self.url,
                lines[lines.len().saturating_sub(25)..].join("\n")
            );
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
