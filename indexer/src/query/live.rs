//! Keeps up with the database, whoever writes it: how far it is committed, and how far searchable.

mod feeder;
mod model;
mod stamp;

use std::{num::NonZero, sync::Arc, thread::available_parallelism, time::Duration};

use parity_scale_codec::Encode;
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use toolbooth_protocol::Address;
use toolbooth_search::{Index, SearchError};

pub(crate) use self::stamp::open_index;
use self::{feeder::Feeder, stamp::Stamp};
use super::{Answer, QueryError};
use crate::{
    error::{Error, Result, blocking},
    store::{Deployment, Store},
};

/// How long a search waits for the index to catch up with the database.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(1);
/// The index is saved once its unsaved changes have taken this many times as long as the last save,
/// and at least `LEAST_WORK`. That bounds both the cost of saving and the work that a crash loses.
const WORK_PER_SAVE: u32 = 10;
const LEAST_WORK: Duration = Duration::from_secs(1);
/// How often that is checked when no event comes, for the sake of new vectors.
const SAVE_CHECK: Duration = Duration::from_secs(5);

/// A sequence number, or `None` before the first look at a database that is set up.
type Mark = watch::Sender<Option<u64>>;

pub(super) struct Live {
    store: Store,
    index: Arc<Index>,
    committed: Mark,
    searchable: Mark,
    /// One for each core, so that searches queue here and not on hundreds of threads.
    searches: Arc<Semaphore>,
    /// Why the last try at getting the model failed.
    model_failure: Mutex<Option<String>>,
}

impl Live {
    pub(super) async fn start(
        store: Store,
        index: Index,
        contract: Option<Address>,
        tasks: &mut JoinSet<Result>,
    ) -> Result<Arc<Self>> {
        let live = Arc::new(Self {
            store,
            index: Arc::new(index),
            committed: Mark::new(None),
            searchable: Mark::new(None),
            searches: Arc::new(Semaphore::new(available_parallelism().map_or(2, NonZero::get))),
            model_failure: Mutex::default(),
        });
        let mut mirrored = None;
        live.look(&mut mirrored, contract).await?;
        tasks.spawn(live.clone().watch(mirrored, contract));
        tasks.spawn(live.clone().feed());
        tasks.spawn(live.clone().fetch_model());
        Ok(live)
    }

    /// The last committed event.
    pub(super) fn committed(&self) -> watch::Receiver<Option<u64>> {
        self.committed.subscribe()
    }

    /// The last event that search reflects.
    pub(super) fn searchable(&self) -> Option<u64> {
        *self.searchable.borrow()
    }

    pub(super) fn pending_vectors(&self) -> Option<usize> {
        self.index.pending_vectors()
    }

    /// Asks the index, once it reflects event `sequence`: no list is older than a status.
    pub(super) async fn search<T: Send + 'static>(
        &self,
        sequence: u64,
        ask: impl FnOnce(&Index) -> Result<T, SearchError> + Send + 'static,
    ) -> Answer<T> {
        if self.searchable() < Some(sequence) {
            self.store.announce();
            let mut searchable = self.searchable.subscribe();
            let caught_up =
                async { searchable.wait_for(|mark| *mark >= Some(sequence)).await.is_ok() };
            if timeout(PATIENCE, caught_up).await != Ok(true) {
                return Err(QueryError::Unavailable("the search index is catching up: try again"));
            }
        }
        let (index, turn) = (self.index.clone(), self.searches.clone().acquire_owned().await);
        let answer = blocking(move || {
            let _turn = turn;
            ask(&index)
        });
        Ok(answer.await??)
    }

    async fn watch(
        self: Arc<Self>,
        mut mirrored: Option<Deployment>,
        contract: Option<Address>,
    ) -> Result {
        loop {
            self.store.maybe_changed().await;
            if let Err(error) = self.look(&mut mirrored, contract).await {
                wait_out(error).await?;
            }
        }
    }

    /// Reads the head. It must be of the deployment seen before, which the index was built from.
    async fn look(&self, mirrored: &mut Option<Deployment>, contract: Option<Address>) -> Result {
        let Some(head) = self.store.head().await? else { return Ok(()) };
        contract.map_or(Ok(()), |contract| head.deployment.check_contract(contract))?;
        head.deployment.check_same(mirrored.get_or_insert_with(|| head.deployment.clone()))?;
        advance(&self.committed, head.progress.sequence);
        Ok(())
    }

    async fn feed(self: Arc<Self>) -> Result {
        let feeder = Feeder::new(self.store.clone(), self.index.clone());
        let saved = Stamp::read(self.index.stamp()).map_or(0, |stamp| stamp.complete);
        let (mut committed, mut work_per_save) = (self.committed(), LEAST_WORK);
        loop {
            let fed = self.searchable();
            let newer = async { *committed.wait_for(|mark| *mark > fed).await.ok()? };
            if let Ok(target) = timeout(SAVE_CHECK, newer).await {
                match feeder.feed_since(fed.unwrap_or(saved)).await {
                    Ok(()) => advance(&self.searchable, target.unwrap_or(0)),
                    Err(error) => wait_out(error).await?,
                }
            }
            if self.index.unsaved_work() >= work_per_save {
                let started = Instant::now();
                self.save().await;
                work_per_save = LEAST_WORK.max(started.elapsed() * WORK_PER_SAVE);
            }
        }
    }

    /// Saves the index, which nothing may be feeding. A failure only slows the next start.
    pub(super) async fn save(&self) {
        let Some(complete) = self.searchable().filter(|_| !self.index.unsaved_work().is_zero())
        else {
            return;
        };
        let save = async {
            let Some(stamp) = Stamp::now(&self.store, complete).await? else { return Ok(()) };
            let index = self.index.clone();
            Ok::<_, Error>(blocking(move || index.save(stamp.encode())).await??)
        };
        if let Err(error) = save.await {
            tracing::warn!("the search index is not saved: {error}");
        }
    }
}

/// A database that is restored to an earlier state gets the same events again, so marks only rise.
fn advance(mark: &Mark, sequence: u64) {
    mark.send_if_modified(|mark| {
        let higher = Some(sequence) > *mark;
        *mark = Some(sequence).max(*mark);
        higher
    });
}

async fn wait_out(error: Error) -> Result {
    if !error.is_transient() {
        return Err(error);
    }
    tracing::warn!("{error}");
    sleep(RETRY).await;
    Ok(())
}
