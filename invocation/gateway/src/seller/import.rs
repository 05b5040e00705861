//! A record from a live MCP server or an OpenAPI document.

use std::{
    fs::{self, File},
    io::{self, Read},
    path,
};

use toolbooth_protocol::{Function, ToolDefinition, ToolType};
use toolbooth_transport::{
    Isolation,
    import::{self, Choices, DOCUMENT_BYTES, OpenApi},
};
use url::Url;

use super::{
    keys::KnownKeys,
    prices,
    selection::names,
    source::{Import, Source},
};
use crate::{
    error::{Error, Result},
    folder::{Folder, Key, Selection, UpstreamSecrets, is_same_upstream},
};

/// A tool as its source describes it.
#[non_exhaustive]
pub struct Imported {
    /// Its endpoint is the real one, which may be private or carry a credential.
    pub record: ToolDefinition,
    /// What was left out or guessed.
    pub warnings: Vec<String>,
    pub(super) keys: Vec<Key>,
    pub(super) selection: Selection,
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
    /// The names of the functions that stay on sale. `None` for all that the source has.
    pub(super) sold: Option<Vec<String>>,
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
    /// How the tool of a registered `record` was added to `folder`.
    pub(super) fn of(folder: &Folder, record: &ToolDefinition) -> Result<Self> {
        let private = folder.approvals.with_sealed(record, UpstreamSecrets::default())?;
        let selection = folder.approvals.selection(record.tool_id)?.unwrap_or_default();
        // A record with no functions sells all that its upstream has.
        let sold = Some(names(&record.functions)).filter(|sold| !sold.is_empty());
        Ok(Self { record: Some(private.revealed(record)), private, selection, sold })
    }

    pub(super) fn functions(&self) -> &[Function] {
        self.record.as_ref().map_or(&[], |record| &record.functions)
    }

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
        self.choose(description, &earlier, false).map(Some)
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

    /// The record for what is selected of a source, and its keys. If it `keeps_endpoint`, a document
    /// cannot move the tool to another server.
    pub(super) fn choose(
        &self,
        description: Description,
        earlier: &Earlier,
        keeps_endpoint: bool,
    ) -> Result<Imported> {
        let mut selection = earlier.selection.clone();
        selection.own_endpoint |= self.endpoint.is_some();
        let mut imported = match description {
            Description::Record(record) => {
                let offered = names(&record.functions).into_iter().map(|it| (it, String::new()));
                let offered = Vec::from_iter(offered);
                let kept;
                (kept, selection.exclude) = self.select(&offered, earlier.sold.as_deref())?;
                self.of_record(*record, earlier, &kept, selection)?
            }
            Description::Document(mut document) => {
                selection.operations =
                    document.keep_names(selection.operations, earlier.functions());
                let kept;
                (kept, selection.exclude) =
                    self.select(&document.operations(), earlier.sold.as_deref())?;
                let endpoint =
                    earlier.endpoint().filter(|_| keeps_endpoint || selection.own_endpoint);
                let endpoint = self.endpoint.clone().or(endpoint);
                let choices =
                    Choices { endpoint: endpoint.as_ref(), only: &kept, ..Choices::default() };
                self.of_document(&document, earlier, choices, selection)?
            }
        };
        let Imported { record, keys, warnings, selection } = &mut imported;
        if record.functions.is_empty() {
            return Err(Error::NoFunctions);
        }
        selection.version = Some(record.version.clone());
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

    /// What the seller allows `found` now, and allowed it before if it is the same upstream.
    pub(super) fn isolation_of(
        &self,
        found: &ToolDefinition,
        earlier: &Earlier,
    ) -> Result<Isolation> {
        let Isolation { shared, allow_read, allow_write, no_sandbox, .. } = &self.isolation;
        let has_paths = !allow_read.is_empty() || !allow_write.is_empty();
        if found.tool_type != ToolType::McpStdio && (has_paths || *no_sandbox) {
            let reason =
                "--allow-read, --allow-write and --no-sandbox are for a tool that is a command";
            return Err(Error::InvalidSetting(reason.into()));
        }
        let is_same = earlier.record.as_ref().is_some_and(|it| is_same_upstream(it, found));
        let kept = earlier.private.isolation.clone().filter(|_| is_same && !self.resets_isolation);
        let mut isolation = kept.unwrap_or_default();
        isolation.shared |= shared;
        isolation.no_sandbox |= no_sandbox;
        for (all, more) in
            [(&mut isolation.allow_read, allow_read), (&mut isolation.allow_write, allow_write)]
        {
            for path in more {
                all.push(path::absolute(path).map_err(Error::file(path))?);
            }
            all.sort();
            all.dedup();
        }
        Ok(isolation)
    }

    fn of_record(
        &self,
        mut record: ToolDefinition,
        earlier: &Earlier,
        kept: &[String],
        selection: Selection,
    ) -> Result<Imported> {
        record.functions.retain(|function| kept.iter().any(|name| name == function.name()));
        let is_complete = matches!(self.source, Some(Source::Record(_)));
        if !is_complete {
            import::adapt_functions(&mut record.functions);
        }
        let before = earlier.record.as_ref().and_then(|it| it.spawn_spec.as_ref());
        if let Some((spec, before)) =
            record.spawn_spec.as_mut().zip(before).filter(|_| !is_complete)
        {
            (spec.persistent, spec.timeout_secs) =
                (spec.persistent && before.persistent, before.timeout_secs);
        }
        Ok(Imported { keys: self.keys_of(&record, earlier)?, record, warnings: vec![], selection })
    }

    fn of_document(
        &self,
        document: &OpenApi,
        earlier: &Earlier,
        choices: Choices<'_>,
        selection: Selection,
    ) -> Result<Imported> {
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
        Ok(Imported { record, warnings, keys, selection })
    }

    async fn ask_server(&self, target: &str, earlier: &Earlier) -> Result<ToolDefinition> {
        let mut record = import::mcp_target(target)?;
        record.spawn_spec.iter_mut().for_each(|spec| spec.persistent = !self.per_call);
        let keys = self.keys_of(&record, earlier)?;
        let mut options = UpstreamSecrets::default().with_keys(keys, &mut record).options();
        options.isolation = self.isolation_of(&record, earlier)?;
        import::check_no_secret(&record, &options)?;
        let mut record = import::mcp(record, &options).await?;
        record.upstream_auth = None;
        Ok(record)
    }

    /// Reads the document at a URL or path.
    async fn read_document(&self, place: &str, earlier: &Earlier) -> Result<OpenApi> {
        let Some(url) = import::http_url(place) else {
            let path = place.to_owned();
            return parse(None, move || {
                read_file(&path).map_err(|reason| Error::InvalidFile { path: path.into(), reason })
            })
            .await;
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
        parse(Some(url), || Ok(text)).await
    }
}

/// A large document takes seconds, and a running gateway reads them too.
async fn parse(
    found_at: Option<Url>,
    text: impl FnOnce() -> Result<String> + Send + 'static,
) -> Result<OpenApi> {
    off_thread(move || Ok(OpenApi::parse(&text()?, found_at.as_ref())?)).await
}

pub(super) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let failed = |_| Error::NotServed("its document could not be read".into());
    tokio::task::spawn_blocking(work).await.map_err(failed)?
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
