//! Several processes on one ledger.

use futures::future::join_all;

use super::*;

async fn run(location: &Location, sql: &str) {
    Database::new(location.clone()).script::<()>(sql).await.unwrap();
}

/// Waits until `ledger` has all that has been written.
async fn catch_up(ledger: &Ledger) {
    ledger.recall_now(voucher(u64::MAX)).await.unwrap();
}

#[tokio::test]
async fn processes_that_race_charge_each_payment_once_and_stay_within_the_voucher() {
    let location = in_postgres().await;
    let all = [open(&location).await, open(&location).await, open(&location).await];
    // Each payment is tried at each process, and a third of the calls fail.
    let call = async |number: u64| {
        let (ledger, payment) = (&all[number as usize % 3], voucher(number / 3));
        let call = reserve(ledger, payment, 150).await.ok()?;
        let fails = Hash::keccak(number.to_be_bytes()).0[0] < 85;
        if fails {
            None
        } else {
            call.charge(payment, REQUEST, "1".into()).await.ok().map(|()| number / 3)
        }
    };
    let mut charged = Vec::new();
    for round in 0..6 {
        charged.extend(
            join_all((round * 120..(round + 1) * 120).map(call)).await.into_iter().flatten(),
        );
    }
    let count = charged.len();
    charged.dedup();
    assert_eq!((count, charged.len()), (150, 150));

    join_all(all.iter().map(|ledger| catch_up(ledger))).await;
    for ledger in all.iter().chain([&open(&location).await]) {
        catch_up(ledger).await;
        assert_eq!((ledger.unclaimed(), ledger.is_in_use(TOOL)), (Amount(150), false));
    }
}

#[tokio::test]
async fn an_answer_is_thrown_away_once_its_lease_has_lapsed() {
    let location = in_postgres().await;
    let (paused, other, payment) = (open(&location).await, open(&location).await, voucher(1));
    let late = reserve(&paused, payment, 1).await.unwrap();
    assert!(reserve(&other, voucher(2), 1).await.is_err());

    run(&location, &format!("DELETE FROM processes WHERE id = {}", paused.process)).await;
    let call = reserve(&other, payment, 1).await.unwrap();
    assert!(late.charge(payment, REQUEST, "1".into()).await.is_err());
    call.charge(payment, REQUEST, "2".into()).await.unwrap();
    let spent = paused.recall_now(payment).await.unwrap().unwrap();
    assert_eq!((spent.answer_to(REQUEST).unwrap(), paused.unclaimed()), ("2".into(), Amount(1)));
}

#[tokio::test]
async fn a_reservation_outlasts_its_session_and_a_process_that_stalls_in_its_turn() {
    let location = in_postgres().await;
    let (ledger, payment) = (open(&location).await, voucher(1));
    let call = reserve(&ledger, payment, 1).await.unwrap();
    ledger.end_session(&mut *ledger.writer.lock().await);

    // This session has no timeout that would end it within the test.
    let mut stalled = Database::new(location);
    stalled.begin::<()>("BEGIN; SELECT * FROM take_turn(0, '{}', '{}')").await.unwrap();
    call.charge(payment, REQUEST, "1".into()).await.unwrap();
    assert_eq!(ledger.unclaimed(), Amount(1));
    assert!(stalled.commit().await.is_err());
}

#[tokio::test]
async fn a_release_that_a_crash_has_undone_is_made_again() {
    let location = in_postgres().await;
    let ledger = open(&location).await;
    let call = reserve(&ledger, voucher(1), 1).await.unwrap();
    run(&location, "CREATE TABLE before AS TABLE reservations").await;
    drop(call);
    catch_up(&ledger).await;

    run(&location, "INSERT INTO reservations TABLE before").await;
    ledger.end_session(&mut *ledger.writer.lock().await);
    catch_up(&ledger).await;
    assert!(reserve(&ledger, voucher(2), 1).await.is_ok());
}

#[tokio::test]
async fn one_process_claims_and_the_next_knows_what_it_has_sent() {
    let location = in_postgres().await;
    let (first, second) = (open(&location).await, open(&location).await);
    let debts = [owing(CHANNEL, ChannelStatus::Open, 5)];
    assert_eq!((first.term(), second.term()), (Some(1), None));
    assert!(first.record_send(1, &debts).await.unwrap());

    first.set_can_claim(false);
    first.renew_now().await.unwrap();
    second.renew_now().await.unwrap();
    assert_eq!((first.term(), second.term()), (None, Some(2)));
    assert!(!first.record_send(1, &[]).await.unwrap());
    assert_eq!(second.sent_by_others(2).await.unwrap(), [(debts[0].id(), (Amount(5), false))]);
    for term in [2, COMMAND] {
        assert!(!second.record_send(term, &debts).await.unwrap());
    }
    first.forget_send(1, &debts).await.unwrap();
    assert!(second.record_send(2, &debts).await.unwrap());

    for calls in [2, 3] {
        first.leave_free_calls(TOOL, calls).await.unwrap();
    }
    for left in [5, 0] {
        assert_eq!(second.take_free_calls(TOOL).await.unwrap(), left);
    }
}

#[tokio::test]
async fn every_table_of_the_file_is_in_postgres_with_the_same_columns() {
    let folder = TempDir::new().unwrap();
    let [file, shared] = in_both(&folder).await;
    let columns = async |location, select| {
        let rows =
            Database::open(&location).await.unwrap().script::<(String, String)>(select).await;
        rows.unwrap()
    };
    let in_file = "SELECT tables.name, columns.name FROM sqlite_schema AS tables, \
                   pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'";
    let in_schema = "SELECT table_name::text, column_name::text FROM information_schema.columns \
                     WHERE table_schema = current_schema()";
    let (in_file, in_schema) = (columns(file, in_file).await, columns(shared, in_schema).await);
    assert!(in_file.len() > 40 && in_file.iter().all(|it| in_schema.contains(it)), "{in_file:?}");
}
