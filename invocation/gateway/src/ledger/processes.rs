//! The processes on a shared ledger: their leases, and which of them claims.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use tokio::sync::watch;
use toolbooth_protocol::ToolId;

use super::{hold::Hold, live::Ledger};
use crate::{
    database::{BEGIN_BRIEF, Database, from_json, integer, values},
    error::Result,
};

/// By the database's clock, for how long a silent process keeps its reservations and jobs.
pub(super) const LEASE_SECS: u64 = 10;
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// How long a change is kept for a process that has not read it.
const KEEP_CHANGES: Duration = Duration::from_secs(LEASE_SECS);
/// The key of the lock that the claimer's session holds.
const CLAIMER: &str = "'claimer'::regclass::oid::bigint";

/// A process whose lease is running.
pub(crate) struct Process {
    /// Where it listens on its own machine. `None` until it has said.
    pub(crate) address: Option<SocketAddr>,
    /// The body of its `/health`, a moment ago.
    pub(crate) health: String,
    pub(crate) is_claimer: bool,
}

impl Ledger {
    /// While this process is the claimer, a number that no other claimer has had.
    pub(crate) fn term(&self) -> Option<i64> {
        if self.is_shared() { self.sharing.lock().term } else { Some(1) }
    }

    /// A process that cannot claim leaves that to another.
    pub(crate) fn set_can_claim(&self, can_claim: bool) {
        self.sharing.lock().cannot_claim = !can_claim;
    }

    /// Sets what commands are told of this process.
    pub(crate) fn announce(&self, address: SocketAddr, health: String) {
        let mut sharing = self.sharing.lock();
        (sharing.address, sharing.health) = (address.to_string(), health);
    }

    /// Writes that now, and not at the next renewal.
    pub(crate) async fn renew_now(&self) -> Result {
        self.sharing.lock().renewed = None;
        self.turn(&[]).await.map(drop)
    }

    /// The claimer tells the other processes how claiming goes, and they read that.
    pub(crate) fn tell_claims(&self, claims: String) {
        self.sharing.lock().claims = claims;
    }

    pub(crate) fn told_claims(&self) -> String {
        self.sharing.lock().claims.clone()
    }

    /// The version of the shared settings, as of the last turn.
    pub(crate) fn settings_version(&self) -> &watch::Sender<i64> {
        &self.settings_version
    }

    /// Leaves claiming to the others, while its last calls end.
    pub(crate) fn begin_stopping(&self) {
        self.sharing.lock().is_stopping = true;
    }

    /// Ends the lease now, once no more turns are taken.
    pub(crate) async fn leave(&self) -> Result {
        if self.is_shared() {
            self.end_session(&mut *self.writer.lock().await);
            let delete = "DELETE FROM processes WHERE id = ?";
            self.for_writing().await.run(delete, values![self.process]).await?;
        }
        Ok(())
    }

    /// Leaves `calls` free calls of `tool` for the claimer's next heartbeat.
    pub(crate) async fn leave_free_calls(&self, tool: ToolId, calls: u32) -> Result {
        let add = "ON CONFLICT (tool) DO UPDATE SET calls = free_calls.calls + excluded.calls";
        self.for_writing().await.insert("free_calls", vec![values![tool, calls]], add).await
    }

    /// Takes those that the other processes have left.
    pub(crate) async fn take_free_calls(&self, tool: ToolId) -> Result<u32> {
        if !self.is_shared() {
            return Ok(0);
        }
        let take = "DELETE FROM free_calls WHERE tool = ? RETURNING calls";
        let taken: Option<(i64,)> = self.for_writing().await.row(take, values![tool]).await?;
        Ok(taken.map_or(0, |(calls,)| integer(calls).unwrap_or(u32::MAX)))
    }

    /// In a turn, renews this process's lease if that is due, and ends those that have lapsed, its
    /// own too. Returns their reservations.
    pub(super) async fn renew(&self, db: &mut Database) -> Result<Vec<Hold>> {
        if self.sharing.lock().renewed.is_some_and(|it| it.elapsed() < RENEW_EVERY) {
            return Ok(Vec::new());
        }
        // No process could renew its lease while the server was down.
        let reap = format!(
            "DELETE FROM processes WHERE lease_until < clock_timestamp() \
               AND pg_postmaster_start_time() < clock_timestamp() - interval '{LEASE_SECS}s'; \
             UPDATE jobs SET holder = NULL WHERE running = 1 AND holder IS NOT NULL \
               AND holder NOT IN (SELECT id FROM processes); \
             SELECT id, term, claims FROM processes"
        );
        let live: Vec<(i64, i64, String)> = db.script(&reap).await?;
        let term = self.choose_claimer(db).await?;
        let (row, old_changes) = {
            let (mut sharing, now) = (self.sharing.lock(), Instant::now());
            let claimer = live.iter().filter(|it| it.1 > 0).max_by_key(|it| it.1);
            if term.is_none() {
                sharing.claims = claimer.map(|it| it.2.clone()).unwrap_or_default();
            }
            let old = sharing.pruned.take_if(|(at, _)| at.elapsed() > KEEP_CHANGES);
            sharing.pruned = sharing.pruned.or(Some((now, sharing.version)));
            (sharing.term, sharing.renewed) = (term, Some(now));
            let (address, health) = (sharing.address.clone(), sharing.health.clone());
            (values![self.process, address, health, term.unwrap_or(0), sharing.claims.clone()], old)
        };
        let renew = format!(
            "INSERT INTO processes VALUES (?, clock_timestamp() + interval '{LEASE_SECS}s', ?, ?, ?, ?) \
             ON CONFLICT (id) DO UPDATE SET (lease_until, address, health, term, claims) = \
             (excluded.lease_until, excluded.address, excluded.health, excluded.term, excluded.claims)"
        );
        db.run(&renew, row).await?;
        if let Some((_, version)) = old_changes {
            db.run("DELETE FROM changes WHERE version < ?", values![version]).await?;
        }
        let has_lapsed = |hold: &&Hold| live.iter().all(|(id, ..)| *id != hold.holder);
        Ok(self.holds.lock().values().filter(has_lapsed).copied().collect())
    }

    /// Takes, keeps or gives up the claimer's lock. Returns the term that goes with it.
    async fn choose_claimer(&self, db: &mut Database) -> Result<Option<i64>> {
        let (term, is_willing) = {
            let sharing = self.sharing.lock();
            (sharing.term, !sharing.cannot_claim && !sharing.is_stopping)
        };
        let sql = match (term, is_willing) {
            (None, true) => format!(
                "UPDATE claimer SET term = term + 1 \
                 WHERE (SELECT pg_try_advisory_lock({CLAIMER})) RETURNING term"
            ),
            (Some(_), false) => {
                format!("SELECT 0::bigint WHERE NOT pg_advisory_unlock({CLAIMER})")
            }
            _ => return Ok(term),
        };
        let new = db.row::<(i64,)>(&sql, values![]).await?.filter(|_| is_willing);
        new.inspect(|(term,)| tracing::info!("this process now claims, in term {term}"));
        Ok(new.map(|(term,)| term))
    }
}

impl Database {
    pub(crate) async fn processes(&mut self) -> Result<Vec<Process>> {
        let select = "SELECT address, health, processes.term, claimer.term FROM processes, claimer \
                      WHERE lease_until > clock_timestamp() ORDER BY address";
        let rows: Vec<(String, String, i64, i64)> = self.rows(select, values![]).await?;
        let read = |(address, health, own, newest): (String, String, i64, i64)| Process {
            address: address.parse().ok(),
            health,
            is_claimer: own > 0 && own == newest,
        };
        Ok(rows.into_iter().map(read).collect())
    }

    /// Whether any process serves a call of `tool` that a voucher or a cheque pays for. One that
    /// reserves later has seen the settings as they are now.
    pub(crate) async fn is_in_use(&mut self, tool: ToolId) -> Result<bool> {
        let turn = format!("{BEGIN_BRIEF}; SELECT 1 FROM take_turn({}, '{{}}', '{{}}')", i64::MAX);
        self.begin::<()>(&turn).await?;
        let select = "SELECT hold FROM reservations JOIN processes ON id = holder \
                      WHERE lease_until > clock_timestamp()";
        let rows: Vec<(String,)> = self.rows(select, values![]).await?;
        self.commit().await?;
        let holds = rows.iter().map(|(hold,)| from_json(hold)).collect::<Result<Vec<Hold>>>()?;
        Ok(holds.iter().any(|hold| hold.tool == tool && hold.debt().is_some()))
    }
}
