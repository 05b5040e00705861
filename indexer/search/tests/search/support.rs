//! Small registries to search.

use serde_json::json;
use toolbooth_protocol::{Address, Amount, Function, Status, ToolDefinition, ToolType};
use toolbooth_search::{Attributes, Clock, Hit, Index, Query};

pub(crate) const CLOCK: Clock = Clock { now: 10_000, liveness_ttl: 1_000 };

pub(crate) fn tool(name: &str, description: &str) -> ToolDefinition {
    ToolDefinition::new(name, "1.0.0", ToolType::Native, "", description, "general")
}

pub(crate) fn function(name: &str, description: &str) -> Function {
    let function = json!({ "name": name, "description": description, "inputSchema": {} });
    serde_json::from_value(function).unwrap()
}

pub(crate) fn with_functions(mut tool: ToolDefinition, all: &[(&str, &str)]) -> ToolDefinition {
    tool.functions = all.iter().map(|(name, description)| function(name, description)).collect();
    tool
}

/// A free tool that was seen just now.
pub(crate) fn active() -> Attributes {
    Attributes::new(Status::Active, CLOCK.now, Amount::ZERO, Address([1; 20]))
}

/// Adds `tools`, active, at positions from zero.
pub(crate) fn fill(index: &Index, tools: &[ToolDefinition]) {
    index.set_text((0..).zip(tools.iter().map(Some))).unwrap();
    index.set_attributes((0..).zip(tools.iter().map(|_| active())));
}

pub(crate) fn index_of(tools: &[ToolDefinition]) -> Index {
    let index = Index::open("unused", None).unwrap();
    fill(&index, tools);
    index
}

pub(crate) fn query(text: &str) -> Query {
    let mut query = Query::new(CLOCK);
    query.text = text.into();
    query
}

pub(crate) fn hits(index: &Index, text: &str) -> Vec<Hit> {
    index.search(&query(text)).unwrap().hits
}

pub(crate) fn positions(index: &Index, query: &Query) -> Vec<u32> {
    index.search(query).unwrap().hits.iter().map(|hit| hit.position).collect()
}

pub(crate) fn found(index: &Index, text: &str) -> Vec<u32> {
    positions(index, &query(text))
}
