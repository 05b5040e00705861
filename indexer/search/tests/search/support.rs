//! Small registries to search.

use serde_json::json;
use toolbooth_protocol::{Address, Amount, Function, Hash, Status, ToolDefinition, ToolType};
use toolbooth_search::{Attributes, Clock, Folder, Hit, Index, Query};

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

/// The same, of an owner that no other number stands for.
pub(crate) fn owned_by(owner: u32) -> Attributes {
    let mut attributes = active();
    attributes.owner.0[..4].copy_from_slice(&owner.to_be_bytes());
    attributes
}

/// Adds `tools`, active, at positions from zero, each with an owner of its own.
pub(crate) fn fill(index: &Index, tools: &[ToolDefinition]) {
    index.set_text((0..).zip(tools.iter().map(Some))).unwrap();
    index.set_attributes((0..tools.len() as u32).map(|position| (position, owned_by(position))));
}

pub(crate) fn index_of(tools: &[ToolDefinition]) -> Index {
    let index = Index::open(Folder::none(), None).unwrap();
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

/// The function that matches best.
pub(crate) fn best(hit: &Hit) -> Option<&str> {
    hit.functions.first().map(|(name, _)| name.as_str())
}

pub(crate) fn positions(index: &Index, query: &Query) -> Vec<u32> {
    index.search(query).unwrap().hits.iter().map(|hit| hit.position).collect()
}

pub(crate) fn found(index: &Index, text: &str) -> Vec<u32> {
    positions(index, &query(text))
}

/// The same words for the same `seed`, of which a few are common and most are rare.
pub(crate) fn prose(seed: u32, words: u32) -> String {
    const STARTS: [&str; 8] = ["wea", "sto", "pri", "ima", "tra", "doc", "sea", "mus"];
    const ENDS: [&str; 8] = ["ther", "ckel", "cing", "gery", "vels", "ument", "rchy", "ical"];
    let word = |place: u32| {
        let [a, b, ..] = Hash::keccak(format!("{seed} {place}")).0.map(usize::from);
        let rank = (a * b * b) >> 18;
        format!("{}{}", STARTS[rank % 8], ENDS[rank / 8])
    };
    Vec::from_iter((0..words).map(word)).join(" ")
}

/// A tool with such words in its name, its description and its functions.
pub(crate) fn generated(seed: u32) -> ToolDefinition {
    let [name, about, first, second] =
        [1, seed % 12, 2, 6].map(|words| prose(seed * 16 + words, words));
    let mut tool = with_functions(tool(&name, &about), &[(&first, &second), ("other", &first)]);
    tool.category = format!("kind{}", seed % 7);
    tool
}
