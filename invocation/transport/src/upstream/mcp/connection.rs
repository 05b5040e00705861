//! One session with an MCP server.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use rmcp::{
    ErrorData, RoleClient, Service, ServiceError,
    model::{
        CancelledNotificationParam, ClientConfig, ClientRequest, ClientResult, CustomRequest,
        CustomResult, Implementation, ProtocolVersion, RequestId, ServerNotification,
        ServerPeerInfo, ServerRequest, ServerResult, TASKS_EXTENSION_ID,
    },
    service::{
        ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
        PeerRequestOptions, RequestContext, RunningService,
    },
    transport::DynamicTransportError,
};
use serde_json::{Map, Value, json};
use tokio::{runtime::Handle, sync::mpsc, time::timeout};

use super::{
    inbox::{Inbox, Incoming},
    link::{Link, PendingRequest, Wire},
};
use crate::{
    error::Error,
    upstream::{
        relay::{self, Relay},
        task::HttpSession,
    },
};

/// A session that has been silent for longer is tried before a call, which is never sent twice.
const IDLE_MILLIS: u64 = 5000;
/// The wait for a server to end by itself.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    service: RunningService<RoleClient, Client>,
    line: Line,
    opened: Instant,
    /// Until when it needs no trying, in milliseconds after `opened`.
    trusted_until: AtomicU64,
    next_token: AtomicU64,
}

/// Closes the wire when it is dropped, in the middle of a handshake too.
struct Line {
    wire: Arc<dyn Wire>,
    inbox: Arc<Inbox>,
}

impl Drop for Line {
    fn drop(&mut self) {
        self.inbox.ended.cancel();
        self.wire.close();
    }
}

impl Connection {
    pub(super) async fn open(
        wire: Arc<dyn Wire>,
        inbox: Arc<Inbox>,
        messages: mpsc::Receiver<Incoming>,
        legacy: bool,
    ) -> Result<Self, Error> {
        let line = Line { wire: wire.clone(), inbox: inbox.clone() };
        let lifecycle = match legacy {
            true => ClientLifecycleMode::Initialize,
            false => ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                legacy_version: None,
            },
        };
        let client = Client::new(inbox.owner.as_ref());
        let link = Link { wire, inbox, messages, shaking_hands: true };
        let service = client.serve_with_lifecycle(link, lifecycle).await;
        let service = service.map_err(|error| handshake_failure(error, &line.inbox))?;
        let (trusted_until, next_token) = Default::default();
        let connection = Self { service, line, opened: Instant::now(), trusted_until, next_token };
        connection.trust();
        Ok(connection)
    }

    pub(super) fn server(&self) -> Option<Arc<ServerPeerInfo>> {
        self.service.peer_info()
    }

    pub(super) fn is_modern(&self) -> bool {
        self.server().is_some_and(|server| !server.protocol_version.has_initialize())
    }

    pub(super) fn has_ended(&self) -> bool {
        self.line.inbox.ended.is_cancelled()
    }

    pub(super) fn http_session(&self) -> Option<HttpSession> {
        self.line.wire.http_session()
    }

    pub(super) fn keep_session(&self) {
        self.line.wire.keep_session();
    }

    /// Whether a call may be sent. If in doubt, it waits up to `patience` for any answer.
    pub(super) async fn is_usable(&self, patience: Duration) -> bool {
        if self.has_ended() {
            return false;
        }
        if self.age() < self.trusted_until.load(Relaxed) {
            return true;
        }
        let method = if self.is_modern() { "server/discover" } else { "ping" };
        let answer = timeout(patience, self.request(method, json!({}), None)).await;
        matches!(answer, Ok(Ok(_) | Err(Error::Refused { .. })))
    }

    fn age(&self) -> u64 {
        self.opened.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
    }

    fn trust(&self) {
        let span = if self.line.wire.can_expire() { IDLE_MILLIS } else { u64::MAX };
        self.trusted_until.store(self.age().saturating_add(span), Relaxed);
    }

    /// Sends one request, once. Dropping the future cancels it.
    pub(super) async fn request(
        &self,
        method: &str,
        mut params: Value,
        relay: Option<&Relay>,
    ) -> Result<Map<String, Value>, Error> {
        let (mut pending, mut options) =
            (Pending::new(self, relay), PeerRequestOptions::no_options());
        // rmcp writes `_meta` itself.
        if let Some(Value::Object(own)) = params.as_object_mut().and_then(|it| it.remove("_meta")) {
            let meta = options.meta.get_or_insert_default();
            own.into_iter().for_each(|(key, value)| drop(meta.insert(key, value)));
        }
        let mut request = CustomRequest::new(method, Some(params));
        request.extensions.insert(pending.pending_request.clone());
        if let Some(relay) = relay.filter(|_| self.is_modern()) {
            let meta = options.meta.get_or_insert_default();
            let capabilities = capabilities(Some(relay));
            meta.insert("io.modelcontextprotocol/clientCapabilities".into(), capabilities);
            meta.insert("io.modelcontextprotocol/logLevel".into(), "debug".into());
        }

        let request = ClientRequest::CustomRequest(request);
        let handle = self.service.send_request_with_option(request, options).await;
        let handle = handle.map_err(|_| self.line.inbox.cause())?;
        pending.unanswered = Some(handle.id.clone());
        let reply = match handle.await_response().await {
            Ok(ServerResult::CustomResult(CustomResult(Value::Object(result)))) => Ok(result),
            Ok(_) => Err(Error::Malformed("its result is no object")),
            Err(ServiceError::McpError(error)) => Err(refusal(error)),
            Err(ServiceError::TransportSend(error)) => return Err(ours(error)),
            Err(_) => return Err(self.line.inbox.cause()),
        };
        pending.unanswered = None;
        self.trust();
        reply
    }

    /// Ends it now, and fails the calls that are under way.
    pub(super) fn close(&self) {
        self.line.inbox.ended.cancel();
        self.line.wire.close();
    }

    /// Gives the server a moment to end by itself, before dropping this ends it.
    pub(super) async fn finish(&self) {
        let _ = timeout(GRACE, self.line.wire.finish()).await;
    }
}

/// Tidies up after a request, however it ends.
struct Pending<'a> {
    connection: &'a Connection,
    pending_request: PendingRequest,
    unanswered: Option<RequestId>,
}

impl<'a> Pending<'a> {
    fn new(connection: &'a Connection, relay: Option<&Relay>) -> Self {
        let mut pending_request =
            PendingRequest { relay: relay.cloned(), ..PendingRequest::default() };
        if let Some(relay) = relay {
            // From 1, since JavaScript servers take 0 for no token.
            let token = connection.next_token.fetch_add(1, Relaxed) + 1;
            connection.line.inbox.followers().insert(token, relay.clone());
            pending_request.progress_token = Some(token);
        }
        Self { connection, pending_request, unanswered: None }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(token) = self.pending_request.progress_token {
            self.connection.line.inbox.followers().remove(&token);
        }
        let Some(id) = self.unanswered.take() else { return };
        self.pending_request.abandoned.cancel();
        self.connection.trusted_until.store(0, Relaxed);
        if let Ok(runtime) = Handle::try_current() {
            let peer = self.connection.service.peer().clone();
            let cancelled = CancelledNotificationParam::new(Some(id), None);
            runtime.spawn(async move { peer.notify_cancelled(cancelled).await });
        }
    }
}

/// Those of the caller, and tasks, which are followed here for any caller.
fn capabilities(caller: Option<&Relay>) -> Value {
    let mut capabilities = caller.map(Relay::capabilities).cloned().unwrap_or_default();
    capabilities.insert("extensions".into(), json!({ TASKS_EXTENSION_ID: {} }));
    capabilities.into()
}

fn refusal(error: ErrorData) -> Error {
    Error::Refused { code: error.code.0, message: error.message.into_owned() }
}

fn ours(error: DynamicTransportError) -> Error {
    error.error.downcast().map_or(Error::Disconnected, |error| *error)
}

fn handshake_failure(error: ClientInitializeError, inbox: &Inbox) -> Error {
    use ClientInitializeError::*;
    match error {
        LegacyFallbackFailed { fallback, .. } => handshake_failure(*fallback, inbox),
        TransportError { error, .. } => ours(error),
        JsonRpcError(error) => refusal(error),
        ConnectionClosed(_) => inbox.cause(),
        NoCompatibleProtocolVersion { .. } => Error::Malformed("its version of MCP is unknown"),
        _ => Error::Malformed("it is not MCP's handshake"),
    }
}

/// Answers the server's requests, by way of the caller that the inbox found for each.
struct Client(ClientConfig);

impl Client {
    fn new(owner: Option<&Relay>) -> Self {
        let capabilities = serde_json::from_value(capabilities(owner));
        let name = Implementation::new("toolbooth", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(capabilities.unwrap_or_default(), name);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        Self(config)
    }
}

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        mut context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let caller = context.extensions.remove::<Option<Relay>>().flatten();
        match request {
            ServerRequest::CustomRequest(CustomRequest { method, params, .. })
                if method != "ping" =>
            {
                let result = relay::ask(caller.as_ref(), &method, params.unwrap_or_default()).await;
                Ok(ClientResult::CustomResult(CustomResult(result?)))
            }
            _ => Ok(ClientResult::empty(())),
        }
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        self.0.clone()
    }
}
