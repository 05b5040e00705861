//! The order of hits, and cursors into it.

use std::{borrow::Cow, collections::BinaryHeap};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parity_scale_codec::{Decode, DecodeAll, Encode};
use toolbooth_protocol::Hash;

use crate::{Query, SearchError, Sort, filter::Conditions, table::Row};

/// Longer than any cursor that a page gives.
const CURSOR_BYTES: usize = 1_024;

/// A tool's place under one sort: least first. What the sort does not use is left at zero, and
/// what it wants greatest first has its bits inverted.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Key<'a> {
    #[codec(compact)]
    lead: u32,
    #[codec(compact)]
    count: u64,
    #[codec(compact)]
    amount: u128,
    #[codec(compact)]
    payers: u32,
    name: Cow<'a, str>,
    #[codec(compact)]
    pub(crate) position: u32,
}

/// The first part of a key, which needs no row. Positive floats order as their bits do.
fn lead(sort: Sort, position: u32, score: f32) -> u32 {
    match sort {
        Sort::Relevance => !score.to_bits(),
        Sort::Newest => !position,
        Sort::Oldest => position,
        Sort::Price | Sort::Volume | Sort::Calls | Sort::Payers | Sort::Rating | Sort::Name => 0,
    }
}

impl<'a> Key<'a> {
    fn new(sort: Sort, lead: u32, row: Row<'a>) -> Self {
        let Row { position, attributes, labels } = row;
        let key = Self { lead, position, ..Self::default() };
        let (amount, payers) = (!attributes.volume.0, !attributes.payers);
        match sort {
            Sort::Newest | Sort::Oldest => key,
            Sort::Price => Self { amount: row.lowest_price().0, ..key },
            Sort::Name => Self { name: labels.name().into(), ..key },
            Sort::Relevance => Self { amount: !attributes.ranked_volume(), payers, ..key },
            Sort::Volume => Self { amount, payers, ..key },
            Sort::Calls => Self { count: !attributes.calls, amount, payers, ..key },
            Sort::Payers => Self { count: payers.into(), amount, ..key },
            Sort::Rating => match attributes.rating {
                Some(it) => {
                    Self { count: (!it.hundredths).into(), amount: !it.volume.0, payers, ..key }
                }
                None => Self { count: u64::MAX, amount, payers, ..key },
            },
        }
    }
}

/// Takes the tools that match a query's text, each at most once.
pub(crate) trait Collector {
    /// No lower score is of use any more. It never falls.
    fn threshold(&self) -> f32;

    /// A quick test. A tool that fails it is of no use.
    fn may_admit(&self, position: u32) -> bool;

    fn collect(&mut self, position: u32, score: f32);
}

/// A stretch of the order.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a, 'b> {
    pub(crate) after: Option<&'b Key<'a>>,
    pub(crate) length: usize,
    /// Tells which tools to pass over.
    pub(crate) skips: &'b dyn Fn(Row) -> bool,
}

/// Keeps the tools of a span that pass a filter.
pub(crate) struct First<'a, 'b> {
    conditions: &'b Conditions<'a>,
    query: &'b Query,
    span: Span<'a, 'b>,
    /// Each has its score's bits.
    kept: BinaryHeap<(Key<'a>, u32)>,
}

impl<'a, 'b> First<'a, 'b> {
    pub(crate) fn new(
        conditions: &'b Conditions<'a>,
        query: &'b Query,
        span: Span<'a, 'b>,
    ) -> Self {
        Self { conditions, query, span, kept: BinaryHeap::new() }
    }

    /// In order, with their scores.
    pub(crate) fn into_keys(self) -> Vec<(Key<'a>, f32)> {
        let sorted = self.kept.into_sorted_vec().into_iter();
        sorted.map(|(key, score)| (key, f32::from_bits(score))).collect()
    }

    /// The one to beat, once there are enough.
    fn last(&self) -> Option<&(Key<'a>, u32)> {
        self.kept.peek().filter(|_| self.kept.len() >= self.span.length)
    }
}

impl Collector for First<'_, '_> {
    fn threshold(&self) -> f32 {
        let last = self.last().filter(|_| self.query.stops_early());
        last.map_or(0.0, |(_, score)| f32::from_bits(*score))
    }

    fn may_admit(&self, position: u32) -> bool {
        self.conditions.may_admit(position)
    }

    fn collect(&mut self, position: u32, score: f32) {
        let (sort, last) = (self.query.sort, self.last().map(|(key, _)| key));
        let lead = lead(sort, position, score);
        if last.is_some_and(|last| lead > last.lead) {
            return;
        }
        let Some(row) = self.conditions.table.row(position) else { return };
        let key = Key::new(sort, lead, row);
        let in_range =
            self.span.after.is_none_or(|it| key > *it) && last.is_none_or(|it| key < *it);
        if in_range && self.conditions.admit(row) && !(self.span.skips)(row) {
            if last.is_some() {
                self.kept.pop();
            }
            self.kept.push((key, score.to_bits()));
        }
    }
}

/// Where a page ended. It holds no reference to an index, so any replica can go on from it.
#[derive(Encode, Decode)]
pub(crate) struct Cursor<'a> {
    query: [u8; 4],
    pub(crate) basis: Basis,
    /// Whether the last hit was one of the leaders.
    pub(crate) among_leaders: bool,
    pub(crate) last: Key<'a>,
}

/// What the first page's order rested on, which later pages keep to.
#[derive(Clone, Encode, Decode)]
pub(crate) struct Basis {
    /// How rare each word was.
    pub(crate) rarities: Vec<u8>,
    /// Whether it had a model.
    pub(crate) is_blended: bool,
    /// The first position that no tool had.
    #[codec(compact)]
    pub(crate) end: u32,
}

impl<'a> Cursor<'a> {
    pub(crate) fn write(query: &Query, basis: Basis, among_leaders: bool, last: Key<'a>) -> String {
        let cursor = Self { query: fingerprint(query), basis, among_leaders, last };
        URL_SAFE_NO_PAD.encode(cursor.encode())
    }

    /// The query's cursor, if it has one.
    pub(crate) fn read(query: &Query) -> Result<Option<Self>, SearchError> {
        let Some(text) = &query.cursor else { return Ok(None) };
        let bytes = (text.len() <= CURSOR_BYTES).then(|| URL_SAFE_NO_PAD.decode(text).ok());
        let cursor = bytes.flatten().and_then(|bytes| Self::decode_all(&mut &bytes[..]).ok());
        let ours = cursor.filter(|cursor| cursor.query == fingerprint(query));
        ours.map(Some).ok_or(SearchError::InvalidCursor)
    }
}

fn fingerprint(query: &Query) -> [u8; 4] {
    let [a, b, c, d, ..] = Hash::keccak(format!("{:?} {}", query.sort, query.text.trim())).0;
    [a, b, c, d]
}
