//! The index: opening it, changing it and saving it.

use std::{
    borrow::Borrow,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};
use toolbooth_protocol::ToolDefinition;

use crate::{
    Attributes, Facets, Folder, Page, Query, SearchError,
    error::text_error,
    folder::{Checkpoint, VectorFiles},
    limits,
    matches::Matches,
    order::Cursor,
    semantic::{Model, Semantic, is_downloaded, is_on_hub},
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
    model_name: Option<String>,
    semantic: OnceLock<Semantic>,
    /// The vectors that it was opened with, until they are loaded or no longer fit its text.
    saved_vectors: Mutex<Option<VectorFiles>>,
    folder: Arc<Folder>,
    unsaved_work: Arc<Mutex<Duration>>,
}

impl Index {
    /// Opens the index that `folder` has, or an empty one if that is damaged. `embedding_model` is a
    /// folder or a Hugging Face name, which is downloaded if need be.
    pub fn open(folder: Folder, embedding_model: Option<&str>) -> Result<Self, SearchError> {
        let index = Self::open_without_download(folder, embedding_model)?;
        index.load_model().map(|()| index)
    }

    /// The same, but if a model from Hugging Face cannot be used at once, the index searches by text
    /// until [`Index::load_model`] succeeds.
    pub fn open_without_download(
        folder: Folder,
        embedding_model: Option<&str>,
    ) -> Result<Self, SearchError> {
        let folder = Arc::new(folder);
        let restored = folder.restore().map_err(SearchError::Disk).and_then(|saved| {
            let saved = saved.filter(|saved| saved.has_passages == embedding_model.is_some());
            saved.map(|saved| Self::start(&folder, embedding_model, Some(saved))).transpose()
        });
        let restored = restored.unwrap_or_else(|error| {
            tracing::warn!("building the search index anew: {error}");
            None
        });
        let index = match restored {
            Some(index) => index,
            None => {
                folder.discard();
                Self::start(&folder, embedding_model, None)?
            }
        };
        match embedding_model {
            Some(name) if !is_on_hub(name) => index.load_model()?,
            // The caller meets any error again when it loads the model.
            Some(name) if is_downloaded(name) => drop(index.load_model()),
            _ => {}
        }
        Ok(index)
    }

    fn start(
        folder: &Arc<Folder>,
        model_name: Option<&str>,
        saved: Option<Checkpoint>,
    ) -> Result<Self, SearchError> {
        let table = saved.as_ref().map(|saved| folder.read(&saved.table)).transpose();
        let table = RwLock::new(table.map_err(SearchError::Disk)?.unwrap_or_default());
        let text = Text::open(folder.clone(), saved.as_ref(), model_name.is_some());
        Ok(Self {
            table,
            text: text.map_err(text_error)?,
            model_name: model_name.map(String::from),
            semantic: OnceLock::new(),
            saved_vectors: Mutex::new(saved.and_then(|saved| saved.vectors)),
            folder: folder.clone(),
            unsaved_work: Arc::default(),
        })
    }

    /// The model that it was opened for, whether or not that is loaded.
    pub fn model_name(&self) -> Option<&str> {
        self.model_name.as_deref()
    }

    /// Starts to search by meaning, unless it does already or was opened with no model.
    pub fn load_model(&self) -> Result<(), SearchError> {
        let Some(name) = self.model_name().filter(|_| self.semantic.get().is_none()) else {
            return Ok(());
        };
        let model = Arc::new(Model::load(name)?);
        // No text may change until the model hears of every change.
        let _change = self.text.change();
        let saved = self.saved_vectors.lock().take().filter(|it| it.model == model.fingerprint());
        let start = |saved: Option<&VectorFiles>| {
            let work = self.unsaved_work.clone();
            Semantic::start(model.clone(), &self.folder, saved, &self.text, work)
        };
        let semantic = match saved.and_then(|files| start(Some(&files)).ok()) {
            Some(restored) => restored,
            None => start(None).inspect(|empty| empty.renew(0..self.table.read().end()))?,
        };
        self.semantic.get_or_init(|| semantic);
        Ok(())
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
        *self.saved_vectors.lock() = None;
        if let Some(semantic) = self.semantic.get() {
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
            checkpoint.has_passages = self.model_name.is_some();
            checkpoint.vectors = match self.semantic.get() {
                Some(semantic) => Some(semantic.save(&self.folder)?),
                None => self.saved_vectors.lock().clone(),
            };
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
        // Scores with a model and without one are not comparable, so pages go on as they began.
        let semantic = match (&cursor, self.semantic.get()) {
            (Some(cursor), None) if cursor.basis.is_blended => {
                return Err(SearchError::InvalidCursor);
            }
            (Some(cursor), Some(_)) if !cursor.basis.is_blended => None,
            (_, semantic) => semantic,
        };
        Matches::new(query, &self.table, &self.text, semantic)?.page(cursor)
    }

    /// Counts all the tools that match, whatever the query's sort, limit and cursor.
    pub fn facets(&self, query: &Query) -> Result<Facets, SearchError> {
        Matches::new(query, &self.table, &self.text, self.semantic.get())?.facets()
    }

    /// How many tools still wait for their vectors. `None` until a model is loaded.
    pub fn pending_vectors(&self) -> Option<usize> {
        self.semantic.get().map(Semantic::pending)
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        self.folder.give_up();
    }
}
