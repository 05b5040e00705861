//! Calls over plain HTTP, with x402 in headers.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Path, Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::Value;
use toolbooth_protocol::{Amount, ToolId};
use toolbooth_transport::{
    Code, Problem,
    job::{Job, LONGEST_WAIT_SECS, PREFER_HEADER, RESPOND_ASYNC},
    x402,
};

use super::request::{credentials, read_json, refusal, tool_id};
use crate::{
    handler::{Call, CallHandler, JobView, Reply, Started, UNTIL_END},
    health::Health,
    telemetry::tokens,
};

pub(super) const PREFERENCE_APPLIED: HeaderName = HeaderName::from_static("preference-applied");
pub(super) const REQUIRED_HEADER: HeaderName = HeaderName::from_static(x402::REQUIRED_HEADER);
pub(super) const RECEIPT_HEADER: HeaderName = HeaderName::from_static(x402::RECEIPT_HEADER);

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
        ("toolbooth_gateway_jobs_running", handler.jobs.running() as f64),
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
    let (uri, (is_async, wait)) = (request.uri().clone(), preferences(request.headers()));
    let path = uri.path().splitn(4, '/').nth(3).unwrap_or_default();
    let started = match read_call(&handler, tool, function.clone(), path, request).await {
        Ok(call) => handler.call(call).await,
        Err(problem) => Started::Ended(problem.into()),
    };
    let reply = match started {
        Started::Ended(reply) => reply,
        Started::Job(id) => {
            let wait = if is_async { wait } else { UNTIL_END };
            match Box::pin(handler.jobs.wait_for(tool, id, wait)).await {
                Ok(JobView { ended: Some((_, reply)), .. }) => reply,
                Ok(JobView { job, .. }) => return accepted(&job),
                Err(problem) => problem.into(),
            }
        }
    };
    let demand = match &reply.outcome {
        Ok(_) => None,
        Err(problem) => Box::pin(handler.demand(tool, path, &function, problem)).await,
    };
    let mut response = answer(&handler, reply);
    set_header(&mut response, REQUIRED_HEADER, demand);
    response
}

/// A job's progress, or its answer or failure.
pub(super) async fn collect_job(
    State(handler): State<Arc<CallHandler>>,
    Path((tool, id)): Path<(String, String)>,
    headers: HeaderMap,
) -> Response {
    let (_, wait) = preferences(&headers);
    let view = async { handler.jobs.collect(tool_id(&tool)?, id.parse()?, wait).await };
    job_response(&handler, view.await)
}

/// 204 if the job is cancelled by then, and else what [`collect_job`] gives.
pub(super) async fn cancel_job(
    State(handler): State<Arc<CallHandler>>,
    Path((tool, id)): Path<(String, String)>,
) -> Response {
    match async { handler.jobs.cancel(tool_id(&tool)?, id.parse()?).await }.await {
        Ok(JobView { ended: Some((_, reply)), .. })
            if reply.outcome.as_ref().is_err_and(|it| it.code == Code::JobCancelled) =>
        {
            let mut response = StatusCode::NO_CONTENT.into_response();
            set_header(&mut response, RECEIPT_HEADER, reply.signed(&handler.state).1);
            response
        }
        view => job_response(&handler, view),
    }
}

fn job_response(handler: &CallHandler, view: Result<JobView, Problem>) -> Response {
    let mut response = match view {
        Ok(JobView { ended: Some((_, reply)), .. }) => answer(handler, reply),
        Ok(JobView { job, .. }) => accepted(&job),
        Err(problem) => refusal(problem),
    };
    // A cache may keep the answer to a `GET`.
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn accepted(job: &Job) -> Response {
    let mut headers = HeaderMap::new();
    headers.extend(HeaderValue::try_from(&job.url).ok().map(|url| (header::LOCATION, url)));
    headers.insert(header::RETRY_AFTER, HeaderValue::from(1));
    headers.insert(PREFERENCE_APPLIED, HeaderValue::from_static(RESPOND_ASYNC));
    (StatusCode::ACCEPTED, headers, Json(job)).into_response()
}

/// Whether `Prefer` asks for a job, and how long to wait first. By RFC 7240, what cannot be read in
/// it is passed over.
fn preferences(headers: &HeaderMap) -> (bool, Duration) {
    let (mut is_async, mut wait) = (false, None);
    let values = headers.get_all(PREFER_HEADER).into_iter().filter_map(|it| it.to_str().ok());
    for preference in values.flat_map(|value| value.split(',')) {
        let preference = preference.split(';').next().unwrap_or_default();
        let (name, value) = preference.split_once('=').unwrap_or((preference, ""));
        is_async |= name.trim().eq_ignore_ascii_case(RESPOND_ASYNC);
        if name.trim().eq_ignore_ascii_case("wait") {
            wait = wait.or(value.trim().trim_matches('"').parse().ok());
        }
    }
    (is_async, Duration::from_secs(wait.unwrap_or(0).min(LONGEST_WAIT_SECS)))
}

async fn read_call(
    handler: &CallHandler,
    tool: ToolId,
    function: String,
    path: &str,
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
    let mut call = Call::new(tool, function, arguments, memory);
    let payment = head.headers.get(x402::PAYMENT_HEADER);
    call.payment = payment.map(|header| x402::from_header(header.as_bytes())).transpose()?;
    (call.path, call.credentials) = (path.into(), credentials(&head.headers)?);
    call.may_be_probe = call.arguments.is_empty() && call.payment.is_none();
    Ok(call)
}

fn answer(handler: &CallHandler, reply: Reply) -> Response {
    let (outcome, settlement) = reply.signed(&handler.state);
    let mut response = outcome.map_or_else(refusal, |output| Json(output).into_response());
    set_header(&mut response, RECEIPT_HEADER, settlement);
    response
}

fn set_header(response: &mut Response, name: HeaderName, message: Option<impl Serialize>) {
    if let Some(message) = message {
        let value = HeaderValue::try_from(x402::to_header(&message)).expect("base64 is ASCII");
        response.headers_mut().insert(name, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefer_is_read_as_rfc_7240_has_it() {
        for (values, is_async, wait) in [
            (&[][..], false, 0),
            (&["respond-async"], true, 0),
            (&["return=minimal; a=b , Respond-Async ; c, WAIT = \"7\""], true, 7),
            (&["wait=5", "respond-async, wait=9"], true, 5),
            (&["wait=86400"], false, LONGEST_WAIT_SECS),
            (&["wait=-1, respond-asynchronously"], false, 0),
        ] {
            let header =
                |value| (HeaderName::from_static(PREFER_HEADER), HeaderValue::from_static(value));
            let headers = HeaderMap::from_iter(values.iter().copied().map(header));
            assert_eq!(preferences(&headers), (is_async, Duration::from_secs(wait)), "{values:?}");
        }
    }
}
