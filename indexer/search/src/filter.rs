//! Tests rows against a query's filter.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use toolbooth_protocol::ToolStatus;

use crate::{Clock, Filter, Query, table::Row};

/// A filter, made ready to meet many rows.
pub(crate) struct Conditions {
    filter: Filter,
    capability_bit: u64,
    clock: Clock,
}

impl Conditions {
    pub(crate) fn of(query: &Query) -> Self {
        let mut filter = query.filter.clone();
        filter.category = filter.category.map(|category| category.to_lowercase());
        filter.capability = filter.capability.map(|capability| capability.to_lowercase());
        let capability_bit = filter.capability.as_deref().map_or(0, bit_of);
        Self { filter, capability_bit, clock: query.clock }
    }

    pub(crate) fn admit(&self, row: Row) -> bool {
        let (filter, Row { attributes, labels, .. }) = (&self.filter, row);
        let status = row.status(self.clock);
        let callable =
            || status == ToolStatus::Active && (attributes.price.is_zero() || labels.has_gateway);
        let claims = |wanted| labels.creator_did.as_deref() == Some(wanted);
        let has = |wanted| labels.capabilities.iter().any(|capability| capability == wanted);

        // Those that are cheap and turn most rows down come first.
        labels.capability_bits & self.capability_bit == self.capability_bit
            && filter.owner.is_none_or(|wanted| wanted == attributes.owner)
            && filter.creator_did.as_deref().is_none_or(claims)
            && filter.category.as_deref().is_none_or(|wanted| wanted == &*labels.category)
            && filter.status.is_none_or(|wanted| wanted == status)
            && filter.max_price.is_none_or(|most| attributes.price <= most)
            && filter.callable.is_none_or(|wanted| wanted == callable())
            && filter.tool_type.is_none_or(|wanted| wanted == labels.tool_type)
            && filter.capability.as_deref().is_none_or(has)
    }
}

/// One of 64 bits, always the same for the same capability.
pub(crate) fn bit_of(capability: &str) -> u64 {
    1 << (BuildHasherDefault::<DefaultHasher>::new().hash_one(capability) % 64)
}
