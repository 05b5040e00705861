//! From a working tool to the record that is to be registered, and what is to be sealed for it.

use secrecy::ExposeSecret;
use toolbooth_client::{Registry, Signer};
use toolbooth_protocol::{
    Account, Amount, Function, Revision, Tool, ToolDefinition, ToolError, ToolId, ToolType,
    pack_functions,
};
use toolbooth_transport::{Natives, carries_credential, import::http_url, is_private, tool_url};
use url::Url;

use super::import::{self, Import, Imported, keep_only};
use crate::{
    catalogue::Functions,
    config::{Config, DEFAULT_LISTEN},
    error::{Error, Result},
    folder::{Folder, Provenance, UpstreamSecrets, is_sealed},
};

/// What to sell, and on what terms. What is left out stays as the registered tool has it.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct AddOptions {
    /// A registered tool. Without it, the source is a new tool, or the signer's one of that name.
    pub tool: Option<ToolId>,
    /// Approves only this revision. Another owner's tool that runs a command needs it.
    pub revision: Option<Revision>,
    /// The tool's source and key.
    pub import: Import,
    /// The price of one call.
    pub price: Option<Amount>,
    /// Where the creator's share goes.
    pub wallet: Option<Account>,
    /// Where agents reach this gateway. On a dev chain the default is where it listens.
    pub public_url: Option<Url>,
    /// Replaces the registered functions with those that the tool has now. Functions that were
    /// left out stay out.
    pub refresh: bool,
    /// Sells every function from now on, those that were left out too.
    pub all_functions: bool,
    /// What to keep in the operator's account. The default follows the chain's fees.
    pub operator_funds: Option<Amount>,
    /// Takes the tool from another gateway, though that one may be owed money.
    pub force: bool,
    /// The `native` tools that the gateway runs.
    pub natives: Natives,
}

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
    pub(super) warnings: Vec<String>,
}

/// Works out what adding a tool comes to.
pub(super) struct Planner<'a> {
    pub(super) registry: &'a Registry,
    pub(super) signer: &'a Signer,
    pub(super) folder: &'a Folder,
    pub(super) options: &'a AddOptions,
}

impl Planner<'_> {
    /// The tool as it is, if it is registered, and as it is to be.
    pub(super) async fn plan(&self) -> Result<(Option<Registered>, Plan)> {
        let options = self.options;
        let mut current = match options.tool {
            Some(id) => Some(self.registered(id).await?),
            None => None,
        };
        if let Some(Registered { tool, .. }) = &current
            && options.revision.is_some_and(|wanted| wanted != tool.state.revision)
        {
            return Err(Error::refused(ToolError::StaleRevision(tool.state.revision)));
        }
        let only = self.selection(current.as_ref())?;
        let plan = match (options.import.describe_some(&only).await?, &current) {
            (Some(imported), _) => {
                if current.is_none() {
                    current = self.find(&imported.record.name).await?;
                }
                self.plan_from_source(imported, current.as_ref()).await?
            }
            (None, Some(current)) => self.plan_from_record(current).await?,
            (None, None) => return Err(Error::NoSource),
        };
        Ok((current, plan))
    }

    pub(super) async fn registered(&self, id: ToolId) -> Result<Registered> {
        let view = self.registry.finalized().await?;
        let tool = view.tool(id).await?.ok_or(Error::refused(ToolError::UnknownTool(id)))?;
        let record = self.folder.records.read(self.registry, &tool, view.info().await?.now).await?;
        Ok(Registered { tool, record })
    }

    async fn find(&self, name: &str) -> Result<Option<Registered>> {
        match self.registry.finalized().await?.find(self.signer.address(), name).await? {
            Some(id) => self.registered(id).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) fn owns(&self, current: &Registered) -> bool {
        current.tool.state.owner == self.signer.address()
    }

    /// The functions to sell, where none means all. Unless this gateway knows how the registered
    /// ones were chosen, any other may have been withheld.
    fn selection(&self, current: Option<&Registered>) -> Result<Vec<String>> {
        let is_chosen = self.options.all_functions || !self.options.import.only.is_empty();
        let Some(Registered { record, .. }) = current.filter(|_| !is_chosen) else {
            return Ok(self.options.import.only.clone());
        };
        let registered = || record.functions.iter().map(|it| it.name().into()).collect();
        Ok(self.folder.approvals.selection(record)?.unwrap_or_else(registered))
    }

    /// The tool that a source describes, as a new one or in place of `current`.
    async fn plan_from_source(
        &self,
        imported: Imported,
        current: Option<&Registered>,
    ) -> Result<Plan> {
        let Imported { mut record, mut warnings } = imported;
        let only = self.selection(current)?;
        warnings.extend(left_out(keep_only(&mut record.functions, &only)?));
        if let Some(current) = current {
            if !self.owns(current) {
                return Err(Error::refused(ToolError::NotOwner(current.record.tool_id)));
            }
            record = merged(current.record.clone(), record, self.options.refresh)?;
        }
        self.set_terms(&mut record).await?;

        let mut private =
            UpstreamSecrets { secret: self.options.import.secret.clone(), endpoint: None };
        if let Some(url) = record.endpoint.as_deref().and_then(http_url)
            && (carries_credential(&url) || is_private(&url).await)
        {
            private.endpoint = hide_endpoint(&mut record).map(Into::into);
        }
        let private = self.folder.approvals.with_sealed(&record, private)?;
        let provenance =
            Provenance { only, document: self.options.import.document().map(Into::into) };
        Ok(Plan { record, private, provenance: Some(provenance), warnings })
    }

    /// A registered tool, changed as `options` ask if it is the signer's.
    async fn plan_from_record(&self, current: &Registered) -> Result<Plan> {
        let (mut record, own) = (current.record.clone(), self.owns(current));
        let id = record.tool_id;
        let refresh = self.options.refresh
            || self.options.all_functions
            || !self.options.import.only.is_empty();
        self.options.import.apply_auth(&mut record);
        if own {
            self.set_terms(&mut record).await?;
            if is_sealed(&record) {
                hide_endpoint(&mut record);
            }
        } else {
            check_unchanged(current, &record, refresh, self.options)?;
        }
        let given = UpstreamSecrets { secret: self.options.import.secret.clone(), endpoint: None };
        let private = self.folder.approvals.with_sealed(&record, given)?;
        if is_sealed(&record) && private.endpoint.is_none() {
            return Err(Error::EndpointSealed(id));
        }

        let only = self.selection(Some(current))?;
        let mut plan = Plan { record, private, provenance: None, warnings: Vec::new() };
        let listed = match plan.record.tool_type {
            ToolType::Api if refresh => self.read_document(&mut plan, &only).await,
            _ => live_functions(&plan, self.options).await,
        };
        match listed {
            Err(error) if refresh => return Err(error),
            Err(error) => {
                plan.warnings
                    .push(format!("the tool is approved, but cannot be called yet: {error}"));
            }
            Ok(mut live) if refresh || own && plan.record.functions.is_empty() => {
                self.options.import.check_named(&live)?;
                plan.warnings.extend(left_out(keep_only(&mut live, &only)?));
                plan.record.functions = live;
                plan.provenance = Some(Provenance { only, document: None });
            }
            Ok(live) => {
                let compared = Functions::new(&plan.record.functions, live);
                let changed = compared.changed();
                plan.warnings.extend((!changed.is_empty()).then(|| format!(
                    "{changed:?} will not be sold, as the tool no longer has them as registered: add --refresh"
                )));
            }
        }
        Ok(plan)
    }

    /// A REST service cannot list its functions, so they come from the document that it was added
    /// with. Its endpoint stays, so that no document can send its key elsewhere.
    async fn read_document(&self, plan: &mut Plan, only: &[String]) -> Result<Vec<Function>> {
        let Plan { record, private, warnings, .. } = plan;
        let document = self.folder.approvals.document(record.tool_id)?;
        let document = document.ok_or(Error::NoDocument(record.tool_id))?;
        let endpoint = private.endpoint.as_ref().map(ExposeSecret::expose_secret);
        let endpoint = endpoint.or(record.endpoint.as_deref()).and_then(http_url);
        let (auth, options) =
            (record.upstream_auth.as_ref(), import::options(private.secret.clone()));
        let read =
            import::read_openapi(document.expose_secret(), endpoint.as_ref(), auth, &options, only);
        let imported = read.await?;
        warnings.extend(imported.warnings);
        Ok(imported.record.functions)
    }

    async fn set_terms(&self, record: &mut ToolDefinition) -> Result {
        let chain = self.registry.chain();
        record.price_per_call = self.options.price.unwrap_or(record.price_per_call);
        if let Some(wallet) = self.options.wallet {
            record.creator_wallet = Some(chain.map_payout_address(self.signer, wallet).await?);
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
        Ok(())
    }
}

/// Another owner's tool can only be approved as it is.
fn check_unchanged(
    current: &Registered,
    record: &ToolDefinition,
    refresh: bool,
    options: &AddOptions,
) -> Result {
    let terms = options.price.is_some() || options.wallet.is_some() || options.public_url.is_some();
    if terms || refresh || *record != current.record {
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
    refresh: bool,
) -> Result<ToolDefinition> {
    let functions = pack_functions(&found.functions)?;
    if !refresh && functions.map(|packed| packed.hash) != current.manifest_hash {
        return Err(Error::DuplicateName(current.tool_id));
    }
    (current.tool_type, current.endpoint) = (found.tool_type, found.endpoint);
    (current.spawn_spec, current.upstream_auth) = (found.spawn_spec, found.upstream_auth);
    current.functions = found.functions;
    Ok(current)
}

/// Puts the gateway in place of the record's endpoint, and returns that endpoint.
fn hide_endpoint(record: &mut ToolDefinition) -> Option<String> {
    let path = if record.tool_type == ToolType::Api { "" } else { "/mcp" };
    record.endpoint.replace(tool_url(record.gateway.as_deref()?, record.tool_id) + path)
}

/// Asks the tool for its functions, as a gateway would.
async fn live_functions(plan: &Plan, options: &AddOptions) -> Result<Vec<Function>> {
    let Plan { record, private, .. } = plan;
    if record.upstream_auth.is_some() && private.secret.is_none() {
        return Err(Error::NotServed("its secret is not set: give it with --secret-env".into()));
    }
    let config = Config { natives: options.natives.clone(), ..Config::new(DEFAULT_LISTEN) };
    Ok(private.clone().upstream(record, &config)?.functions().await?)
}

fn left_out(names: Vec<String>) -> Option<String> {
    (!names.is_empty()).then(|| {
        format!("{names:?} are not sold: to sell them, name them in --only, or add --all-functions")
    })
}
