//! The ways in which an upstream takes a key.

use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use toolbooth_protocol::UpstreamAuth;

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
        /// Where tokens are issued.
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

    /// Whether one key serves for both.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Header(ours), Self::Header(theirs)) => ours.eq_ignore_ascii_case(theirs),
            (
                Self::ClientCredentials { token_url: ours, .. },
                Self::ClientCredentials { token_url: theirs, .. },
            ) => ours == theirs,
            _ => self == other,
        }
    }
}
