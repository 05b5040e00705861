//! What a tool's owner does with a gateway: add a tool to it, and hand a tool over.

mod auth;
mod changes;
mod document;
mod handover;
mod import;
mod keys;
mod options;
mod plan;
mod preview;
mod prices;
mod selection;
mod source;
mod unpublished;
mod unsigned;

use std::path::PathBuf;

use toolbooth_client::{self as client, Registry, Signer};
use toolbooth_protocol::{Account, Address, Amount, Tool, ToolDefinition, ToolError};
use toolbooth_transport::Isolation;

pub(crate) use self::document::documented_functions;
pub use self::{
    auth::Auth,
    changes::Changes,
    import::Imported,
    options::AddOptions,
    preview::Preview,
    source::{Import, Source},
    unsigned::Unsigned,
};
use self::{
    handover::{check_nothing_at_stake, holds_vouchers, pause_until, pause_while_calls_end},
    plan::{Planner, Registered},
    unsigned::Proposal,
};
use crate::{
    error::{Error, Result},
    folder::{Folder, SellerChoices},
    operator,
    report::ChannelReport,
};

/// What the operator is given by default, in base fees: about two months of heartbeats.
const OPERATOR_FEES: u128 = 200;

/// A tool that the gateway now serves.
#[non_exhaustive]
pub struct Added {
    /// Its record, as the chain has it or will have it.
    pub record: ToolDefinition,
    /// What its owner has yet to sign, if the owner's key is not here.
    pub unsigned: Option<Unsigned>,
    /// How that has changed, if it was registered before.
    pub changes: Option<Changes>,
    /// What it may share and reach.
    pub isolation: Isolation,
    /// What its command may read, besides the system's folders and its own.
    pub readable: Vec<PathBuf>,
    /// What its seller should know.
    pub warnings: Vec<String>,
}

/// Acts on a registry for an owner of tools, and on the gateway that is kept in a folder.
#[derive(Clone)]
pub struct Seller {
    registry: Registry,
    owner: Address,
    signer: Option<Signer>,
    folder: Folder,
}

impl Seller {
    /// `signer` owns the tools, and pays the fees. The gateway need not be running.
    pub fn new(registry: Registry, signer: Signer, folder: Folder) -> Self {
        Self { registry, owner: signer.address(), signer: Some(signer), folder }
    }

    /// For an `owner` whose key is elsewhere. It sends nothing, and leaves that [to be signed](Unsigned).
    pub fn without_key(registry: Registry, owner: Address, folder: Folder) -> Self {
        Self { registry, owner, signer: None, folder }
    }

    fn planner<'a>(&'a self, options: &'a AddOptions, is_preview: bool) -> Planner<'a> {
        let Self { registry, owner, signer, folder } = self;
        Planner { registry, owner: *owner, signer: signer.as_ref(), folder, options, is_preview }
    }

    /// Registers or updates a tool, names this gateway as its operator, gives the operator tokens
    /// for fees, and approves the tool. Another owner's tool is only approved.
    ///
    /// It waits for finality at most twice: for the functions, and then for the record.
    pub async fn add(&self, options: &AddOptions) -> Result<Added> {
        let (Self { registry, folder, .. }, planner) = (self, self.planner(options, false));
        let (current, mut plan) = planner.plan().await?;
        plan.warnings.extend(operator::why_no_vouchers(registry).await?.map(Into::into));

        let ((record, unsigned), funded) = match (current, &self.signer) {
            (Some(current), _) if !planner.owns(&current) => ((current.record, None), Ok(())),
            (current, None) => (self.prepare(current, plan.record, options).await?, Ok(())),
            (current, Some(signer)) => {
                let (record, funded) =
                    self.publish(signer, current.as_ref(), plan.record, &planner).await?;
                ((record, None), funded)
            }
        };
        let choices = SellerChoices {
            provenance: plan.provenance,
            metered: options.metered,
            job_timeout_secs: Some(record.job_timeout_secs.unwrap_or(0)),
        };
        let isolation = plan.private.isolation.clone().unwrap_or_default();
        if unsigned.as_ref().is_none_or(|unsigned| unsigned.is_approved) {
            folder.approve_with(registry, &record, plan.private, choices).await?;
        }
        funded.map_err(Error::OperatorNotFunded)?;
        Ok(Added {
            record,
            unsigned,
            changes: plan.changes,
            isolation,
            readable: plan.readable,
            warnings: plan.warnings,
        })
    }

    /// What [`add`](Self::add) would do. It reads the tool's source, and sends and approves nothing.
    pub async fn preview(&self, options: &AddOptions) -> Result<Preview> {
        let (Self { registry, folder, .. }, planner) = (self, self.planner(options, true));
        let (current, mut plan) = planner.plan().await?;
        plan.warnings.extend(operator::why_no_vouchers(registry).await?.map(Into::into));
        let mut preview = Preview::new(plan, current.is_none());
        let settings = folder.settings.read()?;
        let approval = settings.tools.get(&preview.record.tool_id);
        preview.is_metered = options.metered.unwrap_or(approval.is_some_and(|it| it.metered));
        if current.as_ref().is_some_and(|current| !planner.owns(current)) {
            return Ok(preview);
        }

        let operator = folder.existing_operator()?.map(|operator| operator.account());
        let tool = current.as_ref().map(|current| &current.tool);
        if let Some(tool) = tool
            && !options.force
            && !holds_vouchers(folder, tool)?
        {
            check_nothing_at_stake(registry, &tool.state).await?;
        }
        preview.record.operator = operator.map(|operator| operator.address());
        if let Some(signer) = &self.signer {
            let cost = registry.publishing_cost(signer, tool, &preview.record).await?;
            (preview.fees, preview.storage_deposit) = (cost.fee, cost.storage_deposit);
            preview.in_asset = cost.in_asset;
        }
        preview.operator_funds = self.missing_funds(operator, options.operator_funds).await?;
        Ok(preview)
    }

    /// Runs `change`, which offers the signer's `tool` to a new owner or replaces its operator or
    /// gateway. Returns its result, and the channels that were claimed from first.
    ///
    /// If this folder's gateway serves the tool, it takes no vouchers for it meanwhile, and all that
    /// they owe is claimed once its calls have ended. If another gateway may be owed anything, this
    /// fails with [`Error::UnclaimedAtStake`], and sends nothing.
    pub async fn hand_over<T>(
        &self,
        tool: &Tool,
        change: impl Future<Output = Result<T, client::Error>>,
    ) -> Result<(T, Vec<ChannelReport>)> {
        let (Self { registry, owner, signer, folder }, id) = (self, tool.state.id);
        let Some(signer) = signer.as_ref().filter(|_| tool.state.owner == *owner) else {
            return Err(Error::refused(ToolError::NotOwner(id)));
        };
        if !holds_vouchers(folder, tool)? {
            check_nothing_at_stake(registry, &tool.state).await?;
            return Ok((change.await?, Vec::new()));
        }

        let outcome: Result<_> = async {
            pause_while_calls_end(registry, folder, id).await?;
            let claimed = folder.claim_all_for(registry, signer, id).await?;
            Ok((change.await?, claimed))
        }
        .await;
        // The gateway's node may be behind this one, so it waits to see the block with the change.
        if let Ok(end) = registry.chain().finalized().await {
            pause_until(folder, id, end.number)?;
        }
        outcome
    }

    /// What the owner must sign to put `record` on chain, and that record as it then is.
    async fn prepare(
        &self,
        current: Option<Registered>,
        record: ToolDefinition,
        options: &AddOptions,
    ) -> Result<(ToolDefinition, Option<Unsigned>)> {
        let Self { registry, owner, folder, .. } = self;
        let tool = current.as_ref().map(|current| &current.tool);
        if let Some(tool) = tool
            && !options.force
            && !holds_vouchers(folder, tool)?
        {
            check_nothing_at_stake(registry, &tool.state).await?;
        }
        let operator = folder.operator()?.account();
        let funds = self.missing_funds(Some(operator), options.operator_funds).await?;
        let proposal = Proposal { owner: *owner, current: tool, record, operator, funds };
        Ok(match (proposal.prepare(registry)?, current) {
            ((_, None), Some(current)) => (current.record, None),
            ((record, Some(mut unsigned)), Some(current)) => {
                // It may never be signed, and must not stop what is being sold.
                let settings = folder.settings.read()?;
                unsigned.is_approved = !settings.tools.get(&record.tool_id).is_some_and(|old| {
                    old.objection(&current.record).is_none() && old.objection(&record).is_some()
                });
                (record, Some(unsigned))
            }
            (new, None) => new,
        })
    }

    /// Puts `record` on chain. All else is sent beside its functions, and shares their wait.
    /// Returns it as the chain has it, and whether the operator was funded.
    async fn publish(
        &self,
        signer: &Signer,
        current: Option<&Registered>,
        mut record: ToolDefinition,
        planner: &Planner<'_>,
    ) -> Result<(ToolDefinition, Result<(), client::Error>)> {
        let Planner { registry, folder, options, .. } = *planner;
        let (id, operator) = (record.tool_id, folder.operator()?.account());
        record.operator = Some(operator.address());
        record.validate_for_registration()?;
        let missing = self.missing_funds(Some(operator), options.operator_funds).await?;
        let fund = async {
            if !missing.is_zero() {
                registry.send_fee_funds(signer, operator, missing).await?;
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
        let is_here = holds_vouchers(folder, &current.tool)?;
        if !is_here && !options.force {
            check_nothing_at_stake(registry, &current.tool.state).await?;
        }
        // This gateway stays the operator, so what it sells meanwhile can still be claimed.
        let claim = async {
            match is_here && new_url && !options.force {
                true => folder.claim_all_for(registry, signer, id).await.map(drop),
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
        Ok((planner.registered(id).await?.record, funded))
    }

    /// What the seller keeps of a call at `price`, and which buyers are worth a claim, in words.
    pub async fn earnings(&self, price: Amount) -> Result<String> {
        self.folder.earnings(&self.registry, &self.estimator()?, price).await
    }

    /// The key to ask fees with. They are the same for an account that holds nothing.
    fn estimator(&self) -> Result<Signer> {
        self.signer.clone().map_or_else(Signer::random, Ok).map_err(Error::file(&self.folder.path))
    }

    /// What fills the operator's account up, once it has less than half of what it should.
    async fn missing_funds(
        &self,
        operator: Option<Account>,
        wanted: Option<Amount>,
    ) -> Result<Amount> {
        let (wanted, reserve) = match wanted {
            Some(wanted) => (wanted.0, 0),
            None => {
                let fee = operator::base_fee(&self.registry, &self.estimator()?).await?;
                (
                    fee.0.saturating_mul(OPERATOR_FEES),
                    self.folder.reserve(&self.registry, fee).await?.0,
                )
            }
        };
        let held = match operator {
            Some(operator) => self.registry.fee_funds(operator).await?.0,
            None => 0,
        };
        let is_low = held < (wanted / 2).saturating_add(reserve);
        Ok(Amount(if is_low { wanted.saturating_add(reserve) - held } else { 0 }))
    }
}
