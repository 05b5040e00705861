//! Counts of matching tools, by the values that filters take.

use std::{cmp::Reverse, collections::HashMap};

use crate::{Clock, filter::Conditions, limits, order::Collector};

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

/// Counts the tools that pass a filter.
pub(crate) struct Tally<'a> {
    conditions: &'a Conditions<'a>,
    clock: Clock,
    total: u32,
    /// By category, type, capability and status.
    counts: [HashMap<&'a str, u32>; 4],
}

impl<'a> Tally<'a> {
    pub(crate) fn new(conditions: &'a Conditions<'a>, clock: Clock) -> Self {
        Self { conditions, clock, total: 0, counts: Default::default() }
    }

    pub(crate) fn facets(self) -> Facets {
        let [categories, tool_types, capabilities, statuses] = self.counts.map(commonest);
        Facets { total: self.total, categories, tool_types, capabilities, statuses }
    }
}

impl Collector for Tally<'_> {
    fn threshold(&self) -> f32 {
        0.0
    }

    fn may_admit(&self, position: u32) -> bool {
        self.conditions.may_admit(position)
    }

    fn collect(&mut self, position: u32, _: f32) {
        let Some(row) = self.conditions.admitted(position) else { return };
        let [categories, tool_types, capabilities, statuses] = &mut self.counts;
        let add = |tally: &mut HashMap<_, u32>, value| *tally.entry(value).or_default() += 1;
        self.total += 1;
        add(categories, row.labels.category());
        add(tool_types, row.labels.tool_type());
        add(statuses, row.status(self.clock).into());
        row.labels.capabilities().for_each(|value| add(capabilities, value));
    }
}

fn commonest(tally: HashMap<&str, u32>) -> Vec<Count> {
    let mut counts: Vec<_> = tally.into_iter().collect();
    counts.sort_unstable_by_key(|&(value, count)| (Reverse(count), value));
    counts.truncate(limits::FACET_VALUES);
    counts.into_iter().map(|(value, count)| Count { value: value.into(), count }).collect()
}
