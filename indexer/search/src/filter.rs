//! Tests rows against a query's filter.

use parity_scale_codec::{Decode, Encode};
use toolbooth_protocol::ToolStatus;

use crate::{
    Clock, Filter, Query,
    table::{Labels, Row, Table},
};

/// A filter, made ready to meet many rows.
pub(crate) struct Conditions<'a> {
    pub(crate) table: &'a Table,
    filter: Filter,
    /// What every row that passes has.
    marks: Marks,
    clock: Clock,
}

impl<'a> Conditions<'a> {
    pub(crate) fn of(query: &Query, table: &'a Table) -> Self {
        let mut filter = query.filter.clone();
        filter.category = filter.category.map(|category| category.trim().to_lowercase());
        filter.capability = filter.capability.map(|capability| capability.trim().to_lowercase());
        let accounts = [filter.owner, filter.wallet, filter.account, filter.offered_to];
        let marks = Marks::default()
            .with(accounts.into_iter().flatten().map(|account| account.0))
            .with(filter.tool_type.map(<&str>::from))
            .with(
                [&filter.category, &filter.capability, &filter.creator_did].into_iter().flatten(),
            );
        Self { table, filter, marks, clock: query.clock }
    }

    /// A quick test, which few tools pass that the filter turns down for a value that they lack.
    pub(crate) fn may_admit(&self, position: u32) -> bool {
        self.marks.0 == 0 || self.table.marks(position).has(self.marks)
    }

    /// In order, the tools that pass the quick test.
    pub(crate) fn candidates(&self) -> impl DoubleEndedIterator<Item = u32> {
        let (wanted, all) = (self.marks, self.table.all_marks().iter().enumerate());
        all.filter(move |(_, marks)| marks.has(wanted)).map(|(position, _)| position as u32)
    }

    /// The tool's row, if it passes.
    pub(crate) fn admitted(&self, position: u32) -> Option<Row<'a>> {
        self.may_admit(position).then(|| self.table.row(position))?.filter(|row| self.admit(*row))
    }

    /// A closer test than the quick one, which still reads no text.
    #[cfg(feature = "semantic")]
    pub(crate) fn likely_admits(&self, position: u32) -> bool {
        self.may_admit(position)
            && self.table.row(position).is_some_and(|row| self.admit_attributes(row))
    }

    pub(crate) fn admit(&self, row: Row) -> bool {
        self.admit_attributes(row) && self.admit_labels(row.labels)
    }

    fn admit_attributes(&self, row: Row) -> bool {
        let (filter, Row { position, attributes, labels }) = (&self.filter, row);
        let status = row.status(self.clock);
        let callable =
            || status == ToolStatus::Active && (attributes.price.is_zero() || labels.has_gateway);
        let is_its = |account| account == attributes.owner || Some(account) == attributes.wallet;
        let stars = attributes.rating.map(|rating| rating.hundredths);

        filter.owner.is_none_or(|wanted| wanted == attributes.owner)
            && filter.wallet.is_none_or(|wanted| Some(wanted) == attributes.wallet)
            && filter.account.is_none_or(is_its)
            && filter.offered_to.is_none_or(|wanted| Some(wanted) == attributes.offered_to)
            && filter.positions.as_ref().is_none_or(|wanted| wanted.contains(&position))
            && filter.min_rating <= stars
            && filter.status.is_none_or(|wanted| wanted == status)
            && filter.max_price.is_none_or(|most| row.lowest_price() <= most)
            && filter.callable.is_none_or(|wanted| wanted == callable())
    }

    fn admit_labels(&self, labels: &Labels) -> bool {
        let filter = &self.filter;
        let claims = |wanted| labels.creator_did() == Some(wanted);
        let has = |wanted| labels.capabilities().any(|capability| capability == wanted);

        filter.creator_did.as_deref().is_none_or(claims)
            && filter.category.as_deref().is_none_or(|wanted| wanted == labels.category())
            && filter.tool_type.is_none_or(|wanted| <&str>::from(wanted) == labels.tool_type())
            && filter.capability.as_deref().is_none_or(has)
    }
}

/// A Bloom filter of the values that a filter can ask for exactly. One word for each tool turns
/// nearly all that lack a value down, with no look at their rows.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub(crate) struct Marks(u64);

impl Marks {
    fn has(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    pub(crate) fn with(self, values: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let three_bits =
            |hash: u32| 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63);
        let each = values.into_iter().map(|value| three_bits(crc32fast::hash(value.as_ref())));
        Self(each.fold(self.0, |bits, more: u64| bits | more))
    }
}
