//! The transport crate, against mocks on loopback.

mod api;
mod import;
mod mcp;
mod native;
mod openapi;
mod reach;
mod script;
mod secrets;
mod stdio;
mod support;
mod x402;
