//! Finishing the closes of any payer, once their delay is over.

use futures::{StreamExt, TryStreamExt, stream};
use toolbooth_protocol::{ChannelId, ChannelStatus, ChequebookId, Event};

use super::{Registry, UNFINALIZED_TRANSACTIONS, View};
use crate::{Receipt, Signer, chain::ContractCall, error::Result};

/// These fit a block even if every refund uses all that it may.
const CLOSES_PER_TRANSACTION: usize = 16;

/// Channels and chequebooks whose payers have asked to close them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Closes {
    /// The channels.
    pub channels: Vec<ChannelId>,
    /// The chequebooks.
    pub chequebooks: Vec<ChequebookId>,
}

/// What came of finishing some closes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished {
    /// Those that were refunded and deleted.
    pub closes: Closes,
    /// The transactions.
    pub receipts: Vec<Receipt>,
}

impl Registry {
    /// The closes that anyone can finish in the block after `view`'s. Before version 4 there are none.
    pub async fn due_closes(&self, view: &View) -> Result<Closes> {
        let mut due = Closes::default();
        if !self.has_shortfalls() {
            return Ok(due);
        }
        let (info, channels, chequebooks) =
            tokio::try_join!(view.info(), view.channels(), view.chequebooks())?;
        let is_due = |status: ChannelStatus| {
            let next = view.block().number.saturating_add(1);
            self.reclaim_at(status).is_some_and(|(time, block)| info.now >= time && next >= block)
        };
        due.channels.extend(channels.iter().filter(|it| is_due(it.status)).map(|it| it.id));
        for chequebook in chequebooks.iter().filter(|it| is_due(it.status)) {
            if !chequebook.bounced || view.shortfalls(chequebook.id).await?.is_empty() {
                due.chequebooks.push(chequebook.id);
            }
        }
        Ok(due)
    }

    /// Refunds each of `closes` to its payer and deletes it, 16 to a transaction. The signer gets
    /// their storage deposits. One that is not [due](Self::due_closes) is passed over.
    pub async fn finish_closes(&self, signer: &Signer, closes: &Closes) -> Result<Finished> {
        let channels = closes.channels.chunks(CLOSES_PER_TRANSACTION).map(|it| (it, &[][..]));
        let books = closes.chequebooks.chunks(CLOSES_PER_TRANSACTION).map(|it| (&[][..], it));
        let mut calls = Vec::new();
        for (channels, books) in channels.chain(books) {
            self.check_version_4("finishing another's close")?;
            let reserve = self.reserve_for_refunds(channels.len() + books.len());
            calls.push(ContractCall { reserve, ..self.call("finish_closes", (channels, books)) });
        }
        let sent = stream::iter(calls).map(|call| self.send_logged(signer, call));
        let outcomes: Vec<_> = sent.buffered(UNFINALIZED_TRANSACTIONS).try_collect().await?;

        let mut finished = Finished::default();
        for outcome in outcomes {
            for entry in self.log_of(&outcome)? {
                match entry.event {
                    Event::ChannelRemoved { channel } => finished.closes.channels.push(channel),
                    Event::ChequebookReclaimed { chequebook, .. } => {
                        finished.closes.chequebooks.push(chequebook);
                    }
                    _ => {}
                }
            }
            finished.receipts.push(outcome.receipt);
        }
        Ok(finished)
    }
}
