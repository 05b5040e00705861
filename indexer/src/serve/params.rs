//! Reading a request's path and query, with problems for what is malformed.

use axum::{
    extract::{FromRequestParts, Path, Query},
    http::{Uri, request::Parts},
};
use serde::{Deserialize, de::DeserializeOwned};
use url::form_urlencoded;

use super::Problem;
use crate::query::Paging;

/// The values in a route's path.
pub(super) struct Segments<T>(pub(super) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Segments<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(values)| Self(values)).map_err(|error| Problem::invalid(error.body_text()))
    }
}

/// A query string: a filter, and `limit` and `cursor`. A blank value is no value.
pub(super) struct Params<F>(pub(super) F, pub(super) Paging);

/// The filter of a route that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoFilter {}

impl<F: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<F> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let mut paging = Paging::default();
        let mut filter = form_urlencoded::Serializer::new(String::new());
        for (key, value) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
        {
            match (&*key, value.trim()) {
                (_, "") => {}
                ("limit", limit) => {
                    paging.limit = Some(limit.parse().map_err(|_| Paging::bad_limit())?)
                }
                ("cursor", cursor) => paging.cursor = Some(cursor.into()),
                (key, value) => {
                    filter.append_pair(key, value);
                }
            }
        }
        let uri = Uri::try_from(format!("/?{}", filter.finish()));
        let uri = uri.map_err(|error| Problem::invalid(error.to_string()))?;
        match Query::try_from_uri(&uri) {
            Ok(Query(filter)) => Ok(Self(filter, paging)),
            Err(error) => {
                let text = error.body_text();
                Err(Problem::invalid(text.split_once(": ").map_or(&*text, |(_, cause)| cause)))
            }
        }
    }
}
