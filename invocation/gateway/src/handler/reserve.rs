//! Checking a payment against the chain, and setting it aside in the ledger.

use std::sync::Arc;

use tokio::sync::Semaphore;
use toolbooth_client as client;
use toolbooth_protocol::{Amount, Hash, Revision, ToolState};
use toolbooth_transport::{
    Code, Problem,
    x402::{Proof, Settlement},
};

use super::signatures::Verifier;
use crate::{
    chain::read,
    claims::rule::credit::Credit,
    config::PAYMENT_LIFE_SECS,
    error::Error,
    ledger::{DebtId, Debts, DepositId, DirectPayment, OnChain, PaymentId, Reservation, Signed},
    state::GatewayState,
};

/// A reservation, and what to tell the payer if it becomes a charge.
type Reserved = Result<(Reservation, Settlement), Problem>;

pub(super) struct Reserver {
    pub(super) state: Arc<GatewayState>,
    pub(super) lookups: Semaphore,
    pub(super) signatures: Verifier,
}

impl Reserver {
    /// Sets aside a whole direct payment, or `price` on a channel or a chequebook.
    pub(super) async fn reserve(&self, tool: &ToolState, price: Amount, proof: &Proof) -> Reserved {
        let id = PaymentId::of(proof).ok_or_else(|| invalid("no payment has that number"))?;
        let (reservation, settlement) = match proof {
            Proof::Direct { block, sequence, secret } => {
                let payment =
                    Box::pin(self.payment(tool, *block, *sequence, secret.memo())).await?;
                Box::pin(self.reserve_direct(id, payment)).await
            }
            Proof::Channel { voucher, .. } => {
                self.reserve_signed(tool, price, id, Signed::Voucher(*voucher)).await
            }
            Proof::Cheque { cheque, .. } => {
                self.reserve_signed(tool, price, id, Signed::Cheque(*cheque)).await
            }
            _ => Err(invalid("this gateway does not take that kind of payment")),
        }?;
        reservation.check_room()?;
        Ok((reservation, settlement))
    }

    async fn reserve_direct(&self, id: PaymentId, payment: DirectPayment) -> Reserved {
        if self.state.chain.now().saturating_sub(payment.paid_at) > PAYMENT_LIFE_SECS {
            return Err(expired("a direct payment is good for 30 days"));
        }
        let DirectPayment { tool, payer, amount, transaction, .. } = payment;
        let settlement =
            Settlement::charged(self.state.registry.chain().genesis(), payer, amount, transaction);
        Ok((self.state.ledger.reserve_direct(id, (tool, amount), payer).await?, settlement))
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

    /// If it takes a cheque for `price` now: the limit on one chequebook, and the least bond with
    /// which a debt can wait until it is worth a claim.
    pub(super) async fn cheque_offer(
        &self,
        tool: &ToolState,
        price: Amount,
    ) -> Option<(Amount, Amount)> {
        self.check_takes_cheques(tool).ok()?;
        let (credit, unit) = (self.state.credit().await.ok()?, self.state.registry.unit());
        let (limit, bond) = (credit.limit(price).round_down(unit), credit.least_bond(price));
        // A chequebook that has paid before may be served when a new one is not, but asks for no offer.
        credit.check(&self.state.ledger.debts(), None, price).ok()?;
        (price <= limit).then_some((limit, bond.round_down(unit)))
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

    async fn reserve_signed(
        &self,
        tool: &ToolState,
        price: Amount,
        payment: PaymentId,
        signed: Signed,
    ) -> Reserved {
        let GatewayState { registry, operator, chain, ledger, .. } = &*self.state;
        let (genesis, contract) = (registry.config().genesis, registry.address());
        let (deposit, revision, message, signature) = match signed {
            Signed::Voucher(it) => {
                let message = it.voucher.message(genesis, contract);
                (DepositId::Channel(it.voucher.channel), it.voucher.revision, message, it.signature)
            }
            Signed::Cheque(it) if it.cheque.tool == tool.id => {
                let message = it.cheque.message(genesis, contract);
                (
                    DepositId::Chequebook(it.cheque.chequebook),
                    it.cheque.revision,
                    message,
                    it.signature,
                )
            }
            Signed::Cheque(_) => return Err(invalid("that cheque is for another tool")),
        };
        let check_takes = || match deposit.is_channel() {
            true => self.check_takes_vouchers(tool),
            false => self.check_takes_cheques(tool),
        };
        check_takes()?;
        self.check_up_to_date(tool, revision)?;

        let (id, ceiling) = ((deposit, tool.id), signed.ceilings().amount);
        let covers = |seen: &OnChain| !seen.is_exhausted_by(ceiling);
        let seen =
            chain.look_up(id, covers).await?.ok_or_else(|| unknown(format!("open {deposit}")))?;
        if seen.id != id {
            return Err(invalid("that channel is for another tool"));
        }
        if !self.signatures.verify(seen.session_key, message, signature).await {
            return Err(invalid(&format!(
                "the session key of {deposit} did not sign this, with this secret, for this chain and contract"
            )));
        }
        let seen = chain.known(id).filter(|newer| newer.block > seen.block).unwrap_or(seen);
        if !seen.is_usable() {
            return Err(deposit.closed());
        }
        if !covers(&seen) {
            return Err(Box::pin(self.beyond_deposit(id, ceiling)).await?);
        }

        if operator.condition.lock().failing.contains(&deposit) {
            let code = if deposit.is_channel() {
                Code::ChannelsUnavailable
            } else {
                Code::ChequesUnavailable
            };
            return Err(Problem::new(
                code,
                format!("this gateway cannot claim on {deposit}: pay another way"),
            ));
        }

        let costs =
            if deposit.is_channel() { None } else { Some(self.state.credit().await?.costs) };
        let (state, now) = (self.state.clone(), chain.now());
        let allow = move |debts: &Debts| {
            let credit = costs.map(|costs| Credit { config: &state.config, costs, now });
            credit.map_or(Ok(()), |it| it.check(debts, Some(&seen), price))
        };
        let reservation = ledger.reserve(payment, seen, (signed, price), now, allow).await?;
        // A handover that began meanwhile may have counted the calls under way without this one.
        if ledger.is_shared() {
            Box::pin(self.state.refresh_settings()).await?;
        }
        check_takes()?;
        Ok((reservation, Settlement::charged(registry.chain().genesis(), seen.payer, price, None)))
    }

    /// A top-up may be final on the payer's node already, and must not be asked for twice.
    async fn beyond_deposit(&self, id: DebtId, ceiling: Amount) -> Result<Problem, Error> {
        let (_lookup, channel) = (self.lookups.acquire().await, id.0);
        let registry = &self.state.registry;
        Ok(match read::deposit(registry, &registry.best().await?, id).await? {
            Some(seen) if !seen.is_exhausted_by(ceiling) => {
                unknown(format!("such top-up of {channel}"))
            }
            _ => {
                let detail = format!("the voucher is beyond the deposit of {channel}");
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
