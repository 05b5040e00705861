//! Paying for a call through an open channel.

use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, ChannelId, Hash, SignedVoucher, ToolId};
use toolbooth_transport::{
    Code,
    x402::{Proof, Secret},
};

use super::{
    Agent, Answer, Call,
    gateway::{Fate, Request},
};
use crate::{
    error::Result,
    policy::Cost,
    wallet::{Book, Change, Entry, OpenCall, Receipt, Wallet, unix_now},
};

/// A call that is in a channel's book. Dropped unfinished, it waits there for the same request.
pub(super) struct Reserved<'a> {
    wallet: &'a Wallet,
    key: Hash,
    seed: Hash,
    call: OpenCall,
    fate: Fate,
    finished: bool,
}

impl Agent {
    pub(super) fn has_channel(&self, tool: ToolId) -> Result<bool> {
        self.wallet().read(|state| state.open_book(self.purpose(tool)).is_some())
    }

    /// Books a voucher for the call, if a channel covers it. The budget counts what that adds to
    /// the highest ceiling, which after a failed call is nothing.
    pub(super) fn reserve(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Reserved<'_>>> {
        let (tool, secret) = (&call.tool.state, Secret::random()?);
        let reserved = self.wallet().update(|state, entries| {
            let Some(book) = state.open_book(self.purpose(tool.id)) else { return Ok(None) };
            let Some(voucher) = book.next_voucher(tool.revision, tool.price, secret.memo())? else {
                return Ok(None);
            };
            let raise = Amount(voucher.amount.0.saturating_sub(book.signed.0));
            let cost = Cost { tool: tool.id, price: raise, fee: Amount::ZERO };
            self.budget(state).allow(cost)?;

            let (holder, time) = (Some(self.wallet().locks().holder), unix_now());
            let call =
                OpenCall { secret, voucher, price: tool.price, request: request.id, holder, time };
            entries.extend([
                Entry::Counted(cost),
                Entry::Channel(book.key, Change::Reserved(call.into())),
            ]);
            Ok(Some((book.key, book.seed, call)))
        })?;
        Ok(reserved.map(|reserved| self.hold(reserved, Fate::Unspent)))
    }

    /// Repeats this request with the voucher that it was last sent with, if no answer came then.
    pub(super) async fn resume(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
    ) -> Result<Option<Answer>> {
        let (purpose, locks) = (self.purpose(call.slot.id), self.wallet().locks());
        let abandoned = |book: &Book| {
            let mut same = book.open_calls.values().filter(|open| open.request == request.id);
            let open =
                same.find(|open| open.holder.is_none_or(|holder| !locks.is_alive(holder)))?;
            Some((book.key, book.seed, *open))
        };
        let found = self.wallet().update(|state, entries| {
            let found = state.books_for(purpose).find_map(abandoned);
            entries.extend(found.map(|(key, _, open)| {
                Entry::Channel(
                    key,
                    Change::Holder { memo: open.voucher.memo, holder: Some(locks.holder) },
                )
            }));
            Ok(found)
        })?;
        let Some(found) = found else { return Ok(None) };

        let mut reserved = self.hold(found, Fate::Unknown);
        match self.present_voucher(call, request, &mut reserved).await {
            // It bought nothing, and no longer can.
            Err(error)
                if reserved.fate == Fate::Unspent && error.code().is_some_and(is_outdated) =>
            {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    pub(super) async fn present_voucher(
        &self,
        call: Call<'_>,
        request: &Request<'_>,
        reserved: &mut Reserved<'_>,
    ) -> Result<Answer> {
        let OpenCall { secret, voucher, price, .. } = reserved.call;
        // The signature is made while the disk is busy.
        let sign = async { self.sign(call, reserved) };
        let (synced, signed) = tokio::join!(biased; self.wallet().sync(), sign);
        synced?;
        let result;
        (reserved.fate, result) =
            request.present(&Proof::Channel { voucher: signed, secret }, reserved.fate).await;

        let no_channels =
            result.as_ref().is_err_and(|error| error.code() == Some(Code::ChannelsUnavailable));
        if reserved.fate == Fate::Unknown || no_channels {
            *call.slot.vetted.lock().await = None;
        }
        let charged = reserved.fate == Fate::Charged;
        let receipt = charged.then(|| Receipt {
            tool_id: call.slot.id,
            function: call.function.into(),
            amount: price,
            fee: Amount::ZERO,
            memo: voucher.memo,
            time: unix_now(),
            channel: Some(voucher.channel),
            transaction: None,
        });
        if reserved.fate != Fate::Unknown {
            // Not synced: if a power cut loses it, the call counts as unanswered, which is safe.
            let finished =
                Entry::Channel(reserved.key, Change::Finished { memo: voucher.memo, charged });
            self.wallet()
                .record([finished].into_iter().chain(receipt.clone().map(Entry::Receipt)))?;
            reserved.finished = true;
        }
        Ok(Answer { output: result?, receipt })
    }

    fn sign(&self, call: Call<'_>, reserved: &Reserved<'_>) -> SignedVoucher {
        let session = {
            let mut last = call.slot.session.lock();
            last.take_if(|last| last.session_key().0 != reserved.key.0);
            last.get_or_insert_with(|| Signer::from_seed(&reserved.seed.0)).clone()
        };
        self.registry().sign_voucher(&session, reserved.call.voucher)
    }

    fn hold(&self, (key, seed, call): (Hash, Hash, OpenCall), fate: Fate) -> Reserved<'_> {
        Reserved { wallet: self.wallet(), key, seed, call, fate, finished: false }
    }
}

impl Reserved<'_> {
    pub(super) fn channel(&self) -> ChannelId {
        self.call.voucher.channel
    }
}

impl Drop for Reserved<'_> {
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

fn is_outdated(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        StaleRevision | ChannelClosed | ChannelsUnavailable | VoucherTooLow | PaymentUnknown
    )
}
