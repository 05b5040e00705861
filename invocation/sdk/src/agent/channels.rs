//! Putting money into channels, and keeping their books in step with the chain.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
};

use toolbooth_client::{Action, Error as ChainError, Opened, Pending, Receipt, Signer};
use toolbooth_protocol::{Amount, Channel, ChannelId, Hash, SessionKey, ToolId, ToolState};

use super::{
    Agent, ChannelReport,
    direct::{failed, landed, unsent},
    tools::Turn,
};
use crate::{
    error::{Error, Result},
    policy::Outlay,
    wallet::{
        book::{Book, Change, Stage},
        state::Entry,
        system::random,
    },
};

/// A deposit's transaction: with the channel's id, if it succeeded.
type Outcome = std::result::Result<(ChannelId, Receipt), ChainError>;

impl Agent {
    /// Opens a channel for `tool`, or finishes an opening that was interrupted. It stays open until
    /// it is asked to close. The caps and the tool's pin hold, but nobody is asked.
    pub async fn open_channel(&self, tool: ToolId, deposit: Amount) -> Result<ChannelReport> {
        let slot = self.slot(tool);
        let turn = self.turn(&slot).await?;
        let finished = self.catch_up(tool, &turn).await?;
        let id = match self.open_id(tool)? {
            Some(id) if finished => id,
            Some(id) => return Err(Error::ChannelExists(id)),
            None => self.deposit_for_owner(tool, deposit, &turn).await?,
        };
        self.report(&self.channel(id).await?)
    }

    /// Adds to an open channel, or finishes a top-up that was interrupted.
    pub async fn top_up(&self, id: ChannelId, amount: Amount) -> Result<ChannelReport> {
        let slot = self.slot(self.channel(id).await?.tool);
        let turn = self.turn(&slot).await?;
        let finished = self.catch_up(slot.id, &turn).await?;
        if self.open_id(slot.id)? != Some(id) {
            return Err(Error::UnknownChannel(id));
        }
        if !finished {
            self.deposit_for_owner(slot.id, amount, &turn).await?;
        }
        self.report(&self.channel(id).await?)
    }

    async fn deposit_for_owner(
        &self,
        tool: ToolId,
        amount: Amount,
        turn: &Turn<'_>,
    ) -> Result<ChannelId> {
        let tool = self.permit_payment(tool, None).await?;
        self.deposit(&tool, self.deposit_outlay(&tool, amount).await?, false, turn).await
    }

    /// What a deposit would take. It fails if no voucher could ever be claimed on this chain.
    pub(super) async fn deposit_outlay(&self, tool: &ToolState, deposit: Amount) -> Result<Outlay> {
        let action = match self.open_id(tool.id)? {
            Some(channel) => Action::TopUp { channel, amount: deposit },
            None => Action::OpenChannel { tool, deposit },
        };
        Ok(Outlay { deposit, ..self.estimate(action).await? })
    }

    /// Tops up the tool's open channel, or else opens one.
    pub(super) async fn deposit(
        &self,
        tool: &ToolState,
        outlay: Outlay,
        automatic: bool,
        _: &Turn<'_>,
    ) -> Result<ChannelId> {
        let (purpose, seed, amount) = (self.purpose(tool.id), random()?, outlay.deposit);
        let book = self.wallet().update(|state, entries| {
            let cost = self.allow_outlay(state, tool.id, outlay)?;
            let book = state.open_book(purpose).cloned().unwrap_or_else(|| {
                let key = Hash(Signer::from_seed(&seed).session_key().0);
                let book = Book::new(key, Hash(seed), purpose, automatic);
                entries.push(Entry::Created(book.clone().into()));
                book
            });
            let key = book.key;
            entries
                .extend([Entry::Held { key, cost }, Entry::Channel(key, Change::Adding(amount))]);
            Ok(book)
        })?;

        let (registry, payer, signed) = (self.registry(), &self.0.signer, AtomicBool::new(false));
        let save = |pending: &Pending| {
            signed.store(true, Ordering::Relaxed);
            self.wallet().record_now(Entry::Channel(book.key, Change::Signed(pending.clone())))
        };
        let outcome = match book.id {
            Some(id) => registry.top_up(payer, id, amount, save).await.map(|receipt| (id, receipt)),
            None => {
                let key = SessionKey(book.key.0);
                registry.open_channel(payer, tool, key, amount, save).await.map(opened)
            }
        };
        self.conclude(&book, &outcome, signed.into_inner()).await?;
        Ok(outcome?.0)
    }

    /// Finishes the tool's interrupted deposits, and reads its channels from the chain. Returns
    /// whether such a deposit had landed.
    pub(super) async fn catch_up(&self, tool: ToolId, _: &Turn<'_>) -> Result<bool> {
        let mut finished = false;
        for book in self.books(tool)? {
            finished |= self.finish_deposit(&book).await?;
            if let Some(id) = book.id {
                self.refresh(book.key, id).await?;
            }
        }
        Ok(finished)
    }

    /// Reads a channel from the chain into its book.
    pub(super) async fn refresh(&self, key: Hash, id: ChannelId) -> Result<Option<Channel>> {
        let view = self.registry().finalized().await?;
        let channel = view.channel(id).await?;
        match &channel {
            Some(channel) => self.wallet().record([seen(key, channel)])?,
            // A node that is behind has not seen it opened, and its key must not be lost.
            None if view.channel_totals().await?.opened < id.0 => {}
            None => self.forget(key, id)?,
        }
        Ok(channel)
    }

    /// Drops the book of a channel that is deleted, unless an answer can still be fetched with it.
    pub(super) fn forget(&self, key: Hash, id: ChannelId) -> Result<()> {
        self.wallet().update(|state, entries| {
            entries.extend(state.books.get(&key).map(|book| match book.open_calls.is_empty() {
                true => Entry::Removed(key),
                false => Entry::Channel(
                    key,
                    Change::Seen { id, deposit: book.deposit, stage: Stage::Closed },
                ),
            }));
            Ok(())
        })
    }

    async fn finish_deposit(&self, book: &Book) -> Result<bool> {
        if book.adding.is_none() {
            return Ok(false);
        }
        let Some(pending) = &book.pending else {
            self.wallet().record([unsent(book.key), abandoned(book)])?;
            return Ok(false);
        };
        tracing::info!("finishing an earlier deposit first: {}", pending.transaction());
        let outcome = match book.id {
            Some(id) => self.registry().confirm(pending).await.map(|receipt| (id, receipt)),
            None => self.registry().confirm_channel(pending).await.map(opened),
        };
        match (self.conclude(book, &outcome, true).await?, outcome) {
            (false, Err(error)) => Err(error.into()),
            (_, outcome) => Ok(outcome.is_ok()),
        }
    }

    /// Books a deposit's outcome, if it is known. Returns whether it was.
    async fn conclude(&self, book: &Book, outcome: &Outcome, signed: bool) -> Result<bool> {
        let key = book.key;
        match outcome {
            Ok((id, receipt)) => {
                // The chain rounds a deposit up, and the signer may have added to it elsewhere.
                let block = self.registry().chain().block(receipt.block).await?;
                let channel = self.registry().at(block).channel(*id).await?;
                let (deposit, stage) = channel
                    .map_or((book.deposit, Stage::Closed), |it| (it.deposit, it.status.into()));
                self.wallet().record([
                    landed(key, Amount::ZERO, receipt)?,
                    Entry::Channel(key, Change::Seen { id: *id, deposit, stage }),
                    Entry::Channel(key, Change::Concluded),
                ])?;
            }
            Err(error) => {
                let Some(booked) = failed(key, error, signed) else { return Ok(false) };
                self.wallet().record([booked, abandoned(book)])?;
            }
        }
        Ok(true)
    }

    /// One of the signer's channels, from the chain.
    pub(super) async fn channel(&self, id: ChannelId) -> Result<Channel> {
        let channel = self.registry().finalized().await?.channel(id).await?;
        channel.filter(|channel| channel.payer == self.0.payer).ok_or(Error::UnknownChannel(id))
    }

    pub(super) fn books(&self, tool: ToolId) -> Result<Vec<Book>> {
        self.wallet().read(|state| state.books_for(self.purpose(tool)).cloned().collect())
    }

    pub(super) fn tools_with_books(&self) -> Result<BTreeSet<ToolId>> {
        self.wallet().read(|state| {
            let purposes = state.books.values().map(|book| book.purpose);
            purposes
                .filter(|purpose| *purpose == self.purpose(purpose.tool))
                .map(|purpose| purpose.tool)
                .collect()
        })
    }

    fn open_id(&self, tool: ToolId) -> Result<Option<ChannelId>> {
        self.wallet().read(|state| state.open_book(self.purpose(tool)).and_then(|book| book.id))
    }
}

fn opened(Opened { channel, receipt, .. }: Opened) -> (ChannelId, Receipt) {
    (channel.id, receipt)
}

fn abandoned(book: &Book) -> Entry {
    match book.id {
        Some(_) => Entry::Channel(book.key, Change::Concluded),
        None => Entry::Removed(book.key),
    }
}

fn seen(key: Hash, channel: &Channel) -> Entry {
    let Channel { id, deposit, status, .. } = *channel;
    Entry::Channel(key, Change::Seen { id, deposit, stage: status.into() })
}
