//! The RPC connection: requests, finalized heads, and connecting again.

mod link;
mod retry;
mod storage;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use alloy_primitives::{Bytes, U32};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use subxt::{
    OnlineClient,
    backend::LegacyBackend,
    rpcs::{self, client::RpcParams},
    utils::H256,
};
use tokio::{sync::Mutex, time::timeout};
use toolbooth_protocol::Hash;
use url::Url;

use self::link::Link;
use super::{BlockRef, Runtime};
use crate::{Error, error::Result};

/// How often a quiet node is asked for its head, which exposes a connection that died silently.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// Blocks whose runtime version is remembered. Most work comes back to the last few.
const VERSIONS: usize = 32;

pub(crate) struct Node {
    url: Url,
    genesis: Hash,
    link: Mutex<Option<Arc<Link>>>,
    versions: Mutex<VecDeque<(Hash, u32)>>,
    large_download: Mutex<()>,
}

#[derive(Deserialize)]
struct Header {
    number: U32,
}

impl Node {
    pub(super) async fn connect(url: &str) -> Result<Self> {
        let url = node_url(url)?;
        let (link, genesis) = Link::open(&url).await?;
        let link = Mutex::new(Some(Arc::new(link)));
        Ok(Self {
            url,
            genesis,
            link,
            versions: Mutex::default(),
            large_download: Mutex::default(),
        })
    }

    pub(super) fn genesis(&self) -> Hash {
        self.genesis
    }

    async fn link(&self) -> Result<Arc<Link>> {
        let mut current = self.link.lock().await;
        if let Some(link) = current.as_ref().filter(|link| link.heads.has_changed().is_ok()) {
            return Ok(link.clone());
        }
        // Boxed, like the other large futures here, or every caller's future would hold a copy.
        let (link, found) = Box::pin(Link::open(&self.url)).await?;
        if found != self.genesis {
            return Err(Error::WrongChain { expected: self.genesis, found });
        }
        Ok(current.insert(Arc::new(link)).clone())
    }

    /// Calls `method` with the items of the JSON array `params`.
    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Value,
    ) -> Result<T> {
        let link = self.link().await?;
        let reason = match link.rpc.request(method, positional(params)).await {
            Ok(reply) => return Ok(reply),
            Err(rpcs::Error::User(refusal)) => return Err(refused(method, &refusal)),
            Err(rpcs::Error::Deserialization(error)) => {
                return Err(Error::unsupported(format!(
                    "its reply to {method} is malformed: {error}"
                )));
            }
            Err(error) => error,
        };
        self.link.lock().await.take_if(|current| Arc::ptr_eq(current, &link));
        Err(unreachable(&self.url, reason))
    }

    pub(super) async fn finalized(&self) -> Result<BlockRef> {
        self.locate(self.request("chain_getFinalizedHead", json!([])).await?).await
    }

    pub(crate) async fn best(&self) -> Result<BlockRef> {
        self.locate(self.request("chain_getBlockHash", json!([])).await?).await
    }

    pub(super) async fn block(&self, number: u32) -> Result<BlockRef> {
        let hash: Option<Hash> = self.request("chain_getBlockHash", json!([number])).await?;
        Ok(BlockRef { number, hash: hash.ok_or_else(|| no_block(number))? })
    }

    async fn locate(&self, hash: Hash) -> Result<BlockRef> {
        let header: Option<Header> = self.request("chain_getHeader", json!([hash])).await?;
        Ok(BlockRef { number: header.ok_or_else(|| no_block(hash))?.number.to(), hash })
    }

    /// Waits until a block above `height` is finalized, and gives the latest finalized height.
    pub(crate) async fn finalized_above(&self, height: u32) -> Result<u32> {
        loop {
            let mut heads = self.link().await?.heads.clone();
            let announced = async { heads.wait_for(|head| *head > height).await.map(|head| *head) };
            let head = match timeout(POLL_INTERVAL, announced).await {
                Ok(Ok(head)) => head,
                Ok(Err(_)) => return Err(unreachable(&self.url, "the connection was lost")),
                Err(_) => self.finalized().await?.number,
            };
            if head > height {
                return Ok(head);
            }
        }
    }

    pub(super) async fn spec_version(&self, block: Hash) -> Result<u32> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            spec_version: u32,
        }
        if let Some((_, known)) = self.versions.lock().await.iter().find(|(at, _)| *at == block) {
            return Ok(*known);
        }
        let version: Version = self.request("state_getRuntimeVersion", json!([block])).await?;
        let mut versions = self.versions.lock().await;
        versions.truncate(VERSIONS - 1);
        versions.push_front((block, version.spec_version));
        Ok(version.spec_version)
    }

    /// Downloads the metadata in the state after `block`.
    pub(super) async fn load_runtime(&self, block: BlockRef) -> Result<Runtime> {
        let backend = Arc::new(LegacyBackend::builder().build(self.link().await?.rpc.clone()));
        let client = OnlineClient::<super::runtime::HubConfig>::from_backend(backend).await;
        let client = client.map_err(|error| unreachable(&self.url, error))?;
        let at = client.at_block_hash_and_number(H256(block.hash.0), block.number.into()).await;
        at.map(Runtime::new).map_err(|error| unreachable(&self.url, error))
    }

    pub(super) async fn runtime_call(
        &self,
        name: &str,
        input: Vec<u8>,
        block: Hash,
    ) -> Result<Bytes> {
        self.request("state_call", json!([name, Bytes::from(input), block])).await
    }

    /// The hashes of a block's transactions, in order.
    pub(crate) async fn transactions(&self, block: BlockRef) -> Result<Vec<Hash>> {
        Ok(self.extrinsics(block).await?.iter().map(|bytes| transaction_hash(bytes)).collect())
    }

    /// The same transactions, as they were sent.
    pub(crate) async fn extrinsics(&self, block: BlockRef) -> Result<Vec<Bytes>> {
        #[derive(Deserialize)]
        struct Signed {
            block: Body,
        }
        #[derive(Deserialize)]
        struct Body {
            extrinsics: Vec<Bytes>,
        }
        let signed: Option<Signed> = self.request("chain_getBlock", json!([block.hash])).await?;
        let pruned = || Error::StatePruned(format!("it has no body for block {}", block.number));
        Ok(signed.ok_or_else(pruned)?.block.extrinsics)
    }
}

pub(crate) fn transaction_hash(extrinsic: &[u8]) -> Hash {
    Hash(sp_crypto_hashing::blake2_256(extrinsic))
}

/// Reads a node's address, which must be a `ws://` or `wss://` URL.
pub fn node_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "ws" | "wss"));
    url.ok_or(Error::InvalidNodeUrl)
}

fn positional(array: Value) -> RpcParams {
    let mut params = RpcParams::new();
    for item in array.as_array().into_iter().flatten() {
        params.push(item).expect("a JSON value serializes");
    }
    params
}

/// Names the node by its origin alone, since providers put API keys in the rest of a URL.
fn unreachable(url: &Url, reason: impl ToString) -> Error {
    let reason = reason.to_string();
    let reason = reason.trim_start_matches("RPC error: client error: ").to_owned();
    Error::NodeUnreachable { node: url.origin().ascii_serialization(), reason }
}

fn refused(method: &'static str, refusal: &rpcs::UserError) -> Error {
    let detail = refusal.data.as_ref().map(|data| format!(": {}", data.get().trim_matches('"')));
    let reason = format!("{}{}", refusal.message, detail.unwrap_or_default());
    if reason.contains("State already discarded") {
        return Error::StatePruned(reason);
    }
    Error::NodeRefused { method, reason }
}

fn no_block(block: impl std::fmt::Display) -> Error {
    Error::NodeRefused { method: "a block lookup", reason: format!("it has no block {block}") }
}
