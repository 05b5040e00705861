//! Reading the contract's whole log, from where the ledger left off: for the direct payments of its
//! tools, which a node prunes, and for the notices of gateways on copies of its folder.
//!
//! Copies may share nothing but the chain and the operator's key. So a gateway that may be a copy,
//! or may have one, posts a signed notice of when it started, and any that started earlier stops.
//! The processes on a shared ledger count as one gateway, whose claimer reads and posts for all.

use std::{
    pin::pin,
    time::{Duration, UNIX_EPOCH},
};

use futures::TryStreamExt;
use tokio::{sync::Notify, time::sleep};
use toolbooth_client::{self as client, Cursor};
use toolbooth_protocol::Event;

use crate::{
    error::{Error, Result},
    ledger::{DirectPayment, Progress},
    state::GatewayState,
};

/// How often a process looks whether it is the claimer.
const POLL: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
/// Blocks after which the progress is saved, though nothing has happened.
const SAVE_EVERY: u32 = 32;

/// Ends only once a gateway on a copy has started after this one. A shared ledger never makes way:
/// it posts a later notice, and less often each time, as the copy may do the same.
pub(super) async fn run(state: &GatewayState, home: String, first: Progress) {
    let (ledger, mut pause) = (&state.ledger, RETRY);
    loop {
        let term = ledger.term();
        // The claimer before this one has gone on since this process started.
        let progress = match term {
            Some(_) if ledger.is_shared() => ledger.progress(first.cursor, "").await.ok(),
            Some(_) => Some(first.clone()),
            None => None,
        };
        let Some(progress) = progress else {
            sleep(POLL).await;
            continue;
        };
        let term_ends = async {
            while ledger.term() == term {
                sleep(POLL).await;
            }
        };
        tokio::select! {
            () = Follower::new(state, home.clone(), progress).run() => {}
            () = term_ends => continue,
        }
        if !ledger.is_shared() {
            return;
        }
        tracing::error!(
            "another gateway with this operator's key serves from a ledger of its own: stop it"
        );
        sleep(pause).await;
        pause = (pause * 4).min(Duration::from_secs(60 * 60));
    }
}

struct Follower<'a> {
    state: &'a GatewayState,
    /// The finalized block and then the time at which this gateway started.
    start: u128,
    home: String,
    progress: Progress,
    /// Whether its own notice is final, so that all which started earlier have stopped.
    is_posted: bool,
}

impl<'a> Follower<'a> {
    fn new(state: &'a GatewayState, home: String, progress: Progress) -> Self {
        let nanos = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let start = (u128::from(state.chain.block()) << 64) | u128::from(nanos);
        Self { state, start, home, progress, is_posted: false }
    }

    async fn run(mut self) {
        let (state, start, must_post) = (self.state, self.start, Notify::new());
        let post = async {
            must_post.notified().await;
            post(state, start).await;
            std::future::pending::<()>().await;
        };
        let follow = async {
            while let Err(mut error) = self.follow(&must_post).await {
                if let Error::Chain(cause) = &error
                    && let Some(block) = self.unreadable(cause)
                {
                    let Err(next) = self.skip(block).await else { continue };
                    error = next;
                }
                match error.is_transient() {
                    true => tracing::debug!("cannot read the contract's log: {error}"),
                    false => tracing::warn!("cannot read the contract's log: {error}"),
                }
                sleep(RETRY).await;
            }
        };
        tokio::select! {
            () = post => {}
            () = follow => {}
        }
    }

    async fn follow(&mut self, must_post: &Notify) -> Result {
        let GatewayState { registry, operator, ledger, .. } = self.state;
        let mut batches = pin!(registry.follow(self.progress.cursor));
        let mut saved = self.progress.clone();
        loop {
            if self.progress.home != self.home {
                must_post.notify_one();
            }
            let batch = batches.try_next().await?.ok_or(Error::ledger("the log has ended"))?;
            let mut cursor = Cursor { block: batch.through.number, ..self.progress.cursor };
            for logged in &batch.events {
                cursor.sequence = logged.entry.sequence;
                match registry.read_notice(operator.signer.session_key(), &logged.entry.event) {
                    // The cursor stays before it, so that the next start reads it again.
                    Some(start) if start > self.start => return Ok(()),
                    Some(start) if start == self.start => {
                        (self.is_posted, self.progress.home) = (true, self.home.clone());
                    }
                    Some(_) => self.suspect_a_copy(),
                    None => {}
                }
                // A full disk must not hide a notice. The payment is then read when it is presented.
                if let Event::Paid(paid) = &logged.entry.event
                    && ledger.is_writable()
                    && ledger.is_enrolled(paid.tool).await?
                    && let Some(payment) =
                        DirectPayment::read(registry, logged, operator.signer.address()).await?
                {
                    ledger.keep_payment(cursor.sequence, &payment).await?;
                }
            }
            self.progress.cursor = cursor;
            let is_old = cursor.block >= saved.cursor.block + SAVE_EVERY;
            if ledger.is_writable() && (is_old || self.progress.home != saved.home) {
                ledger.save_progress(&self.progress).await?;
                saved = self.progress.clone();
            }
        }
    }

    fn suspect_a_copy(&mut self) {
        if !self.is_posted {
            self.progress.home.clear();
        }
    }

    /// If `error` says that some of the log is gone for good, a block to skip at least.
    fn unreadable(&self, error: &client::Error) -> Option<u32> {
        match error {
            client::Error::StatePruned(_) => Some(self.progress.cursor.block),
            client::Error::BlockTooLarge(block) => Some(block.saturating_sub(1)),
            _ => None,
        }
    }

    /// Goes on from the oldest block after `pruned` that the node has. What came before is not known.
    async fn skip(&mut self, mut pruned: u32) -> Result {
        let registry = &self.state.registry;
        let mut view = registry.finalized().await?;
        let mut info = view.info().await?;
        while view.block().number > pruned + 1 {
            let middle = pruned.midpoint(view.block().number);
            let older = registry.at(registry.chain().block(middle).await?);
            match older.info().await {
                Ok(found) => (view, info) = (older, found),
                Err(client::Error::StatePruned(_)) => pruned = middle,
                Err(error) => return Err(error.into()),
            }
        }
        let block = view.block().number;
        tracing::warn!(
            "the node no longer gives blocks up to {block} that the gateway had not read"
        );
        self.progress.cursor = Cursor { block, sequence: info.log.sequence };
        self.suspect_a_copy();
        Ok(())
    }
}

/// Posts the notice, once there is a tool to sell and the operator can pay.
async fn post(GatewayState { registry, operator, settings, .. }: &GatewayState, start: u128) {
    let mut pause = RETRY;
    loop {
        if settings.read().is_ok_and(|settings| !settings.tools.is_empty()) {
            let Err(error) = registry.post_notice(&operator.signer, start).await else { return };
            tracing::warn!("cannot tell gateways on copies of this folder to stop: {error}");
            pause = (pause * 2).min(Duration::from_secs(30));
        }
        sleep(pause).await;
    }
}
