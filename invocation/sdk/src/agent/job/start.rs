//! Putting a job into the wallet. A paid one is there before its request is sent.

use serde_json::{Map, Value};
use toolbooth_protocol::Hash;
use toolbooth_transport::job::Job as RemoteJob;

use crate::{
    agent::{
        call::{Answer, Call},
        context::Context,
        gateway::{Request, Served},
        permit::may_repeat,
    },
    error::Result,
    wallet::{
        job::{JobPayment, JobResult, JobStatus, LocalJob, Part},
        state::{Entry, State},
        system::unix_now,
    },
};

/// Lets the same call take up a job again, once its own call has stopped waiting.
pub(crate) struct Waiting<'a>(pub(crate) &'a Context, pub(crate) String);

/// Takes up the job that the same call has started, if nobody has its result or is waiting for it.
pub(crate) fn join(cx: &Context, call: Call<'_>, request: &Request<'_>) -> Result<Option<Answer>> {
    let find = |state: &State| {
        let is_same = |it: &&LocalJob| {
            it.request == request.id.hash
                && it.purpose == cx.purpose(request.tool())
                && (it.is_running() || it.status == JobStatus::Succeeded && !it.collected)
                && !it.is_unconfirmed()
                && unix_now() <= it.kept_until()
                && cx.wallet.locks().is_free(it.holder)
        };
        state.jobs.values().filter(is_same).max_by_key(|it| it.started_at).cloned()
    };
    if call.options.new_job || cx.wallet.read(find)?.is_none() || !may_repeat(cx, call)? {
        return Ok(None);
    }
    let holder = Some(cx.wallet.locks().holder);
    let job = cx.wallet.take(find, |it| Entry::Job(LocalJob { holder, ..it.clone() }.into()))?;
    Ok(job.map(|job| Answer::of_job(job.report(None))))
}

/// Comes before `payment` is sent, so that a kill cannot leave a job that the wallet does not list.
pub(crate) fn prepare(
    cx: &Context,
    call: Call<'_>,
    request: &Request<'_>,
    payment: &JobPayment,
) -> Result<()> {
    if call.job_timeout_secs(cx).is_none() || using(cx, payment.receipt.memo)?.is_some() {
        return Ok(());
    }
    cx.wallet.record([Entry::Job(new(cx, call, request, Some(payment.clone()))?.into())])
}

/// Undoes [`prepare`], once the call has ended without becoming a job.
pub(crate) fn discard(cx: &Context, memo: Hash) -> Result<()> {
    if let Some(job) = using(cx, memo)? {
        cx.wallet.record([Entry::JobRemoved(job.id.clone())])?;
        cx.wallet.job_files().remove(&job.id, Part::Arguments);
    }
    Ok(())
}

/// Notes that the gateway runs the call as a job. This process holds it, until it is released.
pub(crate) fn accepted(
    cx: &Context,
    call: Call<'_>,
    request: &Request<'_>,
    payment: Option<JobPayment>,
    remote: &RemoteJob,
) -> Result<Answer> {
    let prepared = payment.as_ref().map(|it| using(cx, it.receipt.memo)).transpose()?.flatten();
    let mut job = prepared.map_or_else(|| new(cx, call, request, payment), Ok)?;
    // A repeat may have started it long after it was prepared.
    job.started_at = remote.started_at.clamp(job.started_at, unix_now().max(job.started_at));
    // The gateway can only shorten what the record allows, or allowed when the job was prepared.
    let allowed = job.timeout_secs.max(call.job_timeout_secs(cx).unwrap_or(0));
    job.timeout_secs = allowed.min(remote.timeout_seconds.into());
    (job.remote, job.holder) = (Some(remote.id), Some(cx.wallet.locks().holder));
    let answer = Answer::of_job(job.report(None));
    cx.wallet.record([Entry::Job(job.into())]).map(|()| answer)
}

/// The answer to a call that needed no payment.
pub(crate) fn free(
    cx: &Context,
    call: Call<'_>,
    request: &Request<'_>,
    served: Served,
) -> Result<Answer> {
    match served {
        Served::Answer(output) => Ok(Answer::free(output)),
        Served::Job(remote) => accepted(cx, call, request, None, &remote),
    }
}

/// Keeps an answer that came at once as the result of `job`, which it gives in its place.
pub(crate) fn ended(
    cx: &Context,
    mut job: LocalJob,
    arguments: &Map<String, Value>,
    Answer { output, receipt, kept, .. }: Answer,
) -> Result<Answer> {
    let price = receipt.as_ref().map(|it| it.amount).unwrap_or_default();
    let result = JobResult::Answer { output, receipt: receipt.map(Box::new), kept };
    cx.wallet.job_files().write(&job.id, Part::Arguments, arguments)?;
    cx.wallet.job_files().write(&job.id, Part::Result, &result)?;
    (job.status, job.price) = (result.status(), price);
    let answer = Answer::of_job(job.report(None));
    cx.wallet.record_now(Entry::Job(job.into()))?;
    Ok(answer)
}

pub(crate) fn release(cx: &Context, id: &str) {
    let released = cx.wallet.take(
        |state| state.jobs.get(id).filter(|it| it.holder.is_some()).cloned(),
        |it| Entry::Job(LocalJob { holder: None, ..it.clone() }.into()),
    );
    if let Err(error) = released {
        tracing::warn!("the same call cannot take up job {id} until this process ends: {error}");
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        release(self.0, &self.1);
    }
}

fn using(cx: &Context, memo: Hash) -> Result<Option<LocalJob>> {
    cx.wallet.read(|state| state.job_using(memo).cloned())
}

fn new(
    cx: &Context,
    call: Call<'_>,
    request: &Request<'_>,
    payment: Option<JobPayment>,
) -> Result<LocalJob> {
    let job = LocalJob {
        request: request.id.hash,
        gateway: call.tool.record.gateway.clone().unwrap_or_default(),
        timeout_secs: call.job_timeout_secs(cx).unwrap_or(0),
        price: payment.as_ref().map(|it| it.receipt.amount).unwrap_or_default(),
        payment,
        ..LocalJob::new(cx.purpose(request.tool()), call.function)?
    };
    cx.wallet.job_files().write(&job.id, Part::Arguments, call.arguments)?;
    Ok(job)
}
