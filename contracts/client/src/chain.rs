//! A pallet-revive chain, with no knowledge of Toolbooth's contract.

mod assets;
mod code;
mod confirmation;
mod contracts;
mod cost;
mod dry_run;
mod erc20;
mod funding;
mod lifetime;
mod mapping;
mod node;
mod pool;
mod runtime;
mod signatures;
mod transaction;
mod waiting;
mod wallet;

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolbooth_protocol::{Address, Amount, Hash};
use url::{Host, Url};

pub(crate) use self::{
    contracts::{ContractCall, Reserve},
    node::{Node, transaction_hash},
    runtime::{Emitted, Runtime},
    transaction::{Journal, NO_JOURNAL, Outcome},
};
pub use self::{
    cost::{AssetCost, Cost},
    dry_run::{DryRun, Weight},
    erc20::Erc20,
    node::node_url,
    transaction::{Pending, Receipt},
    waiting::Wait,
    wallet::Balance,
};
use crate::{Error, error::Result};

/// Transactions that are being dry-run or signed at once. Any number may wait for finality.
const PREPARING: usize = 8;

/// A connection to one node. Clones share it, and with it the order of each signer's transactions.
///
/// A request that finds the connection lost fails, and the next one connects again.
#[derive(Clone)]
pub struct Chain(Arc<Shared>, Option<Arc<Erc20>>);

struct Shared {
    node: Node,
    options: Options,
    token: Token,
    is_dev: bool,
    is_loopback: bool,
    /// Atto-tokens in one native unit.
    ratio: u128,
    runtimes: tokio::sync::Mutex<HashMap<u32, Runtime>>,
    senders: Mutex<HashMap<[u8; 32], Arc<transaction::Sender>>>,
    preparing: Semaphore,
    mapping: tokio::sync::Mutex<()>,
    bodies: confirmation::Bodies,
    waits: waiting::Waits,
    /// Set once the chain has verified a signature for a contract.
    verifies_signatures: OnceLock<()>,
    /// The contracts whose code has been checked. None that passes can change its code.
    known_contracts: tokio::sync::Mutex<HashSet<Address>>,
}

/// Bounds on what a [`Chain`] spends and how long it waits.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The most storage deposit that one transaction may lock. The default is 5 tokens.
    pub max_deposit: Amount,
    /// How long to wait for a sent transaction's outcome. The default is five minutes.
    pub patience: Duration,
    /// The [code hash](Chain::code_hash) of your own build of the contract. Without it, nothing is
    /// sent to a registry whose code is not a release's.
    pub trusted_code: Option<Hash>,
    /// The most of an asset to give for one token, where the asset pays for fees and deposits. The
    /// default is a quarter more than its pool asked 200 blocks ago, and at most 100 USDC or USDT.
    pub max_rate: Option<Amount>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_deposit: Amount(5 * Amount::TOKEN.0),
            patience: Duration::from_secs(300),
            trusted_code: None,
            max_rate: None,
        }
    }
}

/// A block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockRef {
    /// Its height.
    pub number: u32,
    /// Its hash.
    pub hash: Hash,
}

/// The chain's own token.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// Its symbol, as the node reports it.
    pub symbol: String,
    /// Decimal places of its native unit. Contracts, and Toolbooth, always count 18.
    pub decimals: u8,
}

impl Chain {
    /// Connects to a `ws://` or `wss://` URL.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::connect_with(url, Options::default()).await
    }

    /// Connects, with other than the default options.
    pub async fn connect_with(url: &str, options: Options) -> Result<Self> {
        let node = Node::connect(url).await?;
        let head = node.finalized_hash().await?;
        let (runtime, _, properties, chain_type) = tokio::try_join!(
            node.load_runtime(head),
            // Nearly every caller asks for the finalized block next.
            node.locate(head),
            node.request::<Value>("system_properties", json!([])),
            node.request::<Value>("system_chainType", json!([])),
        )?;

        let ratio: u32 = runtime.constant("Revive", "NativeToEthRatio")?;
        let shift = ratio.checked_ilog10().ok_or_else(|| Error::unsupported("its unit is zero"))?;
        let symbol = &properties["tokenSymbol"];
        let symbol = symbol.as_str().or(symbol[0].as_str()).unwrap_or("UNIT").to_owned();
        let shared = Shared {
            node,
            options,
            token: Token { symbol, decimals: 18 - shift as u8 },
            is_dev: matches!(chain_type.as_str(), Some("Development" | "Local")),
            is_loopback: Url::parse(url.trim()).is_ok_and(|url| is_loopback(&url)),
            ratio: ratio.into(),
            runtimes: HashMap::from([(runtime.spec_version(), runtime)]).into(),
            senders: Mutex::default(),
            preparing: Semaphore::new(PREPARING),
            mapping: Default::default(),
            bodies: Default::default(),
            waits: Default::default(),
            verifies_signatures: OnceLock::new(),
            known_contracts: Default::default(),
        };
        Ok(Self(Arc::new(shared), None))
    }

    /// The same connection, on which a signer with too few tokens pays for its transactions in
    /// `asset`. Only an asset of `pallet-assets` can do that.
    pub(crate) fn paying_fees_in(&self, asset: Option<&Erc20>) -> Self {
        let asset = asset.filter(|asset| asset.in_pallet().is_some());
        Self(self.0.clone(), asset.cloned().map(Arc::new))
    }

    fn fee_asset(&self) -> Option<&Erc20> {
        self.1.as_deref()
    }

    /// The hash that identifies this chain.
    pub fn genesis(&self) -> Hash {
        self.node().genesis()
    }

    /// The chain's own token.
    pub fn token(&self) -> &Token {
        &self.0.token
    }

    /// Whether the node calls this a development or local chain, where well-known keys may sign.
    pub fn is_dev(&self) -> bool {
        self.0.is_dev
    }

    /// Whether the node's URL names this machine: `localhost`, or a loopback address.
    pub fn is_loopback(&self) -> bool {
        self.0.is_loopback
    }

    /// The latest finalized block.
    pub async fn finalized(&self) -> Result<BlockRef> {
        self.node().finalized().await
    }

    /// The block at a finalized height.
    pub async fn block(&self, number: u32) -> Result<BlockRef> {
        self.node().block(number).await
    }

    pub(crate) fn node(&self) -> &Node {
        &self.0.node
    }

    /// The runtime in the state after `block`, which is the one that executes its children.
    pub(crate) async fn runtime_after(&self, block: BlockRef) -> Result<Runtime> {
        let version = self.node().version(block.hash).await?.spec_version;
        let mut runtimes = self.0.runtimes.lock().await;
        if let Some(runtime) = runtimes.get(&version) {
            return Ok(runtime.clone());
        }
        let runtime = Box::pin(self.node().load_runtime(block.hash)).await?;
        Ok(runtimes.entry(version).insert_entry(runtime).get().clone())
    }

    /// The newest runtime that this connection has met.
    async fn latest_runtime(&self) -> Runtime {
        let runtimes = self.0.runtimes.lock().await;
        let latest = runtimes.iter().max_by_key(|(version, _)| **version);
        latest.expect("connecting loads a runtime").1.clone()
    }

    /// The runtime that wrote the events of the block at height `number`. In the block that enacts
    /// an upgrade, that is still the old one.
    pub(crate) async fn runtime_of(&self, number: u32) -> Result<Runtime> {
        self.runtime_after(self.block(number.saturating_sub(1)).await?).await
    }
}

fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chain").field("genesis", &self.genesis()).finish_non_exhaustive()
    }
}
