//! What one process knows about itself: its role, and its metrics.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

use async_graphql::Enum;
use metrics::{counter, gauge, histogram, with_local_recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use serde::Serialize;
use tokio::sync::watch;
use utoipa::ToSchema;

const SECONDS_BUCKETS: [f64; 10] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.5, 10.0];
/// How long a writer may go without indexing a block, or hearing that there is none to index.
const STALLED_AFTER: Duration = Duration::from_secs(30);

/// What the process that answers does, besides serving.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, Enum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    /// Nothing: it has no node.
    Replica,
    /// It waits for the writer's lock.
    Standby,
    /// It is the writer, and no node answers.
    Connecting,
    /// It is the writer, and follows a node.
    Following,
}

/// The node that this process last reached.
#[derive(Clone, Default)]
pub(crate) struct NodeInfo {
    pub(crate) is_dev: bool,
    /// Its origin, if it is a development node on this machine. Any other's URL may be private.
    pub(crate) local_url: Option<String>,
}

/// Has a recorder of its own, so that it can share a process with other services.
pub(crate) struct Telemetry {
    recorder: PrometheusRecorder,
    role: watch::Sender<Role>,
    node: watch::Sender<NodeInfo>,
    finalized: AtomicU32,
    failed_write: watch::Sender<Option<u64>>,
    last_progress: watch::Sender<Instant>,
}

impl Telemetry {
    pub(crate) fn new() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&SECONDS_BUCKETS);
        Self {
            recorder: builder.expect("there are buckets").build_recorder(),
            role: watch::Sender::new(Role::Replica),
            node: watch::Sender::default(),
            finalized: AtomicU32::new(0),
            failed_write: watch::Sender::new(None),
            last_progress: watch::Sender::new(Instant::now()),
        }
    }

    pub(crate) fn role(&self) -> Role {
        *self.role.borrow()
    }

    pub(crate) fn set_role(&self, role: Role) {
        if self.role.send_replace(role) == Role::Standby {
            self.progressed();
        }
    }

    pub(crate) fn node(&self) -> NodeInfo {
        self.node.borrow().clone()
    }

    pub(crate) fn set_node(&self, node: NodeInfo) {
        self.node.send_replace(node);
    }

    /// Notes that the writer has indexed a block, or has every block that its node has finalized.
    pub(crate) fn progressed(&self) {
        self.last_progress.send_replace(Instant::now());
    }

    /// Whether this process is the writer, and gets nowhere.
    pub(crate) fn is_stalled(&self) -> bool {
        matches!(self.role(), Role::Connecting | Role::Following)
            && self.last_progress.borrow().elapsed() > STALLED_AFTER
    }

    /// The highest finalized block that a node reported on connecting, before any commit says so.
    pub(crate) fn finalized(&self) -> u32 {
        self.finalized.load(Ordering::Relaxed)
    }

    pub(crate) fn saw_finalized(&self, block: u32) {
        self.finalized.fetch_max(block, Ordering::Relaxed);
    }

    /// Notes that a write failed when the database's last commit had this `node_seen_at`.
    pub(crate) fn write_failed(&self, last_commit: u64) {
        self.failed_write.send_replace(Some(last_commit));
    }

    pub(crate) fn write_succeeded(&self) {
        self.failed_write.send_replace(None);
    }

    /// Whether this process failed to write, and no process has committed since.
    pub(crate) fn writes_fail(&self, last_commit: u64) -> bool {
        *self.failed_write.borrow() == Some(last_commit)
    }

    pub(crate) fn committed(&self, took: Duration) {
        self.write_succeeded();
        self.progressed();
        self.record(|| histogram!("toolbooth_indexer_commit_seconds").record(took));
    }

    pub(crate) fn interrupted(&self, cause: &'static str) {
        self.record(|| {
            counter!("toolbooth_indexer_interruptions_total", "cause" => cause).increment(1)
        });
    }

    /// `route` is a route's pattern, never a caller's text, so the labels are few.
    pub(crate) fn served(&self, route: String, status: u16, took: Duration) {
        let labels = [("route", route), ("status", status.to_string())];
        self.record(|| histogram!("toolbooth_indexer_request_seconds", &labels).record(took));
    }

    pub(crate) fn set_gauge(&self, name: &'static str, value: u64) {
        self.record(|| gauge!(name).set(value as f64));
    }

    /// Folds samples into their buckets. Without it they pile up until the next scrape.
    pub(crate) fn tidy(&self) {
        self.recorder.handle().run_upkeep();
    }

    pub(crate) fn render(&self) -> String {
        self.recorder.handle().render()
    }

    fn record(&self, update: impl FnOnce()) {
        with_local_recorder(&self.recorder, update);
    }
}
