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
/// What a step that a path or a URL implies counts for, against the query itself.
const IMPLIED: f32 = 0.6;
/// Steps in one point of blended score. They let like tools tie, and earnings decide.
const STEPS: f32 = 200.0;
/// The similar tools that each try starts from, beyond a page of them. The last try takes all.
const TRIES: [usize; 2] = [256, 4_096];

/// A query's vectors, and the tools' to compare them with.
pub(crate) struct Meaning<'a> {
    parts: Vec<Part>,
    vectors: &'a RwLock<Vectors>,
}

impl<'a> Meaning<'a> {
    pub(super) fn of(
        request: &Request,
        model: &Model,
        vectors: &'a RwLock<Vectors>,
    ) -> Result<Self, SearchError> {
        let mut parts = vec![Part::new(model.query(&request.prose)?, 1.0)];
        for step in &request.steps {
            parts.push(Part::new(model.fixed_query(step)?, IMPLIED));
        }
        Ok(Self { parts, vectors })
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
        let mut neighbours = Neighbours::new(similarity, conditions, MATCHING);
        let mut counts = wanted.into_iter().flat_map(|page| TRIES.map(|more| page + more));
        loop {
            let nearest = &neighbours.nearest(counts.next())?;
            let total_weight = plan.total_weight().max(f32::EPSILON);
            let mut blend = Blend { blended: new(), similarity, nearest, conditions, total_weight };
            let scores = snapshot.scores(plan, conditions.table, &nearest.tools);
            for (position, text) in nearest.tools.iter().zip(scores.map_err(text_error)?) {
                blend.add(*position, text);
            }
            snapshot.collect(plan, conditions.table, &mut blend).map_err(text_error)?;
            let wordless = self::blend(0.0, nearest.ceiling);
            if wordless == 0.0 || wordless < blend.blended.threshold() {
                return Ok(blend.blended);
            }
        }
    }

    /// Turns the text scores of a tool's functions into blended ones.
    pub(crate) fn blend_functions(&self, position: u32, scores: &mut [f32]) {
        let vectors = self.vectors.read();
        let similarity = Similarity::new(&self.parts, &vectors);
        let ids = vectors.of_tool(position).iter().skip(1);
        let similarities = Vec::from_iter(ids.map(|id| similarity.of_vector(*id)));
        // A function with no vector is not held to be further off than any other.
        let closest = similarities.iter().copied().fold(0.0, f32::max);
        for (function, score) in scores.iter_mut().enumerate() {
            let presumed = if *score > 0.0 { closest } else { 0.0 };
            *score = blend(
                FUNCTION_TEXT_WEIGHT * *score,
                similarities.get(function).copied().unwrap_or(presumed),
            );
        }
    }
}

/// Takes text scores, and hands on blended ones.
struct Blend<'a, C> {
    blended: C,
    similarity: &'a Similarity<'a>,
    nearest: &'a Nearest,
    conditions: &'a Conditions<'a>,
    total_weight: f32,
}

impl<C: Collector> Blend<'_, C> {
    fn add(&mut self, position: u32, text: f32) {
        // Until a tool has vectors, the share of the words that it matches stands in.
        let share = || (text / self.total_weight).min(1.0);
        let score =
            blend(TEXT_WEIGHT * text, self.similarity.of_tool(position).unwrap_or_else(share));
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
fn blend(text: f32, similarity: f32) -> f32 {
    if text == 0.0 && similarity < MATCHING {
        return 0.0;
    }
    ((similarity + text) * STEPS).ceil() / STEPS
}
