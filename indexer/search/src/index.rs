//! The index: its changes, and the steps of a query.

use std::{borrow::Borrow, path::Path};

use parking_lot::{RwLock, RwLockReadGuard};
use toolbooth_protocol::{Amount, ToolDefinition};

use crate::{
    Attributes, Facets, Hit, Page, Query, SearchError, Sort,
    error::text_error,
    facets,
    filter::{Conditions, Marks},
    limits,
    order::{self, Cursor},
    semantic::{Meaning, Semantic},
    table::{Labels, Table},
    text::{Plan, Snapshot, Text},
};

/// Every tool, by its registration position, which counts up from zero or one with no wide gaps.
///
/// An index starts empty and lives in memory: feed it every tool after [`Index::open`], in batches
/// of a few thousand, then each change. A tool is found once it has both text and attributes. All
/// methods block, so async callers use `spawn_blocking`; queries run while the index is written.
pub struct Index {
    table: RwLock<Table>,
    text: Text,
    semantic: Option<Semantic>,
}

impl Index {
    /// Opens an empty index. `embedding_model` is a folder or a Hugging Face name, which is
    /// downloaded if need be.
    ///
    /// `cache` keeps vectors across restarts, and is untouched without a model. It may be shared
    /// between processes, and deleted at any time.
    pub fn open(
        cache: impl AsRef<Path>,
        embedding_model: Option<&str>,
    ) -> Result<Self, SearchError> {
        let semantic = embedding_model.map(|model| Semantic::open(cache.as_ref(), model));
        Ok(Self {
            table: RwLock::default(),
            text: Text::new().map_err(text_error)?,
            semantic: semantic.transpose()?,
        })
    }

    /// Sets each tool's name, description, category, capabilities, type, DID, gateway and
    /// functions, or with `None` removes the tool from all results. Other fields are not read.
    ///
    /// The change is searchable on return; vectors follow in the background. A call costs a few
    /// milliseconds however few tools it has, unless it has none.
    pub fn set_text<T: Borrow<ToolDefinition>>(
        &self,
        tools: impl IntoIterator<Item = (u32, Option<T>)>,
    ) -> Result<(), SearchError> {
        let mut change = self.text.change();
        let mut labels = Vec::new();
        for (position, tool) in tools {
            let tool = tool.as_ref().map(Borrow::borrow);
            change.set(position, tool).map_err(text_error)?;
            labels.push((position, tool.map(Labels::new)));
            if let Some(semantic) = &self.semantic {
                semantic.set(position, tool);
            }
        }
        if labels.is_empty() {
            return Ok(());
        }
        let committed = change.commit().map_err(text_error)?;

        let mut table = self.table.write();
        change.publish(committed);
        labels.into_iter().for_each(|(position, labels)| table.set_labels(position, labels));
        Ok(())
    }

    /// Sets each tool's attributes, before or after its text. Nothing is indexed again.
    pub fn set_attributes(&self, tools: impl IntoIterator<Item = (u32, Attributes)>) {
        let mut table = self.table.write();
        tools.into_iter().for_each(|(position, new)| table.set_attributes(position, new));
    }

    /// One page of the tools that match.
    pub fn search(&self, query: &Query) -> Result<Page, SearchError> {
        if !(1..=limits::PAGE).contains(&query.limit) {
            return Err(SearchError::InvalidLimit(query.limit));
        }
        let cursor = Cursor::read(query)?;
        let matches = self.matches(query, cursor.as_ref())?;
        let conditions = Conditions::of(query);

        let (count, after) = (query.limit + 1, cursor.as_ref().map(|cursor| &cursor.last));
        let scored = matches.scored(conditions.marks);
        let row = |position| matches.table.row(position);
        let admit = |row| conditions.admit(row);
        // Starting at the end where the winners are spares the heap.
        let mut keys = match query.sort {
            Sort::Newest => order::first(count, query.sort, after, scored.rev(), row, admit),
            _ => order::first(count, query.sort, after, scored, row, admit),
        };
        let more = keys.len() > query.limit;
        keys.truncate(query.limit);

        let hits = matches
            .hits(&Vec::from_iter(keys.iter().map(|key| key.position)), query.filter.max_price)?;
        let rarities = matches.text.as_ref().map(|text| text.plan.rarities()).unwrap_or_default();
        let last = keys.pop().filter(|_| more);
        Ok(Page { hits, next_cursor: last.map(|last| Cursor::write(query, rarities, last)) })
    }

    /// Counts all the tools that match, whatever the query's sort, limit and cursor.
    pub fn facets(&self, query: &Query) -> Result<Facets, SearchError> {
        let matches = self.matches(query, None)?;
        let conditions = Conditions::of(query);
        let possible = matches.scored(conditions.marks).filter(|(_, _, possible)| *possible);
        let rows = possible.filter_map(|(position, ..)| matches.table.row(position));
        Ok(facets::count(rows.filter(|row| conditions.admit(*row)), query.clock))
    }

    /// How many tools still wait for their vectors. `None` without a model.
    pub fn pending_vectors(&self) -> Option<usize> {
        self.semantic.as_ref().map(Semantic::pending)
    }

    fn matches(&self, query: &Query, cursor: Option<&Cursor>) -> Result<Matches<'_>, SearchError> {
        if query.text.len() > limits::QUERY_BYTES {
            return Err(SearchError::QueryTooLong(query.text.len()));
        }
        let words = query.text.trim();
        if words.is_empty() {
            let table = self.table.read();
            return Ok(Matches { scores: vec![0.0; table.end() as usize], table, text: None });
        }
        // The model is the slow step, so it runs before the table is locked.
        let meaning = self.semantic.as_ref().map(|model| model.meaning(words)).transpose()?;
        let table = self.table.read();
        let snapshot = self.text.snapshot();

        let mut plan = snapshot.plan(words).map_err(text_error)?;
        if let Some(cursor) = cursor {
            plan.restore(&cursor.rarities);
        }
        let mut scores = snapshot.scores(&plan, &table).map_err(text_error)?;
        if let Some(meaning) = &meaning {
            meaning.blend_tools(&mut scores, plan.total_weight());
        }
        Ok(Matches { table, scores, text: Some(TextMatches { snapshot, plan, meaning }) })
    }
}

/// The tools that match a query's text, before any filter.
struct Matches<'a> {
    table: RwLockReadGuard<'a, Table>,
    scores: Vec<f32>,
    /// `None` when there is no text, and every tool matches.
    text: Option<TextMatches<'a>>,
}

struct TextMatches<'a> {
    snapshot: Snapshot,
    plan: Plan,
    meaning: Option<Meaning<'a>>,
}

impl Matches<'_> {
    /// Each position with its score, and whether it matches and may have the `wanted` marks.
    fn scored(&self, wanted: Marks) -> impl DoubleEndedIterator<Item = (u32, f32, bool)> {
        let all_match = self.text.is_none();
        let columns = self.scores.iter().zip(self.table.marks()).enumerate();
        columns.map(move |(position, (score, marks))| {
            (position as u32, *score, marks.may_have(wanted) & (all_match | (*score != 0.0)))
        })
    }

    fn hits(&self, positions: &[u32], max_price: Option<Amount>) -> Result<Vec<Hit>, SearchError> {
        let mut functions = vec![Vec::new(); positions.len()];
        if let Some(TextMatches { snapshot, plan, meaning }) = &self.text {
            functions = snapshot.function_scores(plan, positions).map_err(text_error)?;
            if let Some(meaning) = meaning {
                let each = positions.iter().zip(&mut functions);
                each.for_each(|(&position, scores)| meaning.blend_functions(position, scores));
            }
        }
        let hits = positions.iter().zip(functions).filter_map(|(&position, scores)| {
            let row = self.table.row(position)?;
            let fits = |index| max_price.is_none_or(|most| row.function_price(index) <= most);
            let matching =
                scores.iter().enumerate().filter(|(index, score)| **score > 0.0 && fits(*index));
            let best = matching.min_by(|(_, a), (_, b)| b.total_cmp(a)).map(|(index, _)| index);
            Some(Hit {
                position,
                score: self.scores[position as usize],
                function: best
                    .and_then(|index| row.labels.functions.iter().nth(index))
                    .map(Into::into),
                function_price: best.map(|index| row.function_price(index)),
                lowest_price: row.lowest_price(),
            })
        });
        Ok(hits.collect())
    }
}
