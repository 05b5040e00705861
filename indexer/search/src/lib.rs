#![doc = include_str!("../README.md")]
#![doc(hidden)]

mod error;
mod facets;
mod filter;
mod index;
pub mod limits;
mod order;
mod query;
#[cfg_attr(not(feature = "semantic"), path = "semantic/absent.rs")]
mod semantic;
mod table;
mod text;
mod words;

pub use error::SearchError;
pub use facets::{Count, Facets};
pub use index::Index;
pub use query::{Clock, Filter, Hit, Page, Query, Sort};
pub use table::Attributes;
