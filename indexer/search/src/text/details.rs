//! What is stored with a tool's document, and read only for a hit or to make its vectors.

use parity_scale_codec::{Decode, Encode};
use tantivy::{DocAddress, Result, TantivyDocument, TantivyError, schema::Value};
use toolbooth_protocol::Amount;

use super::{Plan, Snapshot, impact::IMPACT_STEPS};
use crate::{limits, passage::Passage};

const _: () = assert!(limits::FUNCTIONS * IMPACT_STEPS as usize <= 1 << u16::BITS);

#[derive(Default, Encode, Decode)]
pub(crate) struct Details {
    /// Each function's name, and the price that it states.
    pub(crate) functions: Vec<(String, Option<Amount>)>,
    /// The hash of each stem of each function, in order.
    stems: Vec<u32>,
    /// For each of those, the function's index times `IMPACT_STEPS`, plus the stem's impact on it.
    places: Vec<u16>,
    /// Empty without a model.
    pub(crate) passages: Vec<Passage>,
}

pub(super) fn stem_hash(stem: &str) -> u32 {
    crc32fast::hash(stem.as_bytes())
}

impl Details {
    /// `stems` has the hash, the function's index and the impact of each.
    pub(super) fn set_stems(&mut self, mut stems: Vec<(u32, u16, u8)>) {
        stems.sort_unstable();
        let place = |function: u16, impact: u8| function * IMPACT_STEPS as u16 + u16::from(impact);
        (self.stems, self.places) = stems
            .into_iter()
            .map(|(hash, function, impact)| (hash, place(function, impact)))
            .unzip();
    }

    /// The text score of each function.
    pub(crate) fn function_scores(&self, plan: &Plan) -> Vec<f32> {
        let (mut sums, mut best) = (vec![0; self.functions.len()], vec![0; self.functions.len()]);
        for clause in &plan.clauses {
            for (stem, weight) in clause.weighted_stems() {
                let hash = stem_hash(&stem.text);
                let first = self.stems.partition_point(|other| *other < hash);
                let entries = self.stems[first..].iter().zip(&self.places[first..]);
                for (_, &place) in entries.take_while(|(other, _)| **other == hash) {
                    let best = &mut best[(u32::from(place) / IMPACT_STEPS) as usize];
                    *best = (weight * (u32::from(place) % IMPACT_STEPS)).max(*best);
                }
            }
            sums.iter_mut().zip(&mut best).for_each(|(sum, best)| *sum += std::mem::take(best));
        }
        sums.into_iter().map(Plan::score).collect()
    }
}

impl Snapshot {
    /// They are empty if there is no such tool.
    pub(crate) fn details(&self, position: u32) -> Result<Details> {
        let found = (0..).zip(self.segments()).find_map(|(ordinal, (segment, digest))| {
            digest.live_doc(segment, position).map(|doc| DocAddress::new(ordinal, doc))
        });
        let Some(address) = found else { return Ok(Details::default()) };
        let document: TantivyDocument = self.searcher.doc(address)?;
        let bytes = document.get_first(self.fields.details).and_then(|value| value.as_bytes());
        Details::decode(&mut bytes.unwrap_or_default())
            .map_err(|error| TantivyError::InternalError(error.to_string()))
    }
}
