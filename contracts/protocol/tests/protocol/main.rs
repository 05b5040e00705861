//! The protocol's rules and formats, with no chain.

mod channels;
mod files;
mod functions;
mod invariants;
mod model;
mod money;
mod records;
