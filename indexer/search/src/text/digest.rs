//! What every query would otherwise work out from a segment, which only ever loses documents.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tantivy::{
    DocId, Result, SegmentReader, Term, index::SegmentId, postings::TermInfo,
    schema::IndexRecordOption,
};

use super::{Fields, POSITION, outlines::Outlines};
use crate::table::Table;

/// A shorter list of postings is counted faster than it is worth remembering.
const LONG_LIST: u32 = 1_024;

pub(super) struct Digest {
    pub(super) segment: SegmentId,
    /// Each document's tool.
    pub(super) positions: Vec<u32>,
    /// The documents, in the order of their tools.
    by_position: Vec<DocId>,
    pub(super) outlines: Outlines,
    /// The live documents of long lists, each with how many the segment had lost when it was counted.
    live_counts: Mutex<HashMap<Term, (u32, u32)>>,
    /// With the table's `first_sales` when they were listed.
    sellers: Mutex<(u64, Arc<[DocId]>)>,
}

impl Digest {
    pub(super) fn of(segment: &SegmentReader, fields: Fields) -> Result<Self> {
        let column = segment.fast_fields().u64(POSITION)?.values;
        let positions = Vec::from_iter(column.iter().map(|position| position as u32));
        let mut by_position = Vec::from_iter(0..segment.max_doc());
        by_position.sort_by_key(|doc| positions[*doc as usize]);
        Ok(Self {
            segment: segment.segment_id(),
            positions,
            by_position,
            outlines: Outlines::of(segment.inverted_index(fields.spellings)?.terms())?,
            live_counts: Mutex::default(),
            sellers: Mutex::default(),
        })
    }

    pub(super) fn live_doc(&self, segment: &SegmentReader, position: u32) -> Option<DocId> {
        let position_of = |doc: &DocId| self.positions[*doc as usize];
        let first = self.by_position.partition_point(|doc| position_of(doc) < position);
        let versions = self.by_position[first..].iter().copied();
        versions
            .take_while(|doc| position_of(doc) == position)
            .find(|doc| !segment.is_deleted(*doc))
    }

    /// In order, at least the documents whose tools' sales raise their scores.
    pub(super) fn sellers(&self, table: &Table) -> Arc<[DocId]> {
        let mut known = self.sellers.lock();
        if known.0 != table.first_sales {
            let sellers =
                (0..).zip(&self.positions).filter(|(_, it)| table.sales_factor(**it) > 1.0);
            *known = (table.first_sales, sellers.map(|(doc, _)| doc).collect());
        }
        known.1.clone()
    }

    /// The number of live documents that have `term`, whose `info` is this segment's.
    pub(super) fn live_count(
        &self,
        segment: &SegmentReader,
        term: &Term,
        info: &TermInfo,
    ) -> Result<u32> {
        let Some(alive) = segment.alive_bitset() else { return Ok(info.doc_freq) };
        let lost = segment.num_deleted_docs();
        if let Some(&(then, count)) = self.live_counts.lock().get(term)
            && then == lost
        {
            return Ok(count);
        }
        let index = segment.inverted_index(term.field())?;
        let postings = index.read_postings_from_terminfo(info, IndexRecordOption::Basic)?;
        let count = postings.doc_freq_given_deletes(alive);
        if info.doc_freq >= LONG_LIST {
            self.live_counts.lock().insert(term.clone(), (lost, count));
        }
        Ok(count)
    }
}
