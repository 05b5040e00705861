//! Tests rows against a query's filter.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use toolbooth_protocol::ToolStatus;

use crate::{Clock, Filter, Query, table::Row};

/// A filter, made ready to meet many rows.
pub(crate) struct Conditions {
    filter: Filter,
    /// What every row that passes has.
    pub(crate) marks: Marks,
    clock: Clock,
}

impl Conditions {
    pub(crate) fn of(query: &Query) -> Self {
        let mut filter = query.filter.clone();
        filter.category = filter.category.map(|category| category.to_lowercase());
        filter.capability = filter.capability.map(|capability| capability.to_lowercase());
        let marks = Marks::default()
            .with(filter.owner)
            .with(filter.wallet)
            .with(filter.tool_type.map(<&str>::from))
            .with(
                [&filter.category, &filter.capability, &filter.creator_did].into_iter().flatten(),
            );
        Self { filter, marks, clock: query.clock }
    }

    pub(crate) fn admit(&self, row: Row) -> bool {
        let (filter, Row { attributes, labels, .. }) = (&self.filter, row);
        let status = row.status(self.clock);
        let callable =
            || status == ToolStatus::Active && (attributes.price.is_zero() || labels.has_gateway);
        let claims = |wanted| labels.creator_did.as_deref() == Some(wanted);
        let has = |wanted| labels.capabilities.iter().any(|capability| capability == wanted);

        filter.owner.is_none_or(|wanted| wanted == attributes.owner)
            && filter.wallet.is_none_or(|wanted| Some(wanted) == attributes.wallet)
            && filter.creator_did.as_deref().is_none_or(claims)
            && filter.category.as_deref().is_none_or(|wanted| wanted == &*labels.category)
            && filter.status.is_none_or(|wanted| wanted == status)
            && filter.max_price.is_none_or(|most| row.lowest_price() <= most)
            && filter.callable.is_none_or(|wanted| wanted == callable())
            && filter.tool_type.is_none_or(|wanted| wanted == labels.tool_type)
            && filter.capability.as_deref().is_none_or(has)
    }
}

/// A Bloom filter of the values that a filter can ask for exactly. One word for each tool turns
/// nearly all that lack a value down, with no look at their rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks(u64);

impl Marks {
    pub(crate) fn with(self, values: impl IntoIterator<Item: Hash>) -> Self {
        let hashes = BuildHasherDefault::<DefaultHasher>::new();
        let three_bits =
            |hash: u64| 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63);
        Self(
            values
                .into_iter()
                .fold(self.0, |bits, value| bits | three_bits(hashes.hash_one(value))),
        )
    }

    pub(crate) fn may_have(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}
