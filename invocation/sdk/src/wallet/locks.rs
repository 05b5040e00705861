//! Locks between processes. The system frees them when a process dies, which is how its unfinished
//! work is told from work under way.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::NamedTempFile;
use toolbooth_files::{create_private_dir, open_lock};
use toolbooth_protocol::ToolId;

use super::system::random;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Locks {
    folder: PathBuf,
    /// Marks the calls that this wallet has in flight.
    pub(crate) holder: u64,
    _alive: File,
}

impl Locks {
    pub(super) fn open(wallet: &Path) -> io::Result<Self> {
        let (folder, holder) = (wallet.join("locks"), u64::from_le_bytes(random()?));
        create_private_dir(&folder)?;
        // Locked before it has its name, so that nobody takes it for dead.
        let file = NamedTempFile::new_in(&folder)?;
        file.as_file().lock()?;
        let locks = Self { _alive: file.persist(folder.join(holder.to_string()))?, folder, holder };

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

    /// Waits for the sole right to open or top up a channel for `tool`.
    pub(crate) async fn deposits(&self, tool: ToolId) -> io::Result<File> {
        self.take(tool.to_string()).await
    }

    /// Waits for the sole right to close channels for `tool`. No call needs it, since a close waits
    /// for finality three times.
    pub(crate) async fn closing(&self, tool: ToolId) -> io::Result<File> {
        self.take(format!("{tool}.closing")).await
    }

    /// Waits for the sole right to open, top up or start closing a chequebook.
    pub(crate) async fn chequebooks(&self) -> io::Result<File> {
        self.take("chequebooks".into()).await
    }

    /// Waits for the sole right to close chequebooks. No call needs it either.
    pub(crate) async fn closing_chequebooks(&self) -> io::Result<File> {
        self.take("chequebooks.closing".into()).await
    }

    async fn take(&self, name: String) -> io::Result<File> {
        let file = open_lock(&self.folder.join(name))?;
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
