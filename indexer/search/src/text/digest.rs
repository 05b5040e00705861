//! What every query would otherwise work out from a segment, which never changes.

use tantivy::{Result, SegmentReader, index::SegmentId, termdict::TermOrdinal};

use super::{Fields, POSITION};

pub(super) struct Digest {
    pub(super) segment: SegmentId,
    /// Each document's tool.
    pub(super) positions: Vec<u32>,
    /// Each spelling's outline and its place in the dictionary, in order.
    outlines: Vec<(Outline, u32)>,
}

impl Digest {
    pub(super) fn of(segment: &SegmentReader, fields: Fields) -> Result<Self> {
        let column = segment.fast_fields().u64(POSITION)?.values;
        let spellings = segment.inverted_index(fields.spellings)?;
        let mut outlines = Vec::with_capacity(spellings.terms().num_terms());
        let mut stream = spellings.terms().stream()?;
        while stream.advance() {
            let outline = Outline::of(&String::from_utf8_lossy(stream.key()));
            outlines.push((outline, stream.term_ord() as u32));
        }
        outlines.sort_unstable();
        let positions = column.iter().map(|position| position as u32).collect();
        Ok(Self { segment: segment.segment_id(), positions, outlines })
    }

    /// Every spelling within `edits` of `word`, among a few that are not. With `same_start`, only
    /// those with its first byte. This scan is far quicker than an automaton's walk of the dictionary.
    pub(super) fn near(
        &self,
        word: &str,
        edits: u8,
        same_start: bool,
    ) -> impl Iterator<Item = TermOrdinal> {
        let Outline { length, start, letters } = Outline::of(word);
        let (first, last) = if same_start { (start, start) } else { (0, u8::MAX) };
        let lengths = length.saturating_sub(edits)..=length.saturating_add(edits);
        let alike = lengths.flat_map(move |length| self.between((length, first), (length, last)));

        // An edit takes at most one letter away, and brings at most one.
        let few = move |letters: u32| (0..edits).fold(letters, without_lowest) == 0;
        let near = move |other: u32| few(letters & !other) && few(other & !letters);
        alike.filter(move |(other, _)| near(other.letters)).map(|(_, place)| (*place).into())
    }

    /// The outlines from one length and first byte to another.
    fn between(&self, first: (u8, u8), last: (u8, u8)) -> &[(Outline, u32)] {
        let from = self.outlines.partition_point(|(it, _)| (it.length, it.start) < first);
        let to = self.outlines.partition_point(|(it, _)| (it.length, it.start) <= last);
        &self.outlines[from..to]
    }
}

fn without_lowest(bits: u32, _: u8) -> u32 {
    bits & bits.wrapping_sub(1)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Outline {
    /// In characters.
    length: u8,
    start: u8,
    /// A bit for each character. Only those from a to z are sure to have different ones.
    letters: u32,
}

impl Outline {
    fn of(word: &str) -> Self {
        Self {
            letters: word.chars().fold(0, |bits, c| bits | 1 << (u32::from(c) % u32::BITS)),
            length: word.chars().count().try_into().unwrap_or(u8::MAX),
            start: word.bytes().next().unwrap_or_default(),
        }
    }
}
