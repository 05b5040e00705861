//! The protocol's rules and formats, with no chain.

mod channels;
mod files;
mod functions;
mod money;
mod records;
