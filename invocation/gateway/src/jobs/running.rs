//! A job that this process runs: its deadline, its progress, and its row in the ledger.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{SetOnce, mpsc},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;
use toolbooth_protocol::ToolId;
use toolbooth_transport::{
    Code, Problem, Relayed, TaskTracker,
    job::{Job, JobId, Progress},
};

use super::record::{Ending, JobRecord, JobState};
use crate::{
    clock::unix_now,
    config::ANSWER_LIFE_SECS,
    ledger::{DepositId, JobRow, Ledger, PaymentId},
};

/// How often progress is written for other processes, and a write that failed is tried again.
const WRITE_EVERY: Duration = Duration::from_secs(2);
const MESSAGE_BYTES: usize = 500;

/// The jobs of this process.
#[derive(Default)]
pub(super) struct Handles {
    pub(super) by_id: HashMap<JobId, Arc<Handle>>,
    pub(super) by_payment: HashMap<PaymentId, JobId>,
}

/// What requests see of a running job, and how they end it.
pub(super) struct Handle {
    pub(super) tool: ToolId,
    pub(super) function: String,
    pub(super) deposit: Option<DepositId>,
    pub(super) job: Mutex<Job>,
    /// Set to end it with this failure.
    pub(super) stop: SetOnce<Problem>,
    /// Cancelled to let go of it, and leave its row and its upstream's task as they are.
    pub(super) leave: CancellationToken,
    /// Cancelled once this process no longer runs it.
    pub(super) gone: CancellationToken,
}

pub(crate) struct RunningJob<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) handles: &'a Mutex<Handles>,
    pub(super) handle: Arc<Handle>,
    pub(super) row: JobRow,
    pub(crate) record: JobRecord,
}

impl RunningJob<'_> {
    /// Cancelled when this process must let go of the job.
    pub(crate) fn left(&self) -> CancellationToken {
        self.handle.leave.clone()
    }

    /// Waits for `work`, until the job is stopped or out of time. Meanwhile it notes the progress in
    /// `relayed`, and the task that `tracker` tells of.
    pub(crate) async fn supervise<T>(
        &mut self,
        work: impl Future<Output = Result<T, Problem>>,
        tracker: &TaskTracker,
        mut relayed: mpsc::Receiver<Relayed>,
    ) -> Result<T, Problem> {
        let (mut work, mut tasks, handle) = (pin!(work), tracker.subscribe(), self.handle.clone());
        let remaining = self.record.deadline().saturating_sub(unix_now());
        let deadline = Instant::now() + Duration::from_secs(remaining);
        let mut write_at = None;
        let problem = loop {
            tokio::select! {
                biased;
                problem = handle.stop.wait() => break problem.clone(),
                () = sleep_until(deadline) => break self.out_of_time(),
                outcome = &mut work => return outcome,
                Ok(()) = tasks.changed() => {
                    if let JobState::Running(resumption) = &mut self.record.state {
                        resumption.task = tasks.borrow().clone();
                    }
                    write_at = (!Box::pin(self.write()).await).then(|| Instant::now() + WRITE_EVERY);
                }
                () = sleep_until(write_at.unwrap_or(deadline)), if write_at.is_some() => {
                    self.record.job = handle.job.lock().clone();
                    write_at = (!Box::pin(self.write()).await).then(|| Instant::now() + WRITE_EVERY);
                }
                Some(message) = relayed.recv() => {
                    let Some(progress) = progress(message) else { continue };
                    handle.job.lock().progress = Some(progress);
                    let is_read_elsewhere = self.ledger.is_shared();
                    write_at = write_at.or(is_read_elsewhere.then(|| Instant::now() + WRITE_EVERY));
                }
            }
        };
        tracker.cancel_on_drop();
        Err(problem)
    }

    fn out_of_time(&self) -> Problem {
        let limit = Duration::from_secs(self.record.job.timeout_seconds.into());
        let limit = humantime::format_duration(limit);
        Problem::new(Code::UpstreamTimeout, format!("the job did not end within {limit}"))
    }

    /// Records how it ended. Its payment must be charged or released by now.
    pub(crate) async fn end(mut self, ending: Ending) {
        let keep_until = ending.at + ANSWER_LIFE_SECS;
        self.row.keep_until = keep_until;
        self.row.counts_until = match (self.row.payment, ending.failure.as_ref().map(|it| it.code))
        {
            // Its upstream may still be at work, for nothing.
            (Some(_), Some(Code::JobCancelled | Code::ChannelClosed | Code::ChequebookClosed)) => {
                self.record.deadline()
            }
            (Some(_), _) => 0,
            // Nobody pays for the room that its outcome takes.
            (None, _) => keep_until,
        };
        self.record.state = JobState::Ended(ending.into());
        while !self.write().await {
            sleep(WRITE_EVERY).await;
        }
    }

    /// Says whether there is no need to try again.
    async fn write(&mut self) -> bool {
        self.record.write_to(&mut self.row);
        match self.ledger.save_job(&self.row).await {
            Ok(true) => true,
            // Another process has taken it over.
            Ok(false) => {
                self.handle.leave.cancel();
                true
            }
            Err(error) => {
                tracing::debug!("cannot save a job: {error}");
                false
            }
        }
    }
}

impl Drop for RunningJob<'_> {
    fn drop(&mut self) {
        let mut handles = self.handles.lock();
        handles.by_id.remove(&self.row.id);
        // Once its end is written, another job may have its payment.
        if let Some(payment) = self.row.payment
            && handles.by_payment.get(&payment) == Some(&self.row.id)
        {
            handles.by_payment.remove(&payment);
        }
        self.handle.gone.cancel();
    }
}

fn progress(message: Relayed) -> Option<Progress> {
    let clipped = |text: &str| text[..text.floor_char_boundary(MESSAGE_BYTES)].to_owned();
    match message {
        Relayed::Progress(params) => Some(Progress {
            progress: params.get("progress").and_then(Value::as_f64),
            total: params.get("total").and_then(Value::as_f64),
            message: params.get("message").and_then(Value::as_str).map(clipped),
        }),
        Relayed::Status(text) => {
            Some(Progress { message: Some(clipped(&text)), ..Progress::default() })
        }
        _ => None,
    }
}
