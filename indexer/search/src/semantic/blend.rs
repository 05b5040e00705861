//! Adds similarity of meaning to text scores.
//!
//! The most similar tools are scored first. Any other is at most as similar as the last of them, so
//! it needs a certain text score to reach the page, and text search can stop early as usual. If
//! similarity alone could still reach the page, it all starts again with more tools.

use parking_lot::RwLock;

use super::{
    Model,
    nearest::{Nearest, Neighbours},
    similarity::{Part, Similarity},
    vectors::Vectors,
};
use crate::{
    SearchError,
    error::text_error,
    filter::Conditions,
    order::Collector,
    request::Request,
    text::{Plan, Snapshot},
};

/// What one point of text score is worth, in cosine similarity.
const TEXT_WEIGHT: f32 = 0.03;
/// The same among one tool's functions, whose meanings are close together.
const FUNCTION_TEXT_WEIGHT: f32 = 0.06;
/// The similarity at which a tool matches with no word in common.
const MATCHING: f32 = 0.2;
/// The same for a sentence, whose names and numbers take it further from every tool.
const MATCHING_SENTENCE: f32 = 0.1;
/// What a step that a path or a URL implies counts for, against the query itself.
const IMPLIED: f32 = 0.6;
/// Steps in one point of blended score. They let like tools tie, and earnings decide.
const STEPS: f32 = 200.0;
/// The similar tools that each try starts from, beyond a page of them. The last try takes all.
const TRIES: [usize; 2] = [256, 4_096];

/// A query's vectors, and the tools' to compare them with.
pub(crate) struct Meaning<'a> {
    /// What tools are compared with.
    parts: Vec<Part>,
    /// What a tool's functions are.
    aspects: Vec<Part>,
    matching: f32,
    vectors: &'a RwLock<Vectors>,
}

impl<'a> Meaning<'a> {
    pub(super) fn of(
        request: &Request,
        model: &Model,
        vectors: &'a RwLock<Vectors>,
    ) -> Result<Self, SearchError> {
        let (whole, stretches) = model.query(&request.prose)?;
        let mut parts = vec![Part::new(whole.clone(), 1.0)];
        for step in &request.steps {
            parts.push(Part::new(model.fixed_query(step)?, IMPLIED));
        }
        let stated = [whole].into_iter().chain(stretches);
        let mut aspects = Vec::from_iter(stated.map(|vector| Part::new(vector, 1.0)));
        for action in request.actions() {
            aspects.push(Part::new(model.fixed_query(&action)?, IMPLIED));
        }
        let matching = if request.is_sentence() { MATCHING_SENTENCE } else { MATCHING };
        Ok(Self { parts, aspects, matching, vectors })
    }

    /// A `new` collector that has met the matches with their blended scores: enough for a page of
    /// `wanted`, or else all.
    pub(crate) fn collect<C: Collector>(
        &self,
        snapshot: &Snapshot,
        plan: &Plan,
        conditions: &Conditions,
        wanted: Option<usize>,
        new: impl Fn() -> C,
    ) -> Result<C, SearchError> {
        let vectors = self.vectors.read();
        let similarity = &Similarity::new(&self.parts, &vectors);
        let mut neighbours = Neighbours::new(similarity, conditions, self.matching);
        let mut counts = wanted.into_iter().flat_map(|page| TRIES.map(|more| page + more));
        loop {
            let nearest = &neighbours.nearest(counts.next())?;
            let total_weight = plan.total_weight().max(f32::EPSILON);
            let (blended, matching) = (new(), self.matching);
            let mut blend =
                Blend { blended, similarity, nearest, conditions, total_weight, matching };
            let scores = snapshot.scores(plan, conditions.table, &nearest.tools);
            for (position, text) in nearest.tools.iter().zip(scores.map_err(text_error)?) {
                blend.add(*position, text);
            }
            snapshot.collect(plan, conditions.table, &mut blend).map_err(text_error)?;
            let wordless = self::blend(0.0, nearest.ceiling, matching);
            if wordless == 0.0 || wordless < blend.blended.threshold() {
                return Ok(blend.blended);
            }
        }
    }

    /// The blended scores of a tool's functions for each aspect, from their `text` scores.
    pub(crate) fn blend_functions(&self, position: u32, text: &[f32]) -> Vec<Vec<f32>> {
        let vectors = self.vectors.read();
        let ids = vectors.of_tool(position).get(1..).unwrap_or_default();
        let scores = |aspect: &Part| {
            let similarities =
                Vec::from_iter(ids.iter().map(|id| aspect.similarity(vectors.get(*id))));
            // A function with no vector is not held to be further off than any other.
            let closest = similarities.iter().copied().fold(0.0, f32::max);
            let score = |(function, text): (usize, &f32)| {
                let presumed = if *text > 0.0 { closest } else { 0.0 };
                let similarity = similarities.get(function).copied().unwrap_or(presumed);
                blend(FUNCTION_TEXT_WEIGHT * text, similarity.max(0.0), self.matching)
            };
            text.iter().enumerate().map(score).collect()
        };
        self.aspects.iter().map(scores).collect()
    }
}

/// Takes text scores, and hands on blended ones.
struct Blend<'a, C> {
    blended: C,
    similarity: &'a Similarity<'a>,
    nearest: &'a Nearest,
    conditions: &'a Conditions<'a>,
    total_weight: f32,
    matching: f32,
}

impl<C: Collector> Blend<'_, C> {
    fn add(&mut self, position: u32, text: f32) {
        // Until a tool has vectors, the share of the words that it matches stands in.
        let share = || (text / self.total_weight).min(1.0);
        let similarity = self.similarity.of_tool(position).unwrap_or_else(share);
        let score = blend(TEXT_WEIGHT * text, similarity, self.matching);
        if score > 0.0 {
            self.blended.collect(position, score);
        }
    }
}

impl<C: Collector> Collector for Blend<'_, C> {
    fn threshold(&self) -> f32 {
        let least = self.blended.threshold() - 1.01 / STEPS;
        let with_vectors = (least - self.nearest.ceiling) / TEXT_WEIGHT;
        match self.similarity.vectors.pending().is_empty() {
            true => with_vectors.max(0.0),
            false => with_vectors.min(least / (TEXT_WEIGHT + self.total_weight.recip())).max(0.0),
        }
    }

    fn may_admit(&self, position: u32) -> bool {
        self.blended.may_admit(position)
    }

    fn collect(&mut self, position: u32, text: f32) {
        if text >= self.threshold()
            && self.conditions.admitted(position).is_some()
            && self.nearest.tools.binary_search(&position).is_err()
        {
            self.add(position, text);
        }
    }
}

/// `text` has been weighted.
fn blend(text: f32, similarity: f32, matching: f32) -> f32 {
    if text == 0.0 && similarity < matching {
        return 0.0;
    }
    ((similarity + text) * STEPS).ceil() / STEPS
}
