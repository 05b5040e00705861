//! Following a server's task to its result: in the Tasks extension, or as MCP 2025-11-25 has it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde_json::{Map, Value, json};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout},
};

use super::connection::Connection;
use crate::{
    error::Error,
    upstream::{
        relay::{self, Relay, Relayed},
        task::{TaskTracker, UpstreamTask},
    },
};

/// Milliseconds between two questions: the least, what a server gets that names none, and the most.
const PAUSE_MILLIS: [u64; 3] = [100, 1000, 30_000];
/// The longest wait for one answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a server may be out of reach before its task counts as lost.
const OUTAGE: Duration = Duration::from_secs(2 * 60);
const ID_BYTES: usize = 1024;
/// Requests that one task may put to the caller.
const QUESTIONS: usize = 64;

type Object = Map<String, Value>;

/// The task that a call's `result` announces, if it is no answer.
pub(super) fn announced(
    connection: &Connection,
    result: &Object,
    asked_for_legacy: bool,
) -> Result<Option<UpstreamTask>, Error> {
    let (id, is_legacy) = match result.get("task") {
        _ if result.get("resultType").is_some_and(|it| it == "task") => {
            (result.get("taskId"), false)
        }
        Some(task) if asked_for_legacy => (task.get("taskId"), true),
        _ => return Ok(None),
    };
    let id = id.and_then(Value::as_str).filter(|id| id.len() <= ID_BYTES);
    let id = id.ok_or(Error::Malformed("its task has no id"))?.into();
    Ok(Some(UpstreamTask { id, is_legacy, session: connection.http_session() }))
}

/// The result of `task`. Without a `tracker`, dropping this cancels it.
pub(super) async fn follow(
    connection: &Arc<Connection>,
    task: &UpstreamTask,
    relay: Option<&Relay>,
    tracker: Option<&TaskTracker>,
) -> Result<Object, Error> {
    let mut unfinished = Unfinished { connection, task: Some(task), tracker };
    let outcome = Follower { connection, task, relay }.run().await;
    match &outcome {
        Ok(_) => unfinished.task = None,
        // Nobody will ask again, and it may still be at work.
        Err(_) => unfinished.tracker = None,
    }
    outcome
}

struct Follower<'a> {
    connection: &'a Connection,
    task: &'a UpstreamTask,
    relay: Option<&'a Relay>,
}

impl Follower<'_> {
    async fn run(&self) -> Result<Object, Error> {
        let (mut said, mut answered) = (String::new(), HashSet::new());
        loop {
            let mut state = Value::Object(self.ask("tasks/get").await?);
            if let Some(message) = state["statusMessage"].as_str().filter(|it| *it != said) {
                said = message.into();
                self.relay.inspect(|relay| relay.tell(Relayed::Status(said.clone())));
            }
            match (state["status"].as_str().unwrap_or_default(), self.task.is_legacy) {
                ("working", _) => {}
                ("cancelled", _) => return Err(Error::TaskFailed("it was cancelled".into())),
                ("completed", true) => return self.ask("tasks/result").await,
                // This request carries the server's questions, and lasts until the task ends.
                ("input_required", true) => {
                    let params = json!({ "taskId": self.task.id });
                    return self.connection.request("tasks/result", params, self.relay).await;
                }
                ("failed", true) => {
                    let mut result = self.ask("tasks/result").await.map_err(|_| failed(&said))?;
                    result.insert("isError".into(), true.into());
                    return Ok(result);
                }
                ("completed", false) => match state["result"].take() {
                    Value::Object(result) => return Ok(result),
                    _ => return Err(Error::Malformed("its task is complete, and has no result")),
                },
                ("input_required", false) => self.answer(&state, &mut answered).await?,
                ("failed", false) => {
                    return Err(failed(state["error"]["message"].as_str().unwrap_or(&said)));
                }
                _ => return Err(Error::Malformed("its task has no known status")),
            }
            let [least, usual, most] = PAUSE_MILLIS;
            let asked = state["pollIntervalMs"].as_u64().or(state["pollInterval"].as_u64());
            sleep(Duration::from_millis(asked.unwrap_or(usual).clamp(least, most))).await;
        }
    }

    /// Asking starts no work, so it is repeated while the server is out of reach.
    async fn ask(&self, method: &str) -> Result<Object, Error> {
        let deadline = Instant::now() + OUTAGE;
        loop {
            let request = self.connection.request(method, json!({ "taskId": self.task.id }), None);
            match timeout(PATIENCE, request).await.unwrap_or(Err(Error::Timeout(PATIENCE))) {
                Err(
                    Error::Unreachable(_)
                    | Error::Disconnected
                    | Error::Timeout(_)
                    | Error::Status { status: 408 | 429 | 502..=504, .. },
                ) if Instant::now() < deadline && !self.connection.has_ended() => {
                    sleep(Duration::from_millis(PAUSE_MILLIS[1])).await;
                }
                reply => return reply,
            }
        }
    }

    /// Puts each new request of the task to the caller, and gives the server the answers.
    async fn answer(&self, state: &Value, answered: &mut HashSet<String>) -> Result<(), Error> {
        let mut responses = Map::new();
        for (key, request) in state["inputRequests"].as_object().into_iter().flatten() {
            if !answered.insert(key.clone()) {
                continue;
            }
            if answered.len() > QUESTIONS {
                return Err(Error::Malformed("it keeps asking for input"));
            }
            let method = request["method"].as_str().unwrap_or_default();
            let answer = relay::ask(self.relay, method, request["params"].clone()).await;
            let unanswered = |_| Error::Malformed("it asks for input that the caller did not give");
            responses.insert(key.clone(), answer.map_err(unanswered)?);
        }
        if !responses.is_empty() {
            let params = json!({ "taskId": self.task.id, "inputResponses": responses });
            self.connection.request("tasks/update", params, None).await?;
        }
        Ok(())
    }
}

fn failed(reason: &str) -> Error {
    let reason = if reason.is_empty() { "it gives no reason" } else { reason };
    Error::TaskFailed(reason[..reason.floor_char_boundary(500)].replace(char::is_control, " "))
}

/// Cancels a task that nobody follows any more, or keeps its session for whoever follows it next.
struct Unfinished<'a> {
    connection: &'a Arc<Connection>,
    task: Option<&'a UpstreamTask>,
    tracker: Option<&'a TaskTracker>,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        let Some(task) = self.task else { return };
        if self.tracker.is_some_and(|tracker| !tracker.cancels_on_drop()) {
            return self.connection.keep_session();
        }
        let (connection, params) = (self.connection.clone(), json!({ "taskId": task.id }));
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(async move {
                timeout(PATIENCE, connection.request("tasks/cancel", params, None)).await.is_ok()
            });
        }
    }
}
