//! The RPC connection: requests, finalized heads, and connecting again.

mod link;
mod retry;
mod storage;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use alloy_primitives::{Bytes, U32};
use parity_scale_codec::Encode;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use subxt::{
    Metadata,
    rpcs::{self, client::RpcParams},
};
use tokio::{sync::Mutex, time::timeout};
use toolbooth_protocol::Hash;
use url::Url;

use self::link::Link;
use super::{
    BlockRef, Runtime,
    runtime::{HubConfig, Version, decode},
};
use crate::{Error, error::Result};

/// How often a quiet node is asked for its head, which exposes a connection that died silently.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// Blocks whose runtime version is remembered. Most work comes back to the last few.
const VERSIONS: usize = 32;
/// The formats of metadata that describe runtime APIs, the best first.
const METADATA_FORMATS: [u32; 2] = [16, 15];

pub(crate) struct Node {
    url: Url,
    genesis: Hash,
    link: Mutex<Option<Arc<Link>>>,
    versions: Mutex<VecDeque<(Hash, Version)>>,
    /// The last block whose height was looked up.
    located: Mutex<Option<BlockRef>>,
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
            located: Mutex::default(),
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
        self.locate(self.finalized_hash().await?).await
    }

    pub(super) async fn finalized_hash(&self) -> Result<Hash> {
        self.request("chain_getFinalizedHead", json!([])).await
    }

    pub(crate) async fn best(&self) -> Result<BlockRef> {
        self.locate(self.request("chain_getBlockHash", json!([])).await?).await
    }

    pub(super) async fn block(&self, number: u32) -> Result<BlockRef> {
        let hash: Option<Hash> = self.request("chain_getBlockHash", json!([number])).await?;
        Ok(BlockRef { number, hash: hash.ok_or_else(|| no_block(number))? })
    }

    /// The blocks at these heights, in one request.
    pub(crate) async fn blocks(&self, numbers: &[u32]) -> Result<Vec<BlockRef>> {
        let hashes: Vec<Option<Hash>> =
            self.request("chain_getBlockHash", json!([numbers])).await?;
        let block = |(index, &number): (usize, &u32)| {
            let hash = hashes.get(index).copied().flatten();
            Ok(BlockRef { number, hash: hash.ok_or_else(|| no_block(number))? })
        };
        numbers.iter().enumerate().map(block).collect()
    }

    pub(super) async fn locate(&self, hash: Hash) -> Result<BlockRef> {
        if let Some(known) = self.located.lock().await.filter(|known| known.hash == hash) {
            return Ok(known);
        }
        let header: Option<Header> = self.request("chain_getHeader", json!([hash])).await?;
        let block = BlockRef { number: header.ok_or_else(|| no_block(hash))?.number.to(), hash };
        Ok(*self.located.lock().await.insert(block))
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

    pub(super) async fn version(&self, block: Hash) -> Result<Version> {
        if let Some((_, known)) = self.versions.lock().await.iter().find(|(at, _)| *at == block) {
            return Ok(*known);
        }
        let version = self.request("state_getRuntimeVersion", json!([block])).await?;
        let mut versions = self.versions.lock().await;
        versions.truncate(VERSIONS - 1);
        versions.push_front((block, version));
        Ok(version)
    }

    /// Downloads the metadata in the state after `block`.
    pub(super) async fn load_runtime(&self, block: Hash) -> Result<Runtime> {
        let (version, metadata) = tokio::try_join!(self.version(block), self.metadata(block))?;
        Runtime::new(HubConfig { genesis: self.genesis, version, metadata: metadata.into() })
    }

    async fn metadata(&self, block: Hash) -> Result<Metadata> {
        for format in METADATA_FORMATS {
            let reply = self.runtime_call("Metadata_metadata_at_version", format.encode(), block);
            if let Some(bytes) = decode::<Option<Vec<u8>>>(&reply.await?)? {
                return decode(&bytes);
            }
        }
        Err(Error::unsupported("its metadata is in neither version 15 nor version 16"))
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
