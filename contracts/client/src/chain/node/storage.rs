//! Reading storage, also a value that is too large for one reply.
//!
//! A node limits its replies, to 15 MiB by default, and anyone can make a block's events larger. It
//! sends such a value through a subscription: an archive node for any block, and any other node for
//! its last 16 finalized ones.

use std::time::Duration;

use alloy_primitives::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use subxt::rpcs::{self, RpcClient, client::RpcSubscription};
use tokio::time::timeout;
use toolbooth_protocol::Hash;

use super::{Node, positional, unreachable};
use crate::{BlockRef, Error, error::Result};

/// How jsonrpsee's server, which every Polkadot SDK node has, refuses a reply for its size.
const TOO_LARGE: &str = "Response is too big";
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// The fields that matter here, of any event of either subscription.
#[derive(Deserialize)]
struct Notification {
    event: String,
    value: Option<Bytes>,
    #[serde(default)]
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    value: Option<Bytes>,
}

/// `None` means that the node will not send the value in this way.
type Download = std::result::Result<Option<Bytes>, rpcs::Error>;

impl Node {
    /// A value that fits one reply.
    pub(crate) async fn storage(&self, key: Vec<u8>, block: Hash) -> Result<Option<Bytes>> {
        self.request("state_getStorage", json!([Bytes::from(key), block])).await
    }

    /// A value of any size, in a finalized block.
    pub(crate) async fn large_storage(
        &self,
        key: Vec<u8>,
        block: BlockRef,
    ) -> Result<Option<Bytes>> {
        match self.storage(key.clone(), block.hash).await {
            Err(Error::NodeRefused { reason, .. }) if reason.contains(TOO_LARGE) => {
                Box::pin(self.subscribe_to(key, block)).await.map(Some)
            }
            read => read,
        }
    }

    async fn subscribe_to(&self, key: Vec<u8>, block: BlockRef) -> Result<Bytes> {
        // A node allows a connection only a few of these, and each takes much memory.
        let _alone = self.large_download.lock().await;
        let (link, query) =
            (self.link().await?, json!([{ "key": Bytes::from(key), "type": "value" }]));
        let download = async {
            match from_archive(&link.rpc, block.hash, &query).await {
                Ok(None) | Err(rpcs::Error::User(_)) => {
                    from_head(&link.rpc, block.hash, &query).await
                }
                downloaded => downloaded,
            }
        };
        match timeout(DOWNLOAD_TIMEOUT, download).await {
            Ok(Ok(Some(value))) => Ok(value),
            Ok(Ok(None) | Err(rpcs::Error::User(_))) => Err(Error::BlockTooLarge(block.number)),
            Ok(Err(error)) => Err(unreachable(&self.url, error)),
            Err(_) => Err(unreachable(&self.url, "it does not answer")),
        }
    }
}

async fn from_archive(rpc: &RpcClient, block: Hash, query: &Value) -> Download {
    let params = positional(json!([block, query]));
    let mut events = rpc.subscribe("archive_v1_storage", params, "archive_v1_stopStorage").await?;
    Ok(next(&mut events).await?.value)
}

async fn from_head(rpc: &RpcClient, block: Hash, query: &Value) -> Download {
    let params = positional(json!([false]));
    let mut events = rpc.subscribe("chainHead_v1_follow", params, "chainHead_v1_unfollow").await?;
    // The first event makes the last finalized blocks available.
    next(&mut events).await?;
    let params = positional(json!([events.subscription_id(), block, query]));
    if rpc.request::<Value>("chainHead_v1_storage", params).await?["result"] != "started" {
        return Err(interrupted());
    }
    loop {
        let Notification { event, mut items, .. } = next(&mut events).await?;
        match event.as_str() {
            "operationStorageItems" => return Ok(items.pop().and_then(|item| item.value)),
            "operationStorageDone" | "operationError" => return Ok(None),
            "operationInaccessible" | "stop" => return Err(interrupted()),
            _ => {}
        }
    }
}

async fn next(
    events: &mut RpcSubscription<Notification>,
) -> std::result::Result<Notification, rpcs::Error> {
    events.next().await.unwrap_or_else(|| Err(interrupted()))
}

fn interrupted() -> rpcs::Error {
    rpcs::Error::Client("it broke off a large download".into())
}
