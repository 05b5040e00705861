//! Sorts what a server sends: replies and requests to rmcp, notifications to their own caller.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    error::Error,
    upstream::{
        relay::{Relay, Relayed},
        scrub::Scrubber,
    },
};

/// Messages that may wait for rmcp before the reader does.
const BACKLOG: usize = 64;

/// A reply or a request, with the caller that it concerns.
pub(super) type Incoming = (Value, Option<Relay>);

pub(super) struct Inbox {
    pub(super) scrubber: Arc<Scrubber>,
    /// The one caller that this connection serves, if it is not shared.
    pub(super) owner: Option<Relay>,
    /// Cancelled when the connection is over.
    pub(super) ended: CancellationToken,
    cause: OnceLock<Error>,
    messages: mpsc::Sender<Incoming>,
    followers: Mutex<HashMap<u64, Relay>>,
}

impl Inbox {
    pub(super) fn new(
        scrubber: Arc<Scrubber>,
        owner: Option<Relay>,
    ) -> (Arc<Self>, mpsc::Receiver<Incoming>) {
        let (messages, receiver) = mpsc::channel(BACKLOG);
        let (ended, cause, followers) = Default::default();
        (Arc::new(Self { scrubber, owner, ended, cause, messages, followers }), receiver)
    }

    /// The callers that follow a call's progress, by its token.
    pub(super) fn followers(&self) -> MutexGuard<'_, HashMap<u64, Relay>> {
        self.followers.lock()
    }

    /// Takes one message. `caller` is given when it came on the stream of that caller's request.
    pub(super) async fn accept(&self, mut message: Value, caller: Option<&Relay>) {
        for part in ["result", "error", "params"] {
            message.get_mut(part).into_iter().for_each(|part| self.scrubber.value(part));
        }
        let caller = caller.or(self.owner.as_ref());
        if message.get("id").is_some() {
            let _ = self.messages.send((message, caller.cloned())).await;
            return;
        }
        let Some(Value::Object(mut params)) = message.get_mut("params").map(Value::take) else {
            return;
        };
        match (message["method"].as_str(), caller) {
            (Some("notifications/progress"), _) => {
                let token = params.remove("progressToken").and_then(|token| token.as_u64());
                if let Some(follower) =
                    token.and_then(|token| self.followers().get(&token).cloned())
                {
                    follower.tell(Relayed::Progress(params));
                }
            }
            (Some("notifications/message"), Some(caller)) => caller.tell(Relayed::Log(params)),
            _ => {}
        }
    }

    /// Runs `reader` in the background for as long as the connection lasts.
    pub(super) fn read(&self, reader: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(reader));
    }

    pub(super) fn end(&self, cause: Error) {
        let _ = self.cause.set(cause);
        self.ended.cancel();
    }

    /// Why the connection ended.
    pub(super) fn cause(&self) -> Error {
        self.cause.get().cloned().unwrap_or(Error::Disconnected)
    }
}
