//! Counts of matching tools, by the values that filters take.

use std::{cmp::Reverse, collections::HashMap};

use crate::{Clock, limits, table::Row};

/// How the tools that match a query divide up. Each list has its commonest value first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facets {
    /// The tools that match.
    pub total: u32,
    /// By category, in lower case.
    pub categories: Vec<Count>,
    /// By transport.
    pub tool_types: Vec<Count>,
    /// By capability, in lower case.
    pub capabilities: Vec<Count>,
    /// By status at the query's clock.
    pub statuses: Vec<Count>,
}

/// The number of matching tools that have one value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// The value, as a filter takes it.
    pub value: String,
    /// The number of tools.
    pub count: u32,
}

pub(crate) fn count<'a>(rows: impl Iterator<Item = Row<'a>>, clock: Clock) -> Facets {
    let [mut categories, mut tool_types, mut capabilities, mut statuses] = Default::default();
    let add = |tally: &mut HashMap<&'a str, u32>, value| *tally.entry(value).or_default() += 1;
    let mut total = 0;
    for row in rows {
        total += 1;
        add(&mut categories, &*row.labels.category);
        add(&mut tool_types, row.labels.tool_type.into());
        add(&mut statuses, row.status(clock).into());
        row.labels.capabilities.iter().for_each(|value| add(&mut capabilities, value));
    }
    Facets {
        total,
        categories: commonest(categories),
        tool_types: commonest(tool_types),
        capabilities: commonest(capabilities),
        statuses: commonest(statuses),
    }
}

fn commonest(tally: HashMap<&str, u32>) -> Vec<Count> {
    let mut counts: Vec<_> = tally.into_iter().collect();
    counts.sort_unstable_by_key(|&(value, count)| (Reverse(count), value));
    counts.truncate(limits::FACET_VALUES);
    counts.into_iter().map(|(value, count)| Count { value: value.into(), count }).collect()
}
