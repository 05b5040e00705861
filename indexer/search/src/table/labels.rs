//! The part of a row that changes only with a tool's text.

use parity_scale_codec::{Decode, Encode};
use toolbooth_protocol::{Amount, Function, ToolDefinition};

use super::sketch::Sketch;

#[derive(Encode, Decode)]
pub(crate) struct Labels {
    /// The name, type, category, DID and capabilities, in one allocation. Each ends in NUL, which
    /// no valid record holds. They are trimmed, as a filter is, and all but the DID are in lower case.
    text: String,
    pub(super) lowest_function_price: Option<Box<Amount>>,
    pub(crate) has_gateway: bool,
    pub(crate) sketch: Sketch,
}

impl Labels {
    pub(crate) fn new(tool: &ToolDefinition) -> Self {
        let plain = |text: &String| text.trim().to_lowercase();
        let mut capabilities = Vec::from_iter(tool.capabilities.iter().map(plain));
        capabilities.retain(|capability| !capability.is_empty());
        capabilities.sort_unstable();
        capabilities.dedup();
        let (name, category) = (plain(&tool.name), plain(&tool.category));
        let did = tool.creator_did.as_deref().unwrap_or_default().trim();
        let values = [&*name, tool.tool_type.into(), &category, did].into_iter();
        let values = values.chain(capabilities.iter().map(String::as_str));
        let parts = Vec::from_iter(values.flat_map(|value| value.split('\0').chain(["\0"])));
        let lowest_function_price = tool.functions.iter().filter_map(Function::own_price).min();
        Self {
            text: parts.concat(),
            lowest_function_price: lowest_function_price.map(Box::new),
            has_gateway: tool.gateway.is_some(),
            sketch: Sketch::of(tool),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.part(0)
    }

    pub(crate) fn tool_type(&self) -> &str {
        self.part(1)
    }

    pub(crate) fn category(&self) -> &str {
        self.part(2)
    }

    pub(crate) fn creator_did(&self) -> Option<&str> {
        Some(self.part(3)).filter(|did| !did.is_empty())
    }

    pub(crate) fn capabilities(&self) -> impl Iterator<Item = &str> {
        self.text.split_terminator('\0').skip(4)
    }

    /// All that a filter can ask for.
    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        self.text.split_terminator('\0').skip(1)
    }

    fn part(&self, index: usize) -> &str {
        self.text.split('\0').nth(index).unwrap_or_default()
    }
}
