//! A private MySQL or MariaDB, with a binlog and at full durability.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use mysql_async::{Conn, Opts, OptsBuilder};

use super::process::{Process, find_program, free_port};

pub struct Mysql {
    pub process: Process,
    pub port: u16,
    password: String,
    directory: PathBuf,
    options: Vec<String>,
}

fn server() -> Result<PathBuf> {
    find_program(&["mariadbd", "mysqld"])
}

/// Paths are relative, because MariaDB's installer splits one at a space, and TMPDIR at a colon.
fn command(program: &Path, directory: &Path, data: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(directory).arg("--no-defaults").arg(format!("--datadir=./{data}"));
    // A starting server deletes every temporary table that it finds there, whoever made it.
    command.env("TMPDIR", ".");
    command.args(rustix::process::geteuid().is_root().then_some("--user=root"));
    command
}

async fn connect(url: &str) -> Result<Conn> {
    Ok(Conn::new(OptsBuilder::from_opts(Opts::from_url(url)?).prefer_socket(false)).await?)
}

impl Mysql {
    /// What `mysqld --version` says.
    pub fn version() -> Result<String> {
        Ok(String::from_utf8_lossy(&Command::new(server()?).arg("--version").output()?.stdout)
            .trim()
            .into())
    }

    /// Makes `directory/data`, unless it is there.
    pub fn initialize(directory: &Path, options: &[String]) -> Result<()> {
        let (data, unfinished) = (directory.join("data"), directory.join("data.new"));
        if data.exists() {
            return Ok(());
        }
        let _ = std::fs::remove_dir_all(&unfinished);
        std::fs::create_dir_all(directory)?;
        let (program, mode) = if Self::version()?.contains("MariaDB") {
            (find_program(&["mariadb-install-db", "mysql_install_db"])?, "--skip-test-db")
        } else {
            (server()?, "--initialize-insecure")
        };
        let output = command(&program, directory, "data.new").arg(mode).args(options).output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "cannot set MySQL up in {}:\n{said}", directory.display());
        Ok(std::fs::rename(unfinished, data)?)
    }

    /// Starts it with a database `cartd`, and a user `cartd` who may do anything.
    pub async fn start(directory: &Path, options: Vec<String>) -> Result<Self> {
        Self::initialize(directory, &[])?;
        let (directory, port, password) =
            (std::path::absolute(directory)?, free_port()?, super::random_secret());
        let user = "'cartd'@'127.0.0.1'";
        let statements = format!(
            "SET sql_log_bin = 0;\nCREATE DATABASE IF NOT EXISTS cartd;\nCREATE USER IF NOT EXISTS {user};\n\
             ALTER USER {user} IDENTIFIED BY '{password}';\nGRANT ALL ON *.* TO {user} WITH GRANT OPTION;\n"
        );
        std::fs::write(directory.join("init.sql"), statements)?;
        let process = Self::spawn(&directory, port, &options)?;
        let mut mysql = Self { process, port, password, directory, options };
        mysql.wait_until_ready().await?;
        Ok(mysql)
    }

    fn spawn(directory: &Path, port: u16, options: &[String]) -> Result<Process> {
        let mut command = command(&server()?, directory, "data");
        // The socket's path is relative, because an absolute one can be too long.
        command.args([
            "--bind-address=127.0.0.1",
            "--socket=mysql.sock",
            "--skip-name-resolve",
            "--loose-mysqlx=OFF",
        ]);
        command.args([
            "--log-bin=binlog",
            "--binlog-format=ROW",
            "--sync-binlog=1",
            "--loose-binlog-expire-logs-seconds=86400",
        ]);
        command.args([format!("--port={port}"), format!("--server-id={port}")]);
        command.arg(format!("--init-file={}", directory.join("init.sql").display())).args(options);
        Process::spawn(&mut command, &directory.join("mysql.log"))
    }

    async fn wait_until_ready(&mut self) -> Result<()> {
        let url = self.url();
        self.process.wait_until(|| async { connect(&url).await.is_ok() }).await.context("MySQL")
    }

    pub async fn connect(&self) -> Result<Conn> {
        connect(&self.url()).await
    }

    /// Starts it again on the same port and data, killing it first if it still runs.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.kill();
        self.process = Self::spawn(&self.directory, self.port, &self.options)?;
        self.wait_until_ready().await
    }

    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// The URL through a proxy on another port.
    pub fn url_at(&self, port: u16) -> String {
        format!("mysql://cartd:{}@127.0.0.1:{port}/cartd", self.password)
    }
}
