//! Tells whether two tools are described in nearly the same words, by SimHash.

use std::collections::BTreeSet;

use parity_scale_codec::{Decode, Encode};
use toolbooth_protocol::ToolDefinition;

use crate::words;

/// Texts that share 7 words in 10 differ in about this many bits, and unrelated ones in twice as many.
const NEAR_BITS: u32 = 16;

/// Each bit is the one that most of the words' hashes have.
#[derive(Clone, Copy, Encode, Decode)]
pub(crate) struct Sketch(u64);

impl Sketch {
    /// A name is left out, since each copy has its own, unless it is all that there is.
    pub(super) fn of(tool: &ToolDefinition) -> Self {
        let text = if tool.description.trim().is_empty() { &tool.name } else { &tool.description };
        let mut hashes = BTreeSet::new();
        words::each(text, |word, _| {
            hashes.extend((!words::is_stop_word(word)).then(|| hash(word)));
        });
        let is_set = |bit: &u32| {
            2 * hashes.iter().filter(|hash| *hash >> bit & 1 == 1).count() > hashes.len()
        };
        Self((0..u64::BITS).filter(is_set).fold(0, |bits, bit| bits | 1 << bit))
    }

    pub(crate) fn is_near(self, other: Self) -> bool {
        (self.0 ^ other.0).count_ones() <= NEAR_BITS
    }
}

/// A checksum, spread over 64 bits as SplitMix64 does. It must be the same on every replica.
fn hash(word: &str) -> u64 {
    let mix = |x: u64, shift: u32, factor: u64| (x ^ x >> shift).wrapping_mul(factor);
    let start = u64::from(crc32fast::hash(word.as_bytes())).wrapping_add(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix(start, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
}
