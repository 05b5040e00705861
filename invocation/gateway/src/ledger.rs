//! What has been reserved and charged, on disk before anyone is told.
//!
//! One task owns the database. It runs all waiting operations in one transaction, so that parallel
//! calls share a disk sync, and answers them only after the commit. Any failure ends it, and with
//! it the gateway: its accounts in memory may then be ahead of the disk.

mod account;
mod book;
mod bulk;
mod database;
#[cfg(test)]
mod tests;

use std::path::Path;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use toolbooth_protocol::{Address, Amount, ChannelId, Hash, ToolId};
use toolbooth_transport::x402::Proof;

pub(crate) use self::{
    account::{Account, closed},
    book::Book,
    database::{enrol, read},
};
use crate::{
    error::{Error, Result},
    unix_now,
};

/// Operations in one transaction.
const GROUP: usize = 256;

/// Identifies a payment for one call. Making one takes the payment's secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Ticket {
    /// A channel's id, or minus a direct payment's sequence number.
    source: i64,
    memo: Hash,
}

impl Ticket {
    /// `None` for a number that no chain will reach.
    pub(crate) fn of(proof: &Proof) -> Option<Self> {
        let (number, sign, secret) = match proof {
            Proof::Direct { sequence, secret, .. } => (*sequence, -1, secret),
            Proof::Channel { voucher, secret } => (voucher.voucher.channel.0, 1, secret),
            _ => return None,
        };
        Some(Self { source: sign * i64::try_from(number).ok()?, memo: secret.memo() })
    }
}

/// A finalized direct payment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Direct {
    pub(crate) tool: ToolId,
    pub(crate) payer: Address,
    pub(crate) amount: Amount,
    pub(crate) memo: Hash,
    pub(crate) paid_at: u64,
    pub(crate) transaction: Option<Hash>,
}

/// A payment that is set aside for a call under way.
#[must_use = "it must be settled"]
pub(crate) struct Reservation {
    row: i64,
    on_channel: Option<(ChannelId, Amount)>,
}

/// What a spent payment bought.
pub(crate) struct Spent {
    request: Vec<u8>,
    answer: Option<String>,
}

impl Spent {
    /// The stored answer, if it is to this request and is still kept.
    pub(crate) fn answer_to(self, request: Hash) -> Option<String> {
        self.answer.filter(|_| self.request == request.0)
    }
}

/// Hands over an operation's result, once that is durable.
type Announcement = Box<dyn FnOnce() + Send>;
type Operation =
    Box<dyn for<'a> FnOnce(&'a mut Book) -> BoxFuture<'a, Result<Announcement>> + Send>;

#[derive(Clone)]
pub(crate) struct Ledger(mpsc::Sender<Operation>);

impl Ledger {
    /// Opens the ledger, for the holder of its tenure. The future does its work, until every handle
    /// is dropped or the database fails.
    pub(crate) async fn open(path: &Path) -> Result<(Self, impl Future<Output = Result> + use<>)> {
        let (sender, receiver) = mpsc::channel(GROUP);
        Ok((Self(sender), keep(Book::open(path).await?, receiver)))
    }

    /// Runs `operation`, and returns its result once it is on disk.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        operation: impl for<'a> FnOnce(&'a mut Book) -> BoxFuture<'a, Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let operation: Operation = Box::new(|book| {
            let running = operation(book);
            Box::pin(async {
                let result = running.await?;
                Ok(Box::new(move || drop(sender.send(result))) as Announcement)
            })
        });
        let stopped = || Error::ledger("it has stopped");
        self.0.send(operation).await.map_err(|_| stopped())?;
        receiver.await.map_err(|_| stopped())
    }

    /// Drops every answer that has had its time.
    pub(crate) async fn forget(&self) -> Result {
        while self.run(|book| Box::pin(book.forget(unix_now()))).await? {}
        Ok(())
    }
}

async fn keep(mut book: Book, mut waiting: mpsc::Receiver<Operation>) -> Result {
    let (mut group, mut announcements) = (Vec::new(), Vec::new());
    while waiting.recv_many(&mut group, GROUP).await > 0 {
        for operation in group.drain(..) {
            announcements.push(operation(&mut book).await?);
        }
        book.commit().await?;
        announcements.drain(..).for_each(|announce| announce());
    }
    book.close().await
}
