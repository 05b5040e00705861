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
    /// Its owner, or the wallet that it pays.
    pub account: Option<Address>,
    /// The account to which it is offered.
    pub offered_to: Option<Address>,
    /// The positions among which it is.
    pub positions: Option<Vec<u32>>,
    /// The DID that it claims, exactly.
    pub creator_did: Option<String>,
    /// Its status at the query's clock.
    pub status: Option<ToolStatus>,
    /// Whether it is active, and either free or behind a gateway.
    pub callable: Option<bool>,
    /// The most that its cheapest function may cost. No dearer function is named in a hit.
    pub max_price: Option<Amount>,
    /// The lowest rating that it may have, in hundredths of a star. It must have one.
    pub min_rating: Option<u16>,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            category: None,
            tool_type: None,
            capability: None,
            owner: None,
            wallet: None,
            account: None,
            offered_to: None,
            positions: None,
            creator_did: None,
            status: Some(ToolStatus::Active),
            callable: None,
            max_price: None,
            min_rating: None,
        }
    }
}

/// The order of hits. Remaining ties go to the earlier registration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sort {
    /// Best match first, then as [`Sort::Volume`], less what a poor rating takes off.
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
    /// Most calls first, then as [`Sort::Volume`].
    Calls,
    /// Most distinct payers first, then most money.
    Payers,
    /// Most stars first, then most money behind them. Tools with no rating come last.
    Rating,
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
            "calls" => Ok(Self::Calls),
            "payers" => Ok(Self::Payers),
            "rating" => Ok(Self::Rating),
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
    /// The names and prices of the few functions that match best, in that order.
    pub functions: Vec<(String, Amount)>,
    /// The price of the tool's cheapest function.
    pub lowest_price: Amount,
}
