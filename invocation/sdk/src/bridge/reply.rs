//! What a client gets back.

use std::time::Duration;

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, from_value, json};

use super::runs::ANSWER_LIFE;
use crate::{FailureKind, ToolFailure, ToolResult};

const RECEIPT_KEY: &str = "toolbooth/receipt";
const ERROR_KEY: &str = "toolbooth/error";
/// In a result, the job that it tells of. In a request, `wait` or `detach`.
pub(super) const JOB_KEY: &str = "toolbooth/job";
const SHARED_KEY: &str = "toolbooth/shared";
/// Many clients show a model only the structured content, so that has the bridge's words too.
const NOTICES_KEY: &str = "toolbooth/notices";

/// The tool's own content, then the receipt. Its `_meta` is dropped, so that it cannot forge one.
pub(super) fn reply(result: ToolResult) -> CallToolResult {
    let text = || vec![ContentBlock::text(result.error.as_ref().unwrap_or(&result.output))];
    let whole = result.mcp.and_then(|output| from_value::<CallToolResult>(output.0.into()).ok());
    let (content, structured) =
        whole.map_or_else(|| (text(), None), |whole| (whole.content, whole.structured_content));
    let mut reply = CallToolResult::success(content);
    (reply.is_error, reply.structured_content) =
        (Some(!result.success), structured.map(own_object));
    if let Some(receipt) = result.receipt {
        let (amount, currency) = (receipt.amount.tokens(), receipt.currency());
        let mut notice = format!("Toolbooth paid {amount} {currency} for this call.");
        if let Some(problem) = &receipt.problem {
            notice += &format!(" Tell the user that it has no valid receipt: {problem}.");
        }
        add_notice(&mut reply, notice);
        reply.meta.get_or_insert_default().insert(RECEIPT_KEY.into(), json!(receipt));
    }
    if let Some(job) = result.job {
        reply.meta.get_or_insert_default().insert(JOB_KEY.into(), json!(job));
    }
    reply
}

/// For a call that will be a job, and is still being paid for or sent.
pub(super) fn starting() -> CallToolResult {
    let notice = "This call is running as a job, which is still being started. To collect its answer, \
                  make the same call again, without \"again\". That waits for this job, and does not \
                  pay twice.";
    let mut reply = reply(ToolResult::ok(notice));
    reply.structured_content = Some(json!({ "status": "running", "notice": notice }));
    reply
}

/// Whether `reply` only tells of a job. No tool can forge that.
pub(super) fn tells_of_job(reply: &CallToolResult) -> bool {
    reply.meta.as_ref().is_some_and(|meta| meta.contains_key(JOB_KEY))
}

/// The failure in words for a model, and by name and kind for a program. No tool can forge those.
pub(super) fn refusal(ToolFailure { kind, message, retryable }: ToolFailure) -> CallToolResult {
    let name = message.split_once(": ").map(|(name, _)| name);
    let name = name
        .filter(|name| kind != FailureKind::Tool && name.chars().all(|c| c.is_ascii_alphabetic()));
    let cause =
        json!({ "name": name.unwrap_or("ToolFailed"), "kind": kind, "retryable": retryable });
    let mut reply = reply(ToolResult::failed(message));
    reply.meta.get_or_insert_default().insert(ERROR_KEY.into(), cause);
    reply
}

/// Says in `reply` that it is an earlier call's, how old it is, and how to get a new one.
pub(super) fn mark_shared(reply: &mut CallToolResult, age: Duration, offers_again: bool) {
    let (seconds, left) = (age.as_secs(), ANSWER_LIFE.saturating_sub(age).as_secs() + 1);
    let remedy = match (reply.is_error == Some(true), offers_again) {
        (true, _) => "The next repeat makes a new call.".into(),
        (false, true) => r#"To buy a new one, repeat the call with "again": true."#.into(),
        (false, false) => format!("To buy a new one, repeat the call in {left} seconds."),
    };
    add_notice(
        reply,
        format!(
            "This repeats a call that may have timed out, so it shares that call's run, payment and \
         answer: nothing more was paid. The answer is {seconds} seconds old. {remedy}"
        ),
    );
    let shared = json!({ "age_seconds": seconds });
    reply.meta.get_or_insert_default().insert(SHARED_KEY.into(), shared);
}

/// A client from before MCP 2026-07-28 takes only an object. No tool may forge a notice in it.
fn own_object(structured: Value) -> Value {
    let Value::Object(mut members) = structured else { return json!({ "result": structured }) };
    members.remove(NOTICES_KEY);
    members.into()
}

fn add_notice(reply: &mut CallToolResult, notice: String) {
    if let Some(Value::Object(members)) = &mut reply.structured_content
        && let Value::Array(notices) = members.entry(NOTICES_KEY).or_insert(json!([]))
    {
        notices.push(notice.as_str().into());
    }
    reply.content.push(ContentBlock::text(notice));
}
