//! Stands for `semantic.rs` in a build without that feature, where no model can be opened.

use std::path::Path;

use toolbooth_protocol::ToolDefinition;

use crate::SearchError;

pub(crate) enum Semantic {}

pub(crate) type Meaning<'a> = &'a Semantic;

impl Semantic {
    pub(crate) fn open(_: &Path, _: &str) -> Result<Self, SearchError> {
        Err(SearchError::SemanticUnavailable)
    }

    pub(crate) fn set(&self, _: u32, _: Option<&ToolDefinition>) {}

    pub(crate) fn pending(&self) -> usize {
        match *self {}
    }

    pub(crate) fn meaning(&self, _: &str) -> Result<Meaning<'_>, SearchError> {
        match *self {}
    }

    pub(crate) fn blend_tools(&self, _: &mut [f32], _: f32) {}

    pub(crate) fn blend_functions(&self, _: u32, _: &mut Vec<f32>) {}
}
