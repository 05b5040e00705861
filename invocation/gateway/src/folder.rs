//! The folder in which a gateway keeps everything, and which its operator's commands change.

mod approval;
mod keys;
mod seal;
mod settings;

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use toolbooth_client::{Registry, Signer};
use toolbooth_files::{create_private_dir, open_lock, replace};
use toolbooth_protocol::{Function, Hash, Manifest, Tool, ToolDefinition, pack_functions};

pub(crate) use self::{
    approval::{Approval, Provenance, is_sealed},
    settings::Settings,
};
pub use self::{
    approval::{Private, SealedSecret},
    keys::{ApiKey, Grant},
};
use crate::error::{Error, Result};

/// A gateway's operator key, approved tools, sealed secrets, API keys and ledgers.
///
/// Any number of processes may change it. A running gateway obeys a change from its next request.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    seal_key: PathBuf,
    cache: settings::Cache,
}

/// The right to charge calls in one ledger, held until it is dropped.
pub(crate) struct Tenure(File);

impl Folder {
    /// Opens the folder at `path`, or makes one that only its owner can enter.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        create_private_dir(&path.join("functions")).map_err(Error::file(&path))?;
        Ok(Self { seal_key: path.join("seal.key"), path, cache: Default::default() })
    }

    /// Keeps the key that seals secrets at `path`, so that a copy of the folder does not hold it.
    pub fn with_seal_key(self, path: impl Into<PathBuf>) -> Self {
        Self { seal_key: path.into(), ..self }
    }

    /// The hot key that sends heartbeats and claims. It is made on first use.
    pub fn operator(&self) -> Result<Signer> {
        let path = self.path.join("operator.key");
        let _editing = self.lock_for_editing()?;
        Ok(if path.exists() { Signer::from_file(&path)? } else { Signer::create_file(&path)? })
    }

    pub(crate) fn existing_operator(&self) -> Result<Option<Signer>> {
        self.path.join("operator.key").exists().then(|| self.operator()).transpose()
    }

    /// Where a gateway that serves `registry` from this folder listens, if one is running.
    pub fn serving_at(&self, registry: &Registry) -> Result<Option<SocketAddr>> {
        let path = self.lock_path(registry);
        let Ok(file) = File::open(&path) else { return Ok(None) };
        match file.try_lock_shared() {
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => {
                Ok(fs::read_to_string(&path).map_err(Error::file(&path))?.parse().ok())
            }
            Err(TryLockError::Error(error)) => Err(Error::file(&path)(error)),
        }
    }

    pub(crate) fn take_tenure(&self, registry: &Registry) -> Result<Tenure> {
        let path = self.lock_path(registry);
        let file = open_lock(&path).map_err(Error::file(&path))?;
        match file.try_lock() {
            Ok(()) => file.set_len(0).map(|()| Tenure(file)).map_err(Error::file(&path)),
            Err(TryLockError::WouldBlock) => Err(Error::AlreadyRunning(self.path.clone())),
            Err(TryLockError::Error(error)) => Err(Error::file(&path)(error)),
        }
    }

    /// Each deployment has a ledger of its own, since payments are numbered within one.
    pub(crate) fn ledger_path(&self, registry: &Registry) -> PathBuf {
        let genesis = registry.chain().genesis().to_string();
        self.path.join(format!("ledger-{}-{}.db", &genesis[2..18], registry.address()))
    }

    fn lock_path(&self, registry: &Registry) -> PathBuf {
        self.ledger_path(registry).with_extension("lock")
    }

    /// The whole record of `tool` at chain time `now`.
    pub(crate) async fn record(
        &self,
        registry: &Registry,
        tool: &Tool,
        now: u64,
    ) -> Result<ToolDefinition> {
        let mut record = ToolDefinition::from_listing(&tool.listing)?;
        if let Some(manifest) = &tool.listing.manifest {
            record.functions = self.functions(registry, manifest).await?;
        }
        Ok(record.with_state(&tool.state, now, registry.config().liveness_ttl))
    }

    /// The functions that `manifest` names. They are kept, as a node may prune their upload.
    async fn functions(&self, registry: &Registry, manifest: &Manifest) -> Result<Vec<Function>> {
        let path = self.path.join(format!("functions/{}.json", manifest.hash));
        if let Some(functions) = kept_functions(&path, manifest.hash) {
            return Ok(functions);
        }
        let functions = registry.functions(manifest).await?;
        let json = serde_json::to_vec(&functions).map_err(Error::file(&path))?;
        replace(&path, &json).map_err(Error::file(&path))?;
        Ok(functions)
    }

    fn lock_for_editing(&self) -> Result<File> {
        let path = self.path.join("settings.lock");
        let file = open_lock(&path).map_err(Error::file(&path))?;
        file.lock().map_err(Error::file(&path))?;
        Ok(file)
    }
}

impl Tenure {
    /// Tells other processes where the gateway listens.
    pub(crate) fn announce(&mut self, address: SocketAddr) -> std::io::Result<()> {
        self.0.write_all(address.to_string().as_bytes())
    }
}

fn kept_functions(path: &Path, hash: Hash) -> Option<Vec<Function>> {
    let functions: Vec<Function> = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    (pack_functions(&functions).ok()??.hash == hash).then_some(functions)
}
