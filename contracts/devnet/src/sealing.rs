//! Decides when blocks are made, and when they are replaced.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use futures::{
    SinkExt, StreamExt,
    channel::{mpsc, oneshot},
};
use jsonrpsee::{RpcModule, types::ErrorObject};
use sc_client_api::HeaderBackend;
use sc_consensus_manual_seal::EngineCommand;
use sc_transaction_pool_api::TransactionPool;
use sp_core::H256;
use tokio::time::{sleep, timeout};

use crate::{Error, Sealing, clock::Clock, runtime_api::Client};

const IDLE_BLOCK_TIME: Duration = Duration::from_secs(30);
/// The most blocks that a fork replaces.
const REORG_DEPTH: u32 = 2;

/// Asks the consensus engine for blocks.
#[derive(Clone)]
pub(crate) struct Sealer {
    pub(crate) commands: mpsc::Sender<EngineCommand<H256>>,
    pub(crate) client: Arc<Client>,
    /// Whether a block is final as soon as it is made.
    pub(crate) finalize: bool,
}

impl Sealer {
    /// Seals a block on the best one. Fails if it would be empty, unless `create_empty`.
    async fn seal(&self, create_empty: bool) -> Result<H256, Error> {
        self.seal_on(None, create_empty, self.finalize).await
    }

    /// Seals a block on `parent_hash`, or else on the best block.
    pub(crate) async fn seal_on(
        &self,
        parent_hash: Option<H256>,
        create_empty: bool,
        finalize: bool,
    ) -> Result<H256, Error> {
        let (sender, sealed) = oneshot::channel();
        let sender = Some(sender);
        let command = EngineCommand::SealNewBlock { create_empty, finalize, parent_hash, sender };
        self.commands.clone().send(command).await.map_err(Error::service)?;
        Ok(sealed.await.map_err(Error::service)?.map_err(Error::service)?.hash)
    }

    /// Finalizes the best chain's block at this height, unless it is final already.
    pub(crate) async fn finalize(&self, number: u32) {
        if number > self.client.chain_info().finalized_number
            && let Ok(Some(hash)) = self.client.hash(number)
        {
            let (sender, done) = oneshot::channel();
            let command =
                EngineCommand::FinalizeBlock { hash, sender: Some(sender), justification: None };
            // It fails only if the node is stopping, or the block has just been replaced.
            if self.commands.clone().send(command).await.is_ok() {
                let _ = done.await;
            }
        }
    }

    /// Makes blocks as `sealing` says, until the node stops.
    pub(crate) async fn run(
        self,
        sealing: Sealing,
        reorg_every: Option<NonZeroU32>,
        pool: Arc<impl TransactionPool>,
    ) {
        let mut arrivals = pool.import_notification_stream().ready_chunks(1024);
        for round in 1u64.. {
            let create_empty = match sealing {
                Sealing::Instant => timeout(IDLE_BLOCK_TIME, arrivals.next()).await.is_err(),
                Sealing::Every(block_time) => {
                    sleep(block_time).await;
                    true
                }
                Sealing::Manual => return,
            };
            if create_empty && let Err(error) = self.seal(true).await {
                tracing::error!("cannot seal a block: {error}");
            }
            // One block may not hold all that is waiting.
            while sealing == Sealing::Instant && self.seal(false).await.is_ok() {}

            if reorg_every.is_some_and(|every| round.is_multiple_of(every.get().into()))
                && let Err(error) = self.reorganize().await
            {
                tracing::debug!("the newest blocks were not replaced: {error}");
            }
        }
    }

    /// Replaces the newest blocks with a fork that is one block longer.
    async fn reorganize(&self) -> Result<(), Error> {
        let info = self.client.chain_info();
        let fork_point = info.best_number.saturating_sub(REORG_DEPTH).max(info.finalized_number);
        let mut parent = self.client.hash(fork_point).map_err(Error::service)?;
        for _ in fork_point..=info.best_number {
            parent = Some(self.seal_on(parent, true, self.finalize).await?);
        }
        Ok(())
    }

    /// The `dev_advanceTime` method.
    pub(crate) fn clock_rpc(self, clock: Clock) -> RpcModule<(Self, Clock)> {
        let mut module = RpcModule::new((self, clock));
        module
            .register_async_method("dev_advanceTime", |params, context, _| async move {
                let (sealer, clock) = &*context;
                clock.advance(params.one()?);
                sealer
                    .seal(true)
                    .await
                    .map_err(|e| ErrorObject::owned(1, e.to_string(), None::<()>))
            })
            .expect("a new module has no method of that name");
        module
    }
}
