//! What a running tool says to, and asks of, the MCP client that called it.

use rmcp::{ErrorData, model::ErrorCode};
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot};

/// Messages that may wait for a slow client. Later ones are dropped, and the tool runs on.
const BACKLOG: usize = 64;

/// The requests that are relayed, each with the client capability that it needs.
const REQUESTS: [(&str, &str); 2] =
    [("sampling/createMessage", "sampling"), ("elicitation/create", "elicitation")];

/// Carries one call's progress, logging, sampling and elicitation to its caller.
#[derive(Clone, Debug)]
pub struct Relay {
    messages: mpsc::Sender<Relayed>,
    capabilities: Map<String, Value>,
}

/// A message for the caller, with secrets removed. Each comes before the call's result.
#[derive(Debug)]
#[non_exhaustive]
pub enum Relayed {
    /// The parameters of `notifications/progress`, without the token.
    Progress(Map<String, Value>),
    /// The `statusMessage` of the task that the call has become.
    Status(String),
    /// The parameters of `notifications/message`.
    Log(Map<String, Value>),
    /// A request that the tool waits on.
    Request {
        /// `sampling/createMessage` or `elicitation/create`.
        method: String,
        /// Its parameters.
        params: Value,
        /// Takes the caller's result or error.
        answer: oneshot::Sender<Result<Value, ErrorData>>,
    },
}

impl Relay {
    /// A relay to a client with these MCP `capabilities`, and the messages to pass on to it.
    pub fn new(capabilities: &Value) -> (Self, mpsc::Receiver<Relayed>) {
        let offered = |(_, name): (_, &str)| Some((name.into(), capabilities.get(name)?.clone()));
        let capabilities = REQUESTS.into_iter().filter_map(offered).collect();
        let (messages, receiver) = mpsc::channel(BACKLOG);
        (Self { messages, capabilities }, receiver)
    }

    /// The caller's capabilities, as far as they are relayed.
    pub(crate) fn capabilities(&self) -> &Map<String, Value> {
        &self.capabilities
    }

    pub(crate) fn tell(&self, message: Relayed) {
        let _ = self.messages.try_send(message);
    }
}

/// Puts a tool's request to the caller, if there is one that takes it.
pub(crate) async fn ask(
    relay: Option<&Relay>,
    method: &str,
    params: Value,
) -> Result<Value, ErrorData> {
    let refusal = || {
        ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "the caller cannot answer this request", None)
    };
    let (_, needed) = REQUESTS.iter().find(|(known, _)| *known == method).ok_or_else(refusal)?;
    let relay = relay.filter(|relay| relay.capabilities.contains_key(*needed));
    let (answer, answered) = oneshot::channel();
    relay.ok_or_else(refusal)?.tell(Relayed::Request { method: method.into(), params, answer });
    answered.await.map_err(|_| refusal())?
}
