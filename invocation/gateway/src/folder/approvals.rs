//! Approving tools, and sealing and opening what is private to each.

use std::{collections::BTreeMap, path::PathBuf, time::UNIX_EPOCH};

use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, de::DeserializeOwned};
use toolbooth_protocol::{Address, ToolDefinition, ToolId};

use super::{
    approval::{Approval, Pinned, Provenance, SealedSecret, Selection, SellerChoices, is_sealed},
    seal::{SealKey, Sealed},
    secrets::{Key, UpstreamSecrets},
    settings::{Settings, SettingsStore},
};
use crate::error::{Error, Result};

/// What an approval's `access` holds.
type Access = (Vec<Key>, BTreeMap<String, String>);

#[derive(Clone, Debug)]
pub(crate) struct Approvals {
    pub(crate) settings: SettingsStore,
    pub(super) seal_key: PathBuf,
}

impl Approvals {
    /// Approves `record`, for a gateway whose key is `operator`.
    pub(super) fn approve(
        &self,
        record: &ToolDefinition,
        private: UpstreamSecrets,
        SellerChoices { provenance, metered, job_timeout_secs }: SellerChoices,
        operator: Option<Address>,
    ) -> Result {
        let tool = record.tool_id;
        self.settings.edit(|settings| {
            let private = self.with_sealed(record, private)?;
            let old = settings.tools.get(&tool);
            let mut generation = old.map_or(0, |old| old.generation);
            let (selection, document) = match provenance {
                Some(Provenance { selection, document }) => {
                    // The time keeps it apart from those of an approval that was removed.
                    let now = UNIX_EPOCH.elapsed().map_or(0, |it| it.as_millis() as u64);
                    generation = now.max(generation.saturating_add(1));
                    (Some(selection), document)
                }
                None => (old.and_then(|old| old.selection.clone()), None),
            };
            let document = self.seal(settings, document, &format!("document {tool}"))?;
            let mut new = Approval {
                name: record.name.clone(),
                pinned: Pinned::of(record),
                document: document.or(old.and_then(|old| old.document.clone())),
                operator: operator.filter(|_| operator == record.operator),
                selection,
                endpoint: None,
                secret: None,
                access: None,
                keys: Vec::new(),
                fixed: None,
                isolation: Default::default(),
                generation,
                job_timeout_secs: job_timeout_secs
                    .or(old.and_then(|old| old.job_timeout_secs))
                    .filter(|secs| *secs > 0),
                metered: metered.unwrap_or(old.is_some_and(|old| old.metered)),
            };
            self.seal_into(&mut new, settings, tool, private)?;
            settings.tools.insert(tool, new);
            settings.vouchers_from.remove(&tool);
            Ok(())
        })
    }

    /// What was on offer when the tool was last read from its source, if that is known.
    pub(crate) fn selection(&self, tool: ToolId) -> Result<Option<Selection>> {
        Ok(self.settings.read()?.tools.get(&tool).and_then(|it| it.selection.clone()))
    }

    /// Where the tool's OpenAPI document is, if that is known.
    pub(crate) fn document(&self, tool: ToolId) -> Result<Option<SecretString>> {
        let document = self.settings.read()?.tools.get(&tool).and_then(|it| it.document.clone());
        self.open_sealed(tool, &document, &format!("document {tool}"))
    }

    /// Replaces the key called `name`, or else the tool's only one. With no secret, it forgets all.
    pub(super) fn set_secret(
        &self,
        tool: ToolId,
        name: Option<&str>,
        secret: Option<&SecretString>,
    ) -> Result {
        self.settings.edit(|settings| {
            let mut approval = settings.tools.get(&tool).ok_or(Error::NotApproved(tool))?.clone();
            if approval.pinned.upstream_auth.is_none() {
                return Err(Error::SecretUnused(tool));
            }
            // Forgetting, or replacing, a lone secret needs no key that opens it.
            approval.secret = None;
            if secret.is_some() || !approval.keys.is_empty() {
                let mut private = self.unseal(tool, &approval)?;
                let keys = private.keys.get_or_insert_default();
                let is_meant =
                    |key: &&mut Key| name.is_none_or(|it| it.eq_ignore_ascii_case(key.label()));
                match (secret, &mut Vec::from_iter(keys.iter_mut().filter(is_meant))[..]) {
                    (None, all) => all.iter_mut().for_each(|key| key.secret = None),
                    (_, [key]) => key.secret = secret.cloned(),
                    (_, []) if approval.keys.is_empty() => private.secret = secret.cloned(),
                    _ => {
                        return Err(Error::UnknownScheme(
                            keys.iter().map(|it| it.label().into()).collect(),
                        ));
                    }
                }
                self.seal_into(&mut approval, settings, tool, private)?;
            }
            settings.tools.insert(tool, approval);
            Ok(())
        })
    }

    pub(super) fn secrets(&self) -> Result<Vec<SealedSecret>> {
        let mut secrets = Vec::new();
        for (id, approval) in &self.settings.read()?.tools {
            let own = approval.secret.as_ref().and(approval.pinned.upstream_auth.as_ref());
            let others = approval.keys.iter().filter(|(_, is_set)| *is_set).map(|(auth, _)| auth);
            secrets.extend(own.into_iter().chain(others).map(|auth| SealedSecret {
                tool_id: *id,
                name: approval.name.clone(),
                upstream_auth: auth.clone(),
            }));
        }
        Ok(secrets)
    }

    fn seal_into(
        &self,
        approval: &mut Approval,
        settings: &Settings,
        tool: ToolId,
        private: UpstreamSecrets,
    ) -> Result {
        let UpstreamSecrets { endpoint, secret, keys, servers, fixed, isolation } = private;
        approval.isolation = isolation.unwrap_or_default();
        let purpose = approval.pinned.secret_purpose(tool, endpoint.as_ref());
        let access: Access = (keys.unwrap_or_default(), servers.unwrap_or_default());
        let describe = |key: &Key| (key.scheme.in_record(key.label()), key.secret.is_some());
        approval.keys = access.0.iter().map(describe).collect();

        let access = (!access.0.is_empty() || !access.1.is_empty()).then(|| to_json(&access));
        let fixed = fixed.filter(|fixed| !fixed.chosen.is_empty()).map(|fixed| to_json(&fixed));
        approval.secret = self.seal(settings, secret, &purpose)?;
        approval.access = self.seal(settings, access, &format!("access {purpose}"))?;
        approval.endpoint = self.seal(settings, endpoint, &format!("endpoint {tool}"))?;
        approval.fixed = self.seal(settings, fixed, &format!("fixed {tool}"))?;
        Ok(())
    }

    fn seal(
        &self,
        settings: &Settings,
        text: Option<SecretString>,
        purpose: &str,
    ) -> Result<Option<Sealed>> {
        text.map(|text| Ok(self.sealing_key(settings)?.seal(&text, purpose))).transpose()
    }

    pub(crate) fn unseal(&self, tool: ToolId, approval: &Approval) -> Result<UpstreamSecrets> {
        let endpoint = self.open_sealed(tool, &approval.endpoint, &format!("endpoint {tool}"))?;
        let purpose = approval.pinned.secret_purpose(tool, endpoint.as_ref());
        let access =
            self.open_json::<Access>(tool, &approval.access, &format!("access {purpose}"))?;
        let (keys, servers) = access.unzip();
        Ok(UpstreamSecrets {
            secret: self.open_sealed(tool, &approval.secret, &purpose)?,
            fixed: self.open_json(tool, &approval.fixed, &format!("fixed {tool}"))?,
            endpoint,
            keys,
            servers,
            isolation: Some(approval.isolation.clone()),
        })
    }

    fn open_json<T: DeserializeOwned>(
        &self,
        tool: ToolId,
        sealed: &Option<Sealed>,
        purpose: &str,
    ) -> Result<Option<T>> {
        let json = self.open_sealed(tool, sealed, purpose)?;
        let parse = |json: SecretString| serde_json::from_str(json.expose_secret());
        json.map(parse).transpose().map_err(|_| Error::SealBroken(tool))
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

        let is_same_recipient = new.secret_purpose(tool, endpoint.as_ref()) == old_purpose;
        let has_same_keys = given.secret.is_none() && new.upstream_auth == old.pinned.upstream_auth;
        let mut kept_keys = kept.keys.filter(|_| has_same_keys);
        if !is_same_recipient {
            kept_keys.iter_mut().flatten().for_each(|key| key.secret = None);
        }
        let keys = given.keys.or(kept_keys);
        let takes_secret = new.upstream_auth.is_some() && keys.as_ref().is_none_or(Vec::is_empty);
        Ok(UpstreamSecrets {
            endpoint,
            secret: given.secret.or(kept.secret.filter(|_| is_same_recipient && takes_secret)),
            keys,
            servers: given.servers.or(kept.servers.filter(|_| is_same_recipient)),
            fixed: given.fixed.or(kept.fixed),
            isolation: given.isolation.or(kept.isolation.filter(|_| is_same_recipient)),
        })
    }

    /// With shared settings, refuses a seal key that the other processes cannot have.
    pub(crate) fn check_seal_key(&self, settings: &Settings) -> Result {
        let sealed = || settings.tools.iter().filter(|(_, approval)| approval.has_sealed());
        let opens = |(tool, approval): (&ToolId, &Approval)| {
            let purpose = format!("document {tool}");
            self.unseal(*tool, approval)
                .and(self.open_sealed(*tool, &approval.document, &purpose))
                .is_ok()
        };
        if self.settings.server().is_none() || sealed().next().is_none() || sealed().any(opens) {
            return Ok(());
        }
        let reason = match self.seal_key.exists() {
            true => "is not the key that sealed this database's secrets",
            false => "is missing",
        };
        Err(Error::KeyNotShared { path: self.seal_key.clone(), reason: reason.into() })
    }

    /// A key is made only while nothing is sealed, so that a missing one is never papered over.
    fn sealing_key(&self, settings: &Settings) -> Result<SealKey> {
        self.check_seal_key(settings)?;
        match self.seal_key.exists() || settings.tools.values().any(Approval::has_sealed) {
            true => SealKey::read(&self.seal_key),
            false => SealKey::create(&self.seal_key),
        }
    }
}

fn to_json(value: &impl Serialize) -> SecretString {
    serde_json::to_string(value).expect("its keys are strings").into()
}
