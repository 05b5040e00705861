//! What can go wrong.

use std::{io, path::PathBuf};

use crate::limits;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why the index could not open, change or answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SearchError {
    /// The query's text is over [`limits::QUERY_BYTES`].
    #[error("the query is {0} bytes long, and the limit is {max}", max = limits::QUERY_BYTES)]
    QueryTooLong(usize),
    /// The page size is zero, or over [`limits::PAGE`].
    #[error("the limit is {0}, and must be from 1 to {max}", max = limits::PAGE)]
    InvalidLimit(usize),
    /// The cursor is damaged, or comes from another query.
    #[error(
        "the cursor is not from this query: pass next_cursor as it came, with the same q and sort, or start again"
    )]
    InvalidCursor,
    /// The sort has no such name.
    #[error(
        "unknown sort {0:?}: use relevance, newest, oldest, price, volume, calls, payers, rating or name"
    )]
    UnknownSort(String),
    /// A model was named, and this build cannot run one.
    #[error(
        "this build has no semantic search: rebuild with the `semantic` feature, or name no model"
    )]
    SemanticUnavailable,
    /// The embedding model could not be fetched, loaded or run.
    #[error("cannot use the embedding model {model}: {cause}")]
    Model {
        /// Its name or folder.
        model: String,
        /// What failed.
        cause: Cause,
    },
    /// The file of vectors could not be opened.
    #[error("cannot keep vectors in {}: {cause}", path.display())]
    Cache {
        /// The file.
        path: PathBuf,
        /// What failed.
        cause: io::Error,
    },
    /// The index's folder could not be read or written.
    #[error("cannot use the search index's files: {0}")]
    Disk(io::Error),
    /// The vector index failed.
    #[error("the vector index failed: {0}")]
    Vectors(Cause),
    /// The text index failed.
    #[error("the text index failed: {0}")]
    Text(Cause),
}

impl SearchError {
    /// Whether the query is at fault (HTTP 400), and not the index.
    pub fn is_bad_query(&self) -> bool {
        matches!(
            self,
            Self::QueryTooLong(_)
                | Self::InvalidLimit(_)
                | Self::InvalidCursor
                | Self::UnknownSort(_)
        )
    }
}

/// Not `From`, which would make tantivy's version part of this crate's interface.
pub(crate) fn text_error(error: tantivy::TantivyError) -> SearchError {
    SearchError::Text(error.into())
}
