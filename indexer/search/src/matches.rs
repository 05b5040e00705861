//! The steps of a query, over the index as it is at one moment.

use std::collections::BTreeSet;

use parking_lot::{RwLock, RwLockReadGuard};

use crate::{
    Facets, Hit, Page, Query, SearchError, Sort,
    error::text_error,
    facets::Tally,
    filter::Conditions,
    functions,
    leaders::{Found, Leaders},
    limits,
    order::{Basis, Collector, Cursor, First, Span},
    request::Request,
    semantic::{Meaning, Semantic},
    table::{Row, Table},
    text::{Plan, Snapshot, Text},
};

pub(crate) struct Matches<'a> {
    query: &'a Query,
    table: RwLockReadGuard<'a, Table>,
    /// `None` when there is no text, and every tool matches.
    text: Option<TextMatches<'a>>,
}

struct TextMatches<'a> {
    snapshot: Snapshot,
    plan: Plan,
    meaning: Option<Meaning<'a>>,
}

impl<'a> Matches<'a> {
    pub(crate) fn new(
        query: &'a Query,
        table: &'a RwLock<Table>,
        text: &Text,
        semantic: Option<&'a Semantic>,
    ) -> Result<Self, SearchError> {
        if query.text.len() > limits::QUERY_BYTES {
            return Err(SearchError::QueryTooLong(query.text.len()));
        }
        let request = Request::read(query.text.trim());
        if request.text.is_empty() {
            return Ok(Self { query, table: table.read(), text: None });
        }
        // The model is the slow step, so it runs before the table is locked.
        let meaning = semantic.map(|model| model.meaning(&request)).transpose()?;
        let table = table.read();
        let snapshot = text.snapshot();
        let plan = snapshot.plan(&request).map_err(text_error)?;
        Ok(Self { query, table, text: Some(TextMatches { snapshot, plan, meaning }) })
    }

    pub(crate) fn page(mut self, cursor: Option<Cursor<'static>>) -> Result<Page, SearchError> {
        if let (Some(text), Some(cursor)) = (&mut self.text, &cursor) {
            text.plan.restore(&cursor.basis.rarities);
        }
        let basis = cursor.as_ref().map_or_else(|| self.basis(), |cursor| cursor.basis.clone());
        let (query, conditions) = (self.query, Conditions::of(self.query, &self.table));
        let (mut found, leaders) = self.find(&conditions, cursor, basis.end)?;
        let more = found.len() > query.limit;
        found.truncate(query.limit);

        let hits =
            found.iter().filter_map(|(key, score)| self.hit(key.position, *score).transpose());
        let hits = hits.collect::<Result<_, _>>()?;
        let among_leaders = found.len() <= leaders;
        let last = found.pop().filter(|_| more);
        let next_cursor = last.map(|(last, _)| Cursor::write(query, basis, among_leaders, last));
        Ok(Page { hits, next_cursor })
    }

    fn basis(&self) -> Basis {
        Basis {
            rarities: self.text.as_ref().map(|text| text.plan.rarities()).unwrap_or_default(),
            is_blended: self.text.as_ref().is_some_and(|text| text.meaning.is_some()),
            end: self.table.end(),
        }
    }

    /// More than a page of matches after `cursor`, if there are as many, and how many of them lead.
    fn find<'t>(
        &self,
        conditions: &Conditions<'t>,
        cursor: Option<Cursor<'t>>,
        end: u32,
    ) -> Result<(Vec<Found<'t>>, usize), SearchError> {
        let (query, wanted) = (self.query, self.query.limit + 1);
        let search = |span: Span<'t, '_>| {
            let first = || First::new(conditions, query, span);
            let length = query.stops_early().then_some(span.length);
            self.collect(conditions, length, first).map(First::into_keys)
        };
        let mut leaders = Leaders { found: Vec::new(), are_all: false };
        if self.text.is_some() && query.sort == Sort::Relevance && query.filter.owner.is_none() {
            let count = if cursor.is_some() { limits::LEADERS } else { wanted };
            leaders = Leaders::find(conditions.table, count, end, search)?;
        }
        let Leaders { mut found, are_all } = leaders;
        let leading = BTreeSet::from_iter(found.iter().map(|(key, _)| key.position));
        if let Some(cursor) = &cursor {
            found.retain(|(key, _)| cursor.among_leaders && *key > cursor.last);
        }

        let leaders = found.len();
        if leaders < wanted && !are_all {
            let after = cursor.as_ref().filter(|it| !it.among_leaders).map(|it| &it.last);
            let skips = |row: Row| leading.contains(&row.position);
            found.extend(search(Span { after, length: wanted - leaders, skips: &skips })?);
        }
        Ok((found, leaders))
    }

    pub(crate) fn facets(self) -> Result<Facets, SearchError> {
        let conditions = Conditions::of(self.query, &self.table);
        Ok(self.collect(&conditions, None, || Tally::new(&conditions, self.query.clock))?.facets())
    }

    /// A `new` collector that has met enough matches for a page of `wanted`, or else all.
    fn collect<C: Collector>(
        &self,
        conditions: &Conditions,
        wanted: Option<usize>,
        new: impl Fn() -> C,
    ) -> Result<C, SearchError> {
        match &self.text {
            Some(TextMatches { snapshot, plan, meaning: Some(meaning) }) => {
                meaning.collect(snapshot, plan, conditions, wanted, new)
            }
            Some(TextMatches { snapshot, plan, meaning: None }) => {
                let mut collector = new();
                snapshot.collect(plan, &self.table, &mut collector).map_err(text_error)?;
                Ok(collector)
            }
            None => {
                let mut collector = new();
                let collect = |position| collector.collect(position, 0.0);
                // Starting at the end where the winners are spares the heap.
                match self.query.sort {
                    Sort::Newest => conditions.candidates().rev().for_each(collect),
                    _ => conditions.candidates().for_each(collect),
                }
                Ok(collector)
            }
        }
    }

    fn hit(&self, position: u32, score: f32) -> Result<Option<Hit>, SearchError> {
        let Some(row) = self.table.row(position) else { return Ok(None) };
        let mut functions = Vec::new();
        if let Some(TextMatches { snapshot, plan, meaning }) = &self.text {
            let details = snapshot.details(position).map_err(text_error)?;
            let scores = details.function_scores(plan);
            let aspects = match meaning {
                Some(meaning) => meaning.blend_functions(position, &scores),
                None => vec![scores],
            };
            let price = |index: usize| row.price_within(details.functions[index].1);
            let fits = |index| self.query.filter.max_price.is_none_or(|most| price(index) <= most);
            let named = |index: usize| (details.functions[index].0.clone(), price(index));
            functions.extend(functions::choose(&aspects, fits).into_iter().map(named));
        }
        Ok(Some(Hit { position, score, functions, lowest_price: row.lowest_price() }))
    }
}
