//! What each event changes. This mirrors the contract's rules, and `audit` holds it to them.

use std::collections::hash_map::Entry;

use alloy_primitives::U256;
use parity_scale_codec::Encode;
use toolbooth_client::LoggedEvent;
use toolbooth_protocol::{
    Address, Amount, ChequeSettlement, Event, Listing, Payment, Revision, Settlement, Status,
};

use super::{Ledger, earnings::add};
use crate::{
    error::{Error, Result},
    store::{CreditRow, EventRow, RevisionRow, ToolRow, listings::NewListing},
};

/// Why an event cannot follow those before it.
pub(super) type Inconsistency = &'static str;

impl Ledger {
    pub(super) fn fold(&mut self, logged: &LoggedEvent) -> Result {
        let (sequence, event) = (logged.entry.sequence, &logged.entry.event);
        let expected = self.progress.sequence + 1;
        if sequence != expected {
            return Err(Error::SequenceGap { expected, found: sequence });
        }
        let inconsistent = |problem| Error::InconsistentEvent { sequence, problem };

        let mut payer = None;
        // `Event` is non-exhaustive, so the compiler demands a last arm. The lint fails
        // if any known event reaches it.
        #[deny(clippy::wildcard_enum_match_arm)]
        match event {
            Event::TreasuryChanged { treasury } => {
                self.progress.treasury = Some(*treasury);
                self.progress.treasury_offered_to = None;
            }
            Event::TreasuryOffered { to } => self.progress.treasury_offered_to = *to,
            Event::Credited { recipient, amount } => self.credit(*recipient, *amount),
            Event::Withdrawn { recipient, amount, .. } => {
                self.withdraw(*recipient, *amount).map_err(inconsistent)?;
            }
            Event::Paid(payment)
            | Event::Claimed(Settlement { payment, .. })
            | Event::ChequeClaimed(ChequeSettlement { payment, .. })
            | Event::ShortfallPaid(ChequeSettlement { payment, .. }) => {
                self.book(payment, logged.entry.timestamp);
                payer = Some(payment.payer);
            }
            Event::Registered { .. } => self.register(logged).map_err(inconsistent)?,
            // The deployment's row has its settings already.
            Event::FunctionsPart { .. } | Event::Configured(_) => {}
            // These change only their tool, channel, chequebook or purchase, below.
            Event::Updated { .. }
            | Event::OperatorChanged { .. }
            | Event::OwnershipOffered { .. }
            | Event::OwnershipTransferred { .. }
            | Event::StatusChanged { .. }
            | Event::Heartbeat(_)
            | Event::ChannelOpened { .. }
            | Event::ChannelToppedUp { .. }
            | Event::CloseRequested { .. }
            | Event::ClaimSkipped { .. }
            | Event::ChannelClosed { .. }
            | Event::ChequebookOpened { .. }
            | Event::ChequebookToppedUp { .. }
            | Event::ChequebookCloseRequested { .. }
            | Event::ChequeSkipped { .. }
            | Event::ChequebookReclaimed { .. }
            | Event::Bounced { .. }
            | Event::ChequeTotalDeleted { .. }
            | Event::ShortfallRecorded { .. }
            | Event::Rated { .. }
            | Event::ChannelRemoved { .. } => {}
            _ => return Err(Error::UnsupportedEvent(sequence)),
        }
        self.channels.fold(logged).map_err(inconsistent)?;
        self.chequebooks.fold(logged).map_err(inconsistent)?;
        let tool = self.change_tool(logged).map_err(inconsistent)?;

        self.payers.extend(tool.zip(payer));
        let row = EventRow {
            sequence,
            block: logged.block,
            occurred_at: logged.entry.timestamp,
            kind: <&str>::from(event).into(),
            tool,
            payer,
            transaction_hash: logged.transaction,
            data: event.encode(),
        };
        self.sales.book(&row, event, Some(logged));
        self.purchases.book(&row, event);
        if let Some(tool) = event.payment().and_then(|payment| self.tools.get(&payment.tool)) {
            self.tool_days.book(&row, event, tool.owner);
        }
        self.events.push(row);
        self.progress.sequence = sequence;
        self.progress.event_block = logged.block;
        Ok(())
    }

    fn register(&mut self, logged: &LoggedEvent) -> Result<(), Inconsistency> {
        let Event::Registered { owner, registration } = &logged.entry.event else { return Ok(()) };
        let Entry::Vacant(slot) = self.tools.entry(registration.id) else {
            return Err("registers an id that is taken");
        };
        let now = logged.entry.timestamp;
        slot.insert(ToolRow {
            position: self.progress.tools,
            id: registration.id,
            owner: *owner,
            offered_to: None,
            operator: registration.operator,
            wallet: registration.wallet,
            price: registration.price,
            revision: Revision(0),
            status: registration.status,
            created_at: now,
            last_seen_at: now,
            updated_at: now,
            invocation_count: 0,
            volume: Amount::ZERO,
            payments: 0,
            payers: 0,
            listing: 0,
            changed: 0,
        });
        self.progress.tools += 1;
        Ok(())
    }

    /// Applies the event to its tool, if it has one, and returns the tool's position.
    fn change_tool(&mut self, logged: &LoggedEvent) -> Result<Option<u32>, Inconsistency> {
        let (sequence, now) = (logged.entry.sequence, logged.entry.timestamp);
        let Some(id) = logged.entry.event.tool() else { return Ok(None) };
        let tool = self.tools.get_mut(&id).ok_or("names a tool that was never registered")?;
        tool.changed = sequence;

        let mut revised: Option<(Revision, Option<&Listing>)> = None;
        #[deny(clippy::wildcard_enum_match_arm)]
        match &logged.entry.event {
            Event::Registered { registration, .. } => {
                revised = Some((Revision::FIRST, Some(&registration.listing)));
            }
            Event::Updated { revision, change, .. } => {
                tool.price = change.price.unwrap_or(tool.price);
                tool.wallet = change.wallet.or(tool.wallet);
                revised = Some((*revision, change.listing.as_ref()));
            }
            Event::OwnershipTransferred { revision, owner, wallet, .. } => {
                (tool.owner, tool.wallet) = (*owner, *wallet);
                (tool.offered_to, tool.operator) = (None, None);
                revised = Some((*revision, None));
            }
            Event::OperatorChanged { operator, .. } => tool.operator = *operator,
            Event::OwnershipOffered { to, .. } => tool.offered_to = *to,
            Event::StatusChanged { status, .. } => {
                (tool.status, tool.updated_at) = (*status, now);
                if *status == Status::Active {
                    tool.last_seen_at = now;
                }
            }
            Event::Heartbeat(beat) => {
                if tool.state().status_at(now, self.liveness_ttl) == Status::Silent {
                    (tool.status, tool.updated_at) = (Status::Active, now);
                }
                tool.last_seen_at = now;
                tool.invocation_count =
                    tool.invocation_count.saturating_add(beat.free_calls.into());
            }
            Event::Paid(payment) => earn(tool, payment, 1)?,
            Event::Claimed(claim) => earn(tool, &claim.payment, claim.calls)?,
            Event::ChequeClaimed(claim) | Event::ShortfallPaid(claim) => {
                earn(tool, &claim.payment, claim.calls)?;
            }
            Event::ChannelOpened { .. }
            | Event::ShortfallRecorded { .. }
            | Event::Rated { .. }
            | Event::Bounced { .. }
            | Event::ChequeTotalDeleted { .. } => {}
            // These name no tool.
            Event::TreasuryChanged { .. }
            | Event::TreasuryOffered { .. }
            | Event::FunctionsPart { .. }
            | Event::Credited { .. }
            | Event::Withdrawn { .. }
            | Event::ChannelToppedUp { .. }
            | Event::CloseRequested { .. }
            | Event::ClaimSkipped { .. }
            | Event::ChannelClosed { .. }
            | Event::ChequebookOpened { .. }
            | Event::ChequebookToppedUp { .. }
            | Event::ChequebookCloseRequested { .. }
            | Event::ChequeSkipped { .. }
            | Event::ChequebookReclaimed { .. }
            | Event::Configured(_)
            | Event::ChannelRemoved { .. } => {}
            _ => return Err("is of a kind that this release cannot index"),
        }

        let Some((revision, listing)) = revised else { return Ok(Some(tool.position)) };
        if tool.revision.0.checked_add(1) != Some(revision.0) {
            return Err("does not lead to its tool's next revision");
        }
        (tool.revision, tool.updated_at) = (revision, now);
        if let Some(listing) = listing.cloned() {
            tool.listing = sequence;
            self.listings.push(NewListing { sequence, tool: tool.position, id, listing });
        }
        self.revisions.push(RevisionRow {
            tool: tool.position,
            revision,
            sequence,
            block: logged.block,
            made_at: now,
            owner: tool.owner,
            wallet: tool.wallet,
            price: tool.price,
            listing: tool.listing,
        });
        Ok(Some(tool.position))
    }

    fn book(&mut self, payment: &Payment, now: u64) {
        self.progress.payments += 1;
        add(&mut self.progress.volume, U256::from(payment.amount.0));
        add(&mut self.progress.commission, U256::from(payment.treasury_share.0));
        self.earnings.book(payment, now);
    }

    fn credit(&mut self, recipient: Address, amount: Amount) {
        let none = CreditRow { recipient, amount: U256::ZERO };
        add(&mut self.credits.entry(recipient).or_insert(none).amount, U256::from(amount.0));
        add(&mut self.progress.credits, U256::from(amount.0));
    }

    fn withdraw(&mut self, recipient: Address, amount: Amount) -> Result<(), Inconsistency> {
        const MISMATCH: Inconsistency = "withdraws another amount than was credited";
        let amount = U256::from(amount.0);
        let credit = self.credits.get_mut(&recipient).filter(|credit| credit.amount == amount);
        credit.ok_or(MISMATCH)?.amount = U256::ZERO;
        self.progress.credits = self.progress.credits.checked_sub(amount).ok_or(MISMATCH)?;
        Ok(())
    }
}

/// The calls that a payment is for.
pub(super) fn paid_calls(event: &Event) -> u32 {
    match event {
        Event::Claimed(claim) => claim.calls,
        Event::ChequeClaimed(claim) | Event::ShortfallPaid(claim) => claim.calls,
        _ => 1,
    }
}

fn earn(tool: &mut ToolRow, payment: &Payment, calls: u32) -> Result<(), Inconsistency> {
    let volume = tool.volume.checked_add(payment.amount);
    tool.volume = volume.map_err(|_| "takes a tool's volume past 2^128")?;
    tool.invocation_count = tool.invocation_count.saturating_add(calls.into());
    tool.payments += 1;
    Ok(())
}
