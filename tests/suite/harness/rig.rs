//! The servers of one test.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use cartd::local::{Mysql, Process, Redis, free_port};
use mysql_async::Conn;
use mysql_async::prelude::{FromValue, Queryable};
use tempfile::TempDir;

use super::{ADMIN_KEY, API_KEY, Api, CARTD, GUEST_SECRET, Instance, Proxy};

pub struct Rig {
    pub mysql: Mysql,
    pub redis: Redis,
    directory: TempDir,
}

pub fn is_mariadb() -> bool {
    Mysql::version().unwrap().contains("MariaDB")
}

/// Starts on a copy of one empty data directory, because setting one up takes seconds.
pub async fn start_mysql(directory: &Path, more_options: &[&str]) -> Mysql {
    let version =
        Mysql::version().expect("run the tests with scripts/test, which installs the servers");
    let log_size = if version.contains("MariaDB") {
        "--innodb-log-file-size=32M"
    } else {
        "--innodb-redo-log-capacity=32M"
    };
    let mut options = ["--performance-schema=OFF", "--innodb-buffer-pool-size=64M", log_size]
        .map(String::from)
        .to_vec();

    let name = format!("mysql-{:x}", xxhash_rust::xxh3::xxh3_64(version.as_bytes()));
    let template = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&template).unwrap();
    let lock = File::create(template.join("lock")).unwrap();
    lock.lock().unwrap();
    Mysql::initialize(&template, &options).unwrap();
    drop(lock);

    std::fs::create_dir_all(directory).unwrap();
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(template.join("data"))
            .arg(directory)
            .status()
            .unwrap()
            .success()
    );
    // Each copy draws a server_uuid of its own.
    let _ = std::fs::remove_file(directory.join("data/auto.cnf"));
    options.extend(more_options.iter().map(ToString::to_string));
    Mysql::start(directory, options).await.unwrap()
}

pub async fn redis_command<T: redis::FromRedisValue>(redis: &Redis, words: &[&str]) -> T {
    let config = redis::AsyncConnectionConfig::new()
        .set_response_timeout(Some(super::TIMEOUT))
        .set_connection_timeout(None);
    let client = redis::Client::open(redis.url()).unwrap();
    let ask = async || {
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        redis::cmd(words[0]).arg(&words[1..]).query_async(&mut connection).await
    };
    // Each sentinel closes a server's connections when it changes that server's role.
    for _ in 0..3 {
        match ask().await {
            Err(error) if error.is_io_error() => {}
            reply => return reply.unwrap(),
        }
    }
    ask().await.unwrap()
}

impl Rig {
    pub async fn start() -> Self {
        Self::with_mysql_options(&[]).await
    }

    pub async fn with_mysql_options(options: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let mysql = start_mysql(&directory.path().join("mysql"), options).await;
        let redis =
            Redis::start(&directory.path().join("redis"), "repl-diskless-sync-delay 0", &[])
                .await
                .unwrap();
        Self { mysql, redis, directory }
    }

    /// `N` instances, with a mug at 1,250 and a tee at 2,400 in the catalog.
    pub async fn with_shop<const N: usize>() -> (Self, [Instance; N]) {
        let rig = Self::start().await;
        let instances = rig.shop(&[]).await;
        (rig, instances)
    }

    pub async fn shop<const N: usize>(&self, settings: &[(&str, &str)]) -> [Instance; N] {
        let mut instances = Vec::new();
        for _ in 0..N {
            instances.push(self.instance(settings).await);
        }
        instances[0].set_price("mug", 1250).await;
        instances[0].set_price("tee", 2400).await;
        instances.try_into().ok().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// `cartd`, with the settings that reach the servers directly and no others.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.directory.path()).env_clear();
        command.env("CARTD_MYSQL_URL", self.mysql.url()).env("CARTD_REDIS_URL", self.redis.url());
        command
            .env("CARTD_API_KEY", API_KEY)
            .env("CARTD_ADMIN_KEY", ADMIN_KEY)
            .env("CARTD_GUEST_SECRET", GUEST_SECRET);
        command
    }

    pub async fn cartd(
        &self,
        arguments: &[&str],
        settings: &[(&str, &str)],
    ) -> (Option<i32>, String) {
        let mut command = tokio::process::Command::from(self.command(CARTD));
        let output = command
            .args(arguments)
            .env("CARTD_LISTEN", "127.0.0.1:0")
            .envs(settings.iter().copied())
            .kill_on_drop(true)
            .output();
        let Output { status, stdout, stderr } =
            tokio::time::timeout(super::TIMEOUT, output).await.expect("it did not end").unwrap();
        (status.code(), String::from_utf8([stdout, stderr].concat()).unwrap())
    }

    pub async fn instance(&self, settings: &[(&str, &str)]) -> Instance {
        self.serve(CARTD, "serve", settings).await
    }

    pub async fn serve(
        &self,
        program: &str,
        argument: &str,
        settings: &[(&str, &str)],
    ) -> Instance {
        let (mysql, redis) = (Proxy::to(self.mysql.port).await, Proxy::to(self.redis.port).await);
        let port = free_port().unwrap();
        let mut command = self.command(program);
        command.arg(argument).env("CARTD_LISTEN", format!("127.0.0.1:{port}"));
        command
            .env("CARTD_MYSQL_URL", self.mysql.url_at(mysql.port))
            .env("CARTD_REDIS_URL", format!("redis://127.0.0.1:{}", redis.port));
        command.envs(settings.iter().copied());
        let log = self.path(&format!("cartd-{port}.log"));
        let process = Process::spawn(&mut command, &log).unwrap();
        let mut instance = Instance { api: Api::new(port), process, mysql, redis, command, log };
        instance.wait_until_up().await;
        instance
    }

    /// Runs statements as a person at a prompt would. The connection can be used to go on.
    pub async fn sql(&self, statements: &str) -> Conn {
        let mut connection = self.mysql.connect().await.unwrap();
        connection.query_drop(statements).await.unwrap();
        connection
    }

    pub async fn column<T: FromValue + Send + 'static>(&self, query: &str) -> Vec<T> {
        self.mysql.connect().await.unwrap().query(query).await.unwrap()
    }

    pub async fn number(&self, query: &str) -> i64 {
        self.column::<Option<i64>>(query).await.pop().flatten().unwrap_or(0)
    }

    pub async fn stored_units(&self, cart: &str) -> i64 {
        self.number(&format!("SELECT SUM(quantity) FROM cart_items WHERE cart_id = '{cart}'")).await
    }

    pub async fn epoch_id(&self) -> i64 {
        self.number("SELECT id FROM cache_epoch").await
    }

    pub async fn redis<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        redis_command(&self.redis, words).await
    }

    pub async fn cart_key(&self, cart: &str) -> String {
        format!("cartd:{:016x}:cart:{cart}", self.epoch_id().await)
    }

    pub async fn evict(&self, cart: &str) {
        self.redis::<()>(&["DEL", &self.cart_key(cart).await]).await;
    }

    pub async fn another_redis(&self, name: &str, settings: &str) -> Redis {
        Redis::start(&self.path(name), &format!("repl-diskless-sync-delay 0\n{settings}"), &[])
            .await
            .unwrap()
    }
}
