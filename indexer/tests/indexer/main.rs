//! The indexer with no node: events go straight to the writer, and answers come over HTTP.
//!
//! Every test that touches a database runs on both SQLite and PostgreSQL.

#[macro_use]
mod database;
mod api;
mod fixture;

mod audit;
mod feed;
mod graphql;
mod hostile;
mod http;
mod mcp;
mod money;
mod tools;
mod writer;
