//! An upstream's URL with its key: the one place that sends HTTP requests to a tool.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures::{StreamExt, stream::BoxStream};
use reqwest::{
    Client, Method, RequestBuilder, Response,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue},
    redirect,
};
use secrecy::ExposeSecret;
use sse_stream::{Sse, SseStream};
use toolbooth_protocol::UpstreamAuth;
use url::Url;

use crate::{
    credential,
    error::Error,
    reach::{REDIRECTS, http_client},
    upstream::{options::UpstreamOptions, scrub::Scrubber},
};

/// Bytes read of a failed request's body.
const FAILURE_BYTES: usize = 64 * 1024;

pub(crate) type Events = BoxStream<'static, Result<Sse, Error>>;

pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(crate) scrubber: Arc<Scrubber>,
    pub(crate) reply_bytes: usize,
    client: Client,
    key: Option<Key>,
}

enum Key {
    Header(HeaderName, HeaderValue),
    Query(String, secrecy::SecretString),
}

impl Endpoint {
    pub(crate) fn new(
        url: Option<&str>,
        auth: Option<&UpstreamAuth>,
        options: &UpstreamOptions,
    ) -> Result<Self, Error> {
        let url = Url::parse(url.unwrap_or_default())
            .map_err(|_| Error::Invalid("endpoint must be an http:// or https:// URL".into()))?;
        options.reach.check(&url)?;
        let secret = options.secret.as_ref().map(ExposeSecret::expose_secret);
        let key = auth.zip(secret).map(|(auth, secret)| Key::new(auth, secret)).transpose()?;

        // Even without a key, an open redirect must not let arguments choose the host.
        let follows = key.is_none() && !credential::carries_credential(&url);
        let origin = url.origin();
        let redirects = redirect::Policy::custom(move |attempt| {
            let near = attempt.url().origin() == origin && attempt.previous().len() <= REDIRECTS;
            if follows && near { attempt.follow() } else { attempt.stop() }
        });
        let mut client = http_client(options.reach)
            .redirect(redirects)
            .retry(reqwest::retry::never())
            .user_agent(concat!("toolbooth/", env!("CARGO_PKG_VERSION")));
        if url.scheme() == "http" {
            // A proxy could read the key. With https it only tunnels.
            client = client.no_proxy().tls_certs_only([]);
        }
        Ok(Self {
            scrubber: Arc::new(Scrubber::new(secret, Some(&url))?),
            reply_bytes: options.reply_bytes,
            client: client.build()?,
            url,
            key,
        })
    }

    /// Starts a request that carries no key.
    pub(crate) fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url)
    }

    /// Sends `request` with the key, in place of anything of that name. Only 2xx succeeds.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let mut request = request.build()?;
        if request.url().origin() != self.url.origin() {
            return Err(Error::Redirected);
        }
        match &self.key {
            Some(Key::Header(name, value)) => {
                drop(request.headers_mut().insert(name, value.clone()))
            }
            Some(Key::Query(name, value)) => {
                set_query(request.url_mut(), name, value.expose_secret())
            }
            None => {}
        }
        let response = self.client.execute(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status.is_redirection() {
            return Err(Error::Redirected);
        }
        let body = read_body(response, FAILURE_BYTES).await.unwrap_or_default();
        let detail = match self.scrubber.quote(&String::from_utf8_lossy(&body)) {
            detail if detail.is_empty() => status.canonical_reason().unwrap_or("no reason").into(),
            detail => detail,
        };
        Err(Error::Status { status: status.as_u16(), detail })
    }

    pub(crate) async fn body(&self, response: Response) -> Result<Vec<u8>, Error> {
        read_body(response, self.reply_bytes).await
    }

    /// The server-sent events of `response`, each within the reply limit.
    pub(crate) fn events(&self, response: Response) -> Events {
        let limit = self.reply_bytes;
        // The parser keeps whatever it is fed until an event ends.
        let held = Arc::new(AtomicUsize::new(0));
        let fed = held.clone();
        let chunks = response.bytes_stream().map(move |chunk| match chunk {
            Ok(chunk) if fed.fetch_add(chunk.len(), Relaxed) <= limit => Ok(chunk),
            _ => Err(io::Error::other("broken or too long")),
        });
        let events = SseStream::from_bytes_stream(chunks).map(move |event| {
            match (event, held.swap(0, Relaxed)) {
                (Ok(event), _) if event.data.as_ref().map_or(0, String::len) <= limit => Ok(event),
                (Err(_), held) if held <= limit => Err(Error::Disconnected),
                _ => Err(Error::ReplyTooLarge(limit)),
            }
        });
        events.boxed()
    }
}

impl Key {
    fn new(auth: &UpstreamAuth, secret: &str) -> Result<Self, Error> {
        let invalid = |reason: &str| Error::Invalid(reason.into());
        let header = |name, value: &str| {
            let mut value = HeaderValue::from_str(value)
                .map_err(|_| invalid("the secret holds a line break or a control character"))?;
            value.set_sensitive(true);
            Ok(Self::Header(name, value))
        };
        match auth {
            UpstreamAuth::Bearer { .. } => header(AUTHORIZATION, &format!("Bearer {secret}")),
            UpstreamAuth::Header { header_name, .. } => {
                let name = header_name.parse();
                header(name.map_err(|_| invalid("header_name is not a header's name"))?, secret)
            }
            UpstreamAuth::QueryParam { param_name, .. } => {
                Ok(Self::Query(param_name.clone(), secret.into()))
            }
            _ => Err(invalid("a tool with a URL takes a bearer, header or query_param key")),
        }
    }
}

fn set_query(url: &mut Url, name: &str, value: &str) {
    let others: Vec<_> = url.query_pairs().into_owned().filter(|pair| pair.0 != name).collect();
    url.query_pairs_mut().clear().extend_pairs(others).append_pair(name, value);
}

/// The whole body of `response`, unless it is over `limit` bytes.
pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if chunk.len() > limit - body.len() {
            return Err(Error::ReplyTooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The response's media type in lower case, without its parameters.
pub(crate) fn media_type(response: &Response) -> String {
    let header = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    essence(header.unwrap_or_default())
}

pub(crate) fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}
