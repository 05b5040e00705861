//! Buyers and a contract with no node, around a gateway's real debts, credit and rule.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use toolbooth_protocol::{Amount, ChannelId, ChannelStatus, ChequebookId, ToolId};
use toolbooth_transport::Code;

use crate::{
    claims::rule::{Claimable, Decision, Round, costs::Costs, credit::Credit, write_offs},
    clock::DAY_SECS,
    config::{Config, DEFAULT_LISTEN},
    ledger::{
        Debt, DebtId, Debts, DepositId, Flow, OnChain, Usage,
        samples::{on_chain, signed},
    },
};

/// A lone claim's fee, in the chain's token.
pub(super) const FEE: u128 = 1_400;

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// A deposit of this many times the least bond. Its claims may fail their dry runs.
    Open {
        is_channel: bool,
        size: u128,
        is_bad: bool,
    },
    Buy {
        buyer: usize,
        tool: u8,
        calls: u64,
    },
    /// The payer takes a chequebook's balance, through a tool of its own.
    Drain(usize),
    /// The payer pays all of a chequebook's shortfalls.
    PayShortfalls(usize),
    Close(usize),
    /// What is in flight becomes final.
    Finalize,
    Wait(u64),
}

/// A price from far below a fee to far above, in the token or in an asset that is worth more or less,
/// and whether the registry keeps shortfalls.
pub(super) fn terms() -> impl Strategy<Value = (Option<u128>, u128, bool)> {
    let fee_in_asset = prop_oneof![Just(None), Just(Some(FEE / 7)), Just(Some(FEE * 1000))];
    let percent = prop_oneof![1..40u128, 40..400u128, 400..5000u128];
    (fee_in_asset, percent, any::<bool>())
        .prop_map(|(fee, percent, keeps)| (fee, fee.unwrap_or(FEE) * percent / 100, keeps))
}

pub(super) fn steps(are_honest: bool, some_fail: bool) -> impl Strategy<Value = Vec<Step>> {
    let tools = if are_honest { 1 } else { 4u8 };
    let open = (prop::bool::weighted(0.3), 1..4u128, prop::bool::weighted(0.3));
    let step = prop_oneof![
        4 => open.prop_map(move |(is_channel, size, is_bad)| Step::Open { is_channel, size, is_bad: is_bad && some_fail }),
        12 => (0..99usize, 0..tools, prop_oneof![1..3u64, 3..120u64]).prop_map(|(buyer, tool, calls)| Step::Buy { buyer, tool, calls }),
        3 => (0..99usize).prop_map(move |it| if are_honest { Step::Finalize } else { Step::Drain(it) }),
        2 => (0..99usize).prop_map(Step::Close),
        1 => (0..99usize).prop_map(Step::PayShortfalls),
        2 => Just(Step::Finalize),
        1 => (0..3 * DAY_SECS).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 20..120)
}

pub(super) struct Deposit {
    pub(super) seen: OnChain,
    paid: BTreeMap<ToolId, u128>,
    shortfalls: BTreeMap<ToolId, u128>,
    pub(super) is_bad: bool,
}

pub(super) struct Sent {
    pub(super) at: u64,
    pub(super) debts: Vec<Debt>,
    pub(super) cost: u128,
    /// What it asks for beyond earlier claims, and all that its deposits owe beyond those.
    pub(super) asks: u128,
    pub(super) owed: u128,
    pub(super) bounces: bool,
}

pub(super) struct Market {
    config: Config,
    has_shortfalls: bool,
    pub(super) costs: Costs,
    pub(super) price: Amount,
    pub(super) now: u64,
    pub(super) operator: u128,
    pub(super) debts: Debts,
    pub(super) deposits: Vec<Deposit>,
    pub(super) sent: Vec<Sent>,
    /// How many of those are final.
    finalized: usize,
    pub(super) ended: Vec<(u64, Debt)>,
    pub(super) collected: u128,
}

impl Market {
    pub(super) fn new(
        (in_asset, price, has_shortfalls): (Option<u128>, u128, bool),
        operator: u128,
    ) -> Self {
        let (base_fee, storage_deposit) = (Amount(966), Amount(400));
        let costs = Costs { base_fee, storage_deposit, in_asset: in_asset.map(Amount) };
        let (config, price) = (Config::new(DEFAULT_LISTEN), Amount(price));
        let (now, debts, deposits, sent, finalized, ended, collected) = Default::default();
        Self {
            config,
            has_shortfalls,
            costs,
            price,
            now,
            operator,
            debts,
            deposits,
            sent,
            finalized,
            ended,
            collected,
        }
    }

    pub(super) fn credit(&self) -> Credit<'_> {
        Credit { config: &self.config, costs: self.costs, now: self.now }
    }

    /// Runs `steps`. Then every buyer closes, and takes the rest back.
    pub(super) fn run_to_end(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.take(*step));
        (0..self.deposits.len()).for_each(|buyer| self.take(Step::Close(buyer)));
        self.take(Step::Wait(DAY_SECS));
    }

    pub(super) fn take(&mut self, step: Step) {
        let (count, now) = (self.deposits.len(), self.now);
        match step {
            Step::Open { is_channel, size, is_bad } => {
                let id = match is_channel {
                    true => DepositId::Channel(ChannelId(count as u64)),
                    false => DepositId::Chequebook(ChequebookId(count as u64)),
                };
                let bond = Amount(self.credit().least_bond(self.price).0 * size);
                let seen = OnChain { bond, ..on_chain(id, 1000 * bond.0) };
                self.deposits.push(Deposit {
                    seen,
                    paid: BTreeMap::new(),
                    shortfalls: BTreeMap::new(),
                    is_bad,
                });
            }
            Step::Buy { buyer, tool, calls } if count > 0 => {
                (0..calls).try_for_each(|_| self.buy(buyer % count, tool)).ok();
            }
            Step::Drain(buyer) if count > 0 => {
                let seen = &mut self.deposits[buyer % count].seen;
                seen.balance = if seen.id.0.is_channel() { seen.balance } else { Amount::ZERO };
            }
            Step::PayShortfalls(buyer) if count > 0 => {
                let Deposit { paid, shortfalls, .. } = &mut self.deposits[buyer % count];
                for (tool, amount) in std::mem::take(shortfalls) {
                    *paid.entry(tool).or_default() += amount;
                    self.collected += amount;
                }
            }
            Step::Close(buyer) if count > 0 => {
                let seen = &mut self.deposits[buyer % count].seen;
                if seen.status == ChannelStatus::Open {
                    seen.status = ChannelStatus::Closing { since: now, block: now as u32 };
                }
            }
            Step::Finalize => self.finalize(),
            Step::Wait(secs) => {
                while self.finalized < self.sent.len() {
                    self.take(Step::Finalize);
                }
                self.now += secs;
                for Deposit { seen, shortfalls, .. } in &mut self.deposits {
                    if shortfalls.is_empty()
                        && matches!(seen.status, ChannelStatus::Closing { since, .. } if since + DAY_SECS <= self.now)
                    {
                        seen.status = ChannelStatus::Closed;
                    }
                }
            }
            _ => {}
        }
        self.round();
    }

    /// One call, with a voucher or cheque that would cover any number.
    pub(super) fn buy(&mut self, buyer: usize, tool: u8) -> Result<(), Code> {
        let reserve = self.costs.reserve(self.debts.iter()).0 + self.in_flight();
        if self.operator < reserve + self.costs.spare() {
            return Err(Code::ChannelsUnavailable);
        }
        let deposit = self.deposits[buyer].seen.id.0;
        let seen = self.seen((deposit, ToolId([if deposit.is_channel() { 0 } else { tool }; 16])));
        let (price, config) = (self.price, &self.config);
        let credit = Credit { config, costs: self.costs, now: self.now };
        let allow = |debts: &Debts| match deposit.is_channel() {
            true => Ok(()),
            false => credit.check(debts, Some(&seen), price),
        };
        let offer = (signed(seen.id, 1 << 100, 1 << 50), price);
        self.debts.reserve(&seen, offer, self.now, allow).map_err(|problem| problem.code)?;
        self.debts.end_call(seen.id, price, Some(price));
        Ok(())
    }

    pub(super) fn deposit(&self, id: DepositId) -> &Deposit {
        self.deposits.iter().find(|it| it.seen.id.0 == id).unwrap()
    }

    fn seen(&self, id: DebtId) -> OnChain {
        let Deposit { seen, paid, shortfalls, .. } = self.deposit(id.0);
        let shortfall = Amount(shortfalls.get(&id.1).copied().unwrap_or(0));
        let amount = Amount(paid.get(&id.1).copied().unwrap_or(0));
        OnChain { id, paid: Usage { amount, calls: 0 }, shortfall, ..*seen }
    }

    fn in_flight(&self) -> u128 {
        self.sent[self.finalized..].iter().map(|it| it.cost).sum()
    }

    fn unsent(&self, debt: &Debt) -> u128 {
        let sent = self.sent[self.finalized..].iter().flat_map(|it| &it.debts);
        let totals = sent.filter(|it| it.id() == debt.id()).map(|it| it.charged.amount);
        debt.charged.amount.0 - totals.fold(debt.asked(), Amount::max).0
    }

    /// What the claimer does, with a dry run that fails for any batch that has a bad claim.
    fn round(&mut self) {
        for id in Vec::from_iter(self.debts.iter().map(Debt::id)) {
            if self.debts.observe(&self.seen(id), self.now) {
                let saved = self.debts.for_saving(id, self.now).filter(Debt::has_ended);
                self.ended.extend(saved.map(|debt| (self.now, debt)));
            }
        }
        let debts = Vec::from_iter(self.debts.iter().copied());
        write_offs(&debts, self.credit())
            .into_iter()
            .for_each(|id| self.debts.write_off(id, self.now));

        let claimable = |debt: &Debt| Claimable {
            debt: *debt,
            unsent: self.unsent(debt),
            is_offered: false,
            batch_limit: usize::MAX,
        };
        let all = Vec::from_iter(debts.iter().map(claimable));
        let left = self.operator.checked_sub(self.in_flight()).expect("it spends only what it has");
        let mut round = Round::new(&all, &self.debts, self.credit(), Amount(left));
        while let Some(due) = round.next_batch() {
            let debts = Vec::from_iter(due.iter().map(|it| it.debt));
            let fails = debts.iter().any(|debt| self.deposit(debt.deposit).is_bad);
            let quote = (!fails).then(|| Amount(self.costs.of(&debts)));
            let Decision::Send { cost, is_small_bounce } = round.decide(due, quote) else {
                continue;
            };
            if is_small_bounce {
                self.debts.week.add(Flow::SmallBounces, cost.0, self.now);
            }
            let deposits = HashSet::<_>::from_iter(debts.iter().map(|debt| debt.deposit));
            let related = || self.debts.iter().filter(|debt| deposits.contains(&debt.deposit));
            let asks = debts.iter().map(|debt| self.unsent(debt)).sum();
            let owed = related().map(|debt| self.unsent(debt)).sum();
            let earlier = related().map(|debt| debt.unclaimed().0).sum::<u128>() - owed;
            let bounces = deposits.len() == 1 && earlier + asks > debts[0].balance.0;
            self.sent.push(Sent { at: self.now, debts, cost: cost.0, asks, owed, bounces });
        }
    }

    fn finalize(&mut self) {
        for Sent { debts, cost, .. } in &self.sent[self.finalized..] {
            self.operator -= cost;
            for debt in debts {
                let deposit = self.deposits.iter_mut().find(|it| it.seen.id.0 == debt.deposit);
                let Deposit { seen, paid, shortfalls, .. } = deposit.unwrap();
                if seen.status == ChannelStatus::Closed {
                    continue;
                }
                let paid = paid.entry(debt.tool).or_default();
                let asked = debt.charged.amount.0 - *paid;
                let taken = asked.min(seen.balance.0);
                (*paid, seen.balance.0) = (*paid + taken, seen.balance.0 - taken);
                self.collected += taken;
                if taken < asked && self.has_shortfalls {
                    seen.has_bounced = true;
                    let shortfall = shortfalls.entry(debt.tool).or_default();
                    *shortfall = (asked - taken).max(*shortfall);
                } else if taken < asked || debt.deposit.is_channel() && debt.stopped {
                    seen.status = ChannelStatus::Closed;
                }
            }
        }
        self.finalized = self.sent.len();
    }
}
