//! A call that outlasts its request, as a gateway describes it over HTTP.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use toolbooth_protocol::ToolId;
use uuid::Uuid;

use crate::{Code, Problem, tool_url};

/// The request header of RFC 7240, which may hold [`RESPOND_ASYNC`] and `wait=SECONDS`.
pub const PREFER_HEADER: &str = "prefer";
/// Asks for a [`Job`] in place of a long wait.
pub const RESPOND_ASYNC: &str = "respond-async";
/// The most that `wait` counts for. Proxies cut a silent request off after a minute.
pub const LONGEST_WAIT_SECS: u64 = 30;

/// A job's name, in 32 hex digits. Whoever knows it can collect or cancel the job, so its `Debug`
/// form hides it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct JobId(pub [u8; 16]);

/// A job that is still running: the body of a 202.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    /// Its name.
    pub id: JobId,
    /// Where `GET` collects it, and `DELETE` cancels it.
    pub url: String,
    /// When it began, in Unix seconds.
    pub started_at: u64,
    /// How long after that it fails, uncharged.
    pub timeout_seconds: u32,
    /// The last that its tool has said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
}

/// How far a job is, on its tool's word.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// How much is done, in any unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<f64>,
    /// How much there is to do, in the same unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<f64>,
    /// What it is doing. It is a stranger's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// The URL of a job of `tool`, at the gateway at `gateway`.
pub fn job_url(gateway: &str, tool: ToolId, job: JobId) -> String {
    format!("{}/jobs/{job}", tool_url(gateway, tool))
}

impl JobId {
    /// One that cannot be guessed.
    pub fn random() -> Self {
        Self(Uuid::new_v4().into_bytes())
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&Uuid::from_bytes(self.0).simple(), f)
    }
}

impl fmt::Debug for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JobId(..)")
    }
}

impl FromStr for JobId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let malformed = |_| Problem::new(Code::UnknownJob, "a job's id has 32 hex digits");
        Ok(Self(Uuid::try_parse(text.trim()).map_err(malformed)?.into_bytes()))
    }
}

impl Serialize for JobId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for JobId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
