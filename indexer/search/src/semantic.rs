//! Matching by meaning: a thread embeds tools as they come, and queries blend in the similarity.

mod blend;
mod cache;
mod encoder;
mod graph;
mod hub;
mod model;
mod nearest;
mod similarity;
mod vectors;

use std::{
    io,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, RwLock};

use self::vectors::Vectors;
pub(crate) use self::{
    blend::Meaning,
    model::{is_downloaded, is_on_hub},
};
pub use self::{
    cache::Cache,
    model::{Model, download},
};
use crate::{
    Folder, SearchError,
    error::text_error,
    folder::VectorFiles,
    request::Request,
    text::{Snapshot, Text},
};

pub(crate) struct Semantic {
    shared: Arc<Shared>,
    worker: Option<JoinHandle<()>>,
}

struct Shared {
    model: Arc<Model>,
    text: Arc<Mutex<Snapshot>>,
    /// Held for every change to `vectors`, and during a save: a writer that waited at their own
    /// lock would hold up queries.
    state: Mutex<State>,
    changed: Condvar,
    vectors: RwLock<Vectors>,
    unsaved_work: Arc<Mutex<Duration>>,
}

struct State {
    /// The tool that is being embedded, unless its text has changed since.
    in_hand: Option<u32>,
    /// The files that have the vectors as they are now.
    saved: Option<VectorFiles>,
    closed: bool,
}

impl Semantic {
    pub(crate) fn start(
        model: Arc<Model>,
        folder: &Folder,
        saved: Option<&VectorFiles>,
        text: &Text,
        unsaved_work: Arc<Mutex<Duration>>,
    ) -> Result<Self, SearchError> {
        let cache = Cache::open(&folder.cache, &model)?;
        let vectors = match saved {
            Some(files) => Vectors::load(model.dimensions(), folder, files)?,
            None => Vectors::new(model.dimensions())?,
        };
        let shared = Arc::new(Shared {
            model,
            text: text.published.clone(),
            state: Mutex::new(State { in_hand: None, saved: saved.cloned(), closed: false }),
            changed: Condvar::new(),
            vectors: RwLock::new(vectors),
            unsaved_work,
        });
        let worker = thread::spawn({
            let shared = shared.clone();
            move || shared.work(cache)
        });
        Ok(Self { shared, worker: Some(worker) })
    }

    /// Forgets the vectors of tools whose new text has been published, and queues them.
    pub(crate) fn renew(&self, positions: impl Iterator<Item = u32>) {
        let (mut state, mut vectors) = (self.shared.state.lock(), self.shared.vectors.write());
        for position in positions {
            state.in_hand.take_if(|in_hand| *in_hand == position);
            vectors.forget(position);
        }
        state.saved = None;
        self.shared.changed.notify_one();
    }

    pub(crate) fn pending(&self) -> usize {
        self.shared.vectors.read().pending().len()
    }

    pub(crate) fn save(&self, folder: &Folder) -> io::Result<VectorFiles> {
        let mut state = self.shared.state.lock();
        let files = match state.saved.take().filter(|files| folder.path(&files.graph).exists()) {
            Some(files) => files,
            None => self.shared.vectors.read().save(folder, self.shared.model.fingerprint())?,
        };
        Ok(state.saved.insert(files).clone())
    }

    pub(crate) fn meaning(&self, request: &Request) -> Result<Meaning<'_>, SearchError> {
        Meaning::of(request, &self.shared.model, &self.shared.vectors)
    }
}

impl Drop for Semantic {
    fn drop(&mut self) {
        self.shared.state.lock().closed = true;
        self.shared.changed.notify_one();
        self.worker.take().map(JoinHandle::join);
    }
}

impl Shared {
    /// The newest tool that waits, so that a backlog delays no new one. `None` once closed.
    fn next(&self) -> Option<u32> {
        let newest = || self.vectors.read().pending().last().copied();
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !state.closed && newest().is_none());
        state.in_hand = newest().filter(|_| !state.closed);
        state.in_hand
    }

    fn work(&self, mut cache: Cache) {
        while let Some(position) = self.next() {
            let (started, mut made) = (Instant::now(), Vec::new());
            let embedded = self.embed(position, &mut cache, &mut made);
            let mut state = self.state.lock();
            if state.in_hand == Some(position) && !state.closed {
                state.saved = None;
                if let Err(error) = embedded.and(self.vectors.write().set(position, &made)) {
                    tracing::warn!(position, %error, "a tool is left without some vectors");
                }
                *self.unsaved_work.lock() += started.elapsed();
            }
        }
    }

    fn embed(
        &self,
        position: u32,
        cache: &mut Cache,
        made: &mut Vec<(cache::Key, Vec<i8>)>,
    ) -> Result<(), SearchError> {
        let snapshot = self.text.lock().clone();
        let passages = snapshot.details(position).map_err(text_error)?.passages;
        for passage in passages.iter().take_while(|_| !self.state.lock().closed) {
            let key = cache::key(passage);
            let known = self.vectors.read().find(key).map(Vec::from);
            let make = || cache.get_or_make(key, || self.model.passage(passage));
            made.push((key, known.map_or_else(make, Ok)?));
        }
        Ok(())
    }
}
