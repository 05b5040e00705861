//! Decides when blocks are made.

use std::{sync::Arc, time::Duration};

use futures::{
    SinkExt, StreamExt,
    channel::{mpsc, oneshot},
};
use jsonrpsee::{RpcModule, types::ErrorObject};
use sc_consensus_manual_seal::EngineCommand;
use sc_transaction_pool_api::TransactionPool;
use sp_core::H256;
use tokio::time::{sleep, timeout};

use crate::{Error, Sealing, clock::Clock};

const IDLE_BLOCK_TIME: Duration = Duration::from_secs(30);

/// Asks the consensus engine for blocks.
#[derive(Clone)]
pub(crate) struct Sealer {
    pub(crate) commands: mpsc::Sender<EngineCommand<H256>>,
    pub(crate) finalize: bool,
}

impl Sealer {
    /// Seals a block on the best one. Fails if it would be empty, unless `create_empty`.
    pub(crate) async fn seal(&self, create_empty: bool) -> Result<H256, Error> {
        let (sender, sealed) = oneshot::channel();
        let command = EngineCommand::SealNewBlock {
            create_empty,
            finalize: self.finalize,
            parent_hash: None,
            sender: Some(sender),
        };
        self.commands.clone().send(command).await.map_err(Error::service)?;
        Ok(sealed.await.map_err(Error::service)?.map_err(Error::service)?.hash)
    }

    /// Makes blocks as `sealing` says, until the node stops.
    pub(crate) async fn run(self, sealing: Sealing, pool: Arc<impl TransactionPool>) {
        let mut arrivals = pool.import_notification_stream().ready_chunks(1024);
        loop {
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
        }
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
