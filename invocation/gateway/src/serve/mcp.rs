//! Each tool as an MCP server over Streamable HTTP, in both eras, with x402 in `_meta`.
//!
//! It speaks JSON-RPC itself. rmcp's server takes only typed functions and results, which lose the
//! keys that it does not know, and it keeps a task for each session that anyone opens.

mod call;
mod caller;
mod listing;
mod origin;
mod result;
mod tasks;

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json,
    extract::{Path, Request, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{MethodRouter, post},
};
use parking_lot::Mutex;
use rmcp::{ErrorData, model::ErrorCode};
use serde_json::{Value, json};
use toolbooth_http::Lease;
use toolbooth_protocol::{ToolDefinition, ToolId, ToolType};
use toolbooth_transport::{Code, Problem};

use self::{
    call::{Questions, reply},
    caller::{Caller, Message, SESSION_HEADER, Session},
};
use super::request::{credentials, read_json, refusal, tool_id};
use crate::handler::CallHandler;

/// Sessions whose log level is remembered. Beyond that, one goes back to the default.
const LEVELS: usize = 4096;

struct McpServer {
    handler: Arc<CallHandler>,
    levels: Mutex<HashMap<Session, usize>>,
    questions: Questions,
}

/// The route of `/tools/{id}/mcp`. There is no stream to GET, and no session to DELETE.
pub(super) fn route<S>(handler: Arc<CallHandler>) -> MethodRouter<S> {
    let server = McpServer { handler, levels: Mutex::default(), questions: Arc::default() };
    post(receive).with_state(Arc::new(server))
}

async fn receive(
    State(server): State<Arc<McpServer>>,
    Path(id): Path<String>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let answered = async {
        let tool = tool_id(&id)?;
        origin::check(&server.handler.state, tool, &head.headers).await?;
        match read_json(&server.handler, body).await? {
            (Ok(message), memory) => server.sort(tool, &head.headers, message, memory).await,
            (Err(_), _) => {
                Ok(bad_request(&Value::Null, ErrorData::parse_error("it is not JSON", None)))
            }
        }
    };
    answered.await.unwrap_or_else(refusal)
}

impl McpServer {
    async fn sort(
        &self,
        tool: ToolId,
        headers: &HeaderMap,
        mut message: Value,
        memory: Lease,
    ) -> Result<Response, Problem> {
        let is_json_rpc = message["jsonrpc"] == "2.0";
        match (&message["method"], message.get("id")) {
            (Value::String(method), Some(id @ (Value::String(_) | Value::Number(_))))
                if is_json_rpc =>
            {
                let (id, method) = (id.clone(), method.clone());
                let params = message["params"].take();
                return self.answer(tool, headers, Message { id, method, params, memory }).await;
            }
            // Cancellations too are ignored, since a call runs to its end.
            (Value::String(_), None) if is_json_rpc => {}
            (Value::Null, Some(_)) if is_json_rpc => self.pass_on_answer(message),
            _ => {
                let error = ErrorData::invalid_request("expected one JSON-RPC 2.0 message", None);
                return Ok(bad_request(&Value::Null, error));
            }
        }
        Ok(StatusCode::ACCEPTED.into_response())
    }

    async fn answer(
        &self,
        tool: ToolId,
        headers: &HeaderMap,
        message: Message,
    ) -> Result<Response, Problem> {
        let caller =
            match Caller::of(headers, &message, |session| self.levels.lock().get(session).copied())
            {
                Ok(caller) => caller,
                Err(error) => return Ok(bad_request(&message.id, error)),
            };
        let currency = self.handler.state.registry.currency();
        let result = match (message.method.as_str(), caller.is_modern) {
            ("tools/call", _) => {
                return Ok(call::call(
                    self.handler.clone(),
                    self.questions.clone(),
                    tool,
                    caller,
                    credentials(headers)?,
                    message,
                )
                .await);
            }
            ("tools/list", _) => {
                let mut record = self.record(tool).await?;
                self.drop_unusable_outputs(&mut record, tool);
                Ok(listing::functions(record, caller.is_modern))
            }
            ("server/discover", true) => {
                Ok(listing::discovery(&self.record(tool).await?, currency))
            }
            ("initialize", false) => {
                let greeting =
                    listing::greeting(&self.record(tool).await?, currency, &message.params);
                let session = Session::new(&message.params["capabilities"]).to_string();
                let reply = Json(reply(&message.id, Ok(greeting)));
                return Ok(([(SESSION_HEADER, session)], reply).into_response());
            }
            (method @ ("tasks/get" | "tasks/update" | "tasks/cancel"), _)
            | (method @ "tasks/result", false) => {
                tasks::answer(&self.handler, tool, &caller, method, &message.params).await
            }
            ("ping", false) => Ok(json!({})),
            ("logging/setLevel", false) => self.set_level(&caller, &message.params),
            (_, is_modern) => {
                let status = if is_modern { StatusCode::NOT_FOUND } else { StatusCode::OK };
                let error =
                    ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "only tools are served", None);
                return Ok((status, Json(reply(&message.id, Err(error)))).into_response());
            }
        };
        Ok(Json(reply(&message.id, result)).into_response())
    }

    /// The tool's record. One that is no longer served gets an empty record that says why, since a
    /// client must connect before it can ask again for an answer that it has paid for.
    async fn record(&self, tool: ToolId) -> Result<ToolDefinition, Problem> {
        let problem = match self.handler.tool(tool).await {
            Ok(record) => return Ok(record),
            Err(problem) => problem,
        };
        let withdrawn = matches!(problem.code, Code::UnknownTool | Code::ToolUnavailable);
        if !(withdrawn && self.handler.state.ledger.is_enrolled(tool).await?) {
            return Err(problem);
        }
        Ok(ToolDefinition::new(tool.to_string(), "0.0.0", ToolType::Mcp, "", problem.detail, ""))
    }

    /// Some clients compile each `outputSchema`, and refuse the whole list if one does not.
    fn drop_unusable_outputs(&self, record: &mut ToolDefinition, tool: ToolId) {
        let served = self.handler.state.catalogue.loaded(tool);
        let checked = served.and_then(|served| served.backend().ok()?.last_check());
        let Some(Ok(functions)) = checked else { return };
        for function in &mut record.functions {
            if functions.has_unusable_output(function.name()) {
                function.0.remove("outputSchema");
            }
        }
    }

    fn set_level(&self, caller: &Caller, params: &Value) -> Result<Value, ErrorData> {
        let level = caller::level(&params["level"]);
        let level =
            level.ok_or_else(|| ErrorData::invalid_params("there is no such level", None))?;
        let mut levels = self.levels.lock();
        if let Some(any) = levels.keys().next().copied().filter(|_| levels.len() >= LEVELS) {
            levels.remove(&any);
        }
        levels.extend(caller.session.map(|session| (session, level)));
        Ok(json!({}))
    }

    fn pass_on_answer(&self, mut message: Value) {
        let waiting = message["id"].as_str().and_then(|id| self.questions.lock().remove(id));
        let answer = match message["result"].take() {
            Value::Null => Err(serde_json::from_value(message["error"].take())
                .unwrap_or_else(|_| ErrorData::internal_error("the caller gave no answer", None))),
            result => Ok(result),
        };
        // The call may be over by now.
        let _ = waiting.map(|waiting| waiting.send(answer));
    }
}

fn bad_request(id: &Value, error: ErrorData) -> Response {
    (StatusCode::BAD_REQUEST, Json(reply(id, Err(error)))).into_response()
}
