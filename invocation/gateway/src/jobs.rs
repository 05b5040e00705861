//! Calls that outlast their requests. It knows which there are and how each stands, and nothing of
//! forwarding or charging.
//!
//! One process runs a job, and any answers for it from the ledger. Only the one that runs it ends
//! it, so a cancellation cannot cross a charge.

mod record;
mod running;

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::SetOnce,
    time::{Instant, sleep_until, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;
use toolbooth_client::Registry;
use toolbooth_protocol::{Address, Hash, ToolId};
use toolbooth_transport::{
    Code, Problem,
    job::{Job, JobId},
    x402::Proof,
};

use self::running::{Handle, Handles};
pub(crate) use self::{
    record::{Ending, JobRecord, JobState, Resumption},
    running::RunningJob,
};
use crate::{
    clock::{DAY_SECS, unix_now},
    config::MIN_CLOSE_DELAY_SECS,
    error::{Error, Result},
    ledger::{DepositId, JobAdded, JobRow, PaymentId},
    state::GatewayState,
};

/// Jobs that one process runs at once.
const RUNNING: usize = 4096;
/// A tool's free jobs have no payer, and share this many payers' caps.
const FREE_CAPS: u32 = 4;
/// Seconds for which a free job is kept once it has been collected.
const COLLECTED_LIFE_SECS: u64 = 10 * 60;
/// How often the ledger is read while a request waits for another process's job.
const READ_EVERY: Duration = Duration::from_millis(500);
/// How long jobs get to end when the gateway stops.
const GRACE: Duration = Duration::from_secs(3);

pub(crate) struct Jobs {
    state: Arc<GatewayState>,
    handles: Mutex<Handles>,
    /// Cancelled when this process lets go of all its jobs.
    pub(crate) stopping: CancellationToken,
}

/// How a job stands.
pub(crate) enum Found {
    Running { job: Job, function: String },
    Ended(JobRow, Box<JobRecord>),
}

/// The longest that a job may take. One that began just before a request to close then leaves the
/// claim as much time as a plain call does, even if the gateway has lost sight of the chain.
pub(crate) fn longest_timeout(registry: &Registry) -> u32 {
    let delay = registry.has_channels().then(|| registry.config().close_delay);
    delay.unwrap_or(DAY_SECS as u32).saturating_sub(MIN_CLOSE_DELAY_SECS)
}

/// A seller's job timeout in seconds, unless the registry leaves no room for it.
pub(crate) fn check_timeout(timeout: Duration, registry: &Registry) -> Result<u32> {
    let (seconds, longest) =
        (timeout.as_nanos().div_ceil(1_000_000_000), longest_timeout(registry));
    let seconds = u32::try_from(seconds).ok().filter(|seconds| *seconds <= longest);
    seconds.ok_or(Error::JobTimeoutTooLong(Duration::from_secs(longest.into())))
}

impl Jobs {
    pub(crate) fn new(state: Arc<GatewayState>) -> Self {
        Self { state, handles: Mutex::default(), stopping: CancellationToken::new() }
    }

    /// How many this process runs.
    pub(crate) fn running(&self) -> usize {
        self.handles.lock().by_id.len()
    }

    /// Whether a job of this process has `payment`.
    pub(crate) fn uses(&self, payment: PaymentId) -> bool {
        self.handles.lock().by_payment.contains_key(&payment)
    }

    /// Records a new job, for which `purchase` is reserved unless it is free.
    pub(crate) async fn start(
        &self,
        record: JobRecord,
        purchase: Option<(PaymentId, Address)>,
    ) -> Result<RunningJob<'_>, Problem> {
        if self.running() >= RUNNING {
            let detail = "the gateway runs as many jobs as it may: try again in a moment";
            return Err(Problem::new(Code::Busy, detail));
        }
        let (payment, payer) = purchase.unzip();
        let shares = if payer.is_some() { 1 } else { FREE_CAPS };
        let cap = self.state.config.jobs_per_payer.get().saturating_mul(shares);
        let stand_in = || Address(std::array::from_fn(|index| record.tool.0[index % 16]));
        let mut row = JobRow {
            id: record.job.id,
            payment,
            payer: payer.unwrap_or_else(stand_in),
            is_running: true,
            counts_until: 0,
            keep_until: 0,
            job: String::new(),
        };
        record.write_to(&mut row);
        let job = self.hold(row, record);
        let detail = match self.state.ledger.add_job(&job.row, cap, unix_now()).await? {
            JobAdded::Added => return Ok(job),
            JobAdded::PaymentInUse => return Err(payment_in_use()),
            JobAdded::OverCap if payer.is_some() => format!(
                "a payer may have {cap} jobs here, and a cancelled one counts until its timeout: \
                 wait for one to end. The payment is still good"
            ),
            JobAdded::OverCap => {
                format!("this tool may have {cap} free jobs that run or are kept: try again later")
            }
        };
        Err(Problem::new(Code::TooManyJobs, detail))
    }

    /// Takes up a job that the ledger has given to this process, unless that has ended meanwhile.
    pub(crate) async fn take_over(&self, mut row: JobRow) -> Result<Option<RunningJob<'_>>> {
        // A process that was paused past its lease is given its own jobs, without their reservations.
        if let Some(earlier) = self.handle(row.id) {
            earlier.leave.cancel();
            earlier.gone.cancelled().await;
            match self.state.ledger.job(row.id).await? {
                Some(now) if now.is_running => row = now,
                _ => return Ok(None),
            }
        }
        let record = JobRecord::of(&row)?;
        Ok(Some(self.hold(row, record)))
    }

    fn hold(&self, row: JobRow, record: JobRecord) -> RunningJob<'_> {
        let proof = match &record.state {
            JobState::Running(resumption) => resumption.proof.as_ref(),
            JobState::Ended(_) => None,
        };
        let deposit = match proof {
            Some(Proof::Channel { voucher, .. }) => {
                Some(DepositId::Channel(voucher.voucher.channel))
            }
            Some(Proof::Cheque { cheque, .. }) => {
                Some(DepositId::Chequebook(cheque.cheque.chequebook))
            }
            _ => None,
        };
        let handle = Arc::new(Handle {
            tool: record.tool,
            function: record.function.clone(),
            deposit,
            job: record.job.clone().into(),
            stop: SetOnce::new(),
            leave: self.stopping.child_token(),
            gone: CancellationToken::new(),
        });
        let mut handles = self.handles.lock();
        handles.by_id.insert(row.id, handle.clone());
        handles.by_payment.extend(row.payment.map(|payment| (payment, row.id)));
        RunningJob { ledger: &self.state.ledger, handles: &self.handles, handle, row, record }
    }

    fn handle(&self, id: JobId) -> Option<Arc<Handle>> {
        self.handles.lock().by_id.get(&id).cloned()
    }

    /// The job that a repeat of `request` with `payment` is for, if there is one.
    pub(crate) async fn repeated(
        &self,
        payment: PaymentId,
        request: Hash,
    ) -> Result<Option<JobId>, Problem> {
        let Some(row) = self.state.ledger.job_of(payment).await? else { return Ok(None) };
        let record = JobRecord::of(&row)?;
        match (record.request == Some(request), record.state) {
            (false, JobState::Running(_)) => Err(payment_in_use()),
            (false, JobState::Ended(_)) => Ok(None),
            (true, JobState::Ended(it)) if it.failure.is_some() && it.is_collected => Ok(None),
            (true, _) => Ok(Some(row.id)),
        }
    }

    /// How a job of `tool` stands, once it has ended or after `wait`.
    pub(crate) async fn find(
        &self,
        tool: ToolId,
        id: JobId,
        wait: Duration,
    ) -> Result<Found, Problem> {
        let deadline = Instant::now() + wait;
        loop {
            if let Some(handle) = self.handle(id).filter(|handle| handle.tool == tool)
                && timeout_at(deadline, handle.gone.cancelled()).await.is_err()
            {
                let (job, function) = (handle.job.lock().clone(), handle.function.clone());
                return Ok(Found::Running { job, function });
            }
            let row = self.state.ledger.job(id).await?;
            let row = row.filter(|row| row.is_running || unix_now() < row.keep_until);
            let row = row.ok_or_else(unknown_job)?;
            match JobRecord::of(&row)? {
                record if record.tool != tool => return Err(unknown_job()),
                record if !row.is_running => return Ok(Found::Ended(row, record.into())),
                JobRecord { job, function, .. } if Instant::now() >= deadline => {
                    return Ok(Found::Running { job, function });
                }
                _ if self.stopping.is_cancelled() => {
                    let detail = "the gateway is stopping: ask again";
                    return Err(Problem::new(Code::GatewayFailed, detail));
                }
                _ => sleep_until(deadline.min(Instant::now() + READ_EVERY)).await,
            }
        }
    }

    /// Notes that a job's ending is about to be given out. A free one is kept only a little longer,
    /// and not at all if nobody else `knows_id`.
    pub(crate) async fn note_collected(
        &self,
        mut row: JobRow,
        record: &mut JobRecord,
        knows_id: bool,
    ) -> Result {
        let JobState::Ended(ending) = &mut record.state else { return Ok(()) };
        let is_free = row.payment.is_none();
        if std::mem::replace(&mut ending.is_collected, true) || !is_free && ending.failure.is_none()
        {
            return Ok(());
        }
        if is_free {
            row.keep_until = if knows_id { unix_now() + COLLECTED_LIFE_SECS } else { 0 };
            row.counts_until = row.keep_until;
        }
        match row.keep_until {
            0 => row.job.clear(),
            _ => record.write_to(&mut row),
        }
        self.state.ledger.save_job(&row).await.map(drop)
    }

    /// Asks whichever process runs a job to end it.
    pub(crate) async fn cancel(&self, id: JobId) -> Result {
        // Through the ledger too, in case this process stops before the job has.
        self.state.ledger.ask_to_cancel(id).await?;
        self.stop_as_cancelled(id);
        Ok(())
    }

    fn stop_as_cancelled(&self, id: JobId) {
        self.handle(id).map(|handle| handle.stop.set(job_cancelled()));
    }

    /// Fails if the ledger shows that a job of this process was cancelled, which it may not have
    /// seen yet.
    pub(crate) async fn check_not_cancelled(&self, id: JobId) -> Result<(), Problem> {
        let cancelled = self.state.ledger.jobs_to_cancel().await.unwrap_or_default();
        if cancelled.contains(&id) { Err(job_cancelled()) } else { Ok(()) }
    }

    /// Ends the jobs that were cancelled at another process.
    pub(crate) async fn stop_cancelled(&self) -> Result {
        let cancelled = self.state.ledger.jobs_to_cancel().await?;
        cancelled.into_iter().for_each(|id| self.stop_as_cancelled(id));
        Ok(())
    }

    /// Leaves for adoption the jobs that the ledger takes this process to run, and that it does not.
    pub(crate) async fn disown_strays(&self) -> Result {
        self.state.ledger.disown_jobs(|id| self.handle(id).is_none()).await
    }

    /// Ends the jobs whose deposits are no longer open, since what those owe is claimed only once
    /// their last call has ended.
    pub(crate) async fn stop_on_closing_deposits(&self) -> Result {
        let (mut open, handles) = (HashSet::new(), self.all());
        for (handle, deposit) in handles.iter().filter_map(|it| Some((it, it.deposit?))) {
            let id = (deposit, handle.tool);
            if open.contains(&id)
                || self.state.chain.look_up(id, |_| true).await?.is_some_and(|it| it.is_usable())
            {
                open.insert(id);
            } else {
                handle.stop.set(deposit.closed()).ok();
            }
        }
        Ok(())
    }

    /// Gives the jobs a moment to end, and leaves the rest to whichever process comes next.
    pub(crate) async fn leave(&self) {
        let handles = self.all();
        let all_gone = || join_all(handles.iter().map(|handle| handle.gone.cancelled()));
        let _ = timeout(GRACE, all_gone()).await;
        self.stopping.cancel();
        all_gone().await;
    }

    fn all(&self) -> Vec<Arc<Handle>> {
        self.handles.lock().by_id.values().cloned().collect()
    }
}

pub(crate) fn unknown_job() -> Problem {
    let detail = "this tool has no such job here: a job is kept for 24 hours after its end, and a \
                  free one for 10 minutes after it is collected";
    Problem::new(Code::UnknownJob, detail)
}

fn job_cancelled() -> Problem {
    Problem::new(Code::JobCancelled, "the job was cancelled, and costs nothing")
}

fn payment_in_use() -> Problem {
    let detail =
        "this payment is reserved for a job with another request: wait for it, or cancel it";
    Problem::new(Code::PaymentInUse, detail)
}
