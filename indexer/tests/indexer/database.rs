//! An empty database for each test. The end-to-end tests use this file too.

use std::{
    fs,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::Result;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};
use tempfile::TempDir;

use super::postgres::Postgres;

pub(crate) struct Database {
    pub(crate) url: String,
    /// For anything else that the test writes.
    pub(crate) folder: TempDir,
}

impl Database {
    pub(crate) fn sqlite() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        Ok(Self { url: format!("sqlite://{}/index.sqlite", folder.path().display()), folder })
    }

    pub(crate) async fn postgres() -> Result<Self> {
        static SERVER: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        static DATABASES: AtomicU32 = AtomicU32::new(0);

        let name = format!("test{}", DATABASES.fetch_add(1, Ordering::Relaxed));
        let mut admin = PgConnection::connect(&SERVER.url("postgres", "postgres")).await?;
        admin.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await?;
        Ok(Self { url: SERVER.url("postgres", &name), folder: tempfile::tempdir()? })
    }

    pub(crate) fn is_postgres(&self) -> bool {
        self.url.starts_with("postgres")
    }

    /// Runs `sql` behind the indexer's back.
    pub(crate) async fn execute(&self, sql: &'static str) -> Result<u64> {
        Ok(match self.is_postgres() {
            true => PgConnection::connect(&self.url).await?.execute(sql).await?.rows_affected(),
            false => {
                SqliteConnection::connect(&self.url).await?.execute(sql).await?.rows_affected()
            }
        })
    }

    /// Leaves the schema that `release` had, from 1 to 3.
    pub(crate) async fn go_back_to(&self, release: u32) -> Result<()> {
        let undo = [
            "DROP TABLE channels; DELETE FROM _sqlx_migrations WHERE version > 1",
            "DROP TABLE chequebooks; DROP TABLE cheque_totals; DROP TABLE forfeits; DROP TABLE sales;
            DROP TABLE tool_earnings; DROP TABLE payer_days; DROP TABLE returning_payers;
            ALTER TABLE deployment DROP COLUMN close_delay_blocks;
            ALTER TABLE deployment DROP COLUMN asset;
            ALTER TABLE deployment DROP COLUMN asset_symbol;
            ALTER TABLE deployment DROP COLUMN asset_decimals;
            DELETE FROM _sqlx_migrations WHERE version > 2",
            // Nothing reads the two tables that the fifth migration drops.
            "DROP TABLE shortfalls; DROP TABLE tool_days; DROP TABLE purchases;
            DROP TABLE reputations; DROP INDEX payments_by_time;
            ALTER TABLE deployment DROP COLUMN contract_version;
            CREATE TABLE payer_days (tool BIGINT); CREATE TABLE returning_payers (tool BIGINT);
            DELETE FROM _sqlx_migrations WHERE version > 4",
        ];
        for sql in undo[release as usize - 1..].iter().rev() {
            self.execute(sql).await?;
        }
        Ok(())
    }

    /// Takes the lock from its holder, without telling it.
    pub(crate) async fn break_lock(&self) -> Result<()> {
        if !self.is_postgres() {
            return Ok(fs::remove_file(self.folder.path().join("index.sqlite.lock"))?);
        }
        let disconnect = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
            WHERE datname = current_database() AND application_name = 'toolbooth-writer'";
        self.execute(disconnect).await.map(drop)
    }
}
