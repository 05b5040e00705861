//! What the end-to-end tests cannot reach: every order of operations, and the passing of days.

use proptest::prelude::*;
use toolbooth_protocol::{
    Address, ChannelStatus, Revision, SessionKey, Signature, SignedVoucher, Voucher,
};
use toolbooth_transport::Code;

use super::{payment::PaymentKind, *};
use crate::clock::unix_now;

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
    #![proptest_config(toolbooth_seeded::cases(256))]

    /// Prices vary, a charge may be below its price, and a payer may sign any ceilings at all.
    #[test]
    fn every_charge_can_be_claimed_with_one_voucher(
        deposit in 1..200u128,
        steps in prop::collection::vec((1..9u128, 0..150u128, 0..30u64, 0..4u8), 0..120),
    ) {
        let (mut account, mut running, mut charged) = (ChannelCharges::new(&channel(deposit), 1), vec![], (0, 0));
        let mut best = (0, 0);
        for (price, amount, calls, step) in steps {
            if step < 2 {
                let offered = voucher(amount, calls);
                if let Ok(reserved) = account.with_reserved(Amount(price), &offered, Amount(deposit)) {
                    account = reserved;
                    running.push(price);
                    best = best.max((amount, calls));
                }
            } else if !running.is_empty() {
                let price = running.swap_remove(amount as usize % running.len());
                let charge = (step == 2).then_some(price.min(calls.into()));
                prop_assert!(account.end_call(Amount(price), charge.map(Amount)).is_some());
                if let Some(charge) = charge {
                    charged = (charged.0 + charge, charged.1 + 1);
                }
            }

            let claim = account.claim(false).map(|claim| (claim.amount.0, claim.calls));
            prop_assert_eq!(claim, (charged.0 > 0).then_some((charged.0, charged.1.min(best.1))));
            prop_assert!(charged.0 + running.iter().sum::<u128>() <= deposit);
            prop_assert_eq!(account.is_idle(), running.is_empty());
        }
    }
}

#[tokio::test]
async fn an_answer_is_kept_for_a_day_and_a_mark_while_its_payment_can_be_presented() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("ledger.db");
    let (ledger, committing) = Ledger::open(&path, u64::MAX).await.unwrap();
    tokio::spawn(committing);
    let kinds =
        [PaymentKind::Voucher { channel: ChannelId(1) }, PaymentKind::Direct { sequence: 1 }];
    let [on_channel, direct] = kinds.map(|kind| PaymentId { kind, memo: MEMO });
    let reserve = || ledger.reserve_voucher(&(channel(9), 1), &voucher(9, 9), Amount(1), 0);
    let recall = async |payment| ledger.recall(payment).await.unwrap();
    let answer = async |payment| recall(payment).await.map(|spent| spent.answer_to(REQUEST));
    let recalled = async |payment| answer(payment).await.map(|answer| answer.is_ok());
    for (mut call, payment) in [
        (reserve().unwrap(), on_channel),
        (ledger.reserve_direct(ToolId([3; 16]), Amount(1), Address::ZERO), direct),
    ] {
        call.make_room(4).unwrap();
        call.charge(payment, REQUEST, "\"é\"".into()).await.unwrap();
    }
    let (today, later) = (unix_now(), unix_now() + ANSWER_LIFE_SECS + 1);

    assert!(!ledger.forget(today).await.unwrap());
    assert_eq!(recalled(on_channel).await, Some(true));
    let stored = Ledger::open(&path, 0).await.unwrap().0.answer_bytes();
    assert_eq!((ledger.answer_bytes(), stored), (8, 8));

    assert!(ledger.forget(later).await.unwrap());
    assert_eq!((recalled(on_channel).await, ledger.answer_bytes()), (Some(false), 0));
    assert_eq!(answer(on_channel).await.unwrap().unwrap_err().code, Code::PaymentSpent);

    ledger.close_channel(ChannelId(1), Amount(1)).await;
    assert!(ledger.forget(later).await.unwrap());
    assert_eq!(recalled(on_channel).await, None);
    assert_eq!(reserve().err().unwrap().code, Code::ChannelClosed);
    assert_eq!(recalled(direct).await, Some(false));
}

#[tokio::test]
async fn a_charge_that_the_disk_has_no_room_for_changes_nothing() {
    let folder = tempfile::TempDir::new().unwrap();
    let (ledger, committing) =
        Ledger::open(&folder.path().join("ledger.db"), u64::MAX).await.unwrap();
    tokio::spawn(committing);
    let payment = PaymentId { kind: PaymentKind::Voucher { channel: ChannelId(1) }, memo: MEMO };
    let charge = async || {
        let call = ledger.reserve_voucher(&(channel(1), 1), &voucher(1, 1), Amount(1), 0);
        call.unwrap().charge(payment, REQUEST, "x".repeat(100_000)).await
    };
    let run = async |sql: &'static str| {
        sqlx::query(sql).execute(&mut ledger.writer.lock().await.0).await.unwrap();
    };

    run("PRAGMA max_page_count = 1").await;
    assert!(charge().await.is_err() && !ledger.is_writable());
    assert!(ledger.recall(payment).await.unwrap().is_none());
    assert_eq!((ledger.channels()[0].claim(false), ledger.answer_bytes()), (None, 0));

    run("PRAGMA max_page_count = 1000").await;
    ledger.check_disk().await;
    assert!(ledger.is_writable() && charge().await.is_ok());
    assert_eq!(ledger.channels()[0].unclaimed(), Amount(1));
}

#[tokio::test]
async fn a_spent_payment_is_known_before_and_after_a_restarted_ledger_has_read_its_memos() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("ledger.db");
    let payment = |sequence: u64| PaymentId {
        kind: PaymentKind::Direct { sequence },
        memo: Hash::keccak(sequence.to_le_bytes()),
    };
    let (ledger, committing) = Ledger::open(&path, u64::MAX).await.unwrap();
    tokio::spawn(committing);
    let charge = |sequence| {
        let call = ledger.reserve_direct(ToolId([3; 16]), Amount(1), Address::ZERO);
        call.charge(payment(sequence), REQUEST, "1".into())
    };
    futures::future::try_join_all((1..=2_100).map(charge)).await.unwrap();

    let (restarted, _) = Ledger::open(&path, u64::MAX).await.unwrap();
    assert!(restarted.recall(payment(2_100)).await.unwrap().is_some());
    restarted.read_spent_memos().await;
    for sequence in 1..=2_100 {
        assert!(restarted.recall(payment(sequence)).await.unwrap().is_some());
    }
    assert!(!restarted.spent.may_have(&payment(2_101).memo.0));
}
