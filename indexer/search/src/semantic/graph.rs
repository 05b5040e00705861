//! The approximate index of vectors: USearch's HNSW graph.

use std::{io, num::NonZero, path::Path, thread::available_parallelism};

use usearch::{Index, IndexOptions, MetricKind, ScalarKind};

use crate::SearchError;

/// Links from each vector, and the candidates weighed for them.
const CONNECTIVITY: usize = 16;
const EXPANSION: usize = 64;
const FIRST_CAPACITY: usize = 1_024;

pub(super) struct Graph(Index);

impl Graph {
    pub(super) fn new(dimensions: usize) -> Result<Self, SearchError> {
        let options = IndexOptions {
            dimensions,
            metric: MetricKind::IP,
            quantization: ScalarKind::I8,
            connectivity: CONNECTIVITY,
            expansion_add: EXPANSION,
            expansion_search: EXPANSION,
            multi: false,
        };
        let graph = Self(Index::new(&options).map_err(failed)?);
        graph.make_room().map(|()| graph)
    }

    pub(super) fn load(&mut self, path: &Path) -> Result<(), SearchError> {
        self.0.load(&path.to_string_lossy()).map_err(failed)?;
        self.make_room()
    }

    pub(super) fn save(&self, path: &Path) -> io::Result<()> {
        self.0.save(&path.to_string_lossy()).map_err(io::Error::other)
    }

    pub(super) fn add(&mut self, id: u32, vector: &[i8]) -> Result<(), SearchError> {
        if self.0.size() == self.0.capacity() {
            self.make_room()?;
        }
        self.0.add(id.into(), vector).map_err(failed)
    }

    /// If this fails, the vector stays behind, and a search's filter turns it down.
    pub(super) fn remove(&mut self, id: u32) -> bool {
        self.0.remove(id.into()).is_ok()
    }

    /// About the nearest `count` vectors that `pass`.
    pub(super) fn nearest(
        &self,
        query: &[i8],
        count: usize,
        pass: impl Fn(u32) -> bool,
    ) -> Result<Vec<u32>, SearchError> {
        let found = self.0.filtered_search(query, count, |id| pass(id as u32)).map_err(failed)?;
        Ok(found.keys.into_iter().map(|id| id as u32).collect())
    }

    /// Each search under way needs a context of its own, and fails without one. The indexer runs
    /// one search for each core.
    fn make_room(&self) -> Result<(), SearchError> {
        let contexts = 2 * available_parallelism().map_or(2, NonZero::get);
        let capacity = FIRST_CAPACITY.max(self.0.size() * 3 / 2);
        self.0.reserve_capacity_and_threads(capacity, contexts).map_err(failed)
    }
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> SearchError {
    SearchError::Vectors(error.into())
}
