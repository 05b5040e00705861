//! The statements on a ledger's tables, for both databases. Commands may run them while gateways do.

use toolbooth_client::Cursor;
use toolbooth_protocol::{Address, Amount, ChannelStatus, ChequebookId, ToolId};

use super::{
    answers::Held,
    debt::{Debt, DepositId},
    debts::Debts,
    payment::{DirectPayment, PaymentId, Spent},
    week::Week,
};
use crate::{
    clock::today,
    database::{Database, from_json, integer, parsed, to_json, values},
    error::{Error, Result},
};

/// Rows in one step of a long task, so that calls never wait long for it.
pub(super) const STEP_ROWS: u32 = 1000;

/// How far the gateway has read the contract's log.
#[derive(Clone)]
pub(crate) struct Progress {
    pub(crate) cursor: Cursor,
    /// Names where the ledger is while no gateway on a copy of it can be serving, and is else empty.
    pub(crate) home: String,
}

impl Database {
    /// Counts the direct payments for `tool` after the event `since`, unless it does already.
    pub(crate) async fn enrol(&mut self, tool: ToolId, since: u64) -> Result {
        self.insert("tools", vec![values![tool, signed(since)?]], "ON CONFLICT DO NOTHING").await
    }

    /// The stored progress. A ledger that has none starts at `cursor`, with this `home`.
    pub(crate) async fn progress(&mut self, cursor: Cursor, home: &str) -> Result<Progress> {
        let upsert = "INSERT INTO progress VALUES (1, ?, ?, ?) \
                      ON CONFLICT (id) DO UPDATE SET id = 1 RETURNING block, sequence, home";
        let first = values![cursor.block, signed(cursor.sequence)?, home.to_owned()];
        let (block, sequence, home): (i64, i64, String) = self.rows(upsert, first).await?.remove(0);
        Ok(Progress {
            cursor: Cursor { block: integer(block)?, sequence: integer(sequence)? },
            home,
        })
    }

    pub(super) async fn save_progress(&mut self, Progress { cursor, home }: &Progress) -> Result {
        let update = "UPDATE progress SET block = ?, sequence = ?, home = ?";
        let row = values![cursor.block, signed(cursor.sequence)?, home.clone()];
        self.run(update, row).await.map(drop)
    }

    /// The debts that have not ended, and those that did on the day `ended_since` or later.
    pub(crate) async fn debts(&mut self, ended_since: u32) -> Result<Vec<Debt>> {
        let select = "SELECT debt, closed FROM debts WHERE closed = 0 OR closed >= ?";
        let read = |(debt, closed): (String, i64)| {
            let mut debt: Debt = from_json(&debt)?;
            debt.status = if closed > 0 { ChannelStatus::Closed } else { ChannelStatus::Open };
            Ok(debt)
        };
        let rows = self.rows(select, values![ended_since]).await?;
        let mut debts = rows.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        debts.sort_by_key(Debt::id);
        Ok(debts)
    }

    /// What a gateway keeps in memory, with no call under way.
    pub(super) async fn open_debts(&mut self) -> Result<Debts> {
        let week = self.row::<(String,)>("SELECT hours FROM week", values![]).await?;
        let week = week.map_or(Ok(Week::default()), |(hours,)| from_json(&hours))?;
        Ok(Debts::new(self.debts(today() - 1).await?, self.smallest_claim().await?, week))
    }

    /// Saves `debts` with what the chain has paid of each, and the sums. The caller has a transaction.
    pub(super) async fn save_debts(
        &mut self,
        debts: &[Debt],
        week: &Week,
        smallest_claim: Amount,
    ) -> Result {
        let row = |debt: &Debt| {
            let closed = if debt.has_ended() { today() } else { 0 };
            let stored = debt.has_ended() && !debt.deposit.is_channel() && !debt.claimed.is_zero();
            Ok(values![debt.deposit.source(), debt.tool, closed, stored, to_json(debt)?])
        };
        let replace = "ON CONFLICT (source, tool) DO UPDATE \
                       SET closed = excluded.closed, stored = excluded.stored, debt = excluded.debt";
        self.insert("debts", debts.iter().map(row).collect::<Result<_>>()?, replace).await?;
        self.note_claims(debts).await?;
        self.save_week(week).await?;
        let replace = "ON CONFLICT (id) DO UPDATE SET amount = excluded.amount";
        self.insert("smallest_claim", vec![values![1u32, smallest_claim]], replace).await
    }

    pub(super) async fn save_week(&mut self, week: &Week) -> Result {
        let replace = "ON CONFLICT (id) DO UPDATE SET hours = excluded.hours";
        self.insert("week", vec![values![1u32, to_json(week)?]], replace).await
    }

    /// Notes what the chain has paid of each debt, unless that is known.
    pub(crate) async fn note_claims(&mut self, debts: &[Debt]) -> Result {
        let row =
            |it: &Debt| values![it.deposit.source(), it.tool, it.claimed, it.has_ended(), today()];
        self.insert("debt_claims", debts.iter().map(row).collect(), "ON CONFLICT DO NOTHING").await
    }

    pub(super) async fn stored_totals(&mut self) -> Result<Vec<(ChequebookId, ToolId)>> {
        // Each database uses its index only for the condition that the index was made with.
        let stored = if self.is_shared() { "stored <> 0" } else { "stored" };
        let read = |(source, tool): (i64, String)| match DepositId::of_source(source) {
            Some(DepositId::Chequebook(id)) => Ok((id, parsed(&tool)?)),
            _ => Err(Error::ledger("only a chequebook has totals")),
        };
        let select = format!("SELECT source, tool FROM debts WHERE {stored}");
        self.rows(&select, values![]).await?.into_iter().map(read).collect()
    }

    pub(super) async fn note_deleted_totals(
        &mut self,
        totals: &[(ChequebookId, ToolId)],
    ) -> Result {
        let keys = vec!["(?, ?)"; totals.len()].join(", ");
        let update = format!("UPDATE debts SET stored = 0 WHERE (source, tool) IN (VALUES {keys})");
        let key = |(id, tool): &(_, ToolId)| values![DepositId::Chequebook(*id).source(), *tool];
        let keys = totals.iter().flat_map(key).collect();
        self.run(&update, keys).await.map(drop)
    }

    pub(crate) async fn smallest_claim(&mut self) -> Result<Amount> {
        let found = self.row::<(String,)>("SELECT amount FROM smallest_claim", values![]).await?;
        found.map_or(Ok(Amount::ZERO), |(amount,)| parsed(&amount))
    }

    pub(super) async fn is_enrolled(&mut self, tool: ToolId) -> Result<bool> {
        self.run("SELECT 1 FROM tools WHERE id = ?", values![tool]).await
    }

    pub(super) async fn payment(&mut self, sequence: u64) -> Result<Option<DirectPayment>> {
        let select = "SELECT payment FROM payments WHERE sequence = ?";
        let found = self.row::<(String,)>(select, values![signed(sequence)?]).await?;
        found.map(|(payment,)| from_json(&payment)).transpose()
    }

    pub(super) async fn keep_payment(
        &mut self,
        sequence: u64,
        payment: &DirectPayment,
    ) -> Result<bool> {
        let insert = "INSERT INTO payments SELECT ?, ? FROM tools WHERE id = ? AND since < ? \
                      ON CONFLICT (sequence) DO UPDATE SET payment = excluded.payment RETURNING 1";
        let sequence = signed(sequence)?;
        self.run(insert, values![sequence, to_json(payment)?, payment.tool, sequence]).await
    }

    pub(super) async fn spent(&mut self, payment: PaymentId) -> Result<Option<Spent>> {
        let select = "SELECT request, answer FROM calls WHERE source = ? AND memo = ?";
        let found = self.row(select, values![payment.source, payment.memo.0.to_vec()]).await?;
        Ok(found.map(|(request, answer)| Spent { request, answer }))
    }

    /// Some of the calls after the row `id`, each as its id and its memo.
    pub(super) async fn memos_after(&mut self, id: i64) -> Result<Vec<(i64, Vec<u8>)>> {
        let select = "SELECT id, memo FROM calls WHERE id > ? ORDER BY id LIMIT ?";
        self.rows(select, values![id, STEP_ROWS]).await
    }

    /// The stored answers among the calls that meet `condition`, by payer.
    pub(super) async fn answers(&mut self, condition: &str) -> Result<Vec<(Address, Held)>> {
        let select = format!(
            "SELECT coalesce((SELECT payment FROM payments WHERE sequence = -held.paid_by), \
               (SELECT debt FROM debts WHERE source = held.paid_by LIMIT 1))::json ->> 'payer', \
               bytes, answers \
             FROM (SELECT +source AS paid_by, CAST(sum(octet_length(answer)) AS BIGINT) AS bytes, \
               count(*) AS answers FROM calls WHERE answer IS NOT NULL AND {condition} \
               GROUP BY 1) AS held"
        );
        let read = |(payer, bytes, count): (Option<String>, i64, i64)| {
            let payer = payer.and_then(|it| it.parse().ok()).unwrap_or(Address::ZERO);
            Ok((payer, Held { bytes: integer(bytes)?, count: integer(count)? }))
        };
        self.rows(&select, values![]).await?.into_iter().map(read).collect()
    }

    /// Drops some of the answers that were charged `before`, and returns whose they were.
    pub(super) async fn forget_answers(&mut self, before: u64) -> Result<Vec<(Address, Held)>> {
        let oldest = format!(
            "id IN (SELECT id FROM calls WHERE answer IS NOT NULL AND charged_at < {before} \
             ORDER BY charged_at, id LIMIT {STEP_ROWS})"
        );
        let dropped = self.answers(&oldest).await?;
        self.run(&format!("UPDATE calls SET answer = NULL WHERE {oldest}"), values![]).await?;
        Ok(dropped)
    }

    /// Drops some of the spent vouchers and cheques that have no answer left, and whose channels or
    /// chequebooks are closed and so take none. Returns whether there were any.
    pub(super) async fn forget_vouchers(&mut self) -> Result<bool> {
        let delete = "DELETE FROM calls WHERE id IN (SELECT calls.id FROM \
            (SELECT source FROM debts GROUP BY source HAVING min(closed) > 0) AS ended \
            CROSS JOIN calls WHERE calls.source = ended.source AND answer IS NULL LIMIT ?) \
            RETURNING 1";
        self.run(delete, values![STEP_ROWS]).await
    }
}

fn signed(number: u64) -> Result<i64> {
    integer(number)
}
