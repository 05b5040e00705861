//! A paid call: which payment it takes up, or how it follows the plan to a new one.

use std::sync::Arc;

use toolbooth_client::Error as ChainError;
use toolbooth_protocol::{Amount, ToolError};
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
    permit::check_price,
    plan::{self, DepositFacts, Facts, Step},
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
        check_price(&self.cx, call.tool.state.price, call.options.max_price, &self.cx.policy()?)?;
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
            covered: self.vouchers.covers(tool)?,
            ..Facts::default()
        };
        match self.plan(call, facts, &self.under_way.get(tool.id)).await? {
            Step::Deposit(outlay) => Ok(outlay),
            Step::Direct => self.direct.outlay(tool).await,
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
        if status::open_id(&self.cx, tool.id)?.is_some() {
            if let Some(payment) = without_voucher(request.recent_offer().await?) {
                return Ok(payment);
            }
            if let Some(reserved) = reserve()? {
                return Ok(Payment::Voucher(reserved));
            }
        }
        let lock = self.deposits.lock(tool.id).await?;
        // A call that was ahead in the queue may have made a deposit for this one too.
        if let Some(reserved) = reserve()? {
            return Ok(Payment::Voucher(reserved));
        }
        let price = Spend { tool: tool.id, price: tool.price, fee: Amount::ZERO };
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
        cx.wallet.read(|state| {
            let budget = cx.budget(state);
            Some(DepositFacts {
                price: tool.price,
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
