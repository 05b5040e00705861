//! The tools that the operator has approved, each with what is sealed for it.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolbooth_client::Registry;
use toolbooth_protocol::{
    Address, Hash, SpawnSpec, ToolDefinition, ToolError, ToolId, ToolState, ToolType, UpstreamAuth,
};
use url::Url;

use super::{
    Folder, Settings,
    seal::{SealKey, Sealed},
};
use crate::{
    error::{Error, Result},
    ledger::Database,
};

/// What a gateway knows of a tool and the chain does not.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Private {
    /// Where the tool really answers, if that is not the record's `endpoint`.
    pub endpoint: Option<SecretString>,
    /// What the record's `upstream_auth` labels.
    pub secret: Option<SecretString>,
}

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
    pinned: Pinned,
    endpoint: Option<Sealed>,
    secret: Option<Sealed>,
    // Earlier releases stored none of what follows.
    /// This gateway's operator key then, if the tool named it. That key may since have been lost.
    operator: Option<Address>,
    selection: Option<Selection>,
    /// Where an `api` tool's OpenAPI document is.
    document: Option<Sealed>,
}

/// How a tool's functions were chosen. It says nothing of functions that were registered otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Selection {
    manifest: Option<Hash>,
    /// Empty for all.
    only: Vec<String>,
}

/// Where a tool's functions came from, for a later refresh.
pub(crate) struct Provenance {
    pub(crate) only: Vec<String>,
    /// `None` keeps the one that is known.
    pub(crate) document: Option<SecretString>,
}

/// The parts of a record that decide what the gateway reaches or runs, and for whom.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Pinned {
    /// A new owner would earn from the old one's upstream and secret.
    owner: Option<Address>,
    /// A second gateway would honour each direct payment again.
    gateway: Option<String>,
    tool_type: ToolType,
    endpoint: Option<String>,
    spawn_spec: Option<SpawnSpec>,
    upstream_auth: Option<UpstreamAuth>,
    /// An `api` tool's functions hold the routes that the secret is sent to.
    functions: Option<Hash>,
}

impl Pinned {
    fn of(record: &ToolDefinition) -> Self {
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
}

/// Whether the record names a gateway, its own or an earlier one, in place of the tool's address.
pub(crate) fn is_sealed(record: &ToolDefinition) -> bool {
    let path = format!("/tools/{}", record.tool_id);
    record.endpoint.as_ref().is_some_and(|it| it.trim_end_matches("/mcp").ends_with(&path))
}

impl Approval {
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
        (then.upstream_auth.is_some() && self.secret.is_none()).then(|| {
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

impl Pinned {
    /// Ties a secret to its tool, and to the origin or program that receives it.
    fn secret_purpose(&self, tool: ToolId, private_endpoint: Option<&SecretString>) -> String {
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

fn endpoint_purpose(tool: ToolId) -> String {
    format!("endpoint {tool}")
}

fn document_purpose(tool: ToolId) -> String {
    format!("document {tool}")
}

impl Folder {
    /// Approves a tool exactly as `record` has it, which is one that `registry` gave. From here on,
    /// its direct payments count.
    ///
    /// What `private` leaves out stays as it was, except that a private endpoint is dropped when
    /// the record names a new one, and a secret when its origin or program has.
    pub async fn approve(
        &self,
        registry: &Registry,
        record: &ToolDefinition,
        private: Private,
    ) -> Result {
        self.approve_with(registry, record, private, None).await
    }

    pub(crate) async fn approve_with(
        &self,
        registry: &Registry,
        record: &ToolDefinition,
        private: Private,
        provenance: Option<Provenance>,
    ) -> Result {
        let tool = record.tool_id;
        if record.owner.is_none() {
            return Err(toolbooth_client::Error::from(ToolError::UnknownTool(tool)).into());
        }
        if private.secret.is_some() && record.upstream_auth.is_none() {
            return Err(Error::SecretUnused(tool));
        }
        self.enrol(registry, tool).await?;
        let operator = self.existing_operator()?.map(|signer| signer.address());

        self.edit(|settings| {
            let Private { endpoint, secret } = self.with_sealed(record, private)?;
            let (pinned, old) = (Pinned::of(record), settings.tools.get(&tool));
            let seal = |text: Option<SecretString>, purpose: String| {
                let seal = |text| self.sealing_key(settings).map(|key| key.seal(&text, &purpose));
                text.map(seal).transpose()
            };
            let (selection, document) = match provenance {
                Some(Provenance { only, document }) => {
                    (Some(Selection { manifest: record.manifest_hash, only }), document)
                }
                None => (old.and_then(|old| old.selection.clone()), None),
            };
            let new = Approval {
                name: record.name.clone(),
                secret: seal(secret, pinned.secret_purpose(tool, endpoint.as_ref()))?,
                endpoint: seal(endpoint, endpoint_purpose(tool))?,
                document: seal(document, document_purpose(tool))?
                    .or(old.and_then(|old| old.document.clone())),
                operator: operator.filter(|_| operator == record.operator),
                selection,
                pinned,
            };
            settings.tools.insert(tool, new);
            settings.vouchers_from.remove(&tool);
            Ok(())
        })
    }

    /// Counts the tool's direct payments from the last finalized block on, unless it does already.
    pub(crate) async fn enrol(&self, registry: &Registry, tool: ToolId) -> Result {
        let since = registry.finalized().await?.info().await?.log.sequence;
        let mut ledger = Database::open(&self.ledger_path(registry)).await?;
        ledger.enrol(tool, since).await?;
        ledger.close().await
    }

    /// How the record's functions were chosen, where none means all, if that is known.
    pub(crate) fn selection(&self, record: &ToolDefinition) -> Result<Option<Vec<String>>> {
        let settings = self.settings()?;
        let selection = settings.tools.get(&record.tool_id).and_then(|it| it.selection.clone());
        Ok(selection.filter(|it| it.manifest == record.manifest_hash).map(|it| it.only))
    }

    /// Where the tool's OpenAPI document is, if that is known.
    pub(crate) fn document(&self, tool: ToolId) -> Result<Option<SecretString>> {
        let document = self.settings()?.tools.get(&tool).and_then(|it| it.document.clone());
        self.open_sealed(tool, &document, &document_purpose(tool))
    }

    /// Stops serving `tool`, and forgets its secret. What its channels owe is still claimed.
    pub fn remove(&self, tool: ToolId) -> Result {
        self.edit(|settings| settings.tools.remove(&tool).map(drop).ok_or(Error::NotApproved(tool)))
    }

    /// The id and name of each approved tool.
    pub fn tools(&self) -> Result<Vec<(ToolId, String)>> {
        Ok(self.settings()?.tools.iter().map(|(id, tool)| (*id, tool.name.clone())).collect())
    }

    /// Replaces an approved tool's secret. Without one, the tool is not served.
    pub fn set_secret(&self, tool: ToolId, secret: Option<&SecretString>) -> Result {
        self.edit(|settings| {
            let mut approval = settings.tools.get(&tool).ok_or(Error::NotApproved(tool))?.clone();
            if approval.pinned.upstream_auth.is_none() {
                return Err(Error::SecretUnused(tool));
            }
            approval.secret = None;
            if let Some(secret) = secret {
                let endpoint = self.unseal(tool, &approval)?.endpoint;
                let purpose = approval.pinned.secret_purpose(tool, endpoint.as_ref());
                approval.secret = Some(self.sealing_key(settings)?.seal(secret, &purpose));
            }
            settings.tools.insert(tool, approval);
            Ok(())
        })
    }

    /// The secrets that are sealed here.
    pub fn secrets(&self) -> Result<Vec<SealedSecret>> {
        let describe = |(id, approval): (&ToolId, &Approval)| {
            let upstream_auth =
                approval.secret.as_ref().and(approval.pinned.upstream_auth.clone())?;
            Some(SealedSecret { tool_id: *id, name: approval.name.clone(), upstream_auth })
        };
        Ok(self.settings()?.tools.iter().filter_map(describe).collect())
    }

    pub(crate) fn unseal(&self, tool: ToolId, approval: &Approval) -> Result<Private> {
        let endpoint = self.open_sealed(tool, &approval.endpoint, &endpoint_purpose(tool))?;
        let purpose = approval.pinned.secret_purpose(tool, endpoint.as_ref());
        Ok(Private { secret: self.open_sealed(tool, &approval.secret, &purpose)?, endpoint })
    }

    fn open_sealed(
        &self,
        tool: ToolId,
        sealed: &Option<Sealed>,
        purpose: &str,
    ) -> Result<Option<SecretString>> {
        let Some(sealed) = sealed else { return Ok(None) };
        SealKey::read(&self.seal_key)?
            .open(sealed, purpose)
            .map(Some)
            .ok_or(Error::SealBroken(tool))
    }

    /// Fills what `given` lacks from the tool's present approval, as far as that fits `record`.
    pub(crate) fn with_sealed(&self, record: &ToolDefinition, given: Private) -> Result<Private> {
        let (tool, new, settings) = (record.tool_id, Pinned::of(record), self.settings()?);
        let Some(old) = settings.tools.get(&tool) else { return Ok(given) };
        let kept = self.unseal(tool, old)?;
        let old_purpose = old.pinned.secret_purpose(tool, kept.endpoint.as_ref());
        let same_upstream = old.pinned.endpoint == new.endpoint || is_sealed(record);
        let endpoint = given.endpoint.or(kept.endpoint.filter(|_| same_upstream));

        let fits = new.upstream_auth.is_some()
            && new.secret_purpose(tool, endpoint.as_ref()) == old_purpose;
        Ok(Private { endpoint, secret: given.secret.or(kept.secret.filter(|_| fits)) })
    }

    /// A key is made only while nothing is sealed, so that a missing one is never papered over.
    fn sealing_key(&self, settings: &Settings) -> Result<SealKey> {
        let sealed =
            |it: &Approval| it.endpoint.is_some() || it.secret.is_some() || it.document.is_some();
        match self.seal_key.exists() || settings.tools.values().any(sealed) {
            true => SealKey::read(&self.seal_key),
            false => SealKey::create(&self.seal_key),
        }
    }
}
