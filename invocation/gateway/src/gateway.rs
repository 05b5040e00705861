//! Starting a gateway's parts, and stopping them in order.

mod follower;

use std::{fs, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use tokio::{net::TcpListener, sync::Notify, task::JoinSet};
use tokio_util::sync::CancellationToken;
use toolbooth_client::{Cursor, Registry};

use self::follower::Follower;
use crate::{
    catalogue::Catalogue,
    chain::ChainView,
    claims::{Claimer, totals},
    clock::unix_now,
    config::{Config, MIN_CLOSE_DELAY_SECS},
    error::{Error, Result},
    folder::Folder,
    handler::CallHandler,
    heartbeat,
    ledger::{Ledger, LedgerLock, home},
    log::CallLog,
    operator::{Operator, why_no_vouchers},
    serve,
    state::GatewayState,
    telemetry::Telemetry,
};

/// The file beside a ledger that has a line for each time in a row that it made way for a copy.
const STOPS: &str = "stopped";
const CHECK_DISK_EVERY: Duration = Duration::from_secs(5);
const FOLD_SAMPLES_EVERY: Duration = Duration::from_secs(1);
/// How often old answers are dropped, and a chain that cannot verify vouchers is asked again.
const TIDY_EVERY: Duration = Duration::from_secs(10 * 60);
/// How long the last replies have to leave, once every call has ended.
const LINGER: Duration = Duration::from_secs(2);

/// A running gateway. Dropping it stops it as a crash would, which loses no charge.
pub struct Gateway {
    address: SocketAddr,
    handler: Arc<CallHandler>,
    stopping: CancellationToken,
    server: JoinSet<()>,
    /// They end only by panicking, or once a gateway on a copy of the folder has started.
    workers: JoinSet<()>,
    ledger: PathBuf,
    _lock: LedgerLock,
}

impl Gateway {
    /// Serves the tools that `folder` approves. It is ready when this returns.
    pub async fn start(registry: Registry, folder: Folder, config: Config) -> Result<Self> {
        config.check().map_err(Error::InvalidSetting)?;
        registry.check_code().await?;
        let close_delay = registry.config().close_delay;
        if registry.has_channels() && close_delay < MIN_CLOSE_DELAY_SECS {
            return Err(Error::CloseDelayTooShort(close_delay));
        }
        let path = folder.ledger_path(&registry);
        let mut lock =
            LedgerLock::take(&path)?.ok_or(Error::AlreadyRunning(folder.path.clone()))?;
        // A supervisor that restarts both of two copies would have them take turns.
        let stops = path.with_extension(STOPS);
        if fs::read(&stops).is_ok_and(|lines| lines.len() > 1) {
            return Err(Error::StoppedTwice(stops));
        }
        let cannot_listen = |reason| Error::Listen { address: config.listen, reason };
        let listener = TcpListener::bind(config.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;

        let mut workers = JoinSet::new();
        let (ledger, committing) = Ledger::open(&path, config.stored_answer_bytes).await?;
        workers.spawn(committing);
        if let Some(amount) = config.smallest_claim {
            ledger.set_smallest_claim(amount).await;
        }
        let (view, home) = (registry.finalized().await?, home(&path)?);
        let start =
            Cursor { block: view.block().number, sequence: view.info().await?.log.sequence };
        // A folder that has tools and no ledger may be a copy too.
        let is_new = folder.settings.read()?.tools.is_empty();
        let progress = ledger.progress(start, if is_new { &home } else { "" }).await?;
        let (settings, operator) = (folder.settings.clone(), Operator::new(folder.operator()?));
        let (log, telemetry) =
            (CallLog::open(folder.log_path(&registry), config.log_days), Telemetry::new());
        let catalogue = Catalogue::new(registry.clone(), folder, ledger.clone(), config.clone());
        let chain = ChainView::new(registry.clone(), settings.clone(), config.always_close);
        let cursor = chain.catch_up(&catalogue).await?;

        let no_vouchers = why_no_vouchers(&registry).await?;
        no_vouchers.inspect(|reason| tracing::warn!("{reason}"));
        operator.condition.lock().no_vouchers = no_vouchers;

        let state = GatewayState {
            registry,
            config,
            settings,
            operator,
            catalogue,
            chain,
            ledger,
            log,
            telemetry,
        };
        let state = Arc::new(state);
        let handler = Arc::new(CallHandler::new(state.clone()));
        let shared = state.clone();
        workers.spawn(async move { Follower::new(&shared, home, progress).run().await });
        workers.spawn(async move {
            let ended = Notify::new();
            tokio::join!(
                state.chain.watch(&state.catalogue, cursor),
                Claimer::new(&state, &ended).run(),
                totals::keep_deleting(&state, &ended),
                heartbeat::run(&state),
                keep_checking_disk(&state.ledger),
                keep_folding_samples(&state.telemetry),
                keep_tidying(&state),
            );
        });
        let (mut server, stopping) = (JoinSet::new(), CancellationToken::new());
        server.spawn(serve::serve(listener, handler.clone(), stopping.clone()));
        lock.announce(address).map_err(Error::file(&path))?;
        Ok(Self { address, handler, stopping, server, workers, ledger: path, _lock: lock })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop`, and then lets the calls under way end. It does the same, and fails with
    /// [`Error::ServedElsewhere`], once a gateway has started on a copy of its folder.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result {
        let is_replaced = tokio::select! {
            () = stop => false,
            Some(ended) = self.workers.join_next() => ended.map(|()| true).map_err(Error::ledger)?,
        };
        self.stopping.cancel();
        self.handler.drain().await;
        let _ = tokio::time::timeout(LINGER, self.server.join_next()).await;
        self.workers.shutdown().await;
        self.handler.state.log.close();

        let stops = self.ledger.with_extension(STOPS);
        if !is_replaced {
            fs::remove_file(stops).ok();
            return Ok(());
        }
        fs::write(&stops, "\n".repeat(1 + usize::from(stops.exists()))).ok();
        Err(Error::ServedElsewhere(self.ledger.parent().unwrap_or(&self.ledger).into()))
    }
}

async fn keep_checking_disk(ledger: &Ledger) {
    loop {
        ledger.check_disk().await;
        tokio::time::sleep(CHECK_DISK_EVERY).await;
    }
}

async fn keep_folding_samples(telemetry: &Telemetry) {
    loop {
        tokio::time::sleep(FOLD_SAMPLES_EVERY).await;
        telemetry.tidy();
    }
}

async fn keep_tidying(GatewayState { registry, operator, ledger, log, .. }: &GatewayState) {
    loop {
        if let Err(error) = log.tidy() {
            tracing::error!("cannot delete old days of the call log: {error}");
        }
        if let Err(error) = ledger.forget(unix_now()).await {
            tracing::error!("cannot drop old answers: {error}");
        }
        tokio::time::sleep(TIDY_EVERY).await;
        if let Ok(reason) = why_no_vouchers(registry).await {
            operator.condition.lock().no_vouchers = reason;
        }
    }
}
