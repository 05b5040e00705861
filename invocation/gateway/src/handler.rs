//! A call from end to end, whichever way it came: admit, reserve, forward, settle.

mod admit;
mod bazaar;
mod call;
mod failures;
mod keyed_mutex;
mod record;
mod request_hash;
mod reserve;
mod signatures;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use toolbooth_http::{Exhausted, MemoryBudget, json_memory};
use toolbooth_protocol::{Address, Amount, Hash, ToolDefinition, ToolId, ToolState};
use toolbooth_transport::{
    CallOrigin, Code, Output, Problem, tool_url,
    x402::{PaymentRequired, Proof, Settlement, Terms},
};

pub(crate) use self::call::{Call, Credentials, Reply};
use self::{
    admit::{Admitted, admit, find},
    failures::Failures,
    keyed_mutex::{KeyGuard, KeyedMutex},
    record::{PaymentUse, record},
    request_hash::{request_hash, rounded_hash},
    reserve::Reserver,
    signatures::Verifier,
};
use crate::{
    error::Error,
    health::check_storage,
    ledger::{PaymentId, Spent},
    state::GatewayState,
};

/// The one resource that stands for all of a tool's functions.
pub(crate) const MCP_PATH: &str = "mcp";
/// Payments that are looked up on the node at once.
const LOOKUPS: usize = 8;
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
    failures: Failures,
    reserver: Reserver,
    payments: KeyedMutex<PaymentId>,
    slots: Semaphore,
    waiting: Semaphore,
}

/// A payment, and the request that it is presented for.
struct Purchase {
    proof: Proof,
    payment: PaymentId,
    request: Hash,
    /// Repeats of the payment wait for it.
    _lock: KeyGuard<PaymentId>,
}

enum Presented {
    Spent(Box<Answer>),
    Unspent(Box<Purchase>),
}

/// What a charge bought, as the ledger keeps it.
#[derive(Serialize, Deserialize)]
struct Answer {
    output: Output,
    /// Its amount has 18 decimals.
    settlement: Settlement,
    /// Whether the request's hash kept every digit. Before release 4 none did.
    #[serde(default)]
    exact: bool,
}

impl From<Answer> for Reply {
    fn from(Answer { output, settlement, .. }: Answer) -> Self {
        Self { outcome: Ok(output), settlement: Some(settlement) }
    }
}

/// The cause may name a path or the node, so only the log has it.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        tracing::warn!("a call failed: {error}");
        match error {
            Error::Chain(_) => {
                Problem::new(Code::ChainUnavailable, "the gateway cannot read the chain")
            }
            _ => gateway_failed(),
        }
    }
}

impl CallHandler {
    pub(crate) fn new(state: Arc<GatewayState>) -> Self {
        let (lookups, signatures) = (Semaphore::new(LOOKUPS), Verifier::default());
        let reserver = Reserver { state: state.clone(), lookups, signatures };
        let slots = Semaphore::new(state.config.concurrency.get() as usize);
        let (payments, waiting) = (KeyedMutex::default(), Semaphore::new(WAITING));
        let memory = state.config.body_bytes.max(1 << 20).saturating_mul(MEMORY_IN_BODIES);
        let (memory, failures) = (MemoryBudget::new(memory), Failures::default());
        Self { state, memory, failures, reserver, payments, slots, waiting }
    }

    /// A served tool's record, with the functions that can be called. Anyone may see it.
    pub(crate) async fn tool(&self, id: ToolId) -> Result<ToolDefinition, Problem> {
        let served = find(&self.state, id).await?;
        let mut record = served.backend()?.record.clone();
        if record.functions.is_empty() {
            record.functions.clone_from(&served.backend()?.functions().await?.listed);
        }
        let ttl = self.state.registry.config().liveness_ttl;
        Ok(record.with_state(served.state(), self.state.chain.now(), ttl))
    }

    /// Serves a call. It runs to its end even if the caller goes away, so that a retry finds the
    /// answer.
    pub(crate) async fn call(self: &Arc<Self>, mut call: Call) -> Reply {
        let Some(payment) = call.payment.take() else { return self.clone().run(call, None).await };
        let proof = match Proof::from_payment(&payment, self.genesis()) {
            Ok(proof) => proof,
            Err(problem) => return self.end(&call, problem.into(), PaymentUse::Presented),
        };
        let Reply { outcome, settlement } = match self.present(&mut call, proof.clone()).await {
            Err(problem) => self.end(&call, problem.into(), PaymentUse::Presented),
            Ok(Presented::Spent(answer)) => self.end(&call, (*answer).into(), PaymentUse::Repeated),
            Ok(Presented::Unspent(purchase)) => self.clone().run(call, Some(purchase)).await,
        };
        let unit = self.state.registry.unit();
        Reply { outcome, settlement: settlement.map(|it| it.for_payer(&proof, unit)) }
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
        let gateway = served.backend().ok()?.record.gateway.as_deref().unwrap_or_default();
        let url = format!("{}/{path}", tool_url(gateway, tool));

        let ToolState { revision, price, .. } = *served.state();
        let (registry, own_price) = (&self.state.registry, served.price_of(function));
        let cheques = self.reserver.cheque_offer(served.state(), own_price).await;
        let terms = Terms::new(self.genesis(), registry.address(), tool, revision, price)
            .in_asset(registry.asset().map(|asset| asset.address))
            .in_unit(registry.unit())
            .for_function(own_price)
            .with_cheque_limit(cheques.map(|(limit, _)| limit))
            .with_least_bond(cheques.map(|(_, bond)| bond));
        let vouchers = self.reserver.check_takes_vouchers(served.state()).is_ok();
        let mut demand = terms.payment_required(&url, vouchers, &problem.detail);
        let functions = served.backend().ok()?.last_check().and_then(Result::ok);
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

    /// Waits for the calls under way, and takes no more.
    pub(crate) async fn drain(&self) {
        if let Ok(all) = self.slots.acquire_many(self.state.config.concurrency.get()).await {
            all.forget();
        }
    }

    fn genesis(&self) -> Hash {
        self.state.registry.chain().genesis()
    }

    fn end(&self, call: &Call, reply: Reply, payment: PaymentUse) -> Reply {
        record(&self.state, call, &reply, payment);
        reply
    }

    /// Finds out whether a payment has bought this call already.
    async fn present(&self, call: &mut Call, proof: Proof) -> Result<Presented, Problem> {
        let payment = PaymentId::of(&proof)
            .ok_or_else(|| Problem::new(Code::InvalidPayment, "no payment has that number"))?;
        let request = request_hash(call);

        // Repeats wait here for the first, and then find its answer.
        let _lock = match self.payments.try_lock(payment) {
            Some(lock) => lock,
            None => {
                let _waiting = self.waiting.try_acquire().map_err(|_| busy())?;
                self.payments.lock(payment).await
            }
        };
        // Whatever has changed since a charge, the answer that it bought is still owed.
        if let Some(spent) = self.state.ledger.recall(payment).await? {
            return stored_answer(&spent, request, call).map(Presented::Spent);
        }
        Ok(Presented::Unspent(Box::new(Purchase { proof, payment, request, _lock })))
    }

    /// Serves a call to its end, even if this future is dropped.
    async fn run(self: Arc<Self>, mut call: Call, purchase: Option<Box<Purchase>>) -> Reply {
        let running = tokio::spawn(async move {
            let (reply, payment) = match &purchase {
                Some(purchase) => (self.spend(&mut call, purchase).await, PaymentUse::Presented),
                None => (
                    self.attempt(&mut call, None).await.unwrap_or_else(Reply::from),
                    PaymentUse::None,
                ),
            };
            self.end(&call, reply, payment)
        });
        running.await.unwrap_or_else(|_| gateway_failed().into())
    }

    /// Serves a call whose payment is unspent, and says what became of that.
    async fn spend(&self, call: &mut Call, purchase: &Purchase) -> Reply {
        let (mut heads, deadline) = (self.state.chain.heads(), Instant::now() + FINALITY_GRACE);
        let problem = loop {
            let problem = match self.attempt(call, Some(purchase)).await {
                Ok(reply) => return reply,
                Err(problem) => problem,
            };
            if problem.code != Code::PaymentUnknown {
                break problem;
            }
            let Ok(_waiting) = self.waiting.try_acquire() else { break problem };
            if Instant::now() >= deadline || timeout_at(deadline, heads.changed()).await.is_err() {
                break problem;
            }
        };
        let settlement = Some(Settlement::unspent(self.genesis(), problem.code));
        Reply { outcome: Err(problem), settlement }
    }

    /// Admits, reserves, forwards and charges. An error means that nothing was charged.
    async fn attempt(
        &self,
        call: &mut Call,
        purchase: Option<&Purchase>,
    ) -> Result<Reply, Problem> {
        let _slot = self.slots.try_acquire().map_err(|_| busy())?;
        let admitted = admit(&self.state, call, purchase.map(|it| &it.proof)).await?;
        let (tool, price) = (admitted.served.state(), admitted.price);
        if price.is_zero() {
            let _slot = admitted.backend.slots.try_acquire().map_err(|_| busy())?;
            let (output, _) = forward(&admitted, CallOrigin::unpaid(), call).await?;
            admitted.served.free_calls.fetch_add(1, Ordering::Relaxed);
            let settlement = purchase.map(|_| Settlement::unspent(self.genesis(), Code::Other));
            return Ok(Reply { outcome: Ok(output), settlement });
        }
        check_storage(&self.state)?;
        let Some(Purchase { proof, payment, request, .. }) = purchase else {
            let mut detail = format!("a call costs {}", self.state.registry.money(price));
            if price < tool.price {
                detail += &format!(" by voucher, or {} paid directly", tool.price.tokens());
            }
            return Err(Problem::new(Code::PaymentRequired, detail));
        };

        let _slot = admitted.backend.slots.try_acquire().map_err(|_| busy())?;
        let (mut reservation, mut settlement) = self.reserver.reserve(tool, price, proof).await?;
        call.payer = settlement.payer;
        let paid = |payer| CallOrigin::paid(payer, payment.purchase(*request));
        let origin = call.payer.map_or_else(CallOrigin::unpaid, paid);
        let buyer = (call.payer.unwrap_or(Address::ZERO), call.tool);
        self.failures.admit(buyer, Instant::now())?;
        let forwarded = forward(&admitted, origin, call).await;
        let failed = |problem: &Problem| self.failures.failed(buyer, problem.code, Instant::now());
        let (output, charge) = forwarded.inspect_err(failed)?;
        if let Some(charge) = charge {
            settlement.amount = Some(reservation.lower_to(charge));
        }
        let answer = Answer { output, settlement, exact: true };
        let stored = serde_json::to_string(&answer).expect("it is JSON");
        reservation.make_room(stored.len()).inspect_err(failed)?;
        if answer.settlement.amount.is_some_and(|amount| !amount.is_zero()) {
            self.failures.charged(buyer);
        }
        Ok(match reservation.charge(*payment, *request, stored).await {
            Ok(()) => answer.into(),
            // A write that failed can still reach the disk, so this promises nothing.
            Err(error) => Problem::from(error).into(),
        })
    }
}

/// Gives the result and, if the tool is metered, the charge that its upstream asks for.
async fn forward(
    admitted: &Admitted,
    origin: CallOrigin,
    call: &mut Call,
) -> Result<(Output, Option<Amount>), Problem> {
    let (Admitted { served, backend, functions, caller, .. }, arguments) =
        (admitted, std::mem::take(&mut call.arguments));
    let origin = origin.by(*caller);
    let mut output = backend.call(origin, &call.function, arguments, call.relay.take()).await?;
    backend.check_result(functions, &call.function, &output).await?;
    // The buyer reads the receipt, which the upstream's wish must not contradict.
    let charge = output.take_charge().and_then(|asked| served.metered(asked));
    Ok((output, charge))
}

/// What a spent payment bought, if that was this call.
fn stored_answer(spent: &Spent, request: Hash, call: &mut Call) -> Result<Box<Answer>, Problem> {
    let (stored, refusal) = match spent.answer_to(request) {
        Ok(stored) => (stored, None),
        Err(refusal) => match rounded_hash(call).and_then(|hash| spent.answer_to(hash).ok()) {
            Some(stored) => (stored, Some(refusal)),
            None => return Err(refusal),
        },
    };
    let no_room = |Exhausted| Problem::new(Code::Busy, Exhausted::REASON);
    call.memory.grow(json_memory(stored.as_bytes())).map_err(no_room)?;
    let answer: Box<Answer> = serde_json::from_str(&stored).map_err(Error::ledger)?;
    // A rounded hash finds only an answer that was stored under one.
    refusal.filter(|_| answer.exact).map_or(Ok(answer), Err)
}

fn busy() -> Problem {
    Problem::new(Code::Busy, "too many calls are under way: try again in a moment")
}

fn gateway_failed() -> Problem {
    Problem::new(Code::GatewayFailed, "the gateway failed: try again with the same payment")
}
