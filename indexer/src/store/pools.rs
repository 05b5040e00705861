//! From a URL to pools of connections. No error repeats the URL, which may hold a password.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection as _, Executor, PgPool, SqlitePool,
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::connection::{Connection, failed};
use crate::error::{Error, Result};

const READERS: u32 = 16;
/// One holds the lock and writes, and one migrates.
const WRITERS: u32 = 2;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);

/// A plan made for one filter value, or for an empty table, can be very slow for the next.
const POSTGRES_READER: &str =
    "SET statement_timeout = '10s'; SET plan_cache_mode = force_custom_plan; SET jit = off";

/// The writer reads by key alone, from tables that grow faster than their statistics. A commit
/// that a crash loses is fetched again, so none waits for the disk. Keepalives free the lock of a
/// writer whose machine has vanished.
const POSTGRES_WRITER: &str = "SET enable_seqscan = off; SET jit = off; \
    SET synchronous_commit = off; SET client_min_messages = warning; \
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";

pub(super) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Pool {
    pub(super) async fn acquire(&self) -> Result<Connection> {
        match self {
            Self::Sqlite(pool) => pool.acquire().await.map(Connection::Sqlite),
            Self::Postgres(pool) => pool.acquire().await.map(Connection::Postgres),
        }
        .map_err(failed)
    }

    pub(super) async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}

pub(super) struct Pools {
    pub(super) readers: Pool,
    pub(super) writers: Pool,
    /// What a SQLite writer locks.
    pub(super) lock_file: Option<PathBuf>,
}

impl Pools {
    pub(super) async fn open(url: &str, create: bool) -> Result<Self> {
        let url = url.trim();
        let invalid = |reason: &str| Err(Error::InvalidDatabaseUrl(reason.into()));
        if url.starts_with("postgres://") || url.starts_with("postgresql://") {
            return Self::postgres(url).await;
        }
        let path = match url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")) {
            Some(rest) => rest.split_once('?').map_or(rest, |(path, _options)| path),
            None if url.contains("://") || url.contains("password=") => {
                return invalid("this is neither a SQLite nor a PostgreSQL URL");
            }
            None => url,
        };
        match path {
            "" => invalid("the database's path is empty"),
            ":memory:" => invalid("an index cannot be kept in memory"),
            path => Self::sqlite(Path::new(path), create),
        }
    }

    async fn postgres(url: &str) -> Result<Self> {
        let malformed = |_| Error::InvalidDatabaseUrl("the PostgreSQL URL is malformed".into());
        let options: PgConnectOptions = url.parse().map_err(malformed)?;
        let options = options.disable_statement_logging();

        // A pool retries until it times out, and then does not say why.
        let first = tokio::time::timeout(ACQUIRE_TIMEOUT, options.connect()).await;
        let first = first.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map_err(failed)?;
        first.close().await.map_err(failed)?;

        let pool = |size, name, settings: &'static str| {
            let pool = PgPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(ACQUIRE_TIMEOUT)
                .after_connect(move |connection, _| {
                    Box::pin(async move { connection.execute(settings).await.map(drop) })
                });
            Pool::Postgres(pool.connect_lazy_with(options.clone().application_name(name)))
        };
        Ok(Self {
            readers: pool(READERS, "toolbooth-reader", POSTGRES_READER),
            writers: pool(WRITERS, "toolbooth-writer", POSTGRES_WRITER),
            lock_file: None,
        })
    }

    fn sqlite(path: &Path, create: bool) -> Result<Self> {
        // An existing file is never opened here: closing it would drop SQLite's own locks on it.
        if create && !path.exists() {
            fs::create_dir_all(path.parent().unwrap_or(path)).map_err(Error::file(path))?;
            fs::File::options().append(true).create(true).open(path).map_err(Error::file(path))?;
        }
        // Every spelling of the path must lead to the same lock.
        let path = path.canonicalize().map_err(Error::file(path))?;
        let options = SqliteConnectOptions::new().filename(&path).disable_statement_logging();
        let writing = options
            .clone()
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Normal)
            // Room for a backfill's commit, in KiB, and for the undo log of each bulk statement.
            .pragma("cache_size", "-16384")
            .pragma("temp_store", "memory");

        let pool = |size, options| {
            // A connection to a file is never lost, and a test is a trip to its thread.
            let pool = SqlitePoolOptions::new().max_connections(size).test_before_acquire(false);
            Pool::Sqlite(pool.acquire_timeout(ACQUIRE_TIMEOUT).connect_lazy_with(options))
        };
        Ok(Self {
            readers: pool(READERS, options),
            writers: pool(WRITERS, writing),
            lock_file: Some(path.with_added_extension("lock")),
        })
    }
}
