//! Deleting the totals in reclaimed chequebooks, which returns their storage deposits to the operator.

use std::time::Duration;

use tokio::sync::Notify;
use toolbooth_client::Action;
use toolbooth_protocol::limits;

use crate::{error::Result, ledger::fees, state::GatewayState};

/// Totals that are deleted together, at least. With fewer, the fee eats much of their deposits.
const DELETIONS: usize = 16;
const EVERY: Duration = Duration::from_secs(10 * 60);

/// Looks again whenever a debt has `ended`.
pub(crate) async fn keep_deleting(state: &GatewayState, ended: &Notify) {
    loop {
        if let Err(error) = delete(state).await {
            tracing::warn!("cannot take back the storage deposits of old cheques: {error}");
        }
        let _ = tokio::time::timeout(EVERY, ended.notified()).await;
    }
}

async fn delete(state: &GatewayState) -> Result {
    let GatewayState { registry, operator, catalogue, ledger, .. } = state;
    let Some(term) = ledger.term() else { return Ok(()) };
    let (mut stored, mut totals) = (ledger.stored_totals().await?, Vec::new());
    stored.retain(|(_, tool)| {
        catalogue.loaded(*tool).is_some_and(|it| operator.operates(it.state()))
    });
    if stored.len() < DELETIONS {
        return Ok(());
    }
    let view = registry.finalized().await?;
    for (id, tool) in stored {
        // One that has bounced keeps its totals until it is reclaimed.
        totals.extend(view.chequebook(id).await?.is_none().then_some((id, tool)));
    }
    for totals in totals.chunks(limits::BATCH).filter(|some| some.len() >= DELETIONS) {
        let fee = registry.cost(&operator.signer, Action::DeleteChequeTotals(totals)).await?.fee;
        let deposit = state.read_funds().await?.costs.storage_deposit;
        if deposit.0.saturating_mul(totals.len() as u128) <= fee.0
            || fee > state.spare_funds().await?
            || !ledger.record_send(term, &[]).await?
        {
            break;
        }
        let receipts = registry.delete_cheque_totals(&operator.signer, totals).await?;
        let tools = Vec::from_iter(totals.iter().map(|it| it.1));
        ledger.note_fees(&fees(registry, &receipts, &tools).await).await;
        ledger.note_deleted_totals(totals).await?;
    }
    Ok(())
}
