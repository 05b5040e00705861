//! Getting the rest of a deposit back.
//!
//! Each step follows from the deposit's state on chain, so one that is interrupted needs no record.

use std::{collections::BTreeSet, time::Duration};

use toolbooth_client::Error as ChainError;
use toolbooth_protocol::{Amount, ChannelStatus, Hash, ToolError};

use super::{contract, funding, status};
use crate::{
    agent::context::Context,
    error::{Error, Result},
    wallet::{
        account::sum,
        deposit::{Change, DepositId, Kind, LocalDeposit, Stage},
        state::Entry,
        system::unix_now,
    },
};

/// Takes a deposit as far towards its end as it can go now. Returns it as it then is, and the
/// refund if the contract has reported one.
pub(crate) async fn close(cx: &Context, id: DepositId) -> Result<(LocalDeposit, Option<Amount>)> {
    let LocalDeposit { handle, kind, payer, .. } = status::find(cx, id).await?;
    if let DepositId::Chequebook(id) = id
        && payer != cx.payer
    {
        return Err(ToolError::NotChequebookPayer(id).into());
    }
    let _closing = cx.wallet.locks().closing(kind).await?;
    let lock = cx.wallet.locks().deposit(kind).await?;
    funding::catch_up(cx, &lock).await?;
    // From here on it signs nothing, and nothing is added to it.
    cx.wallet.record([Entry::Deposit(handle, Change::Reached(Stage::Closing))])?;
    drop(lock);
    advance(cx, handle, id).await
}

/// Finishes interrupted deposits and closes, and closes what the wallet opened by itself and is
/// done with.
pub(crate) async fn tidy(cx: &Context) -> Result<()> {
    let mut result = Ok(());
    for kind in BTreeSet::from_iter(status::list(cx, |_| true)?.iter().map(|it| it.kind)) {
        // One deposit's trouble must not strand another.
        result = result.and(tidy_kind(cx, kind).await);
    }
    result
}

async fn tidy_kind(cx: &Context, kind: Kind) -> Result<()> {
    let locks = cx.wallet.locks();
    let _closing = locks.closing(kind).await?;
    funding::catch_up(cx, &locks.deposit(kind).await?).await?;
    for local in status::list(cx, |it| it.kind == kind && is_done_with(cx, it))? {
        let Some(id) = local.id() else { continue };
        let [request, reclaim] = contract::closing(id);
        let (next, transactions) = if is_open(&local) { (request, 2) } else { (reclaim, 1) };
        if !cx.can_afford(kind.tool(), next, transactions).await? {
            continue;
        }
        // A call may have come meanwhile.
        let lock = locks.deposit(kind).await?;
        let is_unused = cx.wallet.update(|state, entries| {
            let now = state.deposits.get(&local.handle).filter(|it| is_done_with(cx, it));
            entries
                .extend(now.map(|it| Entry::Deposit(it.handle, Change::Reached(Stage::Closing))));
            Ok(now.is_some())
        })?;
        drop(lock);
        if is_unused {
            advance(cx, local.handle, id).await?;
        }
    }
    Ok(())
}

/// One that this folder may not sign for may be in use elsewhere, so only its owner closes that.
fn is_done_with(cx: &Context, local: &LocalDeposit) -> bool {
    let is_idle = unix_now().saturating_sub(local.used_at) >= cx.options.idle.as_secs()
        && local.open_calls().next().is_none()
        && local.problem(cx.wallet.folder()).is_none();
    let has_bounced = local.life.chain.is_some_and(|chain| chain.bounced);
    local.payer == cx.payer
        && (local.life.stage != Stage::Open || local.automatic && (is_idle || has_bounced))
}

fn is_open(local: &LocalDeposit) -> bool {
    local.life.chain.is_some_and(|chain| chain.status == ChannelStatus::Open)
}

async fn advance(
    cx: &Context,
    handle: Hash,
    id: DepositId,
) -> Result<(LocalDeposit, Option<Amount>)> {
    use ToolError::*;
    let mut local = status::local(cx, handle)?.ok_or(status::unknown(id))?;
    let ([request, reclaim], tool) = (contract::closing(id), local.kind.tool());
    let mut patience = Duration::ZERO;
    if is_open(&local) {
        match cx.send_counted(tool, request, contract::request_close(cx, id)).await {
            // The gateway, or an earlier request that was interrupted, got there first.
            Err(Error::Chain(ChainError::Refused(
                ChannelClosing(_) | ChannelClosed(_) | ChequebookClosing(_),
            ))) => {}
            sent => _ = sent?,
        }
        // Only a channel's gateway can cut the delay short.
        patience = tool.map_or(patience, |_| cx.options.patience);
    }
    status::await_close(cx, handle, id, patience).await?;

    // If it is gone, a reclaim that was interrupted has landed.
    let mut refund = None;
    if let Some(now) = status::local(cx, handle)? {
        let (reported, receipt) =
            match cx.send_counted(tool, reclaim, contract::reclaim(cx, id)).await {
                Err(Error::Chain(ChainError::Refused(
                    CloseDelayRunning { .. }
                    | CloseNotRequested(_)
                    | UnknownChannel(_)
                    | UnknownChequebook(_),
                ))) => return Ok((now, None)),
                sent => sent?,
            };
        // A claim may have come since it was read, and a reclaim leaves nothing to read.
        let before = cx.registry.chain().block(receipt.block.saturating_sub(1)).await?;
        status::read(cx, handle, id, &cx.registry.at(before)).await?;
        (local, refund) = (status::local(cx, handle)?.unwrap_or(now), reported);
        // Another refund than was read shows a claim in the reclaim's own block.
        let settled = (refund.is_none() || refund == rest(&local)).then_some(Change::Settled);
        let changes = settled.into_iter().chain([Change::Deleted]);
        // Some chains return less of a storage deposit than they took. The rest was a fee.
        let lost = local.life.locked.checked_sub(receipt.storage_refund).unwrap_or_default();
        let lost = Entry::Counted(cx.spend(tool, Amount::ZERO, lost));
        cx.wallet.record(changes.map(|change| Entry::Deposit(handle, change)).chain([lost]))?;
    }
    local.life.stage = Stage::Closed;
    let refund = refund.or(rest(&local));
    Ok((local, refund))
}

fn rest(local: &LocalDeposit) -> Option<Amount> {
    local.life.chain.map(|chain| sum([chain.balance, chain.bond]))
}
