//! The payer's own record of one direct payment: its secret, and how far it got.

use serde::{Deserialize, Serialize};
use toolbooth_client::{Pending, Receipt};
use toolbooth_protocol::{Address, Amount, Hash};
use toolbooth_transport::x402::Secret;

use super::{
    account::NO_REQUEST,
    receipt::Purpose,
    system::{DAY, unix_now},
};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DirectPayment {
    pub(crate) purpose: Purpose,
    /// What it is in, unless that is the chain's token.
    #[serde(default)]
    pub(crate) asset: Option<Address>,
    pub(crate) secret: Secret,
    /// The last transaction that was signed for it.
    pub(crate) signed: Option<Pending>,
    pub(crate) finalized: Option<Finalized>,
    /// The last request that it was sent with, unless it is known to be unspent. The time is that of
    /// the sending or, for a job, of its latest end.
    presented: Option<(Hash, u64)>,
    /// Whether that request's function claims to change nothing.
    #[serde(default)]
    pub(super) reads: bool,
    /// The wallet that is using it.
    pub(crate) holder: Option<u64>,
}

/// Where the chain has a payment.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Finalized {
    pub(crate) sequence: u64,
    pub(crate) receipt: Receipt,
    /// Release 1 did not store it, and then the chain is asked.
    pub(crate) amount: Option<Amount>,
}

/// Also the lines of a payment file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PaymentChange {
    Signed(Pending),
    Paid(Finalized),
    Presented {
        request: Hash,
        time: u64,
        #[serde(default)]
        reads: bool,
    },
    /// What an earlier release did not store.
    Valued {
        amount: Option<Amount>,
        asset: Option<Address>,
    },
    Unspent,
    Holder(Option<u64>),
}

impl DirectPayment {
    pub(crate) fn new(purpose: Purpose, secret: Secret) -> Self {
        let (asset, signed, finalized, presented, reads, holder) = Default::default();
        Self { purpose, asset, secret, signed, finalized, presented, reads, holder }
    }

    pub(crate) fn memo(&self) -> Hash {
        self.secret.memo()
    }

    /// A request that it may have bought, and whose answer the gateway would still have.
    pub(crate) fn request(&self) -> Option<Hash> {
        let recent = self.presented.filter(|(_, time)| unix_now().saturating_sub(*time) < DAY);
        recent.map(|(request, _)| request)
    }

    pub(crate) fn amount(&self) -> Option<Amount> {
        self.finalized?.amount
    }

    pub(super) fn outdate(&mut self) {
        self.presented = self.presented.map(|(_, time)| (NO_REQUEST, time));
    }

    pub(crate) fn apply(&mut self, change: PaymentChange) {
        match change {
            PaymentChange::Signed(pending) => self.signed = Some(pending),
            PaymentChange::Paid(finalized) => self.finalized = Some(finalized),
            PaymentChange::Presented { request, time, reads } => {
                (self.presented, self.reads) = (Some((request, time)), reads)
            }
            PaymentChange::Valued { amount, asset } => {
                (self.finalized, self.asset) =
                    (self.finalized.map(|it| Finalized { amount, ..it }), asset)
            }
            PaymentChange::Unspent => self.presented = None,
            PaymentChange::Holder(holder) => self.holder = holder,
        }
    }
}
