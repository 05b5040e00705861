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
/// Entries in one `register`, `heartbeat`, `sweep` or `claim` message, and in one page of `tools`
/// or `channels`.
pub const BATCH: usize = 64;
/// Bytes of input to one message: the size of ink!'s buffer.
pub const INPUT_BYTES: usize = 16 * 1024;
/// The default liveness TTL and channel close delay, in seconds.
pub const DEFAULT_PERIOD_SECS: u32 = 24 * 60 * 60;
/// The shortest channel close delay, in seconds.
pub const MIN_CLOSE_DELAY_SECS: u32 = 10 * 60;
/// The blocks that must pass as well as the close delay: the shortest delay, at six seconds each.
pub const CLOSE_DELAY_BLOCKS: u32 = 100;
