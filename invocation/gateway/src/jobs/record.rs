//! What the ledger keeps of a job, so that any process can answer for it or take it over.

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, Hash, ToolId};
use toolbooth_transport::{
    Caller, Code, Output, Problem, UpstreamTask,
    job::Job,
    x402::{Proof, SettlementExtra},
};

use crate::{
    clock::unix_now,
    error::{Error, Result},
    ledger::JobRow,
    receipt::Sold,
};

/// Bytes that are kept of a tool's own account of its failure, which nobody has paid for.
const FAILURE_BYTES: usize = 16 * 1024;

#[derive(Serialize, Deserialize)]
pub(crate) struct JobRecord {
    pub(crate) tool: ToolId,
    pub(crate) function: String,
    pub(crate) job: Job,
    /// The request's hash, if a payment came with it. A free job does not use that.
    pub(crate) request: Option<Hash>,
    pub(crate) commitment: Option<SettlementExtra>,
    pub(crate) state: JobState,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JobState {
    Running(Box<Resumption>),
    Ended(Box<Ending>),
}

/// What it takes to go on with a job. It has the payment's secret, so it goes when the job ends.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Resumption {
    pub(crate) task: Option<UpstreamTask>,
    pub(crate) caller: Option<Caller>,
    pub(crate) proof: Option<Proof>,
    pub(crate) price: Amount,
    pub(crate) sold: Option<Sold>,
}

/// How a job ended. The answer to a paid one is with its charge.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ending {
    pub(crate) at: u64,
    pub(crate) free_answer: Option<Output>,
    pub(crate) failure: Option<Problem>,
    /// Whether its charge failed in a way that may still have reached the disk.
    pub(crate) is_in_doubt: bool,
    /// Whether anyone has been given it. After a failure, a repeat then starts a new job.
    pub(crate) is_collected: bool,
}

impl JobRecord {
    pub(crate) fn of(row: &JobRow) -> Result<Self> {
        serde_json::from_str(&row.job).map_err(Error::ledger)
    }

    pub(super) fn write_to(&self, row: &mut JobRow) {
        row.is_running = matches!(self.state, JobState::Running(_));
        row.job = serde_json::to_string(self).expect("it is JSON");
    }

    /// When it fails for want of time, in Unix seconds. Its start was rounded down.
    pub(crate) fn deadline(&self) -> u64 {
        self.job.started_at + u64::from(self.job.timeout_seconds) + 1
    }
}

impl Ending {
    pub(crate) fn answered(free_answer: Option<Output>) -> Self {
        Self { at: unix_now(), free_answer, failure: None, is_in_doubt: false, is_collected: false }
    }

    pub(crate) fn failed(mut problem: Problem) -> Self {
        // A buyer takes a transient code for a failure to ask, and would ask for ever.
        if problem.code.is_transient() {
            problem = Problem::new(Code::JobInterrupted, problem.detail);
        }
        let is_small = |it: &Output| serde_json::to_writer(&mut [0; FAILURE_BYTES][..], it).is_ok();
        if let Some(result) = problem.result.as_mut().filter(|it| !is_small(it)) {
            let text = result.text();
            *result = Output::from_text(&text[..text.floor_char_boundary(FAILURE_BYTES)]);
            result.0.insert("isError".into(), true.into());
        }
        Self { failure: Some(problem), ..Self::answered(None) }
    }

    pub(crate) fn in_doubt() -> Self {
        let detail = "the gateway could not write the job's charge: repeat the request";
        Self { is_in_doubt: true, ..Self::failed(Problem::new(Code::JobInterrupted, detail)) }
    }
}
