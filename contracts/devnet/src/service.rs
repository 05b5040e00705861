//! Puts the node together, and takes it apart.

use std::{
    net::TcpListener,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::channel::mpsc;
use jsonrpsee::RpcModule;
use sc_client_api::{StorageKey, StorageProvider};
use sc_consensus_manual_seal::{
    ManualSealParams,
    rpc::{ManualSeal, ManualSealApiServer},
};
use sc_network::{
    Litep2pNetworkBackend, NotificationMetrics, config::FullNetworkConfiguration,
    multiaddr::Protocol,
};
use sc_service::{Configuration, GenesisBlockBuilder, TFullBackend, TaskManager};
use sp_core::storage::well_known_keys;
use substrate_frame_rpc_system::{System, SystemApiServer};
use tempfile::TempDir;

use crate::{
    Error, Options, Sealing,
    clock::Clock,
    config, finality, genesis,
    runtime_api::{Block, Client, Executor, RuntimeApi},
    sealing::Sealer,
};

const BUILT_IN_RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.wasm"));

/// How long a stopping node waits for its tasks to let go of the database.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// A running node.
pub struct Devnet {
    port: u16,
    tasks: TaskManager,
    backend: Arc<TFullBackend<Block>>,
    sealer: Sealer,
    _throwaway: Option<TempDir>,
}

impl Devnet {
    /// Starts a node, which answers at [`url`](Self::url) once this returns.
    ///
    /// It must be called on a multi-threaded Tokio runtime.
    pub async fn start(options: Options) -> Result<Self, Error> {
        // The RPC server's own error does not say which port.
        TcpListener::bind(config::rpc_address(options.port))
            .map_err(|source| Error::Port { port: options.port, source })?;
        let (folder, throwaway) = match options.folder.clone() {
            Some(folder) => (folder, None),
            None => {
                let folder = TempDir::with_prefix("toolbooth-devnet-").map_err(Error::service)?;
                (folder.path().to_owned(), Some(folder))
            }
        };

        let mut node = tokio::task::block_in_place(|| assemble(&options, &folder))?;
        node._throwaway = throwaway;
        if options.sealing != Sealing::Manual {
            // Brings chain time up to date.
            let finalize = !options.manual_finality;
            node.sealer.seal_on(None, true, finalize).await?;
        }
        Ok(node)
    }

    /// The node's WebSocket URL. The same port takes HTTP.
    pub fn url(&self) -> String {
        format!("ws://{}", config::rpc_address(self.port))
    }

    /// Runs `work` while each transaction gets a final block at once, whatever the node's options.
    pub async fn with_instant_finality<T>(&self, work: impl Future<Output = T>) -> T {
        let finalize = async {
            loop {
                // It fails when no transaction is waiting, as when the regular block took it.
                let _ = self.sealer.seal_on(None, false, true).await;
                self.sealer.finalize(self.sealer.client.chain_info().best_number).await;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::select! {
            done = work => done,
            never = finalize => never,
        }
    }

    /// Waits until the node fails, which a healthy one never does.
    pub async fn failure(&mut self) -> Error {
        self.tasks.future().await.map_or_else(Error::service, |()| Error::service("it stopped"))
    }

    /// Stops the node, and closes its database.
    pub async fn stop(self) {
        let Self { tasks, backend, sealer, _throwaway, .. } = self;
        drop((tasks, sealer));
        // The database flushes when its last handle drops, so that handle must be this one.
        let deadline = Instant::now() + STOP_TIMEOUT;
        while Arc::strong_count(&backend) > 1 && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        tokio::task::block_in_place(|| drop(backend));
    }
}

fn assemble(options: &Options, folder: &Path) -> Result<Devnet, Error> {
    let mut config = config::configuration(options, folder);
    let mut executor = Executor::builder().with_allow_missing_host_functions(true);
    if let Some(cache) = &options.cache {
        executor = executor.with_cache_path(std::path::absolute(cache).map_err(Error::service)?);
    }
    let executor = executor.build();

    let backend = sc_service::new_db_backend(config.db_config())
        .map_err(|error| Error::Database { folder: folder.into(), reason: error.to_string() })?;
    // A chain that already exists ignores this genesis.
    let code = options.runtime.as_deref().unwrap_or(BUILT_IN_RUNTIME);
    let state = genesis::storage(&executor, code, options.hub_token)?;
    let genesis =
        GenesisBlockBuilder::new_with_storage(state, true, backend.clone(), executor.clone())
            .map_err(Error::service)?;
    let (client, backend, keystore, mut tasks) =
        sc_service::new_full_parts_with_genesis_builder::<Block, RuntimeApi, _, _>(
            &config, None, executor, backend, genesis, false,
        )
        .map_err(Error::service)?;
    let client = Arc::new(client);

    let stored = |key: &[u8]| {
        let best = client.chain_info().best_hash;
        client.storage(best, &StorageKey(key.to_vec())).map_err(Error::service)
    };
    if let Some(wanted) = &options.runtime
        && stored(well_known_keys::CODE)?.is_none_or(|code| code.0 != *wanted)
    {
        return Err(Error::OtherRuntime(folder.into()));
    }
    let hub_token = stored(genesis::LIKE_HUB_KEY)?.is_some();
    if options.hub_token && !hub_token {
        return Err(Error::OtherToken(folder.into()));
    }
    config.chain_spec = Box::new(config::chain_spec(options, hub_token));

    let (port, sealer) = spawn(config, options, client, backend.clone(), &keystore, &mut tasks)?;
    Ok(Devnet { port, tasks, backend, sealer, _throwaway: None })
}

/// Starts the transaction pool, RPC and block authorship. Returns the RPC port.
#[allow(clippy::result_large_err, reason = "the SDK sets the RPC builder's error type")]
fn spawn(
    config: Configuration,
    options: &Options,
    client: Arc<Client>,
    backend: Arc<TFullBackend<Block>>,
    keystore: &sc_service::KeystoreContainer,
    tasks: &mut TaskManager,
) -> Result<(u16, Sealer), Error> {
    let essential = tasks.spawn_essential_handle();
    let pool = sc_transaction_pool::Builder::new(essential.clone(), client.clone(), true.into());
    let pool = Arc::new(pool.with_options(config.transaction_pool.clone()).build());
    let clock = Clock::resume(client.clone())?;
    let (commands, commands_stream) = mpsc::channel(1024);
    let lags = !options.manual_finality && !options.finality_lag.is_zero();
    let sealer =
        Sealer { commands, client: client.clone(), finalize: !options.manual_finality && !lags };

    let (network, system_rpc_tx, tx_handler_controller, sync_service, _) =
        sc_service::build_network(sc_service::BuildNetworkParams {
            config: &config,
            net_config: FullNetworkConfiguration::<_, _, Litep2pNetworkBackend>::new(
                &config.network,
                None,
            ),
            client: client.clone(),
            transaction_pool: pool.clone(),
            spawn_handle: tasks.spawn_handle(),
            spawn_essential_handle: essential.clone(),
            import_queue: sc_consensus_manual_seal::import_queue(
                Box::new(client.clone()),
                &essential,
                None,
            ),
            block_announce_validator_builder: None,
            warp_sync_config: None,
            block_relay: None,
            metrics: NotificationMetrics::new(None),
            gap_sync_body_policy: None,
        })
        .map_err(Error::service)?;

    let mut methods = RpcModule::new(());
    methods.merge(System::new(client.clone(), pool.clone()).into_rpc()).map_err(Error::service)?;
    methods.merge(ManualSeal::new(sealer.commands.clone()).into_rpc()).map_err(Error::service)?;
    methods.merge(sealer.clone().clock_rpc(clock.clone())).map_err(Error::service)?;
    let rpc = sc_service::spawn_tasks(sc_service::SpawnTasksParams {
        config,
        client: client.clone(),
        backend: backend.clone(),
        task_manager: tasks,
        keystore: keystore.keystore(),
        transaction_pool: pool.clone(),
        rpc_builder: Box::new(move |_| Ok(methods.clone())),
        network,
        system_rpc_tx,
        tx_handler_controller,
        sync_service,
        telemetry: None,
        tracing_execute_block: None,
    })
    .map_err(Error::service)?;

    let mut proposer = sc_basic_authorship::ProposerFactory::new(
        tasks.spawn_handle(),
        client.clone(),
        pool.clone(),
        None,
        None,
    );
    // The runtime's own limit. The proposer's is lower, and too low for an upgrade of the runtime.
    proposer.set_default_block_size_limit(5 << 20);
    let engine = sc_consensus_manual_seal::run_manual_seal(ManualSealParams {
        block_import: client.clone(),
        env: proposer,
        client,
        pool: pool.clone(),
        commands_stream,
        select_chain: sc_consensus::LongestChain::new(backend),
        consensus_data_provider: None,
        create_inherent_data_providers: move |parent, ()| {
            let time = clock.after(parent);
            async move { Ok(sp_timestamp::InherentDataProvider::new(time?)) }
        },
    });
    essential.spawn_blocking("manual-seal", None, engine);
    let sealing = sealer.clone().run(options.sealing, options.reorg_every, pool);
    tasks.spawn_handle().spawn("sealing", None, sealing);
    if lags {
        let finality = finality::finalize_late(sealer.clone(), options.finality_lag);
        tasks.spawn_handle().spawn("finality", None, finality);
    }

    let port = rpc.listen_addresses().iter().flatten().find_map(|part| match part {
        Protocol::Tcp(port) => Some(port),
        _ => None,
    });
    Ok((port.ok_or_else(|| Error::service("its RPC server has no port"))?, sealer))
}
