//! The rows of long jobs, which any process can answer for.

use std::time::UNIX_EPOCH;

use toolbooth_protocol::{Address, Hash};
use toolbooth_transport::job::JobId;

use super::{live::Ledger, payment::PaymentId, tables::STEP_ROWS};
use crate::{
    database::{Database, Value, integer, parsed, values},
    error::{Error, Result},
};

const COLUMNS: &str = "id, source, memo, payer, running, counts_until, keep_until, job";
type Columns = (Vec<u8>, Option<i64>, Option<Vec<u8>>, String, i64, i64, i64, String);

#[derive(Clone)]
pub(crate) struct JobRow {
    pub(crate) id: JobId,
    /// `None` for a free job. Of the jobs with one payment, at most one is running.
    pub(crate) payment: Option<PaymentId>,
    pub(crate) payer: Address,
    pub(crate) is_running: bool,
    /// The Unix time until which it counts against its payer's cap, once it has ended.
    pub(crate) counts_until: u64,
    /// The Unix time after which it is deleted, once it has ended.
    pub(crate) keep_until: u64,
    /// All else that is known of it, as JSON.
    pub(crate) job: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum JobAdded {
    Added,
    OverCap,
    /// A running job has its payment.
    PaymentInUse,
}

impl Ledger {
    /// Adds a job that this process runs, unless `cap` of its payer's jobs count at the time `now`.
    pub(crate) async fn add_job(&self, row: &JobRow, cap: u32, now: u64) -> Result<JobAdded> {
        let JobRow { id, payment, payer, is_running, counts_until, keep_until, job } = row.clone();
        let (source, memo) = payment.map(|it| (it.source, it.memo.0.to_vec())).unzip();
        let added_at = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let mut columns = values![id.0.to_vec(), source, memo, payer, is_running];
        columns.extend(values![time(counts_until), time(keep_until), job, self.process, added_at]);
        let count = "SELECT (SELECT count(*) FROM jobs WHERE payer = ? AND running = 1) + \
            (SELECT count(*) FROM jobs WHERE payer = ? AND running = 0 AND counts_until > ?)";
        let insert = "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?) \
                      ON CONFLICT DO NOTHING RETURNING 1";

        let mut db = self.for_writing().await;
        db.begin_writing(&format!("jobs of {payer}")).await?;
        let counted: Option<(i64,)> = db.row(count, values![payer, payer, time(now)]).await?;
        let added = match counted {
            Some((counted,)) if counted >= cap.into() => JobAdded::OverCap,
            _ if db.run(insert, columns).await? => JobAdded::Added,
            _ => JobAdded::PaymentInUse,
        };
        db.commit().await.map(|()| added)
    }

    pub(crate) async fn job(&self, id: JobId) -> Result<Option<JobRow>> {
        let select = format!("SELECT {COLUMNS} FROM jobs WHERE id = ?");
        Ok(self.for_reading().await.jobs(&select, values![id.0.to_vec()]).await?.pop())
    }

    /// The latest job that `payment` was presented for.
    pub(crate) async fn job_of(&self, payment: PaymentId) -> Result<Option<JobRow>> {
        let select = format!(
            "SELECT {COLUMNS} FROM jobs WHERE source = ? AND memo = ? \
             ORDER BY running DESC, added_at DESC LIMIT 1"
        );
        let key = values![payment.source, payment.memo.0.to_vec()];
        Ok(self.for_reading().await.jobs(&select, key).await?.pop())
    }

    /// Returns false, and saves nothing, if this process does not run the job that is stored as
    /// running, or if an ended job would run again.
    pub(crate) async fn save_job(&self, row: &JobRow) -> Result<bool> {
        let update = "UPDATE jobs SET running = ?, counts_until = ?, keep_until = ?, job = ? \
            WHERE id = ? AND (running = 1 AND holder = ? OR running = 0 AND ? = 0) RETURNING 1";
        let JobRow { id, is_running, counts_until, keep_until, job, .. } = row.clone();
        let mut columns = values![is_running, time(counts_until), time(keep_until), job];
        columns.extend(values![id.0.to_vec(), self.process, is_running]);
        self.for_writing().await.run(update, columns).await
    }

    /// Leaves word for whichever process runs the job.
    pub(crate) async fn ask_to_cancel(&self, id: JobId) -> Result {
        let update = "UPDATE jobs SET cancel = 1 WHERE id = ? AND running = 1";
        self.for_writing().await.run(update, values![id.0.to_vec()]).await.map(drop)
    }

    /// The jobs of this process that it has been asked to cancel.
    pub(crate) async fn jobs_to_cancel(&self) -> Result<Vec<JobId>> {
        let select =
            format!("SELECT {COLUMNS} FROM jobs WHERE running = 1 AND holder = ? AND cancel = 1");
        let rows = self.for_reading().await.jobs(&select, values![self.process]).await?;
        Ok(rows.iter().map(|row| row.id).collect())
    }

    /// Leaves for adoption each job that the ledger gives to this process and that `is_stray`. A
    /// write that seemed to fail may have added or adopted it.
    pub(crate) async fn disown_jobs(&self, is_stray: impl Fn(JobId) -> bool) -> Result {
        let select = "SELECT id FROM jobs WHERE running = 1 AND holder = ?";
        let update = "UPDATE jobs SET holder = NULL WHERE id = ? AND running = 1 AND holder = ?";
        let own: Vec<(Vec<u8>,)> =
            self.for_reading().await.rows(select, values![self.process]).await?;
        for (id,) in own {
            if id.as_slice().try_into().is_ok_and(|id| is_stray(JobId(id))) {
                self.for_writing().await.run(update, values![id, self.process]).await?;
            }
        }
        Ok(())
    }

    /// Takes over the running jobs whose process has gone, or has let its lease lapse. Their
    /// reservations went with it.
    pub(crate) async fn adopt_jobs(&self) -> Result<Vec<JobRow>> {
        if self.sharing.lock().is_stopping {
            return Ok(Vec::new());
        }
        let update = format!(
            "UPDATE jobs SET holder = ? WHERE running = 1 AND holder IS NULL RETURNING {COLUMNS}"
        );
        self.for_writing().await.jobs(&update, values![self.process]).await
    }
}

impl Database {
    async fn jobs(&mut self, sql: &str, values: Vec<Value>) -> Result<Vec<JobRow>> {
        let malformed = |_: Vec<u8>| Error::ledger("a job's row is malformed");
        let read = |(id, source, memo, payer, running, counts_until, keep_until, job): Columns| {
            let memo = memo.map(|it| it.try_into().map(Hash)).transpose().map_err(malformed)?;
            Ok(JobRow {
                id: JobId(id.try_into().map_err(malformed)?),
                payment: source.zip(memo).map(|(source, memo)| PaymentId { source, memo }),
                payer: parsed(&payer)?,
                is_running: running != 0,
                counts_until: integer(counts_until)?,
                keep_until: integer(keep_until)?,
                job,
            })
        };
        self.rows(sql, values).await?.into_iter().map(read).collect()
    }

    /// Leaves the jobs of a file's last process for the next to adopt.
    pub(super) async fn orphan_jobs(&mut self) -> Result {
        self.run("UPDATE jobs SET holder = NULL WHERE running = 1", values![]).await.map(drop)
    }

    /// Deletes some of the jobs that have had their time by `now`. Returns whether there were any.
    pub(super) async fn forget_jobs(&mut self, now: u64) -> Result<bool> {
        let delete = "DELETE FROM jobs WHERE id IN \
            (SELECT id FROM jobs WHERE running = 0 AND keep_until < ? LIMIT ?) RETURNING 1";
        self.run(delete, values![time(now), STEP_ROWS]).await
    }
}

fn time(unix_secs: u64) -> i64 {
    unix_secs.try_into().unwrap_or(i64::MAX)
}
