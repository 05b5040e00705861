//! Following a REST tool's OpenAPI document, which is all that tells of a change in its API.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use toolbooth_protocol::{Function, ToolDefinition};

use crate::{folder::Folder, seller::documented_functions};

const PATIENCE: Duration = Duration::from_secs(10);
/// A document is read for at most one part in this many of the time, whatever buyers do.
const REST: u32 = 20;

pub(super) struct Document {
    folder: Folder,
    /// What it said last. One that cannot be read says nothing new.
    functions: Mutex<Option<Arc<[Function]>>>,
    next_reading: tokio::sync::Mutex<Instant>,
}

impl Document {
    pub(super) fn new(folder: Folder) -> Self {
        Self { folder, functions: Mutex::default(), next_reading: Instant::now().into() }
    }

    pub(super) fn functions(&self) -> Option<Arc<[Function]>> {
        self.functions.lock().clone()
    }

    /// Reads it again, unless that has only just been done. Says whether it has changed.
    pub(super) async fn read(&self, record: &ToolDefinition) -> bool {
        let started = Instant::now();
        let Some(mut next) = self.next_reading.try_lock().ok().filter(|next| **next <= started)
        else {
            return false;
        };
        let read = timeout(PATIENCE, documented_functions(&self.folder, record)).await;
        *next = started + started.elapsed() * REST;
        let Ok(Ok(Some(now))) = read else { return false };
        let now = Arc::<[Function]>::from(now);
        let before = self.functions.lock().replace(now.clone());
        *now != *before.as_deref().unwrap_or(&record.functions)
    }
}
