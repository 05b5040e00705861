//! The contract's invariants by name, each in every state that a few operations reach in any order,
//! and along random runs. `MODEL_DEPTH` and `MODEL_OPERATIONS` say how far the two go.

use std::{collections::HashSet, env, sync::LazyLock};

use parity_scale_codec::Encode;
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use toolbooth_protocol::Hash;

use crate::model::{Book, Model, Operation, operation};

/// The chain's own token, and an asset whose unit makes the commission round.
const UNITS: [u128; 2] = [1, 1_000_000_000_000];
/// Operations in one random run.
const RUN: usize = 100;

type Invariant = fn(&Model) -> bool;

macro_rules! invariants {
    ($($name:ident: $check:expr,)*) => {
        const INVARIANTS: &[(&str, Invariant)] = &[$((stringify!($name), $check)),*];
        $(
            #[test]
            fn $name() {
                let broken = SEARCH.broken.iter().find(|(name, _)| *name == stringify!($name));
                assert_eq!(broken, None);
            }
        )*
    };
}

invariants! {
    the_contract_holds_at_least_all_that_it_owes: |model| {
        let live = model.books.iter().filter(|book| !book.is_reclaimed);
        let books: u128 = live.map(|book| book.record.chequebook.balance.0 + book.record.chequebook.bond.0).sum();
        let channels: u128 = model.channels.iter().map(|(channel, _)| channel.balance().0).sum();
        (books, channels) == (model.book_totals.held.0, model.channel_totals.held.0)
            && model.holdings() >= books + channels
    },
    every_unit_paid_in_ends_with_the_payer_a_creator_or_the_treasury: |model| {
        let mut model = model.clone();
        model.wind_up().is_ok() && model.holdings() == 0
    },
    commission_is_five_percent_of_each_claimed_total: |model| {
        let due = |total: u128| total * 5 / 100 / model.unit * model.unit;
        model.books.iter().all(|book| book.commission == received(book).map(due))
            && model.channels.iter().all(|(channel, paid)| *paid == due(channel.claimed.0))
    },
    an_honest_payer_never_bounces: |model| {
        model.books.iter().all(|book| !(book.is_honest && book.record.chequebook.bounced))
    },
    no_tool_gets_more_than_was_signed: |model| {
        model.books.iter().all(|book| received(book).iter().zip(book.signed).all(|(got, signed)| *got <= signed))
    },
    claims_take_no_more_than_the_balance: |model| {
        model.books.iter().all(|book| book.from_balance.iter().sum::<u128>() <= book.balance_in)
    },
    a_shortfall_is_paid_at_most_once: |model| {
        model.books.iter().all(|book| (0..2).all(|tool| {
            received(book)[tool] + book.stored[tool].shortfall().0 == book.highest_claim[tool]
        }))
    },
    a_payer_can_find_every_shortfall: |model| {
        model.books.iter().all(|book| {
            let owed = (0..2).filter(|tool| received(book)[*tool] < book.highest_claim[*tool]).count();
            book.owed_tools().len() == owed && book.record.unpaid as usize == owed
        })
    },
    a_bond_leaves_only_to_its_payer_and_only_with_no_shortfall: |model| {
        model.to_treasury == model.totals.commission.0
            && model.book_totals.forfeited.is_zero()
            && model.books.iter().all(|book| match book.is_reclaimed {
                true => book.refunded == rest(book) && received(book) == book.highest_claim,
                false => book.record.chequebook.bond.0 == book.bond_in,
            })
    },
    a_payer_who_pays_its_shortfalls_can_always_take_back_the_rest: |model| {
        let mut model = model.clone();
        model.wind_up().is_ok() && model.books.iter().all(|book| book.refunded == rest(book))
    },
    all_that_moves_is_a_whole_number_of_the_unit: |model| {
        [model.to_payers, model.to_creators, model.to_treasury].iter().all(|sum| sum % model.unit == 0)
    },
}

/// All that each tool has been paid from a chequebook, commission included.
fn received(book: &Book) -> [u128; 2] {
    [0, 1].map(|tool| book.from_balance[tool] + book.for_shortfalls[tool])
}

/// The bond, and what claims have left of the balance.
fn rest(book: &Book) -> u128 {
    book.bond_in + book.balance_in - book.from_balance.iter().sum::<u128>()
}

#[test]
fn a_refusal_changes_nothing() {
    assert_eq!(SEARCH.broken.iter().find(|(name, _)| *name == REFUSAL), None);
}

#[test]
fn the_search_reaches_bounces_paid_shortfalls_and_refunds() {
    let Search { states, operations, bounces, paid, refunds, .. } = *SEARCH;
    println!("{states} states in all orders, and {operations} random operations");
    assert!(bounces.min(paid).min(refunds) > 100, "{bounces}, {paid} and {refunds}");
}

const REFUSAL: &str = "a_refusal_changes_nothing";

/// One search serves every test.
static SEARCH: LazyLock<Search> = LazyLock::new(|| {
    let setting = |name, usual| env::var(name).map_or(usual, |text| text.parse().unwrap());
    let mut search = Search::default();
    for unit in UNITS {
        search.all_orders(unit, setting("MODEL_DEPTH", 4), false);
        search.all_orders(unit, setting("MODEL_DEPTH", 4) + 2, true);
    }
    search.random_runs(setting("MODEL_OPERATIONS", 20_000));
    search
});

#[derive(Default)]
struct Search {
    /// Each invariant that failed, with the first operations that broke it.
    broken: Vec<(&'static str, String)>,
    states: usize,
    operations: usize,
    bounces: usize,
    paid: usize,
    refunds: usize,
}

impl Search {
    /// Both payers start with a chequebook that has been signed against, so that no step goes on
    /// that. With `is_late` the cheat's has bounced too, and waited out its close delay.
    fn all_orders(&mut self, unit: u128, depth: usize, is_late: bool) {
        let (mut start, mut all) = (Model::new(unit), vec![Operation::Wait]);
        for payer in usize::from(is_late)..2 {
            start.apply(Operation::Open { payer, balance: 70, bond: 21 }).unwrap();
            all.extend([
                Operation::TopUp { payer, balance: 13, bond: 1 },
                Operation::RequestClose { payer },
                Operation::Reclaim { payer },
                Operation::Finish { payer },
                Operation::Pay { payer, tool: 0 },
            ]);
            for tool in 0..2 {
                start
                    .apply(Operation::Sign { payer, tool, more: 31 + 10 * payer as u128 })
                    .unwrap();
                all.extend([
                    Operation::Sign { payer, tool, more: 19 },
                    Operation::Claim { payer, tool, percent: 45 },
                    Operation::Claim { payer, tool, percent: 100 },
                    Operation::PayShortfall { by: 1, payer, tool, percent: 100 },
                    Operation::DeleteTotal { payer, tool },
                ]);
            }
        }
        if is_late {
            let claim = |tool| Operation::Claim { payer: 1, tool, percent: 100 };
            let steps = [claim(0), claim(1), Operation::RequestClose { payer: 1 }, Operation::Wait];
            steps.into_iter().for_each(|operation| start.apply(operation).unwrap());
        }

        let (mut seen, mut level) = (HashSet::new(), vec![(start, Vec::new())]);
        for remaining in (0..depth).rev() {
            for (before, path) in std::mem::take(&mut level) {
                for operation in &all {
                    let (mut model, path) = (before.clone(), [&path[..], &[*operation]].concat());
                    if self.step(&mut model, &before, &path)
                        && seen.insert(Hash::keccak(model.encode()))
                    {
                        self.check(&model, &path);
                        level.extend((remaining > 0).then_some((model, path)));
                    }
                }
            }
        }
        self.states += seen.len();
    }

    fn random_runs(&mut self, operations: usize) {
        let mut runner = TestRunner::new(toolbooth_seeded::cases(1));
        let run = prop::collection::vec(operation(), RUN);
        for unit in UNITS.into_iter().cycle().take(operations / RUN) {
            let (mut model, path) =
                (Model::new(unit), run.new_tree(&mut runner).unwrap().current());
            for length in 1..=RUN {
                let before = model.clone();
                if self.step(&mut model, &before, &path[..length]) {
                    self.check(&model, &path[..length]);
                }
            }
            self.operations += RUN;
        }
    }

    /// Tries the last operation of `path`. Returns whether it was allowed.
    fn step(&mut self, model: &mut Model, before: &Model, path: &[Operation]) -> bool {
        let allowed = model.apply(path[path.len() - 1]).is_ok();
        self.note(REFUSAL, allowed || model == before, model, path);
        // Copying it with every state would only take time.
        model.log.clear();
        allowed
    }

    fn check(&mut self, model: &Model, path: &[Operation]) {
        INVARIANTS.iter().for_each(|(name, holds)| self.note(name, holds(model), model, path));
        self.bounces += usize::from(model.books.iter().any(|book| book.record.unpaid > 0));
        self.paid += usize::from(model.books.iter().any(|book| book.for_shortfalls != [0; 2]));
        self.refunds += usize::from(model.books.iter().any(|book| book.refunded > 0));
    }

    fn note(&mut self, name: &'static str, holds: bool, model: &Model, path: &[Operation]) {
        if !holds && self.broken.iter().all(|(known, _)| *known != name) {
            self.broken.push((name, format!("with a unit of {}, after {path:?}", model.unit)));
        }
    }
}
