//! A small registry made of the contract's own rules: two payers, two tools, and a count of where
//! every unit went. The first payer is honest. The second signs anything, and owns the second tool.

use parity_scale_codec::Encode;
use toolbooth_protocol::{
    Address, Amount, Channel, ChannelTotals, Cheque, ChequeClaim, ChequeTotal, Chequebook,
    ChequebookId, ChequebookTotals, Claim, Deposit, Hash, Payment, Revision, SessionKey, Signature,
    SignedCheque, SignedVoucher, Status, ToolError, ToolId, ToolState, Totals, Voucher,
    rules::{self, CloseDelay, Context, channel, chequebook},
};

const HONEST: usize = 0;
const CHEAT: usize = 1;
const PAYERS: [Address; 2] = [Address([0xb0; 20]), Address([0xb1; 20])];
const OWNERS: [Address; 2] = [Address([0xa0; 20]), PAYERS[CHEAT]];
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
    RequestClose {
        payer: usize,
    },
    Reclaim {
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
    /// Lets the close delay pass.
    Wait,
}

#[derive(Clone, Debug, PartialEq, Encode)]
pub(crate) struct Book {
    pub(crate) state: Chequebook,
    pub(crate) is_honest: bool,
    pub(crate) is_reclaimed: bool,
    /// What the contract stores for each tool.
    stored: [ChequeTotal; 2],
    /// The rest is counted by the model. These three are for each tool.
    pub(crate) signed: [u128; 2],
    pub(crate) taken: [u128; 2],
    pub(crate) commission: [u128; 2],
    pub(crate) balance_in: u128,
    pub(crate) bond_in: u128,
    pub(crate) forfeited: u128,
    pub(crate) refunded: u128,
}

#[derive(Clone, Debug, PartialEq, Encode)]
pub(crate) struct Model {
    pub(crate) unit: u128,
    waits: u32,
    tools: [ToolState; 2],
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
}

type Outcome = Result<(), ToolError>;
const NOTHING_TO_DO: ToolError = ToolError::NothingToWithdraw;

impl Model {
    pub(crate) fn new(unit: u128) -> Self {
        let tool = |index: usize| ToolState {
            id: ToolId([index as u8; 16]),
            owner: OWNERS[index],
            offered_to: None,
            operator: None,
            wallet: Some(OWNERS[index]),
            price: Amount(PRICE * unit),
            revision: Revision::FIRST,
            status: Status::Active,
            created_at: 0,
            last_seen_at: 0,
            invocation_count: 0,
            volume: Amount::ZERO,
        };
        Self {
            unit,
            waits: 0,
            tools: [tool(0), tool(1)],
            totals: Totals::default(),
            books: Vec::new(),
            book_totals: ChequebookTotals::default(),
            channels: Vec::new(),
            channel_totals: ChannelTotals::default(),
            paid_in: 0,
            to_payers: 0,
            to_creators: 0,
            to_treasury: 0,
        }
    }

    /// What the contract has: all that came in, less all that went out.
    pub(crate) fn holdings(&self) -> u128 {
        self.paid_in - self.to_payers - self.to_creators - self.to_treasury
    }

    /// Has each payer alone end all that it has open.
    pub(crate) fn wind_up(&mut self) -> Outcome {
        // Some have asked already.
        for index in 0..self.books.len() {
            let (context, block) = (self.context(self.books[index].state.payer), self.block());
            chequebook::request_close(&mut self.books[index].state, block, &context).ok();
        }
        for index in 0..self.channels.len() {
            let (context, block) = (self.context(self.channels[index].0.payer), self.block());
            channel::request_close(&mut self.channels[index].0, block, &context).ok();
        }
        self.waits += 1;
        for index in 0..self.books.len() {
            if !self.books[index].is_reclaimed {
                self.reclaim(index)?;
            }
        }
        for index in 0..self.channels.len() {
            let (context, block) = (self.context(self.channels[index].0.payer), self.block());
            let (state, all) = (&mut self.channels[index].0, &mut self.channel_totals);
            self.to_payers +=
                channel::reclaim(state, all, DELAY, block, &context)?.unwrap_or_default().0;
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
                self.pay_out(&payment);
            }
            Operation::Open { payer, balance, bond } => {
                let (context, deposit) = (self.context(PAYERS[payer]), deposit(balance, bond));
                let state = chequebook::open(&mut self.book_totals, KEY, deposit, &context)?;
                self.books.push(Book::new(state, payer == HONEST));
                self.count_deposit(self.books.len() - 1, deposit);
            }
            Operation::TopUp { payer, balance, bond } => {
                let (index, context) = (self.live_book(payer)?, self.context(PAYERS[payer]));
                let (state, deposit) = (&mut self.books[index].state, deposit(balance, bond));
                chequebook::top_up(state, &mut self.book_totals, deposit, &context)?;
                self.count_deposit(index, deposit);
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
            Operation::RequestClose { payer } => {
                let (index, context) = (self.live_book(payer)?, self.context(PAYERS[payer]));
                chequebook::request_close(&mut self.books[index].state, block, &context)?;
            }
            Operation::Reclaim { payer } => self.reclaim(self.live_book(payer)?)?,
            Operation::DeleteTotal { payer, tool } => {
                let (index, context) = (self.latest_book(payer)?, self.context(OWNERS[tool]));
                let book = &mut self.books[index];
                chequebook::check_delete_total(
                    book.state.id,
                    !book.is_reclaimed,
                    &self.tools[tool],
                    &context,
                )?;
                book.stored[tool] = ChequeTotal::default();
            }
            Operation::OpenChannel { payer, tool, deposit } => {
                let (context, tool) = (self.context(PAYERS[payer]), &self.tools[tool]);
                let (all, deposit) = (&mut self.channel_totals, Amount(deposit * unit));
                self.channels
                    .push((channel::open(tool, all, tool.revision, KEY, deposit, &context)?, 0));
                self.paid_in += deposit.0;
            }
            Operation::ClaimChannel { payer, percent } => {
                self.claim_channel(self.latest_channel(payer)?, percent)?
            }
            Operation::CloseChannel { payer } => {
                let index = self.latest_channel(payer)?;
                let tool = &self.tools[usize::from(self.channels[index].0.tool.0[0])];
                let (context, state) = (self.context(tool.owner), &mut self.channels[index].0);
                self.to_payers +=
                    channel::close(state, tool, &mut self.channel_totals, &context)?.0;
            }
            Operation::Wait => self.waits += 1,
        }
        Ok(())
    }

    fn claim(&mut self, index: usize, tool: usize, percent: u128) -> Outcome {
        let context = self.context(OWNERS[tool]);
        let (book, state) = (&mut self.books[index], &mut self.tools[tool]);
        let (chequebook, amount, calls) = (book.state.id, Amount(book.signed[tool]), 9);
        let cheque = Cheque {
            chequebook,
            tool: state.id,
            revision: state.revision,
            amount,
            calls,
            memo: MEMO,
        };
        let amount = Amount(amount.0 / self.unit * percent / 100 * self.unit);
        let claim =
            ChequeClaim { cheque: SignedCheque { cheque, signature: SIGNATURE }, amount, calls };
        let outcome = chequebook::claim(
            (&mut book.state, &mut self.book_totals),
            (state, &mut self.totals),
            &mut book.stored[tool],
            &claim,
            true,
            &context,
        )?;

        if let Some(bounce) = outcome.bounce {
            book.forfeited += bounce.bond.0;
            self.to_treasury += bounce.bond.0;
        }
        if let Some(settlement) = outcome.settlement {
            book.taken[tool] += settlement.payment.amount.0;
            book.commission[tool] += settlement.payment.treasury_share.0;
            self.pay_out(&settlement.payment);
        }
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
            self.pay_out(&settlement.payment);
        }
        Ok(())
    }

    fn reclaim(&mut self, index: usize) -> Outcome {
        let (context, block) = (self.context(self.books[index].state.payer), self.block());
        let book = &mut self.books[index];
        let refund =
            chequebook::reclaim(&book.state, &mut self.book_totals, DELAY, block, &context)?;
        (book.refunded, book.is_reclaimed) = (refund.0, true);
        self.to_payers += refund.0;
        Ok(())
    }

    fn count_deposit(&mut self, index: usize, Deposit { balance, bond }: Deposit) {
        self.books[index].balance_in += balance.0;
        self.books[index].bond_in += bond.0;
        self.paid_in += balance.0 + bond.0;
    }

    fn pay_out(&mut self, payment: &Payment) {
        self.to_creators += payment.creator_share.0;
        self.to_treasury += payment.treasury_share.0;
    }

    fn latest_book(&self, payer: usize) -> Result<usize, ToolError> {
        self.books.iter().rposition(|book| book.state.payer == PAYERS[payer]).ok_or(NOTHING_TO_DO)
    }

    fn live_book(&self, payer: usize) -> Result<usize, ToolError> {
        let index = self.latest_book(payer)?;
        let unknown = ToolError::UnknownChequebook(ChequebookId(index as u64 + 1));
        rules::require(!self.books[index].is_reclaimed, unknown).map(|()| index)
    }

    fn latest_channel(&self, payer: usize) -> Result<usize, ToolError> {
        self.channels.iter().rposition(|(it, _)| it.payer == PAYERS[payer]).ok_or(NOTHING_TO_DO)
    }

    fn block(&self) -> u32 {
        self.waits * DELAY.blocks
    }

    fn context(&self, caller: Address) -> Context {
        let (now, unit) = (u64::from(self.waits * DELAY.seconds), Amount(self.unit));
        Context { caller, registry: Address([0xc0; 20]), now, liveness_ttl: u32::MAX, unit }
    }
}

impl Book {
    fn new(state: Chequebook, is_honest: bool) -> Self {
        Self {
            state,
            is_honest,
            is_reclaimed: false,
            stored: Default::default(),
            signed: [0; 2],
            taken: [0; 2],
            commission: [0; 2],
            balance_in: 0,
            bond_in: 0,
            forfeited: 0,
            refunded: 0,
        }
    }
}
