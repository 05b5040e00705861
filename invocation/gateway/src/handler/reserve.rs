//! Checking a payment against the chain, and setting it aside in the ledger.

use std::sync::Arc;

use tokio::sync::Semaphore;
use toolbooth_client as client;
use toolbooth_protocol::{
    Amount, ChannelStatus, Hash, Revision, SignedCheque, SignedVoucher, ToolState, Voucher,
};
use toolbooth_transport::{
    Code, Problem,
    x402::{Proof, Settlement},
};

use super::signatures::Verifier;
use crate::{
    config::PAYMENT_LIFE_SECS,
    error::Error,
    ledger::{self, DirectPayment, Reservation},
    state::GatewayState,
};

/// A reservation, and what to tell the payer if it becomes a charge.
type Reserved<'a> = Result<(Reservation<'a>, Settlement), Problem>;

pub(super) struct Reserver {
    pub(super) state: Arc<GatewayState>,
    pub(super) lookups: Semaphore,
    pub(super) signatures: Verifier,
}

impl Reserver {
    /// Sets aside a whole direct payment, or `price` on a channel or a chequebook.
    pub(super) async fn reserve(
        &self,
        tool: &ToolState,
        price: Amount,
        proof: &Proof,
    ) -> Reserved<'_> {
        let (reservation, settlement) = match proof {
            Proof::Direct { block, sequence, secret } => {
                self.reserve_direct(self.payment(tool, *block, *sequence, secret.memo()).await?)
            }
            Proof::Channel { voucher, .. } => self.reserve_voucher(tool, price, voucher).await,
            Proof::Cheque { cheque, .. } => self.reserve_cheque(tool, price, cheque).await,
            _ => Err(invalid("this gateway does not take that kind of payment")),
        }?;
        reservation.check_room()?;
        Ok((reservation, settlement))
    }

    fn reserve_direct(&self, payment: DirectPayment) -> Reserved<'_> {
        if self.state.chain.now().saturating_sub(payment.paid_at) > PAYMENT_LIFE_SECS {
            return Err(expired("a direct payment is good for 30 days"));
        }
        let DirectPayment { tool, payer, amount, transaction, .. } = payment;
        let settlement =
            Settlement::charged(self.state.registry.chain().genesis(), payer, amount, transaction);
        Ok((self.state.ledger.reserve_direct(tool, amount, payer), settlement))
    }

    /// The payment in the event `sequence`, if it is for `tool` and has this `memo`.
    async fn payment(
        &self,
        tool: &ToolState,
        block: u32,
        sequence: u64,
        memo: Hash,
    ) -> Result<DirectPayment, Problem> {
        let kept = self.state.ledger.payment(sequence).await?;
        let is_kept = kept.is_some();
        let payment = match kept {
            Some(payment) => payment,
            None => self.find_payment(block, sequence).await?,
        };
        if payment.tool != tool.id {
            return Err(invalid("that payment is for another tool"));
        }
        if payment.memo != memo {
            return Err(invalid("that payment's memo is not the hash of this secret"));
        }
        let served = self.state.catalogue.loaded(tool.id);
        if served.is_none_or(|served| payment.was_made_elsewhere(&served.tool)) {
            return Err(expired("the payment was made while another gateway sold the tool"));
        }
        if !is_kept && !self.state.ledger.keep_payment(sequence, &payment).await? {
            return Err(expired("the payment is older than this gateway's ledger for the tool"));
        }
        Ok(payment)
    }

    async fn find_payment(&self, block: u32, sequence: u64) -> Result<DirectPayment, Problem> {
        let _lookup = self.lookups.acquire().await;
        let GatewayState { registry, operator, .. } = &*self.state;
        let read = async {
            match registry.payment(block, sequence).await? {
                Some(logged) => {
                    DirectPayment::read(registry, &logged, operator.signer.address()).await
                }
                None => Ok(None),
            }
        };
        match read.await {
            Ok(found) => {
                found.ok_or_else(|| unknown(format!("payment {sequence} in block {block}")))
            }
            Err(client::Error::StatePruned(_)) => {
                Err(expired("the gateway's node pruned that block before the gateway had read it"))
            }
            Err(error) => Err(Error::from(error).into()),
        }
    }

    /// Refuses, with the reason, if the gateway takes no vouchers for the tool now.
    pub(super) fn check_takes_vouchers(&self, tool: &ToolState) -> Result<(), Problem> {
        let GatewayState { settings, operator, chain, .. } = &*self.state;
        let reason = match settings.read()?.is_changing_hands(tool, chain.block()) {
            true => "the tool is getting a new owner, operator or gateway",
            false if operator.can_claim(tool) => return Ok(()),
            false => "this gateway cannot claim for the tool",
        };
        Err(Problem::new(Code::ChannelsUnavailable, format!("{reason}: pay directly")))
    }

    /// The seller's limit on one chequebook, if it takes a cheque for `price` now.
    pub(super) fn cheque_limit(&self, tool: &ToolState, price: Amount) -> Option<Amount> {
        let GatewayState { config, ledger, .. } = &*self.state;
        let takes =
            self.check_takes_cheques(tool).is_ok() && ledger.has_room_for_cheque(price, config);
        (takes && price <= config.cheque_limit).then_some(config.cheque_limit)
    }

    /// If it takes a cheque for `price` now: the limit on one chequebook, and the least bond with
    /// which a debt can wait until it is worth a claim.
    #[allow(dead_code)]
    pub(super) async fn cheque_offer(
        &self,
        tool: &ToolState,
        price: Amount,
    ) -> Option<(Amount, Amount)> {
        let GatewayState { registry, operator, .. } = &*self.state;
        let (limit, known) = (self.cheque_limit(tool, price)?, operator.condition.lock().funds);
        let fee = match known {
            Some(funds) => funds.base_fee,
            None => crate::operator::base_fee(registry, &operator.signer).await.ok()?,
        };
        let debt = fee.0.saturating_mul(36).saturating_add(price.0).min(limit.0);
        Some((limit, Amount(debt.saturating_mul(2)).round_down(registry.unit())))
    }

    fn check_takes_cheques(&self, tool: &ToolState) -> Result<(), Problem> {
        let detail = match self.check_takes_vouchers(tool) {
            Err(problem) if problem.code != Code::ChannelsUnavailable => return Err(problem),
            Err(problem) => problem.detail,
            Ok(()) if self.state.config.cheques && self.state.registry.has_chequebooks() => {
                return Ok(());
            }
            Ok(()) => "this gateway takes no cheques: open a channel, or pay directly".into(),
        };
        Err(Problem::new(Code::ChequesUnavailable, detail))
    }

    /// Checks that a close request would have been seen in time, and that the payer saw this `revision`.
    fn check_up_to_date(&self, tool: &ToolState, revision: Revision) -> Result<(), Problem> {
        if self.state.chain.age() > self.state.config.max_chain_age {
            let detail =
                "the gateway's view of the chain is too old for it to take vouchers or cheques";
            return Err(Problem::new(Code::ChainUnavailable, detail));
        }
        if revision != tool.revision {
            let detail = format!("the tool is now at revision {}", tool.revision);
            return Err(Problem::new(Code::StaleRevision, detail));
        }
        Ok(())
    }

    async fn reserve_cheque(
        &self,
        tool: &ToolState,
        price: Amount,
        signed: &SignedCheque,
    ) -> Reserved<'_> {
        let GatewayState { registry, config, chain, ledger, .. } = &*self.state;
        let (id, view) = (signed.cheque.chequebook, &chain.chequebooks);
        self.check_takes_cheques(tool)?;
        self.check_up_to_date(tool, signed.cheque.revision)?;
        if signed.cheque.tool != tool.id {
            return Err(invalid("that cheque is for another tool"));
        }
        let not_open = || unknown(format!("open chequebook {id}"));
        let key = view.get(id).ok_or_else(not_open)?.session_key;
        let message = signed.cheque.message(registry.config().genesis, registry.address());
        if !self.signatures.verify(key, message, signed.signature).await {
            return Err(invalid(
                "the chequebook's session key did not sign this cheque, with this secret, for this chain and contract",
            ));
        }
        if view.account((id, tool.id)).is_none() {
            let _lookup = self.lookups.acquire().await;
            view.read(registry, &[(id, tool.id)]).await?;
        }
        let account = view.account((id, tool.id)).ok_or_else(not_open)?;
        if !account.chequebook.is_usable() {
            let detail = format!("chequebook {id} is closing, or has bounced: open another");
            return Err(Problem::new(Code::ChequebookClosed, detail));
        }

        let reservation = ledger.reserve_cheque(&account, signed, price, config, chain.now())?;
        // A handover that began meanwhile may have counted the calls under way without this one.
        self.check_takes_cheques(tool)?;
        let payer = account.chequebook.payer;
        Ok((reservation, Settlement::charged(registry.chain().genesis(), payer, price, None)))
    }

    async fn reserve_voucher(
        &self,
        tool: &ToolState,
        price: Amount,
        signed: &SignedVoucher,
    ) -> Reserved<'_> {
        let GatewayState { registry, chain, ledger, .. } = &*self.state;
        let voucher = signed.voucher;
        self.check_takes_vouchers(tool)?;
        self.check_up_to_date(tool, voucher.revision)?;

        let seen = chain.look_up(voucher.channel, |it| voucher.amount <= it.deposit).await?;
        let seen = seen.ok_or_else(|| unknown(format!("open channel {}", voucher.channel)))?;
        let channel = &seen.0;
        if channel.tool != tool.id {
            return Err(invalid("that channel is for another tool"));
        }
        let message = voucher.message(registry.config().genesis, registry.address());
        if !self.signatures.verify(channel.session_key, message, signed.signature).await {
            return Err(invalid(
                "the channel's session key did not sign this voucher, with this secret, for this chain and contract",
            ));
        }
        if channel.status != ChannelStatus::Open {
            return Err(ledger::closed(channel.id));
        }
        if voucher.amount > channel.deposit {
            return Err(self.beyond_deposit(&voucher).await?);
        }

        let reservation = ledger.reserve_voucher(&seen, signed, price, chain.now())?;
        // A handover that began meanwhile may have counted the calls under way without this one.
        self.check_takes_vouchers(tool)?;
        Ok((
            reservation,
            Settlement::charged(registry.chain().genesis(), channel.payer, price, None),
        ))
    }

    /// A top-up may be final on the payer's node already, and must not be asked for twice.
    async fn beyond_deposit(&self, voucher: &Voucher) -> Result<Problem, Error> {
        let (_lookup, id) = (self.lookups.acquire().await, voucher.channel);
        Ok(match self.state.registry.best().await?.channel(id).await? {
            Some(channel) if voucher.amount <= channel.deposit => {
                unknown(format!("such top-up of channel {id}"))
            }
            _ => {
                let detail = format!("the voucher is beyond the deposit of channel {id}");
                Problem::new(Code::DepositExhausted, detail)
            }
        })
    }
}

fn invalid(detail: &str) -> Problem {
    Problem::new(Code::InvalidPayment, detail)
}

fn expired(detail: &str) -> Problem {
    Problem::new(Code::PaymentExpired, detail)
}

fn unknown(what: String) -> Problem {
    Problem::new(Code::PaymentUnknown, format!("the gateway's node has finalized no {what}"))
}
