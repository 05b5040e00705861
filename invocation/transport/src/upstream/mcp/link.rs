//! Joins rmcp to a wire that carries plain JSON.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use rmcp::{
    ErrorData, RoleClient,
    model::{
        ClientJsonRpcMessage, ClientRequest, CustomRequest, CustomResult, ErrorCode, GetExtensions,
        JsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerRequest, ServerResult,
    },
    transport::Transport,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::inbox::{Inbox, Incoming};
use crate::{
    error::Error,
    upstream::{relay::Relay, task::HttpSession},
};

/// One way to carry messages. What comes back goes to the connection's [`Inbox`].
pub(super) trait Wire: Send + Sync {
    /// Sends `message` once.
    fn send(
        &self,
        message: Value,
        pending_request: PendingRequest,
    ) -> BoxFuture<'_, Result<(), Error>>;

    /// Whether the server may have dropped its session, with nothing to show for it.
    fn can_expire(&self) -> bool {
        false
    }

    /// Its session, if another process could take that up.
    fn http_session(&self) -> Option<HttpSession> {
        None
    }

    /// Makes closing leave that session to the server.
    fn keep_session(&self) {}

    /// Lets the server end by itself.
    fn finish(&self) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }

    /// Ends the session or the process, without waiting.
    fn close(&self) {}
}

/// Who a request is for. It travels through rmcp as an extension.
#[derive(Clone, Default)]
pub(super) struct PendingRequest {
    pub(super) relay: Option<Relay>,
    pub(super) progress_token: Option<u64>,
    /// Cancelled when nobody waits for the reply any more.
    pub(super) abandoned: CancellationToken,
}

pub(super) struct Link {
    pub(super) wire: Arc<dyn Wire>,
    pub(super) inbox: Arc<Inbox>,
    pub(super) messages: mpsc::Receiver<Incoming>,
    /// Only the results of the handshake are given rmcp's types, which drop unknown keys.
    pub(super) shaking_hands: bool,
}

impl Transport<RoleClient> for Link {
    type Error = Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Error>> + Send + 'static {
        let mut pending_request = None;
        if let JsonRpcMessage::Request(request) = &mut message {
            self.shaking_hands = !matches!(request.request, ClientRequest::CustomRequest(_));
            pending_request = request.request.extensions_mut().remove::<PendingRequest>();
        }
        let wire = self.wire.clone();
        async move {
            let (mut message, pending_request) =
                (json!(message), pending_request.unwrap_or_default());
            // rmcp asks for progress on every request.
            if let Some(Value::Object(meta)) = message.pointer_mut("/params/_meta") {
                meta.remove("progressToken");
                meta.extend(
                    pending_request.progress_token.map(|t| ("progressToken".into(), t.into())),
                );
            }
            wire.send(message, pending_request).await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let (message, caller) = tokio::select! {
                biased;
                incoming = self.messages.recv() => incoming?,
                () = self.inbox.ended.cancelled() => return None,
            };
            if let Some(message) = self.typed(message, caller) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Error> {
        self.inbox.ended.cancel();
        Ok(())
    }
}

impl Link {
    fn typed(&self, mut message: Value, caller: Option<Relay>) -> Option<ServerJsonRpcMessage> {
        let id: Option<RequestId> = serde_json::from_value(message["id"].take()).ok();
        if let Value::String(method) = message["method"].take() {
            let mut request = CustomRequest::new(method, Some(message["params"].take()));
            request.extensions.insert(caller);
            return Some(JsonRpcMessage::request(ServerRequest::CustomRequest(request), id?));
        }
        if let error @ Value::Object(_) = &message["error"] {
            let code = error["code"].as_i64().and_then(|code| code.try_into().ok());
            let code = code.map_or(ErrorCode::INTERNAL_ERROR, ErrorCode);
            let text = self.inbox.scrubber.quote(error["message"].as_str().unwrap_or_default());
            let data = error.get("data").filter(|_| self.shaking_hands).cloned();
            return Some(JsonRpcMessage::error(ErrorData::new(code, text, data), id));
        }
        let result = message["result"].take();
        let typed = self.shaking_hands.then(|| serde_json::from_value(result.clone()).ok());
        let result = typed.flatten().unwrap_or(ServerResult::CustomResult(CustomResult(result)));
        Some(JsonRpcMessage::response(result, id?))
    }
}
