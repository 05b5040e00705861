//! What a seller says of a tool's source.

use secrecy::SecretString;
use toolbooth_protocol::ToolDefinition;
use toolbooth_transport::Isolation;
use url::Url;

use super::auth::Auth;

/// Where a tool's description comes from.
#[derive(Clone)]
#[non_exhaustive]
pub enum Source {
    /// The URL of an MCP server, or a command line that starts one.
    Mcp(String),
    /// The URL or path of an OpenAPI 3 or Swagger 2 document, in JSON or YAML.
    OpenApi(String),
    /// A record that is complete already, such as that of a native tool.
    Record(Box<ToolDefinition>),
}

/// How to describe a tool, and how it takes its key.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Import {
    /// Without one, only the keys, the choice of functions and the isolation count.
    pub source: Option<Source>,
    /// How the key is sent. The default is what the source says, or else the usual way.
    pub auth: Option<Auth>,
    /// The key.
    pub secret: Option<SecretString>,
    /// Further keys. Each is named by one of the document's security schemes, by a kind that
    /// [`Auth`] can parse, or by the variable in which a command gets it.
    pub secrets: Vec<(String, SecretString)>,
    /// The variable in which a command gets the key, unless `auth` names one: `API_KEY` by default.
    pub secret_variable: Option<String>,
    /// The `audience` that an OAuth 2 token is asked for.
    pub oauth_audience: Option<String>,
    /// The `resource` that it is asked for, in place of the tool's endpoint.
    pub oauth_resource: Option<String>,
    /// The tool's name, in place of the one that it gives itself.
    pub name: Option<String>,
    /// Its description, in place of its own.
    pub description: Option<String>,
    /// Its category.
    pub category: Option<String>,
    /// The only functions to sell. A REST operation may also be named by its path, or as `GET /path`.
    pub only: Vec<String>,
    /// The functions to sell besides those that are sold already.
    pub include: Vec<String>,
    /// The functions to leave out.
    pub exclude: Vec<String>,
    /// Where a REST service answers, in place of its document's first server.
    pub endpoint: Option<Url>,
    /// Whether a command is started anew for each call.
    pub per_call: bool,
    /// What the tool may share and reach, besides what it was allowed before.
    pub isolation: Isolation,
    /// Takes back what it was allowed before.
    pub resets_isolation: bool,
}
