//! State that parallel calls of one tool share.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use toolbooth_protocol::ToolId;

/// Tools that are remembered. Beyond that, those not in use are forgotten.
const TOOLS: usize = 256;

#[derive(Default)]
pub(crate) struct PerTool<T>(Mutex<HashMap<ToolId, Arc<T>>>);

impl<T: Default> PerTool<T> {
    pub(crate) fn get(&self, tool: ToolId) -> Arc<T> {
        let mut all = self.0.lock();
        if all.len() >= TOOLS && !all.contains_key(&tool) {
            all.retain(|_, state| Arc::strong_count(state) > 1);
        }
        all.entry(tool).or_default().clone()
    }
}
