//! MCP's Streamable HTTP transport, in both eras.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use reqwest::{
    Method, RequestBuilder, Response,
    header::{ACCEPT, HeaderMap, HeaderValue},
};
use serde_json::{Value, json};
use tokio::{runtime::Handle, time::timeout};
use uuid::Uuid;

use super::{
    cookies::Cookies,
    headers::MirroredHeaders,
    inbox::Inbox,
    link::{PendingRequest, Wire},
    message,
    sse::{self, EVENT_STREAM},
};
use crate::{
    error::Error,
    upstream::{
        client::{content_type, essence},
        endpoint::{Endpoint, Events},
        json, origin,
        relay::Relay,
        task::HttpSession,
    },
};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
/// The longest wait for a request that nobody needs the answer to.
const COURTESY: Duration = Duration::from_secs(5);
/// The shortest pause before resuming a stream, whatever the server asks for.
const RESUME_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Http {
    endpoint: Arc<Endpoint>,
    mirrors: Arc<MirroredHeaders>,
    inbox: Arc<Inbox>,
    cookies: Cookies,
    /// What `initialize` agreed on. In the modern era both stay empty.
    session: OnceLock<HeaderValue>,
    version: OnceLock<String>,
    /// Whether another process began the session, and other connections may share it.
    is_resumed: bool,
    is_kept: AtomicBool,
}

impl Http {
    pub(super) fn new(
        endpoint: &Arc<Endpoint>,
        mirrors: &Arc<MirroredHeaders>,
        inbox: &Arc<Inbox>,
    ) -> Self {
        let (endpoint, mirrors, inbox) = (endpoint.clone(), mirrors.clone(), inbox.clone());
        let (cookies, session, version, is_kept) = Default::default();
        Self { endpoint, mirrors, inbox, cookies, session, version, is_resumed: false, is_kept }
    }

    /// The same, in a session that has begun. Its handshake never reaches the server.
    pub(super) fn resuming(self, session: &HttpSession) -> Result<Self, Error> {
        let id = HeaderValue::from_str(&session.id).map_err(|_| Error::Disconnected)?;
        let (session, version) = (id.into(), session.version.clone().into());
        Ok(Self { session, version, is_resumed: true, is_kept: true.into(), ..self })
    }

    fn request(&self, method: Method) -> RequestBuilder {
        let mut request = self.endpoint.request(method, self.endpoint.url.clone());
        if let Some(session) = self.session.get() {
            request = request.header(SESSION, session);
        }
        if let Some(version) = self.version.get() {
            request = request.header(VERSION, version);
        }
        request.header(ACCEPT, "application/json, text/event-stream")
    }

    async fn post(&self, message: &Value) -> Result<Response, Error> {
        let mut request = self.request(Method::POST);
        let version = &message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"];
        if let Some(version) = version.as_str() {
            request = self.mirrors.add(request.header(VERSION, version), message);
        }
        let mut headers = HeaderMap::new();
        origin::set_headers(&mut headers, &message["params"]["_meta"]);
        // A call that is continued has another body, which must not be taken for a repeat.
        if ["requestState", "inputResponses"].iter().any(|key| !message["params"][key].is_null()) {
            headers.remove(origin::IDEMPOTENCY_HEADER);
        }
        self.cookies.send(&self.endpoint, request.headers(headers).json(message)).await
    }

    /// Sends a request, and hands its reply to the inbox.
    async fn exchange(&self, mut request: Value, caller: Option<&Relay>) -> Result<(), Error> {
        let (id, starts_session) = (request["id"].clone(), request["method"] == "initialize");
        if self.is_resumed && starts_session {
            let server = json!({ "name": "", "version": "" });
            let result = json!({ "protocolVersion": self.version.get(), "capabilities": {}, "serverInfo": server });
            self.inbox.accept(json!({ "id": id, "result": result }), None).await;
            return Ok(());
        }
        if self.is_resumed {
            // Each connection counts from the same number, and a server would mix their replies up.
            request["id"] = Uuid::new_v4().to_string().into();
        }
        let response = self.post(&request).await?;
        if let Some(session) = response.headers().get(SESSION).filter(|_| starts_session) {
            let _ = self.session.set(session.clone());
        }
        let mut reply = match essence(content_type(&response)) == EVENT_STREAM {
            true => self.follow(self.endpoint.events(response), caller).await?,
            false => {
                let body = self.endpoint.body(response).await?;
                json::parse(&String::from_utf8_lossy(&body)).unwrap_or_default()
            }
        };
        // A reply under another id would reach another caller.
        let own_ids = [Value::Null, request["id"].clone(), request["id"].to_string().into()];
        if !is_reply(&reply) || !own_ids.contains(&reply["id"]) {
            return Err(Error::Malformed("it is no JSON-RPC reply to the request"));
        }
        reply["id"] = id;
        if let Some(version) =
            reply["result"]["protocolVersion"].as_str().filter(|_| starts_session)
        {
            let _ = self.version.set(version.into());
        }
        self.inbox.accept(reply, caller).await;
        Ok(())
    }

    /// Reads a request's stream up to the reply. If the server breaks off after giving an event
    /// id, the stream is resumed from there, which sends no request again.
    async fn follow(&self, mut events: Events, caller: Option<&Relay>) -> Result<Value, Error> {
        let (mut last_id, mut pause) = (None, RESUME_PAUSE);
        loop {
            let event = match (events.next().await.unwrap_or(Err(Error::Disconnected)), &last_id) {
                (Err(Error::Disconnected), Some(id)) if self.version.get().is_some() => {
                    tokio::time::sleep(pause).await;
                    let request = self.request(Method::GET).header("last-event-id", id);
                    let response = self.cookies.send(&self.endpoint, request).await;
                    events = self.endpoint.events(response.map_err(|_| Error::Disconnected)?);
                    continue;
                }
                (event, _) => event?,
            };
            // This stream is one request's, so even a reply with no id is that one's.
            let messages = sse::data(&event).map(|data| match json::parse(data) {
                Some(message @ Value::Object(_)) => Ok(vec![message]),
                _ => message::read(data),
            });
            for message in messages.transpose()?.into_iter().flatten() {
                if message.get("method").is_none() && message.get("id").is_some()
                    || is_reply(&message)
                {
                    // The connection returns to the pool only once its body has ended.
                    tokio::spawn(timeout(COURTESY, async move { events.next().await.is_none() }));
                    return Ok(message);
                }
                self.inbox.accept(message, caller).await;
            }
            pause = event.retry.map_or(pause, Duration::from_millis).max(RESUME_PAUSE);
            last_id = event.id.or(last_id);
        }
    }

    /// Sends a notification or an answer.
    async fn notify(&self, message: Value) -> Result<(), Error> {
        if self.is_resumed && message.get("method").is_some() {
            return Ok(());
        }
        if self.version.get().is_none() {
            // The modern era has neither: closing its stream is what cancels a request.
            return Ok(());
        }
        timeout(COURTESY, self.post(&message)).await.map_err(|_| Error::Timeout(COURTESY))??;
        if message["method"] == "notifications/initialized" && self.inbox.owner.is_some() {
            self.listen().await;
        }
        Ok(())
    }

    /// Opens the stream on which some servers send their requests. Others have none.
    async fn listen(&self) {
        let opened = self.cookies.send(&self.endpoint, self.request(Method::GET));
        let (endpoint, inbox) = (&self.endpoint, self.inbox.clone());
        if let Ok(Ok(response)) = timeout(COURTESY, opened).await {
            let events = endpoint.events(response);
            self.inbox.read(async move { drop(sse::drain(events, &inbox).await) });
        }
    }
}

fn is_reply(message: &Value) -> bool {
    message.get("method").is_none() && message.get("result").or(message.get("error")).is_some()
}

impl Wire for Http {
    fn send(
        &self,
        message: Value,
        pending_request: PendingRequest,
    ) -> BoxFuture<'_, Result<(), Error>> {
        if message.get("method").is_none() || message.get("id").is_none() {
            return self.notify(message).boxed();
        }
        Box::pin(async move {
            let exchange = self.exchange(message, pending_request.relay.as_ref());
            pending_request
                .abandoned
                .run_until_cancelled(exchange)
                .await
                .unwrap_or(Err(Error::Disconnected))
        })
    }

    fn can_expire(&self) -> bool {
        self.session.get().is_some()
    }

    fn http_session(&self) -> Option<HttpSession> {
        let id = self.session.get()?.to_str().ok()?.into();
        Some(HttpSession { id, version: self.version.get()?.clone() })
    }

    fn keep_session(&self) {
        self.is_kept.store(true, Relaxed);
    }

    fn close(&self) {
        let session = self.session.get().filter(|_| !self.is_kept.load(Relaxed));
        if let (Some(_), Ok(runtime)) = (session, Handle::try_current()) {
            let (endpoint, request) = (self.endpoint.clone(), self.request(Method::DELETE));
            let cookies = self.cookies.clone();
            runtime.spawn(async move {
                timeout(COURTESY, cookies.send(&endpoint, request)).await.is_ok()
            });
        }
    }
}
