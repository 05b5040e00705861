//! What the operator can see from outside the running gateway. It only reads.

use std::{collections::BTreeMap, net::SocketAddr};

use serde::Serialize;
use toolbooth_client::{Registry, Signer};
use toolbooth_protocol::{
    Address, Amount, ChannelId, ChannelStatus, ChequebookId, ToolDefinition, ToolId,
};

use crate::{
    chain::read::up_to_date,
    database::{Database, Location, from_json},
    error::{Error, Result},
    folder::Folder,
    health::Health,
    ledger::{DISK_FULL, Debt, DepositId, Sales, check_room},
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
    /// The processes that serve from the ledger.
    pub processes: Vec<ProcessReport>,
}

/// One running process of a gateway.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProcessReport {
    /// Where it listens, on its own machine.
    pub address: SocketAddr,
    /// Whether it is the one that claims and sends heartbeats.
    pub claims: bool,
    /// What is wrong with it, if anything is.
    pub problem: Option<String>,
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
    /// What those calls cost: the sum of `direct`, `claimed`, `unclaimed` and `lost`.
    pub served: Amount,
    /// Paid on chain before the call.
    pub direct: Amount,
    /// Claimed from channels and chequebooks.
    pub claimed: Amount,
    /// Owed by those that are not closed.
    pub unclaimed: Amount,
    /// The part of `unclaimed` that bounced. Its payers' bonds are held until they pay it.
    pub shortfall: Amount,
    /// Owed by those that ended without paying, or written off.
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
    /// Whether nothing more can come from it: it was reclaimed, or bounced before version 4.
    pub closed: bool,
    /// What has bounced, and is still owed.
    pub shortfall: Amount,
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
        let (mut tools, location) = (BTreeMap::new(), self.ledger(registry));
        let mut ledger = Database::read(&location).await?;
        let (debts, direct) = (ledger.debts(0).await?, ledger.direct_sales().await?);
        let claim_cost = Some(ledger.smallest_claim().await?);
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

        let running = self.processes(registry).await?;
        let (operator, now) = (Operator::new(self.operator()?), view.info().await?.now);
        let funds =
            Funds::read(registry, &operator.signer, claim_cost, |it| it.reserve(debts.iter()))
                .await
                .ok();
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
            .or_else(|| running.iter().find_map(|(_, it)| it.as_ref()?.tool(*id)?.problem.clone()))
            .or_else(|| low_funds.clone().filter(|_| is_operator));
        }

        // A running gateway names these too, but only from its next check.
        let disk = match &location {
            Location::File(path) => check_room(path).await.err().map(|_| DISK_FULL.into()),
            Location::Schema(..) => None,
        };
        let processes = Vec::from_iter(running.into_iter().map(|(process, _)| process));
        let own = match processes.is_empty() {
            true => Some("the gateway is not running: run `toolbooth gateway serve`".into()),
            false => processes.iter().find_map(|process| process.problem.clone()),
        };
        let mut problems = Vec::from_iter(own.clone());
        let unnamed = |problem: &String| own.as_ref().is_none_or(|own| !own.contains(problem));
        problems.extend(disk.into_iter().chain(low_funds.filter(|_| needs_funds)).filter(unnamed));
        Ok(Report {
            problem: (!problems.is_empty()).then(|| problems.join("; ")),
            warning: why_no_vouchers(registry).await?.map(Into::into),
            tools: tools.into_values().collect(),
            channels: debts.iter().filter_map(ChannelReport::of).collect(),
            cheques: debts.iter().filter_map(ChequeReport::of).collect(),
            processes,
        })
    }

    /// Each process that serves `registry` from this ledger, and its health if that is known.
    pub(crate) async fn processes(
        &self,
        registry: &Registry,
    ) -> Result<Vec<(ProcessReport, Option<Health>)>> {
        let location = self.ledger(registry);
        if !location.is_shared() {
            let Some(address) = self.serving_at(registry)? else { return Ok(Vec::new()) };
            let (problem, health) = match Health::fetch(address).await {
                Ok(health) => (health.problem.clone(), Some(health)),
                Err(error) => (Some(error.to_string()), None),
            };
            return Ok(vec![(ProcessReport { address, claims: true, problem }, health)]);
        }
        let mut ledger = Database::open(&location).await?;
        let all = ledger.processes().await?.into_iter().filter_map(|process| {
            let health = from_json::<Health>(&process.health).ok();
            let problem = health.as_ref().and_then(|health| health.problem.clone());
            let (address, claims) = (process.address?, process.is_claimer);
            Some((ProcessReport { address, claims, problem }, health))
        });
        ledger.close().await.map(|()| all.collect())
    }

    /// Whether a call of `tool` that a voucher or a cheque pays for is under way.
    pub(crate) async fn is_in_use(&self, registry: &Registry, tool: ToolId) -> Result<bool> {
        let location = self.ledger(registry);
        if location.is_shared() {
            let mut ledger = Database::open(&location).await?;
            let is_in_use = ledger.is_in_use(tool).await?;
            return ledger.close().await.map(|()| is_in_use);
        }
        let Some(address) = self.serving_at(registry)? else { return Ok(false) };
        Ok(Health::fetch(address).await?.tool(tool).is_some_and(|it| it.vouchers_in_use))
    }

    /// What a seller keeps of a call at `price`, and from how many calls a buyer is worth a claim.
    pub async fn earnings(
        &self,
        registry: &Registry,
        signer: &Signer,
        price: Amount,
    ) -> Result<String> {
        let kept = registry.money(price.split_in(registry.unit()).creator);
        let kept = format!("You keep {kept} of each call, less fees of at most 5%.");
        let base_fee = operator::base_fee(registry, signer).await?;
        let costs = match operator::costs(registry, base_fee, None).await {
            Err(error @ Error::NoClaimCost(_)) => {
                return Ok(format!("{kept} For `gateway serve`, {error}."));
            }
            costs => costs?,
        };
        let [last, routine] = costs.thresholds().map(|debt| debt.div_ceil(price.0.max(1)));
        Ok(format!(
            "{kept} A buyer is worth a claim from call {routine} on, or from call {last} when it \
             leaves. One who leaves sooner may pay nothing."
        ))
    }

    /// What the operator must keep for the claims of all that is owed, at this `base_fee`.
    pub(crate) async fn reserve(&self, registry: &Registry, base_fee: Amount) -> Result<Amount> {
        let mut ledger = Database::read(&self.ledger(registry)).await?;
        let (debts, claim_cost) = (ledger.debts(u32::MAX).await?, ledger.smallest_claim().await?);
        ledger.close().await?;
        Ok(operator::costs(registry, base_fee, Some(claim_cost)).await?.reserve(debts.iter()))
    }

    /// See [`Database::debts`].
    pub(crate) async fn debts(&self, registry: &Registry, ended_since: u32) -> Result<Vec<Debt>> {
        let mut ledger = Database::read(&self.ledger(registry)).await?;
        let debts = ledger.debts(ended_since).await?;
        ledger.close().await.map(|()| debts)
    }
}

impl ToolReport {
    fn among(tools: &mut BTreeMap<ToolId, Self>, tool_id: ToolId) -> &mut Self {
        let [served, direct, claimed, unclaimed, shortfall, lost] = [Amount::ZERO; 6];
        let (name, problem) = (None, Some("it is not approved".into()));
        let new = Self {
            tool_id,
            name,
            problem,
            calls: 0,
            served,
            direct,
            claimed,
            unclaimed,
            shortfall,
            lost,
        };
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
        add(&mut self.shortfall, debt.shortfall)?;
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
        let Debt { tool: tool_id, payer, charged, claimed, shortfall, .. } = *debt;
        let (closed, calls, charged) = (debt.has_ended(), charged.calls, charged.amount);
        Some(Self { chequebook_id, tool_id, payer, closed, shortfall, calls, charged, claimed })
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
