//! A record from a live MCP server or an OpenAPI document.

use std::{
    fs::{self, File},
    io::{self, Read},
};

use secrecy::SecretString;
use toolbooth_protocol::{ToolDefinition, ToolType};
use toolbooth_transport::import::{self, Choices, DOCUMENT_BYTES, OpenApi};
use url::Url;

use super::{auth::Auth, keys::KnownKeys, prices, selection::names};
use crate::{
    error::{Error, Result},
    folder::{Key, Selection, UpstreamSecrets, is_same_upstream},
};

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
    /// Without one, only the keys, `only` and `exclude` count.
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
    /// The tool's name, in place of the one that it gives itself.
    pub name: Option<String>,
    /// Its description, in place of its own.
    pub description: Option<String>,
    /// Its category.
    pub category: Option<String>,
    /// The functions to keep, if not all.
    pub only: Vec<String>,
    /// The functions to leave out.
    pub exclude: Vec<String>,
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
    pub(super) keys: Vec<Key>,
    /// The names of the functions that the selection leaves out.
    pub(super) withheld: Vec<String>,
}

/// What a source says, before anything is chosen.
pub(super) enum Description {
    Record(Box<ToolDefinition>),
    Document(Box<OpenApi>),
}

/// How a tool was added before. The default is that it was not.
#[derive(Default)]
pub(super) struct Earlier {
    /// With its real endpoint.
    pub(super) record: Option<ToolDefinition>,
    pub(super) private: UpstreamSecrets,
    pub(super) selection: Selection,
}

impl Description {
    pub(super) fn name(&self) -> String {
        match self {
            Self::Record(record) => record.name.clone(),
            Self::Document(document) => document.name(),
        }
    }
}

impl Earlier {
    pub(super) fn endpoint(&self) -> Option<Url> {
        import::http_url(self.record.as_ref()?.endpoint.as_ref()?)
    }

    /// Its keys, with their secrets only if `found` is the upstream that they were for.
    fn keys_for(&self, found: &ToolDefinition) -> Vec<Key> {
        let is_command = |record: &ToolDefinition| record.tool_type == ToolType::McpStdio;
        let Some(record) = self.record.as_ref().filter(|it| is_command(it) == is_command(found))
        else {
            return UpstreamSecrets::default().all_keys(found.upstream_auth.as_ref());
        };
        let mut keys = self.private.all_keys(record.upstream_auth.as_ref());
        if !is_same_upstream(record, found) {
            keys.iter_mut().for_each(|key| key.secret = None);
        }
        keys
    }
}

impl Import {
    /// Reads the source, if there is one.
    pub async fn describe(&self) -> Result<Option<Imported>> {
        let (Some(source), earlier) = (&self.source, Earlier::default()) else { return Ok(None) };
        let description = self.read(source, &earlier).await?;
        self.choose(description, &earlier, &self.selection(Selection::default())).map(Some)
    }

    pub(super) async fn read(&self, source: &Source, earlier: &Earlier) -> Result<Description> {
        Ok(match source {
            Source::Record(record) => Description::Record(record.clone()),
            Source::Mcp(target) => {
                Description::Record(self.ask_server(target, earlier).await?.into())
            }
            Source::OpenApi(place) => {
                Description::Document(self.read_document(place, earlier).await?.into())
            }
        })
    }

    /// The record for what is selected of a source, and its keys.
    pub(super) fn choose(
        &self,
        description: Description,
        earlier: &Earlier,
        selection: &Selection,
    ) -> Result<Imported> {
        let (offered, mut imported) = match description {
            Description::Record(record) => {
                (names(&record.functions), self.of_record(*record, earlier)?)
            }
            Description::Document(document) => {
                let offered = document.operation_names();
                self.check_named(&offered)?;
                (offered, self.of_document(&document, earlier, selection)?)
            }
        };
        self.check_named(&offered)?;
        let Imported { record, keys, withheld, warnings } = &mut imported;
        selection.apply(&mut record.functions)?;
        withheld.extend(offered.into_iter().filter(|name| !selection.keeps(name)));
        let is_by_seller = matches!(self.source, Some(Source::Record(_)));
        warnings.extend(prices::keep(&mut record.functions, earlier.record.as_ref(), is_by_seller));

        self.describe_in(record);
        let private = UpstreamSecrets::default().with_keys(keys.clone(), record);
        if !is_by_seller {
            import::check_no_secret(record, &private.options())?;
        }
        Ok(imported)
    }

    /// Gives `record` the name, description and category that the seller chose.
    pub(super) fn describe_in(&self, record: &mut ToolDefinition) {
        let fields = [
            (&mut record.name, &self.name),
            (&mut record.description, &self.description),
            (&mut record.category, &self.category),
        ];
        for (field, chosen) in fields {
            if let Some(chosen) = chosen {
                field.clone_from(chosen);
            }
        }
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

    pub(super) fn keys_of(&self, record: &ToolDefinition, earlier: &Earlier) -> Result<Vec<Key>> {
        self.keys(
            record.tool_type,
            &KnownKeys { earlier: earlier.keys_for(record), ..KnownKeys::default() },
        )
    }

    fn of_record(&self, mut record: ToolDefinition, earlier: &Earlier) -> Result<Imported> {
        let is_complete = matches!(self.source, Some(Source::Record(_)));
        let warnings =
            if is_complete { vec![] } else { import::adapt_functions(&mut record.functions) };
        let before = earlier.record.as_ref().and_then(|it| it.spawn_spec.as_ref());
        if let Some((spec, before)) =
            record.spawn_spec.as_mut().zip(before).filter(|_| !is_complete)
        {
            (spec.persistent, spec.timeout_secs) =
                (spec.persistent && before.persistent, before.timeout_secs);
        }
        Ok(Imported {
            keys: self.keys_of(&record, earlier)?,
            record,
            warnings,
            withheld: Vec::new(),
        })
    }

    fn of_document(
        &self,
        document: &OpenApi,
        earlier: &Earlier,
        selection: &Selection,
    ) -> Result<Imported> {
        let endpoint =
            self.endpoint.clone().or(earlier.endpoint().filter(|_| selection.own_endpoint));
        let (only, exclude) = (&selection.only[..], &selection.exclude[..]);
        let choices = Choices { endpoint: endpoint.as_ref(), only, exclude, ..Choices::default() };
        let known = KnownKeys {
            earlier: earlier.keys_for(&service(&document.endpoint(&choices)?)),
            declared: document.schemes(&choices)?,
            usual: document.usual_keys(&choices, !self.has_secret())?,
        };
        let keys = self.keys(ToolType::Api, &known)?;
        let named = Vec::from_iter(keys.iter().map(|key| (key.label().into(), key.scheme.clone())));
        let has_all_keys = keys.iter().any(|key| key.secret.is_some());
        let import::Imported { record, warnings, .. } =
            document.import(&Choices { keys: &named, has_all_keys, ..choices })?;
        Ok(Imported { record, warnings, keys, withheld: Vec::new() })
    }

    async fn ask_server(&self, target: &str, earlier: &Earlier) -> Result<ToolDefinition> {
        let mut record = import::mcp_target(target)?;
        record.spawn_spec.iter_mut().for_each(|spec| spec.persistent = !self.per_call);
        let keys = self.keys_of(&record, earlier)?;
        let options = UpstreamSecrets::default().with_keys(keys, &mut record).options();
        import::check_no_secret(&record, &options)?;
        let mut record = import::mcp(record, &options).await?;
        record.upstream_auth = None;
        Ok(record)
    }

    /// Reads the document at a URL or path.
    async fn read_document(&self, place: &str, earlier: &Earlier) -> Result<OpenApi> {
        let Some(url) = import::http_url(place) else {
            let text = read_file(place)
                .map_err(|reason| Error::InvalidFile { path: place.into(), reason })?;
            return Ok(OpenApi::parse(&text, None)?);
        };
        // The keys belong to the service, and a document elsewhere has no claim to them. Nor is one
        // sent in a way that only the document could tell.
        let mut host = service(&url);
        let is_service = self
            .endpoint
            .clone()
            .or(earlier.endpoint())
            .is_none_or(|it| it.origin() == url.origin());
        let is_known =
            self.auth.is_some() || self.secret.is_none() || !earlier.keys_for(&host).is_empty();
        let keys = self
            .keys_of(&host, earlier)
            .ok()
            .filter(|_| is_service && is_known)
            .unwrap_or_default();
        let mut options = UpstreamSecrets::default().with_keys(keys, &mut host).options();
        options.secret =
            options.secret.or(self.secret.clone().filter(|_| host.upstream_auth.is_none()));
        let text = import::fetch(&url, host.upstream_auth.as_ref(), &options).await?;
        Ok(OpenApi::parse(&text, Some(&url))?)
    }
}

fn service(url: &Url) -> ToolDefinition {
    ToolDefinition::new("", "", ToolType::Api, url.as_str(), "", "")
}

fn read_file(path: &str) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)? > DOCUMENT_BYTES {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB",
            DOCUMENT_BYTES >> 20
        )));
    }
    String::from_utf8(bytes)
        .map_err(|_| io::Error::other("it is not UTF-8: save it with that encoding"))
}
