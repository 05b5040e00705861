//! OpenAPI 3.0 and 3.1, and Swagger 2: each operation becomes a function.

mod body;
mod document;
mod input;
mod media;
mod names;
mod operation;
mod parameter;
mod references;
mod schema;
mod security;
mod servers;
mod swagger;
mod yaml;

use serde_json::json;
use toolbooth_protocol::{Function, ToolDefinition, ToolType, limits, pack_functions};
use url::Url;

pub use self::{document::NamedScheme, names::OperationNames};
use self::{
    document::{Document, scalar},
    operation::{Operation, operations, unnamed},
    security::{Access, Security},
    servers::Servers,
};
use super::record::{DOCUMENT_BYTES, FIRST_VERSION, Imported, SECRET_LABEL, describe_as, invalid};
use crate::{error::Error, upstream::route::Route};

/// A document in JSON or YAML. Only references inside it are followed.
pub struct OpenApi(Document);

/// What to make of a document.
#[derive(Clone, Copy, Default)]
pub struct Choices<'a> {
    /// In place of its first server.
    pub endpoint: Option<&'a Url>,
    /// The operations to keep, if not all.
    pub only: &'a [String],
    /// The operations to leave out.
    pub exclude: &'a [String],
    /// The keys that will be sent.
    pub keys: &'a [NamedScheme],
    /// Whether those are all the keys that there are, so that an operation must do with them.
    pub has_all_keys: bool,
}

/// The record for a document, with the keys that it usually asks for.
pub fn openapi(
    text: &str,
    found_at: Option<&Url>,
    endpoint: Option<&Url>,
    only: &[String],
) -> Result<Imported, Error> {
    let (document, choices) =
        (OpenApi::parse(text, found_at)?, Choices { endpoint, only, ..Choices::default() });
    document.import(&Choices { keys: &document.usual_keys(&choices, true)?, ..choices })
}

impl OpenApi {
    /// `found_at` is where it was downloaded from.
    pub fn parse(text: &str, found_at: Option<&Url>) -> Result<Self, Error> {
        Document::parse(text, found_at).map(Self)
    }

    /// The name that its record gets.
    pub fn name(&self) -> String {
        self.empty_record("").name
    }

    /// Lets each operation keep the name that it has in `known` or among the `registered` functions,
    /// and gives none of those names to another. Returns all names that are now in use or retired.
    pub fn keep_names(&mut self, known: OperationNames, registered: &[Function]) -> OperationNames {
        self.0.names = names::with_registered(known, registered, &unnamed(&self.0));
        let present = self.operations();
        self.0.names.extend(present);
        self.0.names.clone()
    }

    /// The name of each operation, whether or not it can be imported, with its method and path.
    pub fn operations(&self) -> Vec<(String, String)> {
        let named = |it: Operation<'_>| (it.name, format!("{} {}", it.method, it.path));
        operations(&self.0).0.into_iter().map(named).collect()
    }

    /// The endpoint that its record gets.
    pub fn endpoint(&self, choices: &Choices<'_>) -> Result<Url, Error> {
        Ok(self.chosen(choices)?.1.endpoint)
    }

    /// Its security schemes, as far as a gateway can send them.
    pub fn schemes(&self, choices: &Choices<'_>) -> Result<Vec<NamedScheme>, Error> {
        Ok(self.chosen(choices)?.2.0)
    }

    /// The first keys that a chosen operation takes or, with `only_required`, cannot do without.
    pub fn usual_keys(
        &self,
        choices: &Choices<'_>,
        only_required: bool,
    ) -> Result<Vec<NamedScheme>, Error> {
        let (operations, _, security) = self.chosen(choices)?;
        Ok(security.usual(&operations, only_required))
    }

    /// Its record. A warning names each chosen operation that is left out, and says why.
    pub fn import(&self, choices: &Choices<'_>) -> Result<Imported, Error> {
        let (chosen, servers, security) = self.chosen(choices)?;
        let mut record = self.empty_record(servers.endpoint.as_str());
        record.upstream_auth = choices.keys.first().map(|(_, key)| key.in_record(SECRET_LABEL));
        let unread =
            |path| format!("{path} is left out: its $ref leads out of the document, or nowhere");
        let mut warnings = Vec::from_iter(operations(&self.0).1.into_iter().map(unread));

        let (mut kept_bytes, mut read_bytes) = (0_usize, 0_usize);
        for operation in &chosen {
            let name = &operation.name;
            let without_keys = match security.access(operation, choices.keys) {
                Access::Granted { without } => without,
                _ if !choices.has_all_keys => Vec::new(),
                Access::Incomplete(lacking) => {
                    return Err(invalid(format!(
                        "{name} also {}, or leave {name} out",
                        needs(&lacking)
                    )));
                }
                Access::Denied(lacking) => {
                    warnings.push(format!("{name} is left out: it {}", needs(&lacking)));
                    continue;
                }
            };
            let function = servers.of(operation).and_then(|server| {
                let route =
                    Route { server: server.map(Into::into), without_keys, ..Route::default() };
                operation.function(route, choices.keys)
            });
            let (function, has_gap) = match function {
                Ok(function) => function,
                Err(reason) => {
                    warnings.push(format!("{name} is left out: it {reason}"));
                    continue;
                }
            };
            let bytes = json!(function).to_string().len();
            read_bytes = read_bytes.saturating_add(bytes);
            match pack_functions(std::slice::from_ref(&function)) {
                Ok(_) => {
                    kept_bytes = kept_bytes.saturating_add(bytes);
                    record.functions.push(function);
                    warnings.extend(has_gap.then(|| format!(
                        "{name} has a schema whose $ref leads out of the document, or nowhere: any value passes there"
                    )));
                }
                Err(error) => warnings.push(format!("{name} is left out: {error}")),
            }
            if kept_bytes > limits::FUNCTIONS_BYTES || read_bytes > DOCUMENT_BYTES {
                return Err(invalid(format!(
                    "the operations take over {} bytes, the limit for one tool: choose only some",
                    limits::FUNCTIONS_BYTES
                )));
            }
        }
        if record.functions.is_empty() {
            let reason =
                warnings.last().map_or("it has none, or none of that name", String::as_str);
            return Err(invalid(format!("no operation of the document can be called: {reason}")));
        }
        if choices.keys.is_empty() && chosen.iter().any(|it| security.is_unsendable(it)) {
            warnings.push("it asks for a kind of key that a gateway cannot send, such as a client certificate".into());
        }
        Ok(Imported { record, warnings })
    }

    fn chosen(
        &self,
        choices: &Choices<'_>,
    ) -> Result<(Vec<Operation<'_>>, Servers, Security), Error> {
        let (mut chosen, _) = operations(&self.0);
        chosen.retain(|it| choices.only.is_empty() || choices.only.contains(&it.name));
        chosen.retain(|it| !choices.exclude.contains(&it.name));
        let servers = Servers::new(&self.0, &chosen, choices.endpoint)?;
        let security = Security::new(&self.0, &chosen, &servers.endpoint);
        Ok((chosen, servers, security))
    }

    fn empty_record(&self, endpoint: &str) -> ToolDefinition {
        let mut record =
            ToolDefinition::new("api", FIRST_VERSION, ToolType::Api, endpoint, "", "general");
        let info = &self.0.root["info"];
        let description = info["description"].as_str().or(info["summary"].as_str());
        describe_as(&mut record, &scalar(&info["title"]), &scalar(&info["version"]), description);
        record
    }
}

fn needs(schemes: &[String]) -> String {
    let flags = Vec::from_iter(schemes.iter().map(|name| format!("--secret-env {name}=VAR")));
    format!("needs the key {}: give it with {}", schemes.join(" and "), flags.join(" "))
}
