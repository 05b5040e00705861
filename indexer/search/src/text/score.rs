//! Scores tools, and the functions of those on a page.

use tantivy::{
    DocId, DocSet, InvertedIndexReader, Result, TERMINATED, Term,
    postings::Postings,
    schema::{Field, IndexRecordOption},
};

use super::{POSITION, Plan, Snapshot, document::IMPACT_STEPS};
use crate::table::slot;

/// Puts a tool whose name is the query above every other, with or without a model.
const EXACT_NAME: f32 = 30.0;
const POSITIONS_PER_READ: usize = 512;

impl Snapshot {
    /// The score of every position below `end`: zero where nothing matches.
    ///
    /// Each tool's sum is made in the order of the clauses, so it is the same in any segment.
    pub(crate) fn scores(&self, plan: &Plan, end: u32) -> Result<Vec<f32>> {
        let Self { fields, searcher } = self;
        let mut scores = vec![0.0; end as usize];
        let mut best = Vec::new();
        for segment in searcher.segment_readers() {
            let index = segment.inverted_index(fields.stems)?;
            let mut sums = vec![0.0; segment.max_doc() as usize];
            for clause in &plan.clauses {
                let step = clause.weight() / IMPACT_STEPS as f32;
                if let [(stem, worth)] = &clause.stems[..] {
                    let add = |doc, impact| sums[doc] += step * (worth * impact);
                    for_each_posting(&index, fields.stems, stem, add)?;
                    continue;
                }
                best.clear();
                best.resize(sums.len(), 0.0_f32);
                for (stem, worth) in &clause.stems {
                    let raise = |doc: usize, impact: f32| best[doc] = best[doc].max(worth * impact);
                    for_each_posting(&index, fields.stems, stem, raise)?;
                }
                sums.iter_mut().zip(&best).for_each(|(sum, best)| *sum += step * best);
            }
            let names = segment.inverted_index(fields.name)?;
            for_each_posting(&names, fields.name, &plan.name_key, |doc, _| {
                sums[doc] += EXACT_NAME
            })?;

            let column = segment.fast_fields().u64(POSITION)?.values;
            let mut positions = [0; POSITIONS_PER_READ];
            for (first, sums) in (0..).step_by(positions.len()).zip(sums.chunks(positions.len())) {
                column.get_range(u64::from(first), &mut positions[..sums.len()]);
                for ((doc, sum), position) in (first..).zip(sums).zip(&positions) {
                    if !segment.is_deleted(doc) {
                        *slot(&mut scores, *position as u32) = *sum;
                    }
                }
            }
        }
        Ok(scores)
    }

    /// For each of `positions`, the scores of its functions, up to the last that matches.
    pub(crate) fn function_scores(&self, plan: &Plan, positions: &[u32]) -> Result<Vec<Vec<f32>>> {
        let Self { fields, searcher } = self;
        let mut scores = vec![Vec::new(); positions.len()];
        let mut places = Vec::new();
        for segment in searcher.segment_readers() {
            let index = segment.inverted_index(fields.position)?;
            let mut docs: Vec<(DocId, usize)> = Vec::new();
            for (hit, position) in positions.iter().enumerate() {
                let term = Term::from_field_u64(fields.position, (*position).into());
                if let Some(mut postings) = index.read_postings(&term, IndexRecordOption::Basic)? {
                    while postings.doc() != TERMINATED && segment.is_deleted(postings.doc()) {
                        postings.advance();
                    }
                    docs.extend((postings.doc() != TERMINATED).then(|| (postings.doc(), hit)));
                }
            }
            if docs.is_empty() {
                continue;
            }
            docs.sort_unstable();

            let index = segment.inverted_index(fields.functions)?;
            for clause in &plan.clauses {
                let mut best = vec![Vec::<f32>::new(); docs.len()];
                for (stem, worth) in &clause.stems {
                    let term = Term::from_field_text(fields.functions, stem);
                    let record = IndexRecordOption::WithFreqsAndPositions;
                    let Some(mut postings) = index.read_postings(&term, record)? else { continue };
                    for ((doc, _), best) in docs.iter().zip(&mut best) {
                        if postings.doc() <= *doc && postings.seek(*doc) == *doc {
                            postings.positions(&mut places);
                            for place in &places {
                                let best = slot(best, place / IMPACT_STEPS);
                                *best = best.max(worth * (place % IMPACT_STEPS) as f32);
                            }
                        }
                    }
                }
                let step = clause.weight() / IMPACT_STEPS as f32;
                for ((_, hit), best) in docs.iter().zip(best) {
                    for (function, best) in (0..).zip(best) {
                        *slot(&mut scores[*hit], function) += step * best;
                    }
                }
            }
        }
        Ok(scores)
    }
}

/// Visits each document that has `term`, deleted ones too, with the term's frequency.
fn for_each_posting(
    index: &InvertedIndexReader,
    field: Field,
    term: &str,
    mut visit: impl FnMut(usize, f32),
) -> Result<()> {
    let term = Term::from_field_text(field, term);
    if let Some(mut blocks) = index.read_block_postings(&term, IndexRecordOption::WithFreqs)? {
        while !blocks.docs().is_empty() {
            for (at, doc) in blocks.docs().iter().enumerate() {
                visit(*doc as usize, blocks.freq(at) as f32);
            }
            blocks.advance();
        }
    }
    Ok(())
}
