//! One connection to either database, which runs the same statements on both.
//!
//! A statement has `?` for each value, and `::json` where PostgreSQL needs that cast. Any failure
//! ends the transaction that it is in. On PostgreSQL it ends the session too, with its locks, and
//! the next statement starts another.

use std::{
    fmt::Write,
    io,
    time::{Duration, Instant},
};

use sqlx::{
    Arguments, AssertSqlSafe, ConnectOptions, Connection as _, Executor, FromRow, PgConnection,
    SqliteConnection,
    postgres::{PgArguments, PgRow},
    sqlite::{
        SqliteArguments, SqliteConnectOptions, SqliteJournalMode, SqliteRow, SqliteSynchronous,
    },
};
use tokio::time::timeout;
use toolbooth_protocol::Hash;

use super::{location::Location, value::Value};
use crate::error::{Error, Result};

const CONNECT_WITHIN: Duration = Duration::from_secs(5);
/// A session that has rested this long is tried before it is used, since its server may have gone.
const RESTED: Duration = Duration::from_secs(1);
/// A statement with more values than this seldom comes again, so it is not kept prepared.
const CACHED_VALUES: usize = 40;
/// Rows in one `INSERT`.
const INSERTED_ROWS: usize = 500;
/// Rows are read by key, from tables that grow faster than their statistics. Keepalives free the
/// locks of a machine that has vanished. A charge must be on disk, whatever the server's default.
const SESSION: &str = "SET enable_seqscan = off; SET jit = off; SET client_min_messages = warning; \
    SET default_transaction_isolation = 'read committed'; \
    SET idle_in_transaction_session_timeout = '60s'; \
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; \
    SELECT set_config('synchronous_commit', 'on', false) \
    WHERE current_setting('synchronous_commit') = 'off'";
/// Starts a transaction that others wait for, which a paused process must not keep open.
pub(crate) const BEGIN_BRIEF: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '4s'";

/// A tuple of `i64`, `String` and `Vec<u8>`, or of options of those.
pub(crate) trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> {}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow>> Row for T {}

pub(crate) struct Database {
    pub(crate) location: Location,
    /// How long PostgreSQL may take over a statement. A server that has vanished closes nothing.
    pub(crate) patience: Duration,
    connection: Option<Connection>,
    /// Counts the connections that were made.
    session: u64,
    in_transaction: bool,
    used: Instant,
}

enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Database {
    /// It connects when it is first used, and migrates nothing.
    pub(crate) fn new(location: Location) -> Self {
        let (patience, used) = (Duration::from_secs(10 * 60), Instant::now());
        Self { location, patience, connection: None, session: 0, in_transaction: false, used }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.location.is_shared()
    }

    pub(crate) async fn close(self) -> Result {
        match self.connection {
            Some(Connection::Sqlite(connection)) => connection.close().await.map_err(Error::ledger),
            Some(Connection::Postgres(connection)) => {
                let _ = timeout(CONNECT_WITHIN, connection.close()).await;
                Ok(())
            }
            None => Ok(()),
        }
    }

    pub(crate) fn disconnect(&mut self) {
        (self.connection, self.in_transaction) = (None, false);
    }

    /// Ends a transaction that its user gave up.
    pub(crate) fn abandon_transaction(&mut self) {
        if self.in_transaction {
            self.disconnect();
        }
    }

    /// Connects if it must, and gives a number that is another for each connection.
    pub(crate) async fn session(&mut self) -> Result<u64> {
        self.connect().await?;
        Ok(self.session)
    }

    pub(crate) async fn rows<T: Row>(&mut self, sql: &str, values: Vec<Value>) -> Result<Vec<T>> {
        let is_cached = values.len() <= CACHED_VALUES;
        if !self.is_shared() {
            let (sql, values) = (sql.replace("::json", ""), arguments(values)?);
            return decode(&self.on_sqlite(sql, values, is_cached).await?);
        }
        let mut numbered = String::new();
        for (place, part) in sql.split('?').enumerate() {
            if place > 0 {
                write!(numbered, "${place}").expect("it is a string");
            }
            numbered += part;
        }
        decode(&self.on_postgres(numbered, postgres_arguments(values)?, is_cached).await?)
    }

    pub(crate) async fn row<T: Row>(&mut self, sql: &str, values: Vec<Value>) -> Result<Option<T>> {
        Ok(self.rows(sql, values).await?.pop())
    }

    /// Returns whether the statement gave any row.
    pub(crate) async fn run(&mut self, sql: &str, values: Vec<Value>) -> Result<bool> {
        Ok(self.row::<()>(sql, values).await?.is_some())
    }

    /// Inserts `rows` into `table`, with what `on_conflict` says.
    pub(crate) async fn insert(
        &mut self,
        table: &str,
        mut rows: Vec<Vec<Value>>,
        on_conflict: &str,
    ) -> Result {
        while let Some(width) = rows.first().map(Vec::len) {
            let (row, count) = (vec!["?"; width].join(", "), rows.len().min(INSERTED_ROWS));
            let places = vec![row; count].join("), (");
            let sql = format!("INSERT INTO {table} VALUES ({places}) {on_conflict}");
            let values = rows.drain(..count).flatten().collect();
            self.run(&sql, values).await?;
        }
        Ok(())
    }

    /// Runs statements that take no values, in one trip.
    pub(crate) async fn script<T: Row>(&mut self, sql: &str) -> Result<Vec<T>> {
        let (patience, sql) = (self.patience, AssertSqlSafe(sql.to_owned()));
        match self.connect().await? {
            Connection::Sqlite(connection) => {
                let rows = connection.fetch_all(sql).await;
                decode(&self.ended(rows).await?)
            }
            Connection::Postgres(connection) => {
                let rows = within(patience, connection.fetch_all(sql)).await;
                decode(&self.ended(rows).await?)
            }
        }
    }

    /// The same for a script that leaves a transaction open.
    pub(crate) async fn begin<T: Row>(&mut self, sql: &str) -> Result<Vec<T>> {
        self.connect().await?;
        self.in_transaction = true;
        self.script(sql).await
    }

    /// Starts a transaction in which all that is read is of one moment.
    pub(crate) async fn begin_reading(&mut self) -> Result {
        let sql = if self.is_shared() { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" };
        self.begin::<()>(sql).await.map(drop)
    }

    /// Starts a transaction, once no other with this `name` is under way.
    pub(crate) async fn begin_writing(&mut self, name: &str) -> Result {
        let sql = match self.is_shared() {
            true => format!("{BEGIN_BRIEF}; SELECT pg_advisory_xact_lock({})", lock_key(name)),
            false => "BEGIN IMMEDIATE".into(),
        };
        self.begin::<()>(&sql).await.map(drop)
    }

    pub(crate) async fn commit(&mut self) -> Result {
        self.script::<()>("COMMIT").await?;
        self.in_transaction = false;
        Ok(())
    }

    pub(crate) async fn sqlite(&mut self) -> Result<&mut SqliteConnection> {
        match self.connect().await? {
            Connection::Sqlite(connection) => Ok(connection),
            Connection::Postgres(_) => Err(Error::ledger("it is not in SQLite")),
        }
    }

    pub(crate) async fn on_sqlite(
        &mut self,
        sql: String,
        values: SqliteArguments,
        is_cached: bool,
    ) -> Result<Vec<SqliteRow>> {
        let query = sqlx::query_with(AssertSqlSafe(sql), values).persistent(is_cached);
        let rows = self.sqlite().await?.fetch_all(query).await;
        self.ended(rows).await
    }

    pub(crate) async fn on_postgres(
        &mut self,
        sql: String,
        values: PgArguments,
        is_cached: bool,
    ) -> Result<Vec<PgRow>> {
        let query = sqlx::query_with(AssertSqlSafe(sql), values).persistent(is_cached);
        let patience = self.patience;
        let Connection::Postgres(connection) = self.connect().await? else {
            return Err(Error::ledger("it is not in PostgreSQL"));
        };
        let rows = within(patience, connection.fetch_all(query)).await;
        self.ended(rows).await
    }

    async fn ended<T>(&mut self, outcome: sqlx::Result<T>) -> Result<T> {
        self.used = Instant::now();
        let error = match outcome {
            Ok(rows) => return Ok(rows),
            Err(error) => error,
        };
        self.in_transaction = false;
        match &mut self.connection {
            // This fails if there was no transaction, or SQLite has rolled it back by itself.
            Some(Connection::Sqlite(connection)) => _ = connection.execute("ROLLBACK").await,
            _ => self.disconnect(),
        }
        Err(self.failure(&error))
    }

    fn failure(&self, error: &sqlx::Error) -> Error {
        // A lost connection, a failover, a timeout, a conflict, a lack of resources or a shutdown.
        const PASSING: [&str; 6] = ["08", "25006", "25P03", "40", "53", "57"];

        let code = error.as_database_error().map(|refusal| refusal.code().unwrap_or_default());
        let may_pass = code.is_none_or(|code| PASSING.iter().any(|class| code.starts_with(class)));
        let reason = format!("{}: {error}", self.location);
        match self.is_shared() && may_pass {
            true => Error::DatabaseUnavailable(reason),
            false => Error::Ledger(reason),
        }
    }

    async fn connect(&mut self) -> Result<&mut Connection> {
        if let Some(Connection::Postgres(connection)) = &mut self.connection
            && !self.in_transaction
            && self.used.elapsed() > RESTED
            && within(CONNECT_WITHIN, connection.ping()).await.is_err()
        {
            self.disconnect();
        }
        if self.connection.is_none() {
            let made = connection_to(&self.location).await;
            self.connection = Some(made.map_err(|error| self.failure(&error))?);
            self.session += 1;
        }
        self.used = Instant::now();
        Ok(self.connection.as_mut().expect("it has just been made"))
    }
}

async fn connection_to(location: &Location) -> sqlx::Result<Connection> {
    match location {
        Location::File(path) => {
            let options = SqliteConnectOptions::new()
                .filename(path)
                .create_if_missing(true)
                .journal_mode(SqliteJournalMode::Wal)
                .synchronous(SqliteSynchronous::Full)
                .pragma("temp_store", "memory")
                // Every charge waits for a checkpoint, and each touches a random page of an index.
                // Fewer and larger checkpoints write each page once. The units are pages and KiB.
                .pragma("wal_autocheckpoint", "8192")
                .pragma("cache_size", "-8192")
                .busy_timeout(Duration::from_secs(30))
                .disable_statement_logging();
            options.connect().await.map(Connection::Sqlite)
        }
        Location::Schema(server, schema) => {
            let mut connection = within(CONNECT_WITHIN, server.0.connect()).await?;
            let settings = AssertSqlSafe(format!("SET search_path = {schema}; {SESSION}"));
            within(CONNECT_WITHIN, connection.execute(settings)).await?;
            Ok(Connection::Postgres(connection))
        }
    }
}

async fn within<T>(time: Duration, work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let silent = |_| Err(sqlx::Error::Io(io::ErrorKind::TimedOut.into()));
    timeout(time, work).await.unwrap_or_else(silent)
}

fn lock_key(name: &str) -> u64 {
    let hash = Hash::keccak(format!("toolbooth gateway {name}"));
    u64::from_le_bytes(*hash.0.first_chunk().expect("it has 32 bytes")) >> 1
}

fn decode<R: sqlx::Row, T: for<'r> FromRow<'r, R>>(rows: &[R]) -> Result<Vec<T>> {
    rows.iter().map(|row| T::from_row(row).map_err(Error::ledger)).collect()
}

macro_rules! arguments_of {
    ($name:ident, $type:ty) => {
        fn $name(values: Vec<Value>) -> Result<$type> {
            let mut arguments = <$type>::default();
            for value in values {
                let added = match value {
                    Value::Integer(it) => arguments.add(it),
                    Value::Text(it) => arguments.add(it),
                    Value::Bytes(it) => arguments.add(it),
                };
                added.map_err(Error::ledger)?;
            }
            Ok(arguments)
        }
    };
}
arguments_of!(arguments, SqliteArguments);
arguments_of!(postgres_arguments, PgArguments);
