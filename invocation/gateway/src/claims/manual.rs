//! The claims that a seller asks for, from outside the running gateway, whatever they cost.

use toolbooth_client::{Registry, Signer};
use toolbooth_protocol::{ChannelId, ChannelStatus, ToolId};

use super::batch::Batch;
use crate::{
    chain::read::{of_channel, up_to_date},
    error::{Error, Result},
    folder::Folder,
    health::Health,
    ledger::{Database, Debt, DepositId, LedgerLock},
    report::{ChannelReport, ChequeReport},
};

impl Folder {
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
        let mut named = Vec::new();
        if !channels.is_empty() {
            let known = self.debts(registry, 0).await?;
            for id in channels {
                named.push(match known.iter().find(|it| it.deposit == DepositId::Channel(*id)) {
                    Some(debt) => *debt,
                    None => self.unused_channel(registry, *id).await?,
                });
            }
        }
        let wanted = |it: &Debt| named.is_empty() && it.deposit.is_channel();
        let sent = self.claim_debts(registry, signer, &named, wanted).await?;
        Ok(sent.iter().filter_map(ChannelReport::of).collect())
    }

    /// Claims now all that chequebooks owe, whatever that costs. `signer` owns or operates their
    /// tools. Returns those for which something was sent.
    pub async fn claim_cheques(
        &self,
        registry: &Registry,
        signer: &Signer,
    ) -> Result<Vec<ChequeReport>> {
        let sent = self.claim_debts(registry, signer, &[], |it| !it.deposit.is_channel()).await?;
        Ok(sent.iter().filter_map(ChequeReport::of).collect())
    }

    /// Claims now all that channels and chequebooks owe `tool`. Returns the channels among them.
    pub(crate) async fn claim_all_for(
        &self,
        registry: &Registry,
        signer: &Signer,
        tool: ToolId,
    ) -> Result<Vec<ChannelReport>> {
        let sent = self.claim_debts(registry, signer, &[], |it| it.tool == tool).await?;
        Ok(sent.iter().filter_map(ChannelReport::of).collect())
    }

    /// A closing channel of an approved tool, which the gateway has not noted.
    async fn unused_channel(&self, registry: &Registry, id: ChannelId) -> Result<Debt> {
        let (view, settings) = (registry.finalized().await?, self.settings.read()?);
        let channel = view.channel(id).await?;
        let channel = channel
            .filter(|it| it.status != ChannelStatus::Open && settings.tools.contains_key(&it.tool));
        let channel = channel.ok_or(Error::UnknownChannel(id))?;
        let mut debt = Debt::new(&of_channel(&channel, view.block().number));
        if let Some(address) = self.serving_at(registry)? {
            let health = Health::fetch(address).await?;
            debt.stopped = health.tool(debt.tool).is_some_and(|it| !it.vouchers_in_use);
        }
        Ok(debt)
    }

    async fn claim_debts(
        &self,
        registry: &Registry,
        signer: &Signer,
        named: &[Debt],
        wanted: impl Fn(&Debt) -> bool,
    ) -> Result<Vec<Debt>> {
        let path = self.ledger_path(registry);
        let lock = LedgerLock::take(&path)?;
        let mut debts = self.debts(registry, u32::MAX).await?;
        let is_named = |debt: &Debt| named.iter().any(|it| it.id() == debt.id());
        debts.retain(|debt| is_named(debt) || wanted(debt));
        for debt in named {
            if debts.iter().all(|it| it.id() != debt.id()) {
                debts.push(*debt);
            }
        }
        let mut debts = up_to_date(registry, &registry.finalized().await?, debts).await?;
        debts.retain_mut(|debt| {
            let is_closing = matches!(debt.status, ChannelStatus::Closing { .. });
            debt.stopped = is_closing && (debt.stopped || lock.is_some());
            let owes = !debt.has_ended() && debt.claim().is_some();
            owes || debt.stopped && is_named(debt)
        });
        // A gateway may start during the wait: it takes no voucher on a channel that is closing.
        drop(lock);
        if debts.is_empty() {
            return Ok(debts);
        }

        let (fees, refused) = Batch::of(&debts).send(registry, signer).await;
        let mut ledger = Database::open(&path).await?;
        // The money has moved, so a full disk must not make a claim look like a failure.
        let unnoted =
            |error| tracing::warn!("the statement will not have this claim in full: {error}");
        ledger.note_fees(&fees).await.unwrap_or_else(unnoted);
        if let Some((_, reason)) = refused?.pop() {
            return Err(Error::refused(reason));
        }
        let debts = up_to_date(registry, &registry.finalized().await?, debts).await?;
        for debt in &debts {
            ledger.note_claim(debt).await.unwrap_or_else(unnoted);
        }
        ledger.close().await.map(|()| debts)
    }
}
