//! A Bloom filter of the memos of spent payments. Nearly every payment is new, and this tells so
//! with no trip to the database.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// 4 MiB. With a million memos it takes one new payment in 6,000 for an old one, and with ten
/// million one in four. Those are looked up in the database.
const WORDS: usize = 1 << 19;
const PROBES: usize = 4;

pub(super) struct SpentMemos {
    bits: Box<[AtomicU64]>,
    /// Whether it has every memo that the ledger had when it was opened.
    is_complete: AtomicBool,
}

impl SpentMemos {
    pub(super) fn new() -> Self {
        Self { bits: (0..WORDS).map(|_| AtomicU64::new(0)).collect(), is_complete: false.into() }
    }

    pub(super) fn add(&self, memo: &[u8]) {
        for (word, bit) in self.places(memo) {
            word.fetch_or(bit, SeqCst);
        }
    }

    pub(super) fn complete(&self) {
        self.is_complete.store(true, SeqCst);
    }

    pub(super) fn may_have(&self, memo: &[u8]) -> bool {
        !self.is_complete.load(SeqCst)
            || self.places(memo).all(|(word, bit)| word.load(SeqCst) & bit != 0)
    }

    /// A memo is a hash already.
    fn places(&self, memo: &[u8]) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let numbers = memo.as_chunks().0.iter().take(PROBES).map(|it| u32::from_le_bytes(*it));
        numbers.map(|number| (&self.bits[number as usize / 64 % WORDS], 1 << (number % 64)))
    }
}
