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
use toolbooth_files::replace;
use toolbooth_protocol::{Hash, ToolId, ToolState};

use super::{ApiKey, Approval, Folder};
use crate::error::{Error, Result};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    format: u32,
    pub(crate) tools: BTreeMap<ToolId, Approval>,
    /// By the hash of the key.
    pub(super) keys: BTreeMap<Hash, ApiKey>,
    /// For a tool that is handed over, the first block at which it takes vouchers again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) vouchers_from: BTreeMap<ToolId, u32>,
}

impl Settings {
    /// Whether the tool is getting a new owner, operator or gateway, at the finalized `block`.
    pub(crate) fn is_changing_hands(&self, tool: &ToolState, block: u32) -> bool {
        tool.offered_to.is_some() || self.vouchers_from.get(&tool.id).is_some_and(|it| block < *it)
    }
}

/// The settings last read, and their file. Replacing the file unlinks it, which its handle shows.
pub(super) type Cache = Arc<Mutex<Option<(File, Stamp, Arc<Settings>)>>>;
type Stamp = (u64, i64, i64);

fn stamp(metadata: Metadata) -> Stamp {
    (metadata.nlink(), metadata.ctime(), metadata.ctime_nsec())
}

impl Folder {
    /// The settings as they are now. While they stay the same, this costs one system call.
    pub(crate) fn settings(&self) -> Result<Arc<Settings>> {
        let mut cache = self.cache.lock();
        if let Some((file, read, settings)) = &*cache
            && file.metadata().is_ok_and(|now| now.nlink() > 0 && stamp(now) == *read)
        {
            return Ok(settings.clone());
        }
        let path = self.settings_path();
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

    /// Has the gateway take no vouchers for `tool` until it has seen `block`.
    pub(crate) fn pause_vouchers(&self, tool: ToolId, block: u32) -> Result {
        self.edit(|settings| Ok(settings.vouchers_from.insert(tool, block))).map(drop)
    }

    /// Changes the settings, one process at a time. After an error they are as they were.
    pub(super) fn edit<T>(&self, change: impl FnOnce(&mut Settings) -> Result<T>) -> Result<T> {
        let _editing = self.lock_for_editing()?;
        let mut settings = Settings { format: FORMAT, ..Settings::clone(&*self.settings()?) };
        let outcome = change(&mut settings)?;

        let path = self.settings_path();
        let json = serde_json::to_vec_pretty(&settings).map_err(Error::file(&path))?;
        replace(&path, &json).map_err(Error::file(&path))?;
        Ok(outcome)
    }

    fn settings_path(&self) -> PathBuf {
        self.path.join("settings.json")
    }
}
