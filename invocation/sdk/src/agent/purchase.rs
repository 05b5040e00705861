//! A paid call: which payment it takes up, or how it follows the plan to a new one.

mod background;
mod facts;
mod given;

use std::sync::Arc;

use toolbooth_client::Action;
use toolbooth_protocol::{Amount, Hash, ToolId};
use toolbooth_transport::Output;

use self::{
    background::Background,
    facts::{Demand, unless_refused},
};
use super::{
    cache::CachedTool,
    call::{Answer, Approved, Call},
    channel::{self, deposits::Deposits},
    chequebook::{self, deposits::ChequebookDeposits},
    context::Context,
    gateway::{Offer, Request, gateway_id},
    options::Method,
    payer::{
        cheque::{ChequePayer, NoCheque, ReservedCheque},
        direct::DirectPayer,
        voucher::{ReservedVoucher, VoucherPayer},
    },
    per_tool::PerTool,
    permit::{check_direct_price, check_price},
    plan::{self, Facts, Step},
    reports::Quote,
};
use crate::{
    error::{Error, Result},
    policy::outlay::Outlay,
    wallet::state::State,
};

/// Calls that need no lock can use up a deposit before the call that made it has its share.
const DEPOSITS_PER_CALL: usize = 3;
/// Stands for a seller's limit until its gateway has been asked.
const ANY_LIMIT: Amount = Amount(u128::MAX);

/// How a call is to be paid.
enum Payment<'a> {
    Voucher(ReservedVoucher<'a>),
    /// With the seller's limit.
    Cheque(ReservedCheque<'a>, Amount),
    Direct,
    /// The gateway answered without payment.
    Free(Output),
}

pub(crate) struct Purchases {
    cx: Arc<Context>,
    pub(crate) direct: DirectPayer,
    vouchers: VoucherPayer,
    cheques: ChequePayer,
    deposits: Arc<Deposits>,
    chequebooks: Arc<ChequebookDeposits>,
    background: Background,
    /// Each call that is under way holds its tool's entry, and so is counted.
    under_way: PerTool<()>,
}

impl Purchases {
    pub(crate) fn new(
        cx: Arc<Context>,
        deposits: Arc<Deposits>,
        chequebooks: Arc<ChequebookDeposits>,
    ) -> Self {
        Self {
            direct: DirectPayer { cx: cx.clone() },
            vouchers: VoucherPayer::new(cx.clone()),
            cheques: ChequePayer::new(cx.clone()),
            cx,
            deposits,
            chequebooks,
            background: Background::default(),
            under_way: PerTool::default(),
        }
    }

    /// Sends the request with the payment that it was last sent with, if no answer came then.
    pub(crate) async fn repeat(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Answer>> {
        self.take_up(call, request, true).await
    }

    /// The same or, without `repeats_only`, with any direct payment that is unspent.
    async fn take_up(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        repeats_only: bool,
    ) -> Result<Option<Answer>> {
        if let Some(answer) = self.vouchers.resume(call, request).await? {
            return Ok(Some(answer));
        }
        match self.cheques.resume(call, request).await? {
            None => self.direct.redeem(call, request, repeats_only).await,
            answer => Ok(answer),
        }
    }

    pub(crate) async fn buy(
        self: &Arc<Self>,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Answer> {
        let counted = &self.under_way.get(call.tool.state.id);
        if let Some(answer) = self.take_up(call, request, false).await? {
            return Ok(answer);
        }
        check_price(&self.cx, call.price, call.options.max_price, &self.cx.policy()?)?;
        match self.pay(call, request, counted).await? {
            (_, true) => self.pay(call, request, counted).await?.0,
            (answer, false) => answer,
        }
    }

    /// Chooses a payment, and makes the call with it. Says too whether it may be paid another way.
    async fn pay(
        self: &Arc<Self>,
        call: Call<'_>,
        request: &Request<'_>,
        counted: &Arc<()>,
    ) -> Result<(Result<Answer>, bool)> {
        Ok(match self.choose(call, request, counted).await? {
            Payment::Voucher(mut reserved) => {
                (self.vouchers.present(call, request, &mut reserved).await, reserved.may_pay_anew)
            }
            Payment::Cheque(mut reserved, seller_limit) => {
                self.deposit_ahead(call, seller_limit)?;
                (self.cheques.present(call, request, &mut reserved).await, reserved.may_pay_anew)
            }
            Payment::Direct => (self.direct.pay_and_present(call, request).await, false),
            Payment::Free(output) => (Ok(Answer::free(output)), false),
        })
    }

    pub(crate) async fn quote(&self, tool: &CachedTool, price: Amount) -> Result<Quote> {
        let (state, is_paid) = (&tool.state, !price.is_zero());
        let by_channel = self.vouchers.covers(state.id, price)?;
        let gateway = tool.record.gateway.as_deref().filter(|_| is_paid && !by_channel);
        let by_cheque = match gateway {
            Some(gateway) => self.covers_by_cheque(state.id, gateway_id(gateway), price).await?,
            None => false,
        };
        let mut fee = Amount::ZERO;
        if is_paid && !by_channel && !by_cheque {
            fee = match self.cx.estimate(Action::Pay(state)).await {
                Err(Error::Chain(error)) if !error.is_transient() => Amount::ZERO,
                outlay => outlay?.costs(),
            };
        }
        let direct_price = if is_paid { state.price } else { price };
        Ok(Quote {
            tool_id: state.id,
            revision: state.revision,
            price,
            direct_price,
            fee,
            by_channel,
            by_cheque,
        })
    }

    /// What paying for the call would take, as far as that is known without asking its gateway,
    /// which must not see the arguments before the owner agrees.
    pub(crate) async fn expected_outlay(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Approved> {
        let (tool, kept) = (&call.tool.state, self.direct.kept_amount(call)?);
        if self.cx.options.chequebook.is_some() {
            return Ok(Approved::default());
        }
        let facts = Facts {
            kept_payment: kept.is_some(),
            gateway_takes_vouchers: request.expects_channels(),
            covered: self.vouchers.covers(tool.id, call.price)?,
            gateway_takes_cheques: request.expects_cheques() && self.cx.registry.has_chequebooks(),
            covered_by_cheque: self.covers_by_cheque(tool.id, request.gateway, call.price).await?,
            ..Facts::default()
        };
        let outlay = match self.plan(call, facts, &self.under_way.get(tool.id)).await? {
            Step::Deposit(outlay) | Step::Chequebook(_, outlay) => outlay,
            Step::Direct => self.direct.outlay_for(call).await?,
            _ => Outlay::default(),
        };
        Ok(Approved { price: kept.unwrap_or(outlay.payment), outlay })
    }

    async fn covers_by_cheque(&self, tool: ToolId, gateway: Hash, price: Amount) -> Result<bool> {
        let covers = |state: &State| {
            let next = chequebook::status::active(&self.cx, state)?.next_ceilings(
                (tool, gateway),
                price,
                ANY_LIMIT,
            );
            next.ok()?.ok()
        };
        Ok(self.chequebooks.has_active().await? && self.cx.wallet.read(covers)?.is_some())
    }

    async fn choose(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        counted: &Arc<()>,
    ) -> Result<Payment<'_>> {
        let tool = &call.tool.state;
        if let Some(payment) = self.choose_from_deposits(call, request).await? {
            return Ok(payment);
        }
        if let Some(id) = self.cx.options.chequebook {
            return self.choose_given(id, call, request).await;
        }
        let lock = self.deposits.lock(tool.id).await?;
        // A call that was ahead in the queue may have made a deposit for this one too.
        if let Some(payment) = self.choose_from_deposits(call, request).await? {
            return Ok(payment);
        }
        let price = self.cx.spend(Some(tool.id), call.price, Amount::ZERO);
        self.cx.wallet.read(|state| self.cx.budget(state).allow(price))??;
        let cheque_limit = match request.offer().await? {
            Offer::Free(output) => return Ok(Payment::Free(output)),
            Offer::Pay { channels: false, .. } => return Ok(Payment::Direct),
            Offer::Pay { cheque_limit, .. } => cheque_limit,
        };

        self.deposits.catch_up(tool.id, &lock).await?;
        let reserve = || self.vouchers.reserve(call, request);
        if let Some(limit) = cheque_limit
            && !self.vouchers.covers(tool.id, call.price)?
            && let Some(reserved) = self.cheque_after_deposit(call, request, limit).await?
        {
            return Ok(Payment::Cheque(reserved, limit));
        }
        for _ in 0..DEPOSITS_PER_CALL {
            if let Some(reserved) = reserve()? {
                return Ok(Payment::Voucher(reserved));
            }
            let facts = Facts { gateway_takes_vouchers: true, ..Facts::default() };
            let Step::Deposit(outlay) = self.plan(call, facts, counted).await? else { break };
            if unless_refused(self.deposits.deposit(tool, outlay, true, &lock).await)?.is_none() {
                break;
            }
            call.use_allowance();
        }
        Ok(reserve()?.map_or(Payment::Direct, Payment::Voucher))
    }

    /// The way to pay, if an open channel or a chequebook covers the call as it is.
    async fn choose_from_deposits(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Payment<'_>>> {
        let has_channel = channel::status::open_id(&self.cx, call.tool.state.id)?.is_some();
        let has_chequebook = self.chequebooks.has_active().await?;
        if !has_channel && !has_chequebook {
            return Ok(None);
        }
        let cheque_limit = match request.recent_offer().await? {
            Offer::Free(output) => return Ok(Some(Payment::Free(output))),
            Offer::Pay { channels: false, .. } => {
                return Ok(self.cx.options.chequebook.is_none().then_some(Payment::Direct));
            }
            Offer::Pay { cheque_limit, .. } => cheque_limit.filter(|_| has_chequebook),
        };
        if has_channel && let Some(reserved) = self.vouchers.reserve(call, request)? {
            return Ok(Some(Payment::Voucher(reserved)));
        }
        let Some(limit) = cheque_limit else { return Ok(None) };
        Ok(self
            .cheques
            .reserve(call, request, limit)?
            .ok()
            .map(|reserved| Payment::Cheque(reserved, limit)))
    }

    /// A cheque, once the chequebook has been read again and, if the plan says so, opened or topped up.
    async fn cheque_after_deposit(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        seller_limit: Amount,
    ) -> Result<Option<ReservedCheque<'_>>> {
        let lock = self.chequebooks.lock().await?;
        self.chequebooks.catch_up(&lock).await?;
        for _ in 0..DEPOSITS_PER_CALL {
            match self.cheques.reserve(call, request, seller_limit)? {
                Ok(reserved) => return Ok(Some(reserved)),
                Err(NoCheque::Refused) => break,
                Err(_) if self.cx.options.method != Method::Cheapest => break,
                Err(_) => {}
            }
            let facts = self.chequebook_facts(call.price, seller_limit, call.allowance()).await?;
            let Some((deposit, outlay)) = facts.and_then(plan::chequebook::deposit) else { break };
            let made =
                self.chequebooks.deposit(self.chequebook_target()?.0, deposit, outlay, &lock);
            if unless_refused(made.await)?.is_none() {
                break;
            }
            call.use_allowance();
        }
        Ok(self.cheques.reserve(call, request, seller_limit)?.ok())
    }

    async fn refresh_chequebook(&self) -> Result<()> {
        match self
            .cx
            .wallet
            .read(|state| chequebook::status::active(&self.cx, state).map(|it| it.handle))?
        {
            Some(handle) => chequebook::status::refresh(&self.cx, handle).await,
            None => Ok(()),
        }
    }

    /// The plan's next step, with the facts about each kind of deposit that it asks for.
    async fn plan(&self, call: Call<'_>, mut facts: Facts, counted: &Arc<()>) -> Result<Step> {
        let (cx, price, allowance) = (&self.cx, call.price, call.allowance());
        facts.may_deposit = cx.options.method == Method::Cheapest && cx.registry.has_channels();
        if plan::next(facts) == Step::EstimateChequebook {
            facts.chequebook = self.chequebook_facts(price, ANY_LIMIT, allowance).await?;
            facts.gateway_takes_cheques = facts.chequebook.is_some();
        }
        if plan::next(facts) == Step::Estimate {
            let may_pay_directly = check_direct_price(cx, call, &cx.policy()?).is_ok();
            let demand = Demand {
                price,
                calls: Arc::strong_count(counted) - 1,
                may_pay_directly,
                allowance,
            };
            facts.deposit = self.channel_facts(&call.tool.state, demand).await?;
            facts.may_deposit = facts.deposit.is_some();
        }
        Ok(plan::next(facts))
    }
}
