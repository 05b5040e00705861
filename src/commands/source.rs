//! A tool from a live MCP server or an OpenAPI document, for `register` and `gateway add`.

use std::{env, path::PathBuf, time::Duration};

use anyhow::Result;
use reqwest::Url;
use secrecy::SecretString;
use toolbooth_gateway::{self as gateway, Auth, Import, Imported};
use toolbooth_protocol::ToolDefinition;
use toolbooth_transport::{Error, UpstreamOptions, import, tools_url};

use crate::{failure::failure, output};

/// The wait for an endpoint to show that it answers without payment.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(super) struct Source {
    /// Describe the MCP server at a URL, or the one that a command line starts
    #[arg(long, value_name = "URL|COMMAND", group = "import")]
    from_mcp: Option<String>,
    /// Describe the service of an OpenAPI 3 or Swagger 2 document, in JSON or YAML
    #[arg(long, value_name = "FILE|URL", group = "import")]
    from_openapi: Option<String>,
    /// How the tool takes its key: bearer, header[:NAME], query_param[:NAME], env_var[:NAME], cookie:NAME, basic or oauth2:TOKEN_URL
    #[arg(long, value_name = "KIND")]
    auth: Option<Auth>,
    /// The environment variable that holds the key now. For several keys repeat it as SCHEME=VAR, where SCHEME is one of the document's security schemes, or a KIND as for --auth
    #[arg(long, value_name = "[SCHEME=]VAR")]
    secret_env: Vec<String>,
    /// The audience to ask an OAuth token for, as Auth0 and others demand
    #[arg(long, value_name = "AUDIENCE")]
    oauth_audience: Option<String>,
    /// The resource to ask an OAuth token for [default: the tool's endpoint]
    #[arg(long, value_name = "URI")]
    oauth_resource: Option<String>,
    /// The tool's name, in place of the one it gives itself
    #[arg(long, requires = "import")]
    name: Option<String>,
    /// Its description, in place of its own
    #[arg(long, value_name = "TEXT", requires = "import")]
    description: Option<String>,
    /// Its category
    #[arg(long, requires = "import")]
    category: Option<String>,
    /// Keep only these functions; a REST operation may be named as /PATH or 'METHOD /PATH'
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', requires = "import")]
    only: Vec<String>,
    /// Leave these functions out
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', requires = "import")]
    exclude: Vec<String>,
    /// Where the service answers, in place of the document's first server
    #[arg(long, value_name = "URL", requires = "import", conflicts_with = "from_mcp")]
    endpoint: Option<Url>,
    /// Start the command anew for each call
    #[arg(long, requires = "import", conflicts_with = "from_openapi")]
    per_call: bool,
    /// Let the command read this path too; repeat it for more
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// Let the command write this path, which all its callers then share; repeat it for more
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<PathBuf>,
    /// Run the command with access to all that you can read and write, your keys too
    #[arg(long)]
    no_sandbox: bool,
}

impl Source {
    /// The tool that the flags name, if they name one.
    pub(super) async fn describe(&self) -> Result<Option<Imported>> {
        let imported = self.to_import()?.describe().await.map_err(advise)?;
        imported.iter().for_each(|imported| warn(&imported.warnings));
        Ok(imported)
    }

    pub(super) fn to_import(&self) -> Result<Import> {
        let mut import = Import::default();
        import.source = match (self.from_mcp.clone(), self.from_openapi.as_deref()) {
            (Some(target), _) => Some(gateway::Source::Mcp(target)),
            (_, Some("-")) => Some(gateway::Source::OpenApi("/dev/stdin".into())),
            (_, document) => document.map(|document| gateway::Source::OpenApi(document.into())),
        };
        for flag in &self.secret_env {
            match named_secret(flag)? {
                (Some(scheme), secret) => import.secrets.push((scheme.into(), secret)),
                (None, secret) if import.secret.is_none() => {
                    (import.secret, import.secret_variable) = (Some(secret), Some(flag.clone()));
                }
                // A command gets each variable under its own name.
                (None, secret) => import.secrets.push((flag.clone(), secret)),
            }
        }
        import.auth = self.auth.clone();
        (import.name, import.description) = (self.name.clone(), self.description.clone());
        (import.only, import.exclude) = (names(&self.only), names(&self.exclude));
        import.category = self.category.clone();
        (import.endpoint, import.per_call) = (self.endpoint.clone(), self.per_call);
        import.oauth_audience = self.oauth_audience.clone();
        import.oauth_resource = self.oauth_resource.clone();
        import.isolation.allow_read = self.allow_read.clone();
        import.isolation.allow_write = self.allow_write.clone();
        import.isolation.no_sandbox = self.no_sandbox;
        Ok(import)
    }
}

pub(super) fn names(given: &[String]) -> Vec<String> {
    given.iter().map(|name| name.trim().to_owned()).collect()
}

pub(super) fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
}

pub(super) fn advise(error: gateway::Error) -> anyhow::Error {
    match error {
        gateway::Error::Upstream(Error::Status { status: 401 | 403, .. }) => {
            failure!(error.name(), "{error}: give its key with --auth KIND --secret-env VAR")
        }
        gateway::Error::NoFunctions => {
            failure!(
                error.name(),
                "{error}: a function that was not sold before needs --include NAME or --all-functions"
            )
        }
        error => error.into(),
    }
}

/// The scheme that a `--secret-env` names, if it names one, and the secret in its variable.
pub(super) fn named_secret(flag: &str) -> Result<(Option<&str>, SecretString)> {
    let (scheme, variable) =
        flag.rsplit_once('=').map_or((None, flag), |(it, rest)| (Some(it.trim()), rest));
    Ok((scheme, secret_from_env(variable.trim())?))
}

/// The error leaves the name out, since people type the key itself there.
fn secret_from_env(variable: &str) -> Result<SecretString> {
    let value = env::var(variable).unwrap_or_default();
    match value.trim() {
        "" => Err(failure!(
            "MissingSecret",
            "the variable that --secret-env names is empty or not set"
        )),
        secret => Ok(secret.into()),
    }
}

/// Contacts the record's endpoint, and warns if agents could skip the price by calling it.
pub(super) async fn warn_if_open(record: &ToolDefinition) {
    let mut options = UpstreamOptions::default();
    options.timeout = PROBE_TIMEOUT;
    if publishes_own_endpoint(record) && import::answers_without_payment(record, &options).await {
        output::note(format!(
            "warning: the endpoint of {:?} is public, and answers without payment or key: \
             make it demand a key, or sell it from another address with `toolbooth gateway add`, \
             which keeps that private",
            record.name
        ));
    }
}

/// Whether a paid tool's record shows a URL that is not its gateway's.
pub(super) fn publishes_own_endpoint(record: &ToolDefinition) -> bool {
    let Some(endpoint) = record.endpoint.as_deref().and_then(import::http_url) else {
        return false;
    };
    let gateway = record.gateway.as_deref().and_then(import::http_url);
    let is_gateway =
        gateway.is_some_and(|url| endpoint.as_str().starts_with(&tools_url(url.as_str())));
    record.is_paid() && !is_gateway
}
