//! The folder in which a gateway keeps everything, and which its operator's commands change.

mod approval;
mod approvals;
mod keys;
mod records;
mod seal;
mod secrets;
mod settings;

use std::{net::SocketAddr, path::PathBuf};

use secrecy::SecretString;
use toolbooth_client::{Cursor, Registry, Signer};
use toolbooth_files::create_private_dir;
use toolbooth_protocol::{Hash, ToolDefinition, ToolError, ToolId};
use toolbooth_transport::keep_from_tools;

pub use self::{
    approval::SealedSecret,
    keys::{ApiKey, Grant},
    secrets::UpstreamSecrets,
};
pub(crate) use self::{
    approval::{Approval, Provenance, Selection, SellerChoices, is_same_upstream, is_sealed},
    approvals::Approvals,
    records::Records,
    secrets::Key,
    settings::{Settings, SettingsFile},
};
use crate::{
    error::{Error, Result},
    ledger::{Database, LedgerLock, home},
};

/// A gateway's operator key, approved tools, sealed secrets, API keys and ledgers.
///
/// Any number of processes may change it. A running gateway obeys a change from its next request.
#[derive(Clone, Debug)]
pub struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) settings: SettingsFile,
    pub(crate) approvals: Approvals,
    pub(crate) records: Records,
}

impl Folder {
    /// Opens the folder at `path`, or makes one that only its owner can enter.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        create_private_dir(&path.join("functions")).map_err(Error::file(&path))?;
        for kept in [path.clone(), path.join("operator.key"), path.join("seal.key")] {
            keep_from_tools(kept);
        }
        let settings = SettingsFile { path: path.join("settings.json"), cache: Default::default() };
        let approvals = Approvals { settings: settings.clone(), seal_key: path.join("seal.key") };
        Ok(Self { records: Records(path.join("functions")), settings, approvals, path })
    }

    /// Keeps the key that seals secrets at `path`, so that a copy of the folder does not hold it.
    pub fn with_seal_key(self, path: impl Into<PathBuf>) -> Self {
        let seal_key: PathBuf = path.into();
        keep_from_tools(seal_key.clone());
        Self { approvals: Approvals { seal_key, ..self.approvals }, ..self }
    }

    /// The hot key that sends heartbeats and claims. It is made on first use.
    pub fn operator(&self) -> Result<Signer> {
        let path = self.path.join("operator.key");
        let _editing = self.settings.lock()?;
        Ok(if path.exists() { Signer::from_file(&path)? } else { Signer::create_file(&path)? })
    }

    pub(crate) fn existing_operator(&self) -> Result<Option<Signer>> {
        self.path.join("operator.key").exists().then(|| self.operator()).transpose()
    }

    /// Where a gateway that serves `registry` from this folder listens, if one is running.
    pub fn serving_at(&self, registry: &Registry) -> Result<Option<SocketAddr>> {
        LedgerLock::announced(&self.ledger_path(registry))
    }

    /// Each deployment has a ledger of its own, since payments are numbered within one.
    pub(crate) fn ledger_path(&self, registry: &Registry) -> PathBuf {
        self.path.join(format!("ledger-{}.db", deployment(registry)))
    }

    pub(crate) fn log_path(&self, registry: &Registry) -> PathBuf {
        self.path.join(format!("log-{}", deployment(registry)))
    }

    /// Approves a tool exactly as `record` has it, which is one that `registry` gave. From here on,
    /// its direct payments count.
    ///
    /// What `private` leaves out stays as it was, except that a private endpoint is dropped when
    /// the record names a new one, and a secret when its origin or program has.
    pub async fn approve(
        &self,
        registry: &Registry,
        record: &ToolDefinition,
        private: UpstreamSecrets,
    ) -> Result {
        self.approve_with(registry, record, private, SellerChoices::default()).await
    }

    pub(crate) async fn approve_with(
        &self,
        registry: &Registry,
        record: &ToolDefinition,
        private: UpstreamSecrets,
        choices: SellerChoices,
    ) -> Result {
        let tool = record.tool_id;
        if record.owner.is_none() {
            return Err(Error::refused(ToolError::UnknownTool(tool)));
        }
        if private.secret.is_some() && record.upstream_auth.is_none() {
            return Err(Error::SecretUnused(tool));
        }
        self.enrol(registry, tool).await?;
        // Reading its functions keeps them, for a gateway that starts once the node has pruned them.
        if let Some(stored) = registry.finalized().await?.tool(tool).await? {
            self.records.read(registry, &stored, stored.state.last_seen_at).await.ok();
        }
        let operator = self.existing_operator()?.map(|signer| signer.address());
        self.approvals.approve(record, private, choices, operator)
    }

    /// Counts the tool's direct payments from the last finalized block on, unless it does already.
    pub(crate) async fn enrol(&self, registry: &Registry, tool: ToolId) -> Result {
        let (view, path) = (registry.finalized().await?, self.ledger_path(registry));
        let cursor =
            Cursor { block: view.block().number, sequence: view.info().await?.log.sequence };
        let mut ledger = Database::open(&path).await?;
        let is_new = self.settings.read()?.tools.is_empty();
        ledger.progress(cursor, &if is_new { home(&path)? } else { String::new() }).await?;
        ledger.enrol(tool, cursor.sequence).await?;
        ledger.close().await
    }

    /// Stops serving `tool`, and forgets its secret. What its channels owe is still claimed.
    pub fn remove(&self, tool: ToolId) -> Result {
        self.settings
            .edit(|settings| settings.tools.remove(&tool).map(drop).ok_or(Error::NotApproved(tool)))
    }

    /// The id and name of each approved tool.
    pub fn tools(&self) -> Result<Vec<(ToolId, String)>> {
        Ok(self.settings.read()?.tools.iter().map(|(id, tool)| (*id, tool.name.clone())).collect())
    }

    /// Replaces an approved tool's secret. Without one, the tool is not served.
    pub fn set_secret(&self, tool: ToolId, secret: Option<&SecretString>) -> Result {
        self.approvals.set_secret(tool, None, secret)
    }

    /// Replaces one of a tool's several keys, named as [`secrets`](Self::secrets) labels it.
    pub fn set_named_secret(&self, tool: ToolId, name: &str, secret: &SecretString) -> Result {
        self.approvals.set_secret(tool, Some(name), Some(secret))
    }

    /// The secrets that are sealed here.
    pub fn secrets(&self) -> Result<Vec<SealedSecret>> {
        self.approvals.secrets()
    }

    /// Makes an API key. Its text is returned here, and never again.
    pub fn create_key(&self, grant: Grant) -> Result<(ApiKey, SecretString)> {
        if grant.subject.trim().is_empty() {
            return Err(Error::InvalidSetting("an API key's subject cannot be blank".into()));
        }
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(Error::file(&self.path))?;
        // The prefix lets secret scanners know a key.
        let text = format!("tbk_{}", &Hash(random).to_string()[2..]);
        let hash = Hash::keccak(&text);
        let key = ApiKey { id: hash.to_string()[2..14].into(), grant, revoked: false };
        self.settings.edit(|settings| Ok(settings.keys.insert(hash, key.clone())))?;
        Ok((key, text.into()))
    }

    /// Every API key, revoked and expired ones too.
    pub fn keys(&self) -> Result<Vec<ApiKey>> {
        Ok(self.settings.read()?.keys.values().cloned().collect())
    }

    /// Revokes an API key for good.
    pub fn revoke_key(&self, id: &str) -> Result<ApiKey> {
        self.settings.edit(|settings| {
            let key = settings.keys.values_mut().find(|key| key.id.eq_ignore_ascii_case(id.trim()));
            // A whole key, pasted by mistake, must not be repeated.
            let key = key.ok_or_else(|| Error::UnknownApiKey(id.chars().take(12).collect()))?;
            key.revoked = true;
            Ok(key.clone())
        })
    }
}

fn deployment(registry: &Registry) -> String {
    format!("{}-{}", &registry.chain().genesis().to_string()[2..18], registry.address())
}
