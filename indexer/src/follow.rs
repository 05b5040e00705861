//! Keeps the database at the chain's finalized head, through lost nodes and lost locks.

mod nodes;

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::StreamExt;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, timeout, timeout_at},
};
use toolbooth_client::{Batch, Cursor, Registry};
use toolbooth_protocol::Address;

use self::nodes::Nodes;
use crate::{
    error::{Error, Result},
    store::{Deployment, Store, Writer},
    telemetry::{Role, Telemetry},
};

/// Batches that wait while the writer commits.
const QUEUE: usize = 2;
/// A backfill gathers this many events for one commit, since a commit rewrites each tool that it
/// touches, and costs the search index a segment. It waits no longer than the last commit took.
const GATHER_EVENTS: usize = 16_384;
/// How long a node may be quiet before it is asked whether it is there.
const PROBE_AFTER: Duration = Duration::from_secs(10);
/// Probes in a row with no new block, after which another node gets a turn.
const PROBES_BEFORE_SWITCHING: u32 = 6;

pub(crate) struct Follower {
    store: Store,
    telemetry: Arc<Telemetry>,
    nodes: Nodes,
    deployment: Deployment,
    writer: Option<Writer>,
    registry: Option<Registry>,
    delays: ExponentialBackoff,
}

impl Follower {
    /// Checks that the database and the nodes agree, and takes the lock if it is free.
    ///
    /// A database that has been set up can be served with no node in reach. A new one cannot.
    pub(crate) async fn prepare(
        store: Store,
        telemetry: Arc<Telemetry>,
        urls: Vec<String>,
        contract: Option<Address>,
    ) -> Result<Self> {
        let known = store.deployment().await?;
        let contract = contract.or(known.as_ref().map(|known| known.contract));
        let mut nodes = Nodes::new(urls, contract.ok_or(Error::MissingContract)?)?;

        let head = store.head().await?;
        // An earlier release's database shows its head only once it is migrated.
        let head_is_known = head.is_some() || known.is_none();
        let (connected, lock) =
            tokio::join!(nodes.connect(head.as_ref(), &telemetry), Writer::lock(&store, false));
        let (deployment, registry) = match (connected, known) {
            (Ok(registry), _) => (Deployment::of(&registry), Some(registry)),
            (Err(error), Some(known)) if error.is_transient() => (known, None),
            (Err(error), _) => return Err(error),
        };
        let writer = match lock? {
            Some(lock) => Some(Writer::bind(&store, lock, &deployment).await?),
            None => None,
        };
        if writer.is_none() {
            tracing::info!("another writer holds the lock: serving, and waiting to take over");
        }
        telemetry.set_role(if writer.is_some() { Role::Connecting } else { Role::Standby });

        // Otherwise it connects anew when it starts to follow, and checks the node against the head.
        let registry = registry.filter(|_| writer.is_some() && head_is_known);
        Ok(Self { store, telemetry, nodes, deployment, writer, registry, delays: delays() })
    }

    /// Follows until an error that neither waiting nor another node can cure.
    pub(crate) async fn run(mut self) -> Result {
        loop {
            let Err(error) = self.follow().await;
            self.telemetry.interrupted(error.name());
            if error.blames_node() {
                self.telemetry.set_role(Role::Connecting);
                if self.nodes.none_left() {
                    return Err(error);
                }
            } else if error.is_transient() {
                tracing::warn!(%error, "giving up the lock, to take it again");
                if let (Error::DatabaseUnavailable(_), Ok(Some(head))) =
                    (&error, self.store.head().await)
                {
                    self.telemetry.write_failed(head.progress.node_seen_at);
                }
                self.writer = None;
                self.telemetry.set_role(Role::Standby);
            } else {
                return Err(error);
            }
            tokio::time::sleep(self.delays.next().unwrap_or_default()).await;
        }
    }

    /// Takes the lock, reaches a node, and commits its batches until either is lost.
    async fn follow(&mut self) -> Result<Infallible> {
        let Self { store, telemetry, nodes, deployment, .. } = self;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                none.insert(Writer::take(store, deployment, true).await?.ok_or(Error::LockLost)?)
            }
        };
        telemetry.set_role(Role::Connecting);
        let registry = match self.registry.take() {
            Some(registry) => registry,
            None => nodes.connect(Some(writer.head()), telemetry).await?,
        };
        // Replicas see the lag grow even if no block can be read.
        if telemetry.finalized() > writer.head().progress.finalized_block {
            writer.saw_node(telemetry.finalized()).await?;
        }
        telemetry.set_role(Role::Following);
        tracing::info!(node = nodes.name(), block = writer.cursor().block, "following");

        let (sender, mut queue) = mpsc::channel(QUEUE);
        let mut downloader = JoinSet::new();
        downloader.spawn(download(registry.clone(), writer.cursor(), sender));
        let (mut idle_probes, mut commit_time) = (0, Duration::ZERO);
        loop {
            let Ok(next) = timeout(PROBE_AFTER, queue.recv()).await else {
                let finalized = registry.chain().finalized().await;
                let finalized = finalized.map_err(|error| nodes.blame(error.into()))?.number;
                writer.saw_node(finalized).await?;
                telemetry.write_succeeded();
                if finalized <= writer.cursor().block {
                    telemetry.progressed();
                    idle_probes += 1;
                }
                if idle_probes >= PROBES_BEFORE_SWITCHING && nodes.has_another() {
                    return Err(nodes.blame(Error::NodeStalled));
                }
                continue;
            };
            let Some(batch) = next else {
                let cause = downloader.join_next().await.transpose().map_err(Error::task)?;
                return Err(nodes.blame(cause.unwrap_or(Error::NodeStalled)));
            };

            let batch = gather(batch, &mut queue, commit_time).await;
            let started = Instant::now();
            writer.apply(&batch).await?;
            commit_time = started.elapsed();
            telemetry.committed(commit_time);
            nodes.forgive();
            (idle_probes, self.delays) = (0, delays());
        }
    }
}

/// Queues batches until the stream fails, and returns why.
async fn download(registry: Registry, from: Cursor, queue: mpsc::Sender<Batch>) -> Error {
    let mut batches = pin!(registry.follow(from));
    while let Some(batch) = batches.next().await {
        match batch {
            Ok(batch) => drop(queue.send(batch).await),
            Err(error) => return error.into(),
        }
    }
    Error::NodeStalled
}

/// Adds to `batch` those that follow it. One that reaches the finalized head waits for nothing.
async fn gather(mut batch: Batch, queue: &mut mpsc::Receiver<Batch>, patience: Duration) -> Batch {
    let deadline = Instant::now() + patience;
    while batch.events.len() < GATHER_EVENTS {
        let later = match batch.through.number < batch.finalized {
            true => timeout_at(deadline, queue.recv()).await.ok().flatten(),
            false => queue.try_recv().ok(),
        };
        let Some(later) = later else { break };
        batch.events.extend(later.events);
        batch = Batch::new(batch.events, later.through, later.now, later.finalized);
    }
    batch
}

fn delays() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(5))
        .with_jitter()
        .without_max_times()
        .build()
}
