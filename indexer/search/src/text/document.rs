//! Decides how much each stem says about a tool: its impact.
//!
//! This is BM25F with fixed reference lengths in place of the registry's averages, so an impact
//! depends on that one tool. Every field has a budget: more words in it make each worth less.

use std::collections::BTreeMap;

use tantivy::TantivyDocument;
use toolbooth_protocol::ToolDefinition;

use super::{
    Fields,
    lexicon::{Lexicon, Stem},
    prepared,
};
use crate::{
    limits,
    words::{self, Kind},
};

/// Impacts are whole numbers below this. Coarse steps let like tools tie, and earnings decide.
pub(super) const IMPACT_STEPS: u32 = 32;

/// A field of keywords, where saying a word twice adds nothing.
struct Keywords {
    /// The evidence that a word there gives. One mention in a description of usual length is 1.
    evidence: f32,
    /// The number of words past which they share the evidence.
    budget: f32,
}

const NAME: Keywords = Keywords { evidence: 3.0, budget: 8.0 };
const TAGS: Keywords = Keywords { evidence: 1.5, budget: 12.0 };
const FUNCTION_NAME: Keywords = Keywords { evidence: 2.0, budget: 8.0 };
/// A function counts for less than the tool's own text, and the budget is for all of them.
const FUNCTIONS: Keywords = Keywords { evidence: 0.6, budget: 300.0 };

/// Words in a description of usual length. One under half of that gains no more by being short.
const USUAL_LENGTH: f32 = 20.0;
/// Mentions in one description that count.
const MENTIONS: f32 = 2.0;
/// A word in the name and once in the description reaches this, so stuffing can at best tie.
const MOST_EVIDENCE: f32 = 4.0;
/// BM25's k1.
const SATURATION: f32 = 2.0;

type Evidence = BTreeMap<Stem, f32>;

impl Keywords {
    fn each(&self, words: usize) -> f32 {
        self.evidence * (self.budget / words as f32).min(1.0)
    }
}

fn impact(evidence: f32) -> u32 {
    let evidence = evidence.min(MOST_EVIDENCE);
    ((IMPACT_STEPS as f32 * evidence / (evidence + SATURATION)).round() as u32).max(1)
}

/// Makes the documents of one change.
pub(super) struct Documents {
    fields: Fields,
    lexicon: Lexicon,
}

impl Documents {
    pub(super) fn new(fields: Fields) -> Self {
        Self { fields, lexicon: Lexicon::new() }
    }

    pub(super) fn of(&mut self, position: u32, tool: &ToolDefinition) -> TantivyDocument {
        let mut evidence = self.description(&tool.description);
        self.add_keywords(&mut evidence, &tool.name, &NAME);
        let tags = format!("{} {}", tool.category, tool.capabilities.join(" "));
        self.add_keywords(&mut evidence, &tags, &TAGS);

        // A stem counts once, for the function that it says most about.
        let mut best = Evidence::new();
        let mut functions = String::new();
        for (index, function) in (0..).zip(tool.functions.iter().take(limits::FUNCTIONS)) {
            let mut own = self.description(function.description());
            let name = format!("{} {}", function.name(), function.title());
            self.add_keywords(&mut own, &name, &FUNCTION_NAME);
            for (stem, amount) in own {
                let place = index * IMPACT_STEPS + impact(amount);
                prepared::push(&mut functions, self.lexicon.text(stem), place);
                let most = best.entry(stem).or_default();
                *most = most.max(amount);
            }
        }
        let share = FUNCTIONS.each(best.len());
        for (stem, amount) in best {
            *evidence.entry(stem).or_default() += amount * share;
        }

        let mut stems = String::new();
        for (stem, amount) in evidence {
            prepared::push(&mut stems, self.lexicon.text(stem), impact(amount));
        }
        let mut document = TantivyDocument::new();
        document.add_u64(self.fields.position, position.into());
        document.add_text(self.fields.name, words::name_key(&tool.name));
        document.add_text(self.fields.stems, stems);
        document.add_text(self.fields.spellings, self.lexicon.take_spellings());
        document.add_text(self.fields.functions, functions);
        document
    }

    fn description(&mut self, text: &str) -> Evidence {
        let mut mentions = Evidence::new();
        let mut length = 0.0_f32;
        words::each(text, |word, kind| {
            if !words::is_stop_word(word) {
                length += if kind == Kind::Single { 0.0 } else { 1.0 };
                *mentions.entry(self.lexicon.stem(word, kind)).or_default() += 1.0;
            }
        });
        let dilution = 0.5 + 0.5 * (length / USUAL_LENGTH).max(0.5);
        mentions.values_mut().for_each(|count| *count = count.min(MENTIONS) / dilution);
        mentions
    }

    fn add_keywords(&mut self, evidence: &mut Evidence, text: &str, field: &Keywords) {
        let mut stems = Vec::new();
        words::each(text, |word, kind| stems.push(self.lexicon.stem(word, kind)));
        stems.sort_unstable();
        stems.dedup();
        let each = field.each(stems.len());
        for stem in stems {
            *evidence.entry(stem).or_default() += each;
        }
    }
}
