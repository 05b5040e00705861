//! Gets the embedding model while search goes by text.

use std::{sync::Arc, thread, time::Duration};

use tokio::{sync::oneshot, time::sleep};
use toolbooth_search::{SearchError, download_model};

use super::Live;
use crate::error::{Error, Result, blocking};

/// The pause after a failure doubles from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(3600)];

impl Live {
    /// Why search goes by text, for an index that has no model.
    pub(in crate::query) fn why_no_model(&self) -> String {
        match (self.index.model_name(), &*self.model_failure.lock()) {
            (None, _) => "search by meaning is turned off".into(),
            (Some(name), None) => format!("the embedding model {name} is being downloaded"),
            (Some(_), Some(failure)) => failure.clone(),
        }
    }

    /// Tries until the index has its model. It never returns, since a task's end stops the indexer.
    pub(super) async fn fetch_model(self: Arc<Self>) -> Result {
        let mut pause = PAUSES[0];
        while let (Some(name), None) = (self.index.model_name(), self.index.pending_vectors()) {
            let Err(error) = self.try_model(name.into()).await else { break };
            // The status is public, and another error may name this machine's folders.
            let failure = match &error {
                Error::Search(error @ SearchError::Model { .. }) => error.to_string(),
                _ => format!("the embedding model {name} cannot be started: the log has the cause"),
            };
            if self.model_failure.lock().replace(failure).is_none() {
                tracing::warn!("search goes by text for now (--no-semantic stops trying): {error}");
            }
            sleep(pause).await;
            pause = PAUSES[1].min(2 * pause);
        }
        std::future::pending().await
    }

    async fn try_model(&self, name: String) -> Result {
        // Not one of the runtime's threads, which it would wait for when the program stops.
        let (done, downloaded) = oneshot::channel();
        thread::spawn(move || drop(done.send(download_model(&name))));
        downloaded.await.map_err(|_| Error::Internal("the model's download panicked".into()))??;
        let index = self.index.clone();
        Ok(blocking(move || index.load_model()).await??)
    }
}
