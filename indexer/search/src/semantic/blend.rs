//! Adds similarity of meaning to text scores.

use parking_lot::RwLock;

use crate::table::slot;

/// What one point of text score is worth, in cosine similarity.
const TEXT_WEIGHT: f32 = 0.035;
/// The similarity at which a tool matches with no word in common.
const MATCHING: f32 = 0.25;
/// The best of many functions is close to a query more often by chance, so each doubling of their
/// number takes this share off.
const CHANCE_PER_DOUBLING: f32 = 0.03;
/// Steps in one point of blended score. They let like tools tie, and earnings decide.
const STEPS: f32 = 200.0;

/// A query's vector, and the tools' to compare it with.
pub(crate) struct Meaning<'a> {
    pub(super) query: Vec<i8>,
    pub(super) vectors: &'a RwLock<Vec<Box<[i8]>>>,
}

impl Meaning<'_> {
    /// Turns text scores by position, which `total_weight` bounds, into blended ones.
    pub(crate) fn blend_tools(&self, scores: &mut [f32], total_weight: f32) {
        let all = self.vectors.read();
        for (score, vectors) in scores.iter_mut().zip(all.iter()) {
            let mut similarities = self.similarities(vectors);
            let discount = 1.0 - CHANCE_PER_DOUBLING * (similarities.len() as f32).log2();
            let similarity = match similarities.next() {
                Some(own) => similarities.fold(own, |best, next| best.max(next * discount)),
                // Until it has vectors, the share of the words that it matches stands in.
                None => (*score / total_weight.max(f32::EPSILON)).min(1.0),
            };
            *score = blend(*score, similarity);
        }
    }

    /// The same for the functions of one tool.
    pub(crate) fn blend_functions(&self, position: u32, scores: &mut Vec<f32>) {
        let all = self.vectors.read();
        let vectors = all.get(position as usize).map_or(&[][..], |vectors| vectors);
        let mut similarities: Vec<f32> = self.similarities(vectors).skip(1).collect();
        // A function with no vector is not held to be further off than any other.
        let closest = similarities.iter().copied().fold(0.0, f32::max);
        for score in scores.iter().skip(similarities.len()) {
            similarities.push(if *score > 0.0 { closest } else { 0.0 });
        }
        for (function, similarity) in (0..).zip(similarities) {
            let score = slot(scores, function);
            *score = blend(*score, similarity);
        }
    }

    fn similarities(&self, vectors: &[i8]) -> impl ExactSizeIterator<Item = f32> {
        vectors.chunks_exact(self.query.len()).map(|vector| {
            let products =
                vector.iter().zip(&self.query).map(|(a, b)| i32::from(*a) * i32::from(*b));
            products.fold(0, i32::wrapping_add) as f32 / super::model::scale(vector.len()).powi(2)
        })
    }
}

fn blend(text: f32, similarity: f32) -> f32 {
    if text == 0.0 && similarity < MATCHING {
        return 0.0;
    }
    ((similarity.max(0.0) + TEXT_WEIGHT * text) * STEPS).ceil() / STEPS
}
