//! Where channels are stored.

#![allow(clippy::type_complexity, reason = "in the types that ink! expands the fields to")]

use alloc::vec::Vec;

use ink::{
    scale::{Decode, Encode},
    storage::Mapping,
};
use toolbooth_protocol::{Channel, ChannelId, ToolError};

use crate::refusal::refuse;

/// The longest that a channel's encoding gets, which is while it is closing.
const RECORD_BYTES: usize = 129;

/// Every channel that has not been deleted.
#[ink::storage_item]
#[derive(Debug, Default)]
pub struct Channels {
    /// Each is padded to one size. If it shrank, the pallet would give that part of the payer's
    /// storage deposit to whoever closed it.
    records: Mapping<ChannelId, Vec<u8>>,
}

impl Channels {
    pub(crate) fn get(&self, id: ChannelId) -> Option<Channel> {
        let record = self.records.get(id)?;
        Some(Channel::decode(&mut &record[..]).expect("every record is a channel"))
    }

    /// It refuses the message if there is no such channel.
    pub(crate) fn state(&self, id: ChannelId) -> Channel {
        self.get(id).unwrap_or_else(|| refuse(&ToolError::UnknownChannel(id)))
    }

    pub(crate) fn put(&mut self, channel: &Channel) {
        let mut record = Vec::with_capacity(RECORD_BYTES);
        channel.encode_to(&mut record);
        record.resize(record.len().max(RECORD_BYTES), 0);
        self.records.insert(channel.id, &record);
    }

    pub(crate) fn remove(&mut self, id: ChannelId) {
        self.records.remove(id);
    }
}
