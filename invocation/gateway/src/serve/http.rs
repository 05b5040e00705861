//! Calls over plain HTTP, with x402 in headers.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    body::{Body, Bytes, HttpBody},
    extract::{Path, Request, State},
    http::{HeaderValue, StatusCode},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::{Map, Value};
use toolbooth_protocol::ToolId;
use toolbooth_transport::{Code, Problem, x402};

use super::{api_key, refusal, tool_id};
use crate::{
    booth::{Booth, Call, Reply},
    health::HealthCheck,
};

/// How long a client has to send its body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const BOM: &[u8] = "\u{feff}".as_bytes();

/// 503 while anything needs the operator's attention.
pub(super) async fn health(State(booth): State<Arc<Booth>>) -> Response {
    let Booth { registry, config, folder, operator, catalogue, chain, ledger, .. } = &*booth;
    let check = HealthCheck { registry, config, folder, operator, catalogue, chain, ledger };
    let health = check.run().await;
    let status = if health.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(health)).into_response()
}

pub(super) async fn describe(State(booth): State<Arc<Booth>>, Path(id): Path<String>) -> Response {
    match async { booth.tool(tool_id(&id)?).await }.await {
        Ok(record) => Json(record).into_response(),
        Err(problem) => refusal(problem),
    }
}

pub(super) async fn call(
    State(booth): State<Arc<Booth>>,
    Path((id, function)): Path<(String, String)>,
    request: Request,
) -> Response {
    let tool = match tool_id(&id) {
        Ok(tool) => tool,
        Err(problem) => return refusal(problem),
    };
    let uri = request.uri().clone();
    let reply = match read_call(tool, function, request, booth.config.body_bytes).await {
        Ok(call) => booth.call(call).await,
        Err(problem) => problem.into(),
    };
    answer(&booth, tool, uri.path(), reply).await
}

async fn read_call(
    tool: ToolId,
    function: String,
    request: Request,
    limit: usize,
) -> Result<Call, Problem> {
    let (head, body) = request.into_parts();
    let payment = head.headers.get(x402::PAYMENT_HEADER);
    Ok(Call {
        tool,
        function,
        arguments: arguments(&read_body(body, limit).await?)?,
        api_key: api_key(&head.headers),
        payment: payment.map(|header| x402::from_header(header.as_bytes())).transpose()?,
        relay: None,
    })
}

/// A whole body of at most `limit` bytes, less any byte-order mark. One that says it is longer is
/// refused unread.
pub(super) async fn read_body(body: Body, limit: usize) -> Result<Bytes, Problem> {
    let too_large = || Problem::new(Code::TooLarge, format!("a body takes at most {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, limit)).await {
        Ok(Ok(body)) => Ok(body.slice_ref(body.strip_prefix(BOM).unwrap_or(&body))),
        Ok(Err(_)) => Err(too_large()),
        Err(_) => {
            Err(Problem::new(Code::InvalidArguments, "the body took over 30 seconds to come"))
        }
    }
}

fn arguments(json: &[u8]) -> Result<Map<String, Value>, Problem> {
    let invalid = |why: String| Problem::new(Code::InvalidArguments, why);
    if json.trim_ascii().is_empty() {
        return Ok(Map::new());
    }
    match serde_json::from_slice(json) {
        Ok(Value::Object(arguments)) => Ok(arguments),
        Ok(_) => Err(invalid("the body must be a JSON object of arguments".into())),
        Err(error) => Err(invalid(format!("the body is not JSON: {error}"))),
    }
}

async fn answer(booth: &Booth, tool: ToolId, path: &str, reply: Reply) -> Response {
    let mut response = match reply.outcome {
        Ok(output) => Json(output).into_response(),
        Err(problem) => {
            let resource = path.splitn(4, '/').nth(3).unwrap_or_default();
            let demand = booth.demand(tool, resource, &problem).await;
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
