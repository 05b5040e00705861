//! Finds the spellings that may be a typo away, far quicker than an automaton walks the dictionary.

use std::io;

use tantivy::termdict::{TermDictionary, TermOrdinal};

/// Each spelling's outline, in order of length and then of its first byte, and again of its last.
pub(super) struct Outlines {
    by_start: Vec<Outline>,
    by_end: Vec<Outline>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Outline {
    /// In characters.
    length: u8,
    /// The first byte, or the last.
    edge: u8,
    /// A bit for each character. Only those from a to z are sure to have different ones.
    letters: u32,
    /// Its place in the dictionary.
    place: u32,
}

impl Outlines {
    pub(super) fn of(dictionary: &TermDictionary) -> io::Result<Self> {
        let mut both = [(); 2].map(|()| Vec::with_capacity(dictionary.num_terms()));
        let mut stream = dictionary.stream()?;
        while stream.advance() {
            let outlines = Outline::of(&String::from_utf8_lossy(stream.key()), stream.term_ord());
            both.iter_mut().zip(outlines).for_each(|(all, one)| all.push(one));
        }
        both.iter_mut().for_each(|all| all.sort_by_key(|it| (it.length, it.edge)));
        let [by_start, by_end] = both;
        Ok(Self { by_start, by_end })
    }

    /// Every spelling that is one edit from `word`, which then starts or ends as it does, or else
    /// every one that is more `edits` away and starts as it does. Some others come along.
    pub(super) fn near(&self, word: &str, edits: u8) -> impl Iterator<Item = TermOrdinal> {
        let [start, end] = Outline::of(word, 0);
        let lists = [(&self.by_start, start.edge), (&self.by_end, end.edge)];
        let lengths = start.length.saturating_sub(edits)..=start.length.saturating_add(edits);
        let alike =
            lists.into_iter().take(if edits == 1 { 2 } else { 1 }).flat_map(|(all, edge)| {
                lengths.clone().flat_map(move |length| {
                    let from = all.partition_point(|it| (it.length, it.edge) < (length, edge));
                    &all[from..all.partition_point(|it| (it.length, it.edge) <= (length, edge))]
                })
            });

        // An edit takes at most one letter away, and brings at most one.
        let few = |letters: u32| (0..edits).fold(letters, without_lowest) == 0;
        let near = |other: u32| few(start.letters & !other) && few(other & !start.letters);
        let mut places = Vec::from_iter(alike.filter(|it| near(it.letters)).map(|it| it.place));
        places.sort_unstable();
        places.dedup();
        places.into_iter().map(Into::into)
    }
}

fn without_lowest(bits: u32, _: u8) -> u32 {
    bits & bits.wrapping_sub(1)
}

impl Outline {
    /// With the word's first byte, and with its last.
    fn of(word: &str, place: TermOrdinal) -> [Self; 2] {
        let letters = word.chars().fold(0, |bits, c| bits | 1 << (u32::from(c) % u32::BITS));
        let length = word.chars().count().try_into().unwrap_or(u8::MAX);
        [word.bytes().next(), word.bytes().next_back()].map(|edge| Self {
            length,
            edge: edge.unwrap_or_default(),
            letters,
            place: place as u32,
        })
    }
}
