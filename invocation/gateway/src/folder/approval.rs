//! One approved tool: what its record must go on saying, and what is sealed for it.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolbooth_protocol::{
    Address, Hash, SpawnSpec, ToolDefinition, ToolId, ToolState, ToolType, UpstreamAuth,
};
use toolbooth_transport::{Isolation, import::OperationNames};
use url::Url;

use super::seal::Sealed;

/// All that can be told of a sealed secret.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SealedSecret {
    /// The one tool that it is for.
    pub tool_id: ToolId,
    /// That tool's name when it was approved.
    pub name: String,
    /// Where in a request it goes, and its label.
    pub upstream_auth: UpstreamAuth,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) name: String,
    pub(super) pinned: Pinned,
    pub(super) endpoint: Option<Sealed>,
    pub(super) secret: Option<Sealed>,
    // Earlier releases stored none of what follows.
    /// This gateway's operator key then, if the tool named it. That key may since have been lost.
    pub(super) operator: Option<Address>,
    pub(super) selection: Option<Selection>,
    /// Where an `api` tool's OpenAPI document is.
    pub(super) document: Option<Sealed>,
    /// The keys that take the place of `secret`, and the servers that routes name.
    pub(super) access: Option<Sealed>,
    /// What can be told of each of those keys, and whether it is set.
    #[serde(default)]
    pub(super) keys: Vec<(UpstreamAuth, bool)>,
    pub(super) fixed: Option<Sealed>,
    /// Whether the upstream may lower a call's charge.
    #[serde(default)]
    pub(crate) metered: bool,
    #[serde(default)]
    pub(super) isolation: Isolation,
    /// Rises each time that the tool is read from its source, so that its processes start anew.
    #[serde(default)]
    pub(crate) generation: u64,
    /// The longest that a call may take, if calls run as jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) job_timeout_secs: Option<u32>,
}

/// What a tool's source offered when it was last read. The record says which functions were chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Selection {
    /// The functions that were left out.
    #[serde(default)]
    pub(crate) exclude: Vec<String>,
    #[serde(default)]
    pub(crate) operations: OperationNames,
    pub(crate) version: Option<String>,
    /// Whether the endpoint takes the place of the document's server.
    #[serde(default)]
    pub(crate) own_endpoint: bool,
}

/// What a seller changes of an approval. `None` keeps a part as it is.
#[derive(Default)]
pub(crate) struct SellerChoices {
    pub(crate) provenance: Option<Provenance>,
    pub(crate) metered: Option<bool>,
    /// 0 runs no more calls as jobs.
    pub(crate) job_timeout_secs: Option<u32>,
}

/// Where a tool's functions came from, for a later refresh.
pub(crate) struct Provenance {
    pub(crate) selection: Selection,
    /// `None` keeps the one that is known.
    pub(crate) document: Option<SecretString>,
}

/// The parts of a record that decide what the gateway reaches or runs, and for whom.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pinned {
    /// A new owner would earn from the old one's upstream and secret.
    owner: Option<Address>,
    /// A second gateway would honour each direct payment again.
    gateway: Option<String>,
    tool_type: ToolType,
    pub(super) endpoint: Option<String>,
    spawn_spec: Option<SpawnSpec>,
    pub(super) upstream_auth: Option<UpstreamAuth>,
    /// An `api` tool's functions hold the routes that the secret is sent to.
    functions: Option<Hash>,
}

impl Pinned {
    pub(super) fn of(record: &ToolDefinition) -> Self {
        Self {
            owner: record.owner,
            gateway: record.gateway.clone(),
            tool_type: record.tool_type,
            endpoint: record.endpoint.clone(),
            spawn_spec: record.spawn_spec.clone(),
            upstream_auth: record.upstream_auth.clone(),
            functions: record.manifest_hash.filter(|_| record.tool_type == ToolType::Api),
        }
    }

    /// Ties a secret to its tool, and to the origin or program that receives it.
    pub(super) fn secret_purpose(
        &self,
        tool: ToolId,
        private_endpoint: Option<&SecretString>,
    ) -> String {
        let Pinned { tool_type, endpoint, spawn_spec, .. } = self;
        let recipient = match spawn_spec.as_ref().filter(|_| *tool_type == ToolType::McpStdio) {
            Some(spec) => json!([spec.command, spec.args, spec.working_dir, spec.env]),
            None => {
                let url = private_endpoint.map(ExposeSecret::expose_secret).or(endpoint.as_deref());
                let url = url.and_then(|url| Url::parse(url).ok());
                json!(url.map(|url| url.origin().ascii_serialization()))
            }
        };
        format!("secret {tool} {recipient}")
    }
}

/// Whether the origin or program of one record is the other's, so that it may have the same keys.
pub(crate) fn is_same_upstream(ours: &ToolDefinition, theirs: &ToolDefinition) -> bool {
    let recipient = |record| Pinned::of(record).secret_purpose(ours.tool_id, None);
    recipient(ours) == recipient(theirs)
}

/// Whether the record names a gateway, its own or an earlier one, in place of the tool's address.
pub(crate) fn is_sealed(record: &ToolDefinition) -> bool {
    let path = format!("/tools/{}", record.tool_id);
    record.endpoint.as_ref().is_some_and(|it| it.trim_end_matches("/mcp").ends_with(&path))
}

impl Approval {
    /// The owner that it was approved with.
    pub(crate) fn owner(&self) -> Option<Address> {
        self.pinned.owner
    }

    pub(super) fn has_sealed(&self) -> bool {
        let all = [&self.endpoint, &self.secret, &self.document, &self.access, &self.fixed];
        all.iter().any(|it| it.is_some())
    }

    /// Why `record` may not be served, if it differs from what was approved or lacks its secret.
    pub(crate) fn objection(&self, record: &ToolDefinition) -> Option<String> {
        let (then, now) = (&self.pinned, Pinned::of(record));
        let changes = [
            ("owner", then.owner != now.owner),
            ("gateway", then.gateway != now.gateway),
            ("tool_type", then.tool_type != now.tool_type),
            ("endpoint", then.endpoint != now.endpoint),
            ("spawn_spec", then.spawn_spec != now.spawn_spec),
            ("upstream_auth", then.upstream_auth != now.upstream_auth),
            ("functions", then.functions != now.functions),
        ];
        let id = record.tool_id;
        if let Some((field, _)) = changes.iter().find(|(_, changed)| *changed) {
            return Some(format!(
                "its {field} changed since it was approved: the operator can run `toolbooth gateway add {id}`"
            ));
        }
        if is_sealed(record) && self.endpoint.is_none() {
            return Some(
                "its address is not known: the operator can add it from its source".into(),
            );
        }
        let is_set = match self.keys.is_empty() {
            true => then.upstream_auth.is_none() || self.secret.is_some(),
            false => self.keys.iter().all(|(_, is_set)| *is_set),
        };
        (!is_set).then(|| {
            format!(
                "its secret is not set: the operator can run `toolbooth gateway secret set {id}`"
            )
        })
    }

    /// Whether no other gateway can have become the tool's operator since this approval.
    pub(crate) fn has_operator_of(&self, tool: &ToolState) -> bool {
        tool.operator.is_none() || tool.operator == self.operator
    }
}
