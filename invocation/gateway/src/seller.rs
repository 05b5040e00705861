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

use std::path::PathBuf;

use toolbooth_client::{self as client, Registry, Signer};
use toolbooth_protocol::{Account, Amount, Tool, ToolDefinition, ToolError};
use toolbooth_transport::Isolation;

pub(crate) use self::document::documented_functions;
pub use self::{
    auth::Auth,
    changes::Changes,
    import::Imported,
    options::AddOptions,
    preview::Preview,
    source::{Import, Source},
};
use self::{
    handover::{check_nothing_at_stake, holds_vouchers, until_calls_end},
    plan::{Planner, Registered},
};
use crate::{
    error::{Error, Result},
    folder::{Folder, SellerChoices},
    operator,
    report::ChannelReport,
};

/// What the operator is given by default, in base fees: about two months of heartbeats.
const OPERATOR_FEES: u128 = 200;
/// If this process dies half-way, the gateway takes vouchers again after this many blocks.
const PAUSE_BLOCKS: u32 = 1800;

/// A tool that the gateway now serves.
#[non_exhaustive]
pub struct Added {
    /// Its record, as the chain has it.
    pub record: ToolDefinition,
    /// How that has changed, if it was registered before.
    pub changes: Option<Changes>,
    /// What it may share and reach.
    pub isolation: Isolation,
    /// What its command may read, besides the system's folders and its own.
    pub readable: Vec<PathBuf>,
    /// What its seller should know.
    pub warnings: Vec<String>,
}

/// Acts on a registry as `signer`, and on the gateway that is kept in a folder.
#[derive(Clone)]
pub struct Seller {
    registry: Registry,
    signer: Signer,
    folder: Folder,
}

impl Seller {
    /// `signer` owns the tools, and pays the fees. The gateway need not be running.
    pub fn new(registry: Registry, signer: Signer, folder: Folder) -> Self {
        Self { registry, signer, folder }
    }

    /// Registers or updates a tool, names this gateway as its operator, gives the operator tokens
    /// for fees, and approves the tool. Another owner's tool is only approved.
    ///
    /// It waits for finality at most twice: for the functions, and then for the record.
    pub async fn add(&self, options: &AddOptions) -> Result<Added> {
        let Self { registry, signer, folder } = self;
        let planner = Planner { registry, signer, folder, options, is_preview: false };
        let (current, mut plan) = planner.plan().await?;
        plan.warnings.extend(operator::why_no_vouchers(registry).await?.map(Into::into));

        let (record, funded) = match current {
            Some(current) if !planner.owns(&current) => (current.record, Ok(())),
            current => self.publish(current.as_ref(), plan.record, &planner).await?,
        };
        let choices = SellerChoices {
            provenance: plan.provenance,
            metered: options.metered,
            job_timeout_secs: None,
        };
        let isolation = plan.private.isolation.clone().unwrap_or_default();
        folder.approve_with(registry, &record, plan.private, choices).await?;
        funded.map_err(Error::OperatorNotFunded)?;
        Ok(Added {
            record,
            changes: plan.changes,
            isolation,
            readable: plan.readable,
            warnings: plan.warnings,
        })
    }

    /// What [`add`](Self::add) would do. It reads the tool's source, and sends and approves nothing.
    pub async fn preview(&self, options: &AddOptions) -> Result<Preview> {
        let Self { registry, signer, folder } = self;
        let planner = Planner { registry, signer, folder, options, is_preview: true };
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
        let cost = registry.publishing_cost(signer, tool, &preview.record).await?;
        (preview.fees, preview.storage_deposit) = (cost.fee, cost.storage_deposit);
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
        let (Self { registry, signer, folder }, id) = (self, tool.state.id);
        if tool.state.owner != signer.address() {
            return Err(Error::refused(ToolError::NotOwner(id)));
        }
        if !holds_vouchers(folder, tool)? {
            check_nothing_at_stake(registry, &tool.state).await?;
            return Ok((change.await?, Vec::new()));
        }

        let pause_until = |block| folder.settings.edit(|it| Ok(it.vouchers_from.insert(id, block)));
        let start = registry.chain().finalized().await?.number;
        pause_until(start.saturating_add(PAUSE_BLOCKS))?;
        let outcome: Result<_> = async {
            until_calls_end(registry, folder, id).await?;
            let claimed = folder.claim_all_for(registry, signer, id).await?;
            Ok((change.await?, claimed))
        }
        .await;
        // The gateway's node may be behind this one, so it waits to see the block with the change.
        if let Ok(end) = registry.chain().finalized().await {
            pause_until(end.number)?;
        }
        outcome
    }

    /// Puts `record` on chain. All else is sent beside its functions, and shares their wait.
    /// Returns it as the chain has it, and whether the operator was funded.
    async fn publish(
        &self,
        current: Option<&Registered>,
        mut record: ToolDefinition,
        planner: &Planner<'_>,
    ) -> Result<(ToolDefinition, Result<(), client::Error>)> {
        let Planner { registry, signer, folder, options, .. } = *planner;
        let (id, operator) = (record.tool_id, folder.operator()?.account());
        record.operator = Some(operator.address());
        record.validate_for_registration()?;
        let missing = self.missing_funds(Some(operator), options.operator_funds).await?;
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

    /// What fills the operator's account up, once it has less than half of what it should.
    async fn missing_funds(
        &self,
        operator: Option<Account>,
        wanted: Option<Amount>,
    ) -> Result<Amount> {
        let (wanted, reserve) = match wanted {
            Some(wanted) => (wanted.0, 0),
            None => {
                let fee = operator::base_fee(&self.registry, &self.signer).await?;
                (
                    fee.0.saturating_mul(OPERATOR_FEES),
                    self.folder.reserve(&self.registry, fee).await?.0,
                )
            }
        };
        let held = match operator {
            Some(operator) => self.registry.chain().balance(operator).await?.spendable.0,
            None => 0,
        };
        let is_low = held < (wanted / 2).saturating_add(reserve);
        Ok(Amount(if is_low { wanted.saturating_add(reserve) - held } else { 0 }))
    }
}
