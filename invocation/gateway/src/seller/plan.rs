//! From a working tool to the record that is to be registered, and what is to be sealed for it.

use std::{path::PathBuf, time::Duration};

use secrecy::ExposeSecret;
use toolbooth_client::{self as client, Registry, Signer};
use toolbooth_protocol::{
    Address, Function, Tool, ToolDefinition, ToolError, ToolId, ToolType, pack_functions,
};
use toolbooth_transport::{
    carries_credential,
    import::{FIRST_VERSION, http_url, mcp_target, version_and_functions},
    is_private, tool_url,
};

use super::{
    changes::Changes,
    import::{Description, Earlier, Imported},
    options::AddOptions,
    prices,
    source::Source,
    unpublished::Unpublished,
};
use crate::{
    arguments::JsonSchema,
    catalogue::Functions,
    config::{Config, DEFAULT_LISTEN},
    error::{Error, Result},
    folder::{Folder, Provenance, UpstreamSecrets, is_sealed},
    jobs,
};

/// A tool as the chain has it.
pub(super) struct Registered {
    pub(super) tool: Tool,
    pub(super) record: ToolDefinition,
}

/// A tool as it is to be.
pub(super) struct Plan {
    pub(super) record: ToolDefinition,
    pub(super) private: UpstreamSecrets,
    /// `None` if its functions were not read anew.
    pub(super) provenance: Option<Provenance>,
    /// `None` for a new tool.
    pub(super) changes: Option<Changes>,
    /// What a command may read, besides the system's folders and its own.
    pub(super) readable: Vec<PathBuf>,
    pub(super) warnings: Vec<String>,
}

impl Plan {
    fn new(record: ToolDefinition, private: UpstreamSecrets, warnings: Vec<String>) -> Self {
        Self { record, private, provenance: None, changes: None, readable: Vec::new(), warnings }
    }

    /// The names of the functions that the seller leaves out, if they were read anew.
    pub(super) fn withheld(&self) -> &[String] {
        self.provenance.as_ref().map_or(&[], |it| &it.selection.exclude)
    }

    /// Refuses a command that could not run with what it is allowed.
    fn check_isolation(&mut self) -> Result {
        let is_command = self.record.tool_type == ToolType::McpStdio;
        let Some(spec) = self.record.spawn_spec.as_ref().filter(|_| is_command) else {
            return Ok(());
        };
        let isolation = self.private.isolation.clone().unwrap_or_default();
        self.readable = isolation.readable(spec)?;
        self.warnings.extend(isolation.allow_write.iter().map(|path| {
            format!(
                "all buyers share {}, so each can read and change what another left there",
                path.display()
            )
        }));
        Ok(())
    }

    fn warn_of_schemas(&mut self) {
        for function in &self.record.functions {
            let is_enforced = |key: &&str| {
                function.0.get(*key).is_none_or(|it| JsonSchema::new(it.clone()).is_enforced())
            };
            self.warnings.extend(["inputSchema", "outputSchema"].iter().filter(|key| !is_enforced(key)).map(|key| {
                format!(
                    "the {key} of {} cannot be enforced, so a call that does not fit it may be charged: \
                     it is invalid, too large, or has a $ref that leads out of it",
                    function.name()
                )
            }));
        }
    }
}

/// Works out what adding a tool comes to.
pub(super) struct Planner<'a> {
    pub(super) registry: &'a Registry,
    pub(super) owner: Address,
    /// The owner's key, if it is here.
    pub(super) signer: Option<&'a Signer>,
    pub(super) folder: &'a Folder,
    pub(super) options: &'a AddOptions,
    /// Whether it must send nothing.
    pub(super) is_preview: bool,
}

impl Planner<'_> {
    /// The tool as it is, if it is registered, and as it is to be.
    pub(super) async fn plan(&self) -> Result<(Option<Registered>, Plan)> {
        let AddOptions { tool, revision, import, refresh, .. } = self.options;
        let mut current = match (tool, &import.name) {
            (Some(id), _) => Some(self.registered(*id).await?),
            (None, Some(name)) if import.source.is_some() => self.find(name).await?,
            _ if *refresh => self.added_from_source().await?,
            _ => None,
        };
        if let Some(Registered { tool, .. }) = &current
            && revision.is_some_and(|wanted| wanted != tool.state.revision)
        {
            return Err(Error::refused(ToolError::StaleRevision(tool.state.revision)));
        }
        let mut plan = match (&import.source, &current) {
            (Some(source), _) => {
                let description = import.read(source, &self.earlier(current.as_ref())?).await?;
                if current.is_none() && import.name.is_none() {
                    current = self.find(&description.name()).await?;
                }
                self.plan_from_source(description, current.as_ref()).await?
            }
            (None, Some(current)) => self.plan_from_record(current).await?,
            (None, None) => return Err(Error::NoSource),
        };
        prices::set(&mut plan.record, &self.options.function_prices)?;
        plan.check_isolation()?;
        // A record from a file, or another owner's, may name any timeout.
        if let Some(seconds) = plan.record.job_timeout_secs {
            jobs::check_timeout(Duration::from_secs(seconds.into()), self.registry)?;
        }
        if let Some(Registered { record, .. }) = &current {
            let known =
                self.folder.approvals.selection(record.tool_id)?.unwrap_or_default().exclude;
            let is_new = |name: &&String| {
                !known.contains(name) && record.functions.iter().all(|it| it.name() != *name)
            };
            let not_sold = plan.withheld().iter().filter(is_new).cloned().collect();
            plan.changes = Some(Changes::between(record, &plan.record, not_sold));
        }
        plan.warn_of_schemas();
        Ok((current, plan))
    }

    pub(super) async fn registered(&self, id: ToolId) -> Result<Registered> {
        let view = self.registry.finalized().await?;
        let tool = view.tool(id).await?.ok_or(Error::refused(ToolError::UnknownTool(id)))?;
        let record = self.folder.records.read(self.registry, &tool, view.info().await?.now).await?;
        Ok(Registered { tool, record })
    }

    async fn find(&self, name: &str) -> Result<Option<Registered>> {
        match self.registry.finalized().await?.find(self.owner, name).await? {
            Some(id) => self.registered(id).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) fn owns(&self, current: &Registered) -> bool {
        current.tool.state.owner == self.owner
    }

    /// The id under which an earlier link would register the owner's tool called `name`, if nobody
    /// has signed that. A new link keeps it, so that no approval is left behind.
    async fn unsigned(&self, name: &str) -> Result<Option<ToolId>> {
        let (settings, view) = (self.folder.settings.read()?, self.registry.finalized().await?);
        for (id, approval) in &settings.tools {
            if (approval.name.as_str(), approval.owner()) == (name, Some(self.owner))
                && view.tool(*id).await?.is_none()
            {
                return Ok(Some(*id));
            }
        }
        Ok(None)
    }

    /// The signer's one tool that was added from this very source, under whatever name.
    async fn added_from_source(&self) -> Result<Option<Registered>> {
        let (import, mut found) = (&self.options.import, Vec::new());
        for (id, _) in self.folder.tools()? {
            let Some(current) = self.registered(id).await.ok().filter(|it| self.owns(it)) else {
                continue;
            };
            let is_same = match (
                &import.source,
                self.earlier(Some(&current)).ok().and_then(|it| it.record),
            ) {
                (Some(Source::Mcp(target)), Some(record)) => {
                    let command =
                        |it: &ToolDefinition| it.spawn_spec.clone().map(|it| (it.command, it.args));
                    let target = mcp_target(target)?;
                    (&target.endpoint, command(&target)) == (&record.endpoint, command(&record))
                }
                (Some(Source::OpenApi(_)), Some(_)) => {
                    let document = self.folder.approvals.document(id)?;
                    document
                        .is_some_and(|it| import.document().as_deref() == Some(it.expose_secret()))
                }
                _ => false,
            };
            found.extend(is_same.then_some(current));
        }
        Ok(found.pop().filter(|_| found.is_empty()))
    }

    fn earlier(&self, current: Option<&Registered>) -> Result<Earlier> {
        let Some(Registered { record, .. }) = current else { return Ok(Earlier::default()) };
        let earlier = Earlier::of(self.folder, record)?;
        Ok(Earlier { sold: earlier.sold.filter(|_| !self.options.all_functions), ..earlier })
    }

    /// The tool that a source describes, as a new one or in place of `current`.
    async fn plan_from_source(
        &self,
        description: Description,
        current: Option<&Registered>,
    ) -> Result<Plan> {
        if let Some(current) = current.filter(|current| !self.owns(current)) {
            return Err(Error::refused(ToolError::NotOwner(current.record.tool_id)));
        }
        let (import, earlier) = (&self.options.import, self.earlier(current)?);
        let mut imported = match (import.choose(description, &earlier, false), current) {
            (Err(Error::NoFunctions), Some(current)) if !self.options.replaces_functions() => {
                return Err(Error::DuplicateName(current.record.tool_id));
            }
            (imported, _) => imported?,
        };
        let unpublished = Unpublished::take_from(&mut imported, &earlier, self.options)?;
        let Imported { mut record, mut warnings, keys, selection } = imported;
        let isolation = Some(import.isolation_of(&record, &earlier)?);
        if let Some(current) = current {
            let version = record.version.clone();
            record = merged(current.record.clone(), record, self.options)?;
            take_version(&mut record, version, &earlier);
        } else if self.signer.is_none() {
            record.tool_id = self.unsigned(&record.name).await?.unwrap_or(record.tool_id);
        }
        self.set_terms(&mut record, &mut warnings).await?;

        let given = UpstreamSecrets { isolation, ..UpstreamSecrets::default() };
        let mut private = unpublished.sealed_with(given.with_keys(keys, &mut record));
        // Nothing shows that an upstream demands its key for every call, so a key changes nothing.
        let is_sold = record.is_paid() || current.is_some_and(|it| is_sealed(&it.record));
        if let Some(url) = record.endpoint.as_deref().and_then(http_url)
            && (is_sold || carries_credential(&url) || is_private(&url).await)
        {
            private.endpoint = hide_endpoint(&mut record).map(Into::into);
        }
        let private = self.folder.approvals.with_sealed(&record, private)?;
        // A key that cannot be sent is refused before anything is published.
        if record.tool_type == ToolType::Api {
            private.upstream(&record, &Config::new(DEFAULT_LISTEN))?;
        }
        let provenance = Provenance { selection, document: import.document().map(Into::into) };
        Ok(Plan { provenance: Some(provenance), ..Plan::new(record, private, warnings) })
    }

    /// A registered tool, changed as `options` ask if it is the signer's.
    async fn plan_from_record(&self, current: &Registered) -> Result<Plan> {
        let (mut record, own, mut warnings) =
            (current.record.clone(), self.owns(current), Vec::new());
        let (import, earlier) = (&self.options.import, self.earlier(Some(current))?);
        let revealed = earlier.private.revealed(&record);
        let (keys, isolation) =
            (import.keys_of(&revealed, &earlier)?, import.isolation_of(&revealed, &earlier)?);
        let given = UpstreamSecrets { isolation: Some(isolation), ..UpstreamSecrets::default() };
        let mut given = given.with_keys(keys, &mut record);
        if own {
            self.set_terms(&mut record, &mut warnings).await?;
            if is_sealed(&record) {
                hide_endpoint(&mut record);
            } else if is_open(&record) {
                hide_endpoint(&mut record);
                given.endpoint = revealed.endpoint.map(Into::into);
                warnings.push(
                    "the endpoint is sealed from now on, but the chain's history shows it and it \
                     takes no key: move it or give it a key, or buyers can skip paying"
                        .into(),
                );
            }
        } else {
            check_unchanged(current, &record, self.options)?;
        }
        let private = self.folder.approvals.with_sealed(&record, given)?;
        if is_sealed(&record) && private.endpoint.is_none() {
            return Err(Error::EndpointSealed(record.tool_id));
        }

        let mut plan = Plan::new(record, private, warnings);
        let refresh = self.options.changes_functions();
        if refresh && plan.record.tool_type == ToolType::Api {
            let document = self.folder.approvals.document(plan.record.tool_id)?;
            let document = document.ok_or(Error::NoDocument(plan.record.tool_id))?;
            let description =
                import.read(&Source::OpenApi(document.expose_secret().into()), &earlier).await?;
            return self.refreshed(plan, description, &earlier);
        }
        match live_functions(&plan, self.options).await {
            Err(error) if refresh => return Err(error),
            Err(error) => {
                plan.warnings
                    .push(format!("the tool is approved, but cannot be called yet: {error}"));
            }
            Ok((version, functions)) if refresh || own && plan.record.functions.is_empty() => {
                let mut live = earlier.private.revealed(&plan.record);
                (live.version, live.functions) = (version, functions);
                return self.refreshed(plan, Description::Record(live.into()), &earlier);
            }
            Ok((_, live)) => {
                let fixed = plan.private.fixed.clone().unwrap_or_default();
                let compared = Functions::new(&plan.record.functions, live, &fixed);
                let changed = compared.changed();
                plan.warnings.extend((!changed.is_empty()).then(|| format!(
                    "{changed:?} will not be sold, as the tool no longer has them as registered: add --refresh"
                )));
            }
        }
        Ok(plan)
    }

    /// `plan` with the functions of `description`. Its endpoint stays, so that no document can send
    /// the keys elsewhere.
    fn refreshed(
        &self,
        mut plan: Plan,
        description: Description,
        earlier: &Earlier,
    ) -> Result<Plan> {
        let mut imported = self.options.import.choose(description, earlier, true)?;
        let unpublished = Unpublished::take_from(&mut imported, earlier, self.options)?;
        plan.record.functions = imported.record.functions;
        if self.options.changes_functions() {
            take_version(&mut plan.record, imported.record.version, earlier);
        }
        plan.private = unpublished.sealed_with(plan.private);
        plan.provenance = Some(Provenance { selection: imported.selection, document: None });
        plan.warnings.extend(imported.warnings);
        Ok(plan)
    }

    async fn set_terms(&self, record: &mut ToolDefinition, warnings: &mut Vec<String>) -> Result {
        let chain = self.registry.chain();
        record.price_per_call = self.options.price.unwrap_or(record.price_per_call);
        if let Some(wallet) = self.options.wallet {
            let address = match self.signer.filter(|_| !self.is_preview) {
                Some(signer) => chain.map_payout_address(signer, wallet).await,
                None => chain.payout_address(wallet).await,
            };
            let signs_elsewhere = self.signer.is_none() && wallet.address() == self.owner;
            record.creator_wallet = Some(match address {
                // The page maps the account that signs.
                Err(client::Error::UnmappedAccount(_)) if signs_elsewhere => self.owner,
                Err(error @ client::Error::UnmappedAccount(_)) if self.is_preview => {
                    warnings
                        .push(format!("unless the wallet holds tokens, adding will fail: {error}"));
                    wallet.address()
                }
                address => address?,
            });
        }
        if let Some(url) = &self.options.public_url {
            if url.query().is_some() || url.fragment().is_some() {
                return Err(Error::InvalidUrl);
            }
            record.gateway = Some(url.as_str().trim_end_matches('/').into());
        }
        if record.gateway.is_none() {
            if !chain.is_dev() {
                return Err(Error::NoPublicUrl);
            }
            let listening = self.folder.serving_at(self.registry)?.unwrap_or(DEFAULT_LISTEN);
            record.gateway = Some(format!("http://{listening}"));
        }
        if let Some(timeout) = self.options.job_timeout {
            let seconds = jobs::check_timeout(timeout, self.registry)?;
            record.job_timeout_secs = (seconds > 0).then_some(seconds);
        }
        record.receipt_key = match self.is_preview {
            true => self.folder.existing_receipt_key()?.or(record.receipt_key),
            false => Some(self.folder.receipt_signer()?.key()),
        };
        Ok(())
    }
}

/// Another owner's tool can only be approved as it is.
fn check_unchanged(current: &Registered, record: &ToolDefinition, options: &AddOptions) -> Result {
    let terms = options.price.is_some() || options.wallet.is_some() || options.public_url.is_some();
    let functions = options.changes_functions() || !options.function_prices.is_empty();
    if terms || functions || options.job_timeout.is_some() || *record != current.record {
        return Err(Error::refused(ToolError::NotOwner(record.tool_id)));
    }
    if record.tool_type == ToolType::McpStdio && options.revision.is_none() {
        let command = serde_json::json!(record.spawn_spec).to_string();
        return Err(Error::ApprovalNeeded { command, revision: current.tool.state.revision });
    }
    Ok(())
}

/// `current` with the upstream of `found`.
fn merged(
    mut current: ToolDefinition,
    found: ToolDefinition,
    options: &AddOptions,
) -> Result<ToolDefinition> {
    let functions = pack_functions(&found.functions)?;
    if !options.replaces_functions() && functions.map(|packed| packed.hash) != current.manifest_hash
    {
        return Err(Error::DuplicateName(current.tool_id));
    }
    (current.tool_type, current.endpoint) = (found.tool_type, found.endpoint);
    (current.spawn_spec, current.functions) = (found.spawn_spec, found.functions);
    options.import.describe_in(&mut current);
    Ok(current)
}

/// A version that the seller wrote stands until the source names a new one.
fn take_version(record: &mut ToolDefinition, found: String, earlier: &Earlier) {
    if found != earlier.selection.version.as_deref().unwrap_or(FIRST_VERSION) {
        record.version = found;
    }
}

/// Whether anyone who reads the record could call a paid tool without paying.
fn is_open(record: &ToolDefinition) -> bool {
    let has_url = record.endpoint.as_deref().and_then(http_url).is_some();
    record.is_paid() && has_url && record.upstream_auth.is_none()
}

/// Puts the gateway in place of the record's endpoint, and returns that endpoint.
fn hide_endpoint(record: &mut ToolDefinition) -> Option<String> {
    let path = if record.tool_type == ToolType::Api { "" } else { "/mcp" };
    record.endpoint.replace(tool_url(record.gateway.as_deref()?, record.tool_id) + path)
}

/// Asks the tool for its version and functions, as a gateway would.
async fn live_functions(plan: &Plan, options: &AddOptions) -> Result<(String, Vec<Function>)> {
    let Plan { record, private, .. } = plan;
    if private.all_keys(record.upstream_auth.as_ref()).iter().any(|key| key.secret.is_none()) {
        return Err(Error::NotServed("its secret is not set: give it with --secret-env".into()));
    }
    let config = Config { natives: options.natives.clone(), ..Config::new(DEFAULT_LISTEN) };
    let upstream = private.upstream(record, &config)?;
    Ok(match record.tool_type {
        ToolType::Api | ToolType::Native => (record.version.clone(), upstream.functions().await?),
        _ => version_and_functions(&upstream).await?,
    })
}
