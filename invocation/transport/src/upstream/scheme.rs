//! The ways in which an upstream takes a key.

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use toolbooth_protocol::UpstreamAuth;
use url::Url;

/// The parameters of a token URL that say what a token is for, and go in the request's form.
pub(super) const TOKEN_TARGETS: [&str; 2] = ["audience", "resource"];

/// How a key is sent. A record's `upstream_auth` can name only four of these, and only one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scheme {
    /// In `Authorization: Bearer`.
    Bearer,
    /// In the header of this name.
    Header(String),
    /// In the query parameter of this name.
    QueryParam(String),
    /// In the cookie of this name.
    Cookie(String),
    /// In a child process's variable of this name.
    EnvVar(String),
    /// By HTTP Basic. The secret is `USER:PASSWORD`, or a whole header that starts with `Basic`.
    Basic,
    /// As an OAuth 2 access token, which is fetched and renewed with the secret `ID:SECRET`. A
    /// secret with no colon is an access token already.
    ClientCredentials {
        /// Where tokens are issued. Its query may name their `audience` and `resource`.
        token_url: String,
        /// The scopes to ask for.
        scopes: Vec<String>,
    },
}

/// A key, and how it is sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Credential {
    /// What routes call it.
    pub name: String,
    /// How it is sent.
    pub scheme: Scheme,
    /// The key.
    pub secret: SecretString,
}

impl Credential {
    /// Puts the fields together.
    pub fn new(name: impl Into<String>, scheme: Scheme, secret: SecretString) -> Self {
        Self { name: name.into(), scheme, secret }
    }
}

impl Scheme {
    /// The scheme that a record names, unless a later release added it.
    pub fn of(auth: &UpstreamAuth) -> Option<Self> {
        Some(match auth {
            UpstreamAuth::Bearer { .. } => Self::Bearer,
            UpstreamAuth::Header { header_name, .. } => Self::Header(header_name.clone()),
            UpstreamAuth::QueryParam { param_name, .. } => Self::QueryParam(param_name.clone()),
            UpstreamAuth::EnvVar { env_var_name, .. } => Self::EnvVar(env_var_name.clone()),
            _ => return None,
        })
    }

    /// The nearest that a record can say, with this label for the secret.
    pub fn in_record(&self, label: &str) -> UpstreamAuth {
        let sealed_secret_ref = label.to_owned();
        let header = |name: &str| UpstreamAuth::Header {
            header_name: name.into(),
            sealed_secret_ref: label.into(),
        };
        match self.clone() {
            Self::Bearer | Self::ClientCredentials { .. } => {
                UpstreamAuth::Bearer { sealed_secret_ref }
            }
            Self::Header(name) => header(&name),
            Self::Cookie(_) => header("Cookie"),
            Self::Basic => header("Authorization"),
            Self::QueryParam(param_name) => {
                UpstreamAuth::QueryParam { param_name, sealed_secret_ref }
            }
            Self::EnvVar(env_var_name) => UpstreamAuth::EnvVar { env_var_name, sealed_secret_ref },
        }
    }

    /// The `audience` and `resource` that an OAuth 2 token is asked for, as far as they are named.
    pub fn token_targets(&self) -> Vec<(String, String)> {
        let Self::ClientCredentials { token_url, .. } = self else { return Vec::new() };
        let Ok(url) = Url::parse(token_url) else { return Vec::new() };
        url.query_pairs().into_owned().filter(|it| TOKEN_TARGETS.contains(&&*it.0)).collect()
    }

    /// Names the `audience` or `resource` of an OAuth 2 token. Returns whether this scheme has one.
    pub fn set_token_target(&mut self, name: &str, value: &str) -> bool {
        let Self::ClientCredentials { token_url, .. } = self else { return false };
        let Ok(mut url) = Url::parse(token_url) else { return false };
        let others = Vec::from_iter(url.query_pairs().into_owned().filter(|it| it.0 != name));
        url.query_pairs_mut().clear().extend_pairs(others).append_pair(name, value);
        *token_url = url.into();
        true
    }

    /// Whether one key serves for both.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Header(ours), Self::Header(theirs)) => ours.eq_ignore_ascii_case(theirs),
            (
                Self::ClientCredentials { token_url: ours, .. },
                Self::ClientCredentials { token_url: theirs, .. },
            ) => ours.split('?').next() == theirs.split('?').next(),
            _ => self == other,
        }
    }
}
