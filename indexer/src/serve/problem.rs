//! Errors as RFC 9457 problem details.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use toolbooth_http::{BodyError, Exhausted};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{Content, OpenApi, Ref, ResponseBuilder},
};

use crate::query::QueryError;

pub(super) type Reply<T> = Result<Json<T>, Problem>;

/// Why a request failed.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Problem {
    /// Always `about:blank`.
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    /// The cause, and what to do.
    detail: String,
    /// A stable name, such as `NotFound`.
    error: &'static str,
}

impl Problem {
    pub(super) fn new(status: StatusCode, error: &'static str, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { kind: "about:blank", title, status: status.as_u16(), detail: detail.into(), error }
    }

    pub(super) fn invalid(detail: impl Into<String>) -> Self {
        QueryError::Invalid(detail.into()).into()
    }
}

impl From<QueryError> for Problem {
    fn from(error: QueryError) -> Self {
        Self::new(status(&error), error.name(), error.to_string())
    }
}

impl From<Exhausted> for Problem {
    fn from(Exhausted: Exhausted) -> Self {
        QueryError::Unavailable(Exhausted::REASON).into()
    }
}

impl From<BodyError> for Problem {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TooLarge(_) => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, "BodyTooLarge", error.to_string())
            }
            BodyError::Incomplete => Self::invalid(error.to_string()),
            BodyError::Exhausted(exhausted) => exhausted.into(),
        }
    }
}

pub(super) fn status(error: &QueryError) -> StatusCode {
    match error {
        QueryError::Invalid(_) => StatusCode::BAD_REQUEST,
        QueryError::NotFound(_) => StatusCode::NOT_FOUND,
        QueryError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        QueryError::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (status, content_type, Json(self)).into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

/// Adds to each operation the problem that it may answer with.
pub(super) fn add_to(document: &mut OpenApi) {
    let content = Content::new(Some(Ref::from_schema_name(Problem::name())));
    let response = ResponseBuilder::new().description("Why the request failed");
    let response = response.content("application/problem+json", content).build();

    let schemas = &mut document.components.get_or_insert_default().schemas;
    schemas.insert(Problem::name().into(), Problem::schema());
    for operation in document.paths.paths.values_mut().filter_map(|path| path.get.as_mut()) {
        operation.responses.responses.insert("default".into(), response.clone().into());
    }
}
