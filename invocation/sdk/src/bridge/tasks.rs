//! Jobs as tasks of MCP's Tasks extension. They are the wallet's, so they outlive the bridge.

use rmcp::{
    ErrorData,
    model::{CallToolResult, DetailedTask, Task, TaskPayload, TaskStatus},
};
use serde_json::{Value, json};

use super::reply::{refusal, reply};
use crate::{
    Job, JobStatus, Market, MarketError,
    wallet::system::{date, unix_now},
};

const POLL_INTERVAL_MS: u64 = 1000;

pub(super) fn task(job: &Job) -> Task {
    let (created, updated) = (date(job.started_at), date(unix_now()));
    let mut task = Task::new(&job.id, TaskStatus::Working, created, updated)
        .with_ttl_ms(job.kept_until.saturating_sub(job.started_at).saturating_mul(1000))
        .with_poll_interval_ms(POLL_INTERVAL_MS);
    task.status_message = job.progress_text();
    task
}

pub(super) async fn get(market: Option<&Market>, id: &str) -> Result<DetailedTask, ErrorData> {
    let market = market.ok_or_else(no_task)?;
    let agent = market.agent_for_job(id).map_err(error)?;
    let job = match agent.job(id).await {
        // A client gives up on a task after an error, and the gateway may only be restarting.
        Err(unreachable) if unreachable.is_transient() => {
            let task = task(&agent.job_as_last_known(id).map_err(error)?);
            let task = task.with_status_message("its gateway does not answer");
            return Ok(DetailedTask::new(task, TaskPayload::Working));
        }
        job => job.map_err(error)?,
    };
    let payload = match job.status {
        JobStatus::Running => TaskPayload::Working,
        JobStatus::Cancelled => TaskPayload::Cancelled,
        // Only an error of the protocol fails a task. A tool's failure is its result.
        JobStatus::Succeeded | JobStatus::Failed => completed(match agent.wait_job(id).await {
            Ok(answer) => reply(answer.into()),
            Err(failed) => refusal(market.failure(failed.into())),
        }),
    };
    Ok(DetailedTask::new(task(&job), payload))
}

pub(super) async fn cancel(market: Option<&Market>, id: &str) -> Result<(), ErrorData> {
    let agent = market.ok_or_else(no_task)?.agent_for_job(id).map_err(error)?;
    agent.cancel_job(id).await.map(drop).map_err(error)
}

/// A job asks for no input, so there is nothing to do with any.
pub(super) fn update(market: Option<&Market>, id: &str) -> Result<(), ErrorData> {
    market.ok_or_else(no_task)?.agent_for_job(id).map(drop).map_err(error)
}

fn completed(result: CallToolResult) -> TaskPayload {
    let Value::Object(result) = json!(result) else { unreachable!("a result is an object") };
    TaskPayload::Completed { result }
}

fn no_task() -> ErrorData {
    ErrorData::invalid_params("UnknownJob: this server has no tasks", None)
}

fn error(error: impl Into<MarketError>) -> ErrorData {
    let error = error.into();
    let message = format!("{}: {error}", error.name());
    match &error {
        MarketError::Agent(error) if !error.is_not_found() => {
            ErrorData::internal_error(message, None)
        }
        _ => ErrorData::invalid_params(message, None),
    }
}
