//! The writes that end a transaction. Each statement is a trip to SQLite's thread, which every
//! call in the transaction waits for, so one statement takes many rows.

use sqlx::{AssertSqlSafe, SqliteConnection};

use super::{
    Account,
    database::{integer, to_json},
};
use crate::{
    error::{Error, Result},
    unix_now,
};

pub(super) async fn save(db: &mut SqliteConnection, accounts: &[&Account], closed: bool) -> Result {
    let row = |account: &&Account| Ok((integer(account.id.0)?, to_json(account)?));
    let rows = accounts.iter().map(row).collect::<Result<_>>()?;
    let upsert = "INSERT OR REPLACE INTO channels SELECT column1, ?, column2 FROM (";
    write(db, (upsert, ")"), closed.into(), rows).await
}

/// Marks each row of `calls` as charged, and keeps its answer.
pub(super) async fn charge(db: &mut SqliteConnection, answers: Vec<(i64, String)>) -> Result {
    let update = "UPDATE calls SET charged_at = ?, answer = column2 FROM (";
    write(db, (update, ") WHERE calls.id = column1"), integer(unix_now())?, answers).await
}

/// Runs a statement with `rows` as the `VALUES` between its two parts, and `shared` for the `?` before. It
/// takes them a power of two at a time, so that few statements are prepared.
async fn write(
    db: &mut SqliteConnection,
    (before, after): (&str, &str),
    shared: i64,
    rows: Vec<(i64, String)>,
) -> Result {
    let mut rows = rows.into_iter();
    while let Some(power) = rows.len().checked_ilog2() {
        let sql = format!("{before}VALUES {}{after}", vec!["(?, ?)"; 1 << power].join(", "));
        let mut statement = sqlx::query(AssertSqlSafe(sql)).bind(shared);
        for (id, text) in rows.by_ref().take(1 << power) {
            statement = statement.bind(id).bind(text);
        }
        statement.execute(&mut *db).await.map_err(Error::ledger)?;
    }
    Ok(())
}
