//! OAuth 2's client credentials grant (RFC 6749, section 4.4).

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::{
    Client, Response,
    header::{ACCEPT, HeaderValue},
    redirect,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::Mutex;
use url::{Url, form_urlencoded};

use super::{
    client::{client_for, read_body},
    keys::{retain_query, sensitive},
    options::{SECRET_BYTES, UpstreamOptions},
    scheme::TOKEN_TARGETS,
    scrub::Scrubber,
};
use crate::{credential::carries_credential, error::Error};

/// Bytes in the issuer's reply.
const REPLY_BYTES: usize = 64 * 1024;
/// The life of a token whose issuer names none, and the longest that one is kept.
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct TokenSource {
    url: Url,
    client: Client,
    client_id: String,
    client_secret: SecretString,
    scope: String,
    /// What a token is asked for, as fields of the form. Each is tried in turn.
    targets: Vec<Vec<(String, String)>>,
    scrubber: Arc<Scrubber>,
    /// The `Authorization` header, and when to renew it. Locked while it is fetched, so that calls
    /// share one request.
    token: Mutex<Option<(HeaderValue, Instant)>>,
}

impl TokenSource {
    pub(super) fn new(
        url: &str,
        scopes: &[String],
        (id, secret): (&str, &str),
        endpoint: &Url,
        options: &UpstreamOptions,
        scrubber: &Arc<Scrubber>,
    ) -> Result<Self, Error> {
        let mut url =
            Url::parse(url).map_err(|_| Error::Invalid("the token URL is no URL".into()))?;
        if (url.scheme(), endpoint.scheme()) == ("http", "https") {
            return Err(Error::Invalid("the token URL must be https".into()));
        }
        let named = url.query_pairs().into_owned().filter(|it| TOKEN_TARGETS.contains(&&*it.0));
        let named = Vec::from_iter(named);
        retain_query(&mut url, |name| !TOKEN_TARGETS.contains(&name));
        // MCP requires a resource, and some issuers refuse any, or one that they do not know.
        let mut targets = vec![named.clone()];
        if named.iter().all(|(name, _)| name != "resource") {
            targets.insert(0, [named, vec![("resource".into(), resource(endpoint))]].concat());
        }
        Ok(Self {
            client: client_for(&url, options.reach, redirect::Policy::none())?,
            url,
            client_id: id.into(),
            client_secret: secret.into(),
            scope: scopes.join(" "),
            targets,
            scrubber: scrubber.clone(),
            token: Mutex::default(),
        })
    }

    /// A token that has not expired, and whether it was issued just now.
    pub(super) async fn token(&self) -> Result<(HeaderValue, bool), Error> {
        let mut token = self.token.lock().await;
        if let Some((header, renew_at)) = &*token
            && Instant::now() < *renew_at
        {
            return Ok((header.clone(), false));
        }
        Ok((token.insert(self.fetch().await?).0.clone(), true))
    }

    /// Drops a token that the upstream has refused, unless another call has replaced it.
    pub(super) async fn forget(&self, refused: &HeaderValue) {
        self.token.lock().await.take_if(|(header, _)| header == refused);
    }

    async fn fetch(&self) -> Result<(HeaderValue, Instant), Error> {
        let asked = Instant::now();
        // The standard requires issuers to take HTTP Basic, and some take only the form.
        let (mut status, mut reply) = (0, Value::Null);
        for (target, in_form) in self.targets.iter().flat_map(|it| [(it, false), (it, true)]) {
            let response = self.ask(target, in_form).await?;
            status = response.status().as_u16();
            reply = serde_json::from_slice(&read_body(response, REPLY_BYTES).await?)
                .unwrap_or_default();
            if !matches!(status, 400 | 401 | 403) {
                break;
            }
        }
        let token = reply["access_token"].as_str();
        let Some(token) = token.filter(|token| (1..=SECRET_BYTES).contains(&token.len())) else {
            let reason = self.scrubber.quote(reply["error"].as_str().unwrap_or("no reason"));
            return Err(Error::Unreachable(format!(
                "its OAuth server gave no access token, with status {status}: {reason}"
            )));
        };
        self.scrubber.add_token(token)?;

        let seconds = &reply["expires_in"];
        let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok());
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let life = life.unwrap_or(LONGEST_LIFE).min(LONGEST_LIFE);
        // Early, so that it does not expire on its way.
        Ok((sensitive(&format!("Bearer {token}"))?, asked + life.mul_f64(0.9)))
    }

    async fn ask(&self, target: &[(String, String)], in_form: bool) -> Result<Response, Error> {
        let (id, secret) = (self.client_id.as_str(), self.client_secret.expose_secret());
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend((!self.scope.is_empty()).then_some(("scope", self.scope.as_str())));
        form.extend(target.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let mut request = self.client.post(self.url.clone()).header(ACCEPT, "application/json");
        if in_form {
            form.extend([("client_id", id), ("client_secret", secret)]);
        } else {
            let encoded =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encoded(id), Some(encoded(secret)));
        }
        let unreachable = |_| Error::Unreachable("its OAuth server does not answer".into());
        request.form(&form).send().await.map_err(unreachable)
    }
}

/// The endpoint as RFC 8707 names it, with no credential.
fn resource(endpoint: &Url) -> String {
    let origin = endpoint.origin().ascii_serialization();
    let url = format!("{origin}{}", endpoint.path());
    let is_secret = Url::parse(&url).is_ok_and(|url| carries_credential(&url));
    if is_secret || endpoint.path() == "/" { origin } else { url }
}
