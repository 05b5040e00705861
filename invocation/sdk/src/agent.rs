//! Calling the registry's tools, and paying for them.
//!
//! A call goes through `permit`, then to `endpoint` if the tool is free and has no gateway, and
//! otherwise to `buy`, which picks between `vouchers` and `direct`. The repeat of a paid call that
//! had no answer takes up that payment first.

mod backoff;
mod buy;
mod channels;
mod closing;
mod direct;
mod endpoint;
mod gateway;
mod options;
mod permit;
mod plan;
mod reports;
mod request_id;
mod tools;
mod vouchers;

use std::{collections::HashMap, fmt, sync::Arc, time::Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};
use toolbooth_client::{Action, Chain, Error as ChainError, Registry, Signer};
use toolbooth_protocol::{Address, Amount, ToolDefinition, ToolError, ToolId};
use toolbooth_transport::{Code, Output, Reach};

pub(crate) use self::request_id::request_hash;
pub use self::{
    direct::Prepaid,
    options::{CallOptions, Method, Options},
    reports::{Balance, ChannelReport, Quote},
};
use self::{
    gateway::{Clients, Request},
    permit::Approved,
    tools::{Known, Slot},
};
use crate::{
    error::{Error, Result},
    policy::{Budget, Cost, Outlay, Policy},
    wallet::{
        Wallet,
        receipt::{Purpose, Receipt},
        state::State,
    },
};

/// How often one call starts again because its tool has changed.
const RESTARTS: usize = 3;

/// A payer with a policy. Clones share one wallet, and any number of calls may run at once.
#[derive(Clone)]
pub struct Agent(Arc<Shared>);

struct Shared {
    registry: Registry,
    signer: Signer,
    /// The signer's address, which takes a hash to derive.
    payer: Address,
    options: Options,
    wallet: Wallet,
    clients: Clients,
    slots: Mutex<HashMap<ToolId, Arc<Slot>>>,
    tidied_at: Mutex<Option<Instant>>,
}

/// What a tool returned.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The result, which may be the tool's own `isError`.
    pub output: Output,
    /// What it cost. A free call has none, and nor has a failure.
    pub receipt: Option<Receipt>,
    /// A direct payment that the call did not use up. It is not refunded, and pays for the tool's
    /// next call.
    pub kept: Option<Amount>,
}

impl Answer {
    fn free(output: Output) -> Self {
        Self { output, receipt: None, kept: None }
    }

    /// A sentence about the payment that is [`kept`](Self::kept), if there is one.
    pub fn kept_notice(&self) -> Option<String> {
        self.kept.map(direct::kept_notice)
    }
}

/// One call, of a tool as it was last read.
#[derive(Clone, Copy)]
struct Call<'a> {
    slot: &'a Slot,
    tool: &'a Known,
    function: &'a str,
    arguments: &'a Map<String, Value>,
    options: &'a CallOptions,
    /// What the owner has said yes to, if they were asked.
    approved: &'a Mutex<Option<Approved>>,
}

impl Agent {
    /// An agent that pays from `signer`'s account.
    pub fn open(registry: Registry, signer: Signer, options: Options) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            wallet: Wallet::open(&options.data_dir)?,
            payer: signer.address(),
            registry,
            signer,
            options,
            clients: Clients::default(),
            slots: Mutex::default(),
            tidied_at: Mutex::default(),
        })))
    }

    /// As [`open`](Self::open), on the registry at `contract` behind a node's WebSocket URL.
    pub async fn connect(
        node: &str,
        contract: Address,
        signer: Signer,
        options: Options,
    ) -> Result<Self> {
        Self::open(Registry::open(&Chain::connect(node).await?, contract).await?, signer, options)
    }

    /// The registry that it believes.
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// Its data folder's policy, approvals and receipts.
    pub fn wallet(&self) -> &Wallet {
        &self.0.wallet
    }

    /// The policy in effect.
    pub fn policy(&self) -> Result<Policy> {
        self.wallet().read(|state| self.policy_in(state))
    }

    /// Reads a tool's whole record from the chain.
    pub async fn describe(&self, tool: ToolId) -> Result<Arc<ToolDefinition>> {
        Ok(self.read_tool(tool).await?.record.clone())
    }

    /// Calls `function` with `arguments`, an object or null, and pays if the policy allows.
    ///
    /// It commits at most one price. If it is cancelled or killed, the same call made again takes
    /// up the same payment.
    pub async fn call(&self, tool: ToolId, function: &str, arguments: Value) -> Result<Answer> {
        self.call_with(tool, function, arguments, &CallOptions::default()).await
    }

    /// As [`call`](Self::call), with limits, a key or an approver of its own.
    pub async fn call_with(
        &self,
        tool: ToolId,
        function: &str,
        arguments: Value,
        options: &CallOptions,
    ) -> Result<Answer> {
        let arguments = &match arguments {
            Value::Object(arguments) => arguments,
            Value::Null => Map::new(),
            _ => return Err(Error::InvalidArguments),
        };
        let (slot, approved) = (&self.slot(tool), &Mutex::default());
        let mut since = Instant::now();
        let (mut known, mut restarts) = (self.recall(slot).await?, 0..RESTARTS);
        loop {
            let call = Call { slot, tool: &known, function, arguments, options, approved };
            let error = match self.attempt(call).await {
                Err(error) if may_be_stale(&error) && restarts.next().is_some() => error,
                result => return result,
            };
            if shows_other_revision(&error) {
                self.await_revision(tool).await?;
                since = Instant::now();
            }
            let fresh = self.read_since(slot, since).await?;
            if !fresh.differs_from(&known) {
                return Err(error);
            }
            known = fresh;
        }
    }

    async fn attempt(&self, call: Call<'_>) -> Result<Answer> {
        let record = &call.tool.record;
        let Some(gateway) = &record.gateway else {
            let policy = self.permit(call).await?;
            return self.call_endpoint(call, &policy).await.map(Answer::free);
        };
        let request = Request::new(self, call, gateway, self.reach(&self.policy()?))?;
        if !record.is_paid() {
            self.permit(call).await?;
            return request.send_free().await.map(Answer::free);
        }
        if self.may_repeat(call)?
            && let Some(answer) = self.repeat(call, &request).await?
        {
            return Ok(answer);
        }
        self.permit(call).await?;
        let answer = self.buy(call, &request).await;
        self.tidy_in_background();
        answer
    }

    fn policy_in(&self, state: &State) -> Policy {
        let own = self.0.options.policy.as_ref();
        own.map_or_else(|| state.policy.clone(), |own| own.within(&state.policy))
    }

    fn budget<'a>(&self, state: &'a State) -> Budget<'a> {
        state.budget(self.policy_in(state))
    }

    /// Checks a transaction against the caps.
    fn allow_outlay(&self, state: &State, tool: ToolId, outlay: Outlay) -> Result<Cost> {
        let (cost, genesis) = (outlay.cost(tool), self.registry().chain().genesis());
        let allowed = self.budget(state).allow_outlay(cost, outlay.deposit);
        allowed.map(|()| cost).map_err(|error| state.name_deposits_elsewhere(genesis, error))
    }

    /// What the chain would charge for a transaction now. It fails as the transaction would.
    async fn estimate(&self, action: Action<'_>) -> Result<Outlay> {
        Ok(Outlay::of(self.registry().cost(&self.0.signer, action).await?))
    }

    /// A remote node can call itself a dev chain, so its word alone opens no private address.
    fn reach(&self, policy: &Policy) -> Reach {
        let chain = self.registry().chain();
        let allowed = policy.allow_private.unwrap_or(chain.is_dev() && chain.is_loopback());
        if allowed { Reach::Anywhere } else { Reach::Public }
    }

    fn purpose(&self, tool: ToolId) -> Purpose {
        let (genesis, contract) = (self.registry().chain().genesis(), self.registry().address());
        Purpose { genesis, contract, tool, payer: self.0.payer }
    }

    async fn spendable(&self) -> Result<Amount> {
        Ok(self.registry().chain().balance(self.0.signer.account()).await?.spendable)
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("signer", &self.0.signer).finish_non_exhaustive()
    }
}

/// Whether a newer record could cure `error`. The tool has not run, and nothing is spent.
fn may_be_stale(error: &Error) -> bool {
    match error {
        Error::Chain(ChainError::Refused(refusal)) => *refusal != ToolError::Overflow,
        Error::Chain(ChainError::InsufficientFunds { .. })
        | Error::ApprovalNeeded { .. }
        | Error::WrongRevision { .. }
        | Error::UnknownFunction { .. }
        | Error::NoGateway(_)
        | Error::NoBudget
        | Error::PriceTooHigh { .. }
        | Error::OverBudget { .. }
        | Error::DepositsElsewhere { .. } => true,
        _ => shows_other_revision(error),
    }
}

/// Whether the gateway or the contract may know of a revision that is not final here yet.
fn shows_other_revision(error: &Error) -> bool {
    matches!(
        error,
        Error::WrongTerms(_)
            | Error::Gateway { code: Code::StaleRevision | Code::PaymentRequired, .. }
            | Error::Chain(ChainError::Refused(ToolError::StaleRevision(_)))
    )
}
