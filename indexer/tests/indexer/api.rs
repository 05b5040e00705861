//! A client of the indexer's HTTP API. The end-to-end tests use this file too.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::{Value, json};

/// Only a test that is failing ever waits this long.
const DEADLINE: Duration = Duration::from_secs(90);

/// Polls until `condition` gives a value.
pub(crate) async fn eventually<T>(
    what: &str,
    mut condition: impl AsyncFnMut() -> Option<T>,
) -> Result<T> {
    let poll = async {
        loop {
            match condition().await {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(DEADLINE, poll).await.with_context(|| format!("waiting until {what}"))
}

pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) client: Client,
}

impl Api {
    pub(crate) fn new(url: String) -> Result<Self> {
        // Fails only when an earlier test has installed it.
        #[expect(deprecated, reason = "ring is the one provider in the build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(DEADLINE);
        Ok(Self { url, client: client.build()? })
    }

    pub(crate) fn request(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        let response = self.request(path).send().await?;
        ensure!(response.status() == 200, "{path}: {}", response.text().await?);
        Ok(response.json().await?)
    }

    /// Every item of a list, page by page.
    pub(crate) async fn all(&self, path: &str) -> Result<Vec<Value>> {
        let (mut items, mut next) = (Vec::new(), path.to_owned());
        loop {
            let page = self.get(&next).await?;
            items.extend(page["items"].as_array().context("a page has items")?.iter().cloned());
            let Some(cursor) = page["next_cursor"].as_str() else { return Ok(items) };
            next = format!("{path}{}cursor={cursor}", if path.contains('?') { '&' } else { '?' });
        }
    }

    /// One text field of every item of a list.
    pub(crate) async fn each(&self, path: &str, key: &str) -> Result<Vec<String>> {
        let text = |item: &Value| item[key].as_str().map(String::from).context("not text");
        self.all(path).await?.iter().map(text).collect()
    }

    pub(crate) async fn names(&self, query: &str) -> Result<Vec<String>> {
        self.each(&format!("/v1/tools?{query}"), "name").await
    }

    pub(crate) async fn graphql(&self, query: &str, variables: Value) -> Result<Value> {
        let request = self.client.post(format!("{}/graphql", self.url));
        let response =
            request.json(&json!({ "query": query, "variables": variables })).send().await?;
        Ok(response.error_for_status()?.json().await?)
    }

    pub(crate) async fn feed(&self, query: &str, last_id: Option<u64>) -> Result<Feed> {
        let mut request = self.request(&format!("/v1/events{query}"));
        if let Some(id) = last_id {
            request = request.header("Last-Event-ID", id);
        }
        let response = request.send().await?.error_for_status()?;
        ensure!(response.headers()["content-type"] == "text/event-stream");
        Ok(Feed { response, unread: Vec::new(), last_id })
    }
}

/// Reads server-sent events as a browser does.
pub(crate) struct Feed {
    response: Response,
    unread: Vec<u8>,
    pub(crate) last_id: Option<u64>,
}

impl Feed {
    /// The next event's data, once its id and name are seen to agree with it.
    pub(crate) async fn next(&mut self) -> Result<Value> {
        loop {
            let message = self.message().await?;
            let field = |name| message.lines().find_map(|line| line.strip_prefix(name));
            let Some(data) = field("data: ") else { continue };
            let data: Value = serde_json::from_str(data)?;
            assert_eq!(data["sequence"].as_u64(), self.last_id);
            assert_eq!(data["kind"].as_str(), field("event: "));
            return Ok(data);
        }
    }

    /// The text up to the next blank line, which may hold no event.
    pub(crate) async fn message(&mut self) -> Result<String> {
        loop {
            if let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") {
                let message = String::from_utf8(self.unread.drain(..end + 2).collect())?;
                let id = message.lines().find_map(|line| line.strip_prefix("id: "));
                self.last_id = id.map(str::parse).transpose()?.or(self.last_id);
                return Ok(message);
            }
            self.unread.extend(self.response.chunk().await?.context("the feed ended")?);
        }
    }
}
