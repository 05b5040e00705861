//! The order of hits, and cursors into it.

use std::{borrow::Cow, collections::BinaryHeap};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parity_scale_codec::{Decode, DecodeAll, Encode};
use toolbooth_protocol::Hash;

use crate::{Query, SearchError, Sort, table::Row};

/// Longer than any cursor that a page gives.
const CURSOR_BYTES: usize = 1_024;

/// A tool's place under one sort: least first. What the sort does not use is left at zero, and
/// what it wants greatest first has its bits inverted.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Key<'a> {
    #[codec(compact)]
    lead: u32,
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
        Sort::Price | Sort::Volume | Sort::Name => 0,
    }
}

impl<'a> Key<'a> {
    fn new(sort: Sort, lead: u32, row: Row<'a>) -> Self {
        let Row { position, attributes, labels } = row;
        let key = Self { lead, position, ..Self::default() };
        match sort {
            Sort::Newest | Sort::Oldest => key,
            Sort::Price => Self { amount: row.lowest_price().0, ..key },
            Sort::Name => Self { name: Cow::Borrowed(&labels.name), ..key },
            Sort::Relevance | Sort::Volume => {
                Self { amount: !attributes.volume.0, payers: !attributes.payers, ..key }
            }
        }
    }
}

/// The least `count` keys above `after`, in order, among the positions that have a row which
/// `passes`. Each comes with its score, and with whether it stands any chance.
pub(crate) fn first<'a>(
    count: usize,
    sort: Sort,
    after: Option<&Key<'a>>,
    scored: impl Iterator<Item = (u32, f32, bool)>,
    row: impl Fn(u32) -> Option<Row<'a>>,
    passes: impl Fn(Row<'a>) -> bool,
) -> Vec<Key<'a>> {
    let mut kept = BinaryHeap::with_capacity(count + 1);
    let mut last: Option<Key> = None;
    let mut last_lead = u32::MAX;
    for (position, score, possible) in scored {
        // Most tools are turned down here, before their rows are read. Either test alone is a
        // branch that cannot be predicted.
        let lead = lead(sort, position, score);
        if !(possible & (lead <= last_lead)) {
            continue;
        }
        let Some(row) = row(position) else { continue };
        let key = Key::new(sort, lead, row);
        let in_range = after.is_none_or(|a| key > *a) && last.as_ref().is_none_or(|l| key < *l);
        if in_range && passes(row) {
            kept.push(key);
            if kept.len() > count {
                kept.pop();
                last = kept.peek().cloned();
                last_lead = last.as_ref().map_or(u32::MAX, |last| last.lead);
            }
        }
    }
    kept.into_sorted_vec()
}

/// Where a page ended. It holds no reference to an index, so any replica can go on from it.
#[derive(Encode, Decode)]
pub(crate) struct Cursor<'a> {
    query: [u8; 4],
    /// How rare each word was for the first page.
    pub(crate) rarities: Vec<u8>,
    pub(crate) last: Key<'a>,
}

impl<'a> Cursor<'a> {
    pub(crate) fn write(query: &Query, rarities: Vec<u8>, last: Key<'a>) -> String {
        URL_SAFE_NO_PAD.encode(Self { query: fingerprint(query), rarities, last }.encode())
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
