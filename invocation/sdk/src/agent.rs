//! Calling the registry's tools, and paying for them.
//!
//! A call goes through `permit`, then to `endpoint` if the tool is free and has no gateway, and
//! otherwise to `buy`, which picks between `vouchers` and `direct`.

mod buy;
mod channels;
mod closing;
mod direct;
mod endpoint;
mod gateway;
mod options;
mod permit;
mod reports;
mod request_id;
mod tools;
mod vouchers;

use std::{collections::HashMap, fmt, sync::Arc, time::Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value};
use toolbooth_client::{Chain, Registry, Signer};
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
    tools::{Known, Slot},
};
use crate::{
    error::{Error, Result},
    policy::{Budget, Policy},
    wallet::{Purpose, Receipt, State, Wallet},
};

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
}

/// One call, of a tool as it was last read.
#[derive(Clone, Copy)]
struct Call<'a> {
    slot: &'a Slot,
    tool: &'a Known,
    function: &'a str,
    arguments: &'a Map<String, Value>,
    options: &'a CallOptions,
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
        let (slot, started) = (&self.slot(tool), Instant::now());
        let known = self.recall(slot).await?;
        let call = Call { slot, tool: &known, function, arguments, options };
        match self.attempt(call).await {
            Err(error) if may_be_stale(&error) => match self.read_since(slot, started).await? {
                fresh if fresh.differs_from(&known) => {
                    self.attempt(Call { tool: &fresh, ..call }).await
                }
                _ => Err(error),
            },
            result => result,
        }
    }

    async fn attempt(&self, call: Call<'_>) -> Result<Answer> {
        let policy = self.permit(call).await?;
        let output = match &call.tool.record.gateway {
            None => self.call_endpoint(call, &policy).await?,
            Some(gateway) => {
                let request = Request::new(self, call, gateway, self.reach(&policy))?;
                if call.tool.record.is_paid() {
                    let answer = self.buy(call, &request).await;
                    self.tidy_in_background();
                    return answer;
                }
                request.send_free().await?
            }
        };
        Ok(Answer { output, receipt: None })
    }

    fn policy_in(&self, state: &State) -> Policy {
        let own = self.0.options.policy.as_ref();
        own.map_or_else(|| state.policy.clone(), |own| own.within(&state.policy))
    }

    fn budget<'a>(&self, state: &'a State) -> Budget<'a> {
        state.budget(self.policy_in(state))
    }

    fn fee(&self, state: &State) -> Amount {
        state.fee(self.registry().chain().genesis())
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
    use toolbooth_client::Error::Refused;
    match error {
        Error::Gateway { code, .. } => matches!(code, Code::StaleRevision | Code::PaymentRequired),
        Error::Chain(Refused(refusal)) => *refusal != ToolError::Overflow,
        _ => matches!(
            error,
            Error::WrongTerms(_)
                | Error::WrongRevision { .. }
                | Error::UnknownFunction { .. }
                | Error::NoGateway(_)
                | Error::PriceTooHigh { .. }
        ),
    }
}
