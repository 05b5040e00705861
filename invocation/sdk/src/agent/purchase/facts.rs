//! Gathering what the plan needs to know about deposits.

use toolbooth_client::Error as ChainError;
use toolbooth_protocol::{Amount, Deposit, ToolError, ToolState};

use super::Purchases;
use crate::{
    agent::{
        chequebook::{deposits::Target, status},
        plan::{
            DepositFacts,
            chequebook::{ChequebookFacts, Held},
        },
    },
    error::{Error, Result},
    policy::outlay::Outlay,
    wallet::chequebook::LocalChequebook,
};

/// The calls that a channel's deposit would be for.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub(super) price: Amount,
    pub(super) calls: usize,
    pub(super) may_pay_directly: bool,
    pub(super) allowance: Option<Outlay>,
}

impl Purchases {
    /// Gives none if the chain would refuse any deposit.
    pub(super) async fn channel_facts(
        &self,
        tool: &ToolState,
        demand: Demand,
    ) -> Result<Option<DepositFacts>> {
        let cx = &self.cx;
        let Some(outlay) = unless_refused(self.deposits.outlay(tool, tool.price).await)? else {
            return Ok(None);
        };
        let spendable = cx.registry.spendable(cx.signer.account()).await?;
        cx.wallet.read(|state| {
            let budget = cx.budget(state);
            Some(DepositFacts {
                price: demand.price,
                full_price: tool.price,
                may_pay_directly: demand.may_pay_directly,
                deposited: state.active_channel(cx.purpose(tool.id)).map(|local| local.deposit),
                waiting: demand.calls,
                paid_today: budget.day.direct_payments(tool.id),
                transaction: Outlay { deposit: Amount::ZERO, ..outlay },
                left_today: budget.left(),
                left_for_tool: budget.left_for(tool.id),
                spendable,
                allowance: demand.allowance,
            })
        })
    }

    /// Gives none if no deposit would help, or if the chain would refuse any.
    pub(super) async fn chequebook_facts(
        &self,
        price: Amount,
        seller_limit: Amount,
        allowance: Option<Outlay>,
    ) -> Result<Option<ChequebookFacts>> {
        let (cx, (target, held)) = (&self.cx, self.chequebook_target()?);
        if held.is_some_and(|held| held.suffices(price)) {
            return Ok(None);
        }
        let least = Deposit { balance: price, bond: Amount::ZERO };
        let Some(outlay) = unless_refused(self.chequebooks.outlay(target, least).await)? else {
            return Ok(None);
        };
        let spendable = cx.registry.spendable(cx.signer.account()).await?;
        Ok(Some(ChequebookFacts {
            price,
            seller_limit,
            held,
            transaction: Outlay { chequebook: Amount::ZERO, ..outlay },
            left_today: cx.wallet.read(|state| cx.budget(state).left())?,
            spendable,
            allowance,
            unit: cx.registry.unit(),
        }))
    }

    /// Where the wallet's own next deposit goes, and what is there.
    pub(super) fn chequebook_target(&self) -> Result<(Target, Option<Held>)> {
        let existing = |local: &LocalChequebook| {
            let chain = local.chain?;
            let held =
                Held { paid_in: chain.paid_in(), available: local.available(), bond: chain.bond };
            Some((Target::Existing { handle: local.handle, id: chain.id }, Some(held)))
        };
        let found =
            self.cx.wallet.read(|state| status::active(&self.cx, state).and_then(existing))?;
        Ok(found.unwrap_or((Target::New { key: None, automatic: true }, None)))
    }
}

/// Gives none for an error after which a direct payment may still succeed. That needs less of
/// everything, and no deposit, whose close may be in a block that is not final yet.
pub(super) fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    use ChainError::{DepositTooHigh, InsufficientAsset, InsufficientFunds, Refused};
    use ToolError::{Bounced, ChannelClosed, ChannelClosing, ChequebookClosing};
    match outcome {
        Err(Error::Chain(error @ ChainError::VouchersUnsupported)) => {
            tracing::warn!("paying directly: {error}");
            Ok(None)
        }
        Err(
            Error::OverBudget { .. }
            | Error::DepositsElsewhere { .. }
            | Error::Chain(
                InsufficientFunds { .. } | InsufficientAsset { .. } | DepositTooHigh { .. },
            )
            | Error::Chain(Refused(
                ChannelClosing(_) | ChannelClosed(_) | ChequebookClosing(_) | Bounced(_),
            )),
        ) => Ok(None),
        outcome => outcome.map(Some),
    }
}
