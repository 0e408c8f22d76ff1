//! Brings the schema up to date, beside instances that are serving.

use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use mysql_async::{OptsBuilder, Pool};
use refinery::{AsyncMigrate, Migration};
use refinery_core::traits::r#async::{AsyncQuery, AsyncTransaction};
use regex::Regex;

use super::sql::sql;
use super::{Error, Result, Store};

refinery::embed_migrations!("sql");

const HISTORY: &str = "schema_migrations";
/// How long migrations may take, our own or those of the instance that got there first.
const TIMEOUT: Duration = Duration::from_secs(3600);
/// While an `ALTER` waits for a table, so does everyone else. It gives way, and tries again after this.
const PAUSE_WHEN_TABLE_IS_BUSY: Duration = Duration::from_secs(2);

const ACCESS_DENIED: u16 = 1142;
const NO_SUCH_TABLE: u16 = 1146;
/// A column or an index that is there already, or a constraint that has gone already.
const ALREADY_DONE: [u16; 4] = [1060, 1061, 1091, 3940];

impl Store {
    pub async fn migrate(&self) -> Result<()> {
        let started = Instant::now();
        let mut lock = self.session().await?;
        while !lock.try_lead("migrate", 1).await? {
            if started.elapsed() > TIMEOUT {
                return Err(Error::Unfit("another instance has been migrating for an hour".into()));
            }
        }
        lock.execute(sql("SET wait_timeout = ?", &[&(TIMEOUT.as_secs() as i64)])).await?;

        let mut runner = migrations::runner();
        runner.set_migration_table_name(HISTORY);
        let settings = vec!["SET time_zone = '+00:00', lock_wait_timeout = 1"];
        let mut migrator =
            Migrator(Pool::new(OptsBuilder::from_opts(self.options().clone()).setup(settings)));
        let migrate = async {
            migrator.check_grants(runner.get_migrations(), self.database()).await?;
            runner.run_async(&mut migrator).await.map_err(explain)
        };
        let report = tokio::time::timeout(TIMEOUT, migrate).await;
        let report =
            report.map_err(|_| Error::Unfit("the migrations took more than an hour".into()))?;
        migrator.0.disconnect().await?;
        for migration in report?.applied_migrations() {
            tracing::info!(%migration, "applied a migration");
        }
        Ok(())
    }
}

/// Runs migrations a statement at a time. MySQL cannot roll back one that was cut short, so the
/// statements that it got through are passed over when it runs again.
struct Migrator(Pool);

impl Migrator {
    /// So that a start which lacks a grant changes nothing.
    async fn check_grants(&self, migrations: &[Migration], database: &str) -> Result<()> {
        let mut connection = self.0.get_conn().await?;
        let newest = format!("SELECT COALESCE(MAX(version), 0) FROM {HISTORY}");
        let applied = match connection.query_first(newest).await.map_err(Error::from) {
            Err(Error::Refused { code: NO_SUCH_TABLE, .. }) => 0,
            newest => newest?.unwrap_or(0),
        };
        let alter = Regex::new(r"ALTER TABLE \w+").expect("the pattern is valid");
        let pending = migrations.iter().filter(|migration| migration.version() > applied);
        for alter in pending.filter_map(Migration::sql).flat_map(|sql| alter.find_iter(sql)) {
            // This always fails, and MySQL looks at the grants first.
            let trial = connection.query_drop(format!("{} DROP no_such_column", alter.as_str()));
            if let Err(Error::Refused { code: ACCESS_DENIED, .. }) =
                trial.await.map_err(Error::from)
            {
                return Err(Error::Unfit(format!(
                    "the migrations need a grant that cartd's MySQL user lacks, and nothing has been \
                     changed: GRANT ALTER, CREATE, INSERT ON `{database}`.* to that user"
                )));
            }
        }
        Ok(())
    }
}

impl AsyncTransaction for Migrator {
    type Error = Error;

    async fn execute<'a, T: Iterator<Item = &'a str> + Send + 'a>(
        &mut self,
        scripts: T,
    ) -> Result<usize> {
        let mut connection = self.0.get_conn().await?;
        let scripts: Vec<_> = scripts.collect();
        let statements: Vec<_> = scripts.iter().flat_map(|script| script.split(";\n")).collect();
        for statement in statements.into_iter().filter(|statement| !statement.trim().is_empty()) {
            loop {
                match connection.query_drop(statement).await.map_err(Error::from) {
                    Err(Error::Locked) => {
                        tracing::warn!("a migration is waiting for a table that is in use");
                        tokio::time::sleep(PAUSE_WHEN_TABLE_IS_BUSY).await;
                    }
                    Err(Error::Refused { code, .. }) if ALREADY_DONE.contains(&code) => break,
                    result => break result?,
                }
            }
        }
        Ok(scripts.len())
    }
}

impl AsyncQuery<Vec<Migration>> for Migrator {
    async fn query(&mut self, query: &str) -> Result<Vec<Migration>> {
        Ok(AsyncQuery::query(&mut self.0, query).await?)
    }
}

impl AsyncMigrate for Migrator {}

fn explain(error: refinery::Error) -> Error {
    Error::Unfit(match error.kind() {
        refinery::error::Kind::MissingVersion(migration) => {
            format!(
                "the database has the migration {migration}, so its schema is newer than this cartd: upgrade cartd"
            )
        }
        _ => format!("the migrations failed: {error}"),
    })
}
