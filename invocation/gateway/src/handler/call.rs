//! A call and its reply, the same over HTTP and MCP.

use std::time::Instant;

use secrecy::SecretString;
use serde_json::{Map, Value};
use toolbooth_http::Lease;
use toolbooth_protocol::{Address, ToolId};
use toolbooth_transport::{Output, Problem, Relay, x402::Settlement};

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
    pub(super) credentials: Credentials,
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
}

impl Call {
    pub(crate) fn new(
        tool: ToolId,
        function: String,
        arguments: Map<String, Value>,
        credentials: Credentials,
        payment: Option<Value>,
        memory: Lease,
    ) -> Self {
        let (relay, started, payer) = (None, Instant::now(), None);
        Self {
            tool,
            function,
            arguments,
            credentials,
            payment,
            relay,
            may_be_probe: false,
            started,
            payer,
            memory,
        }
    }
}

pub(crate) struct Reply {
    pub(crate) outcome: Result<Output, Problem>,
    /// What became of the payment, if that is known for certain.
    pub(crate) settlement: Option<Settlement>,
}

impl From<Problem> for Reply {
    fn from(problem: Problem) -> Self {
        Self { outcome: Err(problem), settlement: None }
    }
}
