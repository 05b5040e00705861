//! A query's lists of postings in one segment, and what they add to a window of its documents.

use tantivy::{
    DocId, Result, Term, postings::BlockSegmentPostings, schema::IndexRecordOption::WithFreqs,
};

use super::{Plan, Snapshot, impact::TIERS, plan::POINTS};

/// Puts a tool whose name is the query above every other, with or without a model.
const EXACT_NAME: u32 = 40 * POINTS;

pub(super) struct List {
    postings: Box<BlockSegmentPostings>,
    /// A posting gives `weight` times the sum of `floor` and its frequency.
    weight: u32,
    floor: u32,
    /// The most that one gives.
    ceiling: u32,
    clause: usize,
    /// If its clause has several stems, that clause's index among such clauses.
    alternatives: Option<usize>,
    /// The most that this list and all later ones give one document.
    pub(super) bound: u32,
}

/// The lists in the snapshot's segment at `ordinal`, first those that give most for their length.
pub(super) fn open(snapshot: &Snapshot, ordinal: usize, plan: &Plan) -> Result<Vec<List>> {
    let (segment, fields) = (&snapshot.searcher.segment_readers()[ordinal], snapshot.fields);
    let mut lists = Vec::new();
    let mut add = |postings, weight: u32, (floor, ceiling): (u8, u8), clause, alternatives| {
        let postings = Box::new(postings);
        let (floor, ceiling) = (floor.into(), weight * u32::from(ceiling));
        lists.push(List { postings, weight, floor, ceiling, clause, alternatives, bound: 0 });
    };
    let (stems, mut numbers) = (segment.inverted_index(fields.stems)?, 0..);
    for (index, clause) in plan.clauses.iter().enumerate() {
        let alternatives = (clause.weighted_stems().len() > 1).then(|| numbers.next()).flatten();
        for (stem, weight) in clause.weighted_stems() {
            for (tier, info) in TIERS.iter().zip(&stem.lists[ordinal]) {
                let Some(info) = info else { continue };
                let postings = stems.read_block_postings_from_terminfo(info, WithFreqs)?;
                add(postings, weight, (tier.floor, tier.ceiling), index, alternatives);
            }
        }
    }
    let name = Term::from_field_text(fields.name, &plan.name_key);
    if let Some(named) =
        segment.inverted_index(fields.name)?.read_block_postings(&name, WithFreqs)?
    {
        add(named, EXACT_NAME, (0, 1), plan.clauses.len(), None);
    }

    let merit = |list: &List| list.ceiling as f32 / list.postings.doc_freq() as f32;
    lists.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
    let (mut ceilings, mut bound) = (vec![0; plan.clauses.len() + 1], 0);
    for list in lists.iter_mut().rev() {
        let rise = list.ceiling.saturating_sub(ceilings[list.clause]);
        ceilings[list.clause] += rise;
        bound += rise;
        list.bound = bound;
    }
    Ok(lists)
}

/// The points of some documents, each in a slot of its own.
#[derive(Default)]
pub(super) struct Sums {
    pub(super) points: Vec<u32>,
    /// What each clause with several stems has given so far.
    given: Vec<Vec<u32>>,
}

impl Sums {
    pub(super) fn reset(&mut self, slots: usize, plan: &Plan) {
        let clauses = plan.clauses.iter().filter(|it| it.weighted_stems().len() > 1).count();
        self.given.resize(clauses, Vec::new());
        for column in self.given.iter_mut().chain([&mut self.points]) {
            column.clear();
            column.resize(slots, 0);
        }
    }

    /// Adds all of `list` in the window that starts at document `start`.
    pub(super) fn add_window(&mut self, list: &mut List, start: DocId) {
        let end = start + self.points.len() as u32;
        let (weight, floor) = (list.weight, list.floor);
        let mut from = list.postings.seek(start);
        loop {
            let (docs, frequencies) = (list.postings.docs(), list.postings.freqs());
            let is_last = docs.last().is_none_or(|last| *last >= end);
            let to = if is_last { docs.partition_point(|doc| *doc < end) } else { docs.len() };
            let postings = docs[from..to].iter().zip(&frequencies[from..to]);
            // The limit on a query's words keeps every sum far below overflow.
            let entries = postings.map(move |(doc, frequency)| {
                (doc.wrapping_sub(start), weight.wrapping_mul(floor.wrapping_add(*frequency)))
            });
            self.add(list.alternatives, entries);
            if is_last {
                return;
            }
            list.postings.advance();
            from = 0;
        }
    }

    /// Adds what `list` has for these documents, which come in order, each with its slot.
    pub(super) fn add_each(&mut self, list: &mut List, docs: impl Iterator<Item = (DocId, u32)>) {
        let List { postings, weight, floor, alternatives, .. } = list;
        let mut next = 0;
        let found = docs.filter_map(|(doc, slot)| {
            let at = (doc >= next).then(|| postings.seek(doc))?;
            next = postings.doc(at);
            (next == doc).then(|| (slot, *weight * (*floor + postings.freq(at))))
        });
        self.add(*alternatives, found);
    }

    fn add(&mut self, alternatives: Option<usize>, entries: impl Iterator<Item = (u32, u32)>) {
        let sums = &mut self.points[..];
        let Some(clause) = alternatives else {
            for (slot, points) in entries {
                sums[slot as usize] = sums[slot as usize].wrapping_add(points);
            }
            return;
        };
        let given = &mut self.given[clause][..sums.len()];
        for (slot, points) in entries {
            let (sum, given) = (&mut sums[slot as usize], &mut given[slot as usize]);
            let best = points.max(*given);
            *sum = sum.wrapping_add(best.wrapping_sub(*given));
            *given = best;
        }
    }
}
