//! What a gateway knows of a tool and the chain does not.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use toolbooth_protocol::{ToolDefinition, UpstreamAuth};
use toolbooth_transport::{Credential, Isolation, Scheme, UpstreamOptions, import::SECRET_LABEL};
use url::Url;

use crate::fixed::FixedArguments;

/// What a gateway knows of a tool and the chain does not.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UpstreamSecrets {
    /// Where the tool really answers, if that is not the record's `endpoint`.
    pub endpoint: Option<SecretString>,
    /// What the record's `upstream_auth` labels.
    pub secret: Option<SecretString>,
    // For each of these, `None` keeps what is sealed.
    /// The keys, in place of `secret`, where a record cannot say how they are sent.
    pub(crate) keys: Option<Vec<Key>>,
    /// The URLs that routes' labels stand for.
    pub(crate) servers: Option<BTreeMap<String, String>>,
    pub(crate) fixed: Option<FixedArguments>,
    pub(crate) isolation: Option<Isolation>,
}

/// One of an upstream's keys.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Key {
    /// That of its security scheme. A tool's only key need not have one.
    pub(crate) name: Option<String>,
    pub(crate) scheme: Scheme,
    /// `None` until it is set.
    #[serde(serialize_with = "exposed", deserialize_with = "hidden")]
    pub(crate) secret: Option<SecretString>,
}

impl Key {
    pub(crate) fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(SECRET_LABEL)
    }

    fn fits(&self, auth: &UpstreamAuth) -> bool {
        Scheme::of(auth) == Scheme::of(&self.scheme.in_record(""))
    }
}

impl UpstreamSecrets {
    /// Holds `keys`, and has `record` say as much of them as it can.
    pub(crate) fn with_keys(self, keys: Vec<Key>, record: &mut ToolDefinition) -> Self {
        let said = record.upstream_auth.take().filter(|auth| keys.iter().any(|key| key.fits(auth)));
        record.upstream_auth = said.or(keys.first().map(|key| key.scheme.in_record(SECRET_LABEL)));
        match &keys[..] {
            [Key { name: None, scheme, secret }]
                if record.upstream_auth.as_ref().and_then(Scheme::of).as_ref() == Some(scheme) =>
            {
                Self { secret: secret.clone(), keys: Some(Vec::new()), ..self }
            }
            _ => Self { secret: None, keys: Some(keys), ..self },
        }
    }

    /// Every key, where `auth` is the record's.
    pub(crate) fn all_keys(&self, auth: Option<&UpstreamAuth>) -> Vec<Key> {
        let own = |scheme| Key { name: None, scheme, secret: self.secret.clone() };
        let listed = self.keys.clone().filter(|keys| !keys.is_empty());
        listed.unwrap_or_else(|| Vec::from_iter(auth.and_then(Scheme::of).map(own)))
    }

    /// `record` with its real endpoint.
    pub(crate) fn revealed(&self, record: &ToolDefinition) -> ToolDefinition {
        let mut revealed = record.clone();
        if let Some(endpoint) = &self.endpoint {
            revealed.endpoint = Some(endpoint.expose_secret().into());
        }
        revealed
    }

    pub(crate) fn options(&self) -> UpstreamOptions {
        let credential =
            |key: &Key| Some(Credential::new(key.label(), key.scheme.clone(), key.secret.clone()?));
        let server =
            |(label, url): (&String, &String)| Some((label.clone(), Url::parse(url).ok()?));
        let mut options = UpstreamOptions::default();
        options.secret = self.secret.clone();
        options.credentials = self.keys.iter().flatten().filter_map(credential).collect();
        options.servers = self.servers.iter().flatten().filter_map(server).collect();
        options.isolation = self.isolation.clone().unwrap_or_default();
        options
    }
}

/// A key is serialized only to be sealed.
fn exposed<S: Serializer>(secret: &Option<SecretString>, serializer: S) -> Result<S::Ok, S::Error> {
    secret.as_ref().map(ExposeSecret::expose_secret).serialize(serializer)
}

fn hidden<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SecretString>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.map(Into::into))
}
