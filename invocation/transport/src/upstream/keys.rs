//! Putting an upstream's keys into its HTTP requests.

mod fields;

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{
    Request,
    header::{AUTHORIZATION, COOKIE, HeaderName, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

pub(super) use self::fields::{retain_query, sensitive};
use super::{
    oauth::TokenSource,
    options::UpstreamOptions,
    scheme::{Credential, Scheme},
    scrub::Scrubber,
};
use crate::error::Error;

#[derive(Default)]
pub(crate) struct Keys(Vec<(String, Key)>);

enum Key {
    Header(HeaderName, HeaderValue),
    Query(String, SecretString),
    Cookie(String, SecretString),
    Token(Box<TokenSource>),
}

/// The access tokens in a request that were issued before it.
pub(super) type OldTokens<'a> = Vec<(&'a TokenSource, HeaderValue)>;

impl Keys {
    pub(super) fn new(
        credentials: &[Credential],
        endpoint: &Url,
        options: &UpstreamOptions,
        scrubber: &Arc<Scrubber>,
    ) -> Result<Self, Error> {
        let key = |Credential { name, scheme, secret }: &Credential| {
            let text = secret.expose_secret();
            let key = match (scheme, text.split_once(':')) {
                (Scheme::ClientCredentials { token_url, scopes }, Some(client)) => {
                    let source =
                        TokenSource::new(token_url, scopes, client, endpoint, options, scrubber)?;
                    Key::Token(source.into())
                }
                _ => Key::fixed(scheme, text)?,
            };
            Ok((name.clone(), key))
        };
        credentials.iter().map(key).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a key goes in the query parameter `name`.
    pub(super) fn has_query(&self, name: &str) -> bool {
        self.0.iter().any(|(_, key)| matches!(key, Key::Query(own, _) if own == name))
    }

    /// Adds each key that is not among `withheld`, in place of anything of its name.
    pub(super) async fn add_to(
        &self,
        request: &mut Request,
        withheld: &[String],
    ) -> Result<OldTokens<'_>, Error> {
        let mut old_tokens = Vec::new();
        for (_, key) in self.0.iter().filter(|(name, _)| !withheld.contains(name)) {
            match key {
                Key::Header(name, value) => drop(request.headers_mut().insert(name, value.clone())),
                Key::Query(name, value) => {
                    let url = request.url_mut();
                    retain_query(url, |other| !other.eq_ignore_ascii_case(name));
                    url.query_pairs_mut().append_pair(name, value.expose_secret());
                }
                Key::Cookie(name, value) => set_cookie(request, name, value.expose_secret())?,
                Key::Token(source) => {
                    let (token, is_new) = Box::pin(source.token()).await?;
                    request.headers_mut().insert(AUTHORIZATION, token.clone());
                    old_tokens.extend((!is_new).then_some((&**source, token)));
                }
            }
        }
        Ok(old_tokens)
    }
}

impl Key {
    fn fixed(scheme: &Scheme, secret: &str) -> Result<Self, Error> {
        let invalid = |reason: &str| Error::Invalid(reason.into());
        let authorization = |value: &str| Ok(Self::Header(AUTHORIZATION, sensitive(value)?));
        match scheme {
            Scheme::Bearer | Scheme::ClientCredentials { .. } => {
                authorization(&format!("Bearer {secret}"))
            }
            Scheme::Basic if secret.contains(':') => {
                authorization(&format!("Basic {}", BASE64_STANDARD.encode(secret)))
            }
            Scheme::Basic if secret.starts_with("Basic ") => authorization(secret),
            Scheme::Basic => Err(invalid(
                "the secret for HTTP Basic is USER:PASSWORD; keep the colon if either is empty",
            )),
            Scheme::Header(name) => {
                let name = name.parse().map_err(|_| invalid("header_name is not a header's name"));
                Ok(Self::Header(name?, sensitive(secret)?))
            }
            Scheme::QueryParam(name) => Ok(Self::Query(name.clone(), secret.into())),
            Scheme::Cookie(name) => {
                sensitive(&format!("{name}={secret}"))?;
                Ok(Self::Cookie(name.clone(), secret.into()))
            }
            Scheme::EnvVar(_) => Err(invalid("only a tool that is a command takes an env_var key")),
        }
    }
}

fn set_cookie(request: &mut Request, name: &str, value: &str) -> Result<(), Error> {
    let cookies = request.headers().get(COOKIE).and_then(|all| all.to_str().ok());
    let is_other = |cookie: &&str| cookie.split_once('=').is_some_and(|(other, _)| other != name);
    let own = format!("{name}={value}");
    let cookies = cookies.unwrap_or_default().split("; ").filter(is_other).chain([own.as_str()]);
    let cookies = sensitive(&Vec::from_iter(cookies).join("; "))?;
    request.headers_mut().insert(COOKIE, cookies);
    Ok(())
}
