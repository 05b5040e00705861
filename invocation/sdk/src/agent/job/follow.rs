//! Asking a gateway about a job, and booking its end. Any number of processes may do that at once.

use std::time::{Duration, Instant};

use toolbooth_transport::{Code, job::Progress};

use crate::{
    agent::{
        backoff::Backoff,
        call::{Answer, kept_notice},
        context::Context,
        gateway::{Ask, GatewayClient, Presented, reply::PaymentOutcome},
        options::CallOptions,
        receipt,
    },
    error::{Error, Result},
    foreign,
    wallet::{
        deposit::Change,
        direct::PaymentChange,
        job::{Job, JobPayment, JobResult, JobStatus, LocalJob, Part},
        receipt::Receipt,
        state::Entry,
        system::unix_now,
    },
};

/// A gateway is asked to wait for this part of the time that has been waited so far.
const WAIT_PARTS: u64 = 10;
const LONGEST_WAIT_SECS: u64 = 10;
/// How long after its timeout a gateway is believed that a job is running.
const OVERDUE_SECS: u64 = 300;
const PROGRESS_CHARS: usize = 200;
const ID_CHARS: usize = 64;

/// The signer's jobs in this registry that have not expired, the oldest first.
pub(crate) fn list(cx: &Context) -> Result<Vec<LocalJob>> {
    let mut jobs: Vec<_> = cx
        .wallet
        .read(|state| state.jobs.values().filter(|it| is_own(cx, it)).cloned().collect())?;
    jobs.sort_by_key(|job| job.started_at);
    Ok(jobs)
}

pub(crate) fn find(cx: &Context, id: &str) -> Result<LocalJob> {
    let key = id.trim().to_ascii_lowercase();
    let job = cx.wallet.read(|state| state.jobs.get(&key).filter(|it| is_own(cx, it)).cloned())?;
    job.ok_or_else(|| Error::UnknownJob(foreign::line(id, ID_CHARS)))
}

fn is_own(cx: &Context, job: &LocalJob) -> bool {
    job.purpose == cx.purpose(job.purpose.tool) && unix_now() <= job.kept_until()
}

pub(crate) fn unreachable(job: &LocalJob, reason: impl ToString) -> Error {
    Error::JobUnreachable { job: job.id.clone(), reason: reason.to_string() }
}

/// Waits for a job's result, or for as long after `since` as `options` allow.
pub(crate) async fn wait(
    cx: &Context,
    gateways: &GatewayClient,
    id: &str,
    options: &CallOptions,
    since: Instant,
) -> Result<Answer> {
    let mut job = find(cx, id)?.report(None);
    let (mut failures, mut may_leave) = (Backoff::new(cx.options.patience), options.is_impatient());
    while job.status == JobStatus::Running {
        options.on_job.iter().for_each(|watcher| watcher(&job));
        let left =
            options.job_wait.map_or(u64::MAX, |it| it.saturating_sub(since.elapsed()).as_secs());
        if left == 0 && may_leave || options.is_abandoned() {
            return Ok(Answer::of_job(job));
        }
        let wait = (since.elapsed().as_secs() / WAIT_PARTS).clamp(1, LONGEST_WAIT_SECS).min(left);
        let (local, asked_at) = (find(cx, id)?, Instant::now());
        let is_overdue = unix_now() > local.ends_by().saturating_add(OVERDUE_SECS);
        match ask(cx, gateways, local.clone(), Ask::Result(wait)).await {
            Ok(now) if now.status != JobStatus::Running => break,
            Ok(_) if is_overdue => return Err(unreachable(&local, "its timeout has passed")),
            Ok(now) => {
                (job, failures) = (now, Backoff::new(cx.options.patience));
                // A gateway need not wait as long as it is asked to.
                tokio::time::sleep_until((asked_at + Duration::from_secs(wait)).into()).await;
            }
            Err(Error::JobUnreachable { .. }) if left > 0 && failures.wait().await => continue,
            Err(error) => return Err(error),
        }
        may_leave = true;
    }
    if options.is_abandoned() {
        return Ok(Answer::of_job(find(cx, id)?.report(None)));
    }
    collect(cx, &job.id)
}

/// Asks the gateway once, unless the job has ended, and books an end.
pub(crate) async fn ask(
    cx: &Context,
    gateways: &GatewayClient,
    job: LocalJob,
    ask: Ask,
) -> Result<Job> {
    let Some(remote) = job.remote.filter(|_| job.is_running()) else { return Ok(job.report(None)) };
    let Presented { outcome, result, charge, receipt: signed, job: running, .. } =
        gateways.ask_about(cx, (&job, remote), ask).await?;
    if let Some(running) = running {
        let shown = |mut progress: Progress| {
            progress.message = progress.message.map(|it| foreign::line(&it, PROGRESS_CHARS));
            progress
        };
        return Ok(job.report(running.progress.map(shown)));
    }

    let direct = job.payment.as_ref().filter(|it| it.deposit.is_none());
    let kept = direct.filter(|_| outcome == PaymentOutcome::Unspent).map(|it| it.receipt.amount);
    let result = match result {
        Ok(output) => {
            let mut receipt = None;
            if let Some(JobPayment { deposit, receipt: whole, sale }) = &job.payment
                && outcome == PaymentOutcome::Charged
            {
                // A gateway can lower what a deposit is charged, and never raise it.
                let amount = deposit.and(charge).map_or(whole.amount, |it| it.min(whole.amount));
                let mut own = Receipt { amount, time: unix_now(), ..whole.clone() };
                let arguments =
                    cx.wallet.job_files().read(&job.id, Part::Arguments).unwrap_or_default();
                receipt::check(&cx.registry, (&mut own, *sale), signed, &arguments, &output).await;
                receipt = Some(own.into());
            }
            JobResult::Answer { output, receipt, kept }
        }
        Err(Error::Gateway { code, detail }) if is_ending(code, outcome) => {
            let notice = kept.map(|kept| format!("\n{}", kept_notice(kept, &cx.registry)));
            JobResult::Failure { code, detail: detail + &notice.unwrap_or_default() }
        }
        Err(Error::GatewayUnreachable(reason) | Error::Unanswered(reason)) => {
            return Err(unreachable(&job, reason));
        }
        Err(error @ Error::Gateway { .. }) => return Err(unreachable(&job, error)),
        Err(error) => return Err(error),
    };
    book(cx, &job, outcome, &result).await
}

/// Whether a refusal is about the job, and not about the request for it.
fn is_ending(code: Code, outcome: PaymentOutcome) -> bool {
    outcome == PaymentOutcome::Unspent || !code.is_transient() && code != Code::UnknownTool
}

/// Stores a job's result, and settles its payment, unless another process has. A payment whose fate
/// is not known stays with its call, whose repeat takes it up.
async fn book(
    cx: &Context,
    job: &LocalJob,
    outcome: PaymentOutcome,
    result: &JobResult,
) -> Result<Job> {
    let receipt = match result {
        JobResult::Answer { receipt, .. } => receipt.as_deref(),
        JobResult::Failure { .. } => None,
    };
    let is_booked = cx.wallet.update(|state, entries| {
        let Some(job) = state.jobs.get(&job.id).filter(|it| it.is_running()) else {
            return Ok(false);
        };
        cx.wallet.job_files().write(&job.id, Part::Result, result)?;
        if let Some(payment) = job.payment.as_ref().filter(|_| outcome != PaymentOutcome::Unknown) {
            let (memo, lowered) = (payment.receipt.memo, receipt.map(|it| it.amount));
            entries.push(match (payment.deposit, receipt.is_some()) {
                (Some(handle), charged) => {
                    Entry::Deposit(handle, Change::Finished { memo, charged, lowered })
                }
                (None, true) => Entry::PaymentRemoved(memo),
                (None, false) => Entry::Payment(memo, PaymentChange::Unspent),
            });
        }
        entries.extend(receipt.cloned().map(Entry::Receipt));
        let (status, price) = (result.status(), receipt.map_or(job.price, |it| it.amount));
        entries.push(Entry::Job(LocalJob { status, price, ..job.clone() }.into()));
        Ok(true)
    })?;
    if let Some(receipt) = receipt.filter(|_| is_booked) {
        cx.wallet.file_receipt(receipt);
    }
    cx.wallet.sync().await?;
    Ok(find(cx, &job.id)?.report(None))
}

/// The result of a job that has ended. From now on, the same call starts a new one.
fn collect(cx: &Context, id: &str) -> Result<Answer> {
    let result = cx.wallet.job_files().read(id, Part::Result)?;
    cx.wallet.take(
        |state| state.jobs.get(id).filter(|it| !it.collected).cloned(),
        |it| Entry::Job(LocalJob { collected: true, ..it.clone() }.into()),
    )?;
    match result {
        JobResult::Answer { output, receipt, kept } => {
            let answer = Answer::with_receipt(output, receipt.map(|it| *it));
            Ok(kept.into_iter().fold(answer, |answer, kept| answer.keeping(kept, &cx.registry)))
        }
        JobResult::Failure { code, detail } => Err(Error::Gateway { code, detail }),
    }
}
