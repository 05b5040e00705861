//! The ledger's SQLite file, and what other processes may do with it while a gateway runs.

use std::{path::Path, time::Duration};

use futures::TryStreamExt;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    ConnectOptions, Connection, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use toolbooth_protocol::ToolId;

use super::{Account, Direct};
use crate::error::{Error, Result};

/// In order. `user_version` counts those that a file has had.
const MIGRATIONS: [&str; 1] = [include_str!("../../migrations/0001_ledger.sql")];

pub(super) async fn open(path: &Path) -> Result<SqliteConnection> {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("temp_store", "memory")
        .busy_timeout(Duration::from_secs(30))
        .disable_statement_logging();
    let failed = |error| Error::Ledger(format!("{}: {error}", path.display()));
    let mut db = options.connect().await.map_err(failed)?;

    let mut transaction = db.begin_with("BEGIN IMMEDIATE").await.map_err(failed)?;
    let version = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut *transaction);
    let version: u32 = version.await.map_err(failed)?;
    let missing = MIGRATIONS.get(version as usize..).ok_or(Error::FormatTooNew(path.into()))?;
    for (migration, version) in missing.iter().zip(version + 1..) {
        let sql = sqlx::AssertSqlSafe(format!("{migration}; PRAGMA user_version = {version}"));
        sqlx::query(sql).execute(&mut *transaction).await.map_err(failed)?;
    }
    transaction.commit().await.map_err(failed)?;
    Ok(db)
}

/// Has the ledger at `path` count the direct payments for `tool` after the event `since`, unless
/// it counts them already.
pub(crate) async fn enrol(path: &Path, tool: ToolId, since: u64) -> Result {
    let mut db = open(path).await?;
    insert_tool(&mut db, tool, since).await?;
    db.close().await.map_err(Error::ledger)
}

pub(super) async fn insert_tool(db: &mut SqliteConnection, tool: ToolId, since: u64) -> Result {
    let insert = sqlx::query("INSERT INTO tools VALUES (?, ?) ON CONFLICT DO NOTHING");
    let insert = insert.bind(tool.to_string()).bind(integer(since)?);
    insert.execute(db).await.map(drop).map_err(Error::ledger)
}

/// Every channel's account, and whether it is closed for good. `spent` is shown each direct
/// payment that has bought a call.
pub(crate) async fn read(
    path: &Path,
    mut spent: impl FnMut(Direct) -> Result + Send,
) -> Result<Vec<(Account, bool)>> {
    let mut db = open(path).await?;
    let accounts = sqlx::query_as("SELECT account, closed FROM channels ORDER BY id");
    let accounts: Vec<(String, bool)> = accounts.fetch_all(&mut db).await.map_err(Error::ledger)?;

    let mut payments = sqlx::query_scalar::<_, String>(
        "SELECT payment FROM payments JOIN calls ON source = -sequence WHERE charged_at NOT NULL",
    )
    .fetch(&mut db);
    while let Some(payment) = payments.try_next().await.map_err(Error::ledger)? {
        spent(from_json(&payment)?)?;
    }
    drop(payments);
    db.close().await.map_err(Error::ledger)?;
    accounts.iter().map(|(account, closed)| Ok((from_json(account)?, *closed))).collect()
}

pub(super) fn integer(number: u64) -> Result<i64> {
    number.try_into().map_err(Error::ledger)
}

pub(super) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::ledger)
}

pub(super) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(Error::ledger)
}
