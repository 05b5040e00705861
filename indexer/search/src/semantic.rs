//! Matching by meaning: a thread embeds tools as they come, and queries blend in the similarity.

mod blend;
mod cache;
mod hub;
mod model;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
};

use parking_lot::{Condvar, Mutex, RwLock};
use toolbooth_protocol::ToolDefinition;

pub(crate) use self::blend::Meaning;
use self::{
    cache::Cache,
    model::{Model, Passage},
};
use crate::{SearchError, limits, table::slot};

pub(crate) struct Semantic {
    shared: Arc<Shared>,
    worker: Option<JoinHandle<()>>,
}

struct Shared {
    model: Model,
    queue: Mutex<Queue>,
    queue_changed: Condvar,
    /// By position: the tool's own vector, then its functions'. Empty until they are all made.
    vectors: RwLock<Vec<Box<[i8]>>>,
}

#[derive(Default)]
struct Queue {
    /// A tool stays here until its vectors are in use.
    tools: BTreeMap<u32, Arc<[Passage]>>,
    closed: bool,
}

impl Semantic {
    pub(crate) fn open(cache: &Path, model: &str) -> Result<Self, SearchError> {
        let model = Model::load(model)?;
        let path = cache.join(format!("vectors-{}", model.fingerprint));
        let unusable = |cause| SearchError::Cache { path: path.clone(), cause };
        let cache = Cache::open(&path, model.dimensions).map_err(unusable)?;

        let (queue, queue_changed, vectors) = Default::default();
        let shared = Arc::new(Shared { model, queue, queue_changed, vectors });
        let worker = thread::spawn({
            let shared = shared.clone();
            move || shared.work(cache)
        });
        Ok(Self { shared, worker: Some(worker) })
    }

    /// Forgets the tool's vectors, and queues its new text if it has any.
    pub(crate) fn set(&self, position: u32, tool: Option<&ToolDefinition>) {
        let passages = tool.map(|tool| {
            let functions = tool.functions.iter().take(limits::EMBEDDED_FUNCTIONS);
            let functions = functions.map(|f| Passage::new(f.name(), f.description()));
            let about = format!("{} {}", tool.description, tool.capabilities.join(", "));
            [Passage::new(&tool.name, &about)].into_iter().chain(functions).collect()
        });
        let mut queue = self.shared.queue.lock();
        match passages {
            Some(passages) => queue.tools.insert(position, passages),
            None => queue.tools.remove(&position),
        };
        self.shared.store(position, Vec::new());
        self.shared.queue_changed.notify_one();
    }

    pub(crate) fn pending(&self) -> usize {
        self.shared.queue.lock().tools.len()
    }

    pub(crate) fn meaning(&self, query: &str) -> Result<Meaning<'_>, SearchError> {
        Ok(Meaning { query: self.shared.model.query(query)?, vectors: &self.shared.vectors })
    }
}

impl Drop for Semantic {
    fn drop(&mut self) {
        self.shared.queue.lock().closed = true;
        self.shared.queue_changed.notify_one();
        self.worker.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn store(&self, position: u32, vectors: Vec<i8>) {
        *slot(&mut self.vectors.write(), position) = vectors.into();
    }

    /// The newest tool that waits, so that a backlog delays no new one. `None` once closed.
    fn next(&self) -> Option<(u32, Arc<[Passage]>)> {
        let idle = |queue: &mut Queue| queue.tools.is_empty() && !queue.closed;
        let mut queue = self.queue.lock();
        self.queue_changed.wait_while(&mut queue, idle);
        let (position, passages) = queue.tools.last_key_value().filter(|_| !queue.closed)?;
        Some((*position, passages.clone()))
    }

    fn work(&self, mut cache: Cache) {
        while let Some((position, passages)) = self.next() {
            let mut vectors = Vec::new();
            for passage in passages.iter().take_while(|_| !self.queue.lock().closed) {
                match cache.get_or_make(passage.key(), || self.model.passage(passage)) {
                    Ok(vector) => vectors.extend(vector),
                    Err(error) => {
                        tracing::warn!(position, %error, "a tool is left without some vectors");
                        break;
                    }
                }
            }
            // The tool may have changed meanwhile.
            let mut queue = self.queue.lock();
            if queue.tools.get(&position).is_some_and(|queued| Arc::ptr_eq(queued, &passages)) {
                self.store(position, vectors);
                queue.tools.remove(&position);
            }
        }
    }
}
