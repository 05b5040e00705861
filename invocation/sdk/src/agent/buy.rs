//! A paid call: which payment it takes up, or how it makes a new one.

use std::sync::atomic::{AtomicU32, Ordering};

use toolbooth_client::Error as ChainError;
use toolbooth_protocol::{Amount, ToolError};
use toolbooth_transport::Output;

use super::{
    Agent, Answer, Call, Method,
    gateway::{Offer, Request},
    plan::{self, Facts},
    tools::Turn,
    vouchers::Reserved,
};
use crate::{
    error::{Error, Result},
    policy::{Cost, Outlay},
};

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
    /// Sends the request with the payment that it was last sent with, if no answer came then.
    pub(super) async fn repeat(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Answer>> {
        match self.resume(call, request).await? {
            None => self.redeem(call, request, true).await,
            answer => Ok(answer),
        }
    }

    pub(super) async fn buy(&self, call: Call<'_>, request: &Request<'_>) -> Result<Answer> {
        call.slot.buyers.fetch_add(1, Ordering::Relaxed);
        let _buyer = Buyer(&call.slot.buyers);
        if let Some(answer) = self.resume(call, request).await? {
            return Ok(answer);
        }
        if let Some(answer) = self.redeem(call, request, false).await? {
            return Ok(answer);
        }
        self.check_price(call.tool.state.price, call.options.max_price, &self.policy()?)?;
        let mut way = self.choose(call, request).await?;
        if let Way::Voucher(reserved) = &mut way {
            let answer = self.present_voucher(call, request, reserved).await;
            if !reserved.may_pay_anew {
                return answer;
            }
            way = self.choose(call, request).await?;
        }
        match way {
            Way::Voucher(mut reserved) => self.present_voucher(call, request, &mut reserved).await,
            Way::Direct => self.pay_and_present(call, request).await,
            Way::Free(output) => Ok(Answer::free(output)),
        }
    }

    /// What paying for the call would take, as far as that is known without asking its gateway,
    /// which must not see the arguments before the owner agrees.
    pub(super) async fn expected_outlay(&self, call: Call<'_>) -> Result<Outlay> {
        let channels = !call.slot.direct_only.load(Ordering::Relaxed);
        if !call.tool.record.is_paid()
            || channels && self.is_covered(call)?
            || self.has_kept_payment(call)?
        {
            return Ok(Outlay::default());
        }
        if channels && let Some(deposit) = self.worthwhile_deposit(call, 1).await? {
            return Ok(deposit);
        }
        self.direct_outlay(&call.tool.state).await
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
        match offer(call, request).await? {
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
            match offer(call, request).await? {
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
            let Some(outlay) = self.worthwhile_deposit(call, 0).await? else { break };
            match self.deposit(&call.tool.state, outlay, true, turn).await {
                Err(error) if stops_only_deposits(&error) => break,
                made => made?,
            };
            call.use_allowance();
        }
        Ok(self.reserve(call, request)?.map_or(Way::Direct, Way::Voucher))
    }

    /// The deposit to make, if any. `uncounted` calls are not among the tool's buyers yet.
    async fn worthwhile_deposit(&self, call: Call<'_>, uncounted: u32) -> Result<Option<Outlay>> {
        if self.0.options.method != Method::Cheapest || !self.registry().has_channels() {
            return Ok(None);
        }
        let (tool, price) = (&call.tool.state, call.tool.state.price);
        let transaction = match self.deposit_outlay(tool, price).await {
            Err(Error::Chain(error @ ChainError::VouchersUnsupported { .. })) => {
                tracing::warn!("paying directly: {error}");
                return Ok(None);
            }
            Err(error) if stops_only_deposits(&error) => return Ok(None),
            outlay => Outlay { deposit: Amount::ZERO, ..outlay? },
        };
        let spendable = self.spendable().await?;
        self.wallet().read(|state| {
            let budget = self.budget(state);
            plan::deposit(Facts {
                price,
                deposited: state.open_book(self.purpose(tool.id)).map(|book| book.deposit),
                waiting: call.slot.buyers.load(Ordering::Relaxed) + uncounted,
                paid_today: state.day.direct_payments(tool.id),
                transaction,
                left_today: budget.left(),
                left_for_tool: budget.left_for(tool.id),
                spendable,
                allowance: call.allowance(),
            })
        })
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

async fn offer(call: Call<'_>, request: &Request<'_>) -> Result<Offer> {
    let offer = request.offer().await?;
    let direct_only = matches!(offer, Offer::Pay { channels: false });
    call.slot.direct_only.store(direct_only, Ordering::Relaxed);
    Ok(offer)
}

/// Whether a direct payment may succeed where a deposit did not. It needs less of everything, and
/// no channel, whose close may be in a block that is not final yet.
fn stops_only_deposits(error: &Error) -> bool {
    use ChainError::{DepositTooHigh, InsufficientFunds, Refused};
    matches!(
        error,
        Error::OverBudget { .. }
            | Error::DepositsElsewhere { .. }
            | Error::Chain(InsufficientFunds { .. } | DepositTooHigh { .. })
            | Error::Chain(Refused(ToolError::ChannelClosing(_) | ToolError::ChannelClosed(_)))
    )
}
