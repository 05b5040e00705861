//! One tool, however it is reached. Its modules are private: `import` uses only what is here.

mod api;
mod endpoint;
mod mcp;
mod native;
mod options;
mod relay;
mod scrub;

use std::{fmt, sync::Arc, time::Duration};

use reqwest::Method;
use rmcp::model::ServerPeerInfo;
use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use toolbooth_protocol::{Function, ToolDefinition, ToolType, UpstreamAuth};
use url::Url;

use self::{api::Api, endpoint::Endpoint, mcp::Mcp};
pub(crate) use self::{api::route, endpoint::essence};
pub use self::{
    endpoint::read_body,
    native::{Native, Natives},
    options::UpstreamOptions,
    relay::{Relay, Relayed},
};
use crate::{error::Error, output::Output};

/// Bytes in a secret.
const SECRET_BYTES: usize = 8 * 1024;

/// A tool that can be called, by many tasks at once. Dropping it ends any child process.
pub struct Upstream {
    kind: Kind,
    timeout: Duration,
}

enum Kind {
    Mcp(Mcp),
    Api(Api),
    Native(Native),
}

impl Upstream {
    /// Checks the record and options. It connects to nothing and starts nothing.
    pub fn new(record: &ToolDefinition, options: UpstreamOptions) -> Result<Self, Error> {
        let length = options.secret.as_ref().map(|secret| secret.expose_secret().len());
        if length.is_some_and(|length| !(1..=SECRET_BYTES).contains(&length)) {
            return Err(Error::Invalid(format!("a secret takes 1 to {SECRET_BYTES} bytes")));
        }
        let mut timeout = options.timeout;
        if let (ToolType::McpStdio, Some(spec)) = (record.tool_type, &record.spawn_spec) {
            timeout = timeout.min(Duration::from_secs(spec.timeout_secs));
        }
        let kind = match record.tool_type {
            ToolType::Api => Kind::Api(Api::new(record, &options)?),
            ToolType::Native => Kind::Native(options.natives.named_by(record)?),
            _ => Kind::Mcp(Mcp::new(record, &options, timeout)?),
        };
        Ok(Self { kind, timeout })
    }

    /// Runs `function` at most once. A result with `isError` is still `Ok`.
    pub async fn call(
        &self,
        function: &str,
        arguments: Map<String, Value>,
        relay: Option<Relay>,
    ) -> Result<Output, Error> {
        self.in_time(async {
            match &self.kind {
                Kind::Mcp(mcp) => mcp.call(function, arguments, relay).await,
                Kind::Api(api) => api.call(function, arguments).await,
                Kind::Native(native) if native.function().name() == function => {
                    native.call(arguments).await
                }
                Kind::Native(_) => Err(Error::UnknownFunction),
            }
        })
        .await
    }

    /// The functions that the tool has now, so `Ok` also means that it answers. It runs none.
    ///
    /// An `api` tool cannot list them: it is sent `OPTIONS`, and the list is the record's.
    pub async fn functions(&self) -> Result<Vec<Function>, Error> {
        self.in_time(async {
            match &self.kind {
                Kind::Mcp(mcp) => mcp.functions().await,
                Kind::Api(api) => api.probe().await.map(|_| api.functions.clone()),
                Kind::Native(native) => Ok(vec![native.function().clone()]),
            }
        })
        .await
    }

    /// What an MCP server says of itself, and its functions.
    pub(crate) async fn describe_server(
        &self,
    ) -> Result<(Option<Arc<ServerPeerInfo>>, Vec<Function>), Error> {
        match &self.kind {
            Kind::Mcp(mcp) => self.in_time(mcp.describe()).await,
            _ => Err(Error::Invalid("it is no MCP server".into())),
        }
    }

    /// Whether it answers, and asks for no key or payment. It runs no function.
    pub(crate) async fn lets_in(&self) -> bool {
        match &self.kind {
            Kind::Api(api) => {
                let status = self.in_time(api.probe()).await;
                status.is_ok_and(|status| !(401..=403).contains(&status.as_u16()))
            }
            _ => self.functions().await.is_ok(),
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        tokio::time::timeout(self.timeout, work).await.map_err(|_| Error::Timeout(self.timeout))?
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream").finish_non_exhaustive()
    }
}

/// Downloads a text of at most `bytes`, and removes the secret from it.
pub(crate) async fn download(
    url: &Url,
    auth: Option<&UpstreamAuth>,
    options: &UpstreamOptions,
    bytes: usize,
) -> Result<String, Error> {
    let mut endpoint = Endpoint::new(Some(url.as_str()), auth, options)?;
    endpoint.reply_bytes = bytes;
    let request = endpoint.request(Method::GET, url.clone());
    let body = endpoint.body(endpoint.send(request).await?).await?;
    let text =
        str::from_utf8(&body).map_err(|_| Error::Invalid("the document is not UTF-8".into()))?;
    Ok(endpoint.scrubber.text(text).into_owned())
}
