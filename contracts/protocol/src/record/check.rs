//! What makes a record valid.

use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{SpawnSpec, ToolDefinition, ToolType, UpstreamAuth, functions};
use crate::{Address, ToolError, limits, rules};

/// Query parameters whose value is taken for a credential, without `-` and `_`.
const CREDENTIAL_PARAMETERS: [&str; 10] = [
    "accesskey",
    "accesstoken",
    "apikey",
    "apitoken",
    "auth",
    "authtoken",
    "key",
    "password",
    "secret",
    "token",
];

/// How the name of a variable or option that holds a credential ends.
const CREDENTIAL_SETTINGS: [&str; 4] = ["key", "password", "secret", "token"];
const CARRIES_A_CREDENTIAL: &str = "carries a credential, which would be public for good: remove it, and label it in upstream_auth";

/// The longest `spawn_spec.timeout_secs`: a day.
const MAX_TIMEOUT_SECS: u64 = 24 * 60 * 60;

/// What is wrong with a record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// It breaks the wallet rule, for which the contract would refuse it.
    #[error("creator_wallet: {name}: {0}", name = .0.name())]
    Wallet(ToolError),
    /// A field is missing, malformed or too large.
    #[error("{field}: {reason}")]
    Field {
        /// The field's path, such as `spawn_spec.command`.
        field: String,
        /// The cause.
        reason: String,
    },
}

impl RecordError {
    pub(super) fn field(field: impl Into<String>, reason: impl ToString) -> Self {
        Self::Field { field: field.into(), reason: reason.to_string() }
    }
}

pub(super) fn ensure(condition: bool, field: &str, reason: &str) -> Result<(), RecordError> {
    if condition { Ok(()) } else { Err(RecordError::field(field, reason)) }
}

/// Deserializes a record, naming the field at fault.
pub(super) fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, RecordError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        RecordError::field(if path == "." { "record" } else { &path }, error.inner())
    })
}

/// Whether any key or string holds U+0000, which databases and C programs cannot carry.
pub(super) fn holds_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(holds_nul),
        Value::Object(map) => map.iter().any(|(key, item)| key.contains('\0') || holds_nul(item)),
        _ => false,
    }
}

impl ToolDefinition {
    /// Checks all that can be checked without a chain: the wallet rule, every field and limit, and
    /// that no URL or command would publish a credential.
    pub fn validate_for_registration(&self) -> Result<(), RecordError> {
        rules::check_wallet(self.price_per_call, self.creator_wallet, Address::ZERO)
            .map_err(RecordError::Wallet)?;
        self.check_publishable()
    }

    pub(super) fn check_publishable(&self) -> Result<(), RecordError> {
        self.check_fields()?;
        self.definition_bytes()?;
        check_no_credential("endpoint", self.endpoint.as_deref())?;
        check_no_credential("gateway", self.gateway.as_deref())?;
        let is_usable = self.receipt_key.is_none_or(|key| key.is_usable());
        ensure(is_usable, "receipt_key", "is no key, or one for which anyone can sign")?;
        ensure(self.job_timeout_secs != Some(0), "job_timeout_secs", "expected at least 1")?;
        self.spawn_spec.as_ref().map_or(Ok(()), check_no_secret_setting)?;
        functions::canonical(&self.functions).map(drop)
    }

    /// The checks that readers repeat, since a raw call can put anything on chain. Making one
    /// stricter would invalidate records that are already there.
    pub(super) fn check_fields(&self) -> Result<(), RecordError> {
        ensure(!self.name.trim().is_empty(), "name", "is blank")?;
        ensure(!self.name.contains(char::is_control), "name", "holds a control character")?;
        if self.name.len() > limits::NAME_BYTES {
            return Err(too_large("name", self.name.len(), limits::NAME_BYTES));
        }
        semver::Version::parse(&self.version).map_err(|_| {
            RecordError::field("version", "expected a semantic version, such as 1.0.0")
        })?;
        if let Some(did) = &self.creator_did {
            let mut parts = did.splitn(3, ':').filter(|part| !part.is_empty());
            let well_formed = parts.next() == Some("did") && parts.count() == 2;
            ensure(well_formed, "creator_did", "expected did:<method>:<id>")?;
        }
        if let Some(gateway) = &self.gateway {
            check_http_url("gateway", gateway)?;
        }
        self.check_transport()
    }

    fn check_transport(&self) -> Result<(), RecordError> {
        let kind = self.tool_type;
        let required = |field| RecordError::field(field, format!("is required for an {kind} tool"));
        let over_http = matches!(kind, ToolType::Mcp | ToolType::McpSse | ToolType::Api);
        if over_http {
            check_http_url(
                "endpoint",
                self.endpoint.as_ref().ok_or_else(|| required("endpoint"))?,
            )?;
        }
        if kind == ToolType::McpStdio {
            let spec = self.spawn_spec.as_ref().ok_or_else(|| required("spawn_spec"))?;
            ensure(!spec.command.trim().is_empty(), "spawn_spec.command", "is blank")?;
            let in_range = (1..=MAX_TIMEOUT_SECS).contains(&spec.timeout_secs);
            ensure(
                in_range,
                "spawn_spec.timeout_secs",
                &format!("expected 1 to {MAX_TIMEOUT_SECS}"),
            )?;
        }
        let fits = match self.upstream_auth {
            None => true,
            Some(UpstreamAuth::EnvVar { .. }) => kind == ToolType::McpStdio,
            Some(_) => over_http,
        };
        let reason = format!(
            "does not fit tool_type {kind}: env_var is for mcp-stdio, the others for mcp, mcp-sse and api"
        );
        ensure(fits, "upstream_auth.kind", &reason)
    }
}

pub(super) fn too_large(field: &str, size: usize, limit: usize) -> RecordError {
    RecordError::field(field, format!("takes {size} bytes, and the limit is {limit}"))
}

fn check_http_url(field: &str, url: &str) -> Result<(), RecordError> {
    let is_http = Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    ensure(is_http, field, "expected an http:// or https:// URL")
}

fn check_no_credential(field: &str, url: Option<&str>) -> Result<(), RecordError> {
    let Some(Ok(url)) = url.map(Url::parse) else { return Ok(()) };
    let in_query = url.query_pairs().any(|(name, _)| {
        CREDENTIAL_PARAMETERS.contains(&name.to_lowercase().replace(['-', '_'], "").as_str())
    });
    ensure(
        url.username().is_empty() && url.password().is_none() && !in_query,
        field,
        CARRIES_A_CREDENTIAL,
    )
}

fn check_no_secret_setting(spec: &SpawnSpec) -> Result<(), RecordError> {
    for (name, value) in &spec.env {
        let field = format!("spawn_spec.env.{}", name.escape_debug());
        ensure(!is_secret_setting(name, value), &field, CARRIES_A_CREDENTIAL)?;
    }
    let mut option = "";
    for (index, word) in spec.args.iter().enumerate() {
        let is_secret = is_secret_setting(option, word)
            || word.split_once('=').is_some_and(|(name, value)| is_secret_setting(name, value));
        ensure(!is_secret, &format!("spawn_spec.args[{index}]"), CARRIES_A_CREDENTIAL)?;
        option = if word.starts_with('-') && !word.contains('=') { word } else { "" };
    }
    Ok(())
}

/// A path, a placeholder such as `${KEY}` or `your-key`, and `SORT_KEY=name` are none.
fn is_secret_setting(name: &str, value: &str) -> bool {
    let (name, lower) = (name.to_lowercase(), value.to_lowercase());
    let is_given = value.starts_with(char::is_alphanumeric)
        && !["your", "xxx", "..."].iter().any(|mark| lower.contains(mark));
    let is_like_key = value.len() >= 12 && value.contains(|c: char| c.is_ascii_digit());
    let is_named = CREDENTIAL_SETTINGS.iter().any(|ending| name.ends_with(ending));
    is_named && is_given && (is_like_key || name.ends_with("password"))
        || Url::parse(value).is_ok_and(|url| url.password().is_some())
}
