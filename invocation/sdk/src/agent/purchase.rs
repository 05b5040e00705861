//! A paid call: which payment it takes up, or how it follows the plan to a new one.

use std::sync::Arc;

use toolbooth_client::{Action, Error as ChainError};
use toolbooth_protocol::{Amount, ToolError, ToolState};
use toolbooth_transport::Output;

use super::{
    call::{Answer, Call},
    channel::{deposits::Deposits, status},
    context::Context,
    gateway::{Offer, Request},
    options::Method,
    payer::{
        direct::DirectPayer,
        voucher::{ReservedVoucher, VoucherPayer},
    },
    per_tool::PerTool,
    permit::{check_direct_price, check_price},
    plan::{self, DepositFacts, Facts, Step},
    reports::Quote,
};
use crate::{
    error::{Error, Result},
    policy::{budget::Spend, outlay::Outlay},
};

/// Calls that need no lock can use up a deposit before the call that made it has its share.
const DEPOSITS_PER_CALL: usize = 3;

/// How a call is to be paid.
#[allow(
    clippy::large_enum_variant,
    reason = "one lives for a moment, and is nearly always the large one"
)]
enum Payment<'a> {
    Voucher(ReservedVoucher<'a>),
    Direct,
    /// The gateway answered without payment.
    Free(Output),
}

pub(crate) struct Purchases {
    cx: Arc<Context>,
    pub(crate) direct: DirectPayer,
    pub(crate) vouchers: VoucherPayer,
    deposits: Arc<Deposits>,
    /// Each call that is under way holds its tool's entry, and so is counted.
    under_way: PerTool<()>,
}

impl Purchases {
    pub(crate) fn new(cx: Arc<Context>, deposits: Arc<Deposits>) -> Self {
        let (direct, vouchers) = (DirectPayer { cx: cx.clone() }, VoucherPayer::new(cx.clone()));
        Self { cx, direct, vouchers, deposits, under_way: PerTool::default() }
    }

    /// Sends the request with the payment that it was last sent with, if no answer came then.
    pub(crate) async fn repeat(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Answer>> {
        match self.vouchers.resume(call, request).await? {
            None => self.direct.redeem(call, request, true).await,
            answer => Ok(answer),
        }
    }

    pub(crate) async fn buy(&self, call: Call<'_>, request: &Request<'_>) -> Result<Answer> {
        let counted = &self.under_way.get(call.tool.state.id);
        if let Some(answer) = self.vouchers.resume(call, request).await? {
            return Ok(answer);
        }
        if let Some(answer) = self.direct.redeem(call, request, false).await? {
            return Ok(answer);
        }
        check_price(&self.cx, call.price, call.options.max_price, &self.cx.policy()?)?;
        let mut payment = self.choose(call, request, counted).await?;
        if let Payment::Voucher(reserved) = &mut payment {
            let answer = self.vouchers.present(call, request, reserved).await;
            if !reserved.may_pay_anew {
                return answer;
            }
            payment = self.choose(call, request, counted).await?;
        }
        match payment {
            Payment::Voucher(mut reserved) => {
                self.vouchers.present(call, request, &mut reserved).await
            }
            Payment::Direct => self.direct.pay_and_present(call, request).await,
            Payment::Free(output) => Ok(Answer::free(output)),
        }
    }

    pub(crate) async fn quote(&self, tool: &ToolState, price: Amount) -> Result<Quote> {
        let (by_channel, mut fee) = (self.vouchers.covers(tool.id, price)?, Amount::ZERO);
        if !by_channel && !price.is_zero() {
            fee = match self.cx.estimate(Action::Pay(tool)).await {
                Err(Error::Chain(error)) if !error.is_transient() => Amount::ZERO,
                outlay => outlay?.total(),
            };
        }
        let direct_price = if price.is_zero() { price } else { tool.price };
        Ok(Quote {
            tool_id: tool.id,
            revision: tool.revision,
            price,
            direct_price,
            fee,
            by_channel,
        })
    }

    /// What paying for the call would take, as far as that is known without asking its gateway,
    /// which must not see the arguments before the owner agrees.
    pub(crate) async fn expected_outlay(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Outlay> {
        let tool = &call.tool.state;
        let facts = Facts {
            kept_payment: self.direct.has_kept_payment(call)?,
            gateway_takes_vouchers: request.expects_channels(),
            covered: self.vouchers.covers(tool.id, call.price)?,
            ..Facts::default()
        };
        match self.plan(call, facts, &self.under_way.get(tool.id)).await? {
            Step::Deposit(outlay) => Ok(outlay),
            Step::Direct => self.direct.outlay_for(call).await,
            _ => Ok(Outlay::default()),
        }
    }

    async fn choose(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        counted: &Arc<()>,
    ) -> Result<Payment<'_>> {
        let (tool, reserve) = (&call.tool.state, || self.vouchers.reserve(call, request));
        if let Some(payment) = self.choose_with_channel(call, request).await? {
            return Ok(payment);
        }
        let lock = self.deposits.lock(tool.id).await?;
        // A call that was ahead in the queue may have made a deposit for this one too.
        if let Some(payment) = self.choose_with_channel(call, request).await? {
            return Ok(payment);
        }
        let price = Spend { tool: tool.id, price: call.price, fee: Amount::ZERO };
        self.cx.wallet.read(|state| self.cx.budget(state).allow(price))??;
        if let Some(payment) = without_voucher(request.offer().await?) {
            return Ok(payment);
        }

        self.deposits.catch_up(tool.id, &lock).await?;
        for _ in 0..DEPOSITS_PER_CALL {
            if let Some(reserved) = reserve()? {
                return Ok(Payment::Voucher(reserved));
            }
            let facts = Facts { gateway_takes_vouchers: true, ..Facts::default() };
            let Step::Deposit(outlay) = self.plan(call, facts, counted).await? else { break };
            match self.deposits.deposit(tool, outlay, true, &lock).await {
                Err(error) if stops_only_deposits(&error) => break,
                made => made?,
            };
            call.use_allowance();
        }
        Ok(reserve()?.map_or(Payment::Direct, Payment::Voucher))
    }

    /// The way to pay, if the tool has an open channel and that needs no deposit.
    async fn choose_with_channel(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Payment<'_>>> {
        if status::open_id(&self.cx, call.tool.state.id)?.is_none() {
            return Ok(None);
        }
        Ok(match without_voucher(request.recent_offer().await?) {
            None => self.vouchers.reserve(call, request)?.map(Payment::Voucher),
            other => other,
        })
    }

    /// The plan's next step, with the facts about a deposit if it asks for them.
    async fn plan(&self, call: Call<'_>, mut facts: Facts, counted: &Arc<()>) -> Result<Step> {
        let cx = &self.cx;
        facts.may_deposit = cx.options.method == Method::Cheapest && cx.registry.has_channels();
        if plan::next(facts) == Step::Estimate {
            facts.deposit = self.deposit_facts(call, counted).await?;
            facts.may_deposit = facts.deposit.is_some();
        }
        Ok(plan::next(facts))
    }

    /// Gives none if the chain would refuse any deposit.
    async fn deposit_facts(
        &self,
        call: Call<'_>,
        counted: &Arc<()>,
    ) -> Result<Option<DepositFacts>> {
        let (cx, tool) = (&self.cx, &call.tool.state);
        let transaction = match self.deposits.outlay(tool, tool.price).await {
            Err(Error::Chain(error @ ChainError::VouchersUnsupported)) => {
                tracing::warn!("paying directly: {error}");
                return Ok(None);
            }
            Err(error) if stops_only_deposits(&error) => return Ok(None),
            outlay => Outlay { deposit: Amount::ZERO, ..outlay? },
        };
        let spendable = cx.registry.chain().balance(cx.signer.account()).await?.spendable;
        let may_pay_directly = check_direct_price(cx, call, &cx.policy()?).is_ok();
        cx.wallet.read(|state| {
            let budget = cx.budget(state);
            Some(DepositFacts {
                price: call.price,
                full_price: tool.price,
                may_pay_directly,
                deposited: state.active_channel(cx.purpose(tool.id)).map(|local| local.deposit),
                waiting: Arc::strong_count(counted) - 1,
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

/// The way to pay, if `offer` rules out a voucher.
fn without_voucher<'a>(offer: Offer) -> Option<Payment<'a>> {
    match offer {
        Offer::Free(output) => Some(Payment::Free(output)),
        Offer::Pay { channels } => (!channels).then_some(Payment::Direct),
    }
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
