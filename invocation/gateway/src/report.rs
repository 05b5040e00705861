//! What the operator can see and do from outside the running gateway.

mod cheques;

use std::{collections::BTreeMap, pin::pin};

use futures::TryStreamExt;
use serde::Serialize;
use toolbooth_client::{Registry, Signer, View};
use toolbooth_protocol::{Address, Amount, ChannelId, ChannelStatus, ToolDefinition, ToolId};

pub use self::cheques::ChequeReport;
pub(crate) use self::cheques::update_cheques;
use crate::{
    claims::{Batch, reconcile},
    error::{Error, Result},
    folder::Folder,
    health::{DISK_FULL, Health},
    ledger::{ChannelCharges, Charges, Database, LedgerLock, OpenAccounts, Signed, check_room},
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
    /// Owed by those that closed, or bounced, without a claim.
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

impl Folder {
    /// What has been served, claimed and left unclaimed, and what is wrong. What it says of
    /// upstreams comes from the running gateway.
    pub async fn report(&self, registry: &Registry) -> Result<Report> {
        let (mut tools, path) = (BTreeMap::new(), self.ledger_path(registry));
        let mut ledger = Database::open(&path).await?;
        let (stored, stored_cheques) = (ledger.channels().await?, ledger.cheques().await?);
        {
            let mut payments = pin!(ledger.spent_payments());
            while let Some(payment) = payments.try_next().await? {
                let tool = ToolReport::among(&mut tools, payment.tool);
                add(&mut tool.direct, payment.amount)?;
                tool.count(1, payment.amount)?;
            }
        }
        ledger.close().await?;

        let (view, mut open) = (registry.finalized().await?, OpenAccounts::default());
        let (mut channels, mut cheques) = (Vec::new(), Vec::new());
        for (mut charges, closed) in stored {
            let status = match closed {
                true => ChannelStatus::Closed,
                false => update(registry, &view, &mut charges).await?,
            };
            ToolReport::among(&mut tools, charges.tool)
                .add_account(&charges, status == ChannelStatus::Closed)?;
            channels.push(ChannelReport::new(&charges, status));
            open.channels.extend((status != ChannelStatus::Closed).then_some(charges));
        }
        let (ended, live): (Vec<_>, Vec<_>) =
            stored_cheques.into_iter().partition(|(_, closed)| *closed);
        let live = update_cheques(&view, live.into_iter().map(|(it, _)| it).collect()).await?;
        for (charges, closed) in live.into_iter().chain(ended) {
            ToolReport::among(&mut tools, charges.tool).add_account(&charges, closed)?;
            cheques.push(ChequeReport::new(&charges, closed));
            open.cheques.extend((!closed).then_some(charges));
        }

        let health = match self.serving_at(registry)? {
            Some(address) => Health::fetch(address).await.map_err(|error| error.to_string()),
            None => Err("the gateway is not running: run `toolbooth gateway serve`".into()),
        };
        let (operator, now) = (Operator::new(self.operator()?), view.info().await?.now);
        let funds = Funds::read(registry, &operator.signer, &open).await.ok();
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
            channels,
            cheques,
        })
    }

    /// Claims now all that `channels` owe, or every channel if none is named, whatever that costs.
    /// `signer` owns or operates their tools. Returns those for which something was sent.
    ///
    /// It also closes those whose payers have asked, unless a running gateway still serves a call
    /// there. One that owes nothing is closed only if it is named.
    pub async fn claim(
        &self,
        registry: &Registry,
        signer: &Signer,
        channels: &[ChannelId],
    ) -> Result<Vec<ChannelReport>> {
        self.claim_for(registry, signer, None, channels).await
    }

    /// Claims now all that channels and chequebooks owe `tool`. Returns the channels among them.
    pub(crate) async fn claim_all_for(
        &self,
        registry: &Registry,
        signer: &Signer,
        tool: ToolId,
    ) -> Result<Vec<ChannelReport>> {
        let channels = self.claim_for(registry, signer, Some(tool), &[]);
        Ok(tokio::try_join!(channels, self.claim_cheques_for(registry, signer, Some(tool)))?.0)
    }

    /// What a seller keeps of a call at `price`, and from how many calls a buyer is worth a claim.
    pub async fn earnings(
        &self,
        registry: &Registry,
        signer: &Signer,
        price: Amount,
    ) -> Result<String> {
        let share = price.split_in(registry.unit()).creator;
        let calls =
            operator::base_fee(registry, signer).await?.0.saturating_mul(3) / 2 / share.0.max(1)
                + 1;
        Ok(format!(
            "You keep {} of each call, less fees. A buyer is worth a claim from {calls} call(s).",
            registry.money(share)
        ))
    }

    /// What the operator must keep for the claims of all that is owed, at this `base_fee`.
    #[allow(dead_code)]
    pub(crate) async fn reserve(&self, registry: &Registry, base_fee: Amount) -> Result<Amount> {
        Ok(operator::reserve(registry, base_fee, &self.open_accounts(registry).await?))
    }

    /// The accounts that are not closed for good, as far as the ledger knows.
    pub(crate) async fn open_accounts(&self, registry: &Registry) -> Result<OpenAccounts> {
        let channels = self.charges(registry).await?.into_iter().filter(|(_, closed)| !closed);
        let channels = channels.map(|(charges, _)| charges).collect();
        Ok(OpenAccounts { channels, cheques: self.open_cheques(registry).await? })
    }

    /// Every channel's charges, and whether it is closed for good.
    async fn charges(&self, registry: &Registry) -> Result<Vec<(ChannelCharges, bool)>> {
        let path = self.ledger_path(registry);
        if !path.exists() {
            return Ok(Vec::new());
        }
        let mut ledger = Database::open(&path).await?;
        let channels = ledger.channels().await?;
        ledger.close().await.map(|()| channels)
    }

    /// As [`claim`](Self::claim), for only one `tool` if that is given.
    async fn claim_for(
        &self,
        registry: &Registry,
        signer: &Signer,
        tool: Option<ToolId>,
        named: &[ChannelId],
    ) -> Result<Vec<ChannelReport>> {
        let lock = LedgerLock::take(&self.ledger_path(registry))?;
        let stored = self.charges(registry).await?;
        if let Some(id) = named.iter().find(|id| stored.iter().all(|(it, _)| it.id != **id)) {
            return Err(Error::UnknownChannel(*id));
        }

        let (view, mut batch, mut sent) = (registry.finalized().await?, Batch::default(), vec![]);
        for (mut charges, closed) in stored {
            let is_chosen = named.is_empty() || named.contains(&charges.id);
            if closed || !is_chosen || tool.is_some_and(|tool| tool != charges.tool) {
                continue;
            }
            let status = update(registry, &view, &mut charges).await?;
            let is_final = lock.is_some() || charges.stopped;
            let close = is_final && matches!(status, ChannelStatus::Closing { .. });
            let owes = status != ChannelStatus::Closed && !charges.unclaimed().is_zero();
            if owes || close && named.contains(&charges.id) {
                batch.add(&charges, close);
                sent.push(charges);
            }
        }
        // A gateway may start during the wait: it takes no voucher on a channel that is closing.
        drop(lock);
        let (fees, refused) = batch.send(registry, signer).await;
        let mut ledger = Database::open(&self.ledger_path(registry)).await?;
        ledger.note_fees(&fees).await.unwrap_or_else(unnoted);
        if let Some((_, reason)) = refused?.pop() {
            return Err(Error::refused(reason));
        }

        let (view, mut reports) = (registry.finalized().await?, Vec::new());
        for mut charges in sent {
            let status = update(registry, &view, &mut charges).await?;
            ledger
                .note_claim(&charges, status == ChannelStatus::Closed)
                .await
                .unwrap_or_else(unnoted);
            reports.push(ChannelReport::new(&charges, status));
        }
        ledger.close().await?;
        Ok(reports)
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

    fn add_account(&mut self, charges: &Charges<impl Signed>, closed: bool) -> Result {
        add(&mut self.claimed, charges.claimed.min(charges.charged.amount))?;
        add(if closed { &mut self.lost } else { &mut self.unclaimed }, charges.unclaimed())?;
        self.count(charges.charged.calls, charges.charged.amount)
    }
}

impl ChannelReport {
    fn new(charges: &ChannelCharges, status: ChannelStatus) -> Self {
        Self {
            channel_id: charges.id,
            tool_id: charges.tool,
            payer: charges.payer,
            status,
            calls: charges.charged.calls,
            charged: charges.charged.amount,
            claimed: charges.claimed,
        }
    }
}

/// Brings a copy of a channel's charges up to `view`. Returns its status.
pub(crate) async fn update(
    registry: &Registry,
    view: &View,
    charges: &mut ChannelCharges,
) -> Result<ChannelStatus> {
    reconcile(registry, charges, view.channel(charges.id).await?, view.block().number).await
}

/// The money has moved, so a full disk must not make a claim look like a failure.
fn unnoted(error: Error) {
    tracing::warn!("the statement will not have this claim in full: {error}");
}

fn inactive(record: &ToolDefinition) -> Option<String> {
    let reason = record.inactive_reason.map_or(record.status.to_string(), |it| it.to_string());
    (!record.is_available()).then(|| format!("it is {reason}"))
}

fn add(total: &mut Amount, amount: Amount) -> Result {
    *total = total.checked_add(amount).map_err(Error::ledger)?;
    Ok(())
}
