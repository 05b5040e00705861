//! Checking a payment against the chain, and setting it aside in the ledger.

use toolbooth_client as client;
use toolbooth_protocol::{ChannelStatus, Event, Hash, SignedVoucher, ToolState, Voucher};
use toolbooth_transport::{
    Code, Problem,
    x402::{Proof, Settlement},
};

use super::Booth;
use crate::{
    config::PAYMENT_LIFE_SECS,
    error::Error,
    ledger::{self, DirectPayment, Reservation},
};

/// A reservation, and what to tell the payer if it becomes a charge.
type Reserved<'a> = Result<(Reservation<'a>, Settlement), Problem>;

impl Booth {
    pub(super) async fn reserve(&self, tool: &ToolState, proof: &Proof) -> Reserved<'_> {
        match proof {
            Proof::Direct { block, sequence, secret } => {
                self.reserve_direct(self.payment(tool, *block, *sequence, secret.memo()).await?)
            }
            Proof::Channel { voucher, .. } => self.reserve_voucher(tool, voucher).await,
            _ => Err(invalid("this gateway does not take that kind of payment")),
        }
    }

    fn reserve_direct(&self, payment: DirectPayment) -> Reserved<'_> {
        if self.chain.now().saturating_sub(payment.paid_at) > PAYMENT_LIFE_SECS {
            return Err(expired("a direct payment is good for 30 days"));
        }
        let DirectPayment { payer, amount, transaction, .. } = payment;
        let settlement = Settlement::charged(self.genesis(), payer, amount, transaction);
        Ok((self.ledger.reserve_direct(), settlement))
    }

    /// The payment in the event `sequence`, if it is for `tool` and has this `memo`.
    async fn payment(
        &self,
        tool: &ToolState,
        block: u32,
        sequence: u64,
        memo: Hash,
    ) -> Result<DirectPayment, Problem> {
        let kept = self.ledger.payment(sequence).await?;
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
        if kept.is_none() && !self.ledger.keep_payment(sequence, payment).await? {
            return Err(expired("the payment is older than this gateway's ledger for the tool"));
        }
        Ok(payment)
    }

    async fn find_payment(&self, block: u32, sequence: u64) -> Result<DirectPayment, Problem> {
        let _lookup = self.lookups.acquire().await;
        let logged = match self.registry.payment(block, sequence).await {
            Err(client::Error::StatePruned(_)) => {
                return Err(expired("the gateway's node no longer has that block"));
            }
            found => found.map_err(Error::from)?,
        };
        match logged.map(|logged| (logged.entry.event, logged.entry.timestamp, logged.transaction))
        {
            Some((Event::Paid(paid), paid_at, transaction)) => Ok(DirectPayment {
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

    /// Refuses, with the reason, if the gateway takes no vouchers for the tool now.
    pub(super) fn check_takes_vouchers(&self, tool: &ToolState) -> Result<(), Problem> {
        let reason = match self.folder.settings()?.is_changing_hands(tool, self.chain.block()) {
            true => "the tool is getting a new owner, operator or gateway",
            false if self.operator.can_claim(tool) => return Ok(()),
            false => "this gateway cannot claim for the tool",
        };
        Err(Problem::new(Code::ChannelsUnavailable, format!("{reason}: pay directly")))
    }

    async fn reserve_voucher(&self, tool: &ToolState, signed: &SignedVoucher) -> Reserved<'_> {
        let voucher = signed.voucher;
        self.check_takes_vouchers(tool)?;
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
        if !self.registry.verify_voucher(channel.session_key, signed) {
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

        let reservation =
            self.ledger.reserve_voucher(&sighting, signed, tool.price, self.chain.now())?;
        // A handover that began meanwhile may have counted the calls under way without this one.
        self.check_takes_vouchers(tool)?;
        Ok((reservation, Settlement::charged(self.genesis(), channel.payer, tool.price, None)))
    }

    /// A top-up may be final on the payer's node already, and must not be asked for twice.
    async fn beyond_deposit(&self, voucher: &Voucher) -> Result<Problem, Error> {
        let (_lookup, id) = (self.lookups.acquire().await, voucher.channel);
        Ok(match self.registry.best().await?.channel(id).await? {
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
