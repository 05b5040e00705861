//! Chain time: the wall clock, plus an offset that only grows.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use parity_scale_codec::Decode;
use sc_client_api::{StorageKey, StorageProvider};
use sp_core::H256;
use sp_crypto_hashing::twox_128;
use sp_timestamp::Timestamp;

use crate::{Error, runtime_api::Client};

#[derive(Clone)]
pub(crate) struct Clock {
    client: Arc<Client>,
    offset_millis: Arc<AtomicU64>,
}

impl Clock {
    /// A clock that goes on from the best block's time, if that lies in the future.
    pub(crate) fn resume(client: Arc<Client>) -> Result<Self, Error> {
        let clock = Self { client, offset_millis: Arc::default() };
        let last = clock.time_of(clock.client.chain_info().best_hash)?;
        clock.offset_millis.store(last.saturating_sub(*Timestamp::current()), Ordering::Relaxed);
        Ok(clock)
    }

    pub(crate) fn advance(&self, seconds: u32) {
        self.offset_millis.fetch_add(u64::from(seconds) * 1000, Ordering::Relaxed);
    }

    /// The time for a child of `parent`. The runtime refuses one that is not later.
    pub(crate) fn after(&self, parent: H256) -> Result<Timestamp, Error> {
        let now = *Timestamp::current() + self.offset_millis.load(Ordering::Relaxed);
        Ok(now.max(self.time_of(parent)? + 1).into())
    }

    fn time_of(&self, block: H256) -> Result<u64, Error> {
        let key = StorageKey([twox_128(b"Timestamp"), twox_128(b"Now")].concat());
        match self.client.storage(block, &key).map_err(Error::service)? {
            Some(value) => u64::decode(&mut &value.0[..]).map_err(Error::service),
            None => Ok(0),
        }
    }
}
