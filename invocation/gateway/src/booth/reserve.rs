//! Checking a payment against the chain, and setting it aside in the ledger.

use toolbooth_client as client;
use toolbooth_protocol::{ChannelStatus, Event, Hash, SignedVoucher, ToolState};
use toolbooth_transport::{
    Code, Problem,
    x402::{Proof, Settlement},
};

use super::Booth;
use crate::{
    Error,
    config::PAYMENT_LIFE_SECS,
    ledger::{self, Direct, Reservation, Ticket},
};

/// A reservation, and what to tell the payer if it becomes a charge.
type Reserved = Result<(Reservation, Settlement), Problem>;

impl Booth {
    pub(super) async fn reserve(
        &self,
        tool: &ToolState,
        proof: &Proof,
        purchase: (Ticket, Hash),
    ) -> Reserved {
        match proof {
            Proof::Direct { block, sequence, secret } => {
                let payment = self.payment(tool, *block, *sequence, secret.memo()).await?;
                self.reserve_direct(payment, purchase).await
            }
            Proof::Channel { voucher, .. } => self.reserve_voucher(tool, *voucher, purchase).await,
            _ => Err(invalid("this gateway does not take that kind of payment")),
        }
    }

    async fn reserve_direct(&self, payment: Direct, (ticket, request): (Ticket, Hash)) -> Reserved {
        if self.chain.now().saturating_sub(payment.paid_at) > PAYMENT_LIFE_SECS {
            return Err(expired("a direct payment is good for 30 days"));
        }
        let reservation = self.ledger.run(move |book| Box::pin(book.reserve(ticket, request)));
        let Direct { payer, amount, transaction, .. } = payment;
        Ok((reservation.await??, Settlement::charged(self.genesis(), payer, amount, transaction)))
    }

    /// The payment in the event `sequence`, if it is for `tool` and has this `memo`.
    async fn payment(
        &self,
        tool: &ToolState,
        block: u32,
        sequence: u64,
        memo: Hash,
    ) -> Result<Direct, Problem> {
        let kept = self.ledger.run(move |book| Box::pin(book.payment(sequence))).await?;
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
        if kept.is_none()
            && !self.ledger.run(move |book| Box::pin(book.keep_payment(sequence, payment))).await?
        {
            return Err(expired("the payment is older than this gateway's ledger for the tool"));
        }
        Ok(payment)
    }

    async fn find_payment(&self, block: u32, sequence: u64) -> Result<Direct, Problem> {
        let _lookup = self.lookups.acquire().await;
        let logged = match self.registry.payment(block, sequence).await {
            Err(client::Error::StatePruned(_)) => {
                return Err(expired("the gateway's node no longer has that block"));
            }
            found => found.map_err(Error::from)?,
        };
        match logged.map(|logged| (logged.entry.event, logged.entry.timestamp, logged.transaction))
        {
            Some((Event::Paid(paid), paid_at, transaction)) => Ok(Direct {
                tool: paid.tool,
                payer: paid.payer,
                amount: paid.amount,
                memo: paid.memo,
                paid_at,
                transaction,
            }),
            _ => Err(unknown(format!("payment {sequence} in block {block}"))),
        }
    }

    async fn reserve_voucher(
        &self,
        tool: &ToolState,
        signed: SignedVoucher,
        purchase: (Ticket, Hash),
    ) -> Reserved {
        let voucher = signed.voucher;
        if !self.can_claim(tool) {
            let detail = "this gateway cannot claim for the tool: pay directly";
            return Err(Problem::new(Code::ChannelsUnavailable, detail));
        }
        if self.chain.age() > self.config.max_chain_age {
            let detail = "the gateway's view of the chain is too old for it to take vouchers";
            return Err(Problem::new(Code::ChainUnavailable, detail));
        }
        if voucher.revision != tool.revision {
            let detail = format!("the tool is now at revision {}", tool.revision);
            return Err(Problem::new(Code::StaleRevision, detail));
        }

        let sighting =
            self.chain.look_up(voucher.channel, |it| voucher.amount <= it.deposit).await?;
        let sighting =
            sighting.ok_or_else(|| unknown(format!("open channel {}", voucher.channel)))?;
        let channel = &sighting.0;
        if channel.tool != tool.id {
            return Err(invalid("that channel is for another tool"));
        }
        if !self.registry.verify_voucher(channel.session_key, &signed) {
            return Err(invalid(
                "the channel's session key did not sign this voucher, with this secret, for this chain and contract",
            ));
        }
        if channel.status != ChannelStatus::Open {
            return Err(ledger::closed(channel.id));
        }
        if voucher.amount > channel.deposit {
            let detail = format!("the voucher is beyond the deposit of channel {}", channel.id);
            return Err(Problem::new(Code::DepositExhausted, detail));
        }

        let (price, payer) = (tool.price, channel.payer);
        let reservation = self
            .ledger
            .run(move |book| Box::pin(book.reserve_on(sighting, signed, price, purchase)));
        Ok((reservation.await??, Settlement::charged(self.genesis(), payer, price, None)))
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
