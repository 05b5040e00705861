//! What one message owes each recipient, so that each gets one payout.

use alloc::vec::Vec;

use toolbooth_protocol::{Address, Amount};

use crate::refusal::OrRefuse;

/// In the order in which the recipients first came up.
#[derive(Default)]
pub(crate) struct Payouts(pub(crate) Vec<(Address, Amount)>);

impl Payouts {
    pub(crate) fn add(&mut self, to: Address, amount: Amount) {
        match self.0.iter_mut().find(|(recipient, _)| *recipient == to) {
            Some((_, sum)) => *sum = sum.checked_add(amount).or_refuse(),
            None => self.0.push((to, amount)),
        }
    }
}
