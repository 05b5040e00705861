//! The payer's own record of one job. Its arguments and its result may be large, and are files.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toolbooth_files::{create_private_dir, replace};
use toolbooth_protocol::{Address, Amount, Hash, ReceiptKey, Revision, ToolId};
use toolbooth_transport::{
    Code, Output,
    job::{JobId, Progress},
};

use super::{
    account::NO_REQUEST,
    receipt::{Purpose, Receipt},
    system::{DAY, random, unix_now},
};
use crate::error::{Error, Result};

/// A job's arguments are written just before its record, so only an older file can be left over.
const LEFT_OVER_AFTER: Duration = Duration::from_secs(600);

/// A call that goes on at its gateway, whether or not anyone waits for it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Job {
    /// Its name in this wallet. It is no secret, and means nothing elsewhere.
    #[serde(rename = "job")]
    pub id: String,
    /// The tool.
    pub tool_id: ToolId,
    /// The function that was called.
    pub function: String,
    /// How it stood when its gateway was last asked.
    pub status: JobStatus,
    /// What it cost if it has succeeded, and otherwise the most that it could.
    pub price: Amount,
    /// When it began, in Unix seconds.
    pub started_at: u64,
    /// When it fails uncharged, if it is still running then.
    pub ends_by: u64,
    /// Until when the wallet keeps it, with its payment's secret and its result.
    pub kept_until: u64,
    /// How far it is, on its tool's word.
    pub progress: Option<Progress>,
}

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum JobStatus {
    /// Its price is set aside.
    Running,
    /// It has an answer, and is charged.
    Succeeded,
    /// It reported an error, or ran out of time, or its gateway lost it.
    Failed,
    /// It was stopped on request.
    Cancelled,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LocalJob {
    pub(crate) id: String,
    pub(crate) purpose: Purpose,
    pub(crate) function: String,
    /// The hash of what was asked.
    pub(crate) request: Hash,
    pub(crate) gateway: String,
    /// The gateway's secret name for it, once that has come.
    pub(crate) remote: Option<JobId>,
    pub(crate) payment: Option<JobPayment>,
    pub(crate) price: Amount,
    pub(crate) started_at: u64,
    pub(crate) timeout_secs: u64,
    pub(crate) status: JobStatus,
    /// Whether a caller has been given its result.
    pub(crate) collected: bool,
    /// The wallet in which its call is waiting.
    pub(crate) holder: Option<u64>,
}

/// All that it takes to book a call's payment, and to check its receipt.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JobPayment {
    /// The handle of the deposit that pays. A direct payment has none.
    pub(crate) deposit: Option<Hash>,
    /// As it is if the whole price is charged.
    pub(crate) receipt: Receipt,
    pub(crate) sale: Sale,
}

/// What a signed receipt must agree with, beside the call and its charge.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sale {
    pub(crate) payer: Address,
    pub(crate) revision: Revision,
    /// The key that the tool's record names at that revision.
    pub(crate) key: Option<ReceiptKey>,
}

/// How a job ended.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JobResult {
    Answer { output: Output, receipt: Option<Box<Receipt>>, kept: Option<Amount> },
    Failure { code: Code, detail: String },
}

/// The folder with each job's arguments and result.
pub(crate) struct JobFiles(pub(super) PathBuf);

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Part {
    Arguments,
    Result,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match self.status {
            JobStatus::Running => "is running",
            JobStatus::Succeeded => "has succeeded",
            JobStatus::Failed => "has failed",
            JobStatus::Cancelled => "is cancelled",
        };
        write!(f, "Job {} {status}", self.id)?;
        self.progress_text().map_or(Ok(()), |progress| write!(f, " ({progress})"))
    }
}

impl Job {
    /// Its progress in words, such as `3 of 10: "rendering"`. A stranger wrote what is quoted.
    pub fn progress_text(&self) -> Option<String> {
        let Progress { progress, total, message, .. } = self.progress.as_ref()?;
        let count =
            progress.map(|done| total.map_or(done.to_string(), |it| format!("{done} of {it}")));
        let parts =
            Vec::from_iter(count.into_iter().chain(message.iter().map(|it| format!("{it:?}"))));
        (!parts.is_empty()).then(|| parts.join(": "))
    }
}

impl LocalJob {
    /// One that starts now, and that no gateway has heard of.
    pub(crate) fn new(purpose: Purpose, function: &str) -> io::Result<Self> {
        Ok(Self {
            id: format!("{:016x}", u64::from_le_bytes(random()?)),
            purpose,
            function: function.into(),
            request: NO_REQUEST,
            gateway: String::new(),
            remote: None,
            payment: None,
            price: Amount::ZERO,
            started_at: unix_now(),
            timeout_secs: 0,
            status: JobStatus::Running,
            collected: false,
            holder: None,
        })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.status == JobStatus::Running
    }

    /// Whether its request may have been sent, and no reply to that has been read.
    pub(crate) fn is_unconfirmed(&self) -> bool {
        self.is_running() && self.remote.is_none()
    }

    /// Whether it is running, on the payment that has this memo.
    pub(crate) fn uses(&self, memo: Hash) -> bool {
        self.is_running() && self.payment.as_ref().is_some_and(|it| it.receipt.memo == memo)
    }

    pub(crate) fn ends_by(&self) -> u64 {
        self.started_at.saturating_add(self.timeout_secs)
    }

    /// A gateway keeps an answer for a day after the job's end.
    pub(crate) fn kept_until(&self) -> u64 {
        self.ends_by().saturating_add(DAY)
    }

    pub(crate) fn report(&self, progress: Option<Progress>) -> Job {
        Job {
            id: self.id.clone(),
            tool_id: self.purpose.tool,
            function: self.function.clone(),
            status: self.status,
            price: self.price,
            started_at: self.started_at,
            ends_by: self.ends_by(),
            kept_until: self.kept_until(),
            progress: progress.filter(|_| self.is_running()),
        }
    }
}

impl JobResult {
    pub(crate) fn status(&self) -> JobStatus {
        match self {
            Self::Answer { output, receipt: None, .. } if output.is_error() => JobStatus::Failed,
            Self::Answer { .. } => JobStatus::Succeeded,
            Self::Failure { code: Code::JobCancelled, .. } => JobStatus::Cancelled,
            Self::Failure { .. } => JobStatus::Failed,
        }
    }
}

impl JobFiles {
    pub(crate) fn write(&self, id: &str, part: Part, content: &impl Serialize) -> io::Result<()> {
        create_private_dir(&self.0)?;
        replace(&self.path(id, part), &serde_json::to_vec(content)?)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, id: &str, part: Part) -> Result<T> {
        let path = self.path(id, part);
        let read = fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
        read.map_err(|error| Error::UnreadableWallet { path, reason: error.to_string() })
    }

    /// One that stays is removed later, as left over.
    pub(crate) fn remove(&self, id: &str, part: Part) {
        let _ = fs::remove_file(self.path(id, part));
    }

    /// Removes the files of jobs that are not `known`. Another process may be doing so too.
    pub(super) fn remove_left_over(&self, known: impl Fn(&str) -> bool) {
        let is_old = |path: &Path| {
            let age = path.metadata().and_then(|it| it.modified()).ok()?.elapsed().ok()?;
            Some(age > LEFT_OVER_AFTER)
        };
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let id = name.to_str().and_then(|name| name.split('.').next());
            if !id.is_some_and(&known) && is_old(&path) == Some(true) {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn path(&self, id: &str, part: Part) -> PathBuf {
        self.0.join(format!("{id}.{part}.json"))
    }
}
