//! A paid call. It gathers facts and carries out the plan's steps, and chooses nothing.

mod ahead;
mod supply;

use std::sync::Arc;

use tokio::sync::OnceCell;
use toolbooth_client::Action;
use toolbooth_protocol::Amount;

use self::{ahead::Ahead, supply::Supply};
use super::{
    backoff::Backoff,
    cache::CachedTool,
    call::{Answer, Approved, Call},
    context::Context,
    deposit::status,
    gateway::{Offered, Request, gateway_id},
    job::start,
    payer::{
        direct,
        signed::{self, Attempt, Reserved, SessionKeys},
    },
    per_tool::PerTool,
    permit::{check_direct_price, check_price, may_repeat, permit_call},
    plan::{self, Progress, Refusal, Step, size::Demand},
    reports::Quote,
};
use crate::{
    error::{Error, Result},
    policy::outlay::Outlay,
    wallet::{
        deposit::{DepositId, Kind},
        state::State,
    },
};

#[derive(Default)]
pub(crate) struct Purchases {
    keys: SessionKeys,
    ahead: Ahead,
    /// Each call that is permitted and under way holds its tool's entry, and so is counted.
    under_way: PerTool<()>,
    checked: OnceCell<()>,
}

impl Purchases {
    pub(crate) async fn buy(
        &self,
        cx: &Arc<Context>,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Answer> {
        let tool = call.tool.state.id;
        let mut supply = Supply::new(cx, call.tool, request.gateway, call.price);
        let mut claims = Backoff::new(cx.options.timeout);
        let (mut counted, mut barred, mut was_refused) = (None, None, false);
        loop {
            let over_budget = look(cx, call, request, &mut supply)?;
            let facts = &mut supply.facts;
            let answer = match plan::next(tool, facts) {
                Step::Repeat => self.repeat(cx, call, request).await?,
                Step::Permit => {
                    self.check_chequebook(cx).await?;
                    let expected = async { Box::pin(self.expected(cx, call, request)).await };
                    let policy = permit_call(cx, call, facts.kept_payment, expected).await?;
                    let price = check_price(cx, call.price, call.options.max_price, &policy);
                    barred = call.tool.check_available().and(price).err();
                    (facts.permitted, facts.is_barred) = (true, barred.is_some());
                    counted = Some(self.under_way.get(tool));
                    None
                }
                Step::SpendKept => {
                    direct::redeem(cx, call, request, |state| direct::kept(cx, state, call)).await?
                }
                step @ (Step::RecallOffer | Step::AskOffer) => {
                    facts.offer_is_fresh = step == Step::AskOffer;
                    match request.offer(facts.offer_is_fresh).await? {
                        Offered::Free(served) => Some(start::free(cx, call, request, served)?),
                        Offered::Pay(offer) => {
                            facts.offer = Some(offer);
                            None
                        }
                    }
                }
                Step::Sign(kind) => {
                    let reserved = Reserved::new(cx, kind, call, request, facts.seller_limit())?;
                    let Some(reserved) = reserved else { continue };
                    supply = supply.anew();
                    // An owner who is asked about each call has approved no other deposit.
                    if kind == Kind::Chequebook && call.allowance().is_none() {
                        cx.wallet.read(|state| supply.look(cx, state))?;
                        self.ahead.start(cx, &supply);
                    }
                    match reserved.present(call, request, &self.keys).await? {
                        Attempt { may_pay_anew: true, .. } if !was_refused => {
                            (was_refused, supply.facts.offer) = (true, None);
                            None
                        }
                        Attempt { answer, .. } => Some(answer?),
                    }
                }
                Step::PayDirectly => {
                    drop(supply);
                    return Box::pin(direct::pay(cx, call, request)).await;
                }
                Step::AwaitClaim => {
                    supply = supply.anew();
                    supply.facts.out_of_patience = !claims.wait().await;
                    supply.facts.offer_is_fresh = false;
                    None
                }
                Step::Refuse(refusal) => {
                    drop(supply);
                    if refusal == Refusal::Budget {
                        direct::check_budget(cx, call).await?;
                    }
                    return Err(explain(cx, refusal, barred.or(over_budget))?);
                }
                step => {
                    let calls = counted.as_ref().map_or(1, |it| Arc::strong_count(it) - 1);
                    if Box::pin(supply.take(cx, step, demand(cx, call, calls))).await? {
                        call.use_allowance();
                    }
                    None
                }
            };
            if let Some(answer) = answer {
                return Ok(answer);
            }
        }
    }

    /// Gives no answer if the call may now be paid another way.
    async fn repeat(
        &self,
        cx: &Context,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Answer>> {
        let Some(reserved) = Reserved::resume(cx, request)? else {
            let find = |state: &State| direct::unanswered(cx, state, request);
            return direct::redeem(cx, call, request, find).await;
        };
        let Attempt { answer, may_pay_anew } = reserved.present(call, request, &self.keys).await?;
        if may_pay_anew { Ok(None) } else { answer.map(Some) }
    }

    /// What the plan would have the call take, as far as that is known without asking its gateway,
    /// which must not see the arguments before the owner agrees.
    async fn expected(
        &self,
        cx: &Context,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Approved> {
        let tool = &call.tool.state;
        let mut supply = Supply::new(cx, call.tool, request.gateway, call.price);
        let facts = &mut supply.facts;
        (facts.offer, facts.offer_is_fresh) = (Some(request.expected_offer()), true);
        (facts.channel.progress, facts.chequebook.progress) =
            (Progress::Current, Progress::Current);
        let kept = cx.wallet.read(|state| direct::kept(cx, state, call))?;
        (facts.permitted, facts.kept_payment) = (true, kept.is_some());
        cx.wallet.read(|state| supply.look(cx, state))?;
        let outlay = loop {
            match plan::next(tool.id, &supply.facts) {
                step @ Step::Estimate(_) => {
                    let calls = Arc::strong_count(&self.under_way.get(tool.id)) - 1;
                    supply.take(cx, step, demand(cx, call, calls)).await?;
                }
                Step::Deposit(.., outlay) => break outlay,
                Step::PayDirectly => break direct::outlay_for(cx, call).await?,
                _ => break Outlay::default(),
            }
        };
        let price = kept.map_or(outlay.payment, |kept| kept.amount().unwrap_or(tool.price));
        Ok(Approved { price, outlay })
    }

    pub(crate) async fn quote(
        &self,
        cx: &Context,
        tool: &CachedTool,
        price: Amount,
    ) -> Result<Quote> {
        let (state, gateway) = (&tool.state, tool.record.gateway.as_deref());
        let mut supply = Supply::new(cx, tool, gateway_id(gateway.unwrap_or_default()), price);
        self.check_chequebook(cx).await?;
        cx.wallet.read(|wallet| supply.look(cx, wallet))?;
        let (is_paid, by_channel) = (!price.is_zero(), supply.facts.channel.covers());
        let by_cheque =
            is_paid && !by_channel && gateway.is_some() && supply.facts.chequebook.covers();
        let mut outlay = Outlay::default();
        if is_paid && !by_channel && !by_cheque {
            outlay = match cx.estimate(Action::Pay(state)).await {
                Err(Error::Chain(error)) if !error.is_transient() => outlay,
                estimate => estimate?,
            };
        }
        let (tool_id, revision) = (state.id, state.revision);
        let direct_price = if is_paid { state.price } else { price };
        let (fee, fee_in_asset) = (outlay.costs(), outlay.asset_costs());
        Ok(Quote {
            tool_id,
            revision,
            price,
            direct_price,
            fee,
            fee_in_asset,
            by_channel,
            by_cheque,
        })
    }

    /// Reads the chequebook once, so that a wallet which was restored from a backup finds out
    /// before it signs.
    pub(crate) async fn check_chequebook(&self, cx: &Context) -> Result<()> {
        let check = || async {
            if let Some(id) = cx.options.chequebook {
                status::find(cx, DepositId::Chequebook(id)).await?;
            }
            let active = |state: &State| Some(status::active(cx, state, Kind::Chequebook)?.handle);
            let Some(handle) = cx.wallet.read(active)? else { return Ok(()) };
            status::refresh(cx, handle).await
        };
        self.checked.get_or_try_init(check).await.map(drop)
    }
}

/// Brings in all that the wallet knows about the call. Gives the budget's refusal of its price.
fn look(
    cx: &Context,
    call: Call<'_>,
    request: &Request<'_>,
    supply: &mut Supply,
) -> Result<Option<Error>> {
    let price = cx.spend(Some(request.tool()), call.price, Amount::ZERO);
    let over_budget = cx.wallet.read(|state| {
        supply.look(cx, state);
        let facts = &mut supply.facts;
        facts.unanswered = signed::unanswered(cx, state, request).is_some()
            || direct::unanswered(cx, state, request).is_some();
        facts.kept_payment = direct::kept(cx, state, call).is_some();
        // Only a call that is about to deposit needs this, and each other would pay for the sums.
        let is_locked = !matches!(facts.channel.progress, Progress::Unlocked);
        is_locked.then(|| cx.budget(state).allow(price).err()).flatten()
    })?;
    supply.facts.over_budget = over_budget.is_some();
    supply.facts.may_repeat = supply.facts.unanswered && may_repeat(cx, call)?;
    Ok(over_budget)
}

fn demand(cx: &Context, call: Call<'_>, calls: usize) -> Demand {
    let may_pay_directly = check_direct_price(cx, call).is_ok();
    Demand { calls: calls as u64, may_pay_directly, allowance: call.allowance() }
}

fn explain(cx: &Context, refusal: Refusal, by_policy: Option<Error>) -> Result<Error> {
    let reason = match refusal {
        Refusal::Barred | Refusal::Budget => return Ok(by_policy.expect("its fact came with one")),
        Refusal::SignsNothing => {
            let given = status::list(cx, |_| true)?.pop();
            given.and_then(|it| it.problem(cx.wallet.folder())).unwrap_or("it is closed").into()
        }
        Refusal::NoCheques => "the gateway takes no cheque for it".into(),
        Refusal::UsedUp => {
            "its balance is used up, and its payer can run `toolbooth chequebook top-up`".into()
        }
        Refusal::Bond(bond) => format!(
            "it owes the gateway half its bond, which is too little to claim: its payer can raise the \
             bond to {} with `toolbooth chequebook top-up`",
            cx.registry.money(bond)
        ),
        Refusal::Limit(limit) => format!(
            "it may owe the gateway at most {}, which is half its bond or the seller's limit",
            cx.registry.money(limit)
        ),
    };
    let id = cx.options.chequebook.expect("the plan refuses so only for a given chequebook");
    Ok(Error::CannotPayByCheque { id, reason })
}
