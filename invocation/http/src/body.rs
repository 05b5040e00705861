//! Reading a request's JSON body, within limits on its size, its time and its memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures::TryStreamExt;

use crate::{
    json::{COPIES, json_memory},
    memory::{Exhausted, Lease, MemoryBudget},
};

/// How long a client has to send its body.
const TIMEOUT: Duration = Duration::from_secs(30);
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Why a body was not taken.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    /// It is longer than this limit, or says that it is.
    #[error("the body is over the limit of {0} bytes")]
    TooLarge(usize),
    /// The client stopped sending it, or framed it wrongly.
    #[error("the body did not come whole within {} seconds", TIMEOUT.as_secs())]
    Incomplete,
    /// There is no memory for it now.
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
}

/// A whole body of at most `limit` bytes, less any byte-order mark, with a lease that covers parsing
/// it as JSON. One that says it is longer is refused unread.
pub async fn read_body(
    body: Body,
    limit: usize,
    budget: &MemoryBudget,
) -> Result<(Vec<u8>, Lease), BodyError> {
    if body.size_hint().lower() > limit as u64 {
        return Err(BodyError::TooLarge(limit));
    }
    let read = tokio::time::timeout(TIMEOUT, collect(body, limit, budget.lease())).await;
    let (mut json, mut lease) = read.map_err(|_| BodyError::Incomplete)??;
    lease.grow(json_memory(&json) - COPIES * json.len())?;
    if json.starts_with(BOM) {
        json.drain(..BOM.len());
    }
    Ok((json, lease))
}

/// Only bytes that have come count, so a length that is merely declared takes nothing from others.
async fn collect(body: Body, limit: usize, lease: Lease) -> Result<(Vec<u8>, Lease), BodyError> {
    let (mut chunks, mut length, mut kept) = (body.into_data_stream(), 0, Ok((Vec::new(), lease)));
    while let Some(chunk) = chunks.try_next().await.map_err(|_| BodyError::Incomplete)? {
        length += chunk.len();
        if length > limit {
            return Err(BodyError::TooLarge(limit));
        }
        // Without room, the rest is read and dropped: a client that is cut off while it sends
        // would not see that it may try again.
        kept = kept.and_then(|(mut bytes, mut lease)| {
            lease.grow(COPIES * chunk.len())?;
            bytes.extend_from_slice(&chunk);
            Ok((bytes, lease))
        });
    }
    kept
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::stream;

    use super::*;

    const LIMIT: usize = 1 << 20;

    #[tokio::test]
    async fn a_body_of_unknown_length_is_held_to_the_limit() {
        let budget = MemoryBudget::new(LIMIT);
        let endless = Body::from_stream(stream::repeat(Ok::<_, Infallible>(vec![b' '; 4096])));
        let refused = read_body(endless, LIMIT, &budget).await.err();
        assert_eq!(refused, Some(BodyError::TooLarge(LIMIT)));
        assert_eq!(read_body("\u{feff}{}".into(), 5, &budget).await.unwrap().0, b"{}");
    }

    #[tokio::test]
    async fn a_body_counts_for_what_it_takes_once_parsed() {
        let budget = MemoryBudget::new(8 * LIMIT);
        let dense = format!("[{}0]", r#"{"":0},"#.repeat(10_000));
        let read = async |json: &str| read_body(json.to_owned().into(), LIMIT, &budget).await;

        let first = read(&dense).await.unwrap();
        assert_eq!(read(&dense).await.err(), Some(Exhausted.into()));
        assert!(read(&format!("{dense:?}")).await.is_ok(), "as a string it takes little");
        drop(first);
        assert!(read(&dense).await.is_ok());
    }
}
