//! The headers and query parameters that carry keys.

use reqwest::header::HeaderValue;
use url::{Url, form_urlencoded};

use crate::error::Error;

pub(crate) fn sensitive(text: &str) -> Result<HeaderValue, Error> {
    let invalid = |_| Error::Invalid("the secret holds a line break or a control character".into());
    let mut value = HeaderValue::from_str(text).map_err(invalid)?;
    value.set_sensitive(true);
    Ok(value)
}

/// Keeps the parameters whose names pass, each encoded as it was.
pub(crate) fn retain_query(url: &mut Url, is_kept: impl Fn(&str) -> bool) {
    let passes = |pair: &&str| {
        form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(name, _)| is_kept(&name))
    };
    let kept = Vec::from_iter(url.query().unwrap_or_default().split('&').filter(passes)).join("&");
    url.set_query(Some(kept.as_str()).filter(|kept| !kept.is_empty()));
}
