//! A call from end to end, whichever way it came: admit, reserve, forward, settle.

mod admit;
mod keyed_mutex;
mod reserve;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use toolbooth_client::Registry;
use toolbooth_protocol::{Hash, ToolId, ToolState};
use toolbooth_transport::{
    Code, Output, Problem, Relay, tool_url,
    x402::{Proof, Settlement, Terms},
};

use self::{admit::Admitted, keyed_mutex::KeyedMutex};
use crate::{
    catalogue::Catalogue,
    chain::ChainView,
    config::Config,
    error::Error,
    folder::Folder,
    health,
    ledger::{Ledger, PaymentId},
    operator::Operator,
};

/// Payments that are looked up on the node at once.
const LOOKUPS: usize = 8;
/// Requests that wait without a call slot, for an earlier use of their payment or for finality.
const WAITING: usize = 1024;
/// How long a payment that the gateway's node has not finalized is waited for. The payer's node may
/// be a block ahead, and some clients give up on a call after five seconds.
const FINALITY_GRACE: Duration = Duration::from_secs(3);

/// Everything that a running gateway's parts share.
pub(crate) struct Booth {
    pub(crate) registry: Registry,
    pub(crate) config: Config,
    pub(crate) folder: Folder,
    pub(crate) operator: Operator,
    pub(crate) catalogue: Catalogue,
    pub(crate) chain: ChainView,
    pub(crate) ledger: Arc<Ledger>,
    payments: KeyedMutex<PaymentId>,
    slots: Semaphore,
    waiting: Semaphore,
    lookups: Semaphore,
}

pub(crate) struct Call {
    pub(crate) tool: ToolId,
    pub(crate) function: String,
    pub(crate) arguments: Map<String, Value>,
    pub(crate) api_key: Option<SecretString>,
    /// The x402 payment, as it came.
    pub(crate) payment: Option<Value>,
    pub(crate) relay: Option<Relay>,
}

pub(crate) struct Reply {
    pub(crate) outcome: Result<Output, Problem>,
    /// What became of the payment, if that is known for certain.
    pub(crate) settlement: Option<Settlement>,
}

/// A payment, and the request that it is presented for.
struct Purchase {
    proof: Proof,
    payment: PaymentId,
    request: Hash,
}

/// What a charge bought, as the ledger keeps it.
#[derive(Serialize, Deserialize)]
struct Answer {
    output: Output,
    settlement: Settlement,
}

impl From<Problem> for Reply {
    fn from(problem: Problem) -> Self {
        Self { outcome: Err(problem), settlement: None }
    }
}

impl From<Answer> for Reply {
    fn from(Answer { output, settlement }: Answer) -> Self {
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

impl Booth {
    pub(crate) fn new(
        registry: Registry,
        folder: Folder,
        ledger: Arc<Ledger>,
        config: Config,
    ) -> Result<Self, Error> {
        Ok(Self {
            operator: Operator::new(folder.operator()?),
            catalogue: Catalogue::new(
                registry.clone(),
                folder.clone(),
                ledger.clone(),
                config.clone(),
            ),
            chain: ChainView::new(registry.clone(), folder.clone()),
            payments: KeyedMutex::default(),
            slots: Semaphore::new(config.concurrency.get() as usize),
            waiting: Semaphore::new(WAITING),
            lookups: Semaphore::new(LOOKUPS),
            registry,
            config,
            ledger,
            folder,
        })
    }

    /// Serves a call. It runs to its end even if the caller goes away, so that a retry finds the
    /// answer.
    pub(crate) async fn call(self: &Arc<Self>, call: Call) -> Reply {
        self.clone().serve(call).await.unwrap_or_else(Reply::from)
    }

    /// The x402 demand that goes with `problem`, if it asks for payment. `path` is the resource's,
    /// after `/tools/{id}/`.
    pub(crate) async fn demand(
        &self,
        tool: ToolId,
        path: &str,
        problem: &Problem,
    ) -> Option<Value> {
        if problem.status != 402 {
            return None;
        }
        let offer = self.offer(tool, &*self.folder.settings().ok()?).await.ok()?;
        let gateway = offer.backend().ok()?.record.gateway.as_deref().unwrap_or_default();
        let url = format!("{}/{path}", tool_url(gateway, tool));

        let ToolState { revision, price, .. } = *offer.state();
        let terms = Terms::new(self.genesis(), self.registry.address(), tool, revision, price);
        Some(terms.required(
            &url,
            self.check_takes_vouchers(offer.state()).is_ok(),
            &problem.detail,
        ))
    }

    /// Waits for the calls under way, and takes no more.
    pub(crate) async fn drain(&self) {
        if let Ok(all) = self.slots.acquire_many(self.config.concurrency.get()).await {
            all.forget();
        }
    }

    fn genesis(&self) -> Hash {
        self.registry.chain().genesis()
    }

    async fn serve(self: Arc<Self>, mut call: Call) -> Result<Reply, Problem> {
        let Some(payment) = call.payment.take() else {
            return detached(async move { self.attempt(&mut call, None).await }).await;
        };
        let proof = Proof::from_payment(&payment, self.genesis())?;
        let payment = PaymentId::of(&proof)
            .ok_or_else(|| Problem::new(Code::InvalidPayment, "no payment has that number"))?;
        let purchase = Purchase { proof, payment, request: request_hash(&call)? };

        // Repeats wait here for the first, and then find its answer.
        let lock = match self.payments.try_lock(payment) {
            Some(lock) => lock,
            None => {
                let _waiting = self.waiting.try_acquire().map_err(|_| busy())?;
                self.payments.lock(payment).await
            }
        };
        // Whatever has changed since a charge, the answer that it bought is still owed.
        if let Some(spent) = self.ledger.recall(payment).await? {
            let answer = spent.answer_to(purchase.request)?;
            return Ok(serde_json::from_str::<Answer>(&answer).map_err(Error::ledger)?.into());
        }
        detached(async move {
            let _lock = lock;
            Ok(self.spend(call, &purchase).await)
        })
        .await
    }

    /// Serves a call whose payment is unspent, and says what became of that.
    async fn spend(&self, mut call: Call, purchase: &Purchase) -> Reply {
        let (mut heads, deadline) = (self.chain.heads(), Instant::now() + FINALITY_GRACE);
        let problem = loop {
            let problem = match self.attempt(&mut call, Some(purchase)).await {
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
        let admitted = self.admit(call, purchase.map(|it| &it.proof)).await?;
        let price = admitted.price();
        if price.is_zero() {
            let _slot = admitted.backend.slots.try_acquire().map_err(|_| busy())?;
            let output = forward(&admitted, call).await?;
            admitted.offer.free_calls.fetch_add(1, Ordering::Relaxed);
            let settlement = purchase.map(|_| Settlement::unspent(self.genesis(), Code::Other));
            return Ok(Reply { outcome: Ok(output), settlement });
        }
        health::check_storage(&self.ledger, &self.config)?;
        let Some(Purchase { proof, payment, request }) = purchase else {
            let detail = format!("a call costs {} tokens", price.tokens());
            return Err(Problem::new(Code::PaymentRequired, detail));
        };

        let _slot = admitted.backend.slots.try_acquire().map_err(|_| busy())?;
        let (reservation, settlement) = self.reserve(admitted.offer.state(), proof).await?;
        let answer = Answer { output: forward(&admitted, call).await?, settlement };
        let stored = serde_json::to_string(&answer).expect("it is JSON");
        Ok(match reservation.charge(*payment, *request, stored).await {
            Ok(()) => answer.into(),
            // A write that failed can still reach the disk, so this promises nothing.
            Err(error) => Problem::from(error).into(),
        })
    }
}

async fn forward(admitted: &Admitted, call: &mut Call) -> Result<Output, Problem> {
    let arguments = std::mem::take(&mut call.arguments);
    admitted.backend.call(&call.function, arguments, call.relay.take()).await
}

/// Runs `work` to its end, even if this future is dropped.
async fn detached(
    work: impl Future<Output = Result<Reply, Problem>> + Send + 'static,
) -> Result<Reply, Problem> {
    tokio::spawn(work).await.map_err(|_| gateway_failed())?
}

/// The same for any spelling of one request, over HTTP or MCP.
fn request_hash(call: &Call) -> Result<Hash, Problem> {
    let canonical = serde_json_canonicalizer::to_vec(&(call.tool, &call.function, &call.arguments));
    let out_of_range = |_| Problem::new(Code::InvalidArguments, "a number is out of range");
    canonical.map(Hash::keccak).map_err(out_of_range)
}

fn busy() -> Problem {
    Problem::new(Code::Busy, "too many calls are under way: try again in a moment")
}

fn gateway_failed() -> Problem {
    Problem::new(Code::GatewayFailed, "the gateway failed: try again with the same payment")
}
