//! The transport crate, against mocks on loopback.

mod api;
mod import;
mod isolation;
mod keys;
mod mcp;
mod native;
mod openapi;
mod reach;
mod receipts;
mod replies;
mod requests;
mod script;
mod secrets;
mod stdio;
mod support;
mod x402;
