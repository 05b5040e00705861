//! What the end-to-end tests cannot reach: every order of operations, and the passing of days.

use proptest::prelude::*;
use serde_json::json;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, sqlite::SqliteConnectOptions};
use toolbooth_protocol::{ChannelId, ChannelStatus};
use toolbooth_transport::Code;

use super::{
    samples::{CHANNEL, CHEQUEBOOK, TOOL, on_chain, owing, signed},
    *,
};
use crate::clock::unix_now;

const MEMO: Hash = Hash([1; 32]);
const REQUEST: Hash = Hash([2; 32]);

/// Reserves 1 on a channel, whose deposit and voucher are both `deposit`.
fn reserve(ledger: &Ledger, deposit: u128) -> Result<Reservation<'_>, Problem> {
    let seen = on_chain(CHANNEL, deposit);
    ledger.reserve(&seen, (signed(seen.id, deposit, 9), Amount(1)), 0, |_| Ok(()))
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(256))]

    /// Prices vary, a charge may be below its price, and a payer may sign any ceilings at all.
    #[test]
    fn every_charge_can_be_claimed_with_one_voucher(
        deposit in 1..200u128,
        is_channel: bool,
        steps in prop::collection::vec((1..9u128, 0..150u128, 0..30u64, 0..4u8), 0..120),
    ) {
        let seen = on_chain(if is_channel { CHANNEL } else { CHEQUEBOOK }, deposit);
        let (mut debt, mut running, mut charged) = (Debt::new(&seen), vec![], (0, 0));
        let mut best = (0, 0);
        for (price, amount, calls, step) in steps {
            if step < 2 {
                let offered = signed(seen.id, amount, calls);
                if let Ok(reserved) = debt.with_call(&seen, offered, Amount(price), 0) {
                    debt = reserved;
                    running.push(price);
                    best = best.max((amount, calls));
                }
            } else if !running.is_empty() {
                let price = running.swap_remove(amount as usize % running.len());
                let charge = (step == 2).then_some(price.min(calls.into()));
                debt.end_call(Amount(price), charge.map(Amount));
                if let Some(charge) = charge {
                    charged = (charged.0 + charge, charged.1 + 1);
                }
            }

            let claim = debt.claim().map(|(_, claim)| (claim.amount.0, claim.calls));
            prop_assert_eq!(claim, (charged.0 > 0).then_some((charged.0, charged.1.min(best.1))));
            prop_assert!(!is_channel || charged.0 + running.iter().sum::<u128>() <= deposit);
            prop_assert_eq!(debt.is_idle(), running.is_empty());
        }
    }
}

#[tokio::test]
async fn an_answer_is_kept_for_a_day_and_a_mark_while_its_payment_can_be_presented() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("ledger.db");
    let (ledger, committing) = Ledger::open(&path, u64::MAX).await.unwrap();
    tokio::spawn(committing);
    let [on_channel, direct] = [1, -1].map(|source| PaymentId { source, memo: MEMO });
    let reserve = || reserve(&ledger, 9);
    let recall = async |payment| ledger.recall(payment).await.unwrap();
    let answer = async |payment| recall(payment).await.map(|spent| spent.answer_to(REQUEST));
    let recalled = async |payment| answer(payment).await.map(|answer| answer.is_ok());
    for (mut call, payment) in [
        (reserve().unwrap(), on_channel),
        (ledger.reserve_direct(TOOL, Amount(1), Address::ZERO), direct),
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

    ledger.observe(&[OnChain { status: ChannelStatus::Closed, ..on_chain(CHANNEL, 0) }], 0).await;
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
    let payment = PaymentId { source: 1, memo: MEMO };
    let charge = async || {
        let call = reserve(&ledger, 1);
        call.unwrap().charge(payment, REQUEST, "x".repeat(100_000)).await
    };
    let run = async |sql: &'static str| {
        sqlx::query(sql).execute(&mut ledger.writer.lock().await.0).await.unwrap();
    };

    run("PRAGMA max_page_count = 1").await;
    assert!(charge().await.is_err() && !ledger.is_writable());
    assert!(ledger.recall(payment).await.unwrap().is_none());
    assert_eq!((ledger.unclaimed(), ledger.answer_bytes()), (Amount::ZERO, 0));

    run("PRAGMA max_page_count = 1000").await;
    ledger.check_disk().await;
    assert!(ledger.is_writable() && charge().await.is_ok());
    assert_eq!(ledger.unclaimed(), Amount(1));
}

#[tokio::test]
async fn a_spent_payment_is_known_before_and_after_a_restarted_ledger_has_read_its_memos() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("ledger.db");
    let payment = |sequence: u64| PaymentId {
        source: -(sequence as i64),
        memo: Hash::keccak(sequence.to_le_bytes()),
    };
    let (ledger, committing) = Ledger::open(&path, u64::MAX).await.unwrap();
    tokio::spawn(committing);
    let charge = |sequence| {
        let call = ledger.reserve_direct(TOOL, Amount(1), Address::ZERO);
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

#[tokio::test]
async fn a_ledger_of_release_3_keeps_every_debt_voucher_and_claim() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("ledger.db");
    let account = |id: u64, voucher: Option<Signed>| {
        let voucher = voucher.map(|it| match it {
            Signed::Voucher(voucher) => json!(voucher),
            Signed::Cheque(cheque) => json!(cheque),
        });
        let (charged, claimed) = (json!({ "amount": Amount(1 << 100), "calls": 2 }), Amount(5));
        json!({
            "id": id, "tool": TOOL, "payer": Address([4; 20]), "charged": charged,
            "claimed": claimed, "seen_at": 1, "stopped": false, "voucher": voucher,
        })
    };
    let [voucher, cheque] =
        [CHANNEL, CHEQUEBOOK].map(|it| Some(signed((it, TOOL), 1 << 100, u64::MAX)));
    let (voucher, cheque, unused) = (account(1, voucher), account(1, cheque), account(2, None));
    let script = format!(
        "{}; {}; {}; PRAGMA user_version = 3;
         INSERT INTO channels VALUES (1, FALSE, '{voucher}'), (2, TRUE, '{unused}');
         INSERT INTO cheques VALUES (1, '{TOOL}', FALSE, TRUE, '{cheque}'), (2, '{TOOL}', TRUE, TRUE, '{unused}');
         INSERT INTO claims VALUES (1, '5', FALSE, 7);
         INSERT INTO cheque_claims VALUES (2, '{TOOL}', '5', TRUE, 8);
         INSERT INTO calls VALUES (1, (1 << 62) + 1, x'01', x'02', 1, 'paid'), (2, 1, x'03', x'04', NULL, NULL)",
        include_str!("../../migrations/0001_ledger.sql"),
        include_str!("../../migrations/0002_statement.sql"),
        include_str!("../../migrations/0003_cheques.sql"),
    );
    let options = SqliteConnectOptions::new().filename(&path).create_if_missing(true);
    let mut old = options.connect().await.unwrap();
    sqlx::query(AssertSqlSafe(script)).execute(&mut old).await.unwrap();
    old.close().await.unwrap();

    let (ledger, _) = Ledger::open(&path, u64::MAX).await.unwrap();
    let open = Vec::from_iter(ledger.debts().iter().map(|it| (it.deposit, it.claim().unwrap().1)));
    let charged = Usage { amount: Amount(1 << 100), calls: 2 };
    assert_eq!(open, [(CHANNEL, charged), (CHEQUEBOOK, charged)]);
    assert_eq!(ledger.stored_totals().await.unwrap(), [(ChequebookId(2), TOOL)]);
    ledger.note_deleted_totals(&[(ChequebookId(2), TOOL)]).await.unwrap();
    assert_eq!(ledger.stored_totals().await.unwrap(), []);

    let mut file = ledger.reader.lock().await;
    let History { debts, claims, .. } = file.history().await.unwrap();
    assert_eq!(Vec::from_iter(debts.iter().map(Debt::has_ended)), [false, true, false, true]);
    let claims = Vec::from_iter(claims.iter().map(|it| (it.debt.0.unwrap(), it.is_closed, it.day)));
    assert_eq!(claims, [(1, false, 7), ((1 << 62) + 2, true, 8)]);
    assert_eq!(file.memos_after(0).await.unwrap(), [(1, vec![1])]);
    assert_eq!(file.answers("TRUE").await.unwrap()[0].0, Address([4; 20]));
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(8))]

    #[test]
    fn start_up_follows_open_deposits(deposits in prop::collection::vec(any::<(bool, bool)>(), 0..200)) {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("ledger.db");
        let debt = |(number, &(is_channel, is_open)): (u64, &(bool, bool))| {
            let deposit = match is_channel {
                true => DepositId::Channel(ChannelId(number)),
                false => DepositId::Chequebook(ChequebookId(number)),
            };
            owing(deposit, if is_open { ChannelStatus::Open } else { ChannelStatus::Closed }, 1)
        };
        let debts = Vec::from_iter((1..).zip(&deposits).map(debt));
        let open = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut file = Database::open(&path).await.unwrap();
            file.save_debts(&debts, &Default::default()).await.unwrap();
            // Those that ended long ago would fail a start that read them.
            let age = sqlx::query("UPDATE debts SET closed = 1, debt = '' WHERE closed");
            age.execute(&mut file.0).await.unwrap();
            Ledger::open(&path, 0).await.unwrap().0.unclaimed()
        });
        prop_assert_eq!(open.0, deposits.iter().filter(|it| it.1).count() as u128);
    }
}
