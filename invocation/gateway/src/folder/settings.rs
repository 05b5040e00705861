//! What the operator has approved, sealed and granted: `settings.json`, or the same in PostgreSQL.

use std::{
    collections::BTreeMap,
    fs::{File, Metadata},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toolbooth_files::{open_lock, replace};
use toolbooth_protocol::{Address, Hash, ToolId, ToolState};

use super::{
    approval::Approval,
    keys::{ApiKey, Grant},
};
use crate::{
    clock::unix_now,
    database::{Database, Postgres, blocking},
    error::{Error, Result},
};

/// A program that knows only format 1 would serve a tool without its fixed arguments.
const FORMAT: u32 = 2;
/// After a shared change, long enough for running gateways to have read it as a rule.
const SPREAD: Duration = Duration::from_millis(400);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    format: u32,
    pub(crate) tools: BTreeMap<ToolId, Approval>,
    /// By the hash of the key's text. That is 256 random bits, so a fast hash is as safe as any.
    pub(crate) keys: BTreeMap<Hash, ApiKey>,
    /// For a tool that is handed over, the first block at which it takes vouchers again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) vouchers_from: BTreeMap<ToolId, u32>,
    /// In shared settings, the operator whose key every process must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) operator: Option<Address>,
}

/// What stands in the place of settings that were moved. Its format stops earlier releases too.
#[derive(Serialize, Deserialize)]
pub(crate) struct Marker {
    format: u32,
    pub(crate) moved_to: String,
    /// Names the move.
    pub(crate) id: String,
}

impl Marker {
    pub(crate) fn new(moved_to: String, id: String) -> Self {
        Self { format: u32::MAX, moved_to, id }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }
}

impl Settings {
    /// Reads the `text` that is at `place`, where there may be none yet.
    pub(crate) fn parse(text: Option<&str>, place: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Some(text) = text else { return Ok(Self::default()) };
        if serde_json::from_str(text).is_ok_and(|Versioned { format }| format > FORMAT) {
            let moved = Marker::parse(text).map(|marker| Error::LedgerElsewhere(marker.moved_to));
            return Err(moved.unwrap_or(Error::FormatTooNew(place.into())));
        }
        serde_json::from_str(text).map_err(Error::file(place))
    }

    pub(crate) fn to_text(&self) -> Result<String> {
        serde_json::to_string_pretty(&Self { format: FORMAT, ..self.clone() })
            .map_err(Error::ledger)
    }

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
pub(crate) struct SettingsStore {
    path: PathBuf,
    cache: Cache,
    shared: Option<Arc<Shared>>,
}

/// Settings in PostgreSQL. A running gateway learns from its ledger when to read them again.
#[derive(Debug)]
struct Shared {
    server: Postgres,
    known: Mutex<Arc<Settings>>,
    /// The version that was last caught up with.
    version: AtomicI64,
    reading: tokio::sync::Mutex<()>,
}

impl Shared {
    async fn read(&self, db: &mut Database) -> Result<i64> {
        let (stored, place) = (db.settings().await?, self.server.to_string());
        *self.known.lock() = Settings::parse(stored.text.as_deref(), Path::new(&place))?.into();
        Ok(stored.version)
    }
}

/// The settings last read, and their file. Replacing the file unlinks it, which its handle shows.
type Cache = Arc<Mutex<Option<(File, Stamp, Arc<Settings>)>>>;
type Stamp = (u64, i64, i64);

fn stamp(metadata: Metadata) -> Stamp {
    (metadata.nlink(), metadata.ctime(), metadata.ctime_nsec())
}

impl SettingsStore {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, cache: Cache::default(), shared: None }
    }

    /// The settings in `server`, and whether they have ever been written.
    pub(super) async fn in_database(&self, server: Postgres) -> Result<(Self, bool)> {
        let mut db = Database::open(&server.gateway()).await?;
        let (known, reading) = Default::default();
        let shared = Shared { server, known, version: AtomicI64::new(0), reading };
        let version = shared.read(&mut db).await?;
        shared.version.store(version, SeqCst);
        db.close().await?;
        Ok((Self { shared: Some(shared.into()), ..self.clone() }, version > 0))
    }

    pub(crate) fn server(&self) -> Option<&Postgres> {
        self.shared.as_ref().map(|shared| &shared.server)
    }

    /// Reads shared settings again, unless that was done since they had this `version`.
    pub(crate) async fn catch_up(&self, version: i64) -> Result {
        let behind = || self.shared.as_ref().filter(|it| it.version.load(SeqCst) != version);
        let Some(shared) = behind() else { return Ok(()) };
        let _reading = shared.reading.lock().await;
        if behind().is_some() {
            let mut db = Database::new(shared.server.gateway());
            db.patience = Duration::from_secs(15);
            shared.read(&mut db).await?;
            shared.version.store(version, SeqCst);
            db.close().await?;
        }
        Ok(())
    }

    /// The settings as they are now. While they stay the same, this costs at most one system call.
    pub(crate) fn read(&self) -> Result<Arc<Settings>> {
        if let Some(shared) = &self.shared {
            return Ok(shared.known.lock().clone());
        }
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
        let settings = Arc::new(Settings::parse(Some(&text), &path)?);
        Ok(cache.insert((file, read, settings)).2.clone())
    }

    /// Changes the settings, one process at a time. After an error they are as they were.
    pub(crate) fn edit<T: Send>(
        &self,
        change: impl FnOnce(&mut Settings) -> Result<T> + Send,
    ) -> Result<T> {
        let apply = || -> Result<_> {
            let mut settings = Settings::clone(&*self.read()?);
            Ok((change(&mut settings)?, settings))
        };
        let Some(shared) = &self.shared else {
            let _editing = self.lock()?;
            let (outcome, settings) = apply()?;
            replace(&self.path, settings.to_text()?.as_bytes()).map_err(Error::file(&self.path))?;
            return Ok(outcome);
        };
        blocking(async move || {
            let mut db = Database::new(shared.server.gateway());
            db.begin_writing("settings").await?;
            shared.read(&mut db).await?;
            let (outcome, settings) = apply()?;
            db.save_settings(settings.to_text()?).await?;
            db.commit().await?;
            *shared.known.lock() = settings.into();
            db.close().await?;
            tokio::time::sleep(SPREAD).await;
            Ok(outcome)
        })
    }

    /// Keeps other processes from changing the folder's settings, or making its keys.
    pub(crate) fn lock(&self) -> Result<File> {
        let path = self.path.with_extension("lock");
        open_lock(&path).and_then(|file| file.lock().map(|()| file)).map_err(Error::file(&path))
    }
}
