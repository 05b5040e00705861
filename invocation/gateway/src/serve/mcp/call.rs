//! `tools/call`: the tool's messages on the stream of the caller's own request, then the result.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, MaybeDone, maybe_done},
    stream,
};
use parking_lot::Mutex;
use rmcp::ErrorData;
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, oneshot};
use toolbooth_protocol::ToolId;
use toolbooth_transport::{Relay, Relayed, x402};

use super::{
    caller::{self, Caller, Message},
    result::{as_error, result},
    tasks,
};
use crate::handler::{Call, CallHandler, Credentials, JobView, MCP_PATH, Started, UNTIL_END};

/// Requests that a tool may put to the caller during one call.
const QUESTIONS: usize = 64;

/// Tools' requests that callers have yet to answer, by an id that only that caller has seen.
pub(super) type Questions = Arc<Mutex<HashMap<String, oneshot::Sender<Result<Value, ErrorData>>>>>;

/// A call under way. Dropping it leaves the call running, and refuses what the tool still asks.
struct CallStream {
    unanswered: Questions,
    reply: MaybeDone<BoxFuture<'static, Value>>,
    relayed: mpsc::Receiver<Relayed>,
    progress_token: Option<Value>,
    level: Option<usize>,
    /// How many of a task's status messages have stood in for progress.
    statuses: u64,
    questions: Vec<String>,
}

/// What a caller takes in place of a long wait.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Result,
    ResultOrTask,
    /// It has asked for a task of MCP 2025-11-25.
    Task,
}

pub(super) async fn call(
    handler: Arc<CallHandler>,
    unanswered: Questions,
    tool: ToolId,
    caller: Caller,
    mut credentials: Credentials,
    message: Message,
) -> Response {
    let Message { id, mut params, memory, .. } = message;
    let Some((function, arguments)) = named_arguments(&mut params) else {
        let error = ErrorData::invalid_params("expected a name, and an object of arguments", None);
        return Json(reply(&id, Err(error))).into_response();
    };
    let mut meta = |key: &str| params.get_mut("_meta")?.get_mut(key).map(Value::take);
    let payment = meta(x402::PAYMENT_KEY).filter(|payment| !payment.is_null());
    let progress_token = meta("progressToken").filter(|it| it.is_string() || it.is_number());
    let (relay, relayed) =
        Relay::new(&caller.session.map(|it| it.capabilities()).unwrap_or_default());
    credentials.mcp_session = caller.session.map(|session| session.to_string().into());
    let takes = match handler.runs_jobs(tool) {
        true if caller.takes_tasks => Takes::ResultOrTask,
        true if !caller.is_modern && params["task"].is_object() => Takes::Task,
        _ => Takes::Result,
    };
    let mut call = Call::new(tool, function, arguments, memory);
    (call.path, call.credentials, call.payment) = (MCP_PATH.into(), credentials, payment);
    call.relay = (caller.takes_events && takes == Takes::Result).then_some(relay);

    let level = caller.level;
    let replied = async move { reply(&id, outcome(&handler, &caller, call, takes).await) };
    let (reply, questions) = (maybe_done(replied.boxed()), Vec::new());
    CallStream { unanswered, reply, relayed, progress_token, level, statuses: 0, questions }
        .respond()
        .await
}

async fn outcome(
    handler: &Arc<CallHandler>,
    caller: &Caller,
    call: Call,
    takes: Takes,
) -> Result<Value, ErrorData> {
    let (tool, function) = (call.tool, call.function.clone());
    let reply = match handler.call(call).await {
        Started::Ended(reply) => reply,
        Started::Job(id) if takes == Takes::Task => {
            let view = handler.jobs.collect(tool, id, Duration::ZERO).await;
            return Ok(tasks::created(&view.map_err(tasks::error)?, false));
        }
        Started::Job(id) => {
            let wait = if takes == Takes::Result { UNTIL_END } else { Duration::ZERO };
            match handler.jobs.wait_for(tool, id, wait).await {
                Ok(JobView { ended: Some((_, reply)), .. }) => reply,
                Ok(running) => return Ok(tasks::created(&running, true)),
                Err(problem) => problem.into(),
            }
        }
    };
    let is_refusal = reply.outcome.is_err();
    let result = result(handler, tool, &function, caller, reply).await?;
    if is_refusal && takes == Takes::Task { Err(as_error(result)) } else { Ok(result.into()) }
}

fn named_arguments(params: &mut Value) -> Option<(String, Map<String, Value>)> {
    let name = params["name"].as_str()?.to_owned();
    match params["arguments"].take() {
        Value::Object(arguments) => Some((name, arguments)),
        Value::Null => Some((name, Map::new())),
        _ => None,
    }
}

impl CallStream {
    /// Plain JSON if the tool has nothing to say before its result, and else an event stream.
    async fn respond(mut self) -> Response {
        let first = self.next().await.unwrap_or_default();
        if matches!(self.reply, MaybeDone::Gone) {
            return Json(first).into_response();
        }
        let rest = stream::unfold(self, async |mut it| Some((it.next().await?, it)));
        let event =
            |message: Value| Ok::<_, Infallible>(Event::default().data(message.to_string()));
        let events = stream::iter([first]).chain(rest).map(event);
        Sse::new(events).keep_alive(KeepAlive::default()).into_response()
    }

    /// The next message for the caller. The reply is the last.
    async fn next(&mut self) -> Option<Value> {
        while !matches!(self.reply, MaybeDone::Gone) {
            let relayed = tokio::select! {
                biased;
                Some(relayed) = self.relayed.recv() => Some(relayed),
                () = &mut self.reply => self.relayed.try_recv().ok(),
            };
            match relayed.map(|relayed| self.message(relayed)) {
                None => return std::pin::Pin::new(&mut self.reply).take_output(),
                Some(None) => {}
                Some(message) => return message,
            }
        }
        None
    }

    /// `None` for what the caller does not want.
    fn message(&mut self, relayed: Relayed) -> Option<Value> {
        let notification =
            |method, params| json!({ "jsonrpc": "2.0", "method": method, "params": params });
        match relayed {
            Relayed::Progress(mut params) => {
                params.insert("progressToken".into(), self.progress_token.clone()?);
                Some(notification("notifications/progress", params))
            }
            Relayed::Status(message) => {
                self.statuses += 1;
                let params = [("progress", json!(self.statuses)), ("message", json!(message))];
                let params = params.into_iter().map(|(key, value)| (key.into(), value));
                self.message(Relayed::Progress(params.collect()))
            }
            Relayed::Log(params) => {
                let is_wanted = caller::level(params.get("level")?)? >= self.level?;
                is_wanted.then(|| notification("notifications/message", params))
            }
            Relayed::Request { method, params, answer } if self.questions.len() < QUESTIONS => {
                let id = ToolId::random().to_string();
                self.unanswered.lock().insert(id.clone(), answer);
                self.questions.push(id.clone());
                Some(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            }
            _ => None,
        }
    }
}

impl Drop for CallStream {
    fn drop(&mut self) {
        for id in &self.questions {
            self.unanswered.lock().remove(id);
        }
    }
}

pub(super) fn reply(id: &Value, outcome: Result<Value, ErrorData>) -> Value {
    let mut reply = json!({ "jsonrpc": "2.0", "id": id });
    match outcome {
        Ok(result) => reply["result"] = result,
        Err(error) => reply["error"] = json!(error),
    }
    reply
}
