//! A call from end to end, whichever way it came: admit, reserve, forward, settle.

mod admit;
mod answer;
mod bazaar;
mod call;
mod failures;
mod job;
mod keyed_mutex;
mod record;
mod reserve;
mod sale;
mod signatures;

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Semaphore, oneshot},
    time::{Instant, timeout_at},
};
use toolbooth_http::MemoryBudget;
use toolbooth_protocol::{Amount, Hash, ToolDefinition, ToolId, ToolState};
use toolbooth_transport::{
    Code, Problem, TaskTracker,
    job::JobId,
    x402::{PaymentRequired, Proof, Settlement, SettlementExtra, Terms, request_hash},
};

use self::{
    admit::{admit, find},
    answer::stored_reply,
    call::gateway_failed,
    job::JobHandler,
    keyed_mutex::{KeyGuard, KeyedMutex},
    record::{PaymentUse, record},
    sale::{Purchase, Sales, forward, origin},
};
pub(crate) use self::{
    call::{Call, Credentials, MCP_PATH, Reply, Started},
    job::{JobView, UNTIL_END},
};
use crate::{
    catalogue::ServedTool, health::check_storage, jobs::longest_timeout, ledger::PaymentId,
    receipt::Sold, state::GatewayState,
};

/// Requests that wait without a call slot, for an earlier use of their payment or for finality.
const WAITING: usize = 1024;
/// How long a payment that the gateway's node has not finalized is waited for. The payer's node may
/// be a block ahead, and some clients give up on a call after five seconds.
const FINALITY_GRACE: Duration = Duration::from_secs(3);
/// Large requests share this many times the limit on a body, or on a body of 1 MiB if that is more.
const MEMORY_IN_BODIES: usize = 96;

pub(crate) struct CallHandler {
    pub(crate) state: Arc<GatewayState>,
    pub(crate) memory: MemoryBudget,
    pub(crate) jobs: Arc<JobHandler>,
    sales: Arc<Sales>,
    payments: KeyedMutex<PaymentId>,
    slots: Semaphore,
    waiting: Semaphore,
}

/// A payment that has bought nothing yet.
struct Unspent {
    purchase: Purchase,
    /// Repeats of the payment wait for it, until the call has ended or has become a job.
    lock: Option<KeyGuard<PaymentId>>,
}

enum Presented {
    Spent(Box<Reply>),
    Job(JobId),
    Unspent(Box<Unspent>),
}

impl CallHandler {
    pub(crate) fn new(state: Arc<GatewayState>) -> Self {
        let slots = Semaphore::new(state.config.concurrency.get() as usize);
        let (payments, waiting) = (KeyedMutex::default(), Semaphore::new(WAITING));
        let memory = state.config.body_bytes.max(1 << 20).saturating_mul(MEMORY_IN_BODIES);
        let (memory, sales) = (MemoryBudget::new(memory), Arc::new(Sales::new(state.clone())));
        let jobs = Arc::new(JobHandler::new(state.clone(), sales.clone(), memory.clone()));
        Self { state, memory, jobs, sales, payments, slots, waiting }
    }

    /// A served tool's record, with the functions that can be called. Anyone may see it.
    pub(crate) async fn tool(&self, id: ToolId) -> Result<ToolDefinition, Problem> {
        let served = find(&self.state, id).await?;
        let mut record = served.backend()?.record.clone();
        if record.functions.is_empty() {
            record.functions.clone_from(&served.backend()?.functions().await?.listed);
        }
        record.job_timeout_secs = self.job_timeout(&served);
        let ttl = self.state.registry.config().liveness_ttl;
        Ok(record.with_state(served.state(), self.state.chain.now(), ttl))
    }

    /// Whether the tool's calls were jobs when it was last read.
    pub(crate) fn runs_jobs(&self, tool: ToolId) -> bool {
        self.state.catalogue.loaded(tool).is_some_and(|served| self.job_timeout(&served).is_some())
    }

    /// Settings can be carried to a registry with a shorter close delay, so the limit is applied here.
    fn job_timeout(&self, served: &ServedTool) -> Option<u32> {
        let approved = served.job_timeout_secs()?;
        Some(approved.min(longest_timeout(&self.state.registry))).filter(|seconds| *seconds > 0)
    }

    /// Serves a call. It runs to its end even if the caller goes away, so that a retry finds the
    /// answer.
    pub(crate) async fn call(self: &Arc<Self>, mut call: Call) -> Started {
        let Some(payment) = call.payment.take() else { return self.clone().run(call, None).await };
        let proof = match Proof::from_payment(&payment, self.genesis()) {
            Ok(proof) => proof,
            Err(problem) => return self.end(&call, problem.into(), PaymentUse::Presented),
        };
        drop(payment);
        let commitment = SettlementExtra::of(&proof);
        let started = match self.present(&mut call, proof).await {
            Err(problem) => self.end(&call, problem.into(), PaymentUse::Presented),
            Ok(Presented::Spent(reply)) => self.end(&call, *reply, PaymentUse::Repeated),
            Ok(Presented::Job(id)) => Started::Job(id),
            Ok(Presented::Unspent(unspent)) => self.clone().run(call, Some(unspent)).await,
        };
        match started {
            Started::Ended(reply) => {
                Started::Ended(reply.for_payer(commitment, self.state.registry.unit()))
            }
            job => job,
        }
    }

    /// The x402 demand that goes with `problem`, if it asks for payment. `path` is the resource's,
    /// after `/tools/{id}/`. A function's own path also tells directories how that is called.
    pub(crate) async fn demand(
        &self,
        tool: ToolId,
        path: &str,
        function: &str,
        problem: &Problem,
    ) -> Option<PaymentRequired> {
        if problem.status != 402 {
            return None;
        }
        let served = find(&self.state, tool).await.ok()?;
        let functions = served.backend().ok()?.last_check().and_then(Result::ok);

        let ToolState { revision, price, .. } = *served.state();
        let (registry, own_price) = (&self.state.registry, served.price_of(function));
        let cheques = self.sales.reserver.cheque_offer(served.state(), own_price).await;
        let terms = Terms::new(self.genesis(), registry.address(), tool, revision, price)
            .in_asset(registry.asset().map(|asset| asset.address))
            .in_unit(registry.unit())
            .for_function(own_price)
            .with_cheque_limit(cheques.map(|(limit, _)| limit))
            .with_least_bond(cheques.map(|(_, bond)| bond))
            .with_job_timeout(self.job_timeout(&served));
        let vouchers = self.sales.reserver.check_takes_vouchers(served.state()).is_ok();
        let mut demand = terms.payment_required(&served.url(path), vouchers, &problem.detail);
        if path != MCP_PATH
            && let Some(function) = functions.as_ref().and_then(|all| all.get(function))
        {
            bazaar::describe(&mut demand, function);
        }
        Some(demand)
    }

    pub(crate) fn calls_under_way(&self) -> usize {
        (self.state.config.concurrency.get() as usize)
            .saturating_sub(self.slots.available_permits())
    }

    /// Waits for the calls under way, lets go of the jobs, and takes no more.
    pub(crate) async fn drain(&self) {
        if let Ok(all) = self.slots.acquire_many(self.state.config.concurrency.get()).await {
            all.forget();
        }
        self.jobs.all.leave().await;
    }

    fn genesis(&self) -> Hash {
        self.state.registry.chain().genesis()
    }

    fn end(&self, call: &Call, reply: Reply, payment: PaymentUse) -> Started {
        record(&self.state, call, &reply, payment);
        Started::Ended(reply)
    }

    /// Finds out whether a payment has bought this call already, or is reserved for it.
    async fn present(&self, call: &mut Call, proof: Proof) -> Result<Presented, Problem> {
        let payment = PaymentId::of(&proof)
            .ok_or_else(|| Problem::new(Code::InvalidPayment, "no payment has that number"))?;
        let request = request_hash(call.tool, &call.function, &call.arguments);

        // Repeats wait here for the first, and then find its answer or its job.
        let lock = match self.payments.try_lock(payment) {
            Some(lock) => lock,
            None => {
                let _waiting = self.waiting.try_acquire().map_err(|_| busy())?;
                self.payments.lock(payment).await
            }
        };
        if (self.jobs.all.uses(payment) || self.runs_jobs(call.tool))
            && let Some(id) = Box::pin(self.jobs.all.repeated(payment, request)).await?
        {
            return Ok(Presented::Job(id));
        }
        // Whatever has changed since a charge, the answer that it bought is still owed.
        if let Some(spent) = self.state.ledger.recall(payment).await? {
            return Ok(Presented::Spent(stored_reply(&spent, request, call)?.into()));
        }
        let purchase = Purchase { proof, payment, request };
        Ok(Presented::Unspent(Box::new(Unspent { purchase, lock: Some(lock) })))
    }

    /// Serves a call to its end, even if this future is dropped.
    async fn run(self: Arc<Self>, mut call: Call, unspent: Option<Box<Unspent>>) -> Started {
        let (waiting, told) = oneshot::channel();
        call.waiting = Some(waiting);
        tokio::spawn(async move {
            let started = match unspent {
                Some(mut unspent) => self.spend(&mut call, &mut unspent).await,
                None => {
                    let reply = self.attempt(&mut call, None).await.unwrap_or_else(Reply::from);
                    self.end(&call, reply, PaymentUse::None)
                }
            };
            call.tell(started);
        });
        told.await.unwrap_or_else(|_| Started::Ended(gateway_failed().into()))
    }

    /// Serves a call whose payment is unspent, and says what became of that.
    async fn spend(&self, call: &mut Call, unspent: &mut Unspent) -> Started {
        let (mut heads, deadline) = (None, Instant::now() + FINALITY_GRACE);
        let problem = loop {
            let problem = match self.attempt(call, Some(unspent)).await {
                Ok(reply) => return self.end(call, reply, PaymentUse::Presented),
                Err(problem) => problem,
            };
            if problem.code != Code::PaymentUnknown {
                break problem;
            }
            // Few calls come here, so few watch the chain. A block may have come just before.
            let Some(heads) = &mut heads else {
                heads = Some(self.state.chain.heads());
                continue;
            };
            let Ok(_waiting) = self.waiting.try_acquire() else { break problem };
            if Instant::now() >= deadline || timeout_at(deadline, heads.changed()).await.is_err() {
                break problem;
            }
        };
        Box::pin(self.refuse(call, &unspent.purchase, problem)).await
    }

    /// Ends a call that this process has not charged. Another may have, or may be running it.
    async fn refuse(&self, call: &mut Call, purchase: &Purchase, problem: Problem) -> Started {
        let Purchase { payment, request, .. } = *purchase;
        let ledger = &self.state.ledger;
        let reply = match ledger.recall_now(payment).await {
            Ok(Some(spent)) => match stored_reply(&spent, request, call) {
                Ok(reply) => return self.end(call, reply, PaymentUse::Repeated),
                Err(problem) => problem.into(),
            },
            Ok(None) if problem.code == Code::PaymentInUse || ledger.is_reserved(payment) => {
                match self.jobs.all.repeated(payment, request).await {
                    Ok(Some(id)) => return Started::Job(id),
                    Ok(None) => busy().into(),
                    Err(problem) => problem.into(),
                }
            }
            Ok(None) => {
                let settlement = Settlement::unspent(self.genesis(), problem.code);
                Reply::new(Err(problem), Some(settlement))
            }
            Err(problem) => problem.into(),
        };
        self.end(call, reply, PaymentUse::Presented)
    }

    /// Admits, reserves, forwards and charges. An error means that nothing was charged.
    ///
    /// Steps are boxed, so that a job does not keep their room while it waits. So is each rare
    /// branch within them, since a future is copied whole whenever it moves.
    async fn attempt(
        &self,
        call: &mut Call,
        unspent: Option<&mut Unspent>,
    ) -> Result<Reply, Problem> {
        let (purchase, lock) = unspent.map(|it| (&it.purchase, &mut it.lock)).unzip();
        let slot = self.slots.try_acquire().map_err(|_| busy())?;
        let mut admitted = Box::pin(admit(&self.state, call, purchase.map(|it| &it.proof))).await?;
        let (tool, price) = (admitted.served.state(), admitted.price);
        if !price.is_zero() {
            check_storage(&self.state)?;
            purchase.ok_or_else(|| self.payment_required(tool, price))?;
        }

        let backend = admitted.backend.clone();
        let tool_slot = backend.slots.try_acquire().map_err(|_| busy())?;
        let mut sale = None;
        if let Some(purchase) = purchase.filter(|_| !price.is_zero()) {
            let sold = Sold::now(&self.state, &admitted.served, &call.path);
            let sale =
                sale.insert(Box::pin(self.sales.reserve(tool, price, purchase, sold)).await?);
            call.payer = Some(sale.payer);
            self.sales.check_payer(call, sale)?;
        }
        if let Some(seconds) = self.job_timeout(&admitted.served) {
            let job =
                Box::pin(self.jobs.start(&admitted, call, (purchase, sale.as_ref()), seconds));
            let job = job.await?;
            drop((slot, tool_slot, lock.and_then(Option::take)));
            let tracker = TaskTracker::new(None);
            return Ok(Box::pin(self.jobs.run(job, admitted, call, sale, tracker)).await);
        }

        let forwarded = forward(&mut admitted, origin(sale.as_ref()), call, None).await;
        let mut reply = Box::pin(self.sales.settle(&admitted, call, sale, forwarded)).await?;
        if price.is_zero() && purchase.is_some() {
            reply.settlement = Some(Settlement::unspent(self.genesis(), Code::Other));
        }
        Ok(reply)
    }

    fn payment_required(&self, tool: &ToolState, price: Amount) -> Problem {
        let mut detail = format!("a call costs {}", self.state.registry.money(price));
        if price < tool.price {
            detail += &format!(" by voucher, or {} paid directly", tool.price.tokens());
        }
        Problem::new(Code::PaymentRequired, detail)
    }
}

fn busy() -> Problem {
    Problem::new(Code::Busy, "too many calls are under way: try again in a moment")
}
