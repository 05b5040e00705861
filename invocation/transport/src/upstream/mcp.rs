//! An MCP server as a tool.
//!
//! rmcp shakes hands in either era and matches replies to requests. The transports under it are
//! ours, because its own drop unknown keys, re-send a call on a new session, log what an upstream
//! says before a secret can be removed, and cannot tell whose call a log message belongs to.

mod connection;
mod cookies;
mod headers;
mod http;
mod inbox;
mod link;
mod message;
mod pool;
mod process;
mod resources;
mod session;
mod sse;
mod stdio;
mod tasks;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use rmcp::model::ServerPeerInfo;
use serde_json::{Map, Value, json};
use tokio::{sync::Mutex, time::timeout};
use toolbooth_protocol::{Function, ToolDefinition, ToolType};

use self::{
    connection::Connection, headers::MirroredHeaders, inbox::Inbox, link::Wire, pool::Pool,
    process::Program, session::Session,
};
use crate::{
    error::Error,
    output::Output,
    upstream::{
        endpoint::Endpoint,
        listable::make_listable,
        options::UpstreamOptions,
        origin::CallOrigin,
        relay::{self, Relay},
        task::{HttpSession, TaskTracker, UpstreamTask},
    },
};

/// Pages in a list of functions.
const PAGES: usize = 5000;
/// Times that one call may be continued with the input that the tool asked for.
const ROUNDS: usize = 8;
/// The pause before continuing a call that asked for nothing.
const ROUND_PAUSE: Duration = Duration::from_millis(200);
/// The longest wait for a doubtful connection to prove itself.
const PROBE: Duration = Duration::from_secs(5);
/// The longest wait for a place in the pool.
const QUEUE: Duration = Duration::from_secs(20);
/// How long a caller's session lasts unused.
const IDLE: Duration = Duration::from_secs(30 * 60);
/// Sessions over HTTP for paying callers.
const SESSIONS: usize = 256;
/// How long a server of MCP 2025-11-25 is asked to keep a task.
const TASK_LIFE_MILLIS: u64 = 24 * 60 * 60 * 1000;

pub(crate) struct Mcp {
    target: Target,
    /// The session in which functions are listed, and in which the upstream's owner calls.
    own: Session,
    /// Without one, all callers use that session.
    pool: Option<Pool<Session>>,
    /// Held while the probe fetches a command's packages.
    fetching: Mutex<()>,
    /// Whether the server is known to want `initialize`, which saves asking.
    legacy: AtomicBool,
    /// The functions that such a server can run as tasks, each with whether it must.
    task_functions: parking_lot::Mutex<HashMap<String, bool>>,
    probe: Duration,
    queue: Duration,
    reply_bytes: usize,
}

enum Target {
    Http(Arc<Endpoint>, Arc<MirroredHeaders>),
    Sse(Arc<Endpoint>),
    Stdio(Arc<Program>),
}

impl Mcp {
    pub(crate) fn new(
        record: &ToolDefinition,
        options: &UpstreamOptions,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let keys = options.keys(record.upstream_auth.as_ref())?;
        let endpoint = || Endpoint::new(record.endpoint.as_deref(), &keys, options).map(Arc::new);
        let target = match record.tool_type {
            ToolType::Mcp => {
                Target::Http(endpoint()?, Arc::new(MirroredHeaders::of(&record.functions)))
            }
            ToolType::McpSse => Target::Sse(endpoint()?),
            ToolType::McpStdio => Target::Stdio(Arc::new(Program::new(record, keys, options)?)),
            other => return Err(Error::Invalid(format!("this release cannot call {other} tools"))),
        };
        let places = match target {
            Target::Stdio(_) => options.processes.get(),
            _ => SESSIONS,
        };
        let is_shared = options.isolation.shared;
        Ok(Self {
            target,
            own: Session::named(if is_shared { "shared" } else { "own" }),
            pool: (!is_shared).then(|| Pool::new(places)),
            fetching: Mutex::default(),
            legacy: AtomicBool::new(false),
            task_functions: task_functions(&record.functions).into(),
            probe: PROBE.min(timeout / 4),
            queue: QUEUE.min(timeout / 2),
            reply_bytes: options.reply_bytes,
        })
    }

    pub(crate) async fn call(
        &self,
        origin: CallOrigin,
        function: &str,
        arguments: Map<String, Value>,
        relay: Option<Relay>,
        tracker: Option<&TaskTracker>,
    ) -> Result<Output, Error> {
        let lease = match self.pool.as_ref().filter(|_| !origin.is_owner) {
            Some(pool) => {
                let lease = pool.lease(origin.caller(), origin.is_paying(), Session::of);
                Some(timeout(self.queue, lease).await.map_err(|_| Error::Busy)?)
            }
            None => None,
        };
        let session = lease.as_deref().unwrap_or(&self.own);
        let (relay, earlier) = (relay.as_ref(), tracker.and_then(TaskTracker::task));
        let connection = match earlier.as_ref().and_then(|task| task.session.as_ref()) {
            Some(began) => self.resume(began).await?,
            None => self.connection(session, relay).await?,
        };
        let mut params = json!({ "name": function, "_meta": origin.meta() });
        params["arguments"] = arguments.into();
        let must_be_task = self.task_functions.lock().get(function).copied();
        if !connection.is_modern() && must_be_task.is_some_and(|must| must || tracker.is_some()) {
            params["task"] = json!({ "ttl": TASK_LIFE_MILLIS });
        }
        let result = async {
            let started = match earlier {
                Some(task) => Started::Task(task),
                None => complete(&connection, params, relay).await?,
            };
            let mut output = output(match started {
                Started::Answer(result) => result,
                Started::Task(task) => {
                    tracker.inspect(|tracker| tracker.set(task.clone()));
                    Box::pin(tasks::follow(&connection, &task, relay, tracker)).await?
                }
            })?;
            resources::embed(&connection, &mut output, self.reply_bytes).await?;
            // A call that fails is not charged, so it earns no home.
            if origin.is_paying() && !output.is_error() {
                session.keep_home();
            }
            Ok(output)
        }
        .await;
        self.release(&connection).await;
        result
    }

    pub(crate) async fn tidy(&self) {
        let sessions = self.pool.as_ref().map(|pool| pool.end_idle(IDLE)).unwrap_or_default();
        let Target::Stdio(program) = &self.target else { return };
        let program = program.clone();
        let tidy = move || {
            sessions.into_iter().for_each(|session| session.end_if_too_large(&program));
            program.homes.sweep();
        };
        let _ = tokio::task::spawn_blocking(tidy).await;
    }

    pub(crate) async fn functions(&self) -> Result<Vec<Function>, Error> {
        let (_, functions) = self.describe().await?;
        *self.task_functions.lock() = task_functions(&functions);
        Ok(functions)
    }

    /// What the server says of itself, and its functions.
    pub(crate) async fn describe(
        &self,
    ) -> Result<(Option<Arc<ServerPeerInfo>>, Vec<Function>), Error> {
        if let Target::Stdio(program) = &self.target {
            let _fetching = self.fetching.lock().await;
            // No caller's words reach this process, which alone writes the packages.
            if let Some(folders) = program.missing_packages()? {
                let connection = self.dial(&Session::within(folders.clone()), None).await?;
                let functions = self.list(&connection).await?;
                connection.close();
                program.keep_packages(&folders)?;
                return Ok((connection.server(), functions));
            }
        }
        let mut connection = self.connection(&self.own, None).await?;
        let mut functions = self.list(&connection).await;
        if functions.is_err() {
            // The session may be lost, and listing runs nothing, so it may be repeated.
            connection = self.connection(&self.own, None).await?;
            functions = self.list(&connection).await;
        }
        self.release(&connection).await;
        Ok((connection.server(), functions?))
    }

    /// Only a missing cursor ends the list. But some servers end with an empty one, and then refuse
    /// it or start again, so a cursor is followed once and a function is kept once.
    async fn list(&self, connection: &Connection) -> Result<Vec<Function>, Error> {
        let (mut functions, mut params, mut bytes) = (Vec::new(), json!({}), 0_usize);
        let (mut names, mut cursors) = (HashSet::new(), HashSet::new());
        for _ in 0..PAGES {
            let is_doubtful = params["cursor"] == "";
            let mut page = match connection.request("tools/list", params, None).await {
                Err(Error::Refused { .. }) if is_doubtful => return Ok(functions),
                page => page?,
            };
            let Some(Value::Array(tools)) = page.remove("tools") else {
                return Err(Error::Malformed("it is no list of tools"));
            };
            let tools = tools.into_iter().filter_map(listable);
            for tool in tools.filter(|tool| names.insert(tool.name().to_owned())) {
                bytes = bytes.saturating_add(json!(tool).to_string().len());
                functions.push(tool);
            }
            let cursor = page.remove("nextCursor").unwrap_or_default();
            let text = cursor.to_string();
            bytes = bytes.saturating_add(text.len());
            if bytes > self.reply_bytes {
                return Err(Error::ReplyTooLarge(self.reply_bytes));
            }
            if cursor.is_null() || !cursors.insert(text) {
                return Ok(functions);
            }
            params = json!({ "cursor": cursor });
        }
        Err(Error::Malformed("its list of tools does not end"))
    }

    /// A legacy server's requests do not say which call they serve, so a call that can answer
    /// them gets a connection of its own. A persistent process has only one, and is asked nothing.
    async fn connection(
        &self,
        session: &Session,
        relay: Option<&Relay>,
    ) -> Result<Arc<Connection>, Error> {
        if self.is_per_call() {
            return self.dial(session, relay).await;
        }
        let lasting = session.connection(self.probe, Box::pin(self.dial(session, None))).await?;
        let answers = relay.is_some_and(|relay| !relay.capabilities().is_empty());
        match answers && !lasting.is_modern() && !matches!(self.target, Target::Stdio(_)) {
            true => self.dial(session, relay).await,
            false => Ok(lasting),
        }
    }

    /// A connection in a session that another process began.
    async fn resume(&self, session: &HttpSession) -> Result<Arc<Connection>, Error> {
        let Target::Http(endpoint, mirrors) = &self.target else { return Err(Error::Disconnected) };
        let (inbox, messages) = Inbox::new(endpoint.scrubber.clone(), None);
        let wire = Arc::new(http::Http::new(endpoint, mirrors, &inbox).resuming(session)?);
        Ok(Arc::new(Box::pin(Connection::open(wire, inbox, messages, true)).await?))
    }

    pub(crate) fn is_downloaded(&self) -> bool {
        matches!(&self.target, Target::Stdio(program) if program.is_launcher())
    }

    fn is_per_call(&self) -> bool {
        matches!(&self.target, Target::Stdio(program) if !program.persistent)
    }

    async fn release(&self, connection: &Connection) {
        if self.is_per_call() {
            connection.finish().await;
        }
    }

    /// Connects in the era that worked last, then in the other. Old servers meet `server/discover`
    /// with all kinds of failure, and some exit.
    async fn dial(
        &self,
        session: &Session,
        owner: Option<&Relay>,
    ) -> Result<Arc<Connection>, Error> {
        let only_legacy = matches!(self.target, Target::Sse(_));
        let legacy = only_legacy || self.legacy.load(Relaxed);
        let connection = match self.dial_as(session, legacy, owner).await {
            Err(error) if only_legacy || matches!(error, Error::Unreachable(_)) => Err(error),
            Err(_) => self.dial_as(session, !legacy, owner).await,
            connected => connected,
        }?;
        self.legacy.store(!connection.is_modern(), Relaxed);
        Ok(Arc::new(connection))
    }

    async fn dial_as(
        &self,
        session: &Session,
        legacy: bool,
        owner: Option<&Relay>,
    ) -> Result<Connection, Error> {
        let scrubber = match &self.target {
            Target::Http(endpoint, _) | Target::Sse(endpoint) => &endpoint.scrubber,
            Target::Stdio(program) => &program.scrubber,
        };
        let (inbox, messages) = Inbox::new(scrubber.clone(), owner.cloned());
        let wire: Arc<dyn Wire> = match &self.target {
            Target::Http(endpoint, mirrors) => Arc::new(http::Http::new(endpoint, mirrors, &inbox)),
            Target::Sse(endpoint) => Arc::new(sse::Sse::open(endpoint, &inbox).await?),
            Target::Stdio(program) => {
                let process = program.spawn(session.folders(program)?).await?;
                Arc::new(stdio::Stdio::new(program, process, &inbox))
            }
        };
        // The handshake's future is large, and would be part of every call's several times over.
        Box::pin(Connection::open(wire, inbox, messages, legacy)).await
    }
}

fn task_functions(functions: &[Function]) -> HashMap<String, bool> {
    let must = |function: &Function| match function.0.get("execution")?["taskSupport"].as_str()? {
        "required" => Some(true),
        "optional" => Some(false),
        _ => None,
    };
    functions.iter().filter_map(|it| Some((it.name().into(), must(it)?))).collect()
}

fn listable(tool: Value) -> Option<Function> {
    let mut function: Function = serde_json::from_value(tool).ok()?;
    if make_listable(&mut function) {
        return Some(function);
    }
    let name = function.name();
    tracing::warn!("{name:?} is left out: it has no name, or its inputSchema is not an object's");
    None
}

/// What a server makes of a call.
enum Started {
    Answer(Map<String, Value>),
    Task(UpstreamTask),
}

/// Makes a call, and continues it for as long as the tool asks for input instead of answering.
async fn complete(
    connection: &Connection,
    params: Value,
    relay: Option<&Relay>,
) -> Result<Started, Error> {
    let asks_for_task = params.get("task").is_some();
    // Few calls are continued, and a text is far smaller than a second tree.
    let (text, mut round) = (params.to_string(), params);
    let again = || serde_json::from_str(&text).map_err(|_| Error::Malformed("it asks for input"));
    for _ in 0..=ROUNDS {
        let mut result = connection.request("tools/call", round, relay).await?;
        if let Some(task) = tasks::announced(connection, &result, asks_for_task)? {
            return Ok(Started::Task(task));
        }
        match result.remove("resultType").as_ref().and_then(Value::as_str) {
            None | Some("complete") => return Ok(Started::Answer(result)),
            Some("input_required") => round = continuation(again()?, result, relay).await?,
            Some(_) => {
                return Err(Error::Malformed("it is a kind of result that was not asked for"));
            }
        }
    }
    Err(Error::Malformed("it keeps asking for input"))
}

async fn continuation(
    mut params: Value,
    mut result: Map<String, Value>,
    relay: Option<&Relay>,
) -> Result<Value, Error> {
    match (result.remove("inputRequests"), result.contains_key("requestState")) {
        (Some(Value::Object(requests)), _) if !requests.is_empty() => {
            for (key, request) in requests {
                let method = request["method"].as_str().unwrap_or_default();
                let answer = relay::ask(relay, method, request["params"].clone()).await;
                params["inputResponses"][key] = answer.map_err(|_| {
                    Error::Malformed("it asks for input that the caller did not give")
                })?;
            }
        }
        (_, true) => tokio::time::sleep(ROUND_PAUSE).await,
        // The same request again would be a second call.
        (_, false) => return Err(Error::Malformed("it asks for input, and does not say what")),
    }
    if let Some(state) = result.remove("requestState") {
        params["requestState"] = state;
    }
    Ok(params)
}

fn output(mut result: Map<String, Value>) -> Result<Output, Error> {
    result.remove("resultType");
    let Some(blocks) = result.entry("content").or_insert(json!([])).as_array() else {
        return Err(Error::Malformed("its content is no list"));
    };
    if !blocks.iter().all(is_readable) {
        return Err(Error::Malformed("a block of its content lacks what its type requires"));
    }
    // These keys describe the hop to the upstream, and would pass for the gateway's own.
    if let Some(Value::Object(mut meta)) = result.remove("_meta") {
        meta.retain(|key, _| {
            let own = key.strip_prefix("io.modelcontextprotocol/");
            !matches!(own, Some("serverInfo" | "related-task")) && !key.starts_with("x402/")
        });
        result.extend((!meta.is_empty()).then(|| ("_meta".into(), meta.into())));
    }
    Ok(Output(result))
}

/// A caller's client would throw away a result with any other block, after paying for it.
fn is_readable(block: &Value) -> bool {
    let has = |key: &str| block[key].is_string();
    match block["type"].as_str() {
        Some("text") => has("text"),
        Some("image" | "audio") => has("data") && has("mimeType"),
        Some("resource") => block["resource"].is_object(),
        other => other.is_some(),
    }
}
