//! The writes that end a transaction. Every call in it waits for each trip to SQLite's thread, so
//! they all go in one, with the commit.

use sqlx::{Arguments, AssertSqlSafe, SqliteConnection, sqlite::SqliteArguments};

use crate::error::{Error, Result};

/// A script with more rows than this seldom comes again, so it is not kept prepared.
const CACHED_ROWS: usize = 8;

/// A row's id, and the number and the text that go in it.
pub(super) type Row = (i64, i64, String);

/// Saves `accounts`, each with whether it is closed, and `charges`, each with its time. Then commits.
pub(super) async fn commit(
    db: &mut SqliteConnection,
    begun: bool,
    accounts: Vec<Row>,
    charges: Vec<Row>,
) -> Result {
    let cached = accounts.len() + charges.len() <= CACHED_ROWS;
    let writes = [
        ("INSERT OR REPLACE INTO channels ", accounts, ""),
        (
            "UPDATE calls SET charged_at = column2, answer = column3 FROM (",
            charges,
            ") WHERE calls.id = column1",
        ),
    ];
    let mut script = String::from(if begun { "" } else { "BEGIN IMMEDIATE; " });
    let mut values = SqliteArguments::default();
    for (before, rows, after) in writes.into_iter().filter(|(_, rows, _)| !rows.is_empty()) {
        script += &format!("{before}VALUES {}{after}; ", vec!["(?, ?, ?)"; rows.len()].join(", "));
        for (id, number, text) in rows {
            values.add(id).and(values.add(number)).and(values.add(text)).map_err(Error::ledger)?;
        }
    }
    let script = sqlx::query_with(AssertSqlSafe(script + "COMMIT"), values).persistent(cached);
    script.execute(db).await.map(drop).map_err(Error::ledger)
}
