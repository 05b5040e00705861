//! `settings.json`: what the operator has approved, sealed and granted.

use std::{
    collections::BTreeMap,
    fs::{File, Metadata},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolbooth_files::{open_lock, replace};
use toolbooth_protocol::{Hash, ToolId, ToolState};

use super::{
    approval::Approval,
    keys::{ApiKey, Grant},
};
use crate::{
    clock::unix_now,
    error::{Error, Result},
};

/// A program that knows only format 1 would serve a tool without its fixed arguments.
const FORMAT: u32 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    format: u32,
    pub(crate) tools: BTreeMap<ToolId, Approval>,
    /// By the hash of the key's text. That is 256 random bits, so a fast hash is as safe as any.
    pub(super) keys: BTreeMap<Hash, ApiKey>,
    /// For a tool that is handed over, the first block at which it takes vouchers again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) vouchers_from: BTreeMap<ToolId, u32>,
}

impl Settings {
    /// What the key with this text allows now.
    pub(crate) fn grant(&self, text: &str) -> Option<&Grant> {
        let key = self.keys.get(&Hash::keccak(text)).filter(|key| !key.revoked)?;
        key.grant.expires_at.is_none_or(|end| unix_now() < end).then_some(&key.grant)
    }

    /// Whether the tool is getting a new owner, operator or gateway, at the finalized `block`.
    pub(crate) fn is_changing_hands(&self, tool: &ToolState, block: u32) -> bool {
        tool.offered_to.is_some() || self.vouchers_from.get(&tool.id).is_some_and(|it| block < *it)
    }
}

/// Any number of processes may read and change it.
#[derive(Clone, Debug)]
pub(crate) struct SettingsFile {
    pub(super) path: PathBuf,
    pub(super) cache: Cache,
}

/// The settings last read, and their file. Replacing the file unlinks it, which its handle shows.
pub(super) type Cache = Arc<Mutex<Option<(File, Stamp, Arc<Settings>)>>>;
type Stamp = (u64, i64, i64);

fn stamp(metadata: Metadata) -> Stamp {
    (metadata.nlink(), metadata.ctime(), metadata.ctime_nsec())
}

impl SettingsFile {
    /// The settings as they are now. While they stay the same, this costs one system call.
    pub(crate) fn read(&self) -> Result<Arc<Settings>> {
        let mut cache = self.cache.lock();
        if let Some((file, read, settings)) = &*cache
            && file.metadata().is_ok_and(|now| now.nlink() > 0 && stamp(now) == *read)
        {
            return Ok(settings.clone());
        }
        let path = self.path.clone();
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Arc::default()),
            opened => opened.map_err(Error::file(&path))?,
        };
        let read = stamp(file.metadata().map_err(Error::file(&path))?);
        let text = io::read_to_string(&file).map_err(Error::file(&path))?;

        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        if serde_json::from_str(&text).is_ok_and(|Versioned { format }| format > FORMAT) {
            return Err(Error::FormatTooNew(path));
        }
        let settings = Arc::new(serde_json::from_str(&text).map_err(Error::file(&path))?);
        Ok(cache.insert((file, read, settings)).2.clone())
    }

    /// Changes the settings, one process at a time. After an error they are as they were.
    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Settings) -> Result<T>) -> Result<T> {
        let _editing = self.lock()?;
        let mut settings = Settings { format: FORMAT, ..Settings::clone(&*self.read()?) };
        let outcome = change(&mut settings)?;
        let json = serde_json::to_vec_pretty(&settings).map_err(Error::file(&self.path))?;
        replace(&self.path, &json).map_err(Error::file(&self.path))?;
        Ok(outcome)
    }

    pub(super) fn lock(&self) -> Result<File> {
        let path = self.path.with_extension("lock");
        open_lock(&path).and_then(|file| file.lock().map(|()| file)).map_err(Error::file(&path))
    }
}
