//! A paid call: which payment it takes up, or how it makes a new one.

use std::sync::atomic::{AtomicU32, Ordering};

use toolbooth_protocol::{Amount, ChannelId};
use toolbooth_transport::{Code, Output};

use super::{
    Agent, Answer, Call, Method,
    gateway::{Offer, Request},
    tools::Turn,
    vouchers::Reserved,
};
use crate::{
    error::{Error, Result},
    policy::Cost,
    wallet::{Stage, State},
};

/// Transactions that a channel costs its payer: to open it, to ask to close it, and to delete it.
const CHANNEL_TRANSACTIONS: u128 = 3;
/// A deposit aims to be this many times the fee that it costs, and to cover this many calls.
const DEPOSIT_FACTOR: u128 = 10;
/// The most calls that a first deposit covers, however cheap they are.
const DEPOSIT_CALLS: u128 = 10_000;
/// Calls that need no turn can use up a deposit before the call that made it has its share.
const DEPOSITS_PER_CALL: usize = 3;

/// How a call is to be paid.
#[allow(
    clippy::large_enum_variant,
    reason = "one lives for a moment, and is nearly always the large one"
)]
enum Way<'a> {
    Voucher(Reserved<'a>),
    Direct,
    /// The gateway answered without payment.
    Free(Output),
}

/// Counts a call among those under way.
struct Buyer<'a>(&'a AtomicU32);

impl Agent {
    pub(super) async fn buy(&self, call: Call<'_>, request: &Request<'_>) -> Result<Answer> {
        call.slot.buyers.fetch_add(1, Ordering::Relaxed);
        let _buyer = Buyer(&call.slot.buyers);
        if let Some(answer) = self.resume(call, request).await? {
            return Ok(answer);
        }
        if let Some(answer) = self.redeem(call, request).await? {
            return Ok(answer);
        }
        self.check_price(call.tool.state.price, call.options.max_price, &self.policy()?)?;
        let mut way = self.choose(call, request).await?;
        if let Way::Voucher(reserved) = &mut way {
            let answer = self.present_voucher(call, request, reserved).await;
            let closed = answer.as_ref().is_err_and(is_about_closing);
            if !closed || !self.closed_fairly(call, reserved.channel()).await? {
                return answer;
            }
            way = self.choose(call, request).await?;
        }
        match way {
            Way::Voucher(mut reserved) => self.present_voucher(call, request, &mut reserved).await,
            Way::Direct => self.pay_and_present(call, request).await,
            Way::Free(output) => Ok(Answer { output, receipt: None }),
        }
    }

    async fn choose(&self, call: Call<'_>, request: &Request<'_>) -> Result<Way<'_>> {
        if self.has_channel(call.slot.id)? {
            if let Some(way) = self.vet(call, request).await? {
                return Ok(way);
            }
            if let Some(reserved) = self.reserve(call, request)? {
                return Ok(Way::Voucher(reserved));
            }
        }
        let turn = self.turn(call.slot).await?;
        // A call that was ahead in the queue may have made a deposit for this one too.
        if let Some(reserved) = self.reserve(call, request)? {
            return Ok(Way::Voucher(reserved));
        }
        self.wallet().read(|state| self.budget(state).allow(price_of(call)))??;
        match request.offer().await? {
            Offer::Free(output) => Ok(Way::Free(output)),
            Offer::Pay { channels: false } => Ok(Way::Direct),
            Offer::Pay { channels: true } => {
                *call.slot.vetted.lock().await = Some(call.tool.state.revision);
                self.provide(call, request, &turn).await
            }
        }
    }

    /// Asks a gateway unpaid if it is new, or has lost a reply, so that one which is down gets no
    /// more vouchers. Gives a way to pay if that must not be a voucher.
    async fn vet(&self, call: Call<'_>, request: &Request<'_>) -> Result<Option<Way<'_>>> {
        let (mut vetted, revision) = (call.slot.vetted.lock().await, call.tool.state.revision);
        if *vetted != Some(revision) {
            match request.offer().await? {
                Offer::Free(output) => return Ok(Some(Way::Free(output))),
                Offer::Pay { channels: false } => return Ok(Some(Way::Direct)),
                Offer::Pay { channels: true } => *vetted = Some(revision),
            }
        }
        Ok(None)
    }

    /// Finishes or makes deposits until one covers the call, or another would not pay.
    async fn provide(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        turn: &Turn<'_>,
    ) -> Result<Way<'_>> {
        self.catch_up(call.slot.id, turn).await?;
        for _ in 0..DEPOSITS_PER_CALL {
            if let Some(reserved) = self.reserve(call, request)? {
                return Ok(Way::Voucher(reserved));
            }
            let Some(deposit) = self.worthwhile_deposit(call).await? else { break };
            match self.deposit(&call.tool.state, deposit, true, turn).await {
                // A direct payment needs no storage deposit, and less of the budget.
                Err(error)
                    if ["InsufficientFunds", "DepositTooHigh", "OverBudget"]
                        .contains(&error.name()) =>
                {
                    break;
                }
                made => made?,
            };
        }
        Ok(self.reserve(call, request)?.map_or(Way::Direct, Way::Voucher))
    }

    async fn worthwhile_deposit(&self, call: Call<'_>) -> Result<Option<Amount>> {
        if self.0.options.method != Method::Cheapest || !self.registry().has_channels() {
            return Ok(None);
        }
        let spendable = self.spendable().await?;
        self.wallet().read(|state| self.size_deposit(state, call, spendable))
    }

    fn size_deposit(&self, state: &State, call: Call<'_>, spendable: Amount) -> Option<Amount> {
        let (tool, price, fee) = (call.slot.id, call.tool.state.price.0, self.fee(state).0);
        let waiting = u128::from(call.slot.buyers.load(Ordering::Relaxed));
        let (budget, book) = (self.budget(state), state.open_book(self.purpose(tool)));
        let in_demand =
            waiting + u128::from(state.day.direct_payments(tool)) >= CHANNEL_TRANSACTIONS;
        if book.is_none() && price >= fee && !in_demand {
            return None;
        }

        // All of these count calls. A top-up doubles the deposit.
        let first =
            (fee.saturating_mul(DEPOSIT_FACTOR) / price).clamp(DEPOSIT_FACTOR, DEPOSIT_CALLS);
        let wanted = first.max(book.map_or(0, |book| book.deposit.0 / price));
        let room = budget.left().min(spendable).0.saturating_sub(fee) / price;
        // Half is left for other tools, unless half is hardly worth the fee.
        let share = (room / 2).max(fee.saturating_mul(2) / price).max(CHANNEL_TRANSACTIONS);
        let calls = wanted.min(share).max(waiting).min(room).min(budget.left_for(tool).0 / price);
        let least = if book.is_some() { 1 } else { CHANNEL_TRANSACTIONS };
        (calls >= least).then_some(Amount(calls * price))
    }

    /// Whether the chain shows that a channel has ended, and that no refused call was claimed from
    /// it. Only then may a call that it refused be paid another way.
    async fn closed_fairly(&self, call: Call<'_>, id: ChannelId) -> Result<bool> {
        self.catch_up(call.slot.id, &self.turn(call.slot).await?).await?;
        let Some(book) = self.books(call.slot.id)?.into_iter().find(|book| book.id == Some(id))
        else {
            return Ok(true);
        };
        let owed = book.ceiling(Amount::ZERO)?;
        Ok(book.stage != Stage::Open && self.channel(id).await?.claimed <= owed)
    }
}

impl Drop for Buyer<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

fn price_of(call: Call<'_>) -> Cost {
    Cost { tool: call.slot.id, price: call.tool.state.price, fee: Amount::ZERO }
}

/// A gateway may know nothing of a channel that has been deleted.
fn is_about_closing(error: &Error) -> bool {
    matches!(error.code(), Some(Code::ChannelClosed | Code::PaymentUnknown))
}
