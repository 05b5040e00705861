//! One tool, however it is reached. Its modules are private: `import` uses only what is here.

mod api;
mod client;
mod endpoint;
mod isolation;
mod json;
mod keys;
mod listable;
mod mcp;
mod names;
mod native;
mod oauth;
mod options;
mod origin;
mod relay;
mod scheme;
mod scrub;
mod task;

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use reqwest::Method;
use rmcp::model::ServerPeerInfo;
use serde_json::{Map, Value};
use toolbooth_protocol::{Function, SpawnSpec, ToolDefinition, ToolType};
use url::Url;

use self::{api::Api, endpoint::Endpoint, mcp::Mcp};
pub use self::{
    api::CheckedRequest,
    client::read_body,
    isolation::{Isolation, keep_from_tools},
    listable::make_listable,
    names::{ArgumentNames, safe_name},
    native::{Native, Natives},
    options::UpstreamOptions,
    origin::{CallOrigin, Caller},
    relay::{Relay, Relayed},
    scheme::{Credential, Scheme},
    task::{TaskTracker, UpstreamTask},
};
pub(crate) use self::{
    api::route,
    client::{essence, is_textual},
    names::unused_name,
    origin::{IDEMPOTENCY_HEADER, PAYER_HEADER},
};
use crate::{error::Error, output::Output};

/// The longest that importing waits for a launcher, which starts with an empty cache.
const DOWNLOAD: Duration = Duration::from_secs(5 * 60);

/// A tool that can be called, by many tasks at once. Dropping it ends any child process.
pub struct Upstream {
    kind: Kind,
    names: HashMap<String, ArgumentNames>,
    timeout: Duration,
}

/// What a call sends.
pub enum Input {
    /// The function's arguments.
    Arguments(Map<String, Value>),
    /// What [`Upstream::check`] has made of them.
    Checked(CheckedRequest),
}

enum Kind {
    Mcp(Box<Mcp>),
    Api(Api),
    Native(Native),
}

impl Upstream {
    /// Checks the record and options. It connects to nothing and starts nothing.
    pub fn new(record: &ToolDefinition, options: UpstreamOptions) -> Result<Self, Error> {
        let timeout = timeout(record, &options);
        let kind = match record.tool_type {
            ToolType::Api => Kind::Api(Api::new(record, &options)?),
            ToolType::Native => Kind::Native(options.natives.named_by(record)?),
            _ => Kind::Mcp(Mcp::new(record, &options, timeout)?.into()),
        };
        let names = |function: &Function| (function.name().into(), ArgumentNames::of(function));
        Ok(Self { kind, names: record.functions.iter().map(names).collect(), timeout })
    }

    /// Refuses arguments that cannot be put into a request. It sends nothing. A REST tool's request
    /// is given back, so that it need not be built again.
    pub fn check<'a>(
        &'a self,
        function: &str,
        arguments: impl Iterator<Item = (&'a String, &'a Value)>,
    ) -> Result<Option<CheckedRequest>, Error> {
        let Kind::Api(api) = &self.kind else { return Ok(None) };
        api.check(function, self.names.get(function), arguments).map(Some)
    }

    /// Runs `function` at most once. A result with `isError` is still `Ok`.
    pub async fn call(
        &self,
        function: &str,
        arguments: Map<String, Value>,
        relay: Option<Relay>,
    ) -> Result<Output, Error> {
        self.call_from(CallOrigin::owner(), function, arguments, relay).await
    }

    /// As [`call`](Self::call), in the session of `origin`'s caller, and tells the upstream who pays.
    pub async fn call_from(
        &self,
        origin: CallOrigin,
        function: &str,
        arguments: Map<String, Value>,
        relay: Option<Relay>,
    ) -> Result<Output, Error> {
        self.send(origin, function, Input::Arguments(arguments), relay, None).await
    }

    /// As [`call_from`](Self::call_from). With a `tracker` it has no timeout, and if that has a task
    /// already, it only follows the task.
    pub async fn send(
        &self,
        origin: CallOrigin,
        function: &str,
        input: Input,
        relay: Option<Relay>,
        tracker: Option<&TaskTracker>,
    ) -> Result<Output, Error> {
        if tracker.is_some_and(|it| it.task().is_some()) && !matches!(self.kind, Kind::Mcp(_)) {
            return Err(Error::Disconnected);
        }
        let work = async {
            let mut arguments = match (input, &self.kind) {
                (Input::Arguments(arguments), _) => arguments,
                (Input::Checked(request), Kind::Api(api)) => {
                    return Box::pin(api.send(origin, function, request)).await;
                }
                (Input::Checked(_), _) => return Err(Error::UnknownFunction),
            };
            if let Some(names) = self.names.get(function) {
                names.restore(&mut arguments);
            }
            match &self.kind {
                Kind::Mcp(mcp) => {
                    Box::pin(mcp.call(origin, function, arguments, relay, tracker)).await
                }
                Kind::Api(api) => {
                    let request = api.check(function, None, arguments.iter())?;
                    drop(arguments);
                    Box::pin(api.send(origin, function, request)).await
                }
                Kind::Native(native) if native.function().name() == function => {
                    native.call(arguments).await
                }
                Kind::Native(_) => Err(Error::UnknownFunction),
            }
        };
        // `timeout` takes this for no limit.
        let limit = if tracker.is_some() { Duration::MAX } else { self.timeout };
        tokio::time::timeout(limit, work).await.map_err(|_| Error::Timeout(limit))?
    }

    /// The functions that the tool has now, so `Ok` also means that it answers. It runs none.
    ///
    /// An `api` tool cannot list them: it is sent `OPTIONS`, and the list is the record's.
    pub async fn functions(&self) -> Result<Vec<Function>, Error> {
        self.in_time(async {
            match &self.kind {
                Kind::Mcp(mcp) => Box::pin(mcp.functions()).await,
                Kind::Api(api) => api.probe().await.map(|_| api.functions.clone()),
                Kind::Native(native) => Ok(vec![native.function().clone()]),
            }
        })
        .await
    }

    /// Ends idle sessions, and removes the homes that are past their limits. Call it now and then.
    pub async fn tidy(&self) {
        if let Kind::Mcp(mcp) = &self.kind {
            mcp.tidy().await;
        }
    }

    /// What an MCP server says of itself, and its functions.
    pub(crate) async fn describe_server(
        &self,
    ) -> Result<(Option<Arc<ServerPeerInfo>>, Vec<Function>), Error> {
        match &self.kind {
            Kind::Mcp(mcp) if mcp.is_downloaded() => {
                let described = tokio::time::timeout(DOWNLOAD, mcp.describe()).await;
                described.map_err(|_| Error::Timeout(DOWNLOAD))?
            }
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

/// A record always has a `timeout_secs`, so the default cannot be told from a choice. It counts as
/// none, or else a gateway that allows more would still cut every command off.
fn timeout(record: &ToolDefinition, options: &UpstreamOptions) -> Duration {
    let spec = record.spawn_spec.as_ref().filter(|_| record.tool_type == ToolType::McpStdio);
    let chosen = spec.filter(|spec| spec.timeout_secs != SpawnSpec::new("").timeout_secs);
    chosen.map_or(options.timeout, |it| options.timeout.min(Duration::from_secs(it.timeout_secs)))
}

/// Downloads a text of at most `bytes` with `keys`, and removes the secrets from it.
pub(crate) async fn download(
    url: &Url,
    keys: &[Credential],
    options: &UpstreamOptions,
    bytes: usize,
) -> Result<String, Error> {
    let mut endpoint = Endpoint::new(Some(url.as_str()), keys, options)?;
    endpoint.reply_bytes = bytes;
    let request = endpoint.request(Method::GET, url.clone());
    let body = endpoint.body(endpoint.send(request).await?).await?;
    let text =
        str::from_utf8(&body).map_err(|_| Error::Invalid("the document is not UTF-8".into()))?;
    Ok(endpoint.scrubber.text(text).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_gets_all_the_time_allowed_unless_its_record_chose_less() {
        let options = UpstreamOptions { timeout: Duration::from_secs(300), ..Default::default() };
        let mut record = ToolDefinition::new("slow", "1.0.0", ToolType::McpStdio, "", "", "");
        for (in_record, allowed) in [(None, 300), (Some(45), 45), (Some(900), 300)] {
            let spec = record.spawn_spec.insert(SpawnSpec::new("slow"));
            spec.timeout_secs = in_record.unwrap_or(spec.timeout_secs);
            assert_eq!(timeout(&record, &options), Duration::from_secs(allowed));
        }
    }
}
