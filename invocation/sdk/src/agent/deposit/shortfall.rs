//! The cheques that bounced. A chequebook's bond comes back once all of them are paid.

use toolbooth_client::{Action, Receipt, Registry};
use toolbooth_protocol::{Amount, ChequebookId, ToolError, ToolId};

use super::contract;
use crate::{
    agent::{context::Context, reports::ShortfallReport},
    error::Result,
    wallet::{
        account::sum,
        deposit::{DepositId, LocalDeposit},
    },
};

/// Which shortfalls may be paid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consent {
    /// Those that this wallet has signed for. A thief of the session key can make others.
    Signed,
    /// The others too, up to the bond that this frees, or to the sum that the owner was last shown.
    All,
}

/// What a chequebook owes now. It reads the best block, which is what a payment is tried on.
pub(crate) async fn list(cx: &Context, local: &LocalDeposit) -> Result<Vec<ShortfallReport>> {
    let (Some(DepositId::Chequebook(id)), true) = (local.id(), cx.registry.has_shortfalls()) else {
        return Ok(Vec::new());
    };
    let view = cx.registry.best().await?;
    let owed = view.shortfalls(id).await?;
    let totals = view.cheque_totals(&Vec::from_iter(owed.iter().map(|it| (id, it.tool)))).await?;
    let reports = owed.into_iter().zip(totals).map(|(owed, total)| {
        let signed = local.life.tools.get(&owed.tool).map_or(Amount::ZERO, |it| it.signed);
        let signed_here = sum([total.claimed, owed.amount]) <= signed;
        ShortfallReport { tool_id: owed.tool, amount: owed.amount, signed_here }
    });
    Ok(reports.collect())
}

/// Those of `owed` that this wallet has signed for, or else those that it has not.
pub(crate) fn those(owed: &[ShortfallReport], signed_here: bool) -> Vec<(ToolId, Amount)> {
    let meant = owed.iter().filter(|it| it.signed_here == signed_here);
    meant.map(|it| (it.tool_id, it.amount)).collect()
}

/// Pays what `consent` covers of a chequebook whose close delay is over. If that is all, the last
/// transaction reclaims it too, and this gives the refund. Otherwise it fails as a reclaim does.
pub(super) async fn pay_and_reclaim(
    cx: &Context,
    (local, id): (&LocalDeposit, ChequebookId),
    consent: Consent,
) -> Result<(Option<Amount>, Receipt)> {
    let owed = list(cx, local).await?;
    let (mut payable, unknown) = (those(&owed, true), those(&owed, false));
    let bond = local.life.chain.map_or(Amount::ZERO, |chain| chain.bond);
    let is_agreed = sum(unknown.iter().map(|it| it.1)) <= bond.max(local.life.shown);
    if consent == Consent::All && is_agreed {
        payable.extend(unknown);
    }
    if owed.is_empty() {
        let (id, action) = (DepositId::Chequebook(id), Action::ReclaimChequebook(id));
        return cx.send_counted(None, action, contract::reclaim(cx, id)).await;
    }

    let mut left = owed.len();
    for most in payable.chunks(Registry::SHORTFALLS_PER_TRANSACTION) {
        left -= most.len();
        let reclaim = left == 0;
        // The contract refuses a repeat, so an interrupted payment needs no record.
        let pay = async {
            let paid =
                cx.registry.pay_shortfalls(&cx.signer, id, most, reclaim, |_| Ok(())).await?;
            Ok((paid.refund, paid.receipt))
        };
        let action = Action::PayShortfalls { chequebook: id, most, reclaim };
        let sent = cx.send_counted(None, action, pay).await?;
        if reclaim {
            return Ok(sent);
        }
    }
    Err(ToolError::UnpaidShortfall(id).into())
}
