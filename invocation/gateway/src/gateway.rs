//! Starting a gateway's parts, and stopping them in order.

mod follower;

use std::{fs, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use tokio::{net::TcpListener, sync::Notify, task::JoinSet};
use tokio_util::sync::CancellationToken;
use toolbooth_client::{Cursor, Registry};
use toolbooth_protocol::Amount;

use crate::{
    catalogue::Catalogue,
    chain::ChainView,
    claims::{Claimer, totals},
    clock::unix_now,
    config::{Config, MIN_CLOSE_DELAY_SECS},
    database::to_json,
    error::{Error, Result},
    folder::Folder,
    handler::CallHandler,
    health::Health,
    heartbeat,
    ledger::{Ledger, LedgerLock},
    log::CallLog,
    operator::{self, Operator, why_no_vouchers},
    serve,
    state::GatewayState,
    telemetry::Telemetry,
};

/// The file beside a ledger that has a line for each time in a row that it made way for a copy.
const STOPS: &str = "stopped";
const CHECK_DISK_EVERY: Duration = Duration::from_secs(5);
/// How often a process on a shared ledger notes its health there, and retries reading the settings.
const SHARE_EVERY: Duration = Duration::from_secs(1);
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
    /// The ledger's file and its lock, unless it is shared.
    file: Option<(PathBuf, LedgerLock)>,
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
        let location = folder.ledger(&registry);
        // A folder that has tools and no ledger may be a copy too.
        let is_new = folder.settings.read()?.tools.is_empty();
        let mut file = (!location.is_shared()).then(|| lock(&folder, &registry)).transpose()?;
        let (operator, receipts) = (Operator::new(folder.operator()?), folder.receipt_signer()?);
        folder.approvals.check_seal_key(&*folder.settings.read()?)?;
        let no_vouchers = why_no_vouchers(&registry).await?;
        match no_vouchers {
            Some(reason) => tracing::warn!("{reason}"),
            // Only the lack of a price matters here, and no fee does.
            None => _ = operator::costs(&registry, Amount::ZERO, config.smallest_claim).await?,
        }
        operator.condition.lock().no_vouchers = no_vouchers;
        let cannot_listen = |reason| Error::Listen { address: config.listen, reason };
        let listener = TcpListener::bind(config.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;

        let mut workers = JoinSet::new();
        let (ledger, committing) = Ledger::open(&location, config.stored_answer_bytes).await?;
        workers.spawn(committing);
        if let Some(amount) = config.smallest_claim {
            ledger.set_smallest_claim(amount).await?;
        }
        let (view, home) = (registry.finalized().await?, folder.home(&registry)?);
        let start =
            Cursor { block: view.block().number, sequence: view.info().await?.log.sequence };
        let progress = ledger.progress(start, if is_new { &home } else { "" }).await?;
        let (settings, telemetry) = (folder.settings.clone(), Telemetry::new());
        let log = CallLog::open(folder.log_path(&registry), location, config.log_days);
        let catalogue = Catalogue::new(registry.clone(), folder, ledger.clone(), config.clone());
        let chain = ChainView::new(registry.clone(), settings.clone(), config.always_close);
        let cursor = chain.catch_up(&catalogue).await?;

        let state = GatewayState {
            registry,
            config,
            settings,
            operator,
            receipts,
            catalogue,
            chain,
            ledger,
            log,
            telemetry,
        };
        let state = Arc::new(state);
        let handler = Arc::new(CallHandler::new(state.clone()));
        let shared = state.clone();
        workers.spawn(async move { follower::run(&shared, home, progress).await });
        if state.ledger.is_shared() {
            state.ledger.announce(address, String::new());
            state.ledger.renew_now().await?;
        }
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
                keep_sharing(&state, address),
            );
        });
        let (mut server, stopping) = (JoinSet::new(), CancellationToken::new());
        server.spawn(serve::serve(listener, handler.clone(), stopping.clone()));
        if let Some((path, lock)) = &mut file {
            lock.announce(address).map_err(Error::file(path))?;
        }
        Ok(Self { address, handler, stopping, server, workers, file })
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
        let state = self.handler.state.clone();
        state.ledger.begin_stopping();
        self.stopping.cancel();
        self.handler.drain().await;
        let _ = tokio::time::timeout(LINGER, self.server.join_next()).await;
        self.workers.shutdown().await;
        state.log.close();
        if let Err(error) = state.ledger.leave().await {
            tracing::warn!("this process's lease is left to lapse: {error}");
        }

        let Some((ledger, _)) = &self.file else { return Ok(()) };
        let stops = ledger.with_extension(STOPS);
        if !is_replaced {
            fs::remove_file(stops).ok();
            return Ok(());
        }
        fs::write(&stops, "\n".repeat(1 + usize::from(stops.exists()))).ok();
        Err(Error::ServedElsewhere(ledger.parent().unwrap_or(ledger).into()))
    }
}

/// Takes the right to serve from the folder's own ledger.
fn lock(folder: &Folder, registry: &Registry) -> Result<(PathBuf, LedgerLock)> {
    let path = folder.ledger_path(registry);
    let lock = LedgerLock::take(&path)?.ok_or(Error::AlreadyRunning(folder.path.clone()))?;
    // A move holds this lock too, and may have ended just now.
    folder.settings.read()?;
    // A supervisor that restarts both of two copies would have them take turns.
    let stops = path.with_extension(STOPS);
    match fs::read(&stops).is_ok_and(|lines| lines.len() > 1) {
        true => Err(Error::StoppedTwice(stops)),
        false => Ok((path, lock)),
    }
}

/// On a shared ledger, takes in the settings' changes and tells commands of this process's health.
async fn keep_sharing(state: &GatewayState, address: SocketAddr) {
    let read = async {
        let mut version = state.ledger.settings_version().subscribe();
        loop {
            if let Err(error) = state.refresh_settings().await {
                tracing::error!("cannot read the settings: {error}");
            }
            let _ = tokio::time::timeout(SHARE_EVERY, version.changed()).await;
        }
    };
    let tell = async {
        loop {
            state
                .ledger
                .announce(address, to_json(&Health::check(state).await).unwrap_or_default());
            tokio::time::sleep(SHARE_EVERY).await;
        }
    };
    if state.ledger.is_shared() {
        tokio::join!(read, tell);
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
