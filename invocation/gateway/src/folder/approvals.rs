//! Approving tools, and sealing and opening what is private to each.

use std::path::PathBuf;

use secrecy::SecretString;
use toolbooth_protocol::{Address, ToolDefinition, ToolId};

use super::{
    approval::{Approval, Pinned, Provenance, SealedSecret, Selection, UpstreamSecrets, is_sealed},
    seal::{SealKey, Sealed},
    settings::{Settings, SettingsFile},
};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Approvals {
    pub(crate) settings: SettingsFile,
    pub(super) seal_key: PathBuf,
}

impl Approvals {
    /// Approves `record`, for a gateway whose key is `operator`.
    pub(super) fn approve(
        &self,
        record: &ToolDefinition,
        private: UpstreamSecrets,
        provenance: Option<Provenance>,
        operator: Option<Address>,
    ) -> Result {
        let tool = record.tool_id;
        self.settings.edit(|settings| {
            let UpstreamSecrets { endpoint, secret } = self.with_sealed(record, private)?;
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
                endpoint: seal(endpoint, format!("endpoint {tool}"))?,
                document: seal(document, format!("document {tool}"))?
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

    /// How the record's functions were chosen, where none means all, if that is known.
    pub(crate) fn selection(&self, record: &ToolDefinition) -> Result<Option<Vec<String>>> {
        let settings = self.settings.read()?;
        let selection = settings.tools.get(&record.tool_id).and_then(|it| it.selection.clone());
        Ok(selection.filter(|it| it.manifest == record.manifest_hash).map(|it| it.only))
    }

    /// Where the tool's OpenAPI document is, if that is known.
    pub(crate) fn document(&self, tool: ToolId) -> Result<Option<SecretString>> {
        let document = self.settings.read()?.tools.get(&tool).and_then(|it| it.document.clone());
        self.open_sealed(tool, &document, &format!("document {tool}"))
    }

    pub(super) fn set_secret(&self, tool: ToolId, secret: Option<&SecretString>) -> Result {
        self.settings.edit(|settings| {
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

    pub(super) fn secrets(&self) -> Result<Vec<SealedSecret>> {
        let describe = |(id, approval): (&ToolId, &Approval)| {
            let upstream_auth =
                approval.secret.as_ref().and(approval.pinned.upstream_auth.clone())?;
            Some(SealedSecret { tool_id: *id, name: approval.name.clone(), upstream_auth })
        };
        Ok(self.settings.read()?.tools.iter().filter_map(describe).collect())
    }

    pub(crate) fn unseal(&self, tool: ToolId, approval: &Approval) -> Result<UpstreamSecrets> {
        let endpoint = self.open_sealed(tool, &approval.endpoint, &format!("endpoint {tool}"))?;
        let purpose = approval.pinned.secret_purpose(tool, endpoint.as_ref());
        Ok(UpstreamSecrets {
            secret: self.open_sealed(tool, &approval.secret, &purpose)?,
            endpoint,
        })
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
    pub(crate) fn with_sealed(
        &self,
        record: &ToolDefinition,
        given: UpstreamSecrets,
    ) -> Result<UpstreamSecrets> {
        let (tool, new, settings) = (record.tool_id, Pinned::of(record), self.settings.read()?);
        let Some(old) = settings.tools.get(&tool) else { return Ok(given) };
        let kept = self.unseal(tool, old)?;
        let old_purpose = old.pinned.secret_purpose(tool, kept.endpoint.as_ref());
        let same_upstream = old.pinned.endpoint == new.endpoint || is_sealed(record);
        let endpoint = given.endpoint.or(kept.endpoint.filter(|_| same_upstream));

        let fits = new.upstream_auth.is_some()
            && new.secret_purpose(tool, endpoint.as_ref()) == old_purpose;
        Ok(UpstreamSecrets { endpoint, secret: given.secret.or(kept.secret.filter(|_| fits)) })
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
