//! Getting a chequebook's balance and bond back.
//!
//! Each step follows from its state on chain, so one that is interrupted needs no record.

use toolbooth_client::{Action, Error as ChainError};
use toolbooth_protocol::{Amount, ChannelStatus, ChequebookId, Hash, ToolError};

use super::{deposits::ChequebookDeposits, status};
use crate::{
    agent::{context::Context, reports::ChequebookReport},
    error::{Error, Result},
    wallet::{
        channel::Stage,
        chequebook::{ChequebookChange, LocalChequebook},
        state::Entry,
        system::unix_now,
    },
};

/// Asks to close chequebook `id` or, once its delay has passed, takes the rest.
pub(crate) async fn close(
    cx: &Context,
    deposits: &ChequebookDeposits,
    id: ChequebookId,
) -> Result<ChequebookReport> {
    let _closing = cx.wallet.locks().closing_chequebooks().await?;
    step(cx, deposits, status::find(cx, id).await?, id).await
}

/// Finishes interrupted deposits and closes, and closes what the wallet opened by itself and is
/// done with.
pub(crate) async fn tidy(cx: &Context, deposits: &ChequebookDeposits) -> Result<()> {
    if status::handles(cx)?.is_empty() {
        return Ok(());
    }
    let _closing = cx.wallet.locks().closing_chequebooks().await?;
    deposits.catch_up(&deposits.lock().await?).await?;
    for handle in status::handles(cx)? {
        let local = status::local(cx, handle)?.filter(|local| is_done_with(cx, local));
        let Some(chain) = local.and_then(|local| local.chain) else { continue };
        let (next, transactions) = match chain.status {
            ChannelStatus::Open => (Action::RequestChequebookClose(chain.id), 2),
            _ => (Action::ReclaimChequebook(chain.id), 1),
        };
        if cx.can_afford(None, next, transactions).await? {
            step(cx, deposits, handle, chain.id).await?;
        }
    }
    Ok(())
}

/// One that this folder may not sign for may be in use elsewhere, so only its owner closes that.
fn is_done_with(cx: &Context, local: &LocalChequebook) -> bool {
    let is_idle = unix_now().saturating_sub(local.used_at) >= cx.options.idle.as_secs()
        && !local.has_open_calls()
        && local.problem(cx.wallet.folder()).is_none();
    let has_bounced = local.chain.is_some_and(|chain| chain.bounced);
    local.payer == cx.payer
        && (local.stage == Stage::Closing || local.automatic && (is_idle || has_bounced))
}

async fn step(
    cx: &Context,
    deposits: &ChequebookDeposits,
    handle: Hash,
    id: ChequebookId,
) -> Result<ChequebookReport> {
    let report = || status::local_report(cx, handle)?.ok_or(Error::UnknownChequebook(id));
    let lock = deposits.lock().await?;
    deposits.catch_up(&lock).await?;
    let before = report()?;
    if before.payer != cx.payer {
        return Err(ToolError::NotChequebookPayer(id).into());
    }
    // From here on it signs no cheque, and nothing is added to it.
    cx.wallet.record([Entry::Chequebook(handle, ChequebookChange::Reached(Stage::Closing))])?;
    drop(lock);

    let mut refund = None;
    let sent = if before.status == Stage::Open {
        let request = cx.registry.request_chequebook_close(&cx.signer, id);
        cx.send_counted(None, Action::RequestChequebookClose(id), request).await
    } else {
        let reclaim = async {
            let (amount, receipt) = cx.registry.reclaim_chequebook(&cx.signer, id).await?;
            refund = Some(amount);
            Ok(receipt)
        };
        cx.send_counted(None, Action::ReclaimChequebook(id), reclaim).await
    };
    let receipt = match sent {
        // The delay is running, or an earlier step that was interrupted got there first.
        Err(Error::Chain(ChainError::Refused(
            ToolError::CloseDelayRunning { .. }
            | ToolError::ChequebookClosing(_)
            | ToolError::UnknownChequebook(_),
        ))) => return Ok(ChequebookReport { status: Stage::Closing, ..before }),
        sent => sent?,
    };
    // A claim may have come since it was read, and a reclaim leaves nothing to read.
    let last = cx.registry.chain().block(receipt.block - u32::from(refund.is_some())).await?;
    status::read(cx, handle, id, &cx.registry.at(last)).await?;
    let after = report()?;
    if refund.is_none() {
        return Ok(after);
    }
    status::forget(cx, handle)?;
    let (balance, bond, reclaim_at, reclaim_block) = (Amount::ZERO, Amount::ZERO, None, None);
    Ok(ChequebookReport {
        status: Stage::Closed,
        refund,
        balance,
        bond,
        reclaim_at,
        reclaim_block,
        ..after
    })
}
