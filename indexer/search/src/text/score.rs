//! Scores tools, and the functions of those on a page.

use tantivy::{
    DocId, DocSet, InvertedIndexReader, Result, TERMINATED, Term,
    postings::Postings,
    schema::{Field, IndexRecordOption},
};

use super::{Plan, Snapshot, document::IMPACT_STEPS};
use crate::table::{Table, slot};

/// Puts a tool whose name is the query above every other, with or without a model.
const EXACT_NAME: f32 = 30.0;

impl Snapshot {
    /// The score of every position of `table`: zero where nothing matches.
    ///
    /// Each tool's sum is made in the order of the clauses, so it is the same in any segment.
    pub(crate) fn scores(&self, plan: &Plan, table: &Table) -> Result<Vec<f32>> {
        let fields = self.fields;
        let mut scores = vec![0.0; table.end() as usize];
        let mut best = Vec::new();
        for (segment, digest) in self.segments() {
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
            for (sum, position) in sums.iter_mut().zip(&digest.positions) {
                *sum *= table.sales_factor(*position);
            }
            let name = Term::from_field_text(fields.name, &plan.name_key);
            let names = segment.inverted_index(fields.name)?;
            docs_with(&names, &name)?.for_each(|doc| sums[doc as usize] += EXACT_NAME);

            for (doc, (sum, position)) in sums.iter().zip(&digest.positions).enumerate() {
                if !segment.is_deleted(doc as DocId) {
                    *slot(&mut scores, *position) = *sum;
                }
            }
        }
        Ok(scores)
    }

    /// For each of `positions`, the scores of its functions, up to the last that matches.
    pub(crate) fn function_scores(&self, plan: &Plan, positions: &[u32]) -> Result<Vec<Vec<f32>>> {
        let Self { fields, searcher, .. } = self;
        let mut scores = vec![Vec::new(); positions.len()];
        let mut places = Vec::new();
        for segment in searcher.segment_readers() {
            let index = segment.inverted_index(fields.position)?;
            let mut docs: Vec<(DocId, usize)> = Vec::new();
            for (hit, position) in positions.iter().enumerate() {
                let term = Term::from_field_u64(fields.position, (*position).into());
                let live = docs_with(&index, &term)?.find(|doc| !segment.is_deleted(*doc));
                docs.extend(live.map(|doc| (doc, hit)));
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

/// The documents that have `term`, deleted ones too.
fn docs_with(index: &InvertedIndexReader, term: &Term) -> Result<impl Iterator<Item = DocId>> {
    let mut postings = index.read_postings(term, IndexRecordOption::Basic)?;
    let first = postings.as_ref().map(DocSet::doc);
    let docs = std::iter::successors(first, move |doc| {
        postings.as_mut().filter(|_| *doc != TERMINATED).map(DocSet::advance)
    });
    Ok(docs.take_while(|doc| *doc != TERMINATED))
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
            for (doc, frequency) in blocks.docs().iter().zip(blocks.freqs()) {
                visit(*doc as usize, *frequency as f32);
            }
            blocks.advance();
        }
    }
    Ok(())
}
