//! The right to write, which one process holds at a time and loses when it dies.

use std::{
    fs::{File, TryLockError},
    time::Duration,
};

use super::{Connection, Sql, Store};
use crate::error::{Error, Result};

const RETRY: Duration = Duration::from_millis(200);

/// The lock, with the only connection that may write. On PostgreSQL they end together.
pub(crate) struct Lock {
    pub(super) connection: Connection,
    _file: Option<File>,
}

impl Lock {
    /// Takes the lock. If another writer holds it, this waits, or without `wait` gives `None`.
    pub(super) async fn take(store: &Store, wait: bool) -> Result<Option<Self>> {
        let connect = async || {
            let mut connection = store.pools.writers.acquire().await?;
            connection.close_on_drop();
            Ok::<_, Error>(connection)
        };
        let Some(path) = &store.pools.lock_file else {
            let mut connection = connect().await?;
            // Polled, since a statement that waited would hold back vacuuming for as long.
            let attempt = "SELECT 1 WHERE pg_try_advisory_lock(\
                hashtext('toolbooth'), hashtext(COALESCE(current_schema(), '')))";
            while Sql::new(attempt).rows(&mut connection).await?.is_empty() {
                if !wait {
                    return Ok(None);
                }
                tokio::time::sleep(RETRY).await;
            }
            return Ok(Some(Self { connection, _file: None }));
        };

        let file =
            File::options().append(true).create(true).open(path).map_err(Error::file(path))?;
        loop {
            match file.try_lock() {
                Ok(()) => {
                    return Ok(Some(Self { connection: connect().await?, _file: Some(file) }));
                }
                Err(TryLockError::WouldBlock) if wait => tokio::time::sleep(RETRY).await,
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(cause)) => return Err(Error::file(path)(cause)),
            }
        }
    }
}
