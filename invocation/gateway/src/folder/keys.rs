//! API keys: who a caller is, and what it may call. Only a key's hash is stored.

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Amount, Hash, ToolId};

use super::{Folder, Settings};
use crate::{
    clock::unix_now,
    error::{Error, Result},
};

/// Lets secret scanners know a key.
const PREFIX: &str = "tbk_";

/// What an API key's holder may do. It still pays for its calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    /// Who the holder is, as `allowed_to_subjects` names it.
    pub subject: String,
    /// The tools that it may call. None listed means all.
    pub tools: Vec<ToolId>,
    /// The highest price of a call.
    pub max_price: Option<Amount>,
    /// The first Unix second at which the key no longer works.
    pub expires_at: Option<u64>,
}

impl Grant {
    /// A grant to `subject` with no bounds.
    pub fn new(subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), tools: Vec::new(), max_price: None, expires_at: None }
    }
}

/// All that is known of an API key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApiKey {
    /// Names it, and is no secret.
    pub id: String,
    /// What it allows.
    pub grant: Grant,
    /// Whether it has been revoked.
    pub revoked: bool,
}

impl Folder {
    /// Makes an API key. Its text is returned here, and never again.
    pub fn create_key(&self, grant: Grant) -> Result<(ApiKey, SecretString)> {
        if grant.subject.trim().is_empty() {
            return Err(Error::InvalidSetting("an API key's subject cannot be blank".into()));
        }
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(Error::file(&self.path))?;
        let text = format!("{PREFIX}{}", &Hash(random).to_string()[2..]);

        // The text is 256 random bits, so a fast hash is as safe as a slow one.
        let hash = Hash::keccak(&text);
        let key = ApiKey { id: hash.to_string()[2..14].into(), grant, revoked: false };
        self.edit(|settings| Ok(settings.keys.insert(hash, key.clone())))?;
        Ok((key, text.into()))
    }

    /// Every API key, revoked and expired ones too.
    pub fn keys(&self) -> Result<Vec<ApiKey>> {
        Ok(self.settings()?.keys.values().cloned().collect())
    }

    /// Revokes an API key for good.
    pub fn revoke_key(&self, id: &str) -> Result<ApiKey> {
        self.edit(|settings| {
            let key = settings.keys.values_mut().find(|key| key.id.eq_ignore_ascii_case(id.trim()));
            // A whole key, pasted by mistake, must not be repeated.
            let key = key.ok_or_else(|| Error::UnknownApiKey(id.chars().take(12).collect()))?;
            key.revoked = true;
            Ok(key.clone())
        })
    }
}

impl Settings {
    /// What the key with this text allows now.
    pub(crate) fn grant(&self, text: &str) -> Option<&Grant> {
        let key = self.keys.get(&Hash::keccak(text)).filter(|key| !key.revoked)?;
        key.grant.expires_at.is_none_or(|end| unix_now() < end).then_some(&key.grant)
    }
}
