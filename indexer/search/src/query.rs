//! Questions and their answers.

use std::str::FromStr;

use toolbooth_protocol::{Address, Amount, ToolStatus, ToolType};

use crate::SearchError;

/// The chain's time, by which silent tools drop out whether or not anyone has swept them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// The time of the last indexed block, in Unix seconds.
    pub now: u64,
    /// The deployment's liveness TTL, in seconds.
    pub liveness_ttl: u32,
}

/// A search, or with no text a list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// Plain words, never syntax. Blank matches every tool.
    pub text: String,
    /// What a tool must be.
    pub filter: Filter,
    /// The order of the hits.
    pub sort: Sort,
    /// The most hits to return.
    pub limit: usize,
    /// The previous page's [`Page::next_cursor`].
    pub cursor: Option<String>,
    /// The chain's time.
    pub clock: Clock,
    /// Scores every tool, and compares every vector: what the short cuts are checked against.
    pub exhaustive: bool,
}

impl Query {
    /// The first 20 active tools.
    pub fn new(clock: Clock) -> Self {
        Self {
            text: String::new(),
            filter: Filter::default(),
            sort: Sort::default(),
            limit: 20,
            cursor: None,
            clock,
            exhaustive: false,
        }
    }

    /// Whether only the best matches count.
    pub(crate) fn stops_early(&self) -> bool {
        self.sort == Sort::Relevance && !self.exhaustive
    }
}

/// Conditions that must all hold. `None` admits everything. The default admits active tools.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Filter {
    /// Its category, in any letter case.
    pub category: Option<String>,
    /// Its transport.
    pub tool_type: Option<ToolType>,
    /// One of its capabilities, in any letter case.
    pub capability: Option<String>,
    /// Its owner.
    pub owner: Option<Address>,
    /// The wallet that it pays.
    pub wallet: Option<Address>,
    /// The DID that it claims, exactly.
    pub creator_did: Option<String>,
    /// Its status at the query's clock.
    pub status: Option<ToolStatus>,
    /// Whether it is active, and either free or behind a gateway.
    pub callable: Option<bool>,
    /// The most that its cheapest function may cost. No dearer function is named in a hit.
    pub max_price: Option<Amount>,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            category: None,
            tool_type: None,
            capability: None,
            owner: None,
            wallet: None,
            creator_did: None,
            status: Some(ToolStatus::Active),
            callable: None,
            max_price: None,
        }
    }
}

/// The order of hits. Remaining ties go to the earlier registration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sort {
    /// Best match first, then as [`Sort::Volume`], which is all there is to it without text.
    #[default]
    Relevance,
    /// Last registered first.
    Newest,
    /// First registered first.
    Oldest,
    /// Cheapest first.
    Price,
    /// Most money received first, then most distinct payers.
    Volume,
    /// By name in lower case, in code point order.
    Name,
}

impl FromStr for Sort {
    type Err = SearchError;

    fn from_str(text: &str) -> Result<Self, SearchError> {
        match text.to_ascii_lowercase().as_str() {
            "relevance" => Ok(Self::Relevance),
            "newest" => Ok(Self::Newest),
            "oldest" => Ok(Self::Oldest),
            "price" => Ok(Self::Price),
            "volume" => Ok(Self::Volume),
            "name" => Ok(Self::Name),
            _ => Err(SearchError::UnknownSort(text.into())),
        }
    }
}

/// One page of hits.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// The hits, in order.
    pub hits: Vec<Hit>,
    /// Opaque, URL-safe text that leads to the next page, if there is one.
    pub next_cursor: Option<String>,
}

/// A tool that matches.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// Its registration position.
    pub position: u32,
    /// How well it matches, comparable within one query. Zero without text.
    pub score: f32,
    /// The name of the function that matches best, if any does.
    pub function: Option<String>,
    /// That function's price.
    pub function_price: Option<Amount>,
    /// The price of the tool's cheapest function.
    pub lowest_price: Amount,
}
