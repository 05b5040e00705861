//! Reading a debt's deposit from the node.

use futures::{StreamExt, TryStreamExt, stream};
use toolbooth_client::{self as client, Registry, View};
use toolbooth_protocol::{
    Amount, Channel, ChannelStatus, Chequebook, ChequebookId, SessionKey, ToolId,
};

use crate::{
    error::Result,
    ledger::{Debt, DebtId, DepositId, OnChain, Usage},
};

/// Deposits that are read at once.
const READS: usize = 8;

pub(crate) fn of_channel(channel: &Channel, block: u32) -> OnChain {
    let Channel { id, tool, payer, session_key, status, claimed: amount, calls, .. } = *channel;
    let (id, paid) = ((DepositId::Channel(id), tool), Usage { amount, calls });
    let (balance, bond) = (channel.balance(), Amount::ZERO);
    let (has_bounced, shortfall) = (false, Amount::ZERO);
    OnChain { id, payer, session_key, status, balance, bond, paid, has_bounced, shortfall, block }
}

/// What a chequebook has paid one tool, and its shortfall there.
pub(super) type Total = (Usage, Amount);

pub(super) fn of_chequebook(
    registry: &Registry,
    book: Chequebook,
    (tool, (paid, shortfall)): (ToolId, Total),
    block: u32,
) -> OnChain {
    let Chequebook { id, payer, session_key, balance, bond, bounced: has_bounced, .. } = book;
    let has_ended = has_bounced && !registry.has_shortfalls();
    let status = if has_ended { ChannelStatus::Closed } else { book.status };
    let id = (DepositId::Chequebook(id), tool);
    OnChain { id, payer, session_key, status, balance, bond, paid, has_bounced, shortfall, block }
}

/// A chequebook, unless it is gone, and its total for `tool`, which outlasts it.
pub(super) async fn chequebook(
    view: &View,
    id: ChequebookId,
    tool: ToolId,
) -> Result<(Option<Chequebook>, Total)> {
    let key = [(id, tool)];
    let (chequebook, totals) = tokio::try_join!(view.chequebook(id), view.cheque_totals(&key))?;
    let total = totals.first().copied().unwrap_or_default();
    let shortfall = match chequebook {
        Some(Chequebook { bounced: true, .. }) => view.shortfall(id, tool).await?,
        _ => Amount::ZERO,
    };
    Ok((chequebook, (Usage { amount: total.claimed, calls: total.calls }, shortfall)))
}

/// The deposit as `view` has it, if it has a record there.
pub(crate) async fn deposit(
    registry: &Registry,
    view: &View,
    (deposit, tool): DebtId,
) -> Result<Option<OnChain>> {
    let block = view.block().number;
    Ok(match deposit {
        DepositId::Channel(id) => view.channel(id).await?.map(|it| of_channel(&it, block)),
        DepositId::Chequebook(id) => {
            let (found, total) = chequebook(view, id, tool).await?;
            found.map(|it| of_chequebook(registry, it, (tool, total), block))
        }
    })
}

/// The same for a debt, even if its deposit's record is gone. `None` if the node is behind.
///
/// For a channel, this looks for the last block that has the record. Where the node has pruned
/// that, what was claimed stays as the ledger last saw it.
pub(crate) async fn debt(registry: &Registry, view: &View, debt: &Debt) -> Result<Option<OnChain>> {
    let (found, block) = (deposit(registry, view, debt.id()).await?, view.block().number);
    if found.is_some() || block <= debt.seen_at {
        return Ok(found);
    }
    let mut paid = Usage { amount: debt.claimed, calls: 0 };
    if let DepositId::Chequebook(id) = debt.deposit {
        (_, (paid, _)) = chequebook(view, id, debt.tool).await?;
    }
    let (mut there, mut gone) = (debt.seen_at, block);
    while let DepositId::Channel(id) = debt.deposit
        && paid.amount < debt.charged.amount
        && gone - there > 1
    {
        let middle = there.midpoint(gone);
        match registry.at(registry.chain().block(middle).await?).channel(id).await {
            Ok(Some(channel)) => (there, paid.amount) = (middle, channel.claimed),
            Ok(None) => gone = middle,
            Err(client::Error::StatePruned(_)) => there = middle,
            Err(error) => return Err(error.into()),
        }
    }
    let (id, payer, session_key) = (debt.id(), debt.payer, SessionKey([0; 32]));
    let (status, balance, bond) = (ChannelStatus::Closed, Amount::ZERO, Amount::ZERO);
    let (has_bounced, shortfall) = (debt.has_bounced, Amount::ZERO);
    Ok(Some(OnChain {
        id,
        payer,
        session_key,
        status,
        balance,
        bond,
        paid,
        has_bounced,
        shortfall,
        block,
    }))
}

/// Brings copies of some debts up to `view`.
pub(crate) async fn up_to_date(
    registry: &Registry,
    view: &View,
    debts: Vec<Debt>,
) -> Result<Vec<Debt>> {
    let update = |mut copy: Debt| async move {
        if !copy.has_ended()
            && let Some(seen) = debt(registry, view, &copy).await?
        {
            copy.observe(&seen, copy.owed_since);
        }
        Ok(copy)
    };
    stream::iter(debts).map(update).buffered(READS).try_collect().await
}
