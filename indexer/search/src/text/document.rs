//! Decides how much each stem says about a tool: its impact.
//!
//! This is BM25F with fixed reference lengths in place of the registry's averages, so an impact
//! depends on that one tool. Every field has a budget: more words in it make each worth less.

use parity_scale_codec::Encode;
use tantivy::TantivyDocument;
use toolbooth_protocol::{Function, ToolDefinition};

use super::{
    Details, Fields,
    impact::{self, impact},
    lexicon::{Lexicon, Stem},
};
use crate::{
    limits,
    passage::Passage,
    words::{self, Kind},
};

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
const FUNCTIONS: Keywords = Keywords { evidence: 0.6, budget: 600.0 };
/// All of a function's arguments together.
const ARGUMENT_NAMES: Keywords = Keywords { evidence: 0.5, budget: 8.0 };
/// What their descriptions count for, against the function's own.
const ARGUMENT_DESCRIPTIONS: f32 = 0.5;

/// Words in a description of usual length. One under half of that gains no more by being short.
const USUAL_LENGTH: f32 = 20.0;
/// BM25's b: how much a description's length counts against each of its words.
const DILUTION: f32 = 0.35;
/// Mentions in one description that count.
const MENTIONS: f32 = 2.0;

/// A stem may come more than once.
type Evidence = Vec<(Stem, f32)>;

impl Keywords {
    fn each(&self, words: usize) -> f32 {
        self.evidence * (self.budget / words as f32).min(1.0)
    }
}

/// Leaves each stem once. Its amounts are combined in the order in which they came.
fn combine(evidence: &mut Evidence, with: fn(f32, f32) -> f32) {
    evidence.sort_by_key(|(stem, _)| *stem);
    evidence.dedup_by(|next, first| {
        let same = next.0 == first.0;
        first.1 = if same { with(first.1, next.1) } else { first.1 };
        same
    });
}

fn sum(a: f32, b: f32) -> f32 {
    a + b
}

/// Makes the documents of one change.
pub(super) struct Documents {
    fields: Fields,
    lexicon: Lexicon,
    with_passages: bool,
}

impl Documents {
    pub(super) fn new(fields: Fields, with_passages: bool) -> Self {
        Self { fields, lexicon: Lexicon::new(), with_passages }
    }

    pub(super) fn of(&mut self, position: u32, tool: &ToolDefinition) -> TantivyDocument {
        let mut evidence = self.description([&*tool.description], 1.0);
        evidence.extend(self.keywords([&*tool.name], &NAME));
        let tags = tool.capabilities.iter().chain([&tool.category]);
        evidence.extend(self.keywords(tags.map(String::as_str), &TAGS));

        let (mut details, mut best, mut places) = (Details::default(), Vec::new(), Vec::new());
        for (index, function) in (0..).zip(tool.functions.iter().take(limits::FUNCTIONS)) {
            let own = self.function(function);
            let place = |&(stem, amount): &_| (self.lexicon.hash(stem), index, impact(amount));
            places.extend(own.iter().map(place));
            best.extend(own);
            details.functions.push((function.name().into(), function.own_price()));
        }
        details.set_stems(places);
        if self.with_passages {
            details.passages = Passage::all(tool);
        }

        // A stem counts once, for the function that it says most about.
        combine(&mut best, f32::max);
        let share = FUNCTIONS.each(best.len());
        evidence.extend(best.into_iter().map(|(stem, amount)| (stem, amount * share)));
        combine(&mut evidence, sum);
        let mut stems = String::new();
        for (stem, amount) in evidence {
            impact::push(&mut stems, self.lexicon.text(stem), impact(amount));
        }

        let mut document = TantivyDocument::new();
        document.add_u64(self.fields.position, position.into());
        document.add_text(self.fields.name, words::name_key(&tool.name));
        document.add_text(self.fields.stems, stems);
        document.add_text(self.fields.spellings, self.lexicon.take_spellings());
        document.add_bytes(self.fields.details, &details.encode());
        document
    }

    fn function(&mut self, function: &Function) -> Evidence {
        let schema = function.0.get("inputSchema");
        let properties = schema.and_then(|schema| schema.get("properties")?.as_object());
        let arguments = || properties.into_iter().flatten().take(limits::ARGUMENTS);
        let about = arguments().filter_map(|(_, schema)| schema.get("description")?.as_str());

        let mut evidence = self.description([function.description()], 1.0);
        evidence.extend(self.keywords([function.name(), function.title()], &FUNCTION_NAME));
        evidence.extend(self.keywords(arguments().map(|(name, _)| &**name), &ARGUMENT_NAMES));
        evidence.extend(self.description(about, ARGUMENT_DESCRIPTIONS));
        combine(&mut evidence, sum);
        evidence
    }

    fn description<'a>(
        &mut self,
        texts: impl IntoIterator<Item = &'a str>,
        share: f32,
    ) -> Evidence {
        let (mut mentions, mut length) = (Evidence::new(), 0.0_f32);
        for text in texts {
            words::each(text, |word, kind| {
                if !words::is_stop_word(word) {
                    length += if kind == Kind::Single { 0.0 } else { 1.0 };
                    mentions.push((self.lexicon.stem(word, kind), 1.0));
                }
            });
        }
        combine(&mut mentions, sum);
        let dilution = 1.0 + DILUTION * ((length / USUAL_LENGTH).max(0.5) - 1.0);
        mentions.iter_mut().for_each(|(_, count)| *count = share * count.min(MENTIONS) / dilution);
        mentions
    }

    fn keywords<'a>(
        &mut self,
        texts: impl IntoIterator<Item = &'a str>,
        field: &Keywords,
    ) -> Evidence {
        let mut stems = Vec::new();
        for text in texts {
            words::each(text, |word, kind| stems.push(self.lexicon.stem(word, kind)));
        }
        stems.sort_unstable();
        stems.dedup();
        let each = field.each(stems.len());
        stems.into_iter().map(|stem| (stem, each)).collect()
    }
}
