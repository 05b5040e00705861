#![doc = include_str!("../README.md")]
#![cfg_attr(not(feature = "std"), no_std)]

extern crate alloc;

mod amount;
mod channel;
mod chequebook;
mod error;
mod event;
mod ids;
pub mod limits;
#[doc(hidden)]
pub mod rules;
mod state;

#[cfg(feature = "std")]
mod record;
#[cfg(feature = "std")]
mod text;

pub use amount::{Amount, MARKETPLACE_COMMISSION_BPS, Split};
pub use channel::{Channel, ChannelStatus, ChannelTotals, Claim, SignedVoucher, Voucher};
pub use chequebook::{
    Cheque, ChequeClaim, ChequeTotal, Chequebook, ChequebookTotals, Deposit, Shortfall,
    SignedCheque,
};
pub use error::ToolError;
pub use event::{ChequeSettlement, Event, Payment, SequencedEvent, Settlement};
pub use ids::{Address, ChannelId, ChequebookId, Hash, Revision, SessionKey, Signature, ToolId};
#[cfg(feature = "std")]
pub use record::{
    Draft, FileFormat, Function, InactiveReason, Overrides, PackedFunctions, Problem, ReceiptKey,
    RecordError, SpawnSpec, ToolDefinition, ToolStatus, ToolType, UpstreamAuth, pack_functions,
    read_changes, read_records, unpack_functions,
};
pub use state::{
    Asset, Beat, Change, Config, Info, Listing, Log, Manifest, PartRef, Rating, Registration,
    Settings, Status, Tool, ToolState, Totals,
};
#[cfg(feature = "std")]
pub use text::{Account, ParseError};

/// What the contract's `version` message returns.
pub const CONTRACT_VERSION: u32 = 4;
