//! The record's fields.

use std::{collections::BTreeMap, time::UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::{Function, ReceiptKey};
use crate::{Address, Amount, Hash, Revision, Status, ToolId};

/// A tool as files and APIs write it: a superset of `tenzro-types`' record, under the same keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// Unique, and never reused.
    #[serde(default = "ToolId::random")]
    pub tool_id: ToolId,
    /// A name for people, in any script. Unique among its owner's tools.
    pub name: String,
    /// A semantic version.
    #[serde(default = "default_version")]
    pub version: String,
    /// How the tool is reached.
    pub tool_type: ToolType,
    /// The URL at which the tool itself answers.
    pub endpoint: Option<String>,
    /// What the tool does.
    #[serde(default)]
    pub description: String,
    /// Tags for discovery.
    #[serde(default)]
    pub capabilities: Vec<String>,
    /// One category for discovery.
    #[serde(default = "default_category")]
    pub category: String,
    /// The creator's DID. Only a claim: the owner is whoever signed.
    pub creator_did: Option<String>,
    /// Where the creator's share goes. Required when the price is not zero.
    pub creator_wallet: Option<Address>,
    /// The price of one call. Zero is free.
    #[serde(default)]
    pub price_per_call: Amount,
    /// Whether it can be called.
    #[serde(default)]
    pub status: ToolStatus,
    /// Why it is inactive, when it is.
    pub inactive_reason: Option<InactiveReason>,
    /// When it was registered, in Unix seconds.
    #[serde(default = "unix_now")]
    pub created_at: u64,
    /// When it was last seen alive, in Unix seconds.
    #[serde(default = "unix_now")]
    pub last_seen_at: u64,
    /// Paid calls, plus the free calls that its heartbeats report.
    #[serde(default)]
    pub invocation_count: u64,
    /// How a gateway authenticates to the tool.
    pub upstream_auth: Option<UpstreamAuth>,
    /// How an `mcp-stdio` tool is started.
    pub spawn_spec: Option<SpawnSpec>,
    /// Who may call it. `None` admits everyone, and an empty list nobody.
    pub allowed_to_subjects: Option<Vec<String>>,
    /// The URL at which agents pay and call.
    pub gateway: Option<String>,
    /// The key with which its gateway signs receipts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt_key: Option<ReceiptKey>,
    /// The longest that a call may take, if its gateway runs calls as jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_timeout_secs: Option<u32>,
    /// The callable functions.
    #[serde(default)]
    pub functions: Vec<Function>,
    /// Who registered or last accepted it. Set by the chain.
    pub owner: Option<Address>,
    /// A hot key that the owner names, which may send heartbeats.
    pub operator: Option<Address>,
    /// Its revision. Set by the chain.
    pub revision: Option<Revision>,
    /// The keccak-256 of the functions' RFC 8785 form. Set by the chain.
    pub manifest_hash: Option<Hash>,
}

/// How a tool is reached.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum ToolType {
    /// MCP over Streamable HTTP.
    Mcp,
    /// MCP over the legacy SSE transport.
    McpSse,
    /// MCP over a child process's standard streams.
    McpStdio,
    /// A REST service.
    Api,
    /// Built into a gateway.
    Native,
}

/// Whether a tool can be called.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum ToolStatus {
    /// It can.
    #[default]
    Active,
    /// Not for now.
    Inactive,
    /// Never again.
    Deprecated,
}

/// Why a tool is inactive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum InactiveReason {
    /// Its owner paused it.
    Paused,
    /// It has sent no heartbeat within the TTL.
    Silent,
}

/// Where a gateway puts the secret that `sealed_secret_ref` labels. The secret is never on chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum UpstreamAuth {
    /// In `Authorization: Bearer`.
    Bearer {
        /// The secret's label.
        sealed_secret_ref: String,
    },
    /// In a header.
    Header {
        /// The header's name.
        header_name: String,
        /// The secret's label.
        sealed_secret_ref: String,
    },
    /// In a query parameter.
    QueryParam {
        /// The parameter's name.
        param_name: String,
        /// The secret's label.
        sealed_secret_ref: String,
    },
    /// In the child process's environment.
    EnvVar {
        /// The variable's name.
        env_var_name: String,
        /// The secret's label.
        sealed_secret_ref: String,
    },
}

/// How to start an `mcp-stdio` tool. It is a stranger's text, and all of it is public.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpawnSpec {
    /// The program.
    pub command: String,
    /// Its arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Its working folder.
    pub working_dir: Option<String>,
    /// Its environment.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Seconds to wait for one call.
    #[serde(default = "default_timeout")]
    pub timeout_secs: u64,
    /// Whether one process serves many calls.
    #[serde(default = "default_persistent")]
    pub persistent: bool,
}

fn default_version() -> String {
    "0.1.0".into()
}

fn default_category() -> String {
    "general".into()
}

fn default_timeout() -> u64 {
    30
}

fn default_persistent() -> bool {
    true
}

fn unix_now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl SpawnSpec {
    /// Runs `command` with no arguments, as one persistent process.
    pub fn new(command: impl Into<String>) -> Self {
        Self {
            command: command.into(),
            args: Vec::new(),
            working_dir: None,
            env: BTreeMap::new(),
            timeout_secs: default_timeout(),
            persistent: default_persistent(),
        }
    }
}

impl ToolDefinition {
    /// A free, active tool with a new id. An empty `endpoint` is none.
    pub fn new(
        name: impl Into<String>,
        version: impl Into<String>,
        tool_type: ToolType,
        endpoint: impl Into<String>,
        description: impl Into<String>,
        category: impl Into<String>,
    ) -> Self {
        let now = unix_now();
        Self {
            tool_id: ToolId::random(),
            name: name.into(),
            version: version.into(),
            tool_type,
            endpoint: Some(endpoint.into()).filter(|endpoint| !endpoint.is_empty()),
            description: description.into(),
            capabilities: Vec::new(),
            category: category.into(),
            creator_did: None,
            creator_wallet: None,
            price_per_call: Amount::ZERO,
            status: ToolStatus::Active,
            inactive_reason: None,
            created_at: now,
            last_seen_at: now,
            invocation_count: 0,
            upstream_auth: None,
            spawn_spec: None,
            allowed_to_subjects: None,
            gateway: None,
            receipt_key: None,
            job_timeout_secs: None,
            functions: Vec::new(),
            owner: None,
            operator: None,
            revision: None,
            manifest_hash: None,
        }
    }

    /// How the tool is reached.
    pub fn transport_mode(&self) -> ToolType {
        self.tool_type
    }

    /// Changes how the tool is reached.
    pub fn set_transport_mode(&mut self, mode: ToolType) {
        self.tool_type = mode;
    }

    /// Whether `subject` may call the tool. `None` is an anonymous caller.
    pub fn is_subject_allowed(&self, subject: Option<&str>) -> bool {
        self.allowed_to_subjects
            .as_ref()
            .is_none_or(|allowed| allowed.iter().any(|member| Some(member.as_str()) == subject))
    }

    /// Whether a call costs anything.
    pub fn is_paid(&self) -> bool {
        !self.price_per_call.is_zero()
    }

    /// The host that its gateway's URL leads to. One outside ASCII is in punycode, so that it cannot
    /// pass for another.
    pub fn gateway_host(&self) -> Option<String> {
        url::Url::parse(self.gateway.as_deref()?).ok()?.host_str().map(Into::into)
    }

    /// Whether the tool can be called.
    pub fn is_available(&self) -> bool {
        self.status == ToolStatus::Active
    }

    /// Marks this copy of the record as seen now. On chain, only a heartbeat does that.
    pub fn touch(&mut self) {
        self.last_seen_at = unix_now();
    }
}

impl Status {
    /// The `status` and `inactive_reason` that a record shows for this.
    pub fn in_record(self) -> (ToolStatus, Option<InactiveReason>) {
        match self {
            Self::Active => (ToolStatus::Active, None),
            Self::Paused => (ToolStatus::Inactive, Some(InactiveReason::Paused)),
            Self::Silent => (ToolStatus::Inactive, Some(InactiveReason::Silent)),
            Self::Deprecated => (ToolStatus::Deprecated, None),
        }
    }
}
