//! Who holds how much of the store of answers, and who may add to it.
//!
//! No answer is dropped early, since each was paid for. So room is kept for others in two ways. A
//! payer needs as much room left as it holds. And since one buyer can be many payers, the larger an
//! answer is, the less of the store it may fill.

use std::collections::HashMap;

use toolbooth_protocol::Address;
use toolbooth_transport::{Code, Problem};

/// Answers up to this size may fill the whole store.
const SMALL_BYTES: u64 = 1024;
/// Each doubling of that size takes one of this many parts away, until half are left.
const PARTS: u64 = 32;

/// Some stored answers.
#[derive(Clone, Copy, Default)]
pub(super) struct Held {
    pub(super) bytes: u64,
    pub(super) count: u64,
}

pub(super) struct Answers {
    cap: u64,
    pub(super) bytes: u64,
    by_payer: HashMap<Address, Held>,
}

impl Answers {
    pub(super) fn new(cap: u64, stored: Vec<(Address, Held)>) -> Self {
        let mut answers = Self { cap, bytes: 0, by_payer: HashMap::new() };
        stored.into_iter().for_each(|(payer, held)| answers.add(payer, held));
        answers
    }

    pub(super) fn recount(&mut self, stored: Vec<(Address, Held)>) {
        *self = Self::new(self.cap, stored);
    }

    pub(super) fn add(&mut self, payer: Address, more: Held) {
        let held = self.by_payer.entry(payer).or_default();
        *held = Held { bytes: held.bytes + more.bytes, count: held.count + more.count };
        self.bytes += more.bytes;
    }

    pub(super) fn remove(&mut self, payer: Address, less: Held) {
        self.bytes = self.bytes.saturating_sub(less.bytes);
        if let Some(held) = self.by_payer.remove(&payer).filter(|held| held.count > less.count) {
            let (bytes, count) = (held.bytes.saturating_sub(less.bytes), held.count - less.count);
            self.by_payer.insert(payer, Held { bytes, count });
        }
    }

    /// Refuses an answer that has no room. One whose size is not known yet counts as the payer's mean.
    pub(super) fn check(&self, payer: Address, bytes: Option<u64>) -> Result<(), Problem> {
        let held = self.by_payer.get(&payer).copied().unwrap_or_default();
        let bytes = bytes.unwrap_or(held.bytes / held.count.max(1));
        let doublings = u64::from(bytes.div_ceil(SMALL_BYTES).next_power_of_two().ilog2());
        let ceiling = self.cap - self.cap / PARTS * doublings.min(PARTS / 2);
        if self.bytes + held.bytes + bytes <= ceiling {
            return Ok(());
        }
        let detail = format!(
            "the gateway keeps each answer for 24 hours, and has no room for one of {bytes} bytes for \
             a payer whose answers take {} already: nothing was charged, so ask for less, or later. \
             Its operator can raise --max-stored-answers",
            held.bytes
        );
        Err(Problem::new(Code::ToolUnavailable, detail))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// Stores answers of one size, each for the payer that its number gives, until one is refused.
    fn fill(answers: &mut Answers, bytes: u64, payer: impl Fn(u32) -> u32) {
        let mut payers = (0..).map(|number| address(payer(number)));
        while let Some(payer) = payers.next().filter(|it| answers.check(*it, Some(bytes)).is_ok()) {
            answers.add(payer, Held { bytes, count: 1 });
        }
    }

    fn address(number: u32) -> Address {
        Address(std::array::from_fn(|index| number.to_le_bytes()[index % 4]))
    }

    #[test]
    fn a_payer_that_fills_its_share_is_refused_before_its_call_and_nobody_else_is() {
        let mut answers = Answers::new(10 << 30, Vec::new());
        fill(&mut answers, 4 * MIB, |_| 0);

        assert!(answers.check(address(0), None).is_err());
        assert!(answers.check(address(1), Some(4 * MIB)).is_ok());
        answers.remove(address(0), Held { bytes: 4 * MIB, count: 1 });
        assert!(answers.check(address(0), None).is_ok());
    }

    #[test]
    fn any_number_of_payers_leave_room_for_smaller_answers() {
        let mut answers = Answers::new(10 << 30, Vec::new());
        for bytes in [4 * MIB, MIB, MIB / 16] {
            fill(&mut answers, bytes, |number| number + (bytes as u32));
            assert!(answers.check(address(u32::MAX), Some(bytes / 2)).is_ok());
            assert!(answers.bytes < answers.cap / 8 * 7);
        }
    }
}
