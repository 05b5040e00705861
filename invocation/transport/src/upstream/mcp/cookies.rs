//! The cookies of one session, by which a balancer finds its server, and the redirects that it meets.

use std::sync::Arc;

use cookie_store::CookieStore;
use parking_lot::Mutex;
use reqwest::{
    Request, RequestBuilder, Response,
    header::{COOKIE, LOCATION, SET_COOKIE},
};
use url::Url;

use crate::{
    error::Error,
    reach::REDIRECTS,
    upstream::{endpoint::Endpoint, keys::sensitive},
};

/// As many, and as large, as a browser must keep.
const COOKIES: usize = 50;
const COOKIE_BYTES: usize = 4096;

#[derive(Clone, Default)]
pub(super) struct Cookies(Arc<Mutex<CookieStore>>);

impl Cookies {
    /// Sends `request` with the keys and the cookies, and keeps those of any response. Only 2xx
    /// succeeds.
    pub(super) async fn send(
        &self,
        endpoint: &Endpoint,
        request: RequestBuilder,
    ) -> Result<Response, Error> {
        let mut request = request.build()?;
        for _ in 0..=REDIRECTS {
            let again = request.try_clone();
            self.add_to(&mut request)?;
            // It refuses another origin.
            let response = endpoint.exchange(request, &[]).await?;
            self.keep(&response);
            let Some((again, url)) = again.zip(moved_to(&response)) else {
                return endpoint.successful(response).await;
            };
            request = again;
            *request.url_mut() = url;
        }
        Err(Error::Redirected)
    }

    /// A session has one origin, and its paths differ only by a redirect.
    fn add_to(&self, request: &mut Request) -> Result<(), Error> {
        let pair = |(name, value): (&str, &str)| format!("{name}={value}");
        let pairs = Vec::from_iter(self.0.lock().iter_unexpired().map(|it| pair(it.name_value())));
        if !pairs.is_empty() {
            request.headers_mut().insert(COOKIE, sensitive(&pairs.join("; "))?);
        }
        Ok(())
    }

    fn keep(&self, response: &Response) {
        let (mut store, given) = (self.0.lock(), response.headers().get_all(SET_COOKIE));
        for text in given.iter().filter_map(|it| it.to_str().ok()) {
            if store.iter_any().count() > COOKIES {
                store.clear();
            }
            if text.len() <= COOKIE_BYTES {
                let _ = store.parse(text, response.url());
            }
        }
    }
}

/// Where to send the same request, which has run nothing.
fn moved_to(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    response.url().join(location).ok().filter(|_| matches!(response.status().as_u16(), 307 | 308))
}
