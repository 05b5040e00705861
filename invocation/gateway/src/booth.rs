//! A call from end to end, whichever way it came: admit, reserve, forward, settle.

mod admit;
mod reserve;
mod turns;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::Semaphore;
use toolbooth_client::{Registry, Signer};
use toolbooth_protocol::{Hash, ToolId, ToolState};
use toolbooth_transport::{
    Code, Output, Problem, Relay, tool_url,
    x402::{Proof, Settlement, Terms},
};

use self::{admit::Admitted, turns::Turns};
use crate::{
    Config, Error, Folder,
    catalogue::Catalogue,
    chain::ChainView,
    ledger::{Ledger, Ticket},
};

/// Direct payments that are looked up on the node at once.
const LOOKUPS: usize = 8;

/// Everything that a running gateway's parts share.
pub(crate) struct Booth {
    pub(crate) registry: Registry,
    pub(crate) config: Config,
    pub(crate) operator: Signer,
    pub(crate) catalogue: Catalogue,
    pub(crate) chain: ChainView,
    pub(crate) ledger: Ledger,
    /// While it is set no voucher is taken, so that what may be lost stops growing.
    pub(crate) claims_fail: AtomicBool,
    folder: Folder,
    turns: Turns<Ticket>,
    slots: Arc<Semaphore>,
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
        ledger: Ledger,
        config: Config,
    ) -> Result<Self, Error> {
        Ok(Self {
            operator: folder.operator()?,
            catalogue: Catalogue::new(
                registry.clone(),
                folder.clone(),
                ledger.clone(),
                config.clone(),
            ),
            chain: ChainView::new(registry.clone(), folder.clone()),
            claims_fail: AtomicBool::new(false),
            turns: Turns::default(),
            slots: Arc::new(Semaphore::new(config.concurrency.get() as usize)),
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
        let Ok(slot) = self.slots.clone().try_acquire_owned() else { return busy().into() };
        let booth = self.clone();
        let task = tokio::spawn(async move {
            let _slot = slot;
            booth.serve(call).await.unwrap_or_else(Reply::from)
        });
        task.await.unwrap_or_else(|_| gateway_failed().into())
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
        Some(terms.required(&url, self.can_claim(offer.state()), &problem.detail))
    }

    /// Waits for the calls under way, and takes no more.
    pub(crate) async fn drain(&self) {
        if let Ok(all) = self.slots.acquire_many(self.config.concurrency.get()).await {
            all.forget();
        }
    }

    /// Whether the chain takes this gateway's heartbeats and claims for the tool.
    pub(crate) fn operates(&self, tool: &ToolState) -> bool {
        let operator = self.operator.address();
        tool.operator == Some(operator) || tool.owner == operator
    }

    fn can_claim(&self, tool: &ToolState) -> bool {
        self.registry.has_channels()
            && self.operates(tool)
            && !self.claims_fail.load(Ordering::Relaxed)
    }

    fn genesis(&self) -> Hash {
        self.registry.chain().genesis()
    }

    async fn serve(&self, mut call: Call) -> Result<Reply, Problem> {
        let Some(payment) = call.payment.take() else {
            let admitted = self.admit(&mut call, None).await?;
            return Ok(Reply { outcome: self.give(admitted, call).await, settlement: None });
        };
        let proof = Proof::from_payment(&payment, self.genesis())?;
        let ticket = Ticket::of(&proof)
            .ok_or_else(|| Problem::new(Code::InvalidPayment, "no payment has that number"))?;
        let request = request_hash(&call)?;

        // Repeats wait here for the first, and then find its answer.
        let _turn = self.turns.take(ticket).await;
        let unsold = match self.admit(&mut call, Some(&proof)).await {
            Ok(free) if free.price().is_zero() => Ok((free, call)),
            Ok(admitted) => match self.sell(admitted, call, &proof, (ticket, request)).await {
                Ok(answer) => return Ok(answer.into()),
                Err(problem) => Err(problem),
            },
            Err(problem) => Err(problem),
        };

        // Whatever has changed since a charge, the answer that it bought is still owed.
        if let Some(spent) = self.ledger.run(move |book| Box::pin(book.recall(ticket))).await? {
            let detail =
                "this payment has bought another request, or an answer that is no longer kept";
            let answer =
                spent.answer_to(request).ok_or(Problem::new(Code::PaymentSpent, detail))?;
            return Ok(serde_json::from_str::<Answer>(&answer).map_err(Error::ledger)?.into());
        }
        let outcome = match unsold {
            Ok((free, call)) => self.give(free, call).await,
            Err(problem) => Err(problem),
        };
        let reason = outcome.as_ref().err().map_or(Code::Other, |problem| problem.code);
        Ok(Reply { outcome, settlement: Some(Settlement::unspent(self.genesis(), reason)) })
    }

    /// Makes a call that has no payment to take.
    async fn give(&self, admitted: Admitted, call: Call) -> Result<Output, Problem> {
        let price = admitted.price();
        if !price.is_zero() {
            let detail = format!("a call costs {} tokens", price.tokens());
            return Err(Problem::new(Code::PaymentRequired, detail));
        }
        let _slot = admitted.backend.slots.try_acquire().map_err(|_| busy())?;
        let output = admitted.backend.call(&call.function, call.arguments, call.relay).await?;
        admitted.offer.free_calls.fetch_add(1, Ordering::Relaxed);
        Ok(output)
    }

    /// Reserves the payment, makes the call, and charges only for a success.
    async fn sell(
        &self,
        admitted: Admitted,
        call: Call,
        proof: &Proof,
        purchase: (Ticket, Hash),
    ) -> Result<Answer, Problem> {
        let _slot = admitted.backend.slots.try_acquire().map_err(|_| busy())?;
        let (reservation, settlement) =
            self.reserve(admitted.offer.state(), proof, purchase).await?;

        let output = admitted.backend.call(&call.function, call.arguments, call.relay).await;
        let answer = output.map(|output| Answer { output, settlement });
        let stored = answer.as_ref().ok().map(|it| serde_json::to_string(it).expect("it is JSON"));
        self.ledger.run(move |book| Box::pin(book.settle(reservation, stored))).await?;
        answer
    }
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
