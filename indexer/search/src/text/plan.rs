//! Turns a query's text into weighted stems, with completions of prefixes and repairs of typos.

use tantivy::Result;

use super::{Snapshot, impact::IMPACT_STEPS, vocabulary::Stem};
use crate::{
    limits,
    request::Request,
    words::{self, Kind, Stems, Word},
};

/// Worths and emphases are in tenths. Whole numbers add up to the same score in any order.
const WHOLE: u32 = 10;
/// What a completed prefix and a repaired typo are worth, against the word itself.
const COMPLETION: u32 = 5;
const REPAIR: u32 = 4;
/// The emphasis of a word that only frames the request, or is a piece of another or of a path.
const WEAK: u32 = 4;
/// The emphasis of a word that the query repeats.
const REPEATED: u32 = 15;

/// A query this short is keywords, where even a known word may be the start of another.
const KEYWORD_QUERY: usize = 4;
/// A word in no more tools than this may be a typo, since registrants make them too.
const RARE: u32 = 3;
/// Words of one query that are completed or repaired, which bounds its work.
const EXPANDED_WORDS: usize = 8;

/// Rarities are whole sixteenths, so that each takes one byte of a cursor.
const RARITY_STEPS: u32 = 16;
/// Weights times impacts make *points*, of which one of score has this many.
pub(super) const POINTS: u32 = WHOLE * WHOLE * RARITY_STEPS * IMPACT_STEPS;

/// What to look for, in the snapshot that made the plan and in no other.
pub(crate) struct Plan {
    pub(super) name_key: String,
    pub(super) clauses: Vec<Clause>,
}

/// One word of the query. A tool scores for the best of its stems.
pub(super) struct Clause {
    /// Each with its worth.
    stems: Vec<(Stem, u32)>,
    emphasis: u32,
    rarity: u8,
}

impl Clause {
    pub(super) fn weighted_stems(&self) -> impl ExactSizeIterator<Item = (&Stem, u32)> {
        self.stems.iter().map(|(stem, worth)| (stem, worth * self.weight()))
    }

    fn weight(&self) -> u32 {
        self.emphasis * u32::from(self.rarity)
    }
}

impl Plan {
    pub(super) fn score(points: u32) -> f32 {
        points as f32 / POINTS as f32
    }

    /// The part of the weights that shifts as tools come and go.
    pub(crate) fn rarities(&self) -> Vec<u8> {
        self.clauses.iter().map(|clause| clause.rarity).collect()
    }

    /// Weighs words as an earlier page did, so that the order of tools holds.
    pub(crate) fn restore(&mut self, rarities: &[u8]) {
        self.clauses.iter_mut().zip(rarities).for_each(|(clause, old)| clause.rarity = *old);
    }

    /// A bound on the score that the words alone can give.
    pub(crate) fn total_weight(&self) -> f32 {
        Self::score(WHOLE * IMPACT_STEPS * self.clauses.iter().map(Clause::weight).sum::<u32>())
    }
}

/// The distinct words that count, each with its stem and emphasis.
fn significant(request: &Request, stemmer: &mut Stems) -> Vec<(Word, String, u32)> {
    let mut all = words::split(&request.prose);
    let in_literals = request.literals.iter().flat_map(|literal| words::split(literal));
    all.extend(in_literals.map(|word| Word { kind: Kind::Piece, ..word }));
    all.retain(|word| word.kind != Kind::Single);
    if all.iter().any(|word| !words::is_stop_word(&word.text)) {
        all.retain(|word| !words::is_stop_word(&word.text));
    }
    let mut distinct: Vec<(Word, String, u32)> = Vec::new();
    for word in all {
        let stem = stemmer.of(&word.text);
        let weak = word.kind == Kind::Piece || words::is_request_stem(&stem);
        let emphasis = if weak { WEAK } else { WHOLE };
        match distinct.iter().position(|(_, known, _)| *known == stem) {
            Some(first) => distinct[first].2 = distinct[first].2.max(emphasis * REPEATED / WHOLE),
            None if distinct.len() < limits::QUERY_WORDS => distinct.push((word, stem, emphasis)),
            None => break,
        }
    }
    distinct
}

impl Snapshot {
    pub(crate) fn plan(&self, request: &Request) -> Result<Plan> {
        let mut stemmer = Stems::new();
        let words = significant(request, &mut stemmer);
        let keywords = words.len() <= KEYWORD_QUERY;
        let mut expansions = 0;
        let mut clauses = Vec::new();
        for (word, stem, emphasis) in words {
            let stem = self.stem(stem)?;
            let own = stem.tools;
            let mut stems = vec![(stem, WHOLE)];
            let mut commonest = own;
            if word.kind == Kind::Whole && (keywords || own <= RARE) && expansions < EXPANDED_WORDS
            {
                expansions += 1;
                let mut others = Vec::new();
                if keywords || own == 0 {
                    let completions = self.completions(&word.text, own)?;
                    others.push((self.likeliest(completions, &mut stemmer)?, COMPLETION));
                }
                if own <= RARE {
                    let mut repairs = self.likeliest(self.repairs(&word.text)?, &mut stemmer)?;
                    repairs.retain(|stem| stem.tools > own * RARE);
                    others.push((repairs, REPAIR));
                }
                for (found, worth) in others {
                    for stem in found {
                        if stems.iter().all(|(known, _)| known.text != stem.text) {
                            // A word that tools use keeps its own rarity, whatever begins with it.
                            commonest = if own == 0 { commonest.max(stem.tools) } else { own };
                            stems.push((stem, worth));
                        }
                    }
                }
            }
            clauses.push(Clause { stems, emphasis, rarity: self.rarity(commonest) });
        }
        Ok(Plan { name_key: words::name_key(request.text), clauses })
    }

    /// BM25's inverse document frequency.
    fn rarity(&self, tools: u32) -> u8 {
        let idf = ((self.searcher.num_docs() as f32 + 1.0) / (tools as f32 + 0.5)).ln();
        ((idf * RARITY_STEPS as f32).round() as u8).max(1)
    }
}
