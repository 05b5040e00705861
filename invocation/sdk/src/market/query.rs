//! What a search asks for, and what it finds.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolbooth_protocol::{Amount, ToolDefinition};

const DEFAULT_RESULTS: usize = 5;

/// What to look for. A `&str` converts into one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// The need, in plain words.
    pub text: String,
    /// The most that the function which matches, or else the cheapest one, may cost.
    pub max_price: Option<Amount>,
    /// How many tools to give: 5 unless changed, and at most 20.
    pub limit: usize,
    /// Their order.
    pub sort: Sort,
    /// The fewest stars, from 1 to 5. It leaves out tools that have no rating.
    pub min_rating: Option<f64>,
}

/// The order of a search's results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Sort {
    /// The best match first.
    #[default]
    Relevance,
    /// Of the tools that match, the best rated first.
    Rating,
}

impl From<&str> for Query {
    fn from(text: &str) -> Self {
        let (max_price, sort, min_rating) = Default::default();
        Self { text: text.into(), max_price, limit: DEFAULT_RESULTS, sort, min_rating }
    }
}

/// A tool that matches, and can be called now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Found {
    /// Its record, from the chain.
    pub record: Arc<ToolDefinition>,
    /// The one of its functions that matches best.
    pub function: Option<String>,
    /// Up to three that match, with that one first.
    pub functions: Vec<String>,
    /// Who has paid for it, by the indexer's word.
    pub payers: Option<Payers>,
    /// What they think of it, likewise.
    pub rating: Option<Rating>,
}

/// A tool's ratings, each weighted by what its account has paid the tool.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rating {
    /// Their mean, from 1 to 5, if any counts.
    pub stars: Option<f64>,
    /// The accounts whose ratings count.
    pub raters: u32,
    /// What those have paid the tool.
    pub volume: Amount,
}

impl Rating {
    /// From an indexer's record of a tool.
    pub(super) fn of(item: &Value) -> Option<Self> {
        let rating = Self::deserialize(&item["rating"]).ok();
        rating.filter(|it| it.stars.is_none_or(|stars| (1.0..=5.0).contains(&stars)))
    }
}

/// How many accounts have paid for a tool. Each costs a fee or two to fake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Payers {
    /// All of them.
    #[serde(rename = "payers")]
    pub distinct: u32,
    /// Those that have paid on more than one UTC day. An older indexer does not say.
    #[serde(rename = "returning_payers")]
    pub returning: Option<u32>,
}

impl Payers {
    /// From an indexer's record of a tool.
    pub(super) fn of(item: &Value) -> Option<Self> {
        Self::deserialize(&item["stats"]).ok()
    }
}
