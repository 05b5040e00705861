//! Reserving, releasing and charging on a shared ledger. All that waits goes in one transaction, so
//! the busier a process is, the less each call costs.

use std::time::Duration;

use sqlx::{Arguments, Row, error::BoxDynError, postgres::PgArguments};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{
    debt::{Debt, DebtId},
    hold::{Charge, GROUP, Hold, Refusal, Request, sales},
    live::{Ledger, TICK},
    replica::Change,
};
use crate::{
    clock::{day_of, unix_now},
    database::Database,
    error::{Error, Result},
};

/// Bytes of answers after which a turn takes no more.
const GROUP_BYTES: usize = 16 << 20;
/// How long an answer waits for a database that is away.
const CHARGE_WAIT: Duration = Duration::from_secs(20);

const WRITE: &str = "WITH \
    ended AS (DELETE FROM reservations WHERE token = ANY ($1) RETURNING 1), \
    reserved AS (INSERT INTO reservations SELECT token, $2, hold \
        FROM unnest($3, $4) AS new (token, hold)), \
    owed AS (INSERT INTO debts SELECT source, tool, 0, 0, debt \
        FROM unnest($5, $6, $7) AS new (source, tool, debt) \
        ON CONFLICT (source, tool) DO UPDATE SET debt = excluded.debt), \
    sold AS (INSERT INTO sales SELECT $8, * FROM unnest($9, $10, $11, $12) \
        ON CONFLICT (day, tool, price, direct) DO UPDATE SET calls = sales.calls + excluded.calls), \
    spent AS (INSERT INTO calls (charged_at, source, memo, request, answer) \
        SELECT $13, * FROM unnest($14, $15, $16, $17)), \
    changed AS (INSERT INTO changes VALUES ($18, $19)) \
    SELECT count(*) FROM ended";

type Outcome = Result<(), Refusal>;

/// What a turn has done to the memory, and has yet to write.
#[derive(Default)]
struct Turn<'a> {
    change: Change,
    /// The tokens of the reservations to delete.
    tokens: Vec<i64>,
    debts: Vec<DebtId>,
    charges: Vec<&'a Charge>,
    has_collected: bool,
}

impl Ledger {
    pub(super) async fn keep_taking_turns(&self, mut queue: mpsc::UnboundedReceiver<Request>) {
        let mut waiting = Vec::new();
        loop {
            if waiting.is_empty() {
                let _ = timeout(TICK, queue.recv_many(&mut waiting, GROUP)).await;
            }
            // The calls that the last turn woke join in.
            tokio::task::yield_now().await;
            waiting.extend(std::iter::from_fn(|| queue.try_recv().ok()));
            let count = group_size(&waiting);
            let mut outcomes = self.turn(&waiting[..count]).await;
            // A session that has ended is no reason to refuse anything, if another can start.
            if outcomes.is_err() && self.is_writable() {
                outcomes = self.turn(&waiting[..count]).await;
            }
            match outcomes {
                Ok(outcomes) => {
                    self.note_success();
                    waiting.drain(..count).zip(outcomes).for_each(|it| self.answer(it.0, it.1));
                }
                Err(error) => {
                    let may_pass = error.is_transient();
                    self.note_failure(Err(error));
                    waiting =
                        waiting.into_iter().filter_map(|it| self.keep(it, may_pass)).collect();
                    sleep(TICK).await;
                }
            }
        }
    }

    fn answer(&self, request: Request, outcome: Outcome) {
        match request {
            Request::Reserve(_, _, done) => _ = done.send(outcome),
            Request::CatchUp(done) => _ = done.send(()),
            Request::Release(_) => {}
            Request::Charge(charge) => {
                if outcome.is_err() {
                    tracing::warn!("an answer is thrown away, since its reservation is gone");
                }
                self.settle(charge, outcome.is_ok());
            }
        }
    }

    /// What is left of a request after a turn has failed. Dropping one tells its caller.
    fn keep(&self, request: Request, may_pass: bool) -> Option<Request> {
        match request {
            Request::Charge(charge) if !may_pass || charge.since.elapsed() > CHARGE_WAIT => {
                let hold = charge.hold;
                self.settle(charge, false);
                Some(Request::Release(hold))
            }
            Request::Charge(_) | Request::Release(_) => Some(request),
            Request::Reserve(..) | Request::CatchUp(_) => None,
        }
    }

    /// Serves `requests` in one transaction. After a failure it is safe to serve them again.
    pub(super) async fn turn(&self, requests: &[Request]) -> Result<Vec<Outcome>> {
        let mut db = self.writer.lock().await;
        let outcomes = self.try_turn(&mut db, requests).await;
        if outcomes.is_err() {
            self.end_session(&mut db);
        }
        outcomes
    }

    async fn try_turn(&self, db: &mut Database, requests: &[Request]) -> Result<Vec<Outcome>> {
        let payments = Vec::from_iter(requests.iter().filter_map(|request| match request {
            Request::Reserve(hold, ..) => Some(hold.payment),
            _ => None,
        }));
        // A reservation that a crash undoes is as one whose lease has lapsed.
        let is_durable = requests.iter().any(|request| matches!(request, Request::Charge(_)));
        let (spent, mut turn) =
            (self.begin_turn(db, &payments, is_durable).await?, Turn::default());
        for lapsed in self.renew(db).await? {
            self.release(&mut turn, &lapsed);
        }
        let mut outcomes = Vec::new();
        for request in requests {
            outcomes.push(match request {
                Request::Reserve(hold, ..) if self.is_held(hold) => Ok(()),
                Request::Reserve(hold, ..) if spent.contains(&hold.payment) => Err(Refusal::Taken),
                Request::Reserve(hold, admit, _) => {
                    let claimed = || hold.debt().and_then(|id| Some(self.debts().get(id)?.claimed));
                    let (before, placed) = (claimed(), self.place(*hold, admit));
                    // Even a refusal takes in what the chain has paid.
                    let has_collected = before.is_some() && before != claimed();
                    turn.has_collected |= has_collected;
                    turn.debts.extend(hold.debt().filter(|_| placed.is_ok() || has_collected));
                    turn.change.reserved.extend(placed.is_ok().then_some(*hold));
                    placed
                }
                Request::Charge(charge) if self.is_held(&charge.hold) => {
                    turn.charges.push(charge);
                    turn.tokens.push(charge.hold.token);
                    turn.change.ended.push((charge.hold.payment, Some(charge.room.bytes)));
                    self.spent.add(&charge.hold.payment.memo.0);
                    Ok(())
                }
                Request::Charge(_) => Err(Refusal::Taken),
                Request::Release(hold) => {
                    self.release(&mut turn, hold);
                    Ok(())
                }
                Request::CatchUp(_) => Ok(()),
            });
        }
        if !turn.tokens.is_empty() || !turn.debts.is_empty() || !turn.change.reserved.is_empty() {
            self.write(db, &mut turn).await?;
        }
        db.commit().await?;
        turn.charges.iter().for_each(|it| _ = self.end_call(&it.hold, Some(it.amount)));
        Ok(outcomes)
    }

    fn release(&self, turn: &mut Turn<'_>, hold: &Hold) {
        if !self.end_call(hold, None) {
            return;
        }
        match turn.change.reserved.iter().position(|it| it.token == hold.token) {
            Some(place) => _ = turn.change.reserved.swap_remove(place),
            None => {
                turn.tokens.push(hold.token);
                turn.change.ended.push((hold.payment, None));
            }
        }
    }

    async fn write(&self, db: &mut Database, turn: &mut Turn<'_>) -> Result {
        let debts = self.with_charges(&turn.charges, &turn.debts);
        turn.change.debts = debts.iter().map(|debt| (*debt, false)).collect();
        if turn.has_collected {
            let week = self.debts().week.clone();
            db.save_week(&week).await?;
            turn.change.week = Some(week);
        }
        let values = values(turn, &debts, self.process, self.next_version());
        let rows = db.on_postgres(WRITE.into(), values.map_err(Error::ledger)?, true).await?;
        let deleted: Option<i64> = rows.first().and_then(|row| row.try_get(0).ok());
        match deleted == Some(turn.tokens.len() as i64) {
            true => Ok(()),
            false => Err(Error::ledger("a reservation's row is gone")),
        }
    }
}

/// How many of the first `requests` go in one turn.
fn group_size(requests: &[Request]) -> usize {
    let mut bytes = 0;
    let fits = |request: &&Request| {
        let had_room = bytes < GROUP_BYTES;
        bytes += if let Request::Charge(charge) = request { charge.answer.len() } else { 0 };
        had_room
    };
    requests.iter().take(GROUP).take_while(fits).count()
}

/// Those of [`WRITE`].
fn values(
    Turn { change, tokens, charges, .. }: &Turn<'_>,
    debts: &[Debt],
    holder: i64,
    version: i64,
) -> Result<PgArguments, BoxDynError> {
    fn as_json(all: &[impl serde::Serialize]) -> serde_json::Result<Vec<String>> {
        all.iter().map(serde_json::to_string).collect()
    }

    let (mut values, now, sales) = (PgArguments::default(), unix_now(), sales(charges));
    values.add(tokens)?;
    values.add(holder)?;
    values.add(Vec::from_iter(change.reserved.iter().map(|hold| hold.token)))?;
    values.add(as_json(&change.reserved)?)?;
    values.add(Vec::from_iter(debts.iter().map(|debt| debt.deposit.source())))?;
    values.add(Vec::from_iter(debts.iter().map(|debt| debt.tool.to_string())))?;
    values.add(as_json(debts)?)?;
    values.add(i64::from(day_of(now)))?;
    values.add(Vec::from_iter(sales.keys().map(|(tool, ..)| tool.to_string())))?;
    values.add(Vec::from_iter(sales.keys().map(|(_, price, _)| price.to_string())))?;
    values.add(Vec::from_iter(sales.keys().map(|(.., is_direct)| i64::from(*is_direct))))?;
    values.add(Vec::from_iter(sales.values().map(|calls| i64::from(*calls))))?;
    values.add(i64::try_from(now)?)?;
    values.add(Vec::from_iter(charges.iter().map(|it| it.hold.payment.source)))?;
    values.add(Vec::from_iter(charges.iter().map(|it| &it.hold.payment.memo.0[..])))?;
    values.add(Vec::from_iter(charges.iter().map(|it| &it.request.0[..])))?;
    values.add(Vec::from_iter(charges.iter().map(|it| it.answer.as_str())))?;
    values.add(version)?;
    values.add(serde_json::to_string(change)?)?;
    Ok(values)
}
