//! MCP's legacy transport: one event stream, whose first event says where to POST.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, future::BoxFuture};
use reqwest::{Method, header::ACCEPT};
use serde_json::Value;
use url::Url;

use super::{
    cookies::Cookies,
    inbox::Inbox,
    link::{PendingRequest, Wire},
    message,
};
use crate::{
    error::Error,
    upstream::{
        client::{content_type, essence},
        endpoint::{Endpoint, Events},
    },
};

pub(super) const EVENT_STREAM: &str = "text/event-stream";
/// The wait for the server to take a notification or an answer.
const NOTIFY: Duration = Duration::from_secs(5);

pub(super) struct Sse {
    endpoint: Arc<Endpoint>,
    messages: Url,
    cookies: Cookies,
}

impl Sse {
    pub(super) async fn open(endpoint: &Arc<Endpoint>, inbox: &Arc<Inbox>) -> Result<Self, Error> {
        let request = endpoint.request(Method::GET, endpoint.url.clone());
        let cookies = Cookies::default();
        let response = cookies.send(endpoint, request.header(ACCEPT, EVENT_STREAM)).await?;
        if essence(content_type(&response)) != EVENT_STREAM {
            return Err(Error::Malformed("it is no event stream"));
        }
        let mut events = endpoint.events(response);
        let announced = loop {
            let event = events.try_next().await?.ok_or(Error::Disconnected)?;
            if event.event.as_deref() == Some("endpoint") {
                break event.data.unwrap_or_default();
            }
        };
        // `Endpoint::send` refuses another origin.
        let messages = endpoint.url.join(announced.trim());
        let messages = messages.map_err(|_| Error::Malformed("its endpoint event holds no URL"))?;

        let reader = inbox.clone();
        inbox.read(async move { reader.end(drain(events, &reader).await) });
        Ok(Self { endpoint: endpoint.clone(), messages, cookies })
    }
}

impl Wire for Sse {
    fn send(
        &self,
        message: Value,
        pending_request: PendingRequest,
    ) -> BoxFuture<'_, Result<(), Error>> {
        let is_request = message.get("method").and(message.get("id")).is_some();
        let request = self.endpoint.request(Method::POST, self.messages.clone()).json(&message);
        let request = if is_request { request } else { request.timeout(NOTIFY) };
        Box::pin(async move {
            let sent = async {
                self.endpoint.body(self.cookies.send(&self.endpoint, request).await?).await
            };
            pending_request
                .abandoned
                .run_until_cancelled(sent)
                .await
                .ok_or(Error::Disconnected)?
                .map(drop)
        })
    }

    fn can_expire(&self) -> bool {
        true
    }
}

/// Hands every message to the inbox, and says why there are no more.
pub(super) async fn drain(mut events: Events, inbox: &Inbox) -> Error {
    loop {
        let event = events.next().await.unwrap_or(Err(Error::Disconnected));
        let messages = match event.and_then(|event| data(&event).map_or(Ok(vec![]), message::read))
        {
            Ok(messages) => messages,
            Err(error) => return error,
        };
        for message in messages {
            inbox.accept(message, None).await;
        }
    }
}

/// The text of an event that carries a message.
pub(super) fn data(event: &sse_stream::Sse) -> Option<&str> {
    let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
    event.data.as_deref().filter(|data| is_message && !data.trim().is_empty())
}
