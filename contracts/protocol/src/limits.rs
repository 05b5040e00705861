//! Every bound that the contract, or a reader of its data, enforces.

/// Bytes of UTF-8 in a tool's name.
pub const NAME_BYTES: usize = 256;
/// Bytes in a definition: the canonical JSON of a record's descriptive fields.
pub const DEFINITION_BYTES: usize = 8 * 1024;
/// Bytes in the canonical JSON of a tool's functions.
pub const FUNCTIONS_BYTES: usize = 256 * 1024;
/// Levels of nesting in a tool's functions.
pub const FUNCTIONS_DEPTH: usize = 64;
/// Bytes in one uploaded part of the compressed functions.
pub const PART_BYTES: usize = 12 * 1024;
/// Parts in one upload: room for functions of the largest size that do not compress at all.
pub const PARTS: usize = 24;
/// Entries in any message that takes a list, and in one page of a list that is read.
pub const BATCH: usize = 64;
/// The stars that a rating may give.
pub const STARS: core::ops::RangeInclusive<u8> = 1..=5;
/// Bytes for which a tool's total in a chequebook takes a storage deposit, its key included.
pub const CHEQUE_TOTAL_BYTES: u32 = 69;
/// The most bytes that the tool's first shortfall adds to those.
pub const SHORTFALL_BYTES: u32 = 93;
/// Bytes of input to one message: the size of ink!'s buffer.
pub const INPUT_BYTES: usize = 16 * 1024;
/// The default liveness TTL and channel close delay, in seconds.
pub const DEFAULT_PERIOD_SECS: u32 = 24 * 60 * 60;
/// The shortest channel close delay, in seconds.
pub const MIN_CLOSE_DELAY_SECS: u32 = 10 * 60;
/// The fewest blocks that must pass as well as the close delay. Versions 1 and 2 have this many.
pub const CLOSE_DELAY_BLOCKS: u32 = 100;
/// The computing time and the proof size that one payout of the chain's token may use: enough for a
/// wallet contract to read its state and emit an event.
pub const PAYOUT_WEIGHT: (u64, u64) = (2_000_000_000, 64 * 1024);
/// The same for one payout of an asset, whose own code and storage count too.
pub const ASSET_PAYOUT_WEIGHT: (u64, u64) = (5_000_000_000, 128 * 1024);
/// The storage deposit that one payout of an asset may take, in atto-tokens of the chain's token.
pub const ASSET_PAYOUT_DEPOSIT: u128 = 20_000_000_000_000_000;
