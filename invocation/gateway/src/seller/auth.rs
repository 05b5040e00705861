//! How an upstream takes its key.

use std::str::FromStr;

use toolbooth_transport::{Scheme, import::http_url};
use url::Url;

/// A way to send the key, with the name to send it under if that is not the usual one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Auth {
    /// In `Authorization: Bearer`.
    Bearer,
    /// In a header: `X-API-Key`.
    Header(Option<String>),
    /// In a query parameter: `api_key`.
    QueryParam(Option<String>),
    /// In a command's environment.
    EnvVar(Option<String>),
    /// In the cookie of this name.
    Cookie(String),
    /// By HTTP Basic. The key is `USER:PASSWORD`.
    Basic,
    /// As an OAuth 2 access token from this URL, whose fragment lists any scopes, with commas
    /// between them. The key is `CLIENT_ID:CLIENT_SECRET`.
    OAuth2(Url),
}

impl FromStr for Auth {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once([':', '=']).unwrap_or((text, ""));
        let name = Some(name.trim().to_owned()).filter(|name| !name.is_empty());
        match kind.trim().to_lowercase().replace('-', "_").as_str() {
            "bearer" if name.is_none() => Ok(Self::Bearer),
            "header" => Ok(Self::Header(name)),
            "query_param" | "query" => Ok(Self::QueryParam(name)),
            "env_var" | "env" => Ok(Self::EnvVar(name)),
            "cookie" => name.map(Self::Cookie).ok_or("expected cookie:NAME"),
            "basic" if name.is_none() => Ok(Self::Basic),
            "oauth2" => name
                .as_deref()
                .and_then(http_url)
                .map(Self::OAuth2)
                .ok_or("expected oauth2:TOKEN_URL"),
            _ => Err(
                "expected bearer, header[:NAME], query_param[:NAME], env_var[:NAME], cookie:NAME, \
                 basic or oauth2:TOKEN_URL",
            ),
        }
    }
}

impl Auth {
    /// A name that was not given is that of the first `known` scheme of its kind, or else the usual one.
    pub(super) fn scheme(self, known: &[Scheme], variable: &str) -> Scheme {
        let is_meant = |scheme: &&Scheme| {
            matches!(
                (&self, scheme),
                (Self::Header(None), Scheme::Header(_))
                    | (Self::QueryParam(None), Scheme::QueryParam(_))
                    | (Self::EnvVar(None), Scheme::EnvVar(_))
            )
        };
        if let Some(known) = known.iter().find(is_meant) {
            return known.clone();
        }
        match self {
            Self::Bearer => Scheme::Bearer,
            Self::Header(name) => Scheme::Header(name.unwrap_or("X-API-Key".into())),
            Self::QueryParam(name) => Scheme::QueryParam(name.unwrap_or("api_key".into())),
            Self::EnvVar(name) => Scheme::EnvVar(name.unwrap_or(variable.into())),
            Self::Cookie(name) => Scheme::Cookie(name),
            Self::Basic => Scheme::Basic,
            Self::OAuth2(mut url) => {
                let scopes =
                    url.fragment().unwrap_or_default().split(',').filter(|it| !it.is_empty());
                let scopes = scopes.map(Into::into).collect();
                url.set_fragment(None);
                Scheme::ClientCredentials { token_url: url.into(), scopes }
            }
        }
    }
}

/// What a key that is sent in this way is called, in the words of `--auth`. A token URL may be private.
pub(super) fn kind(scheme: &Scheme) -> String {
    match scheme {
        Scheme::Header(name) => format!("header:{name}"),
        Scheme::QueryParam(name) => format!("query_param:{name}"),
        Scheme::EnvVar(name) => format!("env_var:{name}"),
        Scheme::Cookie(name) => format!("cookie:{name}"),
        Scheme::Basic => "basic".into(),
        Scheme::ClientCredentials { .. } => "oauth2".into(),
        _ => "bearer".into(),
    }
}
