//! A devnet in a process of its own.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;
use subxt::rpcs::{RpcClient, rpc_params};
use tokio::time::sleep;
use toolbooth_client::Chain;
use toolbooth_protocol::Hash;

use crate::{Settings, server::Server};

/// The storage key of `System.Events`.
const EVENTS: &str = "0x26aa394eea5630e07c48ae0c9558cef780d41e5e16056765bc8461851072c9d7";
/// Requests that the fetching baseline keeps under way.
const IN_FLIGHT: usize = 16;

pub(crate) struct Node {
    pub(crate) server: Server,
    pub(crate) url: String,
    pub(crate) rpc: RpcClient,
    folder: PathBuf,
}

impl Node {
    /// One that seals blocks only when told to.
    pub(crate) async fn start(settings: &Settings, folder: &Path) -> Result<Self> {
        Self::with(settings, folder, &["--block-time", "manual"]).await
    }

    /// With these options of `devnet`.
    pub(crate) async fn with(settings: &Settings, folder: &Path, options: &[&str]) -> Result<Self> {
        Self::on_port(settings, folder, "0", options).await
    }

    /// Starts it again on the same chain and port, with other options.
    pub(crate) async fn restart(&mut self, settings: &Settings, options: &[&str]) -> Result<()> {
        self.server.kill().await?;
        let port = self.url.rsplit(':').next().context("its URL has no port")?;
        *self = Self::on_port(settings, &self.folder, port, options).await?;
        Ok(())
    }

    async fn on_port(
        settings: &Settings,
        folder: &Path,
        port: &str,
        options: &[&str],
    ) -> Result<Self> {
        let dir = folder.to_str().context("the chain's folder is not UTF-8")?;
        let arguments = [&["devnet", "--port", port, "--dir", dir], options].concat();
        let server =
            Server::start_program(&settings.program, &settings.scratch, &arguments, "node").await?;
        let url = server.url.clone();
        Ok(Self {
            server,
            rpc: RpcClient::from_insecure_url(&url).await?,
            url,
            folder: folder.into(),
        })
    }

    /// Seals a block with as many waiting transactions as fit.
    pub(crate) async fn seal(&self, finalize: bool) -> Result<Hash> {
        #[derive(Deserialize)]
        struct Sealed {
            hash: Hash,
        }
        let request = self.rpc.request("engine_createBlock", rpc_params![true, finalize]);
        Ok(request.await.map(|Sealed { hash }| hash)?)
    }

    /// Moves the clock on by `seconds`, and waits until `block` is final.
    pub(crate) async fn pass(&self, seconds: u32, block: u32) -> Result<()> {
        self.rpc.request::<Box<RawValue>>("dev_advanceTime", rpc_params![seconds]).await?;
        let chain = Chain::connect(&self.url).await?;
        while chain.finalized().await?.number < block {
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }

    pub(crate) async fn finalize(&self, block: Hash) -> Result<()> {
        self.rpc.request::<bool>("engine_finalizeBlock", rpc_params![block]).await?;
        Ok(())
    }
}

/// The least that an indexer which reads every block must do: all the hashes in one request, then
/// each block's events, which are thrown away undecoded.
pub(crate) async fn fetch_events(rpc: &RpcClient, blocks: u32) -> Result<()> {
    let numbers = rpc_params![Vec::from_iter(1..=blocks)];
    let hashes: Vec<Hash> = rpc.request("chain_getBlockHash", numbers).await?;
    let fetch = |hash| rpc.request::<Box<RawValue>>("state_getStorage", rpc_params![EVENTS, hash]);
    let replies = stream::iter(hashes).map(fetch).buffer_unordered(IN_FLIGHT);
    Ok(replies.map_ok(drop).try_collect().await?)
}
