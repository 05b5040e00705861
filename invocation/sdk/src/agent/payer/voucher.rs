//! Paying for a call through an open channel.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, Hash, SignedVoucher, ToolId, Voucher};
use toolbooth_transport::{
    Code,
    x402::{Proof, Secret},
};

use crate::{
    agent::{
        call::{Answer, Call},
        channel::status,
        context::Context,
        gateway::{Presented, Request, reply::PaymentOutcome},
        per_tool::PerTool,
    },
    error::{Error, Result},
    wallet::{
        Wallet,
        account::OpenCall,
        channel::{Change, LocalChannel, Stage},
        receipt::Receipt,
        state::Entry,
        system::unix_now,
    },
};

/// A voucher that the wallet has stored. Dropped unfinished, it waits there for the same request.
pub(crate) struct ReservedVoucher<'a> {
    wallet: &'a Wallet,
    key: Hash,
    seed: Hash,
    call: OpenCall<Voucher>,
    outcome: PaymentOutcome,
    finished: bool,
    /// Whether it bought nothing and no longer can, so that the call may be paid another way.
    pub(crate) may_pay_anew: bool,
}

pub(crate) struct VoucherPayer {
    cx: Arc<Context>,
    /// The last session key used, since deriving one costs as much as signing.
    sessions: PerTool<Mutex<Option<Signer>>>,
}

impl VoucherPayer {
    pub(crate) fn new(cx: Arc<Context>) -> Self {
        Self { cx, sessions: PerTool::default() }
    }

    /// Whether an open channel covers one more call at `price`.
    pub(crate) fn covers(&self, tool: ToolId, price: Amount) -> Result<bool> {
        let purpose = self.cx.purpose(tool);
        self.cx
            .wallet
            .read(|state| state.active_channel(purpose).is_some_and(|it| it.covers(price)))
    }

    /// Books a voucher for the call, if a channel covers it. The budget counts what that adds to
    /// the highest ceiling, which after a failed call is nothing.
    pub(crate) fn reserve(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<ReservedVoucher<'_>>> {
        let (tool, secret) = (&call.tool.state, Secret::random()?);
        let reserved = self.cx.wallet.update(|state, entries| {
            let Some(local) = state.active_channel(self.cx.purpose(tool.id)) else {
                return Ok(None);
            };
            let Some(voucher) = local.next_voucher(tool.revision, call.price, secret.memo())?
            else {
                return Ok(None);
            };
            let raise = Amount(voucher.amount.0.saturating_sub(local.account.signed.0));
            let cost = self.cx.spend(Some(tool.id), raise, Amount::ZERO);
            self.cx.budget(state).allow(cost)?;

            let (holder, time) = (Some(self.cx.wallet.locks().holder), unix_now());
            let call = OpenCall {
                secret,
                voucher,
                price: call.price,
                request: request.id.hash,
                reads: request.reads,
                holder,
                time,
            };
            entries.extend([
                Entry::Counted(cost),
                Entry::Channel(local.key, Change::Reserved(call.into())),
            ]);
            Ok(Some((local.key, local.seed, call)))
        })?;
        Ok(reserved.map(|reserved| self.hold(reserved, PaymentOutcome::Unspent)))
    }

    /// Repeats this request with the voucher that it was last sent with, if no answer came then.
    pub(crate) async fn resume(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Answer>> {
        let (purpose, locks) = (self.cx.purpose(call.tool.state.id), self.cx.wallet.locks());
        let abandoned = |local: &LocalChannel| {
            let mut same =
                local.account.open_calls.values().filter(|open| request.id.matches(open.request));
            Some((local.key, local.seed, *same.find(|open| locks.is_free(open.holder))?))
        };
        let found = self.cx.wallet.take(
            |state| state.channels_for(purpose).find_map(abandoned),
            |(key, _, open)| {
                let (memo, holder) = (open.voucher.memo, Some(locks.holder));
                Entry::Channel(*key, Change::Holder { memo, holder })
            },
        )?;
        let Some(found) = found else { return Ok(None) };

        let mut reserved = self.hold(found, PaymentOutcome::Unknown);
        let answer = self.present(call, request, &mut reserved).await;
        if reserved.may_pay_anew { Ok(None) } else { answer.map(Some) }
    }

    pub(crate) async fn present(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        reserved: &mut ReservedVoucher<'_>,
    ) -> Result<Answer> {
        let OpenCall { secret, voucher, price, .. } = reserved.call;
        request.outdate_earlier_calls(reserved.outcome == PaymentOutcome::Unknown)?;
        // The signature is made while the disk is busy.
        let sign = async { self.sign(call, reserved) };
        let (synced, signed) = tokio::join!(biased; self.cx.wallet.sync(), sign);
        synced?;
        let resumed = reserved.outcome == PaymentOutcome::Unknown;
        let Presented { outcome, result, charge, .. } =
            request.present(&Proof::Channel { voucher: signed, secret }, reserved.outcome).await;
        reserved.outcome = outcome;
        // A gateway can lower what is counted, and never raise it.
        let lowered = charge.filter(|charge| *charge < price);

        let code = result.as_ref().err().and_then(Error::code);
        if reserved.outcome == PaymentOutcome::Unknown || code == Some(Code::ChannelsUnavailable) {
            request.forget_offer().await;
        }
        let refused =
            code.is_some_and(|code| is_about_closing(code) || resumed && is_outdated(code));
        if refused && reserved.outcome == PaymentOutcome::Unspent {
            let patience = if resumed { Duration::ZERO } else { self.cx.options.patience };
            reserved.may_pay_anew = match self.stage_after_refusal(reserved, patience).await? {
                // The next voucher replaces this one.
                (Stage::Open, _) => resumed,
                (Stage::Closed, claimed) => !claimed,
                // The call stays open, so that its repeat comes here too.
                (Stage::Closing, _) => {
                    let note = format!(
                        "The seller can still claim this call's voucher, so the call is not paid \
                         another way until the channel has closed: run `toolbooth channel close {}`",
                        voucher.channel
                    );
                    return result.map(Answer::free).map_err(|error| error.noting(&note));
                }
            };
        }
        let charged = reserved.outcome == PaymentOutcome::Charged;
        let receipt = charged.then(|| Receipt {
            channel: Some(voucher.channel),
            ..self.cx.receipt(call, lowered.unwrap_or(price), voucher.memo)
        });
        if reserved.outcome != PaymentOutcome::Unknown {
            // Not synced: if a power cut loses it, the call counts as unanswered, which is safe.
            let finished = Entry::Channel(
                reserved.key,
                Change::Finished { memo: voucher.memo, charged, lowered },
            );
            self.cx
                .wallet
                .record([finished].into_iter().chain(receipt.clone().map(Entry::Receipt)))?;
            reserved.finished = true;
        }
        Ok(Answer::with_receipt(result?, receipt))
    }

    /// Where a channel stands once any close that is under way has ended, and whether the seller
    /// has claimed for the call that it refused.
    async fn stage_after_refusal(
        &self,
        reserved: &ReservedVoucher<'_>,
        patience: Duration,
    ) -> Result<(Stage, bool)> {
        let (key, id) = (reserved.key, reserved.call.voucher.channel);
        status::await_close(&self.cx, id, patience).await?;
        let claimed = status::refresh(&self.cx, key, id)
            .await?
            .map_or(Amount::ZERO, |channel| channel.claimed);
        self.cx.wallet.read(|state| {
            let Some(local) = state.channels.get(&key) else { return Ok((Stage::Closed, false)) };
            Ok((
                local.stage,
                claimed.checked_add(reserved.call.price)? > local.account.ceiling(Amount::ZERO)?,
            ))
        })?
    }

    fn sign(&self, call: Call<'_>, reserved: &ReservedVoucher<'_>) -> SignedVoucher {
        let sessions = self.sessions.get(call.tool.state.id);
        let session = {
            let mut last = sessions.lock();
            last.take_if(|last| last.session_key().0 != reserved.key.0);
            last.get_or_insert_with(|| Signer::from_seed(&reserved.seed.0)).clone()
        };
        self.cx.registry.sign_voucher(&session, reserved.call.voucher)
    }

    fn hold(
        &self,
        (key, seed, call): (Hash, Hash, OpenCall<Voucher>),
        outcome: PaymentOutcome,
    ) -> ReservedVoucher<'_> {
        ReservedVoucher {
            wallet: &self.cx.wallet,
            key,
            seed,
            call,
            outcome,
            finished: false,
            may_pay_anew: false,
        }
    }
}

impl Drop for ReservedVoucher<'_> {
    fn drop(&mut self) {
        let change = Change::Holder { memo: self.call.voucher.memo, holder: None };
        if !self.finished
            && let Err(error) = self.wallet.record([Entry::Channel(self.key, change)])
        {
            tracing::warn!(
                "an unanswered call cannot be repeated until this process ends: {error}"
            );
        }
    }
}

/// A gateway may know nothing of a channel that has been deleted.
fn is_about_closing(code: Code) -> bool {
    matches!(code, Code::ChannelClosed | Code::PaymentUnknown)
}

fn is_outdated(code: Code) -> bool {
    matches!(code, Code::StaleRevision | Code::ChannelsUnavailable | Code::VoucherTooLow)
}
