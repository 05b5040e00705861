//! Turns settings into what commands work with: a chain, a registry, a signer.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toolbooth_client::{Chain, Registry, Signer};
use toolbooth_protocol::Address;
use toolbooth_sdk::{Agent, Method, Options};

use crate::{
    currency,
    failure::failure,
    output::Output,
    settings::{Flags, Settings, is_secret_uri},
    waits,
};

/// The key that signs when no other is named.
pub(crate) const DEFAULT_KEY: &str = "default";

pub(crate) struct Session {
    pub(crate) settings: Settings,
    pub(crate) out: Output,
}

impl Session {
    pub(crate) fn new(flags: Flags) -> Result<Self> {
        Ok(Self { out: Output::new(flags.json), settings: Settings::resolve(flags)? })
    }

    /// A connection whose waits for finality are shown.
    pub(crate) async fn chain(&self) -> Result<Chain> {
        let chain = self.connect().await?;
        waits::report(chain.clone());
        Ok(chain)
    }

    /// Connects to the first node that answers.
    async fn connect(&self) -> Result<Chain> {
        let (last, others) = self.settings.nodes.split_last().context("no node is set")?;
        for url in others {
            match Chain::connect_with(url, self.settings.chain).await {
                Err(error) if error.is_transient() => tracing::warn!("{error}"),
                connected => return Ok(connected?),
            }
        }
        Ok(Chain::connect_with(last, self.settings.chain).await?)
    }

    pub(crate) fn contract(&self) -> Result<Address> {
        self.settings.contract.ok_or_else(|| {
            failure!(
                "NoContract",
                "name the registry with --contract, or start a local one with `toolbooth dev`"
            )
        })
    }

    pub(crate) async fn registry(&self) -> Result<Registry> {
        self.registry_on(&self.chain().await?).await
    }

    pub(crate) async fn registry_on(&self, chain: &Chain) -> Result<Registry> {
        let registry = Registry::open(chain, self.contract()?).await?;
        if let Some(asset) = registry.asset() {
            currency::set_asset(&asset.symbol, &chain.token().symbol);
        }
        Ok(registry)
    }

    /// The same, for a command that also works with no registry named.
    pub(crate) async fn registry_if_any(&self, chain: &Chain) -> Result<Option<Registry>> {
        match self.settings.contract {
            Some(_) => self.registry_on(chain).await.map(Some),
            None => Ok(None),
        }
    }

    /// For a command that can do without. If the registry is out of reach, it notes the `consequence`.
    pub(crate) async fn registry_if_reachable(&self, consequence: &str) -> Option<Registry> {
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);
        self.settings.contract?;
        let reason = match tokio::time::timeout(PATIENCE, self.registry()).await {
            Ok(Ok(registry)) => return Some(registry),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the node does not answer".into(),
        };
        crate::output::note(format!(
            "note: {consequence}, since the registry cannot be read: {reason}"
        ));
        None
    }

    pub(crate) fn signer(&self) -> Result<Signer> {
        self.signer_if_any()?.ok_or_else(|| {
            failure!("NoSigner", "name a key with --signer, or make one with `toolbooth key new`")
        })
    }

    pub(crate) fn signer_if_any(&self) -> Result<Option<Signer>> {
        let Some(named) = self.settings.signer.as_deref() else {
            let default = self.key_path(DEFAULT_KEY);
            return Ok(default.exists().then(|| Signer::from_file(&default)).transpose()?);
        };
        if is_secret_uri(named) {
            return Ok(Some(Signer::from_uri(named)?));
        }
        // What was typed may be a mistyped secret, so the message does not repeat it.
        let path =
            [PathBuf::from(named), self.key_path(named)].into_iter().find(|path| path.is_file());
        let path = path.ok_or_else(|| {
            failure!(
                "InvalidKey",
                "--signer is no key file, key name or secret URI: see `toolbooth key list`"
            )
        })?;
        Ok(Some(Signer::from_file(&path)?))
    }

    /// An agent for commands that the owner types, which is their approval.
    pub(crate) async fn agent(&self) -> Result<Agent> {
        let signer = self.signer()?;
        Ok(Agent::open(self.registry().await?, signer, self.agent_options())?)
    }

    pub(crate) fn agent_options(&self) -> Options {
        let mut options = Options::new(&self.settings.data_dir);
        (options.attended, options.method) = (true, Method::NoNewDeposits);
        options.chequebook = self.settings.chequebook;
        options
    }

    pub(crate) fn keys_dir(&self) -> PathBuf {
        self.settings.data_dir.join("keys")
    }

    pub(crate) fn key_path(&self, name: &str) -> PathBuf {
        self.keys_dir().join(format!("{name}.key"))
    }

    /// Where compiled runtimes go, for every data folder to share.
    #[cfg(feature = "devnet")]
    pub(crate) fn cache_dir(&self) -> PathBuf {
        dirs::cache_dir()
            .map_or_else(|| self.settings.data_dir.join("cache"), |dir| dir.join("toolbooth"))
    }
}

pub(crate) fn gateway_dir(data_dir: &Path) -> PathBuf {
    data_dir.join("gateway")
}
