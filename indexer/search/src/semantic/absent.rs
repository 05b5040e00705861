//! Stands for `semantic.rs` in a build without that feature, where no model can be opened.

use std::{io, sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::{
    Folder, SearchError,
    filter::Conditions,
    folder::VectorFiles,
    request::Request,
    text::{Plan, Snapshot, Text},
};

pub(crate) enum Semantic {}

pub(crate) type Model = Semantic;
pub(crate) type Meaning<'a> = &'a Semantic;

pub(crate) fn is_on_hub(_: &str) -> bool {
    false
}

pub(crate) fn is_downloaded(_: &str) -> bool {
    false
}

/// Fails, since this build can run no model.
pub fn download(_: &str) -> Result<(), SearchError> {
    Err(SearchError::SemanticUnavailable)
}

impl Semantic {
    pub(crate) fn load(_: &str) -> Result<Self, SearchError> {
        Err(SearchError::SemanticUnavailable)
    }

    pub(crate) fn fingerprint(&self) -> &str {
        match *self {}
    }

    pub(crate) fn start(
        model: Arc<Model>,
        _: &Folder,
        _: Option<&VectorFiles>,
        _: &Text,
        _: Arc<Mutex<Duration>>,
    ) -> Result<Self, SearchError> {
        match *model {}
    }

    pub(crate) fn renew(&self, _: impl Iterator<Item = u32>) {}

    pub(crate) fn pending(&self) -> usize {
        match *self {}
    }

    pub(crate) fn save(&self, _: &Folder) -> io::Result<VectorFiles> {
        match *self {}
    }

    pub(crate) fn meaning(&self, _: &Request) -> Result<Meaning<'_>, SearchError> {
        match *self {}
    }

    pub(crate) fn collect<C>(
        &self,
        _: &Snapshot,
        _: &Plan,
        _: &Conditions,
        _: Option<usize>,
        _: impl Fn() -> C,
    ) -> Result<C, SearchError> {
        match *self {}
    }

    pub(crate) fn blend_functions(&self, _: u32, _: &[f32]) -> Vec<Vec<f32>> {
        match *self {}
    }
}
