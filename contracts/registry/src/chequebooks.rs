//! Where chequebooks are stored, with what each tool has claimed from them.

#![allow(clippy::type_complexity, reason = "in the types that ink! expands the fields to")]

use ink::storage::Mapping;
use toolbooth_protocol::{ChequeTotal, Chequebook, ChequebookId, ToolError, ToolId};

use crate::stored::Stored;

/// Every chequebook that its payer has not reclaimed. No record ever shrinks, so each storage
/// deposit stays with the side that paid it.
#[ink::storage_item]
#[derive(Debug, Default)]
pub struct Chequebooks {
    records: Mapping<ChequebookId, Stored<Chequebook>>,
    totals: Mapping<(ChequebookId, ToolId), Stored<ChequeTotal>>,
}

impl Chequebooks {
    pub(crate) fn state(&self, id: ChequebookId) -> Result<Chequebook, ToolError> {
        self.records.get(id).map(|record| record.0).ok_or(ToolError::UnknownChequebook(id))
    }

    pub(crate) fn put(&mut self, chequebook: Chequebook) {
        self.records.insert(chequebook.id, &Stored(chequebook));
    }

    pub(crate) fn remove(&mut self, id: ChequebookId) {
        self.records.remove(id);
    }

    pub(crate) fn total(&self, id: ChequebookId, tool: ToolId) -> Option<ChequeTotal> {
        self.totals.get((id, tool)).map(|total| total.0)
    }

    pub(crate) fn put_total(&mut self, id: ChequebookId, tool: ToolId, total: ChequeTotal) {
        self.totals.insert((id, tool), &Stored(total));
    }

    pub(crate) fn remove_total(&mut self, id: ChequebookId, tool: ToolId) {
        self.totals.remove((id, tool));
    }
}
