//! The JSON record of a tool: its fields, their checks, and its ways to and from files and chains.

mod chain;
mod check;
mod definition;
mod fields;
mod file;
mod functions;
mod prices;
mod receipt_key;
mod tenzro;

pub use check::RecordError;
pub use definition::{
    InactiveReason, SpawnSpec, ToolDefinition, ToolStatus, ToolType, UpstreamAuth,
};
pub use fields::{Draft, Overrides};
pub use file::{FileFormat, Problem, read_changes, read_records};
pub use functions::{Function, PackedFunctions, pack_functions, unpack_functions};
pub use receipt_key::ReceiptKey;
