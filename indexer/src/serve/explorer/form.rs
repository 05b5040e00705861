//! What a page's URL asks for. Unlike the API, a page ignores a parameter that it does not know.

use std::{collections::BTreeMap, convert::Infallible};

use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};
use url::form_urlencoded;

use crate::query::Paging;

/// A query string. A blank value is no value.
#[derive(Clone, Default)]
pub(super) struct Form(BTreeMap<String, String>);

impl Form {
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub(super) fn given(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    /// The page of a list whose cursor is the parameter `name`.
    pub(super) fn paging(&self, name: &str, limit: i64) -> Paging {
        Paging { limit: Some(limit), cursor: self.given(name) }
    }

    pub(super) fn with(&self, name: &str, value: &str) -> Self {
        let mut form = self.clone();
        form.set(name, value);
        form
    }

    /// The query string, with its `?`.
    pub(super) fn link(&self) -> String {
        format!(
            "?{}",
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
        )
    }

    fn set(&mut self, name: &str, value: &str) {
        match value.trim() {
            "" => self.0.remove(name),
            value => self.0.insert(name.into(), value.into()),
        };
    }
}

impl<S: Sync> FromRequestParts<S> for Form {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let mut form = Self::default();
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        pairs.for_each(|(name, value)| form.set(&name, &value));
        Ok(form)
    }
}

/// The one value in a route's path, or nothing if it is not UTF-8.
pub(super) struct Segment(pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Infallible> {
        let path = Path::from_request_parts(parts, state).await;
        Ok(Self(path.map(|Path(value)| value).unwrap_or_default()))
    }
}

/// The link to the tools with one value of a filter.
pub(super) fn search_link(name: &str, value: &str) -> String {
    format!("/{}", Form::default().with(name, value).link())
}
