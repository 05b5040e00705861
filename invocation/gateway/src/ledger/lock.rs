//! The right to charge calls in one ledger, which one process has at a time.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    net::SocketAddr,
    os::unix::fs::MetadataExt,
    path::Path,
    time::UNIX_EPOCH,
};

use toolbooth_files::open_lock;

use crate::error::{Error, Result};

/// What stands for [`home`] in a shared ledger, whose processes are no copies of each other.
pub(crate) const SHARED_HOME: &str = "shared";

/// It is held until it is dropped.
pub(crate) struct LedgerLock(File);

impl LedgerLock {
    /// `None` if another process has it.
    pub(crate) fn take(ledger: &Path) -> Result<Option<Self>> {
        let path = ledger.with_extension("lock");
        let file = open_lock(&path).map_err(Error::file(&path))?;
        match file.try_lock() {
            Ok(()) => file.set_len(0).map(|()| Some(Self(file))).map_err(Error::file(&path)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::file(&path)(error)),
        }
    }

    /// Tells other processes where the gateway listens.
    pub(crate) fn announce(&mut self, address: SocketAddr) -> io::Result<()> {
        self.0.write_all(address.to_string().as_bytes())
    }

    /// What its holder has announced, if it has a holder.
    pub(crate) fn announced(ledger: &Path) -> Result<Option<SocketAddr>> {
        let path = ledger.with_extension("lock");
        let Ok(file) = File::open(&path) else { return Ok(None) };
        match file.try_lock_shared() {
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => {
                Ok(fs::read_to_string(&path).map_err(Error::file(&path))?.parse().ok())
            }
            Err(TryLockError::Error(error)) => Err(Error::file(&path)(error)),
        }
    }
}

/// Names the file at `ledger`, and no copy of it, even one in a copy of the whole machine.
pub(crate) fn home(ledger: &Path) -> Result<String> {
    let file = ledger.metadata().map_err(Error::file(ledger))?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let made = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let made = made.unwrap_or_default().as_nanos();
    Ok(format!("{} {} {} {made}", boot.trim(), file.dev(), file.ino()))
}
