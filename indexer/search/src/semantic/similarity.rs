//! How similar tools are to a query.

use std::{cell::Cell, hint::black_box};

use numkong::Dot;

use super::{model::scale, vectors::Vectors};

/// The best of many functions is close to a query more often by chance, so each doubling of their
/// number takes this share off.
const CHANCE_PER_DOUBLING: f32 = 0.01;
/// Places for the similarities of functions, which the copies and forks of a tool share.
const REMEMBERED: usize = 2_048;
const CACHE_LINE: usize = 64;

/// One vector of a query.
pub(super) struct Part {
    pub(super) vector: Vec<i8>,
    /// Turns a product of two vectors into a weighted similarity.
    factor: f32,
}

impl Part {
    /// `weight` is what a similarity to this vector counts for.
    pub(super) fn new(vector: Vec<i8>, weight: f32) -> Self {
        Self { factor: weight / scale(vector.len()).powi(2), vector }
    }

    pub(super) fn similarity(&self, other: &[i8]) -> f32 {
        self.factor * i8::dot(&self.vector, other).unwrap_or_default() as f32
    }
}

pub(super) struct Similarity<'a> {
    pub(super) parts: &'a [Part],
    pub(super) vectors: &'a Vectors,
    /// An id and its similarity, at the id's remainder.
    remembered: Vec<Cell<(u32, f32)>>,
}

impl<'a> Similarity<'a> {
    pub(super) fn new(parts: &'a [Part], vectors: &'a Vectors) -> Self {
        Self { parts, vectors, remembered: vec![Cell::new((u32::MAX, 0.0)); REMEMBERED] }
    }

    pub(super) fn of_vector(&self, id: u32) -> f32 {
        let vector = self.vectors.get(id);
        self.parts.iter().map(|part| part.similarity(vector)).fold(0.0, f32::max)
    }

    /// `None` if the tool has no vectors yet.
    pub(super) fn of_tool(&self, position: u32) -> Option<f32> {
        let (own, functions) = self.vectors.of_tool(position).split_first()?;
        let best = functions.iter().map(|id| self.of_function(*id)).fold(0.0, f32::max);
        let discount = 1.0 - CHANCE_PER_DOUBLING * (1.0 + functions.len() as f32).log2();
        Some(self.of_vector(*own).max(best * discount))
    }

    /// Reads a little of each tool's own vector. The processor then waits for all of them at once,
    /// where comparing them would wait for each in turn.
    pub(super) fn prefetch(&self, positions: &[u32]) {
        let own = positions.iter().filter_map(|at| self.vectors.of_tool(*at).first().copied());
        for id in Vec::from_iter(own) {
            let lines = self.vectors.get(id).iter().step_by(CACHE_LINE);
            black_box(lines.fold(0, |all, byte| all | byte));
        }
    }

    fn of_function(&self, id: u32) -> f32 {
        let place = &self.remembered[id as usize % REMEMBERED];
        if place.get().0 != id {
            place.set((id, self.of_vector(id)));
        }
        place.get().1
    }
}
