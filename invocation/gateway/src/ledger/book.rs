//! The ledger's operations. Each runs alone, inside a transaction that it shares with others.

use std::{
    collections::{BTreeSet, HashMap},
    mem::{replace, take},
    path::Path,
};

use sqlx::SqliteConnection;
use toolbooth_protocol::{Amount, Channel, ChannelId, Hash, SignedVoucher, ToolId};
use toolbooth_transport::{Code, Problem};

use super::{
    Account, Direct, Reservation, Spent, Ticket,
    account::closed,
    bulk,
    database::{self, from_json, integer, to_json},
};
use crate::{
    config::ANSWER_LIFE_SECS,
    error::{Error, Result},
    unix_now,
};

/// Rows that one round of forgetting changes, so that calls never wait long for it.
const FORGET_ROWS: u32 = 1000;

/// A refusal is no failure of the ledger.
type Verdict = Result<std::result::Result<Reservation, Problem>>;

pub(crate) struct Book {
    db: SqliteConnection,
    /// Whether a transaction is open.
    begun: bool,
    /// Every account that is not closed for good.
    accounts: HashMap<ChannelId, Account>,
    /// Those that are written once, before the commit.
    changed: BTreeSet<ChannelId>,
    /// Rows to charge before the commit, with their answers. Until then no operation can name one,
    /// since its call holds the payment's turn.
    charges: Vec<bulk::Row>,
}

impl Book {
    pub(super) async fn open(path: &Path) -> Result<Self> {
        let mut db = database::open(path).await?;
        // Calls that a crash cut short were never answered, so their payments are good again.
        let release = sqlx::query("DELETE FROM calls WHERE charged_at IS NULL");
        release.execute(&mut db).await.map_err(Error::ledger)?;

        let open = sqlx::query_scalar::<_, String>("SELECT account FROM channels WHERE NOT closed");
        let open = open.fetch_all(&mut db).await.map_err(Error::ledger)?;
        let keyed = |text: &String| from_json(text).map(|account: Account| (account.id, account));
        let accounts = open.iter().map(keyed).collect::<Result<_>>()?;
        Ok(Self { db, begun: false, accounts, changed: BTreeSet::new(), charges: Vec::new() })
    }

    /// The database, inside this round's transaction. A round that only charges never asks for it.
    async fn db(&mut self) -> Result<&mut SqliteConnection> {
        if !replace(&mut self.begun, true) {
            sqlx::query("BEGIN IMMEDIATE").execute(&mut self.db).await.map_err(Error::ledger)?;
        }
        Ok(&mut self.db)
    }

    pub(super) async fn commit(&mut self) -> Result {
        let (begun, changed, charges) =
            (take(&mut self.begun), take(&mut self.changed), take(&mut self.charges));
        if !begun && changed.is_empty() && charges.is_empty() {
            return Ok(());
        }
        let open =
            |account: &Account| Ok((integer(account.id.0)?, false.into(), to_json(account)?));
        let accounts = changed.iter().filter_map(|id| self.accounts.get(id)).map(open);
        bulk::commit(&mut self.db, begun, accounts.collect::<Result<_>>()?, charges).await
    }

    pub(super) async fn close(self) -> Result {
        sqlx::Connection::close(self.db).await.map_err(Error::ledger)
    }

    pub(crate) async fn enrol(&mut self, tool: ToolId, since: u64) -> Result {
        database::insert_tool(self.db().await?, tool, since).await
    }

    /// A direct payment that was presented before.
    pub(crate) async fn payment(&mut self, sequence: u64) -> Result<Option<Direct>> {
        let select = sqlx::query_scalar("SELECT payment FROM payments WHERE sequence = ?");
        let found = select.bind(integer(sequence)?).fetch_optional(self.db().await?).await;
        found.map_err(Error::ledger)?.map(|text: String| from_json(&text)).transpose()
    }

    /// Keeps a direct payment, unless it is older than this ledger's knowledge of its tool.
    pub(crate) async fn keep_payment(&mut self, sequence: u64, payment: Direct) -> Result<bool> {
        let insert = sqlx::query(
            "INSERT OR REPLACE INTO payments SELECT ?1, ?2 FROM tools WHERE id = ?3 AND since < ?1",
        );
        let insert =
            insert.bind(integer(sequence)?).bind(to_json(&payment)?).bind(payment.tool.to_string());
        Ok(insert.execute(self.db().await?).await.map_err(Error::ledger)?.rows_affected() > 0)
    }

    /// Sets a payment aside for one request, unless it is spent.
    pub(crate) async fn reserve(&mut self, ticket: Ticket, request: Hash) -> Verdict {
        let insert = sqlx::query(
            "INSERT INTO calls (source, memo, request) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(ticket.source).bind(&ticket.memo.0[..]).bind(&request.0[..]);
        let inserted = insert.execute(self.db().await?).await.map_err(Error::ledger)?;
        Ok(match inserted.rows_affected() {
            0 => Err(Problem::new(Code::PaymentSpent, "this payment is spent")),
            _ => Ok(Reservation { row: inserted.last_insert_rowid(), on_channel: None }),
        })
    }

    /// Sets `price` aside on a channel, as the finalized block `block` has it.
    pub(crate) async fn reserve_on(
        &mut self,
        (channel, block): (Channel, u32),
        voucher: SignedVoucher,
        price: Amount,
        (ticket, request): (Ticket, Hash),
    ) -> Verdict {
        let Some(account) = self.account(&channel, block).await? else {
            return Ok(Err(closed(channel.id)));
        };
        let account = match account.with_reserved(price, &voucher, channel.deposit) {
            Ok(account) => account,
            Err(problem) => return Ok(Err(problem)),
        };
        Ok(self.reserve(ticket, request).await?.map(|reservation| {
            self.put(account);
            Reservation { on_channel: Some((channel.id, price)), ..reservation }
        }))
    }

    /// Ends a reserved call: charges it if it has an `answer`, and else frees its payment.
    pub(crate) async fn settle(&mut self, call: Reservation, answer: Option<String>) -> Result {
        // An account is closed under a running call only if the chain closed its channel.
        if let Some((id, price)) = call.on_channel
            && let Some(account) = self.accounts.get_mut(&id)
        {
            let ended = account.end_call(price, answer.is_some());
            ended.ok_or_else(|| Error::Ledger(format!("channel {id} has no such call")))?;
            self.changed.insert(id);
        }
        if let Some(answer) = answer {
            self.charges.push((call.row, integer(unix_now())?, answer));
            return Ok(());
        }
        let free = sqlx::query("DELETE FROM calls WHERE id = ?").bind(call.row);
        free.execute(self.db().await?).await.map(drop).map_err(Error::ledger)
    }

    /// What a payment has bought, if anything.
    pub(crate) async fn recall(&mut self, ticket: Ticket) -> Result<Option<Spent>> {
        let select =
            sqlx::query_as("SELECT request, answer FROM calls WHERE source = ? AND memo = ?");
        let select = select.bind(ticket.source).bind(&ticket.memo.0[..]);
        let found = select.fetch_optional(self.db().await?).await.map_err(Error::ledger)?;
        Ok(found.map(|(request, answer)| Spent { request, answer }))
    }

    /// Every account that is not closed for good.
    pub(crate) fn accounts(&self) -> Vec<Account> {
        self.accounts.values().cloned().collect()
    }

    /// Brings an account up to the chain, and with `stop` takes no more vouchers on it.
    pub(crate) async fn observe(
        &mut self,
        (channel, block): (Channel, u32),
        stop: bool,
    ) -> Result<Option<Account>> {
        let Some(mut account) = self.account(&channel, block).await? else { return Ok(None) };
        account.stopped |= stop;
        if self.accounts.get(&channel.id) != Some(&account) {
            self.put(account.clone());
        }
        Ok(Some(account))
    }

    /// Files away the account of a channel that the chain has closed, having paid out `claimed`.
    pub(crate) async fn close_account(&mut self, id: ChannelId, claimed: Amount) -> Result {
        let Some(mut account) = self.accounts.remove(&id) else { return Ok(()) };
        account.claimed = account.claimed.max(claimed);
        let file = sqlx::query("INSERT OR REPLACE INTO channels VALUES (?, TRUE, ?)");
        let file = file.bind(integer(id.0)?).bind(to_json(&account)?);
        file.execute(self.db().await?).await.map(drop).map_err(Error::ledger)
    }

    /// Drops some answers that have had their time. Returns whether more may be left.
    ///
    /// A spent mark goes with its answer only if its channel is closed, and so takes no voucher.
    pub(crate) async fn forget(&mut self, now: u64) -> Result<bool> {
        let answers = sqlx::query(
            "UPDATE calls SET answer = NULL WHERE id IN \
             (SELECT id FROM calls WHERE answer IS NOT NULL AND charged_at < ? LIMIT ?)",
        );
        let answers = answers.bind(integer(now.saturating_sub(ANSWER_LIFE_SECS))?);
        let marks = sqlx::query(
            "DELETE FROM calls WHERE id IN (SELECT calls.id FROM channels CROSS JOIN calls \
             ON source = channels.id WHERE closed AND charged_at NOT NULL AND answer IS NULL LIMIT ?)",
        );
        let mut more = false;
        for statement in [answers, marks] {
            let done = statement.bind(FORGET_ROWS).execute(self.db().await?).await;
            more |= done.map_err(Error::ledger)?.rows_affected() > 0;
        }
        Ok(more)
    }

    /// A copy of the channel's account, or a new one. `None` if it is closed for good.
    async fn account(&mut self, channel: &Channel, block: u32) -> Result<Option<Account>> {
        if let Some(mut account) = self.accounts.get(&channel.id).cloned() {
            account.observe(channel, block);
            return Ok(Some(account));
        }
        let filed = sqlx::query("SELECT 1 FROM channels WHERE id = ?").bind(integer(channel.id.0)?);
        let filed = filed.fetch_optional(self.db().await?).await.map_err(Error::ledger)?;
        Ok(filed.is_none().then(|| Account::new(channel, block)))
    }

    fn put(&mut self, account: Account) {
        self.changed.insert(account.id);
        self.accounts.insert(account.id, account);
    }
}
