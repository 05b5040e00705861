//! Every chequebook of the registry, at the last block that was taken in.
//!
//! Any of them may pay any tool at any time, and its first cheque should wait for no read. So this
//! view follows their events, which say all that changes.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::Notify;
use toolbooth_client::{Batch, BlockRef, LoggedEvent, Registry};
use toolbooth_protocol::{
    ChannelStatus, ChequeSettlement, ChequeTotal, Chequebook, ChequebookId, Event, ToolError,
    ToolId,
};

use crate::{
    error::{Error, Result},
    ledger::ChequeKey,
};

/// A chequebook and one tool's total in it, as one finalized block has them.
pub(crate) struct ChequeAccount {
    pub(crate) chequebook: Chequebook,
    pub(crate) tool: ToolId,
    pub(crate) total: ChequeTotal,
    pub(crate) block: u32,
}

#[derive(Default)]
pub(crate) struct ChequebookView {
    state: Mutex<State>,
    /// Signalled when a chequebook has changed.
    pub(crate) changed: Notify,
}

#[derive(Default)]
struct State {
    at: Option<BlockRef>,
    known: HashMap<ChequebookId, Known>,
}

struct Known {
    chequebook: Chequebook,
    totals: HashMap<ToolId, ChequeTotal>,
    /// Whether every claim on it has been seen. If not, a total that is missing must be read.
    has_all_totals: bool,
}

impl Known {
    fn new(chequebook: Chequebook) -> Self {
        Self { chequebook, totals: HashMap::new(), has_all_totals: chequebook.claimed.is_zero() }
    }

    fn total(&self, tool: ToolId) -> Option<ChequeTotal> {
        self.totals.get(&tool).copied().or(self.has_all_totals.then(ChequeTotal::default))
    }
}

impl ChequebookView {
    /// Starts again from all that state holds `at` a block.
    pub(super) fn reset(&self, at: BlockRef, all: Vec<Chequebook>) {
        let mut state = self.state.lock();
        let mut before = std::mem::take(&mut state.known);
        let carry_over = |chequebook: Chequebook| {
            let same = before
                .remove(&chequebook.id)
                .filter(|it| it.chequebook.claimed == chequebook.claimed);
            (chequebook.id, same.map_or(Known::new(chequebook), |old| Known { chequebook, ..old }))
        };
        *state = State { at: Some(at), known: all.into_iter().map(carry_over).collect() };
        self.changed.notify_one();
    }

    pub(super) fn take_in(&self, batch: &Batch) -> Result {
        let mut state = self.state.lock();
        for logged in &batch.events {
            if let Some(id) = logged.entry.event.chequebook() {
                state.apply(id, logged).map_err(Error::refused)?;
                self.changed.notify_one();
            }
        }
        state.at = Some(batch.through);
        Ok(())
    }

    /// The block that this is a view of.
    pub(crate) fn block(&self) -> u32 {
        self.state.lock().at.map_or(0, |at| at.number)
    }

    /// One that has been opened, and not reclaimed.
    pub(crate) fn get(&self, id: ChequebookId) -> Option<Chequebook> {
        self.state.lock().known.get(&id).map(|known| known.chequebook)
    }

    /// The account, if it takes no read.
    pub(crate) fn account(&self, (id, tool): ChequeKey) -> Option<ChequeAccount> {
        let state = self.state.lock();
        let known = state.known.get(&id)?;
        let (chequebook, block) = (known.chequebook, state.at?.number);
        Some(ChequeAccount { chequebook, tool, total: known.total(tool)?, block })
    }

    /// Reads totals from state. They are known from now on, unless a claim came during the read.
    /// The total in a reclaimed chequebook stays there until the tool's side deletes it.
    pub(crate) async fn read(
        &self,
        registry: &Registry,
        keys: &[ChequeKey],
    ) -> Result<Vec<ChequeTotal>> {
        let claimed = |state: &State, id| state.known.get(&id).map(|it| it.chequebook.claimed);
        let (at, before) = {
            let state = self.state.lock();
            let before = Vec::from_iter(keys.iter().map(|(id, _)| claimed(&state, *id)));
            (state.at.expect("a gateway catches up before it serves"), before)
        };
        let totals = registry.at(at).cheque_totals(keys).await?;

        let mut state = self.state.lock();
        for (((id, tool), total), before) in keys.iter().zip(&totals).zip(before) {
            if claimed(&state, *id) == before
                && let Some(known) = state.known.get_mut(id)
            {
                known.totals.insert(*tool, *total);
            }
        }
        Ok(totals)
    }
}

impl State {
    fn apply(
        &mut self,
        id: ChequebookId,
        LoggedEvent { entry, block, .. }: &LoggedEvent,
    ) -> Result<(), ToolError> {
        self.known.extend(Chequebook::opened_by(&entry.event).map(|new| (id, Known::new(new))));
        let Some(known) = self.known.get_mut(&id) else { return Ok(()) };
        known.chequebook.apply(entry, *block)?;
        if let Event::ChequeClaimed(ChequeSettlement { calls, payment, .. }) = &entry.event
            && let Some(total) = known.total(payment.tool)
        {
            let (claimed, calls) = (
                total.claimed.checked_add(payment.amount)?,
                total.calls.saturating_add((*calls).into()),
            );
            known.totals.insert(payment.tool, ChequeTotal { claimed, calls });
        }
        if known.chequebook.status == ChannelStatus::Closed {
            self.known.remove(&id);
        }
        Ok(())
    }
}
