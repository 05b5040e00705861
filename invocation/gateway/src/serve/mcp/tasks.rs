//! Jobs as MCP's tasks: in the Tasks extension, and as MCP 2025-11-25 has them.

use std::time::{Duration, UNIX_EPOCH};

use rmcp::{ErrorData, model::ErrorCode};
use serde_json::{Value, json};
use toolbooth_protocol::ToolId;
use toolbooth_transport::{
    Code, Problem,
    job::{Job, JobId, Progress},
};

use super::{
    caller::Caller,
    result::{PROBLEM_KEY, result},
};
use crate::{
    clock::unix_now,
    config::ANSWER_LIFE_SECS,
    handler::{CallHandler, JobView, UNTIL_END},
};

const POLL_MILLIS: u32 = 1000;
const RELATED_TASK_KEY: &str = "io.modelcontextprotocol/related-task";

/// Answers a request of the family `tasks/*`.
pub(super) async fn answer(
    handler: &CallHandler,
    tool: ToolId,
    caller: &Caller,
    method: &str,
    params: &Value,
) -> Result<Value, ErrorData> {
    if caller.is_modern && !caller.takes_tasks {
        let needed = rmcp::model::ClientCapabilities::builder().enable_tasks().build();
        return Err(ErrorData::missing_required_client_capability(needed));
    }
    let id: JobId = params["taskId"].as_str().unwrap_or_default().parse().map_err(error)?;
    let view = match method {
        "tasks/cancel" => handler.jobs.cancel(tool, id).await,
        "tasks/result" => handler.jobs.collect(tool, id, UNTIL_END).await,
        _ => handler.jobs.collect(tool, id, Duration::ZERO).await,
    };
    let view = view.map_err(error)?;
    let mut task = describe(&view, caller.takes_tasks);
    let (is_cancelled, JobView { function, ended, .. }) = (task["status"] == "cancelled", view);
    match (method, caller.takes_tasks, ended) {
        ("tasks/result", _, Some((_, reply))) => {
            let mut result = Value::from(result(handler, tool, &function, caller, reply).await?);
            result["_meta"][RELATED_TASK_KEY] = json!({ "taskId": id });
            Ok(result)
        }
        ("tasks/cancel", false, Some(_)) if !is_cancelled => {
            Err(ErrorData::invalid_params("the task has ended already", None))
        }
        (_, false, _) => Ok(task),
        ("tasks/get", true, ended) => {
            if let Some((_, reply)) = ended {
                match result(handler, tool, &function, caller, reply).await {
                    Ok(mut result) if is_cancelled => {
                        task["_meta"] = result.remove("_meta").unwrap_or(json!({}));
                    }
                    Ok(result) => task["result"] = result.into(),
                    Err(error) => (task["status"], task["error"]) = (json!("failed"), json!(error)),
                }
            }
            task["resultType"] = "complete".into();
            Ok(task)
        }
        // No job asks for input, so `tasks/update` has nothing to deliver.
        (_, true, _) => Ok(json!({ "resultType": "complete" })),
    }
}

/// The result of a `tools/call` that has become this job.
pub(super) fn created(view: &JobView, is_extension: bool) -> Value {
    let mut task = describe(view, is_extension);
    if !is_extension {
        return json!({ "task": task });
    }
    task["resultType"] = "task".into();
    task
}

fn describe(JobView { job, ended, .. }: &JobView, is_extension: bool) -> Value {
    let Job { id, started_at, timeout_seconds, progress, .. } = job;
    let failure = ended.as_ref().map(|(_, reply)| reply.outcome.as_ref().err());
    let (status, message) = match failure {
        None => ("working", progress.as_ref().and_then(in_words)),
        Some(None) => ("completed", None),
        Some(Some(it)) if it.code == Code::JobCancelled => ("cancelled", Some(it.detail.clone())),
        // In the extension a result with `isError` completes its task.
        Some(Some(it)) => (if is_extension { "completed" } else { "failed" }, Some(it.to_string())),
    };
    let time = |secs| humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(secs));
    let updated_at = ended.as_ref().map_or_else(unix_now, |(at, _)| *at);
    let life = ended
        .as_ref()
        .map_or((*timeout_seconds).into(), |_| updated_at.saturating_sub(*started_at));
    let (ttl, poll) =
        if is_extension { ("ttlMs", "pollIntervalMs") } else { ("ttl", "pollInterval") };
    let mut task = json!({
        "taskId": id,
        "status": status,
        "createdAt": time(*started_at).to_string(),
        "lastUpdatedAt": time(updated_at).to_string(),
        ttl: (life + ANSWER_LIFE_SECS) * 1000,
        poll: POLL_MILLIS,
    });
    if let Some(message) = message {
        task["statusMessage"] = message.into();
    }
    task
}

fn in_words(progress: &Progress) -> Option<String> {
    progress
        .message
        .clone()
        .or_else(|| Some(format!("{} of {}", progress.progress?, progress.total?)))
}

/// A problem where no result with `isError` can stand.
pub(super) fn error(problem: Problem) -> ErrorData {
    let code = match problem.status {
        429 | 500.. => ErrorCode::INTERNAL_ERROR,
        _ => ErrorCode::INVALID_PARAMS,
    };
    ErrorData::new(code, problem.detail.clone(), Some(json!({ PROBLEM_KEY: problem })))
}
