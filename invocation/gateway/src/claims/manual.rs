//! The claims that a seller asks for, from outside the running gateway, whatever they cost.

use std::time::Duration;

use toolbooth_client::{Registry, Signer};
use toolbooth_protocol::{ChannelId, ChannelStatus, ToolId};

use super::batch::Batch;
use crate::{
    chain::read::{of_channel, up_to_date},
    database::Database,
    error::{Error, Result},
    folder::Folder,
    ledger::{COMMAND, Debt, DepositId, LedgerLock},
    report::{ChannelReport, ChequeReport},
};

/// How often a claim that a gateway has under way is looked at.
const POLL: Duration = Duration::from_millis(500);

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
        debt.stopped = !self.is_in_use(registry, debt.tool).await?;
        Ok(debt)
    }

    async fn claim_debts(
        &self,
        registry: &Registry,
        signer: &Signer,
        named: &[Debt],
        wanted: impl Fn(&Debt) -> bool,
    ) -> Result<Vec<Debt>> {
        self.check_has_ledger(registry)?;
        let location = self.ledger(registry);
        let (lock, is_alone) = match location.is_shared() {
            true => (None, self.processes(registry).await?.is_empty()),
            false => {
                let lock = LedgerLock::take(&self.ledger_path(registry))?;
                let is_alone = lock.is_some();
                (lock, is_alone)
            }
        };
        let mut debts = self.debts(registry, u32::MAX).await?;
        let is_named = |debt: &Debt| named.iter().any(|it| it.id() == debt.id());
        debts.retain(|debt| is_named(debt) || wanted(debt));
        for debt in named {
            if debts.iter().all(|it| it.id() != debt.id()) {
                debts.push(*debt);
            }
        }
        let is_due = |debt: &mut Debt| {
            let is_closing = matches!(debt.status, ChannelStatus::Closing { .. });
            debt.stopped = is_closing && (debt.stopped || is_alone);
            let owes = !debt.has_ended() && debt.claim().is_some();
            owes || debt.stopped && is_named(debt)
        };
        let mut debts = up_to_date(registry, &registry.finalized().await?, debts).await?;
        debts.retain_mut(is_due);
        // A gateway may start during the wait: it takes no voucher on a channel that is closing.
        drop(lock);
        if debts.is_empty() {
            return Ok(debts);
        }
        let mut ledger = Database::open(&location).await?;
        while !ledger.record_send(COMMAND, &debts).await? {
            tokio::time::sleep(POLL).await;
            debts = up_to_date(registry, &registry.finalized().await?, debts).await?;
            debts.retain_mut(is_due);
        }
        if location.is_shared() {
            // A claim that another has seen become final is no longer recorded.
            let recorded = debts.clone();
            debts = up_to_date(registry, &registry.finalized().await?, debts).await?;
            debts.retain_mut(is_due);
            let is_dropped = |old: &Debt| debts.iter().all(|it| it.id() != old.id());
            ledger
                .forget_send(COMMAND, &Vec::from_iter(recorded.into_iter().filter(is_dropped)))
                .await?;
        }

        let (fees, refused) = Batch::of(&debts).send(registry, signer).await;
        if !refused.as_ref().is_err_and(Error::is_transient) {
            ledger.forget_send(COMMAND, &debts).await.ok();
        }
        // The money has moved, so a full disk must not make a claim look like a failure.
        let unnoted =
            |error| tracing::warn!("the statement will not have this claim in full: {error}");
        ledger.note_fees(&fees).await.unwrap_or_else(unnoted);
        if let Some((_, reason)) = refused?.pop() {
            return Err(Error::refused(reason));
        }
        let debts = up_to_date(registry, &registry.finalized().await?, debts).await?;
        ledger.note_claims(&debts).await.unwrap_or_else(unnoted);
        ledger.close().await.map(|()| debts)
    }
}
