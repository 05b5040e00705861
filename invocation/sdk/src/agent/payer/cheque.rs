//! Paying for a call from a chequebook.

use std::sync::Arc;

use parking_lot::Mutex;
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, Cheque, Hash, SessionKey, SignedCheque};
use toolbooth_transport::{
    Code,
    x402::{Proof, Secret},
};

use crate::{
    agent::{
        call::{Answer, Call},
        chequebook::status,
        context::Context,
        gateway::{Presented, Request, reply::PaymentOutcome},
    },
    error::{Error, Result},
    wallet::{
        Wallet,
        account::OpenCall,
        chequebook::{ChequebookChange as Change, Key, LocalChequebook, Shortfall},
        receipt::Receipt,
        state::Entry,
        system::unix_now,
    },
};

/// Seconds for which a tool is paid another way once its gateway has refused a cheque.
const REST_SECS: u64 = 10 * 60;

/// A cheque that the wallet has stored. Dropped unfinished, it waits there for the same request.
pub(crate) struct ReservedCheque<'a> {
    wallet: &'a Wallet,
    stored: Stored,
    outcome: PaymentOutcome,
    finished: bool,
    /// Whether it adds nothing to what the seller can take, so that the call may be paid another way.
    pub(crate) may_pay_anew: bool,
}

#[derive(Clone, Copy)]
struct Stored {
    handle: Hash,
    session_key: SessionKey,
    key: Key,
    call: OpenCall<Cheque>,
}

/// Why no cheque was reserved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NoCheque {
    NoChequebook,
    /// The gateway has lately refused one.
    Refused,
    Short(Shortfall),
}

pub(crate) struct ChequePayer {
    cx: Arc<Context>,
    /// The last session key used, since deriving one costs as much as signing.
    session: Mutex<Option<Signer>>,
}

impl Stored {
    fn of(local: &LocalChequebook, call: OpenCall<Cheque>) -> Self {
        Self { handle: local.handle, session_key: local.session_key, key: local.key, call }
    }
}

impl ChequePayer {
    pub(crate) fn new(cx: Arc<Context>) -> Self {
        Self { cx, session: Mutex::default() }
    }

    /// Books a cheque for the call, if that stays within the balance and within the limit of a
    /// seller who allows `seller_limit`. The budget counts what it adds to the highest ceiling.
    pub(crate) fn reserve(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        seller_limit: Amount,
    ) -> Result<std::result::Result<ReservedCheque<'_>, NoCheque>> {
        let (tool, secret, time) = (&call.tool.state, Secret::random()?, unix_now());
        let stored = self.cx.wallet.update(|state, entries| {
            let Some((local, chequebook)) =
                status::active(&self.cx, state).and_then(|it| Some((it, it.id()?)))
            else {
                return Ok(Err(NoCheque::NoChequebook));
            };
            let own = local.tools.get(&tool.id);
            let is_resting =
                own.and_then(|it| it.refused_at).is_some_and(|at| time.abs_diff(at) < REST_SECS);
            if is_resting && local.key != Key::Given {
                return Ok(Err(NoCheque::Refused));
            }
            let (amount, calls) =
                match local.next_ceilings((tool.id, request.gateway), call.price, seller_limit)? {
                    Ok(ceilings) => ceilings,
                    Err(shortfall) => return Ok(Err(NoCheque::Short(shortfall))),
                };
            let raise = amount.checked_sub(own.map_or(Amount::ZERO, |it| it.account.signed))?;
            let cost = self.cx.spend(Some(tool.id), raise, Amount::ZERO);
            self.cx.budget(state).allow(cost)?;

            let (revision, memo, holder) =
                (tool.revision, secret.memo(), Some(self.cx.wallet.locks().holder));
            let voucher = Cheque { chequebook, tool: tool.id, revision, amount, calls, memo };
            let call = OpenCall {
                secret,
                voucher,
                price: call.price,
                request: request.id.hash,
                reads: request.reads,
                holder,
                time,
            };
            let reserved = Change::Reserved { gateway: request.gateway, call: call.into() };
            entries.extend([Entry::Counted(cost), Entry::Chequebook(local.handle, reserved)]);
            Ok(Ok(Stored::of(local, call)))
        })?;
        Ok(stored.map(|stored| self.hold(stored, PaymentOutcome::Unspent)))
    }

    /// Repeats this request with the cheque that it was last sent with, if no answer came then.
    pub(crate) async fn resume(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Answer>> {
        let (tool, locks) = (call.tool.state.id, self.cx.wallet.locks());
        let abandoned = |local: &LocalChequebook| {
            let mut open = local.tools.get(&tool)?.account.open_calls.values();
            let found =
                open.find(|it| request.id.matches(it.request) && locks.is_free(it.holder))?;
            Some(Stored::of(local, *found))
        };
        let found = self.cx.wallet.take(
            |state| status::own(&self.cx, state).find_map(abandoned),
            |stored| {
                let (memo, holder) = (stored.call.voucher.memo, Some(locks.holder));
                Entry::Chequebook(stored.handle, Change::Holder { tool, memo, holder })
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
        reserved: &mut ReservedCheque<'_>,
    ) -> Result<Answer> {
        let (Stored { handle, call: open, .. }, wallet) = (reserved.stored, &self.cx.wallet);
        let Cheque { chequebook, tool, memo, .. } = open.voucher;
        request.outdate_earlier_calls(reserved.outcome == PaymentOutcome::Unknown)?;
        // The signature is made while the disk is busy.
        let (synced, cheque) =
            tokio::join!(biased; wallet.sync(), async { self.sign(&reserved.stored) });
        synced?;
        let resumed = reserved.outcome == PaymentOutcome::Unknown;
        let Presented { outcome, mut result, charge, highest_cheque } =
            request.present(&Proof::Cheque { cheque, secret: open.secret }, reserved.outcome).await;
        reserved.outcome = outcome;

        let code = result.as_ref().err().and_then(Error::code);
        if outcome == PaymentOutcome::Unknown || code.is_some_and(is_about_cheques) {
            request.forget_offer().await;
        }
        if outcome == PaymentOutcome::Unspent && code.is_some_and(is_about_cheques) {
            // A cheque that the seller has had before commits nothing new.
            reserved.may_pay_anew =
                self.learn_from_refusal(&reserved.stored, highest_cheque).await? || resumed;
            let note = "The seller could still claim this call's cheque, so the call was not paid \
                        another way. Make it again, and it will be.";
            if reserved.stored.key != Key::Given {
                result = result.map_err(|error| error.noting(note));
            }
        }
        reserved.may_pay_anew |=
            resumed && outcome == PaymentOutcome::Unspent && code == Some(Code::StaleRevision);

        // A gateway can lower what is counted, and never raise it.
        let (charged, lowered) =
            (outcome == PaymentOutcome::Charged, charge.filter(|it| *it < open.price));
        let receipt = charged.then(|| Receipt {
            chequebook: Some(chequebook),
            ..self.cx.receipt(call, lowered.unwrap_or(open.price), memo)
        });
        if outcome != PaymentOutcome::Unknown {
            // Not synced: if a power cut loses it, the call counts as unanswered, which is safe.
            let finished =
                Entry::Chequebook(handle, Change::Finished { tool, memo, charged, lowered });
            wallet.record([finished].into_iter().chain(receipt.clone().map(Entry::Receipt)))?;
            reserved.finished = true;
        }
        Ok(Answer::with_receipt(result?, receipt))
    }

    /// Stops the tool's cheques for a while, or all of them for good. Returns whether `theirs`, the
    /// gateway's highest cheque, proves that this wallet has forgotten what it signed.
    async fn learn_from_refusal(
        &self,
        stored: &Stored,
        theirs: Option<SignedCheque>,
    ) -> Result<bool> {
        let Cheque { chequebook, tool, .. } = stored.call.voucher;
        let theirs = theirs.filter(|it| {
            (it.cheque.chequebook, it.cheque.tool) == (chequebook, tool)
                && self.cx.registry.verify_cheque(stored.session_key, it)
        });
        let is_behind = self.cx.wallet.update(|state, entries| {
            let own =
                state.chequebooks.get(&stored.handle).and_then(|local| local.tools.get(&tool));
            let is_behind =
                own.zip(theirs).is_some_and(|(own, it)| it.cheque.amount > own.account.signed);
            let change =
                if is_behind { Change::Behind } else { Change::Refused { tool, time: unix_now() } };
            entries.push(Entry::Chequebook(stored.handle, change));
            Ok(is_behind)
        })?;
        self.cx.wallet.sync().await?;
        status::refresh(&self.cx, stored.handle).await?;
        Ok(is_behind)
    }

    fn sign(&self, stored: &Stored) -> SignedCheque {
        let session = match stored.key {
            Key::Seed(seed) => {
                let mut last = self.session.lock();
                last.take_if(|last| last.session_key() != stored.session_key);
                last.get_or_insert_with(|| Signer::from_seed(&seed.0)).clone()
            }
            Key::Given | Key::Elsewhere => self.cx.signer.clone(),
        };
        self.cx.registry.sign_cheque(&session, stored.call.voucher)
    }

    fn hold(&self, stored: Stored, outcome: PaymentOutcome) -> ReservedCheque<'_> {
        ReservedCheque {
            wallet: &self.cx.wallet,
            stored,
            outcome,
            finished: false,
            may_pay_anew: false,
        }
    }
}

impl Drop for ReservedCheque<'_> {
    fn drop(&mut self) {
        let Cheque { tool, memo, .. } = self.stored.call.voucher;
        let release =
            Entry::Chequebook(self.stored.handle, Change::Holder { tool, memo, holder: None });
        if !self.finished
            && let Err(error) = self.wallet.record([release])
        {
            tracing::warn!(
                "an unanswered call cannot be repeated until this process ends: {error}"
            );
        }
    }
}

/// Whether the refusal is of the cheque, and not of the call. A gateway knows nothing of a
/// chequebook that has been reclaimed.
fn is_about_cheques(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        ChequebookClosed | ChequeLimit | ChequesUnavailable | VoucherTooLow | PaymentUnknown
    )
}
