//! What an agent tells of prices, its money and its channels.

use serde::Serialize;
use toolbooth_protocol::{Address, Amount, ChannelId, Revision, ToolId};

use crate::wallet::channel::Stage;

/// What a call would cost now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Quote {
    /// The tool.
    pub tool_id: ToolId,
    /// The revision that has this price.
    pub revision: Revision,
    /// The price on chain, which a channel pays. A metered call may be charged less.
    pub price: Amount,
    /// What a direct payment pays: the tool's full price, unless the function is free.
    pub direct_price: Amount,
    /// The most that a direct payment would cost beside that. It is zero if the call needs no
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
    /// What answered calls have cost. This and the rest are zero if the wallet does not know it.
    pub charged: Amount,
    /// How many those were.
    pub calls: u64,
    /// Calls in flight, or whose answer never came.
    pub unanswered: usize,
    /// The highest ceiling signed: the most that the tool can take.
    pub signed: Amount,
}
