//! What an agent tells of prices, its money, its channels and its chequebooks.

use serde::Serialize;
use toolbooth_client::Erc20;
use toolbooth_protocol::{Address, Amount, ChannelId, ChequebookId, Revision, SessionKey, ToolId};

use super::context::Context;
use crate::wallet::{
    account::sum,
    deposit::{LocalDeposit, OnChain, Stage},
    history::is_zero,
};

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
    /// The same in the registry's asset, if that would pay the fee.
    #[serde(skip_serializing_if = "is_zero")]
    pub fee_in_asset: Amount,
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
    /// Today's prices, and the fees that were paid in the same currency.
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
    /// What stays locked while a bounced cheque is unpaid. Version 3 of the contract forfeits it.
    pub bond: Amount,
    /// What all tools together have taken.
    pub claimed: Amount,
    /// Whether a claim has asked for more than the balance.
    pub bounced: bool,
    /// What is still owed for such claims.
    pub shortfalls: Vec<ShortfallReport>,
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

/// What a chequebook owes one tool, because its claim bounced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ShortfallReport {
    /// The tool.
    pub tool_id: ToolId,
    /// What it is owed.
    pub amount: Amount,
    /// Whether this wallet has signed for all of that, and so pays it unasked.
    pub signed_here: bool,
}

impl ChannelReport {
    /// Gives none for a chequebook, and before the deposit is final.
    pub(crate) fn of(cx: &Context, local: &LocalDeposit) -> Option<Self> {
        let (tool_id, chain) = (local.kind.tool()?, local.life.chain?);
        let ChequebookReport {
            status,
            reclaim_at,
            reclaim_block,
            charged,
            calls,
            unanswered,
            signed,
            ..
        } = ChequebookReport::of(cx, local)?;
        Some(Self {
            channel_id: ChannelId(chain.id),
            tool_id,
            status,
            deposit: chain.paid_in(),
            claimed: chain.claimed,
            refund: local.life.refund.or((status == Stage::Closed).then_some(chain.balance)),
            reclaim_at,
            reclaim_block,
            charged,
            calls,
            unanswered,
            signed,
        })
    }
}

impl ChequebookReport {
    /// Gives none before the deposit is final. Its shortfalls take a read of the chain, and are left out.
    pub(crate) fn of(cx: &Context, local: &LocalDeposit) -> Option<Self> {
        let OnChain { id, balance, bond, claimed, bounced, status } = local.life.chain?;
        let (stage, accounts) = (local.life.stage, local.life.tools.values());
        let (is_held, problem) = (stage != Stage::Closed, local.problem(cx.wallet.folder()));
        let (reclaim_at, reclaim_block) =
            cx.registry.reclaim_at(status).filter(|_| is_held).unzip();
        let (balance, bond) = if is_held { (balance, bond) } else { Default::default() };
        Some(Self {
            chequebook_id: ChequebookId(id),
            payer: local.payer,
            session_key: local.session_key,
            status: stage,
            balance,
            bond,
            claimed,
            bounced,
            shortfalls: Vec::new(),
            refund: local.life.refund,
            reclaim_at,
            reclaim_block,
            charged: sum(accounts.clone().map(|it| it.charged)),
            calls: accounts.map(|it| it.calls).sum(),
            unanswered: local.open_calls().count(),
            signed: local.signed(),
            available: problem.map_or(local.available(), |_| Amount::ZERO),
            problem: problem.map(Into::into),
        })
    }
}
