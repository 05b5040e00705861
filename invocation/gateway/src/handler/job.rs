//! A call as a job: starting it, going on with another process's, and giving out its ending.

use std::{sync::Arc, time::Duration};

use serde_json::{Map, Value};
use tokio::time::{Instant, sleep, timeout};
use toolbooth_http::MemoryBudget;
use toolbooth_protocol::{ToolId, ToolState};
use toolbooth_transport::{
    Code, Problem, Relay, TaskTracker,
    job::{Job, JobId, job_url},
    x402::{Proof, Settlement, SettlementExtra},
};

use super::{
    admit::{Admitted, find},
    answer::stored_reply,
    call::{Call, Reply, Started, gateway_failed},
    record::{PaymentUse, record},
    sale::{Purchase, Sale, Sales, forward, origin},
};
use crate::{
    clock::unix_now,
    error::Result,
    jobs::{Ending, Found, JobRecord, JobState, Jobs, Resumption, RunningJob, unknown_job},
    ledger::{JobRow, PaymentId, Spent},
    state::GatewayState,
};

/// How often the ledger and the chain are looked at, and a step that failed is tried again.
const TICK: Duration = Duration::from_secs(1);
/// How often a shared ledger is searched for jobs that nothing runs.
const STRAYS_EVERY: Duration = Duration::from_secs(10);
/// The longest wait for the node in one look at the chain.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a request to cancel waits for the job to end.
const CANCEL_WAIT: Duration = Duration::from_secs(5);
/// Seconds for which a job that is taken over waits for its upstream, the chain and the ledger.
const RESUME_SECS: u64 = 2 * 60;
/// A wait that no job outlasts.
pub(crate) const UNTIL_END: Duration = Duration::from_secs(u32::MAX as u64);

pub(crate) struct JobHandler {
    state: Arc<GatewayState>,
    sales: Arc<Sales>,
    memory: MemoryBudget,
    pub(super) all: Jobs,
}

/// A job, as a request is told of it.
pub(crate) struct JobView {
    pub(crate) job: Job,
    pub(crate) function: String,
    /// When it ended, and how.
    pub(crate) ended: Option<(u64, Reply)>,
}

impl JobHandler {
    pub(super) fn new(state: Arc<GatewayState>, sales: Arc<Sales>, memory: MemoryBudget) -> Self {
        Self { all: Jobs::new(state.clone()), state, sales, memory }
    }

    /// How many this process runs.
    pub(crate) fn running(&self) -> usize {
        self.all.running()
    }

    /// Records a job of at most `timeout_seconds`, and tells the call's request of it.
    pub(super) async fn start(
        &self,
        admitted: &Admitted,
        call: &mut Call,
        (purchase, sale): (Option<&Purchase>, Option<&Sale>),
        timeout_seconds: u32,
    ) -> Result<RunningJob<'_>, Problem> {
        let (id, gateway) = (JobId::random(), admitted.backend.record.gateway.as_deref());
        let url = job_url(gateway.unwrap_or_default(), call.tool, id);
        let resumption = Resumption {
            task: None,
            caller: admitted.caller,
            proof: sale.and(purchase).map(|it| it.proof.clone()),
            price: admitted.price,
            sold: sale.and_then(|sale| sale.sold.clone()),
        };
        let record = JobRecord {
            tool: call.tool,
            function: call.function.clone(),
            job: Job { id, url, started_at: unix_now(), timeout_seconds, progress: None },
            request: purchase.map(|it| it.request),
            commitment: purchase.and_then(|it| SettlementExtra::of(&it.proof)),
            state: JobState::Running(resumption.into()),
        };
        let job = self.all.start(record, sale.map(|sale| (sale.payment, sale.payer))).await?;
        call.tell(Started::Job(id));
        Ok(job)
    }

    /// Runs a job to its end, or until this process lets go of it. The reply is only for the log.
    pub(super) async fn run(
        &self,
        mut job: RunningJob<'_>,
        mut admitted: Admitted,
        call: &mut Call,
        sale: Option<Sale>,
        tracker: TaskTracker,
    ) -> Reply {
        let (payment, left) = (sale.as_ref().map(|sale| sale.payment), job.left());
        let (relay, relayed) = Relay::new(&Value::Null);
        // An MCP client that waits gets the tool's messages itself.
        call.relay.get_or_insert(relay);
        // Boxed, since a wrapper holds its future twice, and a job keeps all of that while it waits.
        let run = Box::pin(async {
            let work =
                Box::pin(forward(&mut admitted, origin(sale.as_ref()), call, Some(&tracker)));
            let mut forwarded = job.supervise(work, &tracker, relayed).await;
            if forwarded.is_ok() {
                let checked = Box::pin(self.all.check_not_cancelled(job.record.job.id)).await;
                forwarded = checked.and(forwarded);
            }
            let settled = Box::pin(self.sales.settle(&admitted, call, sale, forwarded)).await;
            let ending = match &settled {
                Ok(Reply { outcome: Ok(output), .. }) => {
                    Ending::answered(payment.is_none().then(|| output.clone()))
                }
                Ok(_) => Ending::in_doubt(),
                Err(problem) => Box::pin(self.released(payment, problem.clone())).await,
            };
            Box::pin(job.end(ending)).await;
            settled.unwrap_or_else(Reply::from)
        });
        left.run_until_cancelled(run).await.unwrap_or_else(|| gateway_failed().into())
    }

    /// The ending for `problem`, once every process knows that `payment` is no longer reserved.
    async fn released(&self, payment: Option<PaymentId>, problem: Problem) -> Ending {
        while let Some(payment) = payment
            && self.state.ledger.recall_now(payment).await.is_err()
        {
            sleep(TICK).await;
        }
        Ending::failed(problem)
    }

    /// Takes over the jobs of processes that are gone, and ends those that must end. Dropping this
    /// lets go of all jobs.
    pub(crate) async fn keep_watch(self: &Arc<Self>) {
        let _leaving = self.all.stopping.clone().drop_guard();
        let watch = async {
            let (mut may_have_orphans, mut searched) = (true, Instant::now());
            loop {
                if may_have_orphans && let Ok(rows) = self.state.ledger.adopt_jobs().await {
                    rows.into_iter().for_each(|row| drop(tokio::spawn(self.clone().adopt(row))));
                    may_have_orphans = self.state.ledger.is_shared();
                }
                sleep(TICK).await;
                // Each of these is tried again, and its cause is logged where it is noticed.
                if self.state.ledger.is_shared() && searched.elapsed() >= STRAYS_EVERY {
                    let _ = self.all.disown_strays().await;
                    searched = Instant::now();
                }
                if self.running() > 0 {
                    let _ = self.all.stop_cancelled().await;
                    let _ = timeout(PATIENCE, self.all.stop_on_closing_deposits()).await;
                }
            }
        };
        self.all.stopping.run_until_cancelled(watch).await;
    }

    async fn adopt(self: Arc<Self>, row: JobRow) {
        let payment = row.payment;
        let job = loop {
            match self.all.take_over(row.clone()).await {
                Ok(Some(job)) => break job,
                Ok(None) => return,
                Err(error) if error.is_transient() => sleep(TICK).await,
                Err(error) => return tracing::error!("cannot take a job over: {error}"),
            }
        };
        let JobRecord { tool, function, request, state, .. } = &job.record;
        let JobState::Running(resumption) = state else { return };
        let (left, tracker) = (job.left(), TaskTracker::new(resumption.task.clone()));
        let mut call = Call::new(*tool, function.clone(), Map::new(), self.memory.lease());
        let purchase = resumption.proof.clone().zip(payment.zip(*request));
        let purchase =
            purchase.map(|(proof, (payment, request))| Purchase { proof, payment, request });

        let give_up = job.record.deadline().min(unix_now() + RESUME_SECS);
        let resumed = left.run_until_cancelled(async {
            loop {
                match self.resume(*tool, resumption, purchase.as_ref()).await {
                    Err(problem)
                        if (problem.code.is_transient()
                            || problem.code == Code::UpstreamFailed)
                            && unix_now() < give_up => {}
                    outcome => return outcome,
                }
                sleep(TICK).await;
            }
        });
        let reply = match resumed.await {
            None => return,
            Some(Ok((admitted, sale))) => {
                call.payer = sale.as_ref().map(|sale| sale.payer);
                self.run(job, admitted, &mut call, sale, tracker).await
            }
            // The process that ran it had charged it.
            Some(Err(problem)) if problem.code == Code::PaymentSpent => {
                left.run_until_cancelled(job.end(Ending::answered(None))).await;
                return;
            }
            Some(Err(problem)) => {
                let end = async { job.end(self.released(payment, problem.clone()).await).await };
                left.run_until_cancelled(end).await;
                problem.into()
            }
        };
        record(&self.state, &call, &reply, PaymentUse::Presented);
    }

    /// Reserves a job's price again, if its upstream has a task to follow.
    async fn resume(
        &self,
        tool: ToolId,
        resumption: &Resumption,
        purchase: Option<&Purchase>,
    ) -> Result<(Admitted, Option<Sale>), Problem> {
        if let Some(purchase) = purchase
            && self.spent(purchase.payment).await?.is_some()
        {
            return Err(Problem::new(Code::PaymentSpent, "the job has been charged"));
        }
        if resumption.task.is_none() {
            let detail =
                "the gateway stopped while the job ran, so it costs nothing: start it again";
            return Err(Problem::new(Code::JobInterrupted, detail));
        }
        let served = find(&self.state, tool).await?;
        let backend = served.backend()?.clone();
        let functions = backend.functions().await?;
        // It was admitted at its own revision and price, whatever they are now.
        let revision = match purchase.map(|it| &it.proof) {
            Some(Proof::Channel { voucher, .. }) => voucher.voucher.revision,
            Some(Proof::Cheque { cheque, .. }) => cheque.cheque.revision,
            _ => served.state().revision,
        };
        let (then, price) = (ToolState { revision, ..served.state().clone() }, resumption.price);
        let sale = match purchase {
            Some(it) => Some(self.sales.reserve(&then, price, it, resumption.sold.clone()).await?),
            None => None,
        };
        let caller = resumption.caller;
        Ok((Admitted { served, backend, functions, price, caller, request: None }, sale))
    }

    /// What `payment` has bought, at any process.
    async fn spent(&self, payment: PaymentId) -> Result<Option<Spent>, Problem> {
        match self.state.ledger.recall(payment).await? {
            None => self.state.ledger.recall_now(payment).await,
            spent => Ok(spent),
        }
    }

    /// A job of `tool`, once it has ended or after `wait`. It starts no work.
    pub(crate) async fn collect(
        &self,
        tool: ToolId,
        id: JobId,
        wait: Duration,
    ) -> Result<JobView, Problem> {
        self.view(self.all.find(tool, id, wait).await?, true).await
    }

    /// The same for the request that made the job, which is told its id only if it is still running.
    pub(crate) async fn wait_for(
        &self,
        tool: ToolId,
        id: JobId,
        wait: Duration,
    ) -> Result<JobView, Problem> {
        self.view(self.all.find(tool, id, wait).await?, false).await
    }

    /// Cancels a job, and waits a moment for its end.
    pub(crate) async fn cancel(&self, tool: ToolId, id: JobId) -> Result<JobView, Problem> {
        if let Found::Running { .. } = self.all.find(tool, id, Duration::ZERO).await? {
            self.all.cancel(id).await?;
        }
        self.collect(tool, id, CANCEL_WAIT).await
    }

    async fn view(&self, found: Found, knows_id: bool) -> Result<JobView, Problem> {
        let (row, mut record) = match found {
            Found::Running { job, function } => return Ok(JobView { job, function, ended: None }),
            Found::Ended(row, record) => (row, record),
        };
        let payment = row.payment;
        let spent = match payment {
            Some(payment) => self.spent(payment).await?,
            None => None,
        };
        // A later job may have the payment by now.
        let is_latest = match payment.filter(|_| spent.is_none()) {
            Some(it) => self.state.ledger.job_of(it).await?.is_some_and(|last| last.id == row.id),
            None => spent.is_none(),
        };
        self.all.note_collected(row, &mut record, knows_id).await?;

        let JobRecord { tool, function, job, request, commitment, state } = *record;
        let JobState::Ended(ending) = state else { return Err(gateway_failed()) };
        let Ending { at, free_answer, failure, is_in_doubt, .. } = *ending;
        let mut call = Call::new(tool, function.clone(), Map::new(), self.memory.lease());
        let bought = spent.zip(request).map(|(it, request)| stored_reply(&it, request, &mut call));
        let reply = match bought {
            Some(Ok(reply)) => reply,
            Some(Err(problem)) if problem.code != Code::PaymentSpent => return Err(problem),
            _ => {
                let outcome = free_answer.map(Ok).or(failure.map(Err)).ok_or_else(unknown_job)?;
                let reason = outcome.as_ref().err().map_or(Code::Other, |problem| problem.code);
                let is_unspent = request.is_some() && is_latest && !is_in_doubt;
                let genesis = self.state.registry.chain().genesis();
                Reply::new(outcome, is_unspent.then(|| Settlement::unspent(genesis, reason)))
            }
        };
        let reply = reply.for_payer(commitment, self.state.registry.unit());
        Ok(JobView { job, function, ended: Some((at, reply)) })
    }
}
