//! What a model reads of a tool.

use parity_scale_codec::{Decode, Encode};
use toolbooth_protocol::ToolDefinition;

use crate::{limits, words};

/// A tool or one function.
#[derive(Encode, Decode)]
pub(crate) struct Passage {
    pub(crate) name: String,
    pub(crate) description: String,
}

impl Passage {
    /// The tool's own, then its functions'.
    pub(crate) fn all(tool: &ToolDefinition) -> Vec<Self> {
        let functions = tool.functions.iter().take(limits::EMBEDDED_FUNCTIONS);
        let functions = functions.map(|it| Self::new(it.name(), it.description()));
        let about = format!("{} {}", tool.description, tool.capabilities.join(", "));
        [Self::new(&tool.name, &about)].into_iter().chain(functions).collect()
    }

    fn new(name: &str, description: &str) -> Self {
        Self { name: words::spell_out(start(name)), description: start(description).into() }
    }
}

/// As much of `text` as a model is given.
pub(crate) fn start(text: &str) -> &str {
    text[..text.floor_char_boundary(limits::EMBEDDED_BYTES)].trim()
}
