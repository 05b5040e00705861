//! Starting a gateway's parts, and stopping them in order.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;
use toolbooth_client::Registry;

use crate::{
    booth::Booth,
    claims::Claimer,
    clock::unix_now,
    config::{Config, MIN_CLOSE_DELAY_SECS},
    error::{Error, Result},
    folder::{Folder, Tenure},
    heartbeat::Heartbeats,
    ledger::Ledger,
    operator::{Operator, why_no_vouchers},
    serve,
};

const CHECK_DISK_EVERY: Duration = Duration::from_secs(5);
/// How often old answers are dropped, and a chain that cannot verify vouchers is asked again.
const TIDY_EVERY: Duration = Duration::from_secs(10 * 60);
/// How long the last replies have to leave, once every call has ended.
const LINGER: Duration = Duration::from_secs(2);

/// A running gateway. Dropping it stops it as a crash would, which loses no charge.
pub struct Gateway {
    address: SocketAddr,
    booth: Arc<Booth>,
    stopping: CancellationToken,
    server: JoinSet<()>,
    /// Tasks that end only by panicking.
    workers: JoinSet<()>,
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
        let (ledger, committing) = Ledger::open(&path).await?;
        workers.spawn(committing);
        let booth = Arc::new(Booth::new(registry, folder, ledger, config)?);
        let cursor = booth.chain.catch_up(&booth.catalogue).await?;

        let no_vouchers = why_no_vouchers(&booth.registry).await?;
        no_vouchers.inspect(|reason| tracing::warn!("{reason}"));
        booth.operator.condition.lock().no_vouchers = no_vouchers;

        let shared = booth.clone();
        workers.spawn(async move {
            let Booth { registry, config, folder, operator, catalogue, chain, ledger, .. } =
                &*shared;
            let claimer = Claimer { registry, config, folder, operator, catalogue, chain, ledger };
            let heartbeats =
                Heartbeats { registry, operator: &operator.signer, catalogue, chain, ledger };
            tokio::join!(
                chain.watch(catalogue, cursor),
                claimer.run(),
                heartbeats.run(config.check_every),
                keep_checking_disk(ledger),
                keep_tidying(registry, operator, ledger),
            );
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

    /// Serves until `stop`, and then lets the calls under way end.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result {
        tokio::select! {
            () = stop => {}
            Some(ended) = self.workers.join_next() => return ended.map_err(Error::ledger),
        }
        self.stopping.cancel();
        self.booth.drain().await;
        let _ = tokio::time::timeout(LINGER, self.server.join_next()).await;
        self.workers.shutdown().await;
        Ok(())
    }
}

async fn keep_checking_disk(ledger: &Ledger) {
    loop {
        ledger.check_disk().await;
        tokio::time::sleep(CHECK_DISK_EVERY).await;
    }
}

async fn keep_tidying(registry: &Registry, operator: &Operator, ledger: &Ledger) {
    loop {
        if let Err(error) = ledger.forget(unix_now()).await {
            tracing::error!("cannot drop old answers: {error}");
        }
        tokio::time::sleep(TIDY_EVERY).await;
        if let Ok(reason) = why_no_vouchers(registry).await {
            operator.condition.lock().no_vouchers = reason;
        }
    }
}
