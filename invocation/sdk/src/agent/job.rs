//! Calls that outlast their request. They `start` as any call does, and are then `follow`ed.

pub(super) mod follow;
pub(super) mod start;

use std::time::Instant;

use futures::{StreamExt, stream};
use serde_json::{Map, Value};
use toolbooth_protocol::{Amount, ToolId};

use super::{Agent, backoff::Backoff, call::Answer, gateway::Ask, options::CallOptions};
use crate::{
    error::Result,
    wallet::job::{Job, JobStatus, Part},
};

/// Gateways that a list of jobs asks at once.
const PARALLEL_ASKS: usize = 16;

impl Agent {
    /// Starts a call as [`call_with`](Self::call_with) does, and returns as soon as it is a job.
    /// Any agent with this signer and data folder can collect that later. If the tool runs no jobs,
    /// this waits for its answer, and keeps that as a job which has ended.
    pub async fn start_job(
        &self,
        tool: ToolId,
        function: &str,
        arguments: Value,
        options: &CallOptions,
    ) -> Result<Job> {
        let options = CallOptions { detach: true, ..options.clone() };
        let answer = self.call_with(tool, function, arguments, &options).await?;
        Ok(answer.job.expect("a detached call gives a job"))
    }

    /// Waits for a job's end, and gives what its call would have. It can be asked for again.
    pub async fn wait_job(&self, id: &str) -> Result<Answer> {
        self.wait_job_with(id, &CallOptions::default()).await
    }

    /// As [`wait_job`](Self::wait_job), with a limit on the wait, or a watcher.
    pub async fn wait_job_with(&self, id: &str, options: &CallOptions) -> Result<Answer> {
        let since = Instant::now();
        self.confirm_job(id, options).await?;
        follow::wait(&self.cx, &self.gateways, id, options, since).await
    }

    /// How a job stands now. If it has ended, the wallet has its result.
    pub async fn job(&self, id: &str) -> Result<Job> {
        follow::ask(&self.cx, &self.gateways, follow::find(&self.cx, id)?, Ask::Result(0)).await
    }

    /// The same for all of the signer's jobs, the oldest first. One whose gateway does not answer
    /// is given as it was last known.
    pub async fn jobs(&self) -> Result<Vec<Job>> {
        let asks = Vec::from_iter(follow::list(&self.cx)?.into_iter().map(|local| async move {
            let known = local.report(None);
            follow::ask(&self.cx, &self.gateways, local, Ask::Result(0)).await.unwrap_or(known)
        }));
        Ok(stream::iter(asks).buffered(PARALLEL_ASKS).collect().await)
    }

    /// Stops a job, which then costs nothing. One that has succeeded already stays so.
    pub async fn cancel_job(&self, id: &str) -> Result<Job> {
        self.confirm_job(id, &CallOptions::default()).await?;
        let mut backoff = Backoff::new(self.cx.options.patience);
        loop {
            let local = follow::find(&self.cx, id)?;
            let asked = follow::ask(&self.cx, &self.gateways, local, Ask::Cancel).await;
            let is_open = asked
                .as_ref()
                .map_or_else(|it| it.is_transient(), |it| it.status == JobStatus::Running);
            if !is_open || !backoff.wait().await {
                return asked;
            }
        }
    }

    /// The arguments that a job was started with.
    pub fn job_arguments(&self, id: &str) -> Result<Map<String, Value>> {
        self.wallet().job_files().read(&follow::find(&self.cx, id)?.id, Part::Arguments)
    }

    /// How a job stood when its gateway was last asked.
    pub fn job_as_last_known(&self, id: &str) -> Result<Job> {
        Ok(follow::find(&self.cx, id)?.report(None))
    }

    /// Whether the tool's calls are jobs, as it was last read.
    pub(crate) async fn runs_jobs(&self, tool: ToolId) -> bool {
        let cached = self.cache.recall(&self.cx, tool, None).await;
        cached.is_ok_and(|it| it.record.job_timeout_secs.is_some())
    }

    /// Repeats the request of a job whose caller was killed before the gateway's reply.
    async fn confirm_job(&self, id: &str, options: &CallOptions) -> Result<()> {
        // With this limit the call can only take up the payment that it was sent with.
        let options = CallOptions {
            max_price: Some(Amount::ZERO),
            api_key: options.api_key.clone(),
            new_job: true,
            detach: true,
            ..CallOptions::default()
        };
        let mut backoff = Backoff::new(self.cx.options.patience);
        loop {
            let local = follow::find(&self.cx, id)?;
            if !local.is_unconfirmed() {
                return Ok(());
            }
            // A free call takes up no payment, so each round would start the work anew.
            let tool = self.cache.read(&self.cx, local.purpose.tool).await?;
            if self.cx.price_of(&tool.record, &local.function).is_zero() {
                let reason = "its gateway has not confirmed it, and its function is now free";
                return Err(follow::unreachable(&local, reason));
            }
            let arguments = self.job_arguments(id)?;
            match self.send(local.purpose.tool, &local.function, &arguments, &options).await {
                Ok(Answer { job: Some(job), .. }) => start::release(&self.cx, &job.id),
                Ok(answer) => _ = start::ended(&self.cx, local, &arguments, answer)?,
                // The call that has its payment is still under way.
                Err(error) if error.is_denied() && backoff.wait().await => {}
                Err(error) if error.is_denied() => {
                    return Err(follow::unreachable(&local, "its gateway has not confirmed it"));
                }
                Err(error) => return Err(error),
            }
        }
    }
}
