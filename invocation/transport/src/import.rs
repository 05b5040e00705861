//! Making a record from a live MCP server, an OpenAPI document or a `server.json`.

mod openapi;
mod record;
mod server;

use std::{collections::BTreeMap, env, path::Path};

use toolbooth_protocol::{Function, SpawnSpec, ToolDefinition, ToolType, UpstreamAuth};
use url::Url;

use self::record::{DESCRIPTION_BYTES, clipped, describe_as, invalid, semantic_version};
pub use self::{
    openapi::{Choices, NamedScheme, OpenApi, OperationNames, openapi},
    record::{DOCUMENT_BYTES, FIRST_VERSION, Imported, SECRET_LABEL, http_url},
    server::servers,
};
use crate::{
    credential,
    error::Error,
    upstream::{
        ArgumentNames, Upstream, UpstreamOptions, download,
        route::{self, Parameter, Route},
    },
};

/// Starts a record for the MCP server at `target`: a URL, or a command line.
///
/// A command line is split as a shell would split it, but nothing in it is expanded. Leading
/// `NAME=value` words are its environment.
pub fn mcp_target(target: &str) -> Result<ToolDefinition, Error> {
    let target = target.trim();
    let mut record =
        ToolDefinition::new("mcp-server", FIRST_VERSION, ToolType::Mcp, "", "", "general");
    if let Some(url) = http_url(target) {
        record.endpoint = Some(url.into());
        return Ok(record);
    }
    let words = shlex::split(target).ok_or_else(|| invalid("the command has an open quote"))?;
    let is_variable = |word: &&String| word.split_once('=').is_some_and(|(n, _)| !n.contains('/'));
    let (variables, words) = words.split_at(words.iter().take_while(is_variable).count());
    let (command, args) = words.split_first().ok_or_else(|| invalid("the command is empty"))?;

    let mut spec = SpawnSpec::new(command);
    spec.args = args.into();
    let variables = variables.iter().filter_map(|word| word.split_once('='));
    spec.env = variables.map(|(name, value)| (name.into(), value.into())).collect();
    // A gateway may be started in another folder.
    if words.iter().map(Path::new).any(|path| path.is_relative() && path.exists()) {
        spec.working_dir = env::current_dir().ok().and_then(|dir| dir.to_str().map(Into::into));
    }
    (record.tool_type, record.spawn_spec) = (ToolType::McpStdio, Some(spec));
    Ok(record)
}

/// Asks the server of `record` for its name, version, description and functions.
///
/// A URL that does not speak Streamable HTTP is tried as legacy SSE, and the type is set to match.
pub async fn mcp(
    mut record: ToolDefinition,
    options: &UpstreamOptions,
) -> Result<ToolDefinition, Error> {
    let describe = async |record: &ToolDefinition| {
        Upstream::new(record, options.clone())?.describe_server().await
    };
    let (server, functions) = match describe(&record).await {
        Err(first @ (Error::Status { .. } | Error::Malformed(_) | Error::ReplyTooLarge(_)))
            if record.tool_type == ToolType::Mcp =>
        {
            record.tool_type = ToolType::McpSse;
            describe(&record)
                .await
                .map_err(|second| if is_denial(&second) { second } else { first })
        }
        described => described,
    }?;
    if let Some(server) = server {
        record.description =
            clipped(server.instructions.as_deref().unwrap_or(""), DESCRIPTION_BYTES);
        if let Some(info) = &server.server_info {
            describe_as(&mut record, &info.name, &info.version, info.description.as_deref());
        }
    }
    record.functions = functions;
    Ok(record)
}

/// The version that an MCP server gives itself, as a record has it, and its functions.
pub async fn version_and_functions(upstream: &Upstream) -> Result<(String, Vec<Function>), Error> {
    let (server, functions) = upstream.describe_server().await?;
    let version = server.and_then(|it| semantic_version(&it.server_info.as_ref()?.version));
    Ok((version.unwrap_or(FIRST_VERSION.into()), functions))
}

/// Whether two functions make the same request of the arguments that both have.
pub fn has_same_route(ours: &Function, theirs: &Function) -> bool {
    let (Ok(ours), Ok(theirs)) = (Route::of(ours), Route::of(theirs)) else { return false };
    let argument = |it: &Parameter| it.argument.clone().unwrap_or(it.name.clone());
    let agrees = |own: &Parameter| {
        theirs.parameters.iter().all(|other| argument(other) != argument(own) || other == own)
    };
    let bodies = ours.body.as_ref().zip(theirs.body.as_ref());
    (&ours.method, &ours.path, &ours.query) == (&theirs.method, &theirs.path, &theirs.query)
        && bodies.is_none_or(|(ours, theirs)| ours.media_type == theirs.media_type)
        && ours.parameters.iter().all(agrees)
}

/// Makes an MCP server's functions fit for a record.
pub fn adapt_functions(functions: &mut [Function]) {
    functions.iter_mut().for_each(ArgumentNames::make_safe);
}

/// Puts a label in place of each route's own server, which may be private. Returns the servers by
/// label, and the names of the functions that it left out because theirs is not `allowed`.
pub fn label_servers(
    functions: &mut Vec<Function>,
    allowed: impl Fn(&Url) -> bool,
) -> (BTreeMap<String, Url>, Vec<String>) {
    let (mut servers, mut refused) = (Vec::new(), Vec::new());
    functions.retain_mut(|function| {
        let route = function.0.get_mut("_meta").and_then(|meta| meta.get_mut(route::META_KEY));
        let Some(server) = route.and_then(|route| route.get_mut("server")) else { return true };
        let Some(url) = server.as_str().and_then(http_url) else { return true };
        if !allowed(&url) {
            refused.push(function.name().into());
            return false;
        }
        let known = servers.iter().position(|(_, known)| *known == url);
        let label = format!("server-{}", known.unwrap_or(servers.len()) + 1);
        *server = label.as_str().into();
        servers.extend(known.is_none().then_some((label, url)));
        true
    });
    (servers.into_iter().collect(), refused)
}

/// Downloads a document. It is asked for with the keys only if it is refused without.
pub async fn fetch(
    url: &Url,
    auth: Option<&UpstreamAuth>,
    options: &UpstreamOptions,
) -> Result<String, Error> {
    let keys = options.keys(auth)?;
    let get = |keys| download(url, keys, options, DOCUMENT_BYTES);
    let fetched = tokio::time::timeout(options.timeout, async {
        match get(&[]).await {
            Err(error) if is_denial(&error) && !keys.is_empty() => get(&keys).await,
            fetched => fetched,
        }
    });
    fetched.await.map_err(|_| Error::Timeout(options.timeout))?
}

/// Whether the record's endpoint answers a stranger who has no key and does not pay.
///
/// It runs no function: an MCP server is asked for its list, and a REST service for `OPTIONS`.
pub async fn answers_without_payment(record: &ToolDefinition, options: &UpstreamOptions) -> bool {
    if !matches!(record.tool_type, ToolType::Mcp | ToolType::McpSse | ToolType::Api) {
        return false;
    }
    let options = UpstreamOptions { secret: None, credentials: Vec::new(), ..options.clone() };
    let Ok(upstream) = Upstream::new(record, options) else { return false };
    // Services let `OPTIONS` through for browsers, so the record's word on a key counts more.
    let needs_key = record.tool_type == ToolType::Api && record.upstream_auth.is_some();
    !needs_key && upstream.lets_in().await
}

/// Refuses a record whose command seems to hold a credential, or that holds the secret itself.
///
/// A gateway can keep an endpoint private: see [`carries_credential`](crate::carries_credential).
pub fn check_no_secret(record: &ToolDefinition, options: &UpstreamOptions) -> Result<(), Error> {
    let mut words = Vec::new();
    if let Some(spec) = &record.spawn_spec {
        words.extend(spec.args.iter().cloned());
        words.extend(spec.env.iter().map(|(name, value)| format!("{name}={value}")));
    }
    if words.iter().any(|word| credential::in_word(word)) {
        return Err(invalid(
            "the command seems to carry a credential, which would be public for good: \
             pass it in a variable, as an env_var key",
        ));
    }
    let holds_secret = |word: &String| options.secrets().any(|secret| word.contains(secret));
    match words.iter().chain(&record.endpoint).any(holds_secret) {
        true => {
            Err(invalid("the URL or command holds the secret, which is sent anyway: remove it"))
        }
        false => Ok(()),
    }
}

fn is_denial(error: &Error) -> bool {
    matches!(error, Error::Status { status: 401 | 403, .. })
}
