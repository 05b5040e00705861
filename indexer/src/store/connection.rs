//! A connection to either database, its rows, and its errors.

use std::{io, time::Duration};

use sqlx::{Postgres, Row as _, Sqlite, pool::PoolConnection, postgres::PgRow, sqlite::SqliteRow};

use super::cell::{Cell, Column, Kind};
use crate::error::{Error, Result};

/// Far longer than any one statement takes.
const SILENCE: Duration = Duration::from_secs(120);

pub(crate) enum Connection {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

impl Connection {
    /// Keeps it out of the pool for good, so that its transaction and locks end with it.
    pub(super) fn close_on_drop(&mut self) {
        match self {
            Self::Sqlite(connection) => connection.close_on_drop(),
            Self::Postgres(connection) => connection.close_on_drop(),
        }
    }
}

pub(crate) enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub(crate) fn get<T: Column>(&self, column: &str) -> Result<T> {
        T::from_cell(self.cell(column, T::KIND)?)
            .ok_or_else(|| Error::Corrupt(format!("column {column} holds an impossible value")))
    }

    pub(crate) fn cell(&self, column: &str, kind: Kind) -> Result<Cell> {
        let cell = match (self, kind) {
            (Self::Sqlite(row), Kind::Int) => row.try_get(column).map(Cell::Int),
            (Self::Sqlite(row), Kind::Bytes) => row.try_get(column).map(Cell::Bytes),
            (Self::Sqlite(row), Kind::Text) => row.try_get(column).map(Cell::Text),
            (Self::Postgres(row), Kind::Int) => row.try_get(column).map(Cell::Int),
            (Self::Postgres(row), Kind::Bytes) => row.try_get(column).map(Cell::Bytes),
            (Self::Postgres(row), Kind::Text) => row.try_get(column).map(Cell::Text),
        };
        cell.map_err(|error| Error::Corrupt(error.to_string()))
    }
}

/// Waits for a statement's answer, but not for ever: a server that has vanished closes nothing.
pub(super) async fn answer<T>(statement: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let silent = |_| Err(sqlx::Error::Io(io::ErrorKind::TimedOut.into()));
    tokio::time::timeout(SILENCE, statement).await.unwrap_or_else(silent).map_err(failed)
}

/// Sorts a driver's error into those that waiting may cure, and the rest.
pub(super) fn failed(error: sqlx::Error) -> Error {
    use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls, WorkerCrashed};

    let transient = match &error {
        Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => true,
        Database(refusal) => refusal.code().is_some_and(|code| is_transient(&code)),
        _ => false,
    };
    if transient { Error::DatabaseUnavailable(error.into()) } else { Error::Database(error.into()) }
}

fn is_transient(code: &str) -> bool {
    // A lost connection, a failover, a conflict, a lack of resources, a shutdown or a timeout.
    const POSTGRES: [&str; 6] = ["08", "25006", "25P03", "40", "53", "57"];
    // Busy, locked, an I/O error (as over a quota) or full, in the low byte of an extended code.
    const SQLITE: [u32; 4] = [5, 6, 10, 13];

    match code.len() {
        5 => POSTGRES.iter().any(|class| code.starts_with(class)),
        _ => code.parse::<u32>().is_ok_and(|code| SQLITE.contains(&(code & 0xff))),
    }
}
