//! The folder in which a gateway keeps everything, and which its operator's commands change.

mod approval;
mod approvals;
mod keys;
mod records;
mod seal;
mod secrets;
mod settings;
mod shared;

use std::{fs, net::SocketAddr, path::PathBuf};

use secrecy::{SecretString, zeroize::Zeroizing};
use toolbooth_client::{Cursor, Registry, Signer};
use toolbooth_files::{create_private_dir, replace};
use toolbooth_protocol::{Hash, ReceiptKey, ToolDefinition, ToolError, ToolId};
use toolbooth_transport::{keep_from_tools, x402::ReceiptSigner};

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
    settings::{Marker, Settings, SettingsStore},
};
use crate::{
    database::{Database, Location, Postgres, blocking},
    error::{Error, Result},
    ledger::{LedgerLock, SHARED_HOME, home},
};

/// The file that names the database with which the folder was last used.
const DATABASE_NOTE: &str = "database";

/// A gateway's operator key, approved tools, sealed secrets, API keys and ledgers.
///
/// Any number of processes may change it. A running gateway obeys a change from its next request,
/// or within a second if all but the keys is [in a database](Self::with_database).
#[derive(Clone, Debug)]
pub struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) settings: SettingsStore,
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
        let settings = SettingsStore::new(path.join("settings.json"));
        let approvals = Approvals { settings: settings.clone(), seal_key: path.join("seal.key") };
        let records = Records { folder: path.join("functions"), server: None };
        Ok(Self { records, settings, approvals, path })
    }

    /// Keeps all but the operator's key and the seal key in the PostgreSQL database at `url`, from
    /// which any number of gateways can serve at once. Each needs a copy of those two files.
    pub async fn with_database(self, url: &str) -> Result<Self> {
        let server = Postgres::parse(url)?;
        let (settings, is_in_use) = self.settings.in_database(server.clone()).await?;
        match self.settings.read() {
            _ if is_in_use => {}
            Ok(own) if own.tools.is_empty() && own.keys.is_empty() => {}
            Err(Error::LedgerElsewhere(place)) => {
                return Err(Error::InvalidSetting(format!(
                    "this folder was moved to {place}, and {server} does not have it: give that \
                     database, or finish the move with `toolbooth gateway move-ledger`"
                )));
            }
            Err(error) => return Err(error),
            Ok(_) => {
                return Err(Error::InvalidSetting(format!(
                    "{} has tools or API keys of its own, and {server} is empty: carry them over \
                     with `toolbooth gateway move-ledger URL`",
                    self.path.display()
                )));
            }
        }
        let (note, name) = (self.path.join(DATABASE_NOTE), server.to_string());
        if fs::read_to_string(&note).ok().as_ref() != Some(&name) {
            replace(&note, name.as_bytes()).map_err(Error::file(&note))?;
        }
        let approvals = Approvals { settings: settings.clone(), ..self.approvals };
        let records = Records { server: Some(server), ..self.records };
        Ok(Self { settings, approvals, records, path: self.path })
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
        let refuse = |reason: String| Err(Error::KeyNotShared { path: path.clone(), reason });
        let is_shared = self.settings.server().is_some();
        let mut shared = if is_shared { self.settings.read()?.operator } else { None };
        let signer = {
            let _editing = self.settings.lock()?;
            match (path.exists(), shared) {
                (true, _) => Signer::from_file(&path)?,
                (false, None) => Signer::create_file(&path)?,
                (false, Some(_)) => return refuse("is missing".into()),
            }
        };
        let own = signer.address();
        if is_shared && shared.is_none() {
            shared = Some(self.settings.edit(|it| Ok(*it.operator.get_or_insert(own)))?);
        }
        match shared.filter(|shared| *shared != own) {
            Some(shared) => refuse(format!("is not the key of this database's operator, {shared}")),
            None => Ok(signer),
        }
    }

    /// Replaces the operator's key with a new one, and keeps the old file as `operator.key.old`.
    /// Tools name the new key from their next [`add`](crate::Seller::add).
    pub fn replace_operator(&self) -> Result<Signer> {
        let path = self.path.join("operator.key");
        self.settings.read()?;
        let signer = {
            let (_editing, mut old) = (self.settings.lock()?, path.clone());
            while old.exists() {
                old.add_extension("old");
            }
            if path.exists() {
                fs::rename(&path, old).map_err(Error::file(&path))?;
            }
            Signer::create_file(&path)?
        };
        if self.settings.server().is_some() {
            self.settings.edit(|it| Ok(it.operator.replace(signer.address())))?;
        }
        Ok(signer)
    }

    /// Signs receipts. It follows from the operator's key, so every process has the same one.
    pub fn receipt_signer(&self) -> Result<ReceiptSigner> {
        self.operator()?;
        let path = self.path.join("operator.key");
        let text = Zeroizing::new(fs::read_to_string(&path).map_err(Error::file(&path))?);
        // A copy of the file may have been saved with other spaces or line ends.
        let words = text.trim_start_matches('\u{feff}').split_whitespace();
        let seed = Zeroizing::new(
            Vec::from_iter(["toolbooth receipt key"].into_iter().chain(words)).join(" "),
        );
        Ok(ReceiptSigner::new(&Hash::keccak(seed.as_bytes()).0))
    }

    /// That signer's key, unless it has yet to be made.
    pub(crate) fn existing_receipt_key(&self) -> Result<Option<ReceiptKey>> {
        self.existing_operator()?.map(|_| Ok(self.receipt_signer()?.key())).transpose()
    }

    pub(crate) fn existing_operator(&self) -> Result<Option<Signer>> {
        self.path.join("operator.key").exists().then(|| self.operator()).transpose()
    }

    /// Where a gateway that serves `registry` from this folder listens, if one is running.
    pub fn serving_at(&self, registry: &Registry) -> Result<Option<SocketAddr>> {
        let location = self.ledger(registry);
        if !location.is_shared() {
            return LedgerLock::announced(&self.ledger_path(registry));
        }
        blocking(async || {
            let mut ledger = Database::open(&location).await?;
            let address = ledger.processes().await?.iter().find_map(|process| process.address);
            ledger.close().await.map(|()| address)
        })
    }

    pub(crate) fn ledger(&self, registry: &Registry) -> Location {
        match self.settings.server() {
            Some(server) => server.ledger(&deployment(registry)),
            None => Location::File(self.ledger_path(registry)),
        }
    }

    /// Refuses to take the lack of a ledger for one that is owed nothing, if it may be elsewhere.
    pub(crate) fn check_has_ledger(&self, registry: &Registry) -> Result {
        self.settings.read()?;
        match (self.ledger(registry), fs::read_to_string(self.path.join(DATABASE_NOTE))) {
            (Location::File(path), Ok(place)) if !path.exists() => {
                Err(Error::LedgerElsewhere(place))
            }
            _ => Ok(()),
        }
    }

    /// What names this ledger, and no copy of it.
    pub(crate) fn home(&self, registry: &Registry) -> Result<String> {
        match self.ledger(registry) {
            Location::File(path) => home(&path),
            Location::Schema(..) => Ok(SHARED_HOME.into()),
        }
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
        let (view, is_new) = (registry.finalized().await?, self.settings.read()?.tools.is_empty());
        let cursor =
            Cursor { block: view.block().number, sequence: view.info().await?.log.sequence };
        let mut ledger = Database::open(&self.ledger(registry)).await?;
        ledger.progress(cursor, &if is_new { self.home(registry)? } else { String::new() }).await?;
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
