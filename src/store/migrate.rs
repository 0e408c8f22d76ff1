//! Brings the schema up to date.

use std::time::{Duration, Instant};

use mysql_async::{OptsBuilder, Pool};

use super::sql::sql;
use super::{Error, Result, Store};

refinery::embed_migrations!("sql");

const HISTORY: &str = "schema_migrations";
/// How long migrations may take, our own or those of the instance that got there first.
const PATIENCE: Duration = Duration::from_secs(3600);

impl Store {
    pub async fn migrate(&self) -> Result<()> {
        let started = Instant::now();
        let mut lock = self.session().await?;
        while !lock.try_lead("migrate", 1).await? {
            if started.elapsed() > PATIENCE {
                return Err(Error::Unfit("another instance has been migrating for an hour".into()));
            }
        }
        lock.execute(sql("SET wait_timeout = ?", &[&(PATIENCE.as_secs() as i64)])).await?;

        let mut runner = migrations::runner();
        runner.set_migration_table_name(HISTORY);
        let mut pool = Pool::new(
            OptsBuilder::from_opts(self.options().clone()).setup(vec!["SET time_zone = '+00:00'"]),
        );
        let report = tokio::time::timeout(PATIENCE, runner.run_async(&mut pool)).await;
        let report =
            report.map_err(|_| Error::Unfit("the migrations took more than an hour".into()))?;
        pool.disconnect().await?;
        for migration in report.map_err(explain)?.applied_migrations() {
            tracing::info!(%migration, "applied a migration");
        }
        Ok(())
    }
}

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
