//! A private Redis or Valkey that saves nothing by itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::process::{Process, find_program, free_port};

pub struct Redis {
    pub process: Process,
    pub port: u16,
    directory: PathBuf,
    arguments: Vec<String>,
}

impl Redis {
    /// `settings` are lines of `redis.conf`, which unlike arguments other users cannot read.
    pub async fn start(directory: &Path, settings: &str, arguments: &[&str]) -> Result<Self> {
        std::fs::create_dir_all(directory)?;
        let port = free_port()?;
        std::fs::write(
            directory.join("redis.conf"),
            format!("bind 127.0.0.1\nport {port}\nsave \"\"\n{settings}\n"),
        )?;
        let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
        let mut redis = Self {
            process: Self::spawn(directory, &arguments)?,
            port,
            directory: directory.into(),
            arguments,
        };
        redis.wait_until_ready().await?;
        Ok(redis)
    }

    fn spawn(directory: &Path, arguments: &[String]) -> Result<Process> {
        let mut command = Command::new(find_program(&["valkey-server", "redis-server"])?);
        Process::spawn(
            command.current_dir(directory).arg("./redis.conf").args(arguments),
            &directory.join("redis.log"),
        )
    }

    async fn wait_until_ready(&mut self) -> Result<()> {
        let port = self.port;
        let answers = || async move {
            let mut stream = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
            stream.write_all(b"PING\r\n").await?;
            let mut reply = [0; 2];
            stream.read_exact(&mut reply).await?;
            // Anything but "-LOADING" will do, a request for the password too.
            std::io::Result::Ok(&reply != b"-L")
        };
        self.process
            .wait_until(|| async { answers().await.unwrap_or(false) })
            .await
            .context("Redis")
    }

    /// Starts it again on the same port, killing it first if it still runs.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.kill();
        self.process = Self::spawn(&self.directory, &self.arguments)?;
        self.wait_until_ready().await
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}
