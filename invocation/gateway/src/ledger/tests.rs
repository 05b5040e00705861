//! What the end-to-end tests cannot reach: every order of operations, and the passing of days.

#[path = "../../../../tests/support/postgres.rs"]
mod postgres;
mod shared;

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicU32, Ordering},
};

use proptest::prelude::*;
use serde_json::json;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, sqlite::SqliteConnectOptions};
use tempfile::TempDir;
use toolbooth_protocol::{Address, Amount, ChannelId, ChannelStatus, ChequebookId, Hash};
use toolbooth_transport::{Code, Problem, job::JobId};

use super::{
    samples::{CHANNEL, CHEQUEBOOK, TOOL, on_chain, owing, signed},
    *,
};
use crate::{
    clock::unix_now,
    config::ANSWER_LIFE_SECS,
    database::{Database, Location, Postgres, values},
};

const REQUEST: Hash = Hash([2; 32]);

/// An empty ledger in PostgreSQL.
async fn in_postgres() -> Location {
    static SERVER: LazyLock<postgres::Postgres> = LazyLock::new(|| {
        let server = postgres::Postgres::start();
        server.administer("CREATE DATABASE ledgers");
        server
    });
    static LEDGERS: AtomicU32 = AtomicU32::new(0);

    let server = Postgres::parse(&SERVER.url("postgres", "ledgers")).unwrap();
    Database::open(&server.gateway()).await.unwrap();
    server.ledger(&LEDGERS.fetch_add(1, Ordering::Relaxed).to_string())
}

fn in_sqlite(folder: &TempDir) -> Location {
    Location::File(folder.path().join("ledger.db"))
}

async fn in_both(folder: &TempDir) -> [Location; 2] {
    [in_sqlite(folder), in_postgres().await]
}

/// A ledger whose writer runs.
async fn open(location: &Location) -> Arc<Ledger> {
    let (ledger, writing) = Ledger::open(location, u64::MAX).await.unwrap();
    tokio::spawn(writing);
    ledger
}

/// A payment on the channel.
fn voucher(number: u64) -> PaymentId {
    PaymentId { source: 1, memo: Hash::keccak(number.to_le_bytes()) }
}

/// Reserves 1 on the channel, whose deposit and voucher are both `deposit`.
async fn reserve(
    ledger: &Arc<Ledger>,
    payment: PaymentId,
    deposit: u128,
) -> Result<Reservation, Problem> {
    let seen = on_chain(CHANNEL, deposit);
    ledger.reserve(payment, seen, (signed(seen.id, deposit, 9), Amount(1)), 0, |_| Ok(())).await
}

async fn reserve_direct(ledger: &Arc<Ledger>, payment: PaymentId) -> Reservation {
    ledger.reserve_direct(payment, (TOOL, Amount(1)), Address::ZERO).await.unwrap()
}

fn job(number: u8, payment: Option<PaymentId>) -> JobRow {
    let (id, payer, job) = (JobId([number; 16]), Address([4; 20]), "{}".into());
    JobRow { id, payment, payer, is_running: true, counts_until: 0, keep_until: 0, job }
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
    let folder = TempDir::new().unwrap();
    for location in in_both(&folder).await {
        let ledger = open(&location).await;
        let (on_channel, direct) = (voucher(1), PaymentId { source: -1, ..voucher(1) });
        let recall = async |payment| ledger.recall(payment).await.unwrap();
        let answer = async |payment| recall(payment).await.map(|spent| spent.answer_to(REQUEST));
        let recalled = async |payment| answer(payment).await.map(|answer| answer.is_ok());
        for (mut call, payment) in [
            (reserve(&ledger, on_channel, 9).await.unwrap(), on_channel),
            (reserve_direct(&ledger, direct).await, direct),
        ] {
            call.make_room(4).unwrap();
            call.charge(payment, REQUEST, "\"é\"".into()).await.unwrap();
        }
        let (today, later) = (unix_now(), unix_now() + ANSWER_LIFE_SECS + 1);

        assert!(!ledger.forget(today).await.unwrap());
        assert_eq!(recalled(on_channel).await, Some(true));
        assert_eq!(reserve(&ledger, on_channel, 9).await.err().unwrap().code, Code::PaymentSpent);
        let stored = Ledger::open(&location, 0).await.unwrap().0.answer_bytes();
        assert_eq!((ledger.answer_bytes(), stored), (8, 8));

        assert!(ledger.forget(later).await.unwrap());
        assert_eq!((recalled(on_channel).await, ledger.answer_bytes()), (Some(false), 0));
        assert_eq!(answer(on_channel).await.unwrap().unwrap_err().code, Code::PaymentSpent);

        let closed = OnChain { status: ChannelStatus::Closed, ..on_chain(CHANNEL, 0) };
        ledger.observe(&[closed], 0).await.unwrap();
        assert!(ledger.forget(later).await.unwrap());
        assert_eq!(recalled(on_channel).await, None);
        assert_eq!(reserve(&ledger, on_channel, 9).await.err().unwrap().code, Code::ChannelClosed);
        assert_eq!(recalled(direct).await, Some(false));

        let History { sales, claims, .. } = ledger.for_reading().await.history().await.unwrap();
        assert_eq!((sales.len(), claims.len()), (2, 1));
    }
}

#[tokio::test]
async fn a_charge_that_the_disk_has_no_room_for_changes_nothing() {
    let folder = TempDir::new().unwrap();
    for location in in_both(&folder).await {
        let (ledger, payment) = (open(&location).await, voucher(1));
        let charge = async || {
            let call = reserve(&ledger, payment, 1).await.unwrap();
            call.charge(payment, REQUEST, "x".repeat(100_000)).await
        };
        let run = async |sqlite: &str, postgres: &str| {
            let sql = if location.is_shared() { postgres } else { sqlite };
            ledger.for_writing().await.script::<()>(sql).await.unwrap();
        };

        run("PRAGMA max_page_count = 1", "ALTER TABLE calls ADD CONSTRAINT no_room CHECK (id < 0)")
            .await;
        assert!(charge().await.is_err() && !ledger.is_writable());
        assert!(ledger.recall(payment).await.unwrap().is_none());
        assert_eq!((ledger.unclaimed(), ledger.answer_bytes()), (Amount::ZERO, 0));

        run("PRAGMA max_page_count = 1000", "ALTER TABLE calls DROP CONSTRAINT no_room").await;
        ledger.check_disk().await;
        assert!(ledger.is_writable() && charge().await.is_ok());
        assert_eq!(ledger.unclaimed(), Amount(1));
    }
}

#[tokio::test]
async fn a_spent_payment_is_known_before_and_after_a_restarted_ledger_has_read_its_memos() {
    let folder = TempDir::new().unwrap();
    for location in in_both(&folder).await {
        let payment = |sequence: u64| PaymentId { source: -(sequence as i64), ..voucher(sequence) };
        let ledger = open(&location).await;
        let charge = async |sequence| {
            let call = reserve_direct(&ledger, payment(sequence)).await;
            call.charge(payment(sequence), REQUEST, "1".into()).await
        };
        futures::future::try_join_all((1..=2_100).map(charge)).await.unwrap();

        let (restarted, _) = Ledger::open(&location, u64::MAX).await.unwrap();
        assert!(restarted.recall(payment(2_100)).await.unwrap().is_some());
        restarted.read_spent_memos().await;
        assert!((1..=2_100).all(|sequence| restarted.spent.may_have(&payment(sequence).memo.0)));
        assert!(!restarted.spent.may_have(&payment(2_101).memo.0));
    }
}

#[tokio::test]
async fn a_shortfall_stays_owed_through_a_restart_and_counts_as_collected_when_it_is_paid() {
    let folder = TempDir::new().unwrap();
    for location in in_both(&folder).await {
        let (ledger, seen) = (open(&location).await, on_chain(CHEQUEBOOK, 9));
        let payment = PaymentId { source: CHEQUEBOOK.source().unwrap(), ..voucher(1) };
        let offer = (signed(seen.id, 9, 9), Amount(5));
        let call = ledger.reserve(payment, seen, offer, 0, |_| Ok(())).await.unwrap();
        call.charge(payment, REQUEST, "1".into()).await.unwrap();
        let paid = |amount| OnChain {
            has_bounced: true,
            paid: Usage { amount: Amount(amount), calls: 1 },
            shortfall: Amount(5 - amount),
            ..seen
        };
        ledger.observe(&[paid(2)], 0).await.unwrap();
        ledger.write_off(&[seen.id], 0).await.unwrap();

        let ledger = open(&location).await;
        let debt = *ledger.debts().get(seen.id).unwrap();
        assert_eq!((debt.shortfall, ledger.unclaimed()), (Amount(3), Amount(3)));
        assert!(debt.claim().is_none());
        ledger.observe(&[OnChain { status: ChannelStatus::Closed, ..paid(5) }], 0).await.unwrap();
        let week = [Flow::Collected, Flow::Lost].map(|flow| ledger.debts().week.sum(flow, 1, 0));
        assert_eq!((week, ledger.unclaimed()), ([5, 0], Amount::ZERO));
        assert_eq!(ledger.stored_totals().await.unwrap(), [(ChequebookId(1), TOOL)]);
        ledger.note_deleted_totals(&[(ChequebookId(1), TOOL)]).await.unwrap();
        assert_eq!(ledger.stored_totals().await.unwrap(), []);
    }
}

#[tokio::test]
async fn jobs_are_capped_cancelled_adopted_and_forgotten() {
    let folder = TempDir::new().unwrap();
    for location in in_both(&folder).await {
        let (ledger, writing) = Ledger::open(&location, u64::MAX).await.unwrap();
        let writing = tokio::spawn(writing);
        let add = async |row: JobRow, now| ledger.add_job(&row, 2, now).await.unwrap();
        let (first, payment) = (job(1, Some(voucher(1))), Some(voucher(1)));
        let _held = reserve(&ledger, voucher(1), 9).await.unwrap();
        assert_eq!(add(first.clone(), 0).await, JobAdded::Added);
        assert_eq!(reserve(&ledger, voucher(1), 9).await.err().unwrap().code, Code::PaymentInUse);
        assert_eq!(add(job(2, payment), 0).await, JobAdded::PaymentInUse);
        assert_eq!(add(job(3, None), 0).await, JobAdded::Added);

        ledger.ask_to_cancel(first.id).await.unwrap();
        assert_eq!(ledger.jobs_to_cancel().await.unwrap(), [first.id]);
        let cancelled =
            JobRow { is_running: false, counts_until: 10, keep_until: 20, ..first.clone() };
        assert!(
            ledger.save_job(&cancelled).await.unwrap() && !ledger.save_job(&first).await.unwrap()
        );
        assert_eq!(add(job(2, payment), 9).await, JobAdded::OverCap);
        assert_eq!(add(job(2, payment), 10).await, JobAdded::Added);
        assert_eq!(ledger.job_of(voucher(1)).await.unwrap().unwrap().id, JobId([2; 16]));
        for (now, is_kept) in [(20, true), (21, false)] {
            ledger.forget(now).await.unwrap();
            assert_eq!(ledger.job(first.id).await.unwrap().is_some(), is_kept);
        }

        assert!(ledger.adopt_jobs().await.unwrap().is_empty());
        writing.abort();
        writing.await.unwrap_err();
        ledger.leave().await.unwrap();
        let next = open(&location).await;
        assert_eq!(next.adopt_jobs().await.unwrap().len(), 2);
        assert!(reserve(&next, voucher(1), 9).await.is_ok());
        assert!(
            next.save_job(&job(3, None)).await.unwrap()
                && !ledger.save_job(&job(3, None)).await.unwrap()
        );
    }
}

#[tokio::test]
async fn a_job_that_its_process_does_not_run_is_adopted() {
    let folder = TempDir::new().unwrap();
    for location in in_both(&folder).await {
        let (ledger, stray, running) = (open(&location).await, job(1, None), job(2, None));
        for row in [&stray, &running] {
            assert_eq!(ledger.add_job(row, 2, 0).await.unwrap(), JobAdded::Added);
        }
        ledger.disown_jobs(|id| id == stray.id).await.unwrap();
        let adopted = ledger.adopt_jobs().await.unwrap();
        assert_eq!(Vec::from_iter(adopted.iter().map(|row| row.id)), [stray.id]);
    }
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

    let (ledger, _) = Ledger::open(&Location::File(path), u64::MAX).await.unwrap();
    let open = Vec::from_iter(ledger.debts().iter().map(|it| (it.deposit, it.claim().unwrap().1)));
    let charged = Usage { amount: Amount(1 << 100), calls: 2 };
    assert_eq!(open, [(CHANNEL, charged), (CHEQUEBOOK, charged)]);
    assert_eq!(ledger.stored_totals().await.unwrap(), [(ChequebookId(2), TOOL)]);
    ledger.note_deleted_totals(&[(ChequebookId(2), TOOL)]).await.unwrap();
    assert_eq!(ledger.stored_totals().await.unwrap(), []);

    let mut file = ledger.for_reading().await;
    let History { debts, claims, .. } = file.history().await.unwrap();
    assert_eq!(Vec::from_iter(debts.iter().map(Debt::has_ended)), [false, true, false, true]);
    let claims = Vec::from_iter(claims.iter().map(|it| (it.debt.0.unwrap(), it.is_closed, it.day)));
    assert_eq!(claims, [(1, false, 7), ((1 << 62) + 2, true, 8)]);
    assert_eq!(file.memos_after(0).await.unwrap(), [(1, vec![1])]);
    assert_eq!(file.answers("TRUE").await.unwrap()[0].0, Address([4; 20]));
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(4))]

    #[test]
    fn start_up_follows_open_deposits(deposits in prop::collection::vec(any::<(bool, bool)>(), 0..200)) {
        let folder = tempfile::TempDir::new().unwrap();
        let debt = |(number, &(is_channel, is_open)): (u64, &(bool, bool))| {
            let deposit = match is_channel {
                true => DepositId::Channel(ChannelId(number)),
                false => DepositId::Chequebook(ChequebookId(number)),
            };
            owing(deposit, if is_open { ChannelStatus::Open } else { ChannelStatus::Closed }, 1)
        };
        let debts = Vec::from_iter((1..).zip(&deposits).map(debt));
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            for location in in_both(&folder).await {
                let mut db = Database::open(&location).await.unwrap();
                db.save_debts(&debts, &Default::default(), Amount::ZERO).await.unwrap();
                // Those that ended long ago would fail a start that read them.
                db.run("UPDATE debts SET closed = 1, debt = '' WHERE closed > 0", values![]).await.unwrap();
                let owed = Ledger::open(&location, 0).await.unwrap().0.unclaimed();
                assert_eq!(owed.0, deposits.iter().filter(|it| it.1).count() as u128);
            }
        });
    }
}
