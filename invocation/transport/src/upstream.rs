//! One tool, however it is reached.

use std::{fmt, path::PathBuf, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};
use toolbooth_protocol::{Function, ToolDefinition, ToolType};

use crate::{Error, Native, Natives, Output, Reach, Relay, api::Api, mcp::Mcp};

/// Bytes in a secret.
const SECRET_BYTES: usize = 8 * 1024;

/// What a record does not say about reaching its tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UpstreamOptions {
    /// The secret that the record's `upstream_auth` labels. Without one, none is sent.
    pub secret: Option<SecretString>,
    /// The longest a call may take, connecting included: 60 seconds. A shorter
    /// `spawn_spec.timeout_secs` takes its place.
    pub timeout: Duration,
    /// Bytes in a reply, an event or a line: 4 MiB.
    pub reply_bytes: usize,
    /// The addresses that the endpoint may have.
    pub reach: Reach,
    /// The tools that a `native` record can name.
    pub natives: Natives,
    /// The variables of this process that a child gets, besides `PATH`.
    pub forwarded_env: Vec<String>,
    /// The folder that a child starts in. Its `working_dir` must then be inside.
    pub workspace: Option<PathBuf>,
}

impl Default for UpstreamOptions {
    fn default() -> Self {
        Self {
            secret: None,
            timeout: Duration::from_secs(60),
            reply_bytes: 4 << 20,
            reach: Reach::default(),
            natives: Natives::default(),
            forwarded_env: Vec::new(),
            workspace: None,
        }
    }
}

/// A tool that can be called, by many tasks at once. Dropping it ends any child process.
pub struct Upstream {
    pub(crate) kind: Kind,
    timeout: Duration,
}

pub(crate) enum Kind {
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

    pub(crate) async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::time::timeout(self.timeout, work).await.map_err(|_| Error::Timeout(self.timeout))?
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream").finish_non_exhaustive()
    }
}
