//! Asking an indexer. Its answers are hints: only the chain says what a tool is and costs.

use std::{error::Error, iter, time::Duration};

use reqwest::Client;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use toolbooth_protocol::{Address, Amount, ToolId};
use toolbooth_transport::{
    Error as TransportError, Reach, http_client, import::http_url, read_body,
};
use url::Url;

use crate::{MarketError, foreign};

const TIMEOUT: Duration = Duration::from_secs(30);
const OPTIONAL_TIMEOUT: Duration = Duration::from_secs(2);
/// Room for the largest page: 1,000 records of the largest size.
const REPLY_BYTES: usize = 32 * 1024 * 1024;
const DETAIL_CHARS: usize = 500;

/// A client of an indexer's REST API.
#[derive(Clone)]
pub struct Indexer {
    tools: Url,
    client: Client,
}

/// One page of `GET /v1/tools`, as the indexer wrote it.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Page {
    /// The records.
    pub items: Vec<Value>,
    /// The `cursor` of the next page, if there is one.
    pub next_cursor: Option<String>,
}

impl Indexer {
    /// A client of the indexer at `url`. It sends nothing yet.
    pub fn new(url: &str) -> Result<Self, MarketError> {
        let tools = http_url(&format!("{}/v1/tools", url.trim_end_matches('/')));
        let tools = tools.ok_or(MarketError::InvalidIndexerUrl)?;

        // The owner named this address, so a private one is no stranger's doing.
        let mut client = http_client(Reach::Anywhere).timeout(TIMEOUT);
        if matches!(tools.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            client = client.no_proxy();
        }
        let client = client.build().map_err(|error| unreachable(&tools, root_cause(error)))?;
        Ok(Self { tools, client })
    }

    /// Asks `GET /v1/tools` with these query parameters. Nothing in the answer is checked.
    #[doc(hidden)]
    pub async fn page(&self, parameters: &[(&str, String)]) -> Result<Page, MarketError> {
        self.get(self.tools.clone(), parameters).await
    }

    /// Asks `GET /v1/status`. Nothing in the answer is checked.
    #[doc(hidden)]
    pub async fn status(&self) -> Result<Value, MarketError> {
        self.get(self.tools.join("status").expect("it is a relative path"), &[]).await
    }

    /// Asks `GET /v1/tools/{id}`, for what a caller can do without, and so does not wait long.
    pub(super) async fn tool(&self, id: ToolId) -> Result<Value, MarketError> {
        let url = self.tools.join(&format!("tools/{id}")).expect("it is a relative path");
        let answer = tokio::time::timeout(OPTIONAL_TIMEOUT, self.get(url, &[])).await;
        answer.unwrap_or_else(|_| Err(unreachable(&self.tools, "it does not answer".into())))
    }

    /// Whether any payment by `payer` has reached `tool`.
    pub(super) async fn has_paid(&self, tool: ToolId, payer: Address) -> Result<bool, MarketError> {
        let url = self.tools.join("purchases").expect("it is a relative path");
        let page: Page =
            self.get(url, &[("tool", tool.to_string()), ("payer", payer.to_string())]).await?;
        Ok(page
            .items
            .iter()
            .any(|it| Amount::deserialize(&it["volume"]).is_ok_and(|it| !it.is_zero())))
    }

    async fn get<T: DeserializeOwned>(
        &self,
        url: Url,
        parameters: &[(&str, String)],
    ) -> Result<T, MarketError> {
        let failed = |reason| unreachable(&self.tools, reason);
        let sent = self.client.get(url).query(parameters).send().await;
        let response = sent.map_err(root_cause).map_err(failed)?;
        let status = response.status();
        let body = read_body(response, REPLY_BYTES).await.map_err(|error| match error {
            TransportError::ReplyTooLarge(limit) => {
                failed(format!("the reply passes {limit} bytes"))
            }
            _ => failed("the reply was cut short".into()),
        })?;
        if !status.is_success() {
            let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
            let detail = problem["detail"].as_str().unwrap_or("check --indexer");
            let detail = foreign::line(detail, DETAIL_CHARS);
            return Err(MarketError::SearchRefused { status, detail });
        }
        serde_json::from_slice(&body).map_err(|_| failed("the reply is no page of tools".into()))
    }
}

/// Only the origin is named, since the rest of a URL may hold a key.
fn unreachable(url: &Url, reason: String) -> MarketError {
    MarketError::IndexerUnreachable { origin: url.origin().ascii_serialization(), reason }
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
