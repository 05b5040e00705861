//! An MCP server's task, which can outlive the program that started it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

/// What it takes to follow a server's task from another process. Keep it as secret as a session.
#[derive(Clone, Serialize, Deserialize)]
pub struct UpstreamTask {
    pub(super) id: String,
    /// Whether it is a task of MCP 2025-11-25, and not of the Tasks extension.
    pub(super) is_legacy: bool,
    /// The session that it belongs to, if its server has sessions.
    pub(super) session: Option<HttpSession>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct HttpSession {
    pub(super) id: String,
    pub(super) version: String,
}

/// Tells of the task that a call has become. Dropping such a call leaves its task running, unless
/// [`cancel_on_drop`](Self::cancel_on_drop) came first.
#[derive(Clone)]
pub struct TaskTracker(Arc<(watch::Sender<Option<UpstreamTask>>, AtomicBool)>);

impl TaskTracker {
    /// For a new call, or with `task` for one that began earlier.
    pub fn new(task: Option<UpstreamTask>) -> Self {
        Self(Arc::new((watch::Sender::new(task), AtomicBool::new(false))))
    }

    /// Changes when the server has made a task of the call.
    pub fn subscribe(&self) -> watch::Receiver<Option<UpstreamTask>> {
        self.0.0.subscribe()
    }

    /// Makes dropping the call cancel its task.
    pub fn cancel_on_drop(&self) {
        self.0.1.store(true, Relaxed);
    }

    pub(super) fn cancels_on_drop(&self) -> bool {
        self.0.1.load(Relaxed)
    }

    pub(super) fn task(&self) -> Option<UpstreamTask> {
        self.0.0.borrow().clone()
    }

    pub(super) fn set(&self, task: UpstreamTask) {
        self.0.0.send_replace(Some(task));
    }
}
