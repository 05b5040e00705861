//! What a search asks for, and what it finds.

use std::sync::Arc;

use serde::Deserialize;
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
}

impl From<&str> for Query {
    fn from(text: &str) -> Self {
        Self { text: text.into(), max_price: None, limit: DEFAULT_RESULTS }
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
    /// Who has paid for it, by the indexer's word.
    pub payers: Option<Payers>,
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
