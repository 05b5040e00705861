//! The words of one change. Tools share most of theirs, so each is stemmed once and then numbered.

use std::{collections::HashMap, rc::Rc};

use super::details::stem_hash;
use crate::words::{Kind, Stems};

/// A stem's number in its lexicon.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stem(u32);

struct Entry {
    stem: Stem,
    /// The last document whose spellings have this word.
    noted_for: Option<usize>,
}

pub(super) struct Lexicon {
    stemmer: Stems,
    words: HashMap<Box<str>, Entry>,
    numbers: HashMap<Rc<str>, Stem>,
    /// Each with its hash.
    stems: Vec<(Rc<str>, u32)>,
    document: usize,
    spellings: String,
}

impl Lexicon {
    pub(super) fn new() -> Self {
        Self {
            stemmer: Stems::new(),
            words: HashMap::new(),
            numbers: HashMap::new(),
            stems: Vec::new(),
            document: 0,
            spellings: String::new(),
        }
    }

    /// The word's stem. Also notes its spelling for the document in hand.
    pub(super) fn stem(&mut self, word: &str, kind: Kind) -> Stem {
        if matches!(kind, Kind::Pair | Kind::Single) {
            return self.number(word);
        }
        let Some(entry) = self.words.get_mut(word) else {
            let stem = self.stemmer.of(word);
            let entry = Entry { stem: self.number(&stem), noted_for: None };
            self.words.insert(word.into(), entry);
            return self.stem(word, kind);
        };
        if entry.noted_for.replace(self.document) != Some(self.document) {
            self.spellings.extend([word, " "]);
        }
        entry.stem
    }

    pub(super) fn text(&self, stem: Stem) -> &str {
        &self.stems[stem.0 as usize].0
    }

    pub(super) fn hash(&self, stem: Stem) -> u32 {
        self.stems[stem.0 as usize].1
    }

    /// Ends the document in hand, and gives its distinct spellings, with spaces between them.
    pub(super) fn take_spellings(&mut self) -> String {
        self.document += 1;
        std::mem::take(&mut self.spellings)
    }

    fn number(&mut self, stem: &str) -> Stem {
        if let Some(known) = self.numbers.get(stem) {
            return *known;
        }
        let (text, number) = (Rc::<str>::from(stem), Stem(self.stems.len() as u32));
        self.stems.push((text.clone(), stem_hash(stem)));
        self.numbers.insert(text, number);
        number
    }
}
