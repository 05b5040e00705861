//! The index: opening it, changing it and saving it.

use std::{
    borrow::Borrow,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};
use toolbooth_protocol::ToolDefinition;

use crate::{
    Attributes, Facets, Folder, Page, Query, SearchError,
    error::text_error,
    folder::Checkpoint,
    limits,
    matches::Matches,
    order::Cursor,
    semantic::{Model, Semantic},
    table::{Labels, Table},
    text::Text,
};

/// Every tool, by its registration position, which counts up from zero or one with no wide gaps.
///
/// An index starts as it was last saved, or empty: feed it what it lacks, in batches of a few
/// thousand, then each change. A tool is found once it has both text and attributes. All methods
/// block, so async callers use `spawn_blocking`; queries run while the index is written.
pub struct Index {
    table: RwLock<Table>,
    text: Text,
    semantic: Option<Semantic>,
    folder: Arc<Folder>,
    unsaved_work: Arc<Mutex<Duration>>,
}

impl Index {
    /// Opens the index that `folder` has, or an empty one if that is damaged or was made with
    /// another model. `embedding_model` is a folder or a Hugging Face name, which is downloaded if
    /// need be.
    pub fn open(folder: Folder, embedding_model: Option<&str>) -> Result<Self, SearchError> {
        let model = embedding_model.map(Model::load).transpose()?.map(Arc::new);
        let folder = Arc::new(folder);
        let fingerprint = model.as_deref().map(Model::fingerprint);
        let restored = folder.restore().map_err(SearchError::Disk).and_then(|saved| {
            let saved = saved.filter(|it| it.vectors.as_ref().map(|it| &*it.model) == fingerprint);
            saved.map(|saved| Self::start(&folder, model.clone(), Some(&saved))).transpose()
        });
        match restored {
            Ok(Some(index)) => return Ok(index),
            Ok(None) => {}
            Err(error) => tracing::warn!("building the search index anew: {error}"),
        }
        folder.discard();
        Self::start(&folder, model, None)
    }

    fn start(
        folder: &Arc<Folder>,
        model: Option<Arc<Model>>,
        saved: Option<&Checkpoint>,
    ) -> Result<Self, SearchError> {
        let table = saved.map(|saved| folder.read(&saved.table)).transpose();
        let table = RwLock::new(table.map_err(SearchError::Disk)?.unwrap_or_default());
        let text = Text::open(folder.clone(), saved, model.is_some()).map_err(text_error)?;
        let unsaved_work = Arc::default();
        let vectors = saved.and_then(|saved| saved.vectors.as_ref());
        let start =
            |model| Semantic::start(model, folder, vectors, &text, Arc::clone(&unsaved_work));
        let semantic = model.map(start).transpose()?;
        Ok(Self { table, text, semantic, folder: folder.clone(), unsaved_work })
    }

    /// The stamp of the save that it was opened from, or has made since.
    pub fn stamp(&self) -> Option<Vec<u8>> {
        self.folder.stamp()
    }

    /// Sets each tool's name, description, category, capabilities, type, DID, gateway and
    /// functions, or with `None` removes the tool from all results. Other fields are not read.
    ///
    /// The change is searchable on return; vectors follow in the background. A call costs a few
    /// milliseconds however few tools it has, unless it has none.
    pub fn set_text<T: Borrow<ToolDefinition>>(
        &self,
        tools: impl IntoIterator<Item = (u32, Option<T>)>,
    ) -> Result<(), SearchError> {
        let (mut change, started) = (self.text.change(), Instant::now());
        let mut labels = Vec::new();
        for (position, tool) in tools {
            let tool = tool.as_ref().map(Borrow::borrow);
            change.set(position, tool).map_err(text_error)?;
            labels.push((position, tool.map(Labels::new)));
        }
        if labels.is_empty() {
            return Ok(());
        }
        let committed = change.commit().map_err(text_error)?;

        let mut table = self.table.write();
        change.publish(committed);
        if let Some(semantic) = &self.semantic {
            semantic.renew(labels.iter().map(|(position, _)| *position));
        }
        labels.into_iter().for_each(|(position, labels)| table.set_labels(position, labels));
        *self.unsaved_work.lock() += started.elapsed();
        Ok(())
    }

    /// Sets each tool's attributes, before or after its text. Nothing is indexed again.
    pub fn set_attributes(&self, tools: impl IntoIterator<Item = (u32, Attributes)>) {
        let (mut table, started) = (self.table.write(), Instant::now());
        tools.into_iter().for_each(|(position, new)| table.set_attributes(position, new));
        *self.unsaved_work.lock() += started.elapsed();
    }

    /// The time spent on changes since the last try at saving.
    pub fn unsaved_work(&self) -> Duration {
        *self.unsaved_work.lock()
    }

    /// Makes this the state that its folder opens with. `stamp` is the caller's note of what that
    /// reflects. Changes wait meanwhile, and queries do not.
    pub fn save(&self, stamp: Vec<u8>) -> Result<(), SearchError> {
        let change = self.text.change();
        *self.unsaved_work.lock() = Duration::ZERO;
        if !self.folder.is_on_disk() {
            return Ok(());
        }
        let save = || {
            let mut checkpoint = Checkpoint::default();
            change.list_files(&mut checkpoint)?;
            checkpoint.stamp = stamp;
            checkpoint.table = self.folder.write("table", &*self.table.read())?;
            checkpoint.vectors =
                self.semantic.as_ref().map(|it| it.save(&self.folder)).transpose()?;
            self.folder.commit(checkpoint)
        };
        let saved = save();
        self.text.release(&self.folder.unpin());
        saved.map_err(SearchError::Disk)
    }

    /// One page of the tools that match.
    pub fn search(&self, query: &Query) -> Result<Page, SearchError> {
        if !(1..=limits::PAGE).contains(&query.limit) {
            return Err(SearchError::InvalidLimit(query.limit));
        }
        let cursor = Cursor::read(query)?;
        self.matches(query)?.page(cursor)
    }

    /// Counts all the tools that match, whatever the query's sort, limit and cursor.
    pub fn facets(&self, query: &Query) -> Result<Facets, SearchError> {
        self.matches(query)?.facets()
    }

    /// How many tools still wait for their vectors. `None` without a model.
    pub fn pending_vectors(&self) -> Option<usize> {
        self.semantic.as_ref().map(Semantic::pending)
    }

    fn matches<'a>(&'a self, query: &'a Query) -> Result<Matches<'a>, SearchError> {
        Matches::new(query, &self.table, &self.text, self.semantic.as_ref())
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        self.folder.give_up();
    }
}
