//! Looks words up among those that tools use: exactly, by prefix, or a few edits away.

use std::{cmp::Reverse, collections::BTreeMap};

use strsim::osa_distance;
use tantivy::{Result, Term, postings::TermInfo};

use super::{Snapshot, impact::TIERS};
use crate::words::Stems;

/// Bounds on the work for one word: spellings read in each segment, then counted exactly, and the
/// stems kept of those.
const SPELLINGS_READ: usize = 1_024;
const SPELLINGS_COUNTED: usize = 24;
const STEMS_KEPT: usize = 8;

/// A stem, as one snapshot has it.
pub(super) struct Stem {
    pub(super) text: String,
    /// The number of live tools that have it.
    pub(super) tools: u32,
    /// Where its lists are, by segment and then by tier.
    pub(super) lists: Vec<[Option<TermInfo>; TIERS.len()]>,
}

impl Snapshot {
    pub(super) fn stem(&self, text: String) -> Result<Stem> {
        let terms = TIERS.map(|tier| tier.term(self.fields.stems, &text));
        let mut stem = Stem { text, tools: 0, lists: Vec::new() };
        for (segment, digest) in self.segments() {
            let index = segment.inverted_index(self.fields.stems)?;
            for (list, term) in stem.lists.push_mut(Default::default()).iter_mut().zip(&terms) {
                if let Some(info) = index.get_term_info(term)? {
                    stem.tools += digest.live_count(segment, term, list.insert(info))?;
                }
            }
        }
        Ok(stem)
    }

    fn is_in_use(&self, spelling: &[u8]) -> Result<bool> {
        let term = Term::from_field_text(self.fields.spellings, &String::from_utf8_lossy(spelling));
        for (segment, digest) in self.segments() {
            if let Some(info) = segment.inverted_index(term.field())?.get_term_info(&term)?
                && digest.live_count(segment, &term, &info)? > 0
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Spellings that begin with `word`, which `tools` tools use as it is.
    pub(super) fn completions(&self, word: &str, tools: u32) -> Result<Spellings> {
        let mut found = Spellings::new();
        if word.chars().count() < if tools == 0 { 2 } else { 4 } {
            return Ok(found);
        }
        for segment in self.searcher.segment_readers() {
            let index = segment.inverted_index(self.fields.spellings)?;
            let range = index.terms().range().gt(word).lt(past(word));
            let mut stream = range.into_stream()?;
            let next = || stream.next().map(|(key, info)| (key.into(), info.doc_freq));
            for (spelling, documents) in std::iter::from_fn(next).take(SPELLINGS_READ) {
                *found.entry(spelling).or_default() += documents;
            }
        }
        Ok(found)
    }

    /// Spellings one edit from a word of five letters or more; failing that, two edits from one
    /// of nine or more, with its first letter. Numbers are never typos.
    pub(super) fn repairs(&self, word: &str) -> Result<Spellings> {
        let mut found = Spellings::new();
        let length = word.chars().count();
        let first_letter = &word[..word.ceil_char_boundary(1)];
        for (edits, shortest, start) in [(1, 5, ""), (2, 9, first_letter)] {
            if length < shortest || word.contains(char::is_numeric) {
                break;
            }
            self.gather_near(&mut found, word, edits, start)?;
            found.remove(word.as_bytes());
            for spelling in found.keys() {
                if self.is_in_use(spelling)? {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }

    /// Adds the spellings within `edits` of `word` that begin with `start`.
    fn gather_near(&self, found: &mut Spellings, word: &str, edits: u8, start: &str) -> Result<()> {
        let mut bytes = Vec::new();
        for (segment, digest) in self.segments() {
            let index = segment.inverted_index(self.fields.spellings)?;
            for ordinal in digest.outlines.near(word, edits).take(SPELLINGS_READ) {
                index.terms().ord_to_term(ordinal, &mut bytes)?;
                let spelling = String::from_utf8_lossy(&bytes);
                if spelling.starts_with(start) && osa_distance(word, &spelling) <= edits.into() {
                    let documents = index.terms().get(&bytes)?.map_or(0, |info| info.doc_freq);
                    *found.entry(bytes.clone()).or_default() += documents;
                }
            }
        }
        Ok(())
    }

    /// The stems of the commonest live spellings.
    pub(super) fn likeliest(&self, spellings: Spellings, stemmer: &mut Stems) -> Result<Vec<Stem>> {
        let mut spellings = Vec::from_iter(spellings);
        spellings.sort_by_key(|(_, tools)| Reverse(*tools));
        let mut stems = Vec::<Stem>::new();
        for (spelling, _) in spellings.iter().take(SPELLINGS_COUNTED) {
            let text = stemmer.of(&String::from_utf8_lossy(spelling));
            if stems.iter().all(|known| known.text != text) && self.is_in_use(spelling)? {
                stems.push(self.stem(text)?);
            }
        }
        stems.sort_by(|a, b| (b.tools, &a.text).cmp(&(a.tools, &b.text)));
        stems.truncate(STEMS_KEPT);
        Ok(stems)
    }
}

/// Each with its number of documents, deleted ones included.
pub(super) type Spellings = BTreeMap<Vec<u8>, u32>;

/// A key above all that start with `prefix`: no UTF-8 holds this byte.
fn past(prefix: &str) -> Vec<u8> {
    [prefix.as_bytes(), &[0xff]].concat()
}
