//! What an agent tells of prices, its money and its channels.

use serde::Serialize;
use toolbooth_client::Action;
use toolbooth_protocol::{Address, Amount, Channel, ChannelId, Hash, Revision, ToolId};

use super::Agent;
use crate::{
    error::{Error, Result},
    wallet::book::Stage,
};

/// What a call would cost now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Quote {
    /// The tool.
    pub tool_id: ToolId,
    /// The revision that has this price.
    pub revision: Revision,
    /// The price on chain.
    pub price: Amount,
    /// The most that a direct payment would cost beside the price. It is zero if the call needs no
    /// transaction, or if the chain would refuse one now, as from an empty account.
    pub fee: Amount,
    /// Whether an open channel covers it.
    pub by_channel: bool,
}

/// What an agent has, and may still spend.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Balance {
    /// The signer.
    pub address: Address,
    /// What its account can spend.
    pub spendable: Amount,
    /// Deposits that no voucher covers yet.
    pub in_channels: Amount,
    /// Today's prices and fees.
    pub spent_today: Amount,
    /// What the daily cap leaves for new payments and deposits.
    pub left_today: Option<Amount>,
}

/// A channel, as the chain and the wallet have it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChannelReport {
    /// The channel.
    pub channel_id: ChannelId,
    /// The tool that it pays for.
    pub tool_id: ToolId,
    /// Where it is in its life.
    pub status: Stage,
    /// All that was put in.
    pub deposit: Amount,
    /// What the tool has taken.
    pub claimed: Amount,
    /// What has come back, once it is closed.
    pub refund: Option<Amount>,
    /// While it is closing, when the payer may take the rest alone, in Unix seconds.
    pub reclaim_at: Option<u64>,
    /// What answered calls have cost. This and the rest are zero if the wallet has no book of it.
    pub charged: Amount,
    /// How many those were.
    pub calls: u64,
    /// Calls in flight, or whose answer never came.
    pub unanswered: usize,
    /// The highest ceiling signed: the most that the tool can take.
    pub signed: Amount,
}

impl Agent {
    /// Reads a tool's price from the chain. It pays nothing, and promises nothing.
    pub async fn quote(&self, tool: ToolId) -> Result<Quote> {
        let known = self.read_tool(tool).await?;
        let (revision, price, purpose) =
            (known.state.revision, known.state.price, self.purpose(tool));
        let by_channel = self
            .wallet()
            .read(|state| state.open_book(purpose).is_some_and(|book| book.covers(price)))?;
        let mut fee = Amount::ZERO;
        if !by_channel && !price.is_zero() {
            fee = match self.estimate(Action::Pay(&known.state)).await {
                Err(Error::Chain(error)) if !error.is_transient() => Amount::ZERO,
                outlay => outlay?.total(),
            };
        }
        Ok(Quote { tool_id: tool, revision, price, fee, by_channel })
    }

    /// What the signer has, and what the policy leaves of today.
    pub async fn balance(&self) -> Result<Balance> {
        let spendable = self.spendable().await?;
        let spending = self.wallet().read(|state| self.budget(state).spending())?;
        Ok(Balance {
            address: self.0.payer,
            spendable,
            in_channels: spending.in_channels,
            spent_today: spending.spent_today,
            left_today: spending.left_today,
        })
    }

    /// The signer's channels that this wallet has a book of, after finishing interrupted deposits.
    pub async fn channels(&self) -> Result<Vec<ChannelReport>> {
        let mut reports = Vec::new();
        for tool in self.tools_with_books()? {
            self.catch_up(tool, &self.turn(&self.slot(tool)).await?).await?;
            let view = self.registry().finalized().await?;
            for id in self.books(tool)?.iter().filter_map(|book| book.id) {
                reports
                    .extend(view.channel(id).await?.map(|found| self.report(&found)).transpose()?);
            }
        }
        reports.sort_by_key(|report| report.channel_id);
        Ok(reports)
    }

    /// All of the signer's channels, those of a lost wallet too. It reads every channel on chain.
    pub async fn channels_on_chain(&self) -> Result<Vec<ChannelReport>> {
        let channels = self.registry().finalized().await?.channels().await?;
        let own = channels.iter().filter(|channel| channel.payer == self.0.payer);
        own.map(|channel| self.report(channel)).collect()
    }

    pub(super) fn report(&self, channel: &Channel) -> Result<ChannelReport> {
        let Channel { id, tool, deposit, claimed, status, session_key, .. } = *channel;
        let reclaim_at = status.reclaim_at(self.registry().config().close_delay);
        let refund = (Stage::from(status) == Stage::Closed)
            .then(|| deposit.checked_sub(claimed))
            .transpose()?;
        self.wallet().read(|state| {
            let book = state.books.get(&Hash(session_key.0));
            ChannelReport {
                channel_id: id,
                tool_id: tool,
                status: status.into(),
                deposit,
                claimed,
                refund,
                reclaim_at: reclaim_at.map(|(time, _)| time),
                charged: book.map_or(Amount::ZERO, |book| book.charged),
                calls: book.map_or(0, |book| book.calls),
                unanswered: book.map_or(0, |book| book.open_calls.len()),
                signed: book.map_or(Amount::ZERO, |book| book.signed),
            }
        })
    }
}
