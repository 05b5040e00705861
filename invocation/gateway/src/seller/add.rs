//! From a working tool to a paid, listed and approved one.

use secrecy::ExposeSecret;
use toolbooth_client as client;
use toolbooth_protocol::{
    Account, Amount, Function, Revision, Tool, ToolDefinition, ToolError, ToolId, ToolType,
    pack_functions,
};
use toolbooth_transport::{Natives, carries_credential, import::http_url, is_private, tool_url};
use url::Url;

use super::{
    Seller,
    import::{self, Import, Imported, keep_only},
};
use crate::{
    catalogue::Functions,
    config::{Config, DEFAULT_LISTEN},
    error::{Error, Result},
    folder::{Private, Provenance, is_sealed},
    operator,
};

/// What the operator is given by default, in base fees: about two months of heartbeats.
const OPERATOR_FEES: u128 = 200;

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

/// A tool that the gateway now serves.
#[non_exhaustive]
pub struct Added {
    /// Its record, as the chain has it.
    pub record: ToolDefinition,
    /// What its seller should know.
    pub warnings: Vec<String>,
}

/// A tool as the chain has it.
struct Registered {
    tool: Tool,
    record: ToolDefinition,
}

/// A tool as it is to be.
struct Plan {
    record: ToolDefinition,
    private: Private,
    /// `None` if its functions were not read anew.
    provenance: Option<Provenance>,
    warnings: Vec<String>,
}

impl Seller {
    /// Registers or updates a tool, names this gateway as its operator, gives the operator tokens
    /// for fees, and approves the tool. Another owner's tool is only approved.
    ///
    /// It waits for finality at most twice: for the functions, and then for the record.
    pub async fn add(&self, options: &AddOptions) -> Result<Added> {
        let mut current = match options.tool {
            Some(id) => Some(self.registered(id).await?),
            None => None,
        };
        if let Some(Registered { tool, .. }) = &current
            && options.revision.is_some_and(|wanted| wanted != tool.state.revision)
        {
            return Err(refused(ToolError::StaleRevision(tool.state.revision)));
        }
        let only = self.selection(current.as_ref(), options)?;
        let mut plan = match (options.import.describe_some(&only).await?, &current) {
            (Some(imported), _) => {
                if current.is_none() {
                    current = self.find(&imported.record.name).await?;
                }
                self.plan_from_source(imported, current.as_ref(), options).await?
            }
            (None, Some(current)) => self.plan_from_record(current, options).await?,
            (None, None) => return Err(Error::NoSource),
        };
        plan.warnings.extend(operator::why_no_vouchers(&self.registry).await?.map(Into::into));

        let (record, funded) = match current {
            Some(current) if !self.owns(&current) => (current.record, Ok(())),
            current => self.publish(current.as_ref(), plan.record, options).await?,
        };
        self.folder.approve_with(&self.registry, &record, plan.private, plan.provenance).await?;
        funded.map_err(Error::OperatorNotFunded)?;
        Ok(Added { record, warnings: plan.warnings })
    }

    async fn registered(&self, id: ToolId) -> Result<Registered> {
        let view = self.registry.finalized().await?;
        let tool = view.tool(id).await?.ok_or(refused(ToolError::UnknownTool(id)))?;
        let record = self.folder.record(&self.registry, &tool, view.info().await?.now).await?;
        Ok(Registered { tool, record })
    }

    async fn find(&self, name: &str) -> Result<Option<Registered>> {
        match self.registry.finalized().await?.find(self.signer.address(), name).await? {
            Some(id) => self.registered(id).await.map(Some),
            None => Ok(None),
        }
    }

    fn owns(&self, current: &Registered) -> bool {
        current.tool.state.owner == self.signer.address()
    }

    /// The functions to sell, where none means all. Unless this gateway knows how the registered
    /// ones were chosen, any other may have been withheld.
    fn selection(&self, current: Option<&Registered>, options: &AddOptions) -> Result<Vec<String>> {
        let is_chosen = options.all_functions || !options.import.only.is_empty();
        let Some(Registered { record, .. }) = current.filter(|_| !is_chosen) else {
            return Ok(options.import.only.clone());
        };
        let registered = || record.functions.iter().map(|it| it.name().into()).collect();
        Ok(self.folder.selection(record)?.unwrap_or_else(registered))
    }

    /// The tool that a source describes, as a new one or in place of `current`.
    async fn plan_from_source(
        &self,
        imported: Imported,
        current: Option<&Registered>,
        options: &AddOptions,
    ) -> Result<Plan> {
        let Imported { mut record, mut warnings } = imported;
        let only = self.selection(current, options)?;
        warnings.extend(left_out(keep_only(&mut record.functions, &only)?));
        if let Some(current) = current {
            if !self.owns(current) {
                return Err(refused(ToolError::NotOwner(current.record.tool_id)));
            }
            record = merged(current.record.clone(), record, options.refresh)?;
        }
        self.set_terms(&mut record, options).await?;

        let mut private = Private { secret: options.import.secret.clone(), endpoint: None };
        if let Some(url) = record.endpoint.as_deref().and_then(http_url)
            && (carries_credential(&url) || is_private(&url).await)
        {
            private.endpoint = hide_endpoint(&mut record).map(Into::into);
        }
        let private = self.folder.with_sealed(&record, private)?;
        let provenance = Provenance { only, document: options.import.document().map(Into::into) };
        Ok(Plan { record, private, provenance: Some(provenance), warnings })
    }

    /// A registered tool, changed as `options` ask if it is the signer's.
    async fn plan_from_record(&self, current: &Registered, options: &AddOptions) -> Result<Plan> {
        let (mut record, own) = (current.record.clone(), self.owns(current));
        let id = record.tool_id;
        let refresh = options.refresh || options.all_functions || !options.import.only.is_empty();
        options.import.apply_auth(&mut record);
        if own {
            self.set_terms(&mut record, options).await?;
            if is_sealed(&record) {
                hide_endpoint(&mut record);
            }
        } else {
            check_unchanged(current, &record, refresh, options)?;
        }
        let given = Private { secret: options.import.secret.clone(), endpoint: None };
        let private = self.folder.with_sealed(&record, given)?;
        if is_sealed(&record) && private.endpoint.is_none() {
            return Err(Error::EndpointSealed(id));
        }

        let only = self.selection(Some(current), options)?;
        let mut plan = Plan { record, private, provenance: None, warnings: Vec::new() };
        let listed = match plan.record.tool_type {
            ToolType::Api if refresh => self.read_document(&mut plan, &only).await,
            _ => live_functions(&plan, options).await,
        };
        match listed {
            Err(error) if refresh => return Err(error),
            Err(error) => {
                plan.warnings
                    .push(format!("the tool is approved, but cannot be called yet: {error}"));
            }
            Ok(mut live) if refresh || own && plan.record.functions.is_empty() => {
                options.import.check_named(&live)?;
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
        let document = self.folder.document(record.tool_id)?;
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

    async fn set_terms(&self, record: &mut ToolDefinition, options: &AddOptions) -> Result {
        let chain = self.registry.chain();
        record.price_per_call = options.price.unwrap_or(record.price_per_call);
        if let Some(wallet) = options.wallet {
            record.creator_wallet = Some(chain.map_payout_address(&self.signer, wallet).await?);
        }
        if let Some(url) = &options.public_url {
            if url.query().is_some() || url.fragment().is_some() {
                return Err(Error::InvalidUrl);
            }
            record.gateway = Some(url.as_str().trim_end_matches('/').into());
        }
        if record.gateway.is_none() {
            if !chain.is_dev() {
                return Err(Error::NoPublicUrl);
            }
            let listening = self.folder.serving_at(&self.registry)?.unwrap_or(DEFAULT_LISTEN);
            record.gateway = Some(format!("http://{listening}"));
        }
        Ok(())
    }

    /// Puts `record` on chain. All else is sent beside its functions, and shares their wait.
    /// Returns it as the chain has it, and whether the operator was funded.
    async fn publish(
        &self,
        current: Option<&Registered>,
        mut record: ToolDefinition,
        options: &AddOptions,
    ) -> Result<(ToolDefinition, std::result::Result<(), client::Error>)> {
        let Self { registry, signer, folder } = self;
        let (id, operator) = (record.tool_id, folder.operator()?.account());
        record.operator = Some(operator.address());
        record.validate_for_registration()?;
        let missing = self.missing_funds(operator, options.operator_funds).await?;
        let fund = async {
            if !missing.is_zero() {
                registry.chain().transfer(signer, operator, missing).await?;
            }
            Ok(())
        };
        let Some(current) = current else {
            // Before it is registered, so that a payment counts even if it follows at once.
            folder.enrol(registry, id).await?;
            let register = registry.register(signer, std::slice::from_ref(&record), |_| {});
            let (registered, funded) = tokio::join!(register, fund);
            return Ok((registered?.remove(0), funded));
        };

        let new_operator = current.record.operator != record.operator;
        let new_url = current.record.gateway != record.gateway;
        let is_here = self.holds_vouchers(&current.tool)?;
        if !is_here && !options.force {
            self.check_nothing_at_stake(&current.tool.state).await?;
        }
        // This gateway stays the operator, so what it sells meanwhile can still be claimed.
        let claim = async {
            match is_here && new_url && !options.force {
                true => folder.claim_tool(registry, signer, id).await.map(drop),
                false => Ok(()),
            }
        };
        let name_operator = async {
            match new_operator {
                true => registry.set_operator(signer, id, record.operator).await.map(drop),
                false => Ok(()),
            }
        };
        let update = registry.update(signer, &current.tool, &record);
        let (updated, named, claimed, funded) = tokio::join!(update, name_operator, claim, fund);
        updated.and(named)?;
        claimed.unwrap_or_else(|error| {
            tracing::warn!("run `toolbooth channel claim`, since claiming failed: {error}");
        });
        Ok((self.registered(id).await?.record, funded))
    }

    /// What fills the operator's account up, once it has less than half of what it should.
    async fn missing_funds(&self, operator: Account, wanted: Option<Amount>) -> Result<Amount> {
        let (wanted, reserve) = match wanted {
            Some(wanted) => (wanted.0, 0),
            None => {
                let fee = operator::base_fee(&self.registry, &self.signer).await?;
                let owing = self.folder.open_channels(&self.registry).await?;
                (fee.0.saturating_mul(OPERATOR_FEES), operator::reserve(fee, &owing).0)
            }
        };
        let held = self.registry.chain().balance(operator).await?.spendable.0;
        let is_low = held < (wanted / 2).saturating_add(reserve);
        Ok(Amount(if is_low { wanted.saturating_add(reserve) - held } else { 0 }))
    }
}

fn refused(reason: ToolError) -> Error {
    Error::Chain(reason.into())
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
        return Err(refused(ToolError::NotOwner(record.tool_id)));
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
