//! `tools/call`: the tool's messages on the stream of the caller's own request, then the result.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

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
use toolbooth_transport::{Code, Output, Problem, Relay, Relayed, x402};

use super::caller::{self, Caller, Message};
use crate::handler::{Call, CallHandler, Credentials, MCP_PATH, Reply};

/// The `_meta` key of a failed call's result that holds the problem.
const PROBLEM_KEY: &str = "toolbooth/problem";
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
    questions: Vec<String>,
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
    let mut call = Call::new(tool, function, arguments, credentials, payment, memory);
    call.relay = caller.takes_events.then_some(relay);

    let (is_modern, level) = (caller.is_modern, caller.level);
    let replied = async move {
        let function = call.function.clone();
        let outcome =
            result(&handler, tool, &function, handler.call(call).await).await.map(|mut result| {
                // Before MCP 2026-07-28, a client takes only an object there.
                result.retain(|key, value| {
                    is_modern || key != "structuredContent" || value.is_object()
                });
                result.extend(is_modern.then(|| ("resultType".into(), "complete".into())));
                result.into()
            });
        reply(&id, outcome)
    };
    let reply = maybe_done(replied.boxed());
    CallStream { unanswered, reply, relayed, progress_token, level, questions: Vec::new() }
        .respond()
        .await
}

fn named_arguments(params: &mut Value) -> Option<(String, Map<String, Value>)> {
    let name = params["name"].as_str()?.to_owned();
    match params["arguments"].take() {
        Value::Object(arguments) => Some((name, arguments)),
        Value::Null => Some((name, Map::new())),
        _ => None,
    }
}

/// A refusal is a result with `isError`, which a model gets to read. Only an unknown name is not.
async fn result(
    handler: &CallHandler,
    tool: ToolId,
    function: &str,
    reply: Reply,
) -> Result<Map<String, Value>, ErrorData> {
    let mut meta = Map::from_iter(reply.settlement.map(|it| (x402::RECEIPT_KEY.into(), json!(it))));
    let Output(mut result) = match reply.outcome {
        Ok(output) => output,
        Err(mut problem) => {
            let own = problem.result.take();
            meta.insert(PROBLEM_KEY.into(), json!(problem));
            if matches!(problem.code, Code::UnknownTool | Code::UnknownFunction) {
                return Err(ErrorData::invalid_params(problem.detail, Some(meta.into())));
            }
            match own {
                Some(output) => output,
                None => failure(handler.demand(tool, MCP_PATH, function, &problem).await, &problem),
            }
        }
    };
    if let Some(Value::Object(own)) = result.remove("_meta") {
        meta = own.into_iter().filter(|(key, _)| key != PROBLEM_KEY).chain(meta).collect();
    }
    result.extend((!meta.is_empty()).then(|| ("_meta".into(), meta.into())));
    Ok(result)
}

fn failure(demand: Option<x402::PaymentRequired>, problem: &Problem) -> Output {
    let mut output = match demand {
        Some(demand) => Output::from_json(json!(demand)),
        None => Output::from_text(format!("{}: {problem}", problem.code.name())),
    };
    output.0.insert("isError".into(), true.into());
    output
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
