//! Where chequebooks are stored, with what each tool has claimed from them.

#![allow(clippy::type_complexity, reason = "in the types that ink! expands the fields to")]

use ink::storage::Mapping;
use toolbooth_protocol::{
    ChequebookId, ToolError, ToolId,
    rules::chequebook::{Record, TotalRecord},
};

use crate::{refusal::refuse, stored::Stored};

/// Every chequebook that has not been reclaimed. No record ever shrinks, so each storage deposit
/// stays with the side that paid it.
#[ink::storage_item]
#[derive(Debug, Default)]
pub struct Chequebooks {
    records: Mapping<ChequebookId, Stored<Record>>,
    totals: Mapping<(ChequebookId, ToolId), Stored<TotalRecord>>,
}

impl Chequebooks {
    pub(crate) fn get(&self, id: ChequebookId) -> Option<Stored<Record>> {
        self.records.get(id)
    }

    /// It refuses the message if there is no such chequebook.
    pub(crate) fn record(&self, id: ChequebookId) -> Stored<Record> {
        self.get(id).unwrap_or_else(|| refuse(&ToolError::UnknownChequebook(id)))
    }

    pub(crate) fn put(&mut self, record: &Stored<Record>) {
        self.records.insert(record.chequebook.id, record);
    }

    pub(crate) fn remove(&mut self, id: ChequebookId) {
        self.records.remove(id);
    }

    /// It is all zero if the tool has never claimed, or its total has been deleted.
    pub(crate) fn total(&self, id: ChequebookId, tool: ToolId) -> Stored<TotalRecord> {
        self.totals.get((id, tool)).unwrap_or(Stored(TotalRecord::default()))
    }

    pub(crate) fn put_total(
        &mut self,
        id: ChequebookId,
        tool: ToolId,
        total: &Stored<TotalRecord>,
    ) {
        self.totals.insert((id, tool), total);
    }

    /// Returns whether there was one.
    pub(crate) fn remove_total(&mut self, id: ChequebookId, tool: ToolId) -> bool {
        let exists = self.totals.get((id, tool)).is_some();
        if exists {
            self.totals.remove((id, tool));
        }
        exists
    }
}
