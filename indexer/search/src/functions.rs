//! Chooses the functions that a hit names.
//!
//! A task may ask for several things. Each *aspect* of it, such as a stretch of its words or a file
//! that it names, scores the functions by itself, and one that has been served then counts for less.

use crate::limits;

/// What is taken off an aspect's scores for each function that it has chosen.
const SERVED: f32 = 0.12;

/// The best functions that are `allowed`, by index, in order. `aspects` has each one's score for
/// each function, which is zero if that does not match.
pub(crate) fn choose(aspects: &[Vec<f32>], allowed: impl Fn(usize) -> bool) -> Vec<usize> {
    let (mut chosen, mut served) = (Vec::new(), vec![0.0; aspects.len()]);
    while chosen.len() < limits::MATCHED_FUNCTIONS {
        let mut best: Option<(f32, usize, usize)> = None;
        for (aspect, scores) in aspects.iter().enumerate() {
            for (function, score) in scores.iter().enumerate().filter(|(_, score)| **score > 0.0) {
                let score = score - served[aspect];
                let is_better = best.is_none_or(|(most, ..)| score > most);
                if is_better && !chosen.contains(&function) && allowed(function) {
                    best = Some((score, aspect, function));
                }
            }
        }
        let Some((_, aspect, function)) = best else { break };
        served[aspect] += SERVED;
        chosen.push(function);
    }
    chosen
}
