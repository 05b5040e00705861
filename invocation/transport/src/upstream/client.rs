//! The HTTP client for an upstream, and reading its replies.

use reqwest::{Client, Response, header::CONTENT_TYPE, redirect};
use url::Url;

use crate::{
    error::Error,
    reach::{Reach, http_client},
};

/// A client for the origin of `url`. It inflates compressed replies, and repeats no request.
pub(super) fn client_for(
    url: &Url,
    reach: Reach,
    redirects: redirect::Policy,
) -> Result<Client, Error> {
    reach.check(url)?;
    let mut client = http_client(reach)
        .redirect(redirects)
        .retry(reqwest::retry::never())
        .user_agent(concat!("toolbooth/", env!("CARGO_PKG_VERSION")));
    if url.scheme() == "http" {
        // A proxy could read the key. With https it only tunnels.
        client = client.no_proxy().tls_certs_only([]);
    }
    Ok(client.build()?)
}

/// The whole body of `response`, unless it is over `limit` bytes once inflated.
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

/// The response's `Content-Type`, or nothing.
pub(super) fn content_type(response: &Response) -> &str {
    let header = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    header.unwrap_or_default()
}

/// A media type in lower case, without its parameters.
pub(crate) fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// Whether an [`essence`] is that of text.
pub(crate) fn is_textual(essence: &str) -> bool {
    const ENDINGS: [&str; 9] =
        ["json", "jsonl", "/xml", "+xml", "yaml", "javascript", "graphql", "csv", "urlencoded"];
    essence.starts_with("text/") || ENDINGS.iter().any(|ending| essence.ends_with(ending))
}
