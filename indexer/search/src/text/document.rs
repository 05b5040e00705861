//! Decides how much each stem says about a tool: its impact.
//!
//! This is BM25F with fixed reference lengths in place of the registry's averages, so an impact
//! depends on that one tool. Every field has a budget: more words in it make each worth less.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use tantivy::TantivyDocument;
use toolbooth_protocol::ToolDefinition;

use super::{Fields, prepared};
use crate::{
    limits,
    words::{self, Kind, Stems},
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

type Evidence = BTreeMap<Rc<str>, f32>;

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
    stemmer: Stems,
    /// Stemming is most of the work, and tools share most of their words.
    stems: HashMap<String, Rc<str>>,
    spellings: HashSet<String>,
}

impl Documents {
    pub(super) fn new(fields: Fields) -> Self {
        Self { fields, stemmer: Stems::new(), stems: HashMap::new(), spellings: HashSet::new() }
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
                prepared::push(&mut functions, &stem, index * IMPACT_STEPS + impact(amount));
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
            prepared::push(&mut stems, &stem, impact(amount));
        }
        let mut document = TantivyDocument::new();
        document.add_u64(self.fields.position, position.into());
        document.add_text(self.fields.name, words::name_key(&tool.name));
        document.add_text(self.fields.stems, stems);
        document.add_text(self.fields.spellings, Vec::from_iter(self.spellings.drain()).join(" "));
        document.add_text(self.fields.functions, functions);
        document
    }

    fn description(&mut self, text: &str) -> Evidence {
        let mut mentions = Evidence::new();
        let mut length = 0.0_f32;
        for word in words::split(text) {
            if !words::is_stop_word(&word.text) {
                length += if word.kind == Kind::Single { 0.0 } else { 1.0 };
                *mentions.entry(self.stem(word)).or_default() += 1.0;
            }
        }
        let dilution = 0.5 + 0.5 * (length / USUAL_LENGTH).max(0.5);
        mentions.values_mut().for_each(|count| *count = count.min(MENTIONS) / dilution);
        mentions
    }

    fn add_keywords(&mut self, evidence: &mut Evidence, text: &str, field: &Keywords) {
        let stems: HashSet<_> = words::split(text).into_iter().map(|w| self.stem(w)).collect();
        let each = field.each(stems.len());
        for stem in stems {
            *evidence.entry(stem).or_default() += each;
        }
    }

    /// The word's stem. Also notes its spelling for the document in hand.
    fn stem(&mut self, word: words::Word) -> Rc<str> {
        if matches!(word.kind, Kind::Pair | Kind::Single) {
            return word.text.into();
        }
        let stem = self.stems.get(&word.text).cloned().unwrap_or_else(|| {
            let stem = Rc::<str>::from(self.stemmer.of(&word.text));
            self.stems.insert(word.text.clone(), stem.clone());
            stem
        });
        self.spellings.insert(word.text);
        stem
    }
}
