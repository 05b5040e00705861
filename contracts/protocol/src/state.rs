//! What the contract stores, takes and returns.
//!
//! These are wire formats: a released struct never gains, loses or reorders a field.

use alloc::{string::String, vec::Vec};

use parity_scale_codec::{Decode, Encode};
use scale_info::TypeInfo;

use crate::{Address, Amount, Hash, Revision, ToolId, limits};

/// Where a tool is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub enum Status {
    /// It can be paid.
    Active,
    /// Its owner has paused it.
    Paused,
    /// It has sent no heartbeat within the TTL.
    Silent,
    /// Its owner has retired it for good.
    Deprecated,
}

/// The fixed-size part of a tool: all that a payment reads, in one stored value.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct ToolState {
    /// The tool's id.
    pub id: ToolId,
    /// Who may edit it.
    pub owner: Address,
    /// Who may accept its ownership.
    pub offered_to: Option<Address>,
    /// A hot key that may send heartbeats, and claim from channels and chequebooks, and close channels.
    pub operator: Option<Address>,
    /// Where the creator's share goes.
    pub wallet: Option<Address>,
    /// The price of one call.
    pub price: Amount,
    /// The current revision.
    pub revision: Revision,
    /// The status last recorded. [`ToolState::status_at`] also allows for unswept silence.
    pub status: Status,
    /// When it was registered, in Unix seconds.
    pub created_at: u64,
    /// Its last heartbeat, resumption or registration, in Unix seconds.
    pub last_seen_at: u64,
    /// Paid calls, plus the free calls that its heartbeats report.
    pub invocation_count: u64,
    /// The sum of all payments for it, commission included.
    pub volume: Amount,
}

impl ToolState {
    /// The status at chain time `now`, whether or not anyone has swept the tool.
    pub fn status_at(&self, now: u64, liveness_ttl: u32) -> Status {
        match self.status {
            Status::Active if now >= self.silent_at(liveness_ttl) => Status::Silent,
            recorded => recorded,
        }
    }

    /// The first second at which the tool is silent, unless a heartbeat comes before.
    pub fn silent_at(&self, liveness_ttl: u32) -> u64 {
        self.last_seen_at.saturating_add(u64::from(liveness_ttl) + 1)
    }
}

/// The variable-size part of a tool.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Listing {
    /// Unique among its owner's tools, byte for byte.
    pub name: String,
    /// The descriptive fields, as JSON. The contract bounds its length and never reads it.
    pub definition: Vec<u8>,
    /// Where its functions are, if it lists any.
    pub manifest: Option<Manifest>,
}

/// Identifies a tool's functions, which are too large for contract state.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Manifest {
    /// The keccak-256 of the functions' RFC 8785 form.
    pub hash: Hash,
    /// The events that hold the compressed functions, in order.
    pub parts: Vec<PartRef>,
}

/// Locates one [`Event::FunctionsPart`](crate::Event::FunctionsPart).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct PartRef {
    /// The block that holds the event.
    pub block: u32,
    /// The event's sequence number.
    pub sequence: u64,
}

/// All that contract state holds about a tool.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Tool {
    /// Ownership, price and liveness.
    pub state: ToolState,
    /// Name and definition.
    pub listing: Listing,
}

/// A new tool.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Registration {
    /// An id that no tool has had.
    pub id: ToolId,
    /// The price of one call.
    pub price: Amount,
    /// Required when the price is not zero.
    pub wallet: Option<Address>,
    /// A hot key that may send heartbeats, and claim from channels and chequebooks, and close channels.
    pub operator: Option<Address>,
    /// The status to start in, so that a tool moves between deployments as it was.
    pub status: Status,
    /// Name and definition.
    pub listing: Listing,
}

/// An edit to a tool. What is `None` stays as it is, so a wallet cannot be cleared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Change {
    /// The new price.
    pub price: Option<Amount>,
    /// The new wallet.
    pub wallet: Option<Address>,
    /// The new name, definition and functions.
    pub listing: Option<Listing>,
}

/// One tool's heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Beat {
    /// The tool that is alive.
    pub tool: ToolId,
    /// Free calls served since the last heartbeat, on the sender's word.
    pub free_calls: u32,
}

/// What the sender thinks of one tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Rating {
    /// The tool.
    pub tool: ToolId,
    /// From 1, the worst, to 5.
    pub stars: u8,
}

/// What a deployment fixes for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Config {
    /// The chain's genesis hash, which a contract cannot read for itself.
    pub genesis: Hash,
    /// Seconds without a heartbeat after which a tool is silent.
    pub liveness_ttl: u32,
    /// Seconds that a payer waits to close a channel or a chequebook alone.
    pub close_delay: u32,
}

/// What else a deployment fixes for good. Versions 1 and 2 have the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Settings {
    /// Blocks that a payer waits to close alone, as well as the close delay's seconds.
    pub close_delay_blocks: u32,
    /// What all prices and payments are in, unless that is the chain's own token.
    pub asset: Option<Asset>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { close_delay_blocks: limits::CLOSE_DELAY_BLOCKS, asset: None }
    }
}

impl Settings {
    /// The amount of which every price, deposit and claim is a whole number.
    pub fn unit(&self) -> Amount {
        self.asset.map_or(Amount::ATTO, |asset| asset.unit)
    }
}

/// An ERC-20 in which a registry is priced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Asset {
    /// Its contract or precompile.
    pub address: Address,
    /// Its smallest unit: 10^12 atto-tokens for one with 6 decimals.
    pub unit: Amount,
    /// What the registry holds beyond all that it owes, so that no payout sweeps its account.
    pub float: Amount,
}

/// The end of the contract's event log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Log {
    /// The last event's sequence number. The first event has 1.
    pub sequence: u64,
    /// The block that holds the last event.
    pub block: u32,
    /// The last block before that one to hold an event, or 0.
    pub previous_block: u32,
}

/// Running totals, for an audit to compare with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Totals {
    /// Tools ever registered.
    pub tools: u32,
    /// Payments ever made. A claim that moves money is one.
    pub payments: u64,
    /// The sum of all payments.
    pub volume: Amount,
    /// The treasury's part of `volume`.
    pub commission: Amount,
    /// Failed payouts that wait to be withdrawn.
    pub credits: Amount,
}

/// The registry as a whole, at one block.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Info {
    /// What the deployment fixed.
    pub config: Config,
    /// The block that deployed the contract.
    pub deployed_at: u32,
    /// Who receives the commission.
    pub treasury: Address,
    /// Who may accept the treasury's role.
    pub treasury_offered_to: Option<Address>,
    /// The end of the event log.
    pub log: Log,
    /// Running totals.
    pub totals: Totals,
    /// The block's time, in Unix seconds.
    pub now: u64,
}
