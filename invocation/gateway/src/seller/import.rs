//! A record from a live MCP server or an OpenAPI document.

use std::{
    fs::{self, File},
    io::{self, Read},
};

use secrecy::SecretString;
use toolbooth_protocol::{Function, ToolDefinition, ToolType, UpstreamAuth};
use toolbooth_transport::{UpstreamOptions, import};
use url::Url;

use super::auth::Auth;
use crate::error::{Error, Result};

const FILE_BYTES: u64 = 64 << 20;

/// Where a tool's description comes from.
#[derive(Clone)]
#[non_exhaustive]
pub enum Source {
    /// The URL of an MCP server, or a command line that starts one.
    Mcp(String),
    /// The URL or path of an OpenAPI 3 document, in JSON or YAML.
    OpenApi(String),
    /// A record that is complete already, such as that of a native tool.
    Record(Box<ToolDefinition>),
}

/// How to describe a tool, and how it takes its key.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Import {
    /// Without one, only the key and `only` count.
    pub source: Option<Source>,
    /// How the key is sent. The default is what the source says, or else the usual way.
    pub auth: Option<Auth>,
    /// The key.
    pub secret: Option<SecretString>,
    /// The variable in which a command gets the key, unless `auth` names one: `API_KEY` by default.
    pub secret_variable: Option<String>,
    /// The tool's name, in place of the one that it gives itself.
    pub name: Option<String>,
    /// Its description, in place of its own.
    pub description: Option<String>,
    /// Its category.
    pub category: Option<String>,
    /// The functions to keep, if not all.
    pub only: Vec<String>,
    /// Where a REST service answers, in place of its document's first server.
    pub endpoint: Option<Url>,
    /// Whether a command is started anew for each call.
    pub per_call: bool,
}

/// A tool as its source describes it.
#[non_exhaustive]
pub struct Imported {
    /// Its endpoint is the real one, which may be private or carry a credential.
    pub record: ToolDefinition,
    /// What was left out or guessed.
    pub warnings: Vec<String>,
}

impl Import {
    /// Reads the source, if there is one.
    pub async fn describe(&self) -> Result<Option<Imported>> {
        self.describe_some(&self.only).await
    }

    /// The same, but a document is read only for the `operations` named, if any are.
    pub(super) async fn describe_some(&self, operations: &[String]) -> Result<Option<Imported>> {
        let Imported { mut record, warnings } = match &self.source {
            None => return Ok(None),
            Some(Source::Record(record)) => Imported { record: *record.clone(), warnings: vec![] },
            Some(Source::Mcp(target)) => {
                Imported { record: self.mcp(target).await?, warnings: vec![] }
            }
            Some(Source::OpenApi(document)) => self.openapi(document, operations).await?,
        };
        record.name = self.name.clone().unwrap_or(record.name);
        record.description = self.description.clone().unwrap_or(record.description);
        record.category = self.category.clone().unwrap_or(record.category);
        self.check_named(&record.functions)?;
        keep_only(&mut record.functions, &self.only)?;
        Ok(Some(Imported { record, warnings }))
    }

    /// Sets the record's `upstream_auth` as this asks.
    pub(super) fn apply_auth(&self, record: &mut ToolDefinition) {
        let known = record.upstream_auth.as_ref();
        let usual = match record.tool_type {
            ToolType::McpStdio => Auth::EnvVar(None),
            _ => Auth::Bearer,
        };
        let guessed = (known.is_none() && self.secret.is_some()).then_some(usual);
        if let Some(auth) = self.auth.clone().or(guessed) {
            let variable = self.secret_variable.as_deref().unwrap_or("API_KEY");
            record.upstream_auth = Some(auth.resolve(known, variable));
        }
    }

    /// Refuses an `only` that names something that is not among `functions`.
    pub(super) fn check_named(&self, functions: &[Function]) -> Result {
        let lacking = self.only.iter().find(|name| functions.iter().all(|it| it.name() != *name));
        lacking.map_or(Ok(()), |name| Err(Error::UnknownFunction(name.clone())))
    }

    /// Where its OpenAPI document can be read again. A pipe cannot be.
    pub(super) fn document(&self) -> Option<String> {
        let Some(Source::OpenApi(document)) = &self.source else { return None };
        if import::http_url(document).is_some() {
            return Some(document.clone());
        }
        let path = fs::canonicalize(document).ok().filter(|path| path.is_file())?;
        path.to_str().map(Into::into)
    }

    async fn mcp(&self, target: &str) -> Result<ToolDefinition> {
        let (mut record, options) = (import::mcp_target(target)?, options(self.secret.clone()));
        self.apply_auth(&mut record);
        record.spawn_spec.iter_mut().for_each(|spec| spec.persistent = !self.per_call);
        import::check_no_secret(&record, &options)?;
        Ok(import::mcp(record, &options).await?)
    }

    async fn openapi(&self, document: &str, only: &[String]) -> Result<Imported> {
        let auth = self.auth.clone().map(|auth| auth.resolve(None, ""));
        let options = options(self.secret.clone());
        let read = read_openapi(document, self.endpoint.as_ref(), auth.as_ref(), &options, only);
        let mut imported = read.await?;
        self.apply_auth(&mut imported.record);
        import::check_no_secret(&imported.record, &options)?;
        Ok(imported)
    }
}

pub(super) fn options(secret: Option<SecretString>) -> UpstreamOptions {
    let mut options = UpstreamOptions::default();
    options.secret = secret;
    options
}

/// Reads the document at a URL or path.
pub(super) async fn read_openapi(
    document: &str,
    endpoint: Option<&Url>,
    auth: Option<&UpstreamAuth>,
    options: &UpstreamOptions,
    only: &[String],
) -> Result<Imported> {
    let url = import::http_url(document);
    let text = match &url {
        Some(url) => {
            // The key belongs to the service, and a document elsewhere has no claim to it.
            let is_service = endpoint.is_none_or(|it| it.origin() == url.origin());
            import::fetch(url, auth.filter(|_| is_service), options).await?
        }
        None => read_file(document)
            .map_err(|reason| Error::InvalidFile { path: document.into(), reason })?,
    };
    let imported = import::openapi(&text, url.as_ref(), endpoint, only)?;
    Ok(Imported { record: imported.record, warnings: imported.warnings })
}

fn read_file(path: &str) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > FILE_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", FILE_BYTES >> 20)));
    }
    String::from_utf8(bytes)
        .map_err(|_| io::Error::other("it is not UTF-8: save it with that encoding"))
}

/// Keeps the functions named in `only`, or all if it is empty. Returns the names of the others.
///
/// It refuses to keep none, since a record with no functions sells all that its upstream has.
pub(super) fn keep_only(functions: &mut Vec<Function>, only: &[String]) -> Result<Vec<String>> {
    let is_kept = |name: &str| only.is_empty() || only.iter().any(|kept| kept == name);
    let others = functions.extract_if(.., |function| !is_kept(function.name()));
    let others = others.map(|function| function.name().into()).collect();
    if functions.is_empty() { Err(Error::NoFunctions) } else { Ok(others) }
}
