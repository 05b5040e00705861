//! The tools that the operator has approved, each with what is sealed for it.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolbooth_client::Registry;
use toolbooth_protocol::{
    Address, Hash, SpawnSpec, ToolDefinition, ToolError, ToolId, ToolType, UpstreamAuth,
};
use toolbooth_transport::tool_url;
use url::Url;

use super::{
    Folder, Settings,
    seal::{SealKey, Sealed},
};
use crate::{
    error::{Error, Result},
    ledger,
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

    /// Whether the record names its gateway in place of the tool's own address.
    fn is_hidden(&self, tool: ToolId) -> bool {
        let (Some(endpoint), Some(gateway)) = (&self.endpoint, &self.gateway) else { return false };
        endpoint.starts_with(&tool_url(gateway, tool))
    }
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
        if then.is_hidden(id) && self.endpoint.is_none() {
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

    /// Ties a secret to its tool, and to the origin or program that receives it.
    fn secret_purpose(&self, tool: ToolId, private_endpoint: Option<&SecretString>) -> String {
        let Pinned { tool_type, endpoint, spawn_spec, .. } = &self.pinned;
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
        let tool = record.tool_id;
        if record.owner.is_none() {
            return Err(toolbooth_client::Error::from(ToolError::UnknownTool(tool)).into());
        }
        if private.secret.is_some() && record.upstream_auth.is_none() {
            return Err(Error::SecretUnused(tool));
        }
        let since = registry.finalized().await?.info().await?.log.sequence;
        ledger::enrol(&self.ledger_path(registry), tool, since).await?;

        self.edit(|settings| {
            let (name, pinned) = (record.name.clone(), Pinned::of(record));
            let mut new = Approval { name, pinned, endpoint: None, secret: None };
            let private = match settings.tools.get(&tool) {
                Some(old) => self.carry_over(tool, old, &new, private)?,
                None => private,
            };
            if private.endpoint.is_some() || private.secret.is_some() {
                let key = self.sealing_key(settings)?;
                let purpose = new.secret_purpose(tool, private.endpoint.as_ref());
                new.secret = private.secret.map(|secret| key.seal(&secret, &purpose));
                new.endpoint = private.endpoint.map(|url| key.seal(&url, &endpoint_purpose(tool)));
            }
            settings.tools.insert(tool, new);
            Ok(())
        })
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
                let purpose = approval.secret_purpose(tool, endpoint.as_ref());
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
        let open = |sealed: &Option<Sealed>, purpose: &str| match sealed {
            None => Ok(None),
            Some(sealed) => {
                let opened = SealKey::read(&self.seal_key)?.open(sealed, purpose);
                opened.map(Some).ok_or(Error::SealBroken(tool))
            }
        };
        let endpoint = open(&approval.endpoint, &endpoint_purpose(tool))?;
        let secret = open(&approval.secret, &approval.secret_purpose(tool, endpoint.as_ref()))?;
        Ok(Private { endpoint, secret })
    }

    /// Fills what `given` lacks from the `old` approval, as far as it fits the `new` one.
    fn carry_over(
        &self,
        tool: ToolId,
        old: &Approval,
        new: &Approval,
        given: Private,
    ) -> Result<Private> {
        let kept = self.unseal(tool, old)?;
        let old_purpose = old.secret_purpose(tool, kept.endpoint.as_ref());
        let same_upstream =
            old.pinned.endpoint == new.pinned.endpoint || new.pinned.is_hidden(tool);
        let endpoint = given.endpoint.or(kept.endpoint.filter(|_| same_upstream));

        let fits = new.pinned.upstream_auth.is_some()
            && new.secret_purpose(tool, endpoint.as_ref()) == old_purpose;
        Ok(Private { endpoint, secret: given.secret.or(kept.secret.filter(|_| fits)) })
    }

    /// A key is made only while nothing is sealed, so that a missing one is never papered over.
    fn sealing_key(&self, settings: &Settings) -> Result<SealKey> {
        let sealed = |tool: &Approval| tool.endpoint.is_some() || tool.secret.is_some();
        match self.seal_key.exists() || settings.tools.values().any(sealed) {
            true => SealKey::read(&self.seal_key),
            false => SealKey::create(&self.seal_key),
        }
    }
}
