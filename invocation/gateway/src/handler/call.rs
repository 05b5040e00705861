//! A call and its reply, the same over HTTP and MCP.

use std::time::Instant;

use secrecy::SecretString;
use serde_json::{Map, Value};
use tokio::sync::oneshot;
use toolbooth_http::Lease;
use toolbooth_protocol::{Address, Amount, ToolId};
use toolbooth_transport::{
    Code, Output, Problem, Relay,
    job::JobId,
    x402::{Settlement, SettlementExtra},
};

use crate::{error::Error, ledger::database_down, receipt::Unsigned, state::GatewayState};

/// The one resource that stands for all of a tool's functions.
pub(crate) const MCP_PATH: &str = "mcp";

/// What a request's headers say of who is calling.
#[derive(Default)]
pub(crate) struct Credentials {
    pub(crate) api_key: Option<SecretString>,
    /// The secret in `Toolbooth-Session`.
    pub(crate) session: Option<SecretString>,
    /// The id of its MCP session, which is as hard to guess.
    pub(crate) mcp_session: Option<SecretString>,
}

pub(crate) struct Call {
    pub(crate) tool: ToolId,
    pub(crate) function: String,
    pub(crate) arguments: Map<String, Value>,
    /// Its resource's, after `/tools/{id}/`.
    pub(crate) path: String,
    pub(crate) credentials: Credentials,
    /// The x402 payment, as it came.
    pub(crate) payment: Option<Value>,
    pub(crate) relay: Option<Relay>,
    /// Whether it may be a directory's, which sends nothing and expects to be told the price.
    pub(crate) may_be_probe: bool,
    pub(super) started: Instant,
    /// Known once its payment has been checked.
    pub(super) payer: Option<Address>,
    /// It goes with the call, which may outlive its request.
    pub(super) memory: Lease,
    /// Its request, until that has been told something.
    pub(super) waiting: Option<oneshot::Sender<Started>>,
}

impl Call {
    /// One with no credentials and no payment.
    pub(crate) fn new(
        tool: ToolId,
        function: String,
        arguments: Map<String, Value>,
        memory: Lease,
    ) -> Self {
        Self {
            tool,
            function,
            arguments,
            path: String::new(),
            credentials: Credentials::default(),
            payment: None,
            relay: None,
            may_be_probe: false,
            started: Instant::now(),
            payer: None,
            memory,
            waiting: None,
        }
    }

    /// Tells its request, unless that has been told already or has gone away.
    pub(super) fn tell(&mut self, started: Started) {
        if let Some(waiting) = self.waiting.take() {
            waiting.send(started).ok();
        }
    }
}

/// What a request learns of its call.
#[expect(clippy::large_enum_variant, reason = "nearly every call ends in a reply")]
pub(crate) enum Started {
    Ended(Reply),
    Job(JobId),
}

pub(crate) struct Reply {
    pub(crate) outcome: Result<Output, Problem>,
    /// What became of the payment, if that is known for certain.
    pub(super) settlement: Option<Settlement>,
    pub(super) receipt: Option<Box<Unsigned>>,
}

impl Reply {
    pub(super) fn new(outcome: Result<Output, Problem>, settlement: Option<Settlement>) -> Self {
        Self { outcome, settlement, receipt: None }
    }

    /// The same as its payer is told it, in a currency whose smallest unit is `unit`.
    pub(super) fn for_payer(self, commitment: Option<SettlementExtra>, unit: Amount) -> Self {
        Self { settlement: self.settlement.map(|it| it.with_extra(commitment, unit)), ..self }
    }

    /// Its outcome and its settlement, with a receipt for the outcome as it is now.
    pub(crate) fn signed(
        self,
        state: &GatewayState,
    ) -> (Result<Output, Problem>, Option<Settlement>) {
        let Self { outcome, mut settlement, receipt } = self;
        if let (Ok(answer), Some(settlement), Some(receipt)) = (&outcome, &mut settlement, receipt)
        {
            settlement.receipt = receipt.sign(state, answer, settlement);
        }
        (outcome, settlement)
    }
}

impl From<Problem> for Reply {
    fn from(problem: Problem) -> Self {
        Self::new(Err(problem), None)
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
            Error::DatabaseUnavailable(_) => database_down(),
            _ => gateway_failed(),
        }
    }
}

pub(super) fn gateway_failed() -> Problem {
    Problem::new(Code::GatewayFailed, "the gateway failed: try again with the same payment")
}
