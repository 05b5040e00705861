//! Which keys a tool is to have: those given now, and those that it had.

use secrecy::SecretString;
use toolbooth_protocol::ToolType;
use toolbooth_transport::{Scheme, import::NamedScheme};

use super::{
    auth::{Auth, kind},
    source::Import,
};
use crate::{
    error::{Error, Result},
    folder::Key,
};

/// What is known of a tool's keys, besides what the seller says now.
#[derive(Default)]
pub(super) struct KnownKeys {
    pub(super) earlier: Vec<Key>,
    /// Its document's security schemes, and those of them that it usually takes.
    pub(super) declared: Vec<NamedScheme>,
    pub(super) usual: Vec<NamedScheme>,
}

impl Import {
    pub(super) fn has_secret(&self) -> bool {
        self.secret.is_some() || !self.secrets.is_empty()
    }

    /// The keys that are given, and each earlier one that they do not replace.
    pub(super) fn keys(&self, tool_type: ToolType, known: &KnownKeys) -> Result<Vec<Key>> {
        let named =
            self.secrets.iter().map(|(name, secret)| self.named(name, secret, tool_type, known));
        let named = named.collect::<Result<Vec<_>>>()?;
        let is_replaced = |name: Option<&String>, scheme: &Scheme| {
            named.iter().any(|key| {
                name.map_or(key.scheme.is_like(scheme), |it| key.name.as_ref() == Some(it))
            })
        };
        let mut keys = known.earlier.clone();
        keys.retain(|key| !is_replaced(key.name.as_ref(), &key.scheme));
        let unnamed = |scheme| Key { name: None, scheme, secret: self.secret.clone() };

        match (&self.auth, &self.secret, &mut keys[..]) {
            (Some(auth), ..) => keys = vec![unnamed(self.scheme(auth.clone(), known))],
            (None, Some(_), [key]) => key.secret = self.secret.clone(),
            (None, Some(_), []) => {
                let usual =
                    known.usual.iter().find(|(name, scheme)| !is_replaced(Some(name), scheme));
                let guessed =
                    if tool_type == ToolType::McpStdio { Auth::EnvVar(None) } else { Auth::Bearer };
                keys.push(unnamed(
                    usual.map_or_else(|| self.scheme(guessed, known), |it| it.1.clone()),
                ));
            }
            (None, Some(_), _) => return Err(Error::UnknownScheme(names(known))),
            (None, None, []) if named.is_empty() => {
                let is_alone = known.usual.len() == 1;
                keys.extend(known.usual.iter().cloned().map(|(name, scheme)| Key {
                    name: Some(name).filter(|_| !is_alone),
                    ..unnamed(scheme)
                }));
            }
            (None, None, _) => {}
        }
        keys.extend(named);
        self.set_token_targets(&mut keys, &known.earlier)?;
        Ok(keys)
    }

    /// Gives each OAuth key the audience and resource that are named now, or else that it had.
    fn set_token_targets(&self, keys: &mut [Key], earlier: &[Key]) -> Result {
        for key in keys.iter_mut().filter(|key| key.scheme.token_targets().is_empty()) {
            let old = earlier.iter().find(|old| old.scheme.is_like(&key.scheme));
            for (name, value) in old.map(|old| old.scheme.token_targets()).unwrap_or_default() {
                key.scheme.set_token_target(&name, &value);
            }
        }
        for (name, value) in
            [("audience", &self.oauth_audience), ("resource", &self.oauth_resource)]
        {
            let Some(value) = value else { continue };
            let mut is_used = false;
            keys.iter_mut().for_each(|key| is_used |= key.scheme.set_token_target(name, value));
            if !is_used {
                return Err(Error::InvalidSetting(format!(
                    "--oauth-{name} is for an OAuth key: add --auth oauth2:TOKEN_URL"
                )));
            }
        }
        Ok(())
    }

    /// `name` is a scheme of the tool's, a kind of key, or the variable that a command reads.
    fn named(
        &self,
        name: &str,
        secret: &SecretString,
        tool_type: ToolType,
        known: &KnownKeys,
    ) -> Result<Key> {
        let earlier =
            known.earlier.iter().filter_map(|key| Some((key.name.clone()?, key.scheme.clone())));
        let all = Vec::from_iter(known.declared.iter().cloned().chain(earlier));
        let found = all
            .iter()
            .find(|it| it.0 == name)
            .or(all.iter().find(|it| it.0.eq_ignore_ascii_case(name)));
        let scheme = match (found, name.parse::<Auth>()) {
            (Some((_, scheme)), _) => scheme.clone(),
            (_, Ok(auth)) => self.scheme(auth, known),
            _ if tool_type == ToolType::McpStdio => Scheme::EnvVar(name.into()),
            _ => return Err(Error::UnknownScheme(names(known))),
        };
        let name = found.map_or_else(|| kind(&scheme), |(name, _)| name.clone());
        Ok(Key { name: Some(name), scheme, secret: Some(secret.clone()) })
    }

    fn scheme(&self, auth: Auth, known: &KnownKeys) -> Scheme {
        let earlier = known.earlier.iter().map(|key| &key.scheme);
        let schemes = Vec::from_iter(earlier.chain(known.usual.iter().map(|it| &it.1)).cloned());
        auth.scheme(&schemes, self.secret_variable.as_deref().unwrap_or("API_KEY"))
    }
}

fn names(known: &KnownKeys) -> Vec<String> {
    let earlier = known.earlier.iter().filter_map(|key| key.name.clone());
    let mut names = Vec::from_iter(known.declared.iter().map(|it| it.0.clone()).chain(earlier));
    names.sort();
    names.dedup();
    names
}
