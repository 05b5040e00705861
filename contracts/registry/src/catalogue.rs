//! Where tools are stored, and the uniqueness of their ids and names.

#![allow(clippy::type_complexity, reason = "in the types that ink! expands the fields to")]

use alloc::vec::Vec;

use ink::{
    env::hash::Keccak256,
    scale::{Decode, Encode},
    storage::Mapping,
};
use toolbooth_protocol::{Address, Listing, ToolError, ToolId, ToolState};

use crate::{
    refusal::{refuse, require},
    stored::Stored,
};

/// pallet-revive stores at most 416 bytes in a value, and a chunk's length prefix takes two.
const CHUNK_BYTES: usize = 414;

/// Every tool, by id, by position and by owner and name.
#[ink::storage_item]
#[derive(Debug, Default)]
pub struct Catalogue {
    states: Mapping<ToolId, Stored<ToolState>>,
    /// Each tool's encoded listing, in numbered chunks.
    listings: Mapping<(ToolId, u32), Vec<u8>>,
    positions: Mapping<u32, Stored<ToolId>>,
    /// Keyed by a hash, since a storage key is shorter than a name can be.
    names: Mapping<[u8; 32], Stored<ToolId>>,
}

impl Catalogue {
    pub(crate) fn get(&self, id: ToolId) -> Option<Stored<ToolState>> {
        self.states.get(id)
    }

    /// It refuses the message if there is no such tool.
    pub(crate) fn state(&self, id: ToolId) -> Stored<ToolState> {
        self.get(id).unwrap_or_else(|| refuse(&ToolError::UnknownTool(id)))
    }

    /// The tool at a position that is taken.
    pub(crate) fn state_at(&self, position: u32) -> ToolState {
        self.state(*self.positions.get(position).expect("positions have no gaps")).0
    }

    pub(crate) fn put_state(&mut self, state: &Stored<ToolState>) {
        self.states.insert(state.id, state);
    }

    pub(crate) fn find(&self, owner: Address, name: &str) -> Option<ToolId> {
        self.names.get(name_key(owner, name)).map(|id| id.0)
    }

    /// The listing of a tool that exists.
    pub(crate) fn listing(&self, id: ToolId) -> Listing {
        let mut bytes = Vec::new();
        for chunk in (0..).map_while(|index: u32| self.listings.get((id, index))) {
            bytes.extend_from_slice(&chunk);
        }
        Listing::decode(&mut &bytes[..]).expect("every tool has a listing")
    }

    pub(crate) fn add(&mut self, position: u32, state: &Stored<ToolState>, listing: &Listing) {
        require(self.get(state.id).is_none(), ToolError::DuplicateId(state.id));
        self.claim_name(state, &listing.name);

        self.write_listing(state.id, listing);
        self.positions.insert(position, &Stored(state.id));
        self.put_state(state);
    }

    pub(crate) fn replace_listing(&mut self, state: &ToolState, listing: &Listing) {
        self.release_name(state.id, state.owner);
        self.claim_name(state, &listing.name);

        let mut spare = self.write_listing(state.id, listing);
        while self.listings.get((state.id, spare)).is_some() {
            self.listings.remove((state.id, spare));
            spare += 1;
        }
    }

    /// Moves a tool's name to its new owner, whose deposit for it replaces the one released.
    pub(crate) fn move_name(&mut self, state: &ToolState, from: Address) {
        let listing = self.release_name(state.id, from);
        self.claim_name(state, &listing.name);
    }

    fn claim_name(&mut self, state: &ToolState, name: &str) {
        if let Some(holder) = self.find(state.owner, name) {
            refuse(&ToolError::DuplicateName(holder));
        }
        self.names.insert(name_key(state.owner, name), &Stored(state.id));
    }

    /// Frees the name in a tool's stored listing, and returns that listing.
    fn release_name(&mut self, id: ToolId, owner: Address) -> Listing {
        let listing = self.listing(id);
        self.names.remove(name_key(owner, &listing.name));
        listing
    }

    /// Returns how many chunks it wrote.
    fn write_listing(&mut self, id: ToolId, listing: &Listing) -> u32 {
        let (mut bytes, mut written) = (Vec::new(), 0);
        listing.encode_to(&mut bytes);
        for chunk in bytes.chunks(CHUNK_BYTES) {
            self.listings.insert((id, written), &chunk.to_vec());
            written += 1;
        }
        written
    }
}

fn name_key(owner: Address, name: &str) -> [u8; 32] {
    let mut key = [0; 32];
    ink::env::hash_encoded::<Keccak256, _>(&(owner, name), &mut key);
    key
}
