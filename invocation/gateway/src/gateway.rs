//! Starting a gateway's parts, and stopping them in order.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;
use toolbooth_client::Registry;

use crate::{
    Config, Folder,
    booth::Booth,
    claims::Claimer,
    config::MIN_CLOSE_DELAY_SECS,
    error::{Error, Result},
    folder::Tenure,
    heartbeat,
    ledger::Ledger,
    serve,
};

const FORGET_EVERY: Duration = Duration::from_secs(10 * 60);
/// How long the last replies have to leave, once every call has ended.
const LINGER: Duration = Duration::from_secs(2);

/// A running gateway. Dropping it stops it as a crash would, which loses no charge.
pub struct Gateway {
    address: SocketAddr,
    booth: Arc<Booth>,
    stopping: CancellationToken,
    server: JoinSet<()>,
    /// Tasks that end only by failing.
    workers: JoinSet<Result>,
    _tenure: Tenure,
}

impl Gateway {
    /// Serves the tools that `folder` approves. It is ready when this returns.
    pub async fn start(registry: Registry, folder: Folder, config: Config) -> Result<Self> {
        config.check()?;
        let close_delay = registry.config().close_delay;
        if registry.has_channels() && close_delay < MIN_CLOSE_DELAY_SECS {
            return Err(Error::CloseDelayTooShort(close_delay));
        }
        let mut tenure = folder.take_tenure(&registry)?;
        let cannot_listen = |reason| Error::Listen { address: config.listen, reason };
        let listener = TcpListener::bind(config.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;

        let mut workers = JoinSet::new();
        let path = folder.ledger_path(&registry);
        let (ledger, keeping) = Ledger::open(&path).await?;
        workers.spawn(keeping);
        let booth = Arc::new(Booth::new(registry, folder, ledger, config)?);
        let cursor = booth.chain.catch_up(&booth.catalogue).await?;

        let shared = booth.clone();
        workers.spawn(async move {
            let booth = &*shared;
            tokio::select! {
                () = booth.chain.watch(&booth.catalogue, cursor) => Ok(()),
                () = Claimer::new(booth).run() => Ok(()),
                () = heartbeat::run(booth) => Ok(()),
                failure = keep_forgetting(&booth.ledger) => failure,
            }
        });
        let (mut server, stopping) = (JoinSet::new(), CancellationToken::new());
        server.spawn(serve::serve(listener, booth.clone(), stopping.clone()));
        tenure.announce(address).map_err(Error::file(&path))?;
        Ok(Self { address, booth, stopping, server, workers, _tenure: tenure })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop`, and then lets the calls under way end. Fails if the ledger does.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result {
        tokio::select! {
            () = stop => {}
            Some(ended) = self.workers.join_next() => return ended.map_err(Error::ledger)?,
        }
        self.stopping.cancel();
        self.booth.drain().await;
        let _ = tokio::time::timeout(LINGER, self.server.join_next()).await;
        self.workers.shutdown().await;
        Ok(())
    }
}

async fn keep_forgetting(ledger: &Ledger) -> Result {
    loop {
        ledger.forget().await?;
        tokio::time::sleep(FORGET_EVERY).await;
    }
}
