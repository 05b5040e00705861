//! Starting the stages, and stopping them together.

use std::{fmt, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use toolbooth_client::node_url;
use toolbooth_search::Folder;

use crate::{
    Config,
    error::{Error, Result, blocking},
    follow::Follower,
    query::{Queries, open_index},
    serve,
    store::Store,
    telemetry::Telemetry,
};

/// How long requests under way get to finish, and connections to close.
const GRACE: Duration = Duration::from_secs(3);
/// If saving the search index takes longer, the next start catches up from the save before.
const SAVE_TIME: Duration = Duration::from_secs(8);
const TIDY_INTERVAL: Duration = Duration::from_secs(5);

/// A running indexer. Dropping it stops it.
pub struct Indexer {
    address: SocketAddr,
    store: Store,
    queries: Queries,
    tasks: JoinSet<Result>,
    server: JoinHandle<()>,
    stop_serving: CancellationToken,
}

impl Indexer {
    /// Opens the database, checks it against the nodes, and starts to follow and serve.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let Config { database, listen, nodes, contract, cache_dir, embedding_model, public_node } =
            config;
        let public_node = public_node.map(|url| node_url(&url).map(String::from)).transpose()?;
        let cannot_listen = |cause| Error::Listen { address: listen, cause };
        let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;

        let store = Store::open(&database, !nodes.is_empty()).await?;
        if let (Some(known), Some(contract)) = (store.deployment().await?, contract) {
            known.check_contract(contract)?;
        }
        let folder = blocking(move || Folder::claim(cache_dir)).await?;
        let index = open_index(&store, folder, embedding_model).await?;
        let telemetry = Arc::new(Telemetry::new());

        let mut tasks = JoinSet::new();
        if !nodes.is_empty() {
            let follower = Follower::prepare(store.clone(), telemetry.clone(), nodes, contract);
            tasks.spawn(follower.await?.run());
        }
        let queries = Queries::start(
            store.clone(),
            index,
            telemetry.clone(),
            contract,
            public_node,
            &mut tasks,
        );
        let queries = queries.await?;
        tasks.spawn(store.clone().relay_announcements());

        let stop_serving = CancellationToken::new();
        let server =
            serve::serve(listener, queries.clone(), telemetry.clone(), stop_serving.clone());
        let server = tokio::spawn(server);
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(TIDY_INTERVAL).await;
                telemetry.tidy();
            }
        });
        Ok(Self { address, store, queries, tasks, server, stop_serving })
    }

    /// Where it serves.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Runs until `shutdown` completes, or until it meets an error that it cannot get past.
    pub async fn run_until(mut self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let outcome = tokio::select! {
            biased;
            Some(ended) = self.tasks.join_next() => ended.map_err(Error::task).flatten(),
            () = shutdown => Ok(()),
        };
        self.stop_serving.cancel();
        timeout(GRACE, &mut self.server).await.ok();
        self.tasks.shutdown().await;
        timeout(SAVE_TIME, self.queries.save_index()).await.ok();
        timeout(GRACE, self.store.close()).await.ok();
        outcome
    }
}

impl Drop for Indexer {
    fn drop(&mut self) {
        self.stop_serving.cancel();
        self.server.abort();
    }
}

impl fmt::Debug for Indexer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Indexer").field("address", &self.address).finish_non_exhaustive()
    }
}
