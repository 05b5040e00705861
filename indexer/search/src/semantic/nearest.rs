//! Which tools are the most similar to a query.

use super::similarity::Similarity;
use crate::{SearchError, filter::Conditions};

/// Up to this many tools are compared one by one, which is exact.
const SCANNED_TOOLS: u32 = 8_192;
/// The graph is searched past the tools that a filter turns down. So if it admits less than one in
/// this many, those are compared one by one too.
const SCANNED_SHARE: u32 = 12;
/// The nearest vectors that a search of the graph keeps in view, those turned down included. With
/// fewer, it stays in the first cluster of like tools that it meets.
const BREADTH: usize = 2_560;
/// Tools that a filter is tried on, to estimate how many it admits.
const SAMPLE: u32 = 512;
/// Tools whose vectors fit in the processor's first cache together.
const BATCH: usize = 32;

pub(super) struct Nearest {
    /// In order of position.
    pub(super) tools: Vec<u32>,
    /// No other tool that passes the filter is more similar, as far as the graph can tell.
    pub(super) ceiling: f32,
}

/// Finds more and more of the tools that pass a filter, the most similar first.
pub(super) struct Neighbours<'a> {
    similarity: &'a Similarity<'a>,
    conditions: &'a Conditions<'a>,
    /// A scan leaves out tools that are less similar than this.
    least: f32,
    scanned: Option<Vec<(f32, u32)>>,
}

impl<'a> Neighbours<'a> {
    pub(super) fn new(
        similarity: &'a Similarity<'a>,
        conditions: &'a Conditions<'a>,
        least: f32,
    ) -> Self {
        Self { similarity, conditions, least, scanned: None }
    }

    /// About the `count` most similar tools, or else all that are `least` similar.
    pub(super) fn nearest(&mut self, count: Option<usize>) -> Result<Nearest, SearchError> {
        let mut nearest = match count.zip(broad_share(self.conditions)) {
            Some((count, share)) => self.search_graph(count, share)?,
            None => self.select(count.unwrap_or(usize::MAX)),
        };
        nearest.tools.sort_unstable();
        nearest.tools.dedup();
        Ok(nearest)
    }

    fn select(&mut self, count: usize) -> Nearest {
        let mut near = self.scanned.take().unwrap_or_else(|| self.scan());
        let mut ceiling = self.least.next_down();
        if near.len() > count {
            ceiling = near.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0)).1.0;
        }
        let tools = self.scanned.insert(near).iter().take(count).map(|(_, position)| *position);
        Nearest { tools: tools.collect(), ceiling }
    }

    fn scan(&self) -> Vec<(f32, u32)> {
        let Self { similarity, conditions, least, .. } = *self;
        let mut tools = Vec::from_iter(conditions.candidates());
        tools.retain(|position| conditions.admitted(*position).is_some());
        let mut near = Vec::new();
        for batch in tools.chunks(BATCH) {
            similarity.prefetch(batch);
            let compared = batch.iter().filter_map(|at| Some((similarity.of_tool(*at)?, *at)));
            near.extend(compared.filter(|(similarity, _)| *similarity >= least));
        }
        near
    }

    fn search_graph(&self, count: usize, share: f32) -> Result<Nearest, SearchError> {
        let Similarity { parts, vectors, .. } = *self.similarity;
        let admitted = |id| {
            let holders = vectors.tools_with(id).iter().copied();
            holders.filter(|position| self.conditions.admitted(*position).is_some())
        };
        let pass = |id| vectors.tools_with(id).iter().any(|at| self.conditions.likely_admits(*at));
        let breadth = count.max((BREADTH as f32 * share) as usize);
        let mut nearest = Nearest { tools: Vec::new(), ceiling: 0.0 };
        for part in parts {
            let (enough, mut last) = (nearest.tools.len() + count, 1.0);
            for id in vectors.graph.nearest(&part.vector, breadth, pass)? {
                last = part.similarity(vectors.get(id));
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

/// About the share of tools that pass the filter, if they are too many to compare one by one.
fn broad_share(conditions: &Conditions) -> Option<f32> {
    // Multiples of the golden ratio, which fall in step with no pattern among the tools.
    let end = conditions.table.end();
    let spread = |n: u32| ((u64::from(n.wrapping_mul(0x9e37_79b9)) * u64::from(end)) >> 32) as u32;
    let admitted = (0..SAMPLE).filter(|n| conditions.admitted(spread(*n)).is_some()).count();
    let needed = (SCANNED_TOOLS * SAMPLE).div_ceil(end.max(1)).max(SAMPLE / SCANNED_SHARE);
    (admitted > needed as usize).then_some(admitted as f32 / SAMPLE as f32)
}
