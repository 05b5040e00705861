//! What the operator can see from outside the running gateway. It only reads.

use std::collections::BTreeMap;

use serde::Serialize;
use toolbooth_client::{Registry, Signer};
use toolbooth_protocol::{
    Address, Amount, ChannelId, ChannelStatus, ChequebookId, ToolDefinition, ToolId,
};

use crate::{
    chain::read::up_to_date,
    error::{Error, Result},
    folder::Folder,
    health::{DISK_FULL, Health},
    ledger::{Database, Debt, DepositId, Sales, check_room},
    operator::{self, Funds, Operator, why_no_vouchers},
};

/// The ledger, held against the finalized chain. Amounts include the commission.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What is wrong with the gateway itself, if anything is.
    pub problem: Option<String>,
    /// Why it can never take vouchers on this registry, if it cannot.
    pub warning: Option<String>,
    /// Every tool that is approved or has earned.
    pub tools: Vec<ToolReport>,
    /// Every channel that the ledger knows.
    pub channels: Vec<ChannelReport>,
    /// What each chequebook that it knows has bought of each tool.
    pub cheques: Vec<ChequeReport>,
}

/// What one tool has sold.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ToolReport {
    /// The tool.
    pub tool_id: ToolId,
    /// Its name, while it is approved.
    pub name: Option<String>,
    /// Why it is not served, or not in full, if it is not.
    pub problem: Option<String>,
    /// Paid calls served.
    pub calls: u64,
    /// What those calls cost: the sum of the four amounts below.
    pub served: Amount,
    /// Paid on chain before the call.
    pub direct: Amount,
    /// Claimed from channels and chequebooks.
    pub claimed: Amount,
    /// Owed by those that are not closed.
    pub unclaimed: Amount,
    /// Owed by those that closed, or bounced, without a claim, or written off.
    pub lost: Amount,
}

/// What one channel has bought.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChannelReport {
    /// The channel.
    pub channel_id: ChannelId,
    /// Its tool.
    pub tool_id: ToolId,
    /// Its payer.
    pub payer: Address,
    /// Its status on chain.
    pub status: ChannelStatus,
    /// Calls charged.
    pub calls: u64,
    /// What those calls cost.
    pub charged: Amount,
    /// What the chain has paid out.
    pub claimed: Amount,
}

/// What one chequebook has bought of one tool.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChequeReport {
    /// The chequebook.
    pub chequebook_id: ChequebookId,
    /// The tool.
    pub tool_id: ToolId,
    /// The chequebook's payer.
    pub payer: Address,
    /// Whether it has been reclaimed or has bounced, so that nothing more can be claimed.
    pub closed: bool,
    /// Calls charged.
    pub calls: u64,
    /// What those calls cost.
    pub charged: Amount,
    /// What the chain has paid out.
    pub claimed: Amount,
}

impl Folder {
    /// What has been served, claimed and left unclaimed, and what is wrong. What it says of
    /// upstreams comes from the running gateway.
    pub async fn report(&self, registry: &Registry) -> Result<Report> {
        let (mut tools, path) = (BTreeMap::new(), self.ledger_path(registry));
        let mut ledger = Database::read(&path).await?;
        let (debts, direct) = (ledger.debts(0).await?, ledger.direct_sales().await?);
        ledger.close().await?;
        for Sales { tool, price, calls, .. } in direct {
            let amount = Amount(price.0.saturating_mul(calls.into()));
            let tool = ToolReport::among(&mut tools, tool);
            add(&mut tool.direct, amount)?;
            tool.count(calls, amount)?;
        }
        let view = registry.finalized().await?;
        let debts = up_to_date(registry, &view, debts).await?;
        for debt in &debts {
            ToolReport::among(&mut tools, debt.tool).add_debt(debt)?;
        }

        let health = match self.serving_at(registry)? {
            Some(address) => Health::fetch(address).await.map_err(|error| error.to_string()),
            None => Err("the gateway is not running: run `toolbooth gateway serve`".into()),
        };
        let (operator, now) = (Operator::new(self.operator()?), view.info().await?.now);
        let funds =
            Funds::read(registry, &operator.signer, None, |it| it.reserve(debts.iter())).await.ok();
        let mut needs_funds = funds.is_some_and(|funds| !funds.reserve.is_zero());
        let low_funds = funds.and_then(Funds::problem);
        for (id, approval) in &self.settings.read()?.tools {
            let tool = ToolReport::among(&mut tools, *id);
            tool.name = Some(approval.name.clone());
            let Some(stored) = view.tool(*id).await? else {
                tool.problem = Some("this registry does not have it".into());
                continue;
            };
            let is_operator = operator.operates(&stored.state);
            needs_funds |= is_operator;
            tool.problem = match self.records.read(registry, &stored, now).await {
                Ok(record) => approval.objection(&record).or_else(|| inactive(&record)),
                Err(error) => Some(error.to_string()),
            }
            .or_else(|| health.as_ref().ok()?.tool(*id)?.problem.clone())
            .or_else(|| low_funds.clone().filter(|_| is_operator));
        }

        // A running gateway names these too, but only from its next check.
        let disk = check_room(&path).await.err().map(|_| DISK_FULL.into());
        let own = health.map_or_else(Some, |health| health.problem);
        let mut problems = Vec::from_iter(own.clone());
        let unnamed = |problem: &String| own.as_ref().is_none_or(|own| !own.contains(problem));
        problems.extend(disk.into_iter().chain(low_funds.filter(|_| needs_funds)).filter(unnamed));
        Ok(Report {
            problem: (!problems.is_empty()).then(|| problems.join("; ")),
            warning: why_no_vouchers(registry).await?.map(Into::into),
            tools: tools.into_values().collect(),
            channels: debts.iter().filter_map(ChannelReport::of).collect(),
            cheques: debts.iter().filter_map(ChequeReport::of).collect(),
        })
    }

    /// What a seller keeps of a call at `price`, and from how many calls a buyer is worth a claim.
    pub async fn earnings(
        &self,
        registry: &Registry,
        signer: &Signer,
        price: Amount,
    ) -> Result<String> {
        let costs = operator::costs(registry, operator::base_fee(registry, signer).await?, None);
        let [last, routine] = costs.await?.thresholds().map(|debt| debt.div_ceil(price.0.max(1)));
        Ok(format!(
            "You keep {} of each call, less fees of at most 5%. A buyer is worth a claim from call \
             {routine} on, or from call {last} when it leaves. One who leaves sooner may pay nothing.",
            registry.money(price.split_in(registry.unit()).creator)
        ))
    }

    /// What the operator must keep for the claims of all that is owed, at this `base_fee`.
    pub(crate) async fn reserve(&self, registry: &Registry, base_fee: Amount) -> Result<Amount> {
        let debts = self.debts(registry, u32::MAX).await?;
        Ok(operator::costs(registry, base_fee, None).await?.reserve(debts.iter()))
    }

    /// See [`Database::debts`].
    pub(crate) async fn debts(&self, registry: &Registry, ended_since: u32) -> Result<Vec<Debt>> {
        let mut ledger = Database::read(&self.ledger_path(registry)).await?;
        let debts = ledger.debts(ended_since).await?;
        ledger.close().await.map(|()| debts)
    }
}

impl ToolReport {
    fn among(tools: &mut BTreeMap<ToolId, Self>, tool_id: ToolId) -> &mut Self {
        let [served, direct, claimed, unclaimed, lost] = [Amount::ZERO; 5];
        let (name, problem) = (None, Some("it is not approved".into()));
        let new =
            Self { tool_id, name, problem, calls: 0, served, direct, claimed, unclaimed, lost };
        tools.entry(tool_id).or_insert(new)
    }

    fn count(&mut self, calls: u64, amount: Amount) -> Result {
        self.calls = self.calls.saturating_add(calls);
        add(&mut self.served, amount)
    }

    fn add_debt(&mut self, debt: &Debt) -> Result {
        add(&mut self.claimed, debt.claimed.min(debt.charged.amount))?;
        let lost = if debt.has_ended() { debt.unclaimed() } else { debt.lost() };
        add(&mut self.lost, lost)?;
        add(&mut self.unclaimed, Amount(debt.unclaimed().0 - lost.0))?;
        self.count(debt.charged.calls, debt.charged.amount)
    }
}

impl ChannelReport {
    pub(crate) fn of(debt: &Debt) -> Option<Self> {
        let DepositId::Channel(channel_id) = debt.deposit else { return None };
        let Debt { tool: tool_id, payer, status, charged, claimed, .. } = *debt;
        let (calls, charged) = (charged.calls, charged.amount);
        Some(Self { channel_id, tool_id, payer, status, calls, charged, claimed })
    }
}

impl ChequeReport {
    pub(crate) fn of(debt: &Debt) -> Option<Self> {
        let DepositId::Chequebook(chequebook_id) = debt.deposit else { return None };
        let Debt { tool: tool_id, payer, charged, claimed, .. } = *debt;
        let (closed, calls, charged) = (debt.has_ended(), charged.calls, charged.amount);
        Some(Self { chequebook_id, tool_id, payer, closed, calls, charged, claimed })
    }
}

fn inactive(record: &ToolDefinition) -> Option<String> {
    let reason = record.inactive_reason.map_or(record.status.to_string(), |it| it.to_string());
    (!record.is_available()).then(|| format!("it is {reason}"))
}

fn add(total: &mut Amount, amount: Amount) -> Result {
    *total = total.checked_add(amount).map_err(Error::ledger)?;
    Ok(())
}
