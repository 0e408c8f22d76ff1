//! `cartd dev`.

use std::fs::{self, DirBuilder, File};
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use super::demo;
use super::serve::{Prepared, stop_signal};
use super::settings::{Servers, Service, Shop};
use crate::local::{Mysql, Process, Redis, random_secret};

#[derive(Args)]
#[command(after_help = "Example:
  cartd dev --data-dir /tmp/try --listen 127.0.0.1:9000")]
pub struct Dev {
    /// Where the data and the keys are kept between runs
    #[arg(long, env = "CARTD_DATA_DIR", default_value = ".cartd")]
    data_dir: PathBuf,
    #[command(flatten)]
    shop: Shop,
    #[command(flatten)]
    service: Service,
}

impl Dev {
    /// The servers that it starts are left in `started`, for the caller to stop.
    pub async fn run(mut self, started: &mut Vec<Process>) -> Result<()> {
        let directory = &self.data_dir;
        // The passwords and keys are inside these.
        for private in ["keys", "mysql", "redis"] {
            let created =
                DirBuilder::new().recursive(true).mode(0o700).create(directory.join(private));
            created.with_context(|| format!("cannot create {}", directory.display()))?;
        }
        let lock = File::create(directory.join("lock"))?;
        lock.try_lock()
            .ok()
            .with_context(|| format!("another cartd dev is using {}", directory.display()))?;
        // Held until the process ends, which is after its servers have.
        std::mem::forget(lock);

        let Service { api_key, admin_key, guest_secret, .. } = &mut self.service;
        for (name, key) in [("api", api_key), ("admin", admin_key), ("guest", guest_secret)] {
            if key.is_empty() {
                *key = made_up_key(&directory.join("keys").join(name))?;
            }
        }
        let prepared = Prepared::new(&self.service, true)?;
        let stop = stop_signal()?;

        eprintln!("Starting MySQL and Redis in {}", directory.display());
        let mysql =
            Mysql::start(&directory.join("mysql"), vec!["--performance-schema=OFF".into()]).await?;
        let password = random_secret();
        let redis =
            Redis::start(&directory.join("redis"), &format!("requirepass {password}"), &[]).await?;
        let redis_url = format!("redis://:{password}@127.0.0.1:{}", redis.port);
        let servers = Servers { mysql_url: mysql.url(), redis_url, mysql_ca: None, redis_ca: None };

        started.extend([mysql.process, redis.process]);

        self.shop.country.take_if(|country| country.is_empty());
        self.shop.country.get_or_insert(demo::COUNTRY.into());
        let engine = prepared.start_engine(&servers, self.shop).await?;
        let marker = directory.join("mysql/demo-loaded");
        if !marker.exists() {
            demo::load(&engine).await?;
            fs::write(marker, "")?;
        }
        let (address, env) = (prepared.address, directory.join("env"));
        write_env(&env, address, &self.service, &servers, &engine.config.currency)?;
        prepared.serve(engine, stop, || announce(address, &env)).await
    }
}

fn made_up_key(path: &Path) -> Result<String> {
    if !path.exists() {
        fs::write(path, random_secret())?;
    }
    Ok(fs::read_to_string(path)?)
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A file for the shell, so that the keys need never be printed.
fn write_env(
    path: &Path,
    address: SocketAddr,
    service: &Service,
    servers: &Servers,
    currency: &str,
) -> Result<()> {
    use std::io::Write;
    use std::os::unix::fs::OpenOptionsExt;
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    let first = |keys: &str| keys.split(',').next().unwrap_or_default().trim().to_owned();
    for (name, value) in [
        ("URL", &*format!("http://{address}")),
        ("API_KEY", &first(&service.api_key)),
        ("ADMIN_KEY", &first(&service.admin_key)),
        ("MYSQL_URL", &servers.mysql_url),
        ("REDIS_URL", &servers.redis_url),
        ("CURRENCY", currency),
    ] {
        writeln!(file, "export CARTD_{name}={}", quoted(value))?;
    }
    Ok(())
}

fn announce(address: SocketAddr, env: &Path) {
    let env = quoted(&std::path::absolute(env).unwrap_or(env.into()).to_string_lossy());
    println!(
        r#"
cartd is serving on http://{address}. Open that for the demo shop, or paste this into another terminal:

  . {env}
  curl "$CARTD_URL/v1/carts/u42/items" -H "Authorization: Bearer $CARTD_API_KEY" -d '{{"sku": "mug", "quantity": 2}}'

The console: http://{address}/console/ (the key: echo "$CARTD_ADMIN_KEY")
The API reference: http://{address}/docs/
"#
    );
}
