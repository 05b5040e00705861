//! Paying for a call from a deposit: with a channel's voucher, or with a cheque.

use std::time::Duration;

use parking_lot::Mutex;
use toolbooth_client::Signer;
use toolbooth_protocol::{
    Address, Amount, ChannelId, Cheque, Hash, SessionKey, SignedCheque, ToolId, Voucher,
};
use toolbooth_transport::{
    Code,
    x402::{Proof, Secret},
};

use crate::{
    agent::{
        call::{Answer, Call},
        context::Context,
        deposit::status,
        gateway::{Presented, Request, reply::PaymentOutcome},
        job::start,
        per_tool::PerTool,
        receipt,
    },
    error::{Error, Result},
    wallet::{
        account::{OpenCall, Signed, sum},
        deposit::{Change, DepositId, Key, Kind, LocalDeposit, Stage},
        job::JobPayment,
        receipt::Receipt,
        state::{Entry, State},
        system::unix_now,
    },
};

/// Each tool's last session key, since deriving one costs as much as signing.
pub(crate) type SessionKeys = PerTool<Mutex<Option<Signer>>>;

/// A voucher or a cheque that the wallet has stored.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    handle: Hash,
    id: DepositId,
    payer: Address,
    session_key: SessionKey,
    key: Key,
    call: OpenCall,
}

/// One that this process holds. Dropped unfinished, it waits in the wallet for the same request.
pub(crate) struct Reserved<'a> {
    cx: &'a Context,
    stored: Stored,
    is_repeat: bool,
    finished: bool,
}

/// What came of showing one to its gateway.
pub(crate) struct Attempt {
    pub(crate) answer: Result<Answer>,
    /// Whether it adds nothing to what the seller can take, so that the call may be paid another way.
    pub(crate) may_pay_anew: bool,
}

impl Stored {
    fn of(local: &LocalDeposit, call: OpenCall) -> Option<Self> {
        let LocalDeposit { handle, payer, session_key, key, .. } = *local;
        Some(Self { handle, id: local.id()?, payer, session_key, key, call })
    }

    fn held_by(&self, holder: Option<u64>) -> Entry {
        Entry::Deposit(self.handle, Change::Holder { memo: self.call.signed.memo, holder })
    }
}

/// What this request was last sent with, if no answer came then and nobody waits for one.
pub(crate) fn unanswered(cx: &Context, state: &State, request: &Request<'_>) -> Option<Stored> {
    status::own(cx, state).find_map(|local| {
        let mut open = local.life.tools.get(&request.tool())?.open_calls.values();
        let is_same =
            |it: &&OpenCall| request.id.matches(it.request) && !state.is_in_job(it.signed.memo);
        Stored::of(local, *open.find(|it| is_same(it) && cx.wallet.locks().is_free(it.holder))?)
    })
}

impl<'a> Reserved<'a> {
    /// Books the call on the deposit of this kind, if that covers it. The budget counts what it adds
    /// to the highest ceiling, which after a failed call is nothing.
    pub(crate) fn new(
        cx: &'a Context,
        kind: Kind,
        call: Call<'_>,
        request: &Request<'_>,
        seller_limit: Amount,
    ) -> Result<Option<Self>> {
        let (tool, price, secret) = (call.tool.state.id, call.price, Secret::random()?);
        let time = call.answer_due(cx);
        let stored = cx.wallet.update(|state, entries| {
            let Some(local) = status::active(cx, state, kind) else { return Ok(None) };
            let ceilings = local.next_ceilings((tool, request.gateway), price, seller_limit);
            let Ok((amount, calls)) = ceilings else { return Ok(None) };
            let highest = local.life.tools.get(&tool).map_or(Amount::ZERO, |it| it.signed);
            let cost = cx.spend(Some(tool), amount.checked_sub(highest)?, Amount::ZERO);
            cx.budget(state).allow(cost)?;

            let (revision, memo) = (call.tool.state.revision, secret.memo());
            let call = OpenCall {
                secret,
                signed: Signed { revision, amount, calls, memo },
                price,
                request: request.id.hash,
                reads: request.reads,
                holder: Some(cx.wallet.locks().holder),
                time,
            };
            let reserved =
                Change::Reserved { tool, gateway: Some(request.gateway), call: call.into() };
            entries.extend([Entry::Counted(cost), Entry::Deposit(local.handle, reserved)]);
            Ok(Stored::of(local, call))
        })?;
        Ok(stored.map(|stored| Self { cx, stored, is_repeat: false, finished: false }))
    }

    /// Takes up what is [`unanswered`].
    pub(crate) fn resume(cx: &'a Context, request: &Request<'_>) -> Result<Option<Self>> {
        let holder = Some(cx.wallet.locks().holder);
        let stored =
            cx.wallet.take(|state| unanswered(cx, state, request), |it| it.held_by(holder))?;
        Ok(stored.map(|stored| Self { cx, stored, is_repeat: true, finished: false }))
    }

    pub(crate) async fn present(
        mut self,
        call: Call<'_>,
        request: &Request<'_>,
        keys: &SessionKeys,
    ) -> Result<Attempt> {
        use {Code::*, PaymentOutcome::*};
        let (cx, is_repeat, tool) = (self.cx, self.is_repeat, request.tool());
        let Stored { handle, id, payer, key, call: OpenCall { signed, price, .. }, .. } =
            self.stored;
        request.outdate_earlier_calls(is_repeat)?;
        let mut whole = call.receipt(cx, price, signed.memo);
        match id {
            DepositId::Channel(id) => whole.channel = Some(id),
            DepositId::Chequebook(id) => whole.chequebook = Some(id),
        }
        let paying = JobPayment { deposit: Some(handle), receipt: whole, sale: call.sale(payer) };
        start::prepare(cx, call, request, &paying)?;
        // The signature is made while the disk is busy.
        let (synced, proof) =
            tokio::join!(biased; cx.wallet.sync(), async { self.sign(tool, keys) });
        synced?;
        let Presented { outcome, mut result, charge, highest_cheque, receipt: jws, job } =
            request.present(&proof, if is_repeat { Unknown } else { Unspent }).await;
        if let Some(job) = job {
            let answer = start::accepted(cx, call, request, Some(paying), &job);
            return Ok(Attempt { answer, may_pay_anew: false });
        }
        if outcome != Unknown {
            start::discard(cx, signed.memo)?;
        }

        let code = result.as_ref().err().and_then(Error::code);
        let is_refused = code.is_some_and(|code| refuses(id, code));
        if outcome == Unknown || is_refused {
            request.forget_offer().await;
        }
        // What the seller has had before commits nothing new.
        let mut may_pay_anew =
            is_repeat && outcome == Unspent && (is_refused || code == Some(StaleRevision));
        match id {
            _ if outcome != Unspent => {}
            DepositId::Chequebook(_) if is_refused => {
                may_pay_anew |= self.learn_from_refusal(tool, highest_cheque).await?;
                let note = "The seller could still claim this call's cheque, so the call was not \
                            paid another way. Make it again, and it will be.";
                result = result.map_err(|it| if key == Key::Given { it } else { it.noting(note) });
            }
            DepositId::Channel(channel)
                if may_pay_anew || matches!(code, Some(ChannelClosed | PaymentUnknown)) =>
            {
                match self.stage_after_refusal(tool).await? {
                    // The next voucher replaces this one.
                    (Stage::Open, _) => {}
                    (Stage::Closed, is_claimed) => may_pay_anew = !is_claimed,
                    // The call stays open, so that its repeat comes here too.
                    (Stage::Closing, _) => {
                        let answer = result.map(Answer::free).map_err(|it| closing(it, channel));
                        return Ok(Attempt { answer, may_pay_anew: false });
                    }
                }
            }
            _ => {}
        }

        // A gateway can lower what is counted, and never raise it.
        let (charged, lowered) = (outcome == Charged, charge.filter(|charge| *charge < price));
        let amount = lowered.unwrap_or(price);
        let mut receipt = charged.then(|| Receipt { amount, time: unix_now(), ..paying.receipt });
        if let (Some(receipt), Ok(output)) = (&mut receipt, &result) {
            receipt::check(&cx.registry, (receipt, paying.sale), jws, call.arguments, output).await;
        }
        if outcome != Unknown {
            // Not synced: if a power cut loses it, the call counts as unanswered, which is safe.
            let finished = Change::Finished { memo: signed.memo, charged, lowered };
            let finished = [Entry::Deposit(handle, finished)].into_iter();
            cx.wallet.record(finished.chain(receipt.clone().map(Entry::Receipt)))?;
            self.finished = true;
            receipt.iter().for_each(|it| cx.wallet.file_receipt(it));
        }
        Ok(Attempt { answer: result.map(|it| Answer::with_receipt(it, receipt)), may_pay_anew })
    }

    fn sign(&self, tool: ToolId, keys: &SessionKeys) -> Proof {
        let Stored { id, session_key, key, call: OpenCall { secret, signed, .. }, .. } =
            self.stored;
        let session = match key {
            Key::Seed(seed) => {
                let last = keys.get(tool);
                let mut last = last.lock();
                last.take_if(|last| last.session_key() != session_key);
                last.get_or_insert_with(|| Signer::from_seed(&seed.0)).clone()
            }
            Key::Given | Key::Elsewhere => self.cx.signer.clone(),
        };
        let (registry, Signed { revision, amount, calls, memo }) = (&self.cx.registry, signed);
        match id {
            DepositId::Channel(channel) => {
                let voucher = Voucher { channel, revision, amount, calls, memo };
                Proof::Channel { voucher: registry.sign_voucher(&session, voucher), secret }
            }
            DepositId::Chequebook(chequebook) => {
                let cheque = Cheque { chequebook, tool, revision, amount, calls, memo };
                Proof::Cheque { cheque: registry.sign_cheque(&session, cheque), secret }
            }
        }
    }

    /// Where a channel stands once any close that is under way has ended, and whether the seller
    /// has claimed for the call that it refused.
    async fn stage_after_refusal(&self, tool: ToolId) -> Result<(Stage, bool)> {
        let Stored { handle, id, call, .. } = self.stored;
        let patience = if self.is_repeat { Duration::ZERO } else { self.cx.options.patience };
        status::await_close(self.cx, handle, id, patience).await?;
        let found = self.cx.wallet.read(|state| {
            let life = &state.deposits.get(&handle)?.life;
            let account = life.tools.get(&tool)?;
            Some((life.stage, sum([account.claimed, call.price]) > account.committed()))
        })?;
        Ok(found.unwrap_or((Stage::Closed, false)))
    }

    /// Stops the tool's cheques for a while, or all of them for good. Returns whether `theirs`, the
    /// gateway's highest cheque, proves that this wallet has forgotten what it signed.
    async fn learn_from_refusal(&self, tool: ToolId, theirs: Option<SignedCheque>) -> Result<bool> {
        let (cx, Stored { handle, id, session_key, .. }) = (self.cx, self.stored);
        let theirs = theirs.filter(|it| {
            (DepositId::Chequebook(it.cheque.chequebook), it.cheque.tool) == (id, tool)
                && cx.registry.verify_cheque(session_key, it)
        });
        let is_behind = cx.wallet.update(|state, entries| {
            let own = state.deposits.get(&handle).and_then(|local| local.life.tools.get(&tool));
            let is_behind = own.zip(theirs).is_some_and(|(own, it)| it.cheque.amount > own.signed);
            let change =
                if is_behind { Change::Behind } else { Change::Refused { tool, time: unix_now() } };
            entries.push(Entry::Deposit(handle, change));
            Ok(is_behind)
        })?;
        cx.wallet.sync().await?;
        status::refresh(cx, handle).await.map(|()| is_behind)
    }
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        if !self.finished
            && let Err(error) = self.cx.wallet.record([self.stored.held_by(None)])
        {
            tracing::warn!(
                "an unanswered call cannot be repeated until this process ends: {error}"
            );
        }
    }
}

/// Whether `code` refuses the deposit, and not the call. A gateway may know nothing of one that has
/// been deleted.
fn refuses(id: DepositId, code: Code) -> bool {
    use Code::*;
    let own: &[Code] = match id {
        DepositId::Channel(_) => &[ChannelClosed, ChannelsUnavailable],
        DepositId::Chequebook(_) => &[ChequebookClosed, ChequesUnavailable, ChequeLimit],
    };
    own.contains(&code) || matches!(code, VoucherTooLow | PaymentUnknown)
}

fn closing(error: Error, channel: ChannelId) -> Error {
    error.noting(&format!(
        "The seller can still claim this call's voucher, so the call is not paid another way until \
         the channel has closed: run `toolbooth channel close {channel}`"
    ))
}
