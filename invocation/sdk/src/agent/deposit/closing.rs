//! Getting the rest of a deposit back.
//!
//! Each step follows from the deposit's state on chain, so one that is interrupted needs no record.

use std::{collections::BTreeSet, time::Duration};

use toolbooth_client::{Action, Error as ChainError, Registry};
use toolbooth_protocol::{ChannelStatus, Hash, ToolError};

use super::{
    contract, funding,
    shortfall::{self, Consent},
    status,
};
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

/// Takes a deposit as far towards its end as it can go now. Returns it as it then is.
pub(crate) async fn close(cx: &Context, id: DepositId, consent: Consent) -> Result<LocalDeposit> {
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
    match Box::pin(advance(cx, handle, id, consent)).await {
        Err(error @ Error::Chain(ChainError::Refused(ToolError::UnpaidShortfall(_)))) => {
            Err(show_unknown(cx, handle).await?.unwrap_or(error))
        }
        advanced => advanced,
    }
}

/// The refusal that lists the shortfalls which this wallet has not signed for, if there are any.
async fn show_unknown(cx: &Context, handle: Hash) -> Result<Option<Error>> {
    status::refresh(cx, handle).await?;
    let Some(local) = status::local(cx, handle)? else { return Ok(None) };
    let owed = shortfall::those(&shortfall::list(cx, &local).await?, false);
    let (Some(DepositId::Chequebook(id)), Some(chain), false) =
        (local.id(), local.life.chain, owed.is_empty())
    else {
        return Ok(None);
    };
    cx.wallet.record([Entry::Deposit(handle, Change::Shown(sum(owed.iter().map(|it| it.1))))])?;
    Ok(Some(Error::UnknownShortfalls { id, bond: chain.bond, owed }))
}

/// Finishes interrupted deposits and closes, and closes what the wallet opened by itself and is
/// done with.
pub(crate) async fn tidy(cx: &Context) -> Result<()> {
    let mut result = cx.wallet.remove_old_job_files();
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
        let mut owed = Vec::new();
        if has_bounced(&local) {
            owed = shortfall::those(&shortfall::list(cx, &local).await?, true);
            owed.truncate(Registry::SHORTFALLS_PER_TRANSACTION);
        }
        let (next, transactions) = match id {
            _ if is_open(&local) => (request, 2),
            DepositId::Chequebook(chequebook) if !owed.is_empty() => {
                (Action::PayShortfalls { chequebook, most: &owed, reclaim: false }, 1)
            }
            _ => (reclaim, 1),
        };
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
            Box::pin(advance(cx, local.handle, id, Consent::Signed)).await?;
        }
    }
    Ok(())
}

/// One that this folder may not sign for may be in use elsewhere, so only its owner closes that.
fn is_done_with(cx: &Context, local: &LocalDeposit) -> bool {
    let is_idle = unix_now().saturating_sub(local.used_at) >= cx.options.idle.as_secs()
        && local.open_calls().next().is_none()
        && local.problem(cx.wallet.folder()).is_none();
    local.payer == cx.payer
        && (local.life.stage != Stage::Open || local.automatic && (is_idle || has_bounced(local)))
}

fn has_bounced(local: &LocalDeposit) -> bool {
    local.life.chain.is_some_and(|chain| chain.bounced)
}

fn is_open(local: &LocalDeposit) -> bool {
    local.life.chain.is_some_and(|chain| chain.status == ChannelStatus::Open)
}

async fn advance(
    cx: &Context,
    handle: Hash,
    id: DepositId,
    consent: Consent,
) -> Result<LocalDeposit> {
    use ToolError::*;
    let now = || status::even_if_deleted(cx, handle)?.ok_or(status::unknown(id));
    let local = now()?;
    if local.life.deleted {
        return Ok(local);
    }
    let ([request, reclaim], tool) = (contract::closing(id), local.kind.tool());
    let mut patience = Duration::ZERO;
    if is_open(&local) {
        match cx.send_counted(tool, request, contract::request_close(cx, id)).await {
            // The gateway, or an earlier request that was interrupted, got there first.
            Err(Error::Chain(ChainError::Refused(
                ChannelClosing(_) | ChannelClosed(_) | ChequebookClosing(_),
            ))) => {}
            sent => cx.wallet.record([Entry::locked(handle, &sent?.1)])?,
        }
        // Only a channel's gateway can cut the delay short.
        patience = tool.map_or(patience, |_| cx.options.patience);
    }
    status::await_close(cx, handle, id, patience).await?;
    let local = now()?;
    if local.life.deleted {
        return Ok(local);
    }

    let sent = match cx.send_counted(tool, reclaim, contract::reclaim(cx, id)).await {
        Err(Error::Chain(ChainError::Refused(UnpaidShortfall(book)))) => {
            Box::pin(shortfall::pay_and_reclaim(cx, (&local, book), consent)).await
        }
        sent => sent,
    };
    let (refund, receipt) = match sent {
        Err(Error::Chain(ChainError::Refused(CloseDelayRunning { .. } | CloseNotRequested(_)))) => {
            return Ok(local);
        }
        // Someone has just finished it.
        Err(Error::Chain(ChainError::Refused(UnknownChannel(_) | UnknownChequebook(_)))) => {
            return status::await_close(cx, handle, id, Duration::ZERO).await.and_then(|()| now());
        }
        sent => sent?,
    };
    // Some chains return less of a storage deposit than they took.
    let lost = local.life.locked.checked_sub(receipt.storage_refund).unwrap_or_default();
    let mut last = status::settle(cx, handle, id, receipt.block, refund).await?.unwrap_or(local);
    status::delete(cx, handle, None, lost)?;
    (last.life.stage, last.life.refund) = (Stage::Closed, refund.or(last.life.refund));
    Ok(last)
}
