//! Every tool's vectors. Tools that have the same passage share its vector.

use std::{
    collections::{BTreeSet, HashMap},
    io,
};

use parity_scale_codec::{Decode, Encode};

use super::{cache::Key, graph::Graph};
use crate::{Folder, SearchError, folder::VectorFiles, table::slot};

pub(super) struct Vectors {
    dimensions: usize,
    stored: Stored,
    ids: HashMap<Key, u32>,
    pub(super) graph: Graph,
}

#[derive(Default, Encode, Decode)]
struct Stored {
    /// By position: the id of the tool's own vector, then its functions'. Empty until all are made.
    tools: Vec<Vec<u32>>,
    /// By id: the passage's key, and the tools that have it.
    passages: Vec<(Key, Vec<u32>)>,
    /// By id, one vector after another.
    values: Vec<i8>,
    /// Ids that no tool has.
    free: Vec<u32>,
    pending: BTreeSet<u32>,
}

impl Vectors {
    pub(super) fn new(dimensions: usize) -> Result<Self, SearchError> {
        let graph = Graph::new(dimensions)?;
        Ok(Self { dimensions, stored: Stored::default(), ids: HashMap::new(), graph })
    }

    pub(super) fn load(
        dimensions: usize,
        folder: &Folder,
        files: &VectorFiles,
    ) -> Result<Self, SearchError> {
        let stored: Stored = folder.read(&files.vectors).map_err(SearchError::Disk)?;
        let in_use = (0..).zip(&stored.passages).filter(|(_, (_, tools))| !tools.is_empty());
        let ids = in_use.map(|(id, (key, _))| (*key, id)).collect();
        let mut graph = Graph::new(dimensions)?;
        graph.load(&folder.path(&files.graph))?;
        Ok(Self { dimensions, stored, ids, graph })
    }

    pub(super) fn save(&self, folder: &Folder, model: &str) -> io::Result<VectorFiles> {
        let (vectors, graph) = (folder.write("vectors", &self.stored)?, folder.new_name("graph"));
        self.graph.save(&folder.path(&graph))?;
        Ok(VectorFiles { model: model.into(), vectors, graph })
    }

    /// The tools that wait for their vectors.
    pub(super) fn pending(&self) -> &BTreeSet<u32> {
        &self.stored.pending
    }

    /// The ids of the tool's own vector, then its functions'.
    pub(super) fn of_tool(&self, position: u32) -> &[u32] {
        self.stored.tools.get(position as usize).map_or(&[], |ids| ids)
    }

    pub(super) fn tools_with(&self, id: u32) -> &[u32] {
        &self.stored.passages[id as usize].1
    }

    pub(super) fn get(&self, id: u32) -> &[i8] {
        &self.stored.values[id as usize * self.dimensions..][..self.dimensions]
    }

    pub(super) fn find(&self, key: Key) -> Option<&[i8]> {
        self.ids.get(&key).map(|id| self.get(*id))
    }

    /// Drops the tool's vectors, and makes it wait for new ones.
    pub(super) fn forget(&mut self, position: u32) {
        let Stored { tools, passages, free, pending, .. } = &mut self.stored;
        pending.insert(position);
        for id in BTreeSet::from_iter(std::mem::take(slot(tools, position))) {
            let (key, holders) = &mut passages[id as usize];
            holders.retain(|holder| *holder != position);
            if holders.is_empty() {
                self.ids.remove(key);
                free.extend(self.graph.remove(id).then_some(id));
            }
        }
    }

    /// Gives a tool that waits its vectors.
    pub(super) fn set(
        &mut self,
        position: u32,
        made: &[(Key, Vec<i8>)],
    ) -> Result<(), SearchError> {
        self.stored.pending.remove(&position);
        slot(&mut self.stored.tools, position).reserve_exact(made.len());
        for (key, vector) in made {
            let id = self.ids.get(key).copied().map_or_else(|| self.add(*key, vector), Ok)?;
            let holders = &mut self.stored.passages[id as usize].1;
            holders.extend((holders.last() != Some(&position)).then_some(position));
            self.stored.tools[position as usize].push(id);
        }
        Ok(())
    }

    fn add(&mut self, key: Key, vector: &[i8]) -> Result<u32, SearchError> {
        let Stored { passages, values, free, .. } = &mut self.stored;
        let id = free.pop().unwrap_or(passages.len() as u32);
        slot(passages, id).0 = key;
        values.resize(passages.len() * self.dimensions, 0);
        values[id as usize * self.dimensions..][..self.dimensions].copy_from_slice(vector);
        self.graph.add(id, vector)?;
        self.ids.insert(key, id);
        Ok(id)
    }
}
