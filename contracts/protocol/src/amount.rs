//! Money, and how a payment is divided.

use parity_scale_codec::{CompactAs, Decode, Encode};
use scale_info::TypeInfo;

use crate::ToolError;

/// The treasury's share of every payment, in basis points.
pub const MARKETPLACE_COMMISSION_BPS: u16 = 500;

/// The commission is one part in this many. Dividing by it is exact and cannot overflow, as
/// multiplying by the basis points first would.
const PARTS_PER_COMMISSION: u128 = 10_000 / MARKETPLACE_COMMISSION_BPS as u128;
const _: () = assert!(10_000 % MARKETPLACE_COMMISSION_BPS == 0);

/// An amount of money, in atto-tokens: 10^18 to a token, be that the chain's own or a registry's asset.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    CompactAs,
    Encode,
    Decode,
    TypeInfo,
)]
pub struct Amount(pub u128);

/// The two shares of a payment. They add up to it exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    /// The commission, rounded down.
    pub treasury: Amount,
    /// The rest, dust included.
    pub creator: Amount,
}

impl Amount {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// The least amount, which is the unit of a registry that is priced in the chain's own token.
    pub const ATTO: Self = Self(1);

    /// Whether this is nothing.
    pub fn is_zero(self) -> bool {
        self == Self::ZERO
    }

    /// The sum, or [`ToolError::Overflow`].
    pub fn checked_add(self, other: Self) -> Result<Self, ToolError> {
        self.0.checked_add(other.0).map(Self).ok_or(ToolError::Overflow)
    }

    /// The difference, or [`ToolError::Overflow`].
    pub fn checked_sub(self, other: Self) -> Result<Self, ToolError> {
        self.0.checked_sub(other.0).map(Self).ok_or(ToolError::Overflow)
    }

    /// The largest whole number of `unit` that is not above this.
    pub fn round_down(self, unit: Self) -> Self {
        if unit <= Self::ATTO { self } else { Self(self.0 - self.0 % unit.0) }
    }

    /// Divides a payment between the treasury and the creator.
    pub fn split(self) -> Split {
        self.split_in(Self::ATTO)
    }

    /// The same in an asset that moves only whole numbers of `unit`.
    pub fn split_in(self, unit: Self) -> Split {
        let treasury = Self(self.0 / PARTS_PER_COMMISSION).round_down(unit);
        Split { treasury, creator: Self(self.0 - treasury.0) }
    }
}
