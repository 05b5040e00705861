//! The SQLite file or the PostgreSQL schema that holds a ledger, and how statements reach it.

mod blocking;
mod connection;
mod location;
mod schema;
mod value;

pub(crate) use self::{
    blocking::blocking,
    connection::{BEGIN_BRIEF, Database},
    location::{Location, Postgres},
    value::{Value, from_json, integer, parsed, to_json, values},
};
