//! Backing off from a node that limits its rate of requests, as public ones do.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use subxt::rpcs::{
    Error, RpcClient,
    client::{RawRpcFuture, RawRpcSubscription, RawValue, RpcClientT},
};
use tokio::time::timeout;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Limits are counted by the second or by the minute, so this outlasts them.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(8))
    .with_total_delay(Some(Duration::from_secs(120)))
    .without_max_times()
    .with_jitter();

/// The JSON-RPC codes for too many requests: the Polkadot SDK's, EIP-1474's, and HTTP's own.
const CODES: [i32; 3] = [-32999, -32005, 429];
/// What providers with other codes say, and how a refused WebSocket handshake reads.
const PHRASES: [&str; 3] = ["rate limit", "too many requests", "status code: 429"];

/// A client whose requests time out, and are made again while the node says they are too many.
pub(super) struct Retrying(pub(super) RpcClient);

impl RpcClientT for Retrying {
    fn request_raw<'a>(
        &'a self,
        method: &'a str,
        params: Option<Box<RawValue>>,
    ) -> RawRpcFuture<'a, Box<RawValue>> {
        Box::pin(within_rate_limit(REQUEST_TIMEOUT, move || {
            self.0.request_raw(method, params.clone())
        }))
    }

    fn subscribe_raw<'a>(
        &'a self,
        subscribe: &'a str,
        params: Option<Box<RawValue>>,
        unsubscribe: &'a str,
    ) -> RawRpcFuture<'a, RawRpcSubscription> {
        Box::pin(within_rate_limit(REQUEST_TIMEOUT, move || {
            self.0.subscribe_raw(subscribe, params.clone(), unsubscribe)
        }))
    }
}

/// Makes `attempt`, with `limit` for each try, until the node no longer refuses it for its rate.
pub(super) async fn within_rate_limit<T, F: Future<Output = Result<T, Error>>>(
    limit: Duration,
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    let silent = |_| Err(Error::Client("it does not answer".into()));
    let timed = || async { timeout(limit, attempt()).await.unwrap_or_else(silent) };
    timed.retry(BACKOFF).when(is_rate_limit).await
}

fn is_rate_limit(error: &Error) -> bool {
    let text = error.to_string().to_lowercase();
    matches!(error, Error::User(refusal) if CODES.contains(&refusal.code))
        || PHRASES.iter().any(|phrase| text.contains(phrase))
}
