//! A small registry made of the contract's own rules: two payers, two tools, and a count of where
//! every unit went. The first payer is honest. The second signs anything, as a thief of its session
//! key would, and owns the second tool.

use parity_scale_codec::Encode;
use proptest::prelude::Strategy;
use toolbooth_protocol::{
    Address, Amount, Channel, ChannelTotals, Cheque, ChequeClaim, ChequeSettlement, Chequebook,
    ChequebookId, ChequebookTotals, Claim, Deposit, Event, Hash, Listing, Log, Payment, Rating,
    Registration, Revision, SequencedEvent, SessionKey, Settings, Signature, SignedCheque,
    SignedVoucher, Status, ToolError, ToolId, ToolState, Totals, Voucher,
    rules::{
        self, CloseDelay, Context, channel,
        chequebook::{self, Record, TotalRecord},
    },
};

const HONEST: usize = 0;
const CHEAT: usize = 1;
const PAYERS: [Address; 2] = [Address([0xb0; 20]), Address([0xb1; 20])];
const OWNERS: [Address; 2] = [Address([0xa0; 20]), PAYERS[CHEAT]];
const TREASURY: Address = Address([0xd0; 20]);
const STRANGER: Address = Address([0xe0; 20]);
const DELAY: CloseDelay = CloseDelay { seconds: 600, blocks: 100 };
const PRICE: u128 = 39;
const KEY: SessionKey = SessionKey([5; 32]);
const SIGNATURE: Signature = Signature([6; 64]);
const MEMO: Hash = Hash([7; 32]);

/// What somebody tries. A payer's operations act on its latest chequebook or channel, and amounts
/// count the registry's unit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    Pay {
        payer: usize,
        tool: usize,
    },
    Open {
        payer: usize,
        balance: u128,
        bond: u128,
    },
    TopUp {
        payer: usize,
        balance: u128,
        bond: u128,
    },
    /// Raises the payer's highest cheque for the tool. The honest one stays within what it paid in.
    Sign {
        payer: usize,
        tool: usize,
        more: u128,
    },
    /// Claims this many percent of the highest cheque.
    Claim {
        payer: usize,
        tool: usize,
        percent: u128,
    },
    /// Has `by` pay what `payer` owes the tool, naming this many percent of that as the most.
    PayShortfall {
        by: usize,
        payer: usize,
        tool: usize,
        percent: u128,
    },
    RequestClose {
        payer: usize,
    },
    Reclaim {
        payer: usize,
    },
    /// Has a stranger finish the close.
    Finish {
        payer: usize,
    },
    DeleteTotal {
        payer: usize,
        tool: usize,
    },
    OpenChannel {
        payer: usize,
        tool: usize,
        deposit: u128,
    },
    ClaimChannel {
        payer: usize,
        percent: u128,
    },
    CloseChannel {
        payer: usize,
    },
    RequestChannelClose {
        payer: usize,
    },
    FinishChannel {
        payer: usize,
    },
    Rate {
        payer: usize,
        tool: usize,
        stars: u8,
    },
    /// Lets the close delay pass.
    Wait,
}

pub(crate) fn operation() -> impl Strategy<Value = Operation> {
    let parts = (0..27, 0..2usize, 0..2usize, 0..200u128, 0..50u128, 0..=110u128);
    parts.prop_map(|(kind, payer, tool, large, small, percent)| match kind {
        0 => Operation::Pay { payer, tool },
        1 => Operation::Open { payer, balance: large, bond: small },
        2 => Operation::TopUp { payer, balance: small, bond: large / 20 },
        3..8 => Operation::Sign { payer, tool, more: small },
        8..13 => Operation::Claim { payer, tool, percent },
        13 => Operation::RequestClose { payer },
        14 => Operation::Reclaim { payer },
        15 if tool == 0 => Operation::CloseChannel { payer },
        15 => Operation::DeleteTotal { payer, tool: small as usize % 2 },
        16 => Operation::OpenChannel { payer, tool, deposit: large },
        17 | 18 => Operation::ClaimChannel { payer, percent },
        19 => Operation::PayShortfall { by: payer, payer: CHEAT, tool, percent },
        20 => Operation::PayShortfall { by: CHEAT, payer: CHEAT, tool, percent: 100 + small },
        21 => Operation::Finish { payer },
        22 if tool == 0 => Operation::RequestChannelClose { payer },
        22 => Operation::FinishChannel { payer },
        23 => Operation::Rate { payer, tool, stars: small as u8 % 7 },
        24 => Operation::Sign { payer: CHEAT, tool, more: large },
        _ => Operation::Wait,
    })
}

#[derive(Clone, Debug, PartialEq, Encode)]
pub(crate) struct Book {
    pub(crate) record: Record,
    pub(crate) is_honest: bool,
    pub(crate) is_reclaimed: bool,
    /// What the contract stores for each tool.
    pub(crate) stored: [TotalRecord; 2],
    /// The rest is counted by the model. These five are for each tool.
    pub(crate) signed: [u128; 2],
    pub(crate) highest_claim: [u128; 2],
    pub(crate) from_balance: [u128; 2],
    pub(crate) for_shortfalls: [u128; 2],
    pub(crate) commission: [u128; 2],
    pub(crate) balance_in: u128,
    pub(crate) bond_in: u128,
    pub(crate) refunded: u128,
}

#[derive(Clone, Debug, PartialEq, Encode)]
pub(crate) struct Model {
    pub(crate) unit: u128,
    waits: u32,
    pub(crate) tools: [ToolState; 2],
    pub(crate) totals: Totals,
    pub(crate) books: Vec<Book>,
    pub(crate) book_totals: ChequebookTotals,
    /// Each with the commission that it has paid.
    pub(crate) channels: Vec<(Channel, u128)>,
    pub(crate) channel_totals: ChannelTotals,
    pub(crate) paid_in: u128,
    pub(crate) to_payers: u128,
    pub(crate) to_creators: u128,
    pub(crate) to_treasury: u128,
    /// The events that the contract would emit, each with its block. A search may clear it.
    #[codec(skip)]
    pub(crate) log: Vec<(u32, SequencedEvent)>,
    #[codec(skip)]
    log_end: Log,
}

type Outcome = Result<(), ToolError>;
const NOTHING_TO_DO: ToolError = ToolError::NothingToWithdraw;

impl Model {
    pub(crate) fn new(unit: u128) -> Self {
        let registrations = [0, 1].map(|index: usize| Registration {
            id: ToolId([index as u8; 16]),
            price: Amount(PRICE * unit),
            wallet: Some(OWNERS[index]),
            operator: None,
            status: Status::Active,
            listing: Listing {
                name: format!("tool {index}"),
                definition: br#"{"tool_type":"native"}"#.into(),
                manifest: None,
            },
        });
        let register =
            |index: usize| rules::register(&registrations[index], &context(OWNERS[index], 0, unit));
        let mut model = Self {
            unit,
            waits: 0,
            tools: [register(0).unwrap(), register(1).unwrap()],
            totals: Totals { tools: 2, ..Totals::default() },
            books: Vec::new(),
            book_totals: ChequebookTotals::default(),
            channels: Vec::new(),
            channel_totals: ChannelTotals::default(),
            paid_in: 0,
            to_payers: 0,
            to_creators: 0,
            to_treasury: 0,
            log: Vec::new(),
            log_end: Log::default(),
        };
        model.emit(Event::TreasuryChanged { treasury: TREASURY });
        model.emit(Event::Configured(Settings::default()));
        for (owner, registration) in OWNERS.into_iter().zip(registrations) {
            model.emit(Event::Registered { owner, registration });
        }
        model
    }

    /// What the contract has: all that came in, less all that went out.
    pub(crate) fn holdings(&self) -> u128 {
        self.paid_in - self.to_payers - self.to_creators - self.to_treasury
    }

    /// Has each payer alone pay what it owes, and end all that it has open.
    pub(crate) fn wind_up(&mut self) -> Outcome {
        // Some have asked already.
        (0..self.books.len()).for_each(|index| _ = self.request_close(index));
        (0..self.channels.len()).for_each(|index| _ = self.request_channel_close(index));
        self.waits += 1;
        for index in 0..self.books.len() {
            let payer = self.books[index].record.chequebook.payer;
            for tool in self.books[index].owed_tools() {
                self.pay_shortfall(payer, index, tool, Amount(u128::MAX))?;
            }
            if !self.books[index].is_reclaimed {
                self.end(index, payer, chequebook::reclaim)?;
            }
        }
        for index in 0..self.channels.len() {
            let (context, block) = (self.context(self.channels[index].0.payer), self.block());
            let (state, all) = (&mut self.channels[index].0, &mut self.channel_totals);
            if let Some(refund) = channel::reclaim(state, all, DELAY, block, &context)? {
                self.refund_channel(index, refund);
            }
        }
        Ok(())
    }

    pub(crate) fn apply(&mut self, operation: Operation) -> Outcome {
        let (unit, block) = (self.unit, self.block());
        let deposit =
            |balance, bond| Deposit { balance: Amount(balance * unit), bond: Amount(bond * unit) };
        match operation {
            Operation::Pay { payer, tool } => {
                let (context, tool) = (self.context(PAYERS[payer]), &mut self.tools[tool]);
                let payment = rules::pay(tool, &mut self.totals, tool.revision, MEMO, &context)?;
                self.paid_in += PRICE * unit;
                self.emit(Event::Paid(payment));
            }
            Operation::Open { payer, balance, bond } => {
                let (context, deposit) = (self.context(PAYERS[payer]), deposit(balance, bond));
                let record = chequebook::open(&mut self.book_totals, KEY, deposit, &context)?;
                self.books.push(Book::new(record, payer == HONEST));
                self.count_deposit(self.books.len() - 1, deposit);
                let Chequebook { id: chequebook, payer, session_key, .. } = record.chequebook;
                self.emit(Event::ChequebookOpened { chequebook, payer, session_key, deposit });
            }
            Operation::TopUp { payer, balance, bond } => {
                let (index, context) = (self.live_book(payer)?, self.context(PAYERS[payer]));
                let (state, deposit) =
                    (&mut self.books[index].record.chequebook, deposit(balance, bond));
                chequebook::top_up(state, &mut self.book_totals, deposit, &context)?;
                self.count_deposit(index, deposit);
                self.emit(Event::ChequebookToppedUp { chequebook: id(index), deposit });
            }
            Operation::Sign { payer, tool, more } => {
                let index = self.live_book(payer)?;
                let book = &mut self.books[index];
                let sum = book.signed.iter().sum::<u128>() + more * unit;
                rules::require(!book.is_honest || sum <= book.balance_in, NOTHING_TO_DO)?;
                book.signed[tool] += more * unit;
            }
            Operation::Claim { payer, tool, percent } => {
                self.claim(self.live_book(payer)?, tool, percent)?
            }
            Operation::PayShortfall { by, payer, tool, percent } => {
                let index = self.live_book(payer)?;
                let most = Amount(self.books[index].stored[tool].shortfall().0 * percent / 100);
                self.pay_shortfall(PAYERS[by], index, tool, most)?;
            }
            Operation::RequestClose { payer } => self.request_close(self.live_book(payer)?)?,
            Operation::Reclaim { payer } => {
                self.end(self.live_book(payer)?, PAYERS[payer], chequebook::reclaim)?
            }
            Operation::Finish { payer } => {
                self.end(self.live_book(payer)?, STRANGER, chequebook::finish)?
            }
            Operation::DeleteTotal { payer, tool } => {
                let (index, context) = (self.latest_book(payer)?, self.context(OWNERS[tool]));
                let (book, state) = (&mut self.books[index], &self.tools[tool]);
                chequebook::check_delete_total(id(index), !book.is_reclaimed, state, &context)?;
                if std::mem::take(&mut book.stored[tool]) != TotalRecord::default() {
                    let tool = state.id;
                    self.emit(Event::ChequeTotalDeleted { chequebook: id(index), tool });
                }
            }
            Operation::OpenChannel { payer, tool, deposit } => {
                let (context, tool) = (self.context(PAYERS[payer]), &self.tools[tool]);
                let (all, deposit) = (&mut self.channel_totals, Amount(deposit * unit));
                let opened = channel::open(tool, all, tool.revision, KEY, deposit, &context)?;
                let Channel { id: channel, tool, payer, session_key, .. } = opened;
                self.channels.push((opened, 0));
                self.paid_in += deposit.0;
                self.emit(Event::ChannelOpened { channel, tool, payer, session_key, deposit });
            }
            Operation::ClaimChannel { payer, percent } => {
                self.claim_channel(self.latest_channel(payer)?, percent)?
            }
            Operation::CloseChannel { payer } => {
                let index = self.latest_channel(payer)?;
                let tool = &self.tools[usize::from(self.channels[index].0.tool.0[0])];
                let (context, state) = (self.context(tool.owner), &mut self.channels[index].0);
                let refund = channel::close(state, tool, &mut self.channel_totals, &context)?;
                self.refund_channel(index, refund);
            }
            Operation::RequestChannelClose { payer } => {
                self.request_channel_close(self.latest_channel(payer)?)?
            }
            Operation::FinishChannel { payer } => {
                let (index, context) = (self.latest_channel(payer)?, self.context(STRANGER));
                let (state, all) = (&mut self.channels[index].0, &mut self.channel_totals);
                let (refund, channel) =
                    (channel::finish(state, all, DELAY, block, &context)?, state.id);
                self.refund_channel(index, refund);
                self.emit(Event::ChannelRemoved { channel });
            }
            Operation::Rate { payer, tool, stars } => {
                let tool = self.tools[tool].id;
                rules::check_rating(&Rating { tool, stars })?;
                self.emit(Event::Rated { tool, rater: PAYERS[payer], stars });
            }
            Operation::Wait => self.waits += 1,
        }
        Ok(())
    }

    fn claim(&mut self, index: usize, tool: usize, percent: u128) -> Outcome {
        let context = self.context(OWNERS[tool]);
        let (book, state) = (&mut self.books[index], &mut self.tools[tool]);
        let (chequebook, amount, calls) = (id(index), Amount(book.signed[tool]), 9);
        let (revision, memo) = (state.revision, MEMO);
        let cheque = Cheque { chequebook, tool: state.id, revision, amount, calls, memo };
        let amount = Amount(amount.0 / self.unit * percent / 100 * self.unit);
        let claim =
            ChequeClaim { cheque: SignedCheque { cheque, signature: SIGNATURE }, amount, calls };
        let outcome = chequebook::claim(
            (&mut book.record, &mut self.book_totals),
            (state, &mut self.totals),
            &mut book.stored[tool],
            &claim,
            true,
            &context,
        )?;

        book.highest_claim[tool] = book.highest_claim[tool].max(amount.0);
        if let Some(settlement) = outcome.settlement {
            book.from_balance[tool] += settlement.payment.amount.0;
            book.commission[tool] += settlement.payment.treasury_share.0;
            self.emit(Event::ChequeClaimed(settlement));
        }
        if let Some(shortfall) = outcome.shortfall {
            let (tool, bond) = (shortfall.tool, Amount::ZERO);
            self.emit(Event::Bounced { chequebook, tool, shortfall: shortfall.amount, bond });
            self.emit(Event::ShortfallRecorded { chequebook, shortfall });
        }
        Ok(())
    }

    fn pay_shortfall(&mut self, by: Address, index: usize, tool: usize, most: Amount) -> Outcome {
        let (context, book) = (self.context(by), &mut self.books[index]);
        let (seller, stored) = ((&mut self.tools[tool], &mut self.totals), &mut book.stored[tool]);
        let paid = chequebook::pay_shortfall(&mut book.record, seller, stored, most, &context)?;

        let ChequeSettlement { payment, .. } = &paid;
        assert!(payment.amount <= most && by == book.record.chequebook.payer);
        book.for_shortfalls[tool] += payment.amount.0;
        book.commission[tool] += payment.treasury_share.0;
        self.paid_in += payment.amount.0;
        self.emit(Event::ShortfallPaid(paid));
        Ok(())
    }

    fn claim_channel(&mut self, index: usize, percent: u128) -> Outcome {
        let tool = usize::from(self.channels[index].0.tool.0[0]);
        let (context, (state, commission)) =
            (self.context(OWNERS[tool]), &mut self.channels[index]);
        let (amount, calls) = (Amount(state.deposit.0 / self.unit * percent / 100 * self.unit), 9);
        let voucher =
            Voucher { channel: state.id, revision: Revision::FIRST, amount, calls, memo: MEMO };
        let voucher = SignedVoucher { voucher, signature: SIGNATURE };
        let (claim, all) =
            (Claim { voucher, amount, calls, close: false }, &mut self.channel_totals);
        let (tool, totals) = (&mut self.tools[tool], &mut self.totals);
        if let Some(settlement) = channel::claim(state, tool, totals, all, &claim, true, &context)?
        {
            *commission += settlement.payment.treasury_share.0;
            self.emit(Event::Claimed(settlement));
        }
        Ok(())
    }

    fn request_close(&mut self, index: usize) -> Outcome {
        let (context, block) =
            (self.context(self.books[index].record.chequebook.payer), self.block());
        chequebook::request_close(&mut self.books[index].record.chequebook, block, &context)?;
        self.emit(Event::ChequebookCloseRequested { chequebook: id(index) });
        Ok(())
    }

    fn request_channel_close(&mut self, index: usize) -> Outcome {
        let (context, block) = (self.context(self.channels[index].0.payer), self.block());
        channel::request_close(&mut self.channels[index].0, block, &context)?;
        self.emit(Event::CloseRequested { channel: self.channels[index].0.id });
        Ok(())
    }

    fn end(
        &mut self,
        index: usize,
        by: Address,
        rule: impl Fn(
            &Record,
            &mut ChequebookTotals,
            CloseDelay,
            u32,
            &Context,
        ) -> Result<Amount, ToolError>,
    ) -> Outcome {
        let (context, block) = (self.context(by), self.block());
        let book = &mut self.books[index];
        let refund = rule(&book.record, &mut self.book_totals, DELAY, block, &context)?;
        (book.refunded, book.is_reclaimed) = (refund.0, true);
        self.to_payers += refund.0;
        self.emit(Event::ChequebookReclaimed { chequebook: id(index), refund });
        Ok(())
    }

    fn refund_channel(&mut self, index: usize, refund: Amount) {
        self.to_payers += refund.0;
        self.emit(Event::ChannelClosed { channel: self.channels[index].0.id, refund });
    }

    fn count_deposit(&mut self, index: usize, Deposit { balance, bond }: Deposit) {
        self.books[index].balance_in += balance.0;
        self.books[index].bond_in += bond.0;
        self.paid_in += balance.0 + bond.0;
    }

    /// Logs an event, and pays out its payment if it has one.
    fn emit(&mut self, event: Event) {
        if let Some(Payment { creator_share, treasury_share, .. }) = event.payment() {
            self.to_creators += creator_share.0;
            self.to_treasury += treasury_share.0;
        }
        let (block, timestamp) = (self.block(), self.context(STRANGER).now);
        rules::append(&mut self.log_end, block);
        let Log { sequence, previous_block, .. } = self.log_end;
        self.log.push((block, SequencedEvent { sequence, previous_block, timestamp, event }));
    }

    fn latest_book(&self, payer: usize) -> Result<usize, ToolError> {
        let is_theirs = |book: &Book| book.record.chequebook.payer == PAYERS[payer];
        self.books.iter().rposition(is_theirs).ok_or(NOTHING_TO_DO)
    }

    fn live_book(&self, payer: usize) -> Result<usize, ToolError> {
        let index = self.latest_book(payer)?;
        let unknown = ToolError::UnknownChequebook(id(index));
        rules::require(!self.books[index].is_reclaimed, unknown).map(|()| index)
    }

    fn latest_channel(&self, payer: usize) -> Result<usize, ToolError> {
        self.channels.iter().rposition(|(it, _)| it.payer == PAYERS[payer]).ok_or(NOTHING_TO_DO)
    }

    fn block(&self) -> u32 {
        1 + self.waits * DELAY.blocks
    }

    fn context(&self, caller: Address) -> Context {
        context(caller, self.waits, self.unit)
    }
}

fn context(caller: Address, waits: u32, unit: u128) -> Context {
    let (now, unit) = (u64::from(waits * DELAY.seconds), Amount(unit));
    Context { caller, registry: Address([0xc0; 20]), now, liveness_ttl: u32::MAX, unit }
}

fn id(index: usize) -> ChequebookId {
    ChequebookId(index as u64 + 1)
}

impl Book {
    fn new(record: Record, is_honest: bool) -> Self {
        Self {
            record,
            is_honest,
            is_reclaimed: false,
            stored: Default::default(),
            signed: [0; 2],
            highest_claim: [0; 2],
            from_balance: [0; 2],
            for_shortfalls: [0; 2],
            commission: [0; 2],
            balance_in: 0,
            bond_in: 0,
            refunded: 0,
        }
    }

    /// The tools that are owed a shortfall, found as a wallet finds them: along the stored list.
    pub(crate) fn owed_tools(&self) -> Vec<usize> {
        let index = |tool: ToolId| usize::from(tool.0[0]);
        let previous = |tool: &usize| self.stored[*tool].bounce?.previous.map(index);
        let listed = std::iter::successors(self.record.last_bounced().map(index), previous);
        // More than there are tools, so that a loop shows as a repeat.
        listed.take(3).filter(|tool| !self.stored[*tool].shortfall().is_zero()).collect()
    }
}
