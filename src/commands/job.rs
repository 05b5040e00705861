//! `job`.

use std::path::PathBuf;

use anyhow::Result;
use secrecy::SecretString;
use toolbooth_sdk::{CallOptions, JobStatus};

use super::{call, receipt};
use crate::{output, session::Session};

#[derive(clap::Subcommand)]
pub(crate) enum Job {
    /// Show your jobs, each until 24 hours after its timeout
    List,
    /// Wait for a job's end, and print its answer
    Wait {
        /// What `call` or `job list` printed
        id: String,
        /// Save the seller's signed receipt, with the request and the answer
        #[arg(long, value_name = "FILE")]
        receipt: Option<PathBuf>,
        /// The API key that its call had; it is needed only if that was killed as it started the job
        #[arg(long, value_name = "K")]
        api_key: Option<SecretString>,
        /// The largest reply to read [default: 16777216]
        #[arg(long, value_name = "BYTES")]
        max_reply: Option<usize>,
    },
    /// Stop a job, which then costs nothing
    Cancel {
        /// What `call` or `job list` printed
        id: String,
    },
}

impl Job {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List => list(session).await,
            Self::Wait { id, receipt, api_key, max_reply } => {
                receipt.as_deref().map(receipt::check_writable).transpose()?;
                let agent = call::agent(session, max_reply).await?;
                let (job, mut options) = (agent.job_as_last_known(&id)?, CallOptions::default());
                (options.api_key, options.on_job) = (api_key, Some(call::show_progress()));
                let answer = agent.wait_job_with(&id, &options).await?;
                if let Some(path) = &receipt {
                    receipt::save(path, agent.job_arguments(&id)?, &answer);
                }
                call::show(session, job.tool_id, &job.function, answer)
            }
            Self::Cancel { id } => {
                let job = call::agent(session, None).await?.cancel_job(&id).await?;
                call::show_job(session, &job);
                match job.status {
                    JobStatus::Succeeded => output::note(format!(
                        "It had finished already, and is charged: `toolbooth job wait {}` prints its answer.",
                        job.id
                    )),
                    JobStatus::Running => {
                        output::note("Its gateway has not stopped it yet: run this again.")
                    }
                    _ => {}
                }
                Ok(())
            }
        }
    }
}

async fn list(session: &Session) -> Result<()> {
    let jobs = call::agent(session, None).await?.jobs().await?;
    let header = ["Id", "Tool", "Function", "Status", "Price", "Started", "Progress"];
    session.out.list(&jobs, header, |job| {
        [
            job.id.clone(),
            job.tool_id.to_string(),
            job.function.clone(),
            job.status.to_string(),
            output::price(job.price),
            output::time(job.started_at),
            output::optional(job.progress_text()),
        ]
    });
    if jobs.is_empty() {
        session.out.say("No jobs. Start one with `toolbooth call TOOL --detach`.");
    }
    Ok(())
}
