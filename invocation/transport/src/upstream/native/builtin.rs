//! The native tools that every gateway has. Both do work that language models get wrong.

use std::borrow::Cow;

use rmcp::{
    ErrorData,
    handler::server::router::tool::{SyncTool, ToolBase},
    model::ToolAnnotations,
    schemars::{self, JsonSchema},
};
use serde::{Deserialize, Serialize};
use toolbooth_protocol::Hash;

#[derive(Default, Deserialize, JsonSchema)]
pub(super) struct Text {
    /// The text.
    text: String,
}

fn pure() -> Option<ToolAnnotations> {
    Some(ToolAnnotations::new().read_only(true).open_world(false))
}

pub(super) struct Keccak;

#[derive(Serialize, JsonSchema)]
pub(super) struct Digest {
    /// The hash, as 0x and 64 hex digits.
    hash: String,
}

impl ToolBase for Keccak {
    type Parameter = Text;
    type Output = Digest;
    type Error = ErrorData;

    fn name() -> Cow<'static, str> {
        "keccak256".into()
    }

    fn description() -> Option<Cow<'static, str>> {
        Some("Gives the Keccak-256 hash of a text's UTF-8 bytes, as Ethereum computes it".into())
    }

    fn annotations() -> Option<ToolAnnotations> {
        pure()
    }
}

impl SyncTool<()> for Keccak {
    fn invoke(_: &(), Text { text }: Text) -> Result<Digest, ErrorData> {
        Ok(Digest { hash: Hash::keccak(text).to_string() })
    }
}

pub(super) struct TextStats;

#[derive(Serialize, JsonSchema)]
pub(super) struct Counts {
    /// Bytes of UTF-8.
    bytes: usize,
    /// Unicode code points.
    characters: usize,
    /// Runs of characters between white space.
    words: usize,
    /// Lines.
    lines: usize,
}

impl ToolBase for TextStats {
    type Parameter = Text;
    type Output = Counts;
    type Error = ErrorData;

    fn name() -> Cow<'static, str> {
        "text_stats".into()
    }

    fn description() -> Option<Cow<'static, str>> {
        Some("Counts the bytes, characters, words and lines of a text".into())
    }

    fn annotations() -> Option<ToolAnnotations> {
        pure()
    }
}

impl SyncTool<()> for TextStats {
    fn invoke(_: &(), Text { text }: Text) -> Result<Counts, ErrorData> {
        Ok(Counts {
            bytes: text.len(),
            characters: text.chars().count(),
            words: text.split_whitespace().count(),
            lines: text.lines().count(),
        })
    }
}
