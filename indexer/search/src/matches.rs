//! The steps of a query, over the index as it is at one moment.

use parking_lot::{RwLock, RwLockReadGuard};

use crate::{
    Facets, Hit, Page, Query, SearchError, Sort,
    error::text_error,
    facets::Tally,
    filter::Conditions,
    limits,
    order::{Collector, Cursor, First},
    request::Request,
    semantic::{Meaning, Semantic},
    table::Table,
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

    pub(crate) fn page(mut self, cursor: Option<Cursor>) -> Result<Page, SearchError> {
        if let (Some(text), Some(cursor)) = (&mut self.text, &cursor) {
            text.plan.restore(&cursor.rarities);
        }
        let (query, conditions) = (self.query, Conditions::of(self.query, &self.table));
        let after = cursor.as_ref().map(|cursor| &cursor.last);
        let first = || First::new(&conditions, query, after);
        let wanted = query.stops_early().then_some(query.limit);
        let mut keys = self.collect(&conditions, wanted, first)?.into_keys();
        let more = keys.len() > query.limit;
        keys.truncate(query.limit);

        let hits =
            keys.iter().filter_map(|(key, score)| self.hit(key.position, *score).transpose());
        let hits = hits.collect::<Result<_, _>>()?;
        let rarities = self.text.as_ref().map(|text| text.plan.rarities()).unwrap_or_default();
        let last = keys.pop().filter(|_| more);
        Ok(Page { hits, next_cursor: last.map(|(last, _)| Cursor::write(query, rarities, last)) })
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
        let mut best = None;
        if let Some(TextMatches { snapshot, plan, meaning }) = &self.text {
            let details = snapshot.details(position).map_err(text_error)?;
            let mut scores = details.function_scores(plan);
            if let Some(meaning) = meaning {
                meaning.blend_functions(position, &mut scores);
            }
            let priced =
                details.functions.into_iter().map(|(name, own)| (name, row.price_within(own)));
            let fits = |price| self.query.filter.max_price.is_none_or(|most| price <= most);
            let matching =
                priced.zip(scores).filter(|((_, price), score)| *score > 0.0 && fits(*price));
            best = matching.min_by(|(_, a), (_, b)| b.total_cmp(a)).map(|(function, _)| function);
        }
        let (function, function_price) = best.unzip();
        Ok(Some(Hit {
            position,
            score,
            function,
            function_price,
            lowest_price: row.lowest_price(),
        }))
    }
}
