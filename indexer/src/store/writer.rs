//! The one writer. A batch's rows and the cursor commit together, or not at all.

use std::time::UNIX_EPOCH;

use toolbooth_client::{Batch, Cursor, LoggedEvent};

use super::{
    COMMITS, Connection, Deployment, Head, Progress, Sql, Store,
    ledger::{Ledger, catch_up},
    lock::Lock,
    schema,
    table::Conflict,
};
use crate::error::{Error, Result};

/// Holds the database's lock, and applies batches to it.
pub struct Writer {
    store: Store,
    lock: Lock,
    epoch: i64,
    head: Head,
    /// Set while a transaction is open, so that the next commit clears up after a failed one.
    in_transaction: bool,
}

impl Writer {
    /// Waits for the lock of `database`, then migrates it and binds it to `deployment`.
    pub async fn open(database: &str, deployment: &Deployment) -> Result<Self> {
        let store = Store::open(database, true).await?;
        Self::take(&store, deployment, true).await?.ok_or(Error::LockLost)
    }

    /// Becomes the writer. If there is one, this waits, or without `wait` gives `None`.
    pub(crate) async fn take(
        store: &Store,
        deployment: &Deployment,
        wait: bool,
    ) -> Result<Option<Self>> {
        match Self::lock(store, wait).await? {
            Some(lock) => Self::bind(store, lock, deployment).await.map(Some),
            None => Ok(None),
        }
    }

    /// The first half of [`Writer::take`], which needs no node: the lock, and the migrations.
    pub(crate) async fn lock(store: &Store, wait: bool) -> Result<Option<Lock>> {
        let Some(lock) = Lock::take(store, wait).await? else { return Ok(None) };
        schema::migrate(&store.pools.writers).await?;
        Ok(Some(lock))
    }

    /// The second half: fences off any earlier writer, and ties the database to `deployment`.
    pub(crate) async fn bind(
        store: &Store,
        mut lock: Lock,
        deployment: &Deployment,
    ) -> Result<Self> {
        let connection = &mut lock.connection;
        Sql::new("BEGIN").run(connection).await?;
        let raise = Sql::new("UPDATE writer SET epoch = epoch + 1 RETURNING epoch");
        let epoch = raise.rows(connection).await?.first().map(|row| row.get("epoch"));
        let epoch = epoch.ok_or_else(|| Error::Corrupt("the writer table is empty".into()))??;
        let mut head = match Head::read(connection).await? {
            Some(head) => head,
            None => {
                let progress = Progress::at_genesis(deployment.genesis);
                connection.insert(std::slice::from_ref(deployment), Conflict::Fail).await?;
                connection.insert(std::slice::from_ref(&progress), Conflict::Fail).await?;
                Head { deployment: deployment.clone(), progress }
            }
        };
        head.deployment.check_same(deployment)?;
        if let Some(version) = deployment.contract_version {
            let note = Sql::new("UPDATE deployment SET contract_version = ?").bind(version);
            note.run(connection).await?;
            head.deployment.contract_version = Some(version);
        }
        catch_up(connection).await?;
        Sql::new("COMMIT").run(connection).await?;

        store.announce();
        Ok(Self { store: store.clone(), lock, epoch, head, in_transaction: false })
    }

    /// Where the next batch starts.
    pub fn cursor(&self) -> Cursor {
        self.head.progress.cursor()
    }

    pub(crate) fn head(&self) -> &Head {
        &self.head
    }

    /// Commits `batch`, whose events must continue the log.
    pub async fn apply(&mut self, batch: &Batch) -> Result {
        let mut progress = self.head.progress.clone();
        if batch.through.number >= progress.block {
            progress.block = batch.through.number;
            progress.block_hash = batch.through.hash;
            progress.chain_time = batch.now;
        }
        self.commit(&batch.events, progress, batch.finalized).await
    }

    /// Records that a node answers, and has finalized this block.
    pub(crate) async fn saw_node(&mut self, finalized: u32) -> Result {
        self.commit(&[], self.head.progress.clone(), finalized).await
    }

    async fn commit(
        &mut self,
        events: &[LoggedEvent],
        mut progress: Progress,
        finalized: u32,
    ) -> Result {
        progress.node_seen_at = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        progress.finalized_block = progress.finalized_block.max(finalized).max(progress.block);

        let connection = &mut self.lock.connection;
        if std::mem::replace(&mut self.in_transaction, true) {
            // SQLite refuses this if the failure has already ended the transaction.
            Sql::new("ROLLBACK").run(connection).await.ok();
        }
        Sql::new("BEGIN").run(connection).await?;
        // A lock can be lost unnoticed, as when its file is deleted. The epoch cannot.
        let fence = Sql::new("UPDATE writer SET epoch = epoch WHERE epoch = ?").bind(self.epoch);
        if fence.run(connection).await? == 0 {
            Sql::new("ROLLBACK").run(connection).await?;
            return Err(Error::LockLost);
        }

        let ttl = self.head.deployment.liveness_ttl;
        let progress = Ledger::write(connection, events, progress, ttl).await?;
        connection.insert(std::slice::from_ref(&progress), Conflict::Replace).await?;
        if matches!(connection, Connection::Postgres(_)) && !events.is_empty() {
            Sql::new("NOTIFY ").push(COMMITS).run(connection).await?;
        }
        Sql::new("COMMIT").run(connection).await?;

        self.in_transaction = false;
        self.head.progress = progress;
        self.store.announce();
        Ok(())
    }
}
