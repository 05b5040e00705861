//! Calls over plain HTTP, with x402 in headers.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Request, State},
    http::{HeaderValue, StatusCode},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::Value;
use toolbooth_protocol::{Amount, ToolId};
use toolbooth_transport::{Code, Problem, x402};

use super::request::{credentials, read_json, refusal, tool_id};
use crate::{
    handler::{Call, CallHandler, Reply},
    health::Health,
    telemetry::tokens,
};

/// 503 while anything needs the operator's attention.
pub(super) async fn health(State(handler): State<Arc<CallHandler>>) -> Response {
    let health = Health::check(&handler.state).await;
    let status = if health.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(health)).into_response()
}

pub(super) async fn metrics(State(handler): State<Arc<CallHandler>>) -> String {
    let (state, health) = (&handler.state, Health::check(&handler.state).await);
    let unclaimed = tokens(state.ledger.unclaimed());
    let funds = state.operator.condition.lock().funds.map_or(Amount::ZERO, |funds| funds.balance);
    state.telemetry.render(&[
        ("toolbooth_gateway_healthy", health.healthy.into()),
        ("toolbooth_gateway_calls_under_way", handler.calls_under_way() as f64),
        ("toolbooth_gateway_chain_age_seconds", state.chain.age().as_secs_f64()),
        ("toolbooth_gateway_unclaimed_tokens", unclaimed),
        ("toolbooth_gateway_operator_tokens", tokens(funds)),
        ("toolbooth_gateway_stored_answer_bytes", state.ledger.answer_bytes() as f64),
    ])
}

pub(super) async fn describe(
    State(handler): State<Arc<CallHandler>>,
    Path(id): Path<String>,
) -> Response {
    match async { handler.tool(tool_id(&id)?).await }.await {
        Ok(record) => Json(record).into_response(),
        Err(problem) => refusal(problem),
    }
}

pub(super) async fn call(
    State(handler): State<Arc<CallHandler>>,
    Path((id, function)): Path<(String, String)>,
    request: Request,
) -> Response {
    let tool = match tool_id(&id) {
        Ok(tool) => tool,
        Err(problem) => return refusal(problem),
    };
    let uri = request.uri().clone();
    let reply = match read_call(&handler, tool, function.clone(), request).await {
        Ok(call) => handler.call(call).await,
        Err(problem) => problem.into(),
    };
    answer(&handler, tool, uri.path(), &function, reply).await
}

async fn read_call(
    handler: &CallHandler,
    tool: ToolId,
    function: String,
    request: Request,
) -> Result<Call, Problem> {
    let (head, body) = request.into_parts();
    let (json, memory) = read_json(handler, body).await?;
    let invalid = |why: String| Problem::new(Code::InvalidArguments, why);
    let arguments = match json {
        Ok(Value::Object(arguments)) => arguments,
        Ok(_) => return Err(invalid("the body must be a JSON object of arguments".into())),
        Err(error) => return Err(invalid(format!("the body is not JSON: {error}"))),
    };
    let payment = head.headers.get(x402::PAYMENT_HEADER);
    let payment = payment.map(|header| x402::from_header(header.as_bytes())).transpose()?;
    let mut call =
        Call::new(tool, function, arguments, credentials(&head.headers)?, payment, memory);
    call.may_be_probe = call.arguments.is_empty() && call.payment.is_none();
    Ok(call)
}

async fn answer(
    handler: &CallHandler,
    tool: ToolId,
    path: &str,
    function: &str,
    reply: Reply,
) -> Response {
    let mut response = match reply.outcome {
        Ok(output) => Json(output).into_response(),
        Err(problem) => {
            let resource = path.splitn(4, '/').nth(3).unwrap_or_default();
            let demand = handler.demand(tool, resource, function, &problem).await;
            let mut response = refusal(problem);
            set_header(&mut response, x402::REQUIRED_HEADER, demand);
            response
        }
    };
    set_header(&mut response, x402::RECEIPT_HEADER, reply.settlement);
    response
}

fn set_header(response: &mut Response, name: &'static str, message: Option<impl Serialize>) {
    if let Some(message) = message {
        let value = HeaderValue::try_from(x402::to_header(&message)).expect("base64 is ASCII");
        response.headers_mut().insert(name, value);
    }
}
