//! Reading the parts of a request, and refusing one, for both protocols.

use std::time::Duration;

use axum::{
    Json,
    body::{Body, Bytes, HttpBody},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use secrecy::SecretString;
use toolbooth_protocol::ToolId;
use toolbooth_transport::{Code, Problem};

/// How long a client has to send its body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const BOM: &[u8] = "\u{feff}".as_bytes();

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

/// A bearer token. Any other `Authorization` is for a proxy in front.
pub(super) fn api_key(headers: &HeaderMap) -> Option<SecretString> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim().into())
}
