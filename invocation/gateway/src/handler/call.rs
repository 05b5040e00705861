//! A call and its reply, the same over HTTP and MCP.

use std::time::Instant;

use secrecy::SecretString;
use serde_json::{Map, Value};
use toolbooth_protocol::{Address, ToolId};
use toolbooth_transport::{Output, Problem, Relay, x402::Settlement};

pub(crate) struct Call {
    pub(crate) tool: ToolId,
    pub(crate) function: String,
    pub(crate) arguments: Map<String, Value>,
    pub(crate) api_key: Option<SecretString>,
    /// The x402 payment, as it came.
    pub(crate) payment: Option<Value>,
    pub(crate) relay: Option<Relay>,
    /// Whether it may be a directory's, which sends nothing and expects to be told the price.
    pub(crate) may_be_probe: bool,
    pub(super) started: Instant,
    /// Known once its payment has been checked.
    pub(super) payer: Option<Address>,
}

impl Call {
    pub(crate) fn new(
        tool: ToolId,
        function: String,
        arguments: Map<String, Value>,
        api_key: Option<SecretString>,
        payment: Option<Value>,
    ) -> Self {
        let (relay, started, payer) = (None, Instant::now(), None);
        Self {
            tool,
            function,
            arguments,
            api_key,
            payment,
            relay,
            may_be_probe: false,
            started,
            payer,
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
