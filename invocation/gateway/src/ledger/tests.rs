//! What the end-to-end tests cannot reach: every order of operations, and the passing of days.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use toolbooth_protocol::{
    Channel, ChannelStatus, Revision, SessionKey, Signature, SignedVoucher, Voucher,
};
use toolbooth_transport::Code;

use super::*;
use crate::config::ANSWER_LIFE_SECS;

const MEMO: Hash = Hash([1; 32]);
const REQUEST: Hash = Hash([2; 32]);

fn channel(deposit: u128) -> Channel {
    Channel {
        id: ChannelId(1),
        tool: ToolId([3; 16]),
        payer: Address([4; 20]),
        session_key: SessionKey([5; 32]),
        deposit: Amount(deposit),
        claimed: Amount::ZERO,
        calls: 0,
        status: ChannelStatus::Open,
    }
}

fn voucher(amount: u128, calls: u64) -> SignedVoucher {
    let (channel, revision, amount) = (ChannelId(1), Revision::FIRST, Amount(amount));
    let voucher = Voucher { channel, revision, amount, calls, memo: MEMO };
    SignedVoucher { voucher, signature: Signature([0; 64]) }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Prices vary, and a payer may sign any ceilings at all.
    #[test]
    fn every_charge_can_be_claimed_with_one_voucher(
        deposit in 1..200u128,
        steps in prop::collection::vec((1..9u128, 0..150u128, 0..30u64, 0..4u8), 0..120),
    ) {
        let (mut account, mut running, mut charged) = (Account::new(&channel(deposit), 1), vec![], (0, 0));
        for (price, amount, calls, step) in steps {
            if step < 2 {
                let offered = voucher(amount, calls);
                if let Ok(reserved) = account.with_reserved(Amount(price), &offered, Amount(deposit)) {
                    account = reserved;
                    running.push(price);
                }
            } else if !running.is_empty() {
                let price = running.swap_remove(amount as usize % running.len());
                prop_assert!(account.end_call(Amount(price), step == 2).is_some());
                if step == 2 {
                    charged = (charged.0 + price, charged.1 + 1);
                }
            }

            let claim = account.claim(false).map_or((0, 0), |claim| (claim.amount.0, claim.calls));
            prop_assert_eq!(claim, charged);
            prop_assert!(charged.0 + running.iter().sum::<u128>() <= deposit);
            prop_assert_eq!(account.is_idle(), running.is_empty());
        }
    }
}

#[tokio::test]
async fn an_answer_is_kept_for_a_day_and_a_mark_while_its_payment_can_be_presented() {
    let folder = tempfile::TempDir::new().unwrap();
    let mut book = Book::open(&folder.path().join("ledger.db")).await.unwrap();
    let [on_channel, direct] = [1, -1].map(|source| Ticket { source, memo: MEMO });
    let reserve = async |book: &mut Book| {
        let purchase = (on_channel, REQUEST);
        book.reserve_on((channel(9), 1), voucher(9, 9), Amount(1), purchase).await.unwrap()
    };
    let recalled = async |book: &mut Book, ticket| {
        book.recall(ticket).await.unwrap().map(|spent| spent.answer_to(REQUEST).is_some())
    };
    for call in [reserve(&mut book).await, book.reserve(direct, REQUEST).await.unwrap()] {
        book.settle(call.unwrap(), Some("{}".into())).await.unwrap();
    }
    book.commit().await.unwrap();
    let (today, later) = (unix_now(), unix_now() + ANSWER_LIFE_SECS + 1);

    assert!(!book.forget(today).await.unwrap());
    assert_eq!(recalled(&mut book, on_channel).await, Some(true));

    assert!(book.forget(later).await.unwrap());
    assert_eq!(recalled(&mut book, on_channel).await, Some(false));
    assert_eq!(reserve(&mut book).await.err().unwrap().code, Code::PaymentSpent);

    book.close_account(ChannelId(1), Amount(1)).await.unwrap();
    assert!(book.forget(later).await.unwrap());
    assert_eq!(recalled(&mut book, on_channel).await, None);
    assert_eq!(reserve(&mut book).await.err().unwrap().code, Code::ChannelClosed);
    assert_eq!(recalled(&mut book, direct).await, Some(false));
}
