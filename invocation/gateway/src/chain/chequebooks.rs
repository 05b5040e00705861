//! The chequebooks that the gateway knows, at the last block that was taken in.
//!
//! Any of them may pay any tool at any time, and a first cheque should wait for no read. So this
//! view follows their events, which say all that changes. One that has bounced is read again instead.

use std::collections::HashMap;

use toolbooth_client::{Batch, BlockRef};
use toolbooth_protocol::{
    Amount, ChannelStatus, ChequeSettlement, Chequebook, ChequebookId, Event, ToolError, ToolId,
};

use super::read::Total;
use crate::ledger::Usage;

pub(super) struct Chequebooks {
    pub(super) at: BlockRef,
    known: HashMap<ChequebookId, Known>,
}

struct Known {
    chequebook: Chequebook,
    totals: HashMap<ToolId, Total>,
    /// Whether every claim on it has been seen. If not, a total that is missing must be read.
    has_all_totals: bool,
}

impl Known {
    fn new(chequebook: Chequebook) -> Self {
        let has_all_totals = chequebook.claimed.is_zero() && !chequebook.bounced;
        Self { chequebook, totals: HashMap::new(), has_all_totals }
    }

    fn total(&self, tool: ToolId) -> Option<Total> {
        self.totals.get(&tool).copied().or(self.has_all_totals.then(Total::default))
    }
}

impl Chequebooks {
    pub(super) fn new(at: BlockRef) -> Self {
        Self { at, known: HashMap::new() }
    }

    /// A chequebook and what it has paid `tool`, if that takes no read.
    pub(super) fn get(&self, id: ChequebookId, tool: ToolId) -> Option<(Chequebook, Total)> {
        let known = self.known.get(&id)?;
        Some((known.chequebook, known.total(tool)?))
    }

    /// Keeps what was read at this view's block.
    pub(super) fn insert(&mut self, chequebook: Chequebook, tool: ToolId, total: Total) {
        let known = self.known.entry(chequebook.id).or_insert_with(|| Known::new(chequebook));
        known.totals.insert(tool, total);
    }

    /// Returns whether a chequebook has changed.
    pub(super) fn take_in(&mut self, batch: &Batch) -> Result<bool, ToolError> {
        let mut has_changed = false;
        for logged in &batch.events {
            let event = &logged.entry.event;
            self.known.extend(Chequebook::opened_by(event).map(|new| (new.id, Known::new(new))));
            let Some(known) = event.chequebook().and_then(|id| self.known.get_mut(&id)) else {
                continue;
            };
            known.chequebook.apply(&logged.entry, logged.block)?;
            if let Event::ChequeClaimed(ChequeSettlement { calls, payment, .. }) = event
                && let Some((total, _)) = known.total(payment.tool)
            {
                let amount = total.amount.checked_add(payment.amount)?;
                let calls = total.calls.saturating_add((*calls).into());
                known.totals.insert(payment.tool, (Usage { amount, calls }, Amount::ZERO));
            }
            let Chequebook { id, status, bounced, .. } = known.chequebook;
            if bounced || status == ChannelStatus::Closed {
                self.known.remove(&id);
            }
            has_changed = true;
        }
        self.at = batch.through;
        Ok(has_changed)
    }
}
