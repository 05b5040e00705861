//! The claims that may be under way from a shared ledger, so that no other process or command pays
//! for one again.

use std::time::Duration;

use toolbooth_protocol::Amount;

use super::{
    debt::{Debt, DebtId, DepositId},
    live::Ledger,
};
use crate::{
    database::{Database, parsed, values},
    error::{Error, Result},
};

/// How long a claim that is not final is believed in.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// The term of a claim that a command sends.
pub(crate) const COMMAND: i64 = 0;

/// A debt, the total that is claimed of it, and whether that is its last claim.
type Sent = (DebtId, (Amount, bool));

impl Database {
    /// What others than the claimer of `term` have sent lately.
    async fn sends(&mut self, term: i64) -> Result<Vec<Sent>> {
        let select = format!(
            "SELECT source, tool, total, closes FROM sends WHERE (term <> ? OR term = {COMMAND}) \
             AND sent_at > clock_timestamp() - interval '{}s'",
            PATIENCE.as_secs()
        );
        let read = |(source, tool, total, closes): (i64, String, String, i64)| {
            let deposit = DepositId::of_source(source).ok_or(Error::ledger("no deposit"))?;
            Ok(((deposit, parsed(&tool)?), (parsed(&total)?, closes != 0)))
        };
        self.rows(&select, values![term]).await?.into_iter().map(read).collect()
    }

    /// Records that `debts` are about to be claimed. Returns false, and they must not be, if `term`
    /// is over or another has just sent the same claim for one of them.
    pub(crate) async fn record_send(&mut self, term: i64, debts: &[Debt]) -> Result<bool> {
        if !self.is_shared() {
            return Ok(true);
        }
        self.begin_writing("sends").await?;
        let (current, sent) = ("SELECT 1 FROM claimer WHERE term = ?", self.sends(term).await?);
        let is_sent = |debt: &Debt| {
            sent.iter()
                .any(|(id, it)| *id == debt.id() && *it >= (debt.charged.amount, debt.stopped))
        };
        let may_send = !debts.iter().any(is_sent)
            && (term == COMMAND || self.run(current, values![term]).await?);
        if may_send {
            let old = "DELETE FROM sends WHERE sent_at < clock_timestamp() - interval '1h'";
            self.run(old, values![]).await?;
            let row = |it: &Debt| {
                values![it.deposit.source(), it.tool, it.charged.amount, it.stopped, term]
            };
            let newer = "ON CONFLICT (source, tool, term) DO UPDATE SET (total, closes, sent_at) = \
                         (excluded.total, excluded.closes, excluded.sent_at)";
            self.insert("sends", debts.iter().map(row).collect(), newer).await?;
        }
        self.commit().await.map(|()| may_send)
    }

    /// Forgets a claim that has become final, or has failed.
    pub(crate) async fn forget_send(&mut self, term: i64, debts: &[Debt]) -> Result {
        let delete = "DELETE FROM sends WHERE source = ? AND tool = ? AND total = ? AND term = ?";
        for debt in if self.is_shared() { debts } else { &[] } {
            let key = values![debt.deposit.source(), debt.tool, debt.charged.amount, term];
            self.run(delete, key).await?;
        }
        Ok(())
    }
}

impl Ledger {
    pub(crate) async fn sent_by_others(&self, term: i64) -> Result<Vec<Sent>> {
        if self.is_shared() { self.for_reading().await.sends(term).await } else { Ok(Vec::new()) }
    }

    /// See [`Database::record_send`]. With no debts, it only says whether the term goes on.
    pub(crate) async fn record_send(&self, term: i64, debts: &[Debt]) -> Result<bool> {
        self.for_writing().await.record_send(term, debts).await
    }

    pub(crate) async fn forget_send(&self, term: i64, debts: &[Debt]) -> Result {
        self.for_writing().await.forget_send(term, debts).await
    }
}
