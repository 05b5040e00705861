//! What an agent tells of prices, its money, its channels and its chequebooks.

use serde::Serialize;
use toolbooth_client::Erc20;
use toolbooth_protocol::{Address, Amount, ChannelId, ChequebookId, Revision, SessionKey, ToolId};

use crate::wallet::channel::Stage;

/// What a call would cost now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Quote {
    /// The tool.
    pub tool_id: ToolId,
    /// The revision that has this price.
    pub revision: Revision,
    /// The price on chain, which a channel or a chequebook pays. A metered call may be charged less.
    pub price: Amount,
    /// What a direct payment pays: the tool's full price, unless the function is free.
    pub direct_price: Amount,
    /// The most that a direct payment would cost beside that, in the chain's token. It is zero if the
    /// call needs no transaction, or if the chain would refuse one now, as from an empty account.
    pub fee: Amount,
    /// Whether an open channel covers it.
    pub by_channel: bool,
    /// Whether a chequebook does, if the gateway takes its cheque.
    pub by_cheque: bool,
}

/// What an agent has, and may still spend, in its registry's currency.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Balance {
    /// The signer.
    pub address: Address,
    /// What its account can spend.
    pub spendable: Amount,
    /// Deposits that no voucher covers yet.
    pub in_channels: Amount,
    /// Bonds, and balances that no cheque covers yet. Of a chequebook that it was given, the latter.
    pub in_chequebooks: Amount,
    /// Direct payments that no call has used yet. Each pays for the next call of its tool.
    pub kept_payments: Amount,
    /// Today's prices and, unless those are in an asset, fees.
    pub spent_today: Amount,
    /// What the daily cap leaves for new payments and deposits.
    pub left_today: Option<Amount>,
    /// The ERC-20 that all this is in, unless it is in the chain's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asset: Option<Erc20>,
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
    /// The first block in which the payer may, likewise. Both must have come.
    pub reclaim_block: Option<u32>,
    /// What answered calls have cost. This and the rest are zero if the wallet does not know it.
    pub charged: Amount,
    /// How many those were.
    pub calls: u64,
    /// Calls in flight, or whose answer never came.
    pub unanswered: usize,
    /// The highest ceiling signed: the most that the tool can take.
    pub signed: Amount,
}

/// A chequebook, as the chain and the wallet have it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChequebookReport {
    /// The chequebook.
    pub chequebook_id: ChequebookId,
    /// Who opened it, and gets the rest.
    pub payer: Address,
    /// The key that signs its cheques.
    pub session_key: SessionKey,
    /// Where it is in its life.
    pub status: Stage,
    /// What is left for claims.
    pub balance: Amount,
    /// What is forfeited if a claim bounces.
    pub bond: Amount,
    /// What all tools together have taken.
    pub claimed: Amount,
    /// Whether a claim has asked for more than the balance.
    pub bounced: bool,
    /// What has come back, once it is closed.
    pub refund: Option<Amount>,
    /// While it is closing, when the payer may take the rest, in Unix seconds.
    pub reclaim_at: Option<u64>,
    /// The first block in which the payer may, likewise. Both must have come.
    pub reclaim_block: Option<u32>,
    /// What answered calls have cost. This and the rest count only what this wallet has signed.
    pub charged: Amount,
    /// How many those were.
    pub calls: u64,
    /// Calls in flight, or whose answer never came.
    pub unanswered: usize,
    /// The sum of the highest cheque for each tool: the most that they can take.
    pub signed: Amount,
    /// What this wallet can still sign for.
    pub available: Amount,
    /// Why this wallet signs no cheque from it, if it does not.
    pub problem: Option<String>,
}
