//! Ties a saved search index to the database that it was made from.

use parity_scale_codec::{Decode, DecodeAll, Encode};
use toolbooth_protocol::Hash;
use toolbooth_search::{Folder, Index};

use crate::{
    error::{Result, blocking},
    store::{EventRow, SCHEMA_VERSION, Store},
};

#[derive(Encode, Decode)]
pub(super) struct Stamp {
    /// The index reflects every event up to this one.
    pub(super) complete: u64,
    /// It reflects none after this one.
    latest: u64,
    /// Tells that event from those of any other history, as of a local chain that was reset.
    history: Hash,
}

impl Stamp {
    /// For an index that has been fed through event `complete`, and is not being fed now.
    pub(super) async fn now(store: &Store, complete: u64) -> Result<Option<Self>> {
        let Some(head) = store.head().await? else { return Ok(None) };
        let latest = head.progress.sequence;
        let history = history(store, latest).await?.filter(|_| complete <= latest);
        Ok(history.map(|history| Self { complete, latest, history }))
    }

    pub(super) fn read(bytes: Option<Vec<u8>>) -> Option<Self> {
        Self::decode_all(&mut &bytes?[..]).ok()
    }
}

/// Opens the index that `folder` has if the database has all that it reflects, or else an empty one.
pub(crate) async fn open_index(
    store: &Store,
    folder: Folder,
    embedding_model: Option<String>,
) -> Result<Index> {
    let fits = match Stamp::read(folder.stamp()) {
        Some(stamp) => history(store, stamp.latest).await? == Some(stamp.history),
        None => false,
    };
    let open = move || {
        if !fits {
            folder.discard();
        }
        Index::open_without_download(folder, embedding_model.as_deref())
    };
    Ok(blocking(open).await??)
}

async fn history(store: &Store, sequence: u64) -> Result<Option<Hash>> {
    let Some(head) = store.head().await? else { return Ok(None) };
    let mut events: Vec<EventRow> = store.read().await?.find("sequence", &[sequence]).await?;
    Ok(events.pop().map(|EventRow { block, occurred_at, transaction_hash, data, .. }| {
        let deployment = (SCHEMA_VERSION, head.deployment.genesis, head.deployment.contract);
        Hash::keccak((deployment, block, occurred_at, transaction_hash, data).encode())
    }))
}
