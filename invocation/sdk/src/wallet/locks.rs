//! Locks between processes. The system frees them when a process dies, which is how its unfinished
//! work is told from work under way.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tempfile::NamedTempFile;
use tokio::sync::{Mutex, OwnedMutexGuard};
use toolbooth_files::{create_private_dir, open_lock};

use super::{deposit::Kind, system::random};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Locks {
    folder: PathBuf,
    /// Marks the calls that this wallet has in flight.
    pub(crate) holder: u64,
    _alive: File,
    /// This process's callers wait here, and so do not all poll a file.
    queues: parking_lot::Mutex<BTreeMap<Kind, Arc<Mutex<()>>>>,
}

pub(crate) struct DepositLock {
    pub(crate) kind: Kind,
    _elsewhere: File,
    _here: OwnedMutexGuard<()>,
}

impl Locks {
    pub(super) fn open(wallet: &Path) -> io::Result<Self> {
        let (folder, holder) = (wallet.join("locks"), u64::from_le_bytes(random()?));
        create_private_dir(&folder)?;
        // Locked before it has its name, so that nobody takes it for dead.
        let file = NamedTempFile::new_in(&folder)?;
        file.as_file().lock()?;
        let _alive = file.persist(folder.join(holder.to_string()))?;
        let locks = Self { _alive, folder, holder, queues: Default::default() };

        for entry in fs::read_dir(&locks.folder)? {
            let entry = entry?;
            let holder = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if holder.is_some_and(|holder| !locks.is_alive(holder)) {
                // Another process may be clearing it too.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(locks)
    }

    /// Whether no living process holds what has this mark.
    pub(crate) fn is_free(&self, holder: Option<u64>) -> bool {
        holder.is_none_or(|holder| !self.is_alive(holder))
    }

    fn is_alive(&self, holder: u64) -> bool {
        holder == self.holder
            || match File::open(self.folder.join(holder.to_string())) {
                Ok(file) => file.try_lock_shared().is_err(),
                Err(error) => error.kind() != io::ErrorKind::NotFound,
            }
    }

    /// Waits for the sole right to open, top up or start closing a deposit of this kind.
    pub(crate) async fn deposit(&self, kind: Kind) -> io::Result<DepositLock> {
        let queue = {
            let mut queues = self.queues.lock();
            queues.retain(|_, queue| Arc::strong_count(queue) > 1);
            queues.entry(kind).or_default().clone()
        };
        let _here = queue.lock_owned().await;
        Ok(DepositLock { kind, _here, _elsewhere: self.take(kind, "").await? })
    }

    /// The same for closing. No call needs it, since a close waits for finality three times.
    pub(crate) async fn closing(&self, kind: Kind) -> io::Result<File> {
        self.take(kind, ".closing").await
    }

    async fn take(&self, kind: Kind, suffix: &str) -> io::Result<File> {
        let name = kind.tool().map_or("chequebooks".into(), |tool| tool.to_string());
        let file = open_lock(&self.folder.join(name + suffix))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL_INTERVAL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join(self.holder.to_string()));
    }
}
