//! A tool from a live MCP server or an OpenAPI document, for `register` and `gateway add`.

mod auth;

use std::{env, path::Path, time::Duration};

use anyhow::Result;
use reqwest::Url;
use secrecy::SecretString;
use toolbooth_protocol::{ToolDefinition, ToolType};
use toolbooth_transport::{Error, UpstreamOptions, import, tools_url};

use self::auth::Auth;
use super::record_file;
use crate::{failure::failure, output};

/// The wait for an endpoint to show that it answers without payment.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(super) struct Source {
    /// Describe the MCP server at a URL, or the one that a command line starts
    #[arg(long, value_name = "URL|COMMAND", group = "import")]
    from_mcp: Option<String>,
    /// Describe the service of an OpenAPI 3 document, in JSON or YAML
    #[arg(long, value_name = "FILE|URL", group = "import")]
    from_openapi: Option<String>,
    /// How the tool takes its key: bearer, header[:NAME], query_param[:NAME] or env_var[:NAME]
    #[arg(long, value_name = "KIND")]
    auth: Option<Auth>,
    /// The environment variable that holds the key now
    #[arg(long, value_name = "VAR")]
    secret_env: Option<String>,
    /// The tool's name, in place of the one it gives itself
    #[arg(long, requires = "import")]
    name: Option<String>,
    /// Its description, in place of its own
    #[arg(long, value_name = "TEXT", requires = "import")]
    description: Option<String>,
    /// Its category
    #[arg(long, requires = "import")]
    category: Option<String>,
    /// Keep only these functions
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', requires = "import")]
    only: Vec<String>,
    /// Where the service answers, in place of the document's first server
    #[arg(long, value_name = "URL", requires = "import", conflicts_with = "from_mcp")]
    endpoint: Option<Url>,
    /// Start the command anew for each call
    #[arg(long, requires = "import", conflicts_with = "from_openapi")]
    per_call: bool,
}

pub(super) struct Described {
    /// Its endpoint is the real one, which may be private or carry a credential.
    pub(super) record: ToolDefinition,
    pub(super) secret: Option<SecretString>,
}

impl Source {
    /// The tool that the flags name, if they name one.
    pub(super) async fn describe(&self) -> Result<Option<Described>> {
        let mut options = UpstreamOptions::default();
        options.secret = self.secret()?;
        let mut record = match (&self.from_mcp, &self.from_openapi) {
            (Some(target), _) => self.mcp(target, &options).await?,
            (_, Some(document)) => self.openapi(document, &options).await?,
            (None, None) => return Ok(None),
        };
        record.name = self.name.clone().unwrap_or(record.name);
        record.description = self.description.clone().unwrap_or(record.description);
        record.category = self.category.clone().unwrap_or(record.category);

        let is_wanted = |name: &str| self.only.iter().any(|wanted| wanted == name);
        record.functions.retain(|function| self.only.is_empty() || is_wanted(function.name()));
        let lacks = |name: &&String| record.functions.iter().all(|it| it.name() != *name);
        if let Some(name) = self.only.iter().find(lacks) {
            return Err(failure!("UnknownFunction", "the tool has no function {name:?}"));
        }
        if record.functions.is_empty() {
            return Err(failure!(
                "NoFunctions",
                "the server lists no tools, so none could be called"
            ));
        }
        Ok(Some(Described { record, secret: options.secret }))
    }

    /// Sets the record's `upstream_auth` as the flags ask, and returns the key that they name.
    pub(super) fn apply_credential(
        &self,
        record: &mut ToolDefinition,
    ) -> Result<Option<SecretString>> {
        let known = record.upstream_auth.as_ref();
        let usual = match record.tool_type {
            ToolType::McpStdio => Auth::EnvVar(None),
            _ => Auth::Bearer,
        };
        let guessed = (known.is_none() && self.secret_env.is_some()).then_some(usual);
        if let Some(auth) = self.auth.clone().or(guessed) {
            let variable = self.secret_env.as_deref().unwrap_or("API_KEY");
            record.upstream_auth = Some(auth.resolve(known, variable));
        }
        self.secret()
    }

    fn secret(&self) -> Result<Option<SecretString>> {
        self.secret_env.as_deref().map(secret_from_env).transpose()
    }

    async fn mcp(&self, target: &str, options: &UpstreamOptions) -> Result<ToolDefinition> {
        let mut record = import::mcp_target(target)?;
        self.apply_credential(&mut record)?;
        record.spawn_spec.iter_mut().for_each(|spec| spec.persistent = !self.per_call);
        import::check_no_secret(&record, options)?;
        import::mcp(record, options).await.map_err(advise)
    }

    async fn openapi(&self, document: &str, options: &UpstreamOptions) -> Result<ToolDefinition> {
        let url = import::http_url(document);
        let text = match &url {
            Some(url) => self.download(url, options).await?,
            None => record_file::read_text(Path::new(document))?,
        };
        let imported = import::openapi(&text, url.as_ref(), self.endpoint.as_ref(), &self.only)?;
        imported.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
        let mut record = imported.record;
        self.apply_credential(&mut record)?;
        import::check_no_secret(&record, options)?;
        Ok(record)
    }

    async fn download(&self, url: &Url, options: &UpstreamOptions) -> Result<String> {
        // The key belongs to the service, and a document elsewhere has no claim to it.
        let is_service = self.endpoint.as_ref().is_none_or(|it| it.origin() == url.origin());
        let auth = self.auth.clone().filter(|_| is_service).map(|auth| auth.resolve(None, ""));
        import::fetch(url, auth.as_ref(), options).await.map_err(advise)
    }
}

fn advise(error: Error) -> anyhow::Error {
    match error {
        Error::Status { status: 401 | 403, .. } => {
            failure!(error.name(), "{error}: give its key with --auth KIND --secret-env VAR")
        }
        error => error.into(),
    }
}

/// The error leaves the name out, since people type the key itself there.
pub(super) fn secret_from_env(variable: &str) -> Result<SecretString> {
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
             make it refuse calls that do not come from the gateway",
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
