//! Payment channels: the payer's side, the tool's side, and the vouchers between them.

use std::io;

use futures::future::try_join_all;
use parity_scale_codec::Encode;
use toolbooth_protocol::{
    Amount, Channel, ChannelId, ChannelStatus, Claim, Event, SessionKey, SignedVoucher, ToolError,
    ToolState, Voucher,
};

use super::{Registry, purpose};
use crate::{
    Error, Pending, Receipt, Signer,
    chain::{ContractCall, Outcome},
    error::Result,
    signer::is_signed,
};

/// Claims in one transaction. The contract takes more, but these fit a block even if every payout
/// uses all that it may. The payouts of an asset that is a contract may use twice as much.
const CLAIMS_PER_TRANSACTION: usize = 16;

type Skipped = Vec<(ChannelId, ToolError)>;

/// A channel whose opening is finalized.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opened {
    /// The channel as it was opened.
    pub channel: Channel,
    /// Its transaction.
    pub receipt: Receipt,
}

/// What came of some claims. Those that were not skipped are finalized.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claimed {
    /// The transactions. None is sent for claims that would all be skipped.
    pub receipts: Vec<Receipt>,
    /// The claims that the contract refused, each with its reason. They changed nothing.
    pub skipped: Vec<(ChannelId, ToolError)>,
}

impl Registry {
    /// Checks that a deposit here could ever be claimed: that the contract has channels, and that
    /// the chain [can verify a voucher](crate::Chain::check_vouchers).
    pub async fn check_vouchers(&self) -> Result<()> {
        self.check_channels()?;
        self.chain.check_vouchers().await
    }

    /// Signs `voucher` for this contract on this chain.
    pub fn sign_voucher(&self, session: &Signer, voucher: Voucher) -> SignedVoucher {
        let signature = session.sign(&voucher.message(self.config.genesis, self.address));
        SignedVoucher { voucher, signature }
    }

    /// Whether `key` signed the voucher for this contract on this chain.
    pub fn verify_voucher(&self, key: SessionKey, signed: &SignedVoucher) -> bool {
        is_signed(key, &signed.voucher.message(self.config.genesis, self.address), signed.signature)
    }

    /// Opens a channel for `tool`, if that is still at this revision, with vouchers signed by `key`.
    /// The deposit must cover one call, and in the chain's token is rounded up to a whole native unit.
    ///
    /// `save` stores each signed transaction before it is sent. After a crash or
    /// [`Error::Unconfirmed`], pass the last one to [`confirm_channel`](Self::confirm_channel).
    pub async fn open_channel(
        &self,
        payer: &Signer,
        tool: &ToolState,
        key: SessionKey,
        deposit: Amount,
        save: impl Fn(&Pending) -> io::Result<()> + Sync,
    ) -> Result<Opened> {
        let call = self.open_call(tool, key, deposit).await?;
        self.opened(self.chain.call(payer, &call, &save).await?)
    }

    /// As [`confirm`](Self::confirm), for the opening of a channel.
    pub async fn confirm_channel(&self, pending: &Pending) -> Result<Opened> {
        self.opened(self.chain.confirm(pending, purpose("open_channel")).await?)
    }

    /// Adds `amount`, rounded as a deposit is, to the payer's open channel.
    ///
    /// `save` stores each signed transaction before it is sent, for [`confirm`](Self::confirm).
    pub async fn top_up(
        &self,
        payer: &Signer,
        channel: ChannelId,
        amount: Amount,
        save: impl Fn(&Pending) -> io::Result<()> + Sync,
    ) -> Result<Receipt> {
        let call = self.top_up_call(channel, amount).await?;
        Ok(self.chain.call(payer, &call, &save).await?.receipt)
    }

    /// Starts the close delay of the payer's channel. That cannot be undone.
    pub async fn request_close(&self, payer: &Signer, channel: ChannelId) -> Result<Receipt> {
        self.send(payer, self.channel_call("request_close", channel)?).await
    }

    /// Deletes the payer's channel, which frees its storage deposit. It must be closed, or have
    /// waited out the close delay, in which case this refunds the rest.
    pub async fn reclaim(&self, payer: &Signer, channel: ChannelId) -> Result<Receipt> {
        self.send(payer, self.channel_call("reclaim", channel)?).await
    }

    /// Closes a channel of a tool that the signer owns or operates, and refunds all that is not
    /// claimed yet.
    pub async fn close_channel(&self, operator: &Signer, channel: ChannelId) -> Result<Receipt> {
        self.send(operator, self.channel_call("close_channel", channel)?).await
    }

    /// Claims from channels of tools that the signer owns or operates, 16 to a transaction. All the
    /// transactions share one wait for finality.
    ///
    /// After an error some may have been paid. Send them all again: a repeat moves no money.
    pub async fn claim(&self, operator: &Signer, claims: &[Claim]) -> Result<Claimed> {
        self.check_channels()?;
        let is_contract = self.asset().is_some_and(|asset| !asset.address.is_reserved());
        let batches = claims.chunks(CLAIMS_PER_TRANSACTION / if is_contract { 2 } else { 1 });
        let mut claimed = Claimed::default();
        for batch in try_join_all(batches.map(|batch| self.claim_batch(operator, batch))).await? {
            claimed.receipts.extend(batch.receipts);
            claimed.skipped.extend(batch.skipped);
        }
        Ok(claimed)
    }

    async fn claim_batch(&self, operator: &Signer, batch: &[Claim]) -> Result<Claimed> {
        let call = self.claim_call(batch).await?;
        let hopeless: Skipped = self.would_return(operator, &call).await?;
        if hopeless.len() == batch.len() {
            return Ok(Claimed { receipts: Vec::new(), skipped: hopeless });
        }
        let outcome = self.send_logged(operator, call).await?;
        let skipped = self.log_of(&outcome)?.filter_map(|entry| match entry.event {
            Event::ClaimSkipped { channel, reason } => Some((channel, reason)),
            _ => None,
        });
        Ok(Claimed { receipts: vec![outcome.receipt], skipped: skipped.collect() })
    }

    pub(super) async fn claim_call(&self, claims: &[Claim]) -> Result<ContractCall> {
        let call = self.channel_call("claim", claims)?;
        Ok(ContractCall { reserve: self.reserve_for_claims(claims).await?, ..call })
    }

    pub(super) async fn open_call(
        &self,
        tool: &ToolState,
        key: SessionKey,
        value: Amount,
    ) -> Result<ContractCall> {
        self.check_vouchers().await?;
        let terms = (tool.id, tool.revision, key);
        Ok(match self.asset {
            Some(_) => self.depositing_call("open_channel_with_amount", (terms, value), value),
            None => self.depositing_call("open_channel", terms, value),
        })
    }

    pub(super) async fn top_up_call(&self, id: ChannelId, value: Amount) -> Result<ContractCall> {
        self.check_vouchers().await?;
        Ok(match self.asset {
            Some(_) => self.depositing_call("top_up_with_amount", (id, value), value),
            None => self.depositing_call("top_up", id, value),
        })
    }

    pub(super) fn channel_call(&self, label: &str, arguments: impl Encode) -> Result<ContractCall> {
        self.check_channels()?;
        Ok(self.call(label, arguments))
    }

    fn check_channels(&self) -> Result<()> {
        if self.has_channels() { Ok(()) } else { Err(Error::NoChannels(self.address)) }
    }

    fn opened(&self, outcome: Outcome) -> Result<Opened> {
        let channel = self.log_of(&outcome)?.find_map(|entry| match entry.event {
            Event::ChannelOpened { channel: id, tool, payer, session_key, deposit } => {
                let (claimed, calls, status) = (Amount::ZERO, 0, ChannelStatus::Open);
                Some(Channel { id, tool, payer, session_key, deposit, claimed, calls, status })
            }
            _ => None,
        });
        let channel = channel.ok_or(Error::NotARegistry(self.address))?;
        Ok(Opened { channel, receipt: outcome.receipt })
    }
}
