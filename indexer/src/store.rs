//! The database: its tables, its one writer, and word of each commit for its readers.

mod cell;
mod connection;
mod copy;
mod ledger;
mod listings;
mod lock;
mod pools;
mod rows;
mod schema;
mod sql;
mod table;
mod writer;

use std::{sync::Arc, time::Duration};

use sqlx::postgres::PgListener;
use tokio::sync::Notify;

use self::pools::{Pool, Pools};
pub(crate) use self::{
    cell::Cell,
    connection::Connection,
    listings::{StoredListing, server_id},
    rows::{
        ChannelRow, ChequeTotalRow, ChequebookRow, CreditRow, EarningsRow, EventRow, ForfeitsRow,
        FunctionsRow, ListingRow, PayerRow, Progress, PurchaseRow, ReputationRow, RevisionRow,
        SaleRow, ShortfallRow, ToolDayRow, ToolEarningsRow, ToolRow,
    },
    schema::VERSION as SCHEMA_VERSION,
    sql::Sql,
    table::Table,
};
pub use self::{rows::Deployment, writer::Writer};
use crate::error::Result;

/// The PostgreSQL channel on which the writer announces commits.
const COMMITS: &str = "toolbooth_commits";

/// A handle to one database.
#[derive(Clone)]
pub(crate) struct Store {
    pools: Arc<Pools>,
    committed: Arc<Notify>,
}

/// What the database mirrors, and how far.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub(crate) deployment: Deployment,
    pub(crate) progress: Progress,
}

impl Head {
    /// `None` until a writer has set the database up.
    pub(crate) async fn read(connection: &mut Connection) -> Result<Option<Self>> {
        Self::read_with(Sql::new("SELECT * FROM deployment, progress"), connection).await
    }

    /// The same in a database that may have an older schema.
    pub(crate) async fn read_any(connection: &mut Connection) -> Result<Option<Self>> {
        Self::read_with(
            connection.select_with_deployment("deployment, progress").await?,
            connection,
        )
        .await
    }

    async fn read_with(select: Sql, connection: &mut Connection) -> Result<Option<Self>> {
        let rows = select.rows(connection).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        Ok(Some(Self { deployment: Deployment::read(row)?, progress: Progress::read(row)? }))
    }
}

impl Store {
    /// Opens the database at `url`. With `create`, a missing SQLite file is made.
    pub(crate) async fn open(url: &str, create: bool) -> Result<Self> {
        Ok(Self { pools: Arc::new(Pools::open(url, create).await?), committed: Arc::default() })
    }

    /// A connection for short reads.
    pub(crate) async fn read(&self) -> Result<Connection> {
        self.pools.readers.acquire().await
    }

    /// A connection on which every read sees the same commit.
    pub(crate) async fn snapshot(&self) -> Result<Connection> {
        let mut connection = self.read().await?;
        connection.close_on_drop();
        let begin = match connection {
            Connection::Sqlite(_) => "BEGIN",
            Connection::Postgres(_) => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        };
        Sql::new(begin).run(&mut connection).await?;
        Ok(connection)
    }

    /// The head, once a writer of this release has set the database up.
    pub(crate) async fn head(&self) -> Result<Option<Head>> {
        let connection = &mut self.read().await?;
        match schema::version(connection).await? {
            schema::VERSION => Head::read(connection).await,
            _ => Ok(None),
        }
    }

    /// What the database mirrors, if anything yet. Every schema has this table.
    pub(crate) async fn deployment(&self) -> Result<Option<Deployment>> {
        let connection = &mut self.read().await?;
        match schema::version(connection).await? {
            0 => Ok(None),
            _ => Ok(connection
                .select_with_deployment("deployment")
                .await?
                .all(connection)
                .await?
                .pop()),
        }
    }

    /// Returns when there may be a new commit. Only one task may wait here.
    pub(crate) async fn maybe_changed(&self) {
        // Another process cannot announce a commit to SQLite. PostgreSQL only loses the
        // announcements that are made while its listener reconnects.
        let patience = match self.pools.readers {
            Pool::Sqlite(_) => Duration::from_millis(100),
            Pool::Postgres(_) => Duration::from_secs(1),
        };
        tokio::time::timeout(patience, self.committed.notified()).await.unwrap_or_default();
    }

    /// Wakes the task in [`Store::maybe_changed`].
    pub(crate) fn announce(&self) {
        self.committed.notify_one();
    }

    /// Passes on other processes' announcements, for ever.
    pub(crate) async fn relay_announcements(self) -> Result {
        let Pool::Postgres(pool) = &self.pools.readers else { return std::future::pending().await };
        loop {
            let relay = async {
                let mut listener = PgListener::connect_with(pool).await?;
                listener.listen(COMMITS).await?;
                while listener.try_recv().await?.is_some() {
                    self.announce();
                }
                Ok::<_, sqlx::Error>(())
            };
            if let Err(error) = relay.await {
                tracing::debug!(%error, "not listening for commits");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Closes every connection, as soon as it is given back.
    pub(crate) async fn close(&self) {
        self.pools.readers.close().await;
        self.pools.writers.close().await;
    }
}
