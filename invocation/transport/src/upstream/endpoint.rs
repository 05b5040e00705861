//! An upstream's URL with its keys: the one place that sends HTTP requests to a tool.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures::{StreamExt, stream::BoxStream};
use reqwest::{
    Client, Method, Request, RequestBuilder, Response, StatusCode,
    header::{CONTENT_ENCODING, RETRY_AFTER},
    redirect,
};
use sse_stream::{Sse, SseStream};
use url::Url;

use super::{
    client::{client_for, read_body},
    keys::Keys,
    options::UpstreamOptions,
    scheme::Credential,
    scrub::Scrubber,
};
use crate::{
    credential,
    error::Error,
    reach::{REDIRECTS, Reach},
};

/// Bytes read of a failed request's body.
const FAILURE_BYTES: usize = 64 * 1024;

pub(crate) type Events = BoxStream<'static, Result<Sse, Error>>;

pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(crate) scrubber: Arc<Scrubber>,
    pub(crate) reply_bytes: usize,
    pub(super) keys: Arc<Keys>,
    client: Client,
}

impl Endpoint {
    pub(crate) fn new(
        url: Option<&str>,
        credentials: &[Credential],
        options: &UpstreamOptions,
    ) -> Result<Self, Error> {
        let url = Url::parse(url.unwrap_or_default())
            .map_err(|_| Error::Invalid("endpoint must be an http:// or https:// URL".into()))?;
        let scrubber = Arc::new(Scrubber::new(options, Some(&url))?);
        let keys = Arc::new(Keys::new(credentials, &url, options, &scrubber)?);
        let client = client(&url, &keys, options.reach)?;
        Ok(Self { url, scrubber, reply_bytes: options.reply_bytes, keys, client })
    }

    /// Another server of the same tool, which gets the keys only if it `is_trusted`.
    pub(super) fn other(&self, url: Url, reach: Reach, is_trusted: bool) -> Result<Self, Error> {
        let keys = if is_trusted { self.keys.clone() } else { Arc::default() };
        let (client, scrubber) = (client(&url, &keys, reach)?, self.scrubber.clone());
        Ok(Self { url, scrubber, reply_bytes: self.reply_bytes, keys, client })
    }

    /// Starts a request that carries no key.
    pub(crate) fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url)
    }

    /// Sends `request` with the keys. Only 2xx succeeds.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        self.successful(self.exchange(request.build()?, &[]).await?).await
    }

    /// Sends `request` with the keys that are not `withheld`, and gives any response.
    pub(super) async fn exchange(
        &self,
        mut request: Request,
        withheld: &[String],
    ) -> Result<Response, Error> {
        if request.url().origin() != self.url.origin() {
            return Err(Error::Redirected);
        }
        let old_tokens = self.keys.add_to(&mut request, withheld).await?;
        let spare = (!old_tokens.is_empty()).then(|| request.try_clone()).flatten();
        let response = self.client.execute(request).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        // An access token can be revoked before its time. A request that it fails has run nothing.
        for (source, token) in old_tokens {
            source.forget(&token).await;
        }
        let Some(mut request) = spare else { return Ok(response) };
        self.keys.add_to(&mut request, withheld).await?;
        Ok(self.client.execute(request).await?)
    }

    /// `response` if its status is 2xx, and else the error that it stands for.
    pub(super) async fn successful(&self, response: Response) -> Result<Response, Error> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status.is_redirection() {
            return Err(Error::Redirected);
        }
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok());
        let retry_after = retry_after.map(|wait| self.scrubber.quote(wait));
        let body = Box::pin(self.body_within(response, FAILURE_BYTES)).await.unwrap_or_default();
        let detail = match self.scrubber.quote(&String::from_utf8_lossy(&body)) {
            detail if detail.is_empty() => status.canonical_reason().unwrap_or("no reason").into(),
            detail => detail,
        };
        Err(Error::status(status.as_u16(), detail, retry_after.as_deref()))
    }

    pub(crate) async fn body(&self, response: Response) -> Result<Vec<u8>, Error> {
        self.body_within(response, self.reply_bytes).await
    }

    async fn body_within(&self, response: Response, limit: usize) -> Result<Vec<u8>, Error> {
        // The client removes this header when it inflates. Some servers put a charset in it.
        let coding = response.headers().get(CONTENT_ENCODING).and_then(|it| it.to_str().ok());
        let coding = coding.unwrap_or_default().trim().to_ascii_lowercase();
        if !matches!(coding.as_str(), "" | "identity" | "none" | "utf-8" | "utf8") {
            return Err(Error::Malformed("it is compressed in a way that was not asked for"));
        }
        read_body(response, limit).await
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

fn client(url: &Url, keys: &Keys, reach: Reach) -> Result<Client, Error> {
    // Even without a key, an open redirect must not let arguments choose the host.
    let follows = keys.is_empty() && !credential::carries_credential(url);
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        let near = attempt.url().origin() == origin && attempt.previous().len() <= REDIRECTS;
        if follows && near { attempt.follow() } else { attempt.stop() }
    });
    client_for(url, reach, redirects)
}
