#![doc = include_str!("../README.md")]
#![doc(hidden)]
// What only semantic search reads is still stored and parsed without it.
#![cfg_attr(not(feature = "semantic"), allow(dead_code))]

mod error;
mod facets;
mod filter;
mod folder;
mod functions;
mod index;
mod leaders;
pub mod limits;
mod matches;
mod order;
mod passage;
mod query;
mod request;
#[cfg_attr(not(feature = "semantic"), path = "semantic/absent.rs")]
mod semantic;
mod table;
mod text;
mod words;

pub use error::SearchError;
pub use facets::{Count, Facets};
pub use folder::Folder;
pub use index::Index;
pub use query::{Clock, Filter, Hit, Page, Query, Sort};
pub use semantic::download as download_model;
#[cfg(feature = "semantic")]
pub use semantic::{Cache as VectorCache, Model};
pub use table::{Attributes, Rating};
