//! A call and its reply, the same over HTTP and MCP.

use secrecy::SecretString;
use serde_json::{Map, Value};
use toolbooth_protocol::ToolId;
use toolbooth_transport::{Output, Problem, Relay, x402::Settlement};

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

impl From<Problem> for Reply {
    fn from(problem: Problem) -> Self {
        Self { outcome: Err(problem), settlement: None }
    }
}
