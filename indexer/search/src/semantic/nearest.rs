//! How similar tools are to a query, and which are the most similar.

use numkong::Dot;

use super::{model::scale, vectors::Vectors};
use crate::{SearchError, filter::Conditions};

/// The best of many functions is close to a query more often by chance, so each doubling of their
/// number takes this share off.
const CHANCE_PER_DOUBLING: f32 = 0.01;
/// Up to this many tools are compared one by one, which is exact.
const SCANNED_TOOLS: u32 = 8_192;
/// The graph is searched past the tools that a filter turns down. So if it admits less than one in
/// this many, those are compared one by one too.
const SCANNED_SHARE: u32 = 12;
/// Tools that a filter is tried on, to estimate how many it admits.
const SAMPLE: u32 = 512;

/// One vector of a query, and what a similarity to it counts for.
pub(super) struct Part {
    pub(super) vector: Vec<i8>,
    pub(super) weight: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Similarity<'a> {
    pub(super) parts: &'a [Part],
    pub(super) vectors: &'a Vectors,
}

pub(super) struct Nearest {
    /// In order of position.
    pub(super) tools: Vec<u32>,
    /// No other tool that passes the filter is more similar, as far as the graph can tell.
    pub(super) ceiling: f32,
}

impl Part {
    fn similarity(&self, other: &[i8]) -> f32 {
        let product = i8::dot(&self.vector, other).unwrap_or_default();
        self.weight * product as f32 / scale(other.len()).powi(2)
    }
}

impl Similarity<'_> {
    pub(super) fn of_vector(self, id: u32) -> f32 {
        let vector = self.vectors.get(id);
        self.parts.iter().map(|part| part.similarity(vector)).fold(0.0, f32::max)
    }

    /// `None` if the tool has no vectors yet.
    pub(super) fn of_tool(self, position: u32) -> Option<f32> {
        let (own, functions) = self.vectors.of_tool(position).split_first()?;
        let best = functions.iter().map(|id| self.of_vector(*id)).fold(0.0, f32::max);
        let discount = 1.0 - CHANCE_PER_DOUBLING * (1.0 + functions.len() as f32).log2();
        Some(self.of_vector(*own).max(best * discount))
    }

    /// About the `count` most similar tools that pass the filter, or all that are `least` similar.
    pub(super) fn nearest(
        self,
        conditions: &Conditions,
        count: Option<usize>,
        least: f32,
    ) -> Result<Nearest, SearchError> {
        let mut nearest = match count {
            Some(count) if admits_many(conditions) => self.search_graph(conditions, count)?,
            _ => self.scan(conditions, count.unwrap_or(usize::MAX), least),
        };
        nearest.tools.sort_unstable();
        nearest.tools.dedup();
        Ok(nearest)
    }

    fn scan(self, conditions: &Conditions, count: usize, least: f32) -> Nearest {
        let admitted = (0..conditions.table.end()).filter(|it| conditions.admitted(*it).is_some());
        let compared = admitted.filter_map(|position| Some((self.of_tool(position)?, position)));
        let mut near = Vec::from_iter(compared.filter(|(similarity, _)| *similarity >= least));
        let mut ceiling = least.next_down();
        if near.len() > count {
            ceiling = near.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0)).1.0;
            near.truncate(count);
        }
        Nearest { tools: near.into_iter().map(|(_, position)| position).collect(), ceiling }
    }

    fn search_graph(self, conditions: &Conditions, count: usize) -> Result<Nearest, SearchError> {
        let admitted = |id| {
            let holders = self.vectors.tools_with(id).iter().copied();
            holders.filter(|position| conditions.admitted(*position).is_some())
        };
        let mut nearest = Nearest { tools: Vec::new(), ceiling: 0.0 };
        for part in self.parts {
            let pass = |id| admitted(id).next().is_some();
            let (enough, mut last) = (nearest.tools.len() + count, 1.0);
            for id in self.vectors.graph.nearest(&part.vector, count, pass)? {
                last = part.similarity(self.vectors.get(id));
                nearest.tools.extend(admitted(id).take(enough - nearest.tools.len()));
                if nearest.tools.len() == enough {
                    break;
                }
            }
            nearest.ceiling = nearest.ceiling.max(last);
        }
        Ok(nearest)
    }
}

fn admits_many(conditions: &Conditions) -> bool {
    // Multiples of the golden ratio, which fall in step with no pattern among the tools.
    let end = conditions.table.end();
    let spread = |n: u32| ((u64::from(n.wrapping_mul(0x9e37_79b9)) * u64::from(end)) >> 32) as u32;
    let admitted = (0..SAMPLE).filter(|n| conditions.admitted(spread(*n)).is_some());
    let needed = (SCANNED_TOOLS * SAMPLE).div_ceil(end.max(1)).max(SAMPLE / SCANNED_SHARE) as usize;
    admitted.take(needed + 1).count() > needed
}
