//! Reading the parts of a request, and refusing one, for both protocols.

use std::ops::RangeInclusive;

use axum::{
    Json,
    body::Body,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use secrecy::SecretString;
use serde_json::Value;
use toolbooth_http::{BodyError, Lease, read_body};
use toolbooth_protocol::ToolId;
use toolbooth_transport::{Code, Problem, x402::SESSION_HEADER};

use crate::handler::{CallHandler, Credentials};

/// A longer body is parsed off the serving threads, where it would delay other requests.
const INLINE_BYTES: usize = 32 * 1024;
/// Whoever guesses a session's secret gets that caller's state.
const SESSION_BYTES: RangeInclusive<usize> = 16..=256;

/// A request's body as JSON, with the memory that it may take. An empty one is an empty object.
pub(super) async fn read_json(
    handler: &CallHandler,
    body: Body,
) -> Result<(serde_json::Result<Value>, Lease), Problem> {
    let read = read_body(body, handler.state.config.body_bytes, &handler.memory).await;
    let (json, lease) = read.map_err(|error| {
        let code = match error {
            BodyError::TooLarge(_) => Code::TooLarge,
            BodyError::Incomplete => Code::InvalidArguments,
            BodyError::Exhausted(_) => Code::Busy,
        };
        Problem::new(code, error.to_string())
    })?;
    let is_short = json.len() <= INLINE_BYTES;
    let parse = move || {
        let json = if json.trim_ascii().is_empty() { &b"{}"[..] } else { &json[..] };
        (serde_json::from_slice(json), lease)
    };
    if is_short {
        return Ok(parse());
    }
    let stopping = |_| Problem::new(Code::GatewayFailed, "the gateway is stopping");
    tokio::task::spawn_blocking(parse).await.map_err(stopping)
}

pub(super) fn refusal(problem: Problem) -> Response {
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    if problem.code.is_transient() {
        headers.insert(header::RETRY_AFTER, HeaderValue::from(1));
    }
    if let Some(wait) = problem.retry_after.as_deref().and_then(|wait| wait.parse().ok()) {
        headers.insert(header::RETRY_AFTER, wait);
    }
    if problem.code == Code::InvalidApiKey {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    (status, headers, Json(problem)).into_response()
}

pub(super) fn tool_id(text: &str) -> Result<ToolId, Problem> {
    text.parse().map_err(|_| Problem::new(Code::UnknownTool, "a tool's id is a UUID"))
}

pub(super) fn credentials(headers: &HeaderMap) -> Result<Credentials, Problem> {
    let session = |value: &HeaderValue| match value.to_str() {
        Ok(secret) if SESSION_BYTES.contains(&secret.len()) => Ok(SecretString::from(secret)),
        _ => {
            let (least, most) = SESSION_BYTES.into_inner();
            let detail = format!(
                "Toolbooth-Session must be a random secret of {least} to {most} ASCII characters"
            );
            Err(Problem::new(Code::InvalidArguments, detail))
        }
    };
    let session = headers.get(SESSION_HEADER).map(session).transpose()?;
    Ok(Credentials { api_key: api_key(headers), session, mcp_session: None })
}

/// A bearer token. Any other `Authorization` is for a proxy in front.
fn api_key(headers: &HeaderMap) -> Option<SecretString> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim().into())
}
