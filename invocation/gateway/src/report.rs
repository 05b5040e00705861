//! What the operator can see and do from outside the running gateway.

use std::collections::BTreeMap;

use serde::Serialize;
use toolbooth_client::{Registry, Signer, View};
use toolbooth_protocol::{Address, Amount, ChannelId, ChannelStatus, ToolDefinition, ToolId};

use crate::{
    Folder,
    claims::{Orders, last_claimed},
    error::{Error, Result},
    ledger::{self, Account},
};

/// The ledger, held against the finalized chain. Amounts include the commission.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Every tool that is approved or has earned.
    pub tools: Vec<ToolReport>,
    /// Every channel that has an account.
    pub channels: Vec<ChannelReport>,
}

/// What one tool has sold.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ToolReport {
    /// The tool.
    pub tool_id: ToolId,
    /// Its name, while it is approved.
    pub name: Option<String>,
    /// Why it is not served, if it is not.
    pub problem: Option<String>,
    /// Paid calls served.
    pub calls: u64,
    /// What those calls cost: the sum of the four amounts below.
    pub served: Amount,
    /// Paid on chain before the call.
    pub direct: Amount,
    /// Claimed from channels.
    pub claimed: Amount,
    /// Owed by channels that are not closed.
    pub unclaimed: Amount,
    /// Owed by channels that closed without a claim.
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
    /// What has been served, claimed and left unclaimed.
    pub async fn report(&self, registry: &Registry) -> Result<Report> {
        let (mut tools, path) = (BTreeMap::new(), self.ledger_path(registry));
        let accounts = ledger::read(&path, |payment| {
            let tool = ToolReport::among(&mut tools, payment.tool);
            add(&mut tool.direct, payment.amount)?;
            tool.count(1, payment.amount)
        });
        let (accounts, view) = (accounts.await?, registry.finalized().await?);

        let mut channels = Vec::new();
        for (mut account, closed) in accounts {
            let status = match closed {
                true => ChannelStatus::Closed,
                false => update(registry, &view, &mut account).await?,
            };
            ToolReport::among(&mut tools, account.tool).add_channel(&account, status)?;
            channels.push(ChannelReport::new(&account, status));
        }
        let now = view.info().await?.now;
        for (id, approval) in &self.settings()?.tools {
            let tool = ToolReport::among(&mut tools, *id);
            tool.name = Some(approval.name.clone());
            tool.problem = match view.tool(*id).await? {
                None => Some("this registry does not have it".into()),
                Some(stored) => match self.record(registry, &stored, now).await {
                    Ok(record) => approval.objection(&record).or_else(|| inactive(&record)),
                    Err(error) => Some(error.to_string()),
                },
            };
        }
        Ok(Report { tools: tools.into_values().collect(), channels })
    }

    /// Claims now all that `channels` owe, or every channel if none is named. `signer` owns or
    /// operates their tools. Returns those for which something was sent.
    ///
    /// Unless a gateway is running, which does it by itself, this also closes those whose payers
    /// have asked.
    pub async fn claim(
        &self,
        registry: &Registry,
        signer: &Signer,
        channels: &[ChannelId],
    ) -> Result<Vec<ChannelReport>> {
        let tenure = match self.take_tenure(registry) {
            Err(Error::AlreadyRunning(_)) => None,
            taken => Some(taken?),
        };
        let accounts = ledger::read(&self.ledger_path(registry), |_| Ok(())).await?;
        if let Some(id) = channels.iter().find(|id| accounts.iter().all(|(it, _)| it.id != **id)) {
            return Err(Error::UnknownChannel(*id));
        }

        let (view, mut orders, mut sent) = (registry.finalized().await?, Orders::default(), vec![]);
        for (mut account, closed) in accounts {
            if closed || !(channels.is_empty() || channels.contains(&account.id)) {
                continue;
            }
            let status = update(registry, &view, &mut account).await?;
            let close = tenure.is_some() && matches!(status, ChannelStatus::Closing { .. });
            if close || status != ChannelStatus::Closed && !account.unclaimed().is_zero() {
                orders.add(&account, close);
                sent.push(account);
            }
        }
        if let Some((_, reason)) = orders.send(registry, signer).await?.1.pop() {
            return Err(reason.into());
        }

        let (view, mut reports) = (registry.finalized().await?, Vec::new());
        for mut account in sent {
            let status = update(registry, &view, &mut account).await?;
            reports.push(ChannelReport::new(&account, status));
        }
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

    fn add_channel(&mut self, account: &Account, status: ChannelStatus) -> Result {
        add(&mut self.claimed, account.claimed.min(account.charged.amount))?;
        let closed = status == ChannelStatus::Closed;
        add(if closed { &mut self.lost } else { &mut self.unclaimed }, account.unclaimed())?;
        self.count(account.charged.calls, account.charged.amount)
    }
}

impl ChannelReport {
    fn new(account: &Account, status: ChannelStatus) -> Self {
        Self {
            channel_id: account.id,
            tool_id: account.tool,
            payer: account.payer,
            status,
            calls: account.charged.calls,
            charged: account.charged.amount,
            claimed: account.claimed,
        }
    }
}

/// Brings a copy of an account up to `view`. Returns its channel's status.
async fn update(registry: &Registry, view: &View, account: &mut Account) -> Result<ChannelStatus> {
    let block = view.block().number;
    let Some(channel) = view.channel(account.id).await? else {
        account.claimed = last_claimed(registry, account, block).await?;
        return Ok(ChannelStatus::Closed);
    };
    account.observe(&channel, block);
    Ok(channel.status)
}

fn inactive(record: &ToolDefinition) -> Option<String> {
    let reason = record.inactive_reason.map_or(record.status.to_string(), |it| it.to_string());
    (!record.is_available()).then(|| format!("it is {reason}"))
}

fn add(total: &mut Amount, amount: Amount) -> Result {
    *total = total.checked_add(amount).map_err(Error::ledger)?;
    Ok(())
}
