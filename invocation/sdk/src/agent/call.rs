//! One call, and its answer.

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value, json};
use toolbooth_client::Registry;
use toolbooth_protocol::{Address, Amount, Hash};
use toolbooth_transport::Output;

use super::{cache::CachedTool, context::Context, options::CallOptions};
use crate::{
    policy::{limits::Category, outlay::Outlay},
    wallet::{
        job::{Job, JobStatus, Sale},
        receipt::Receipt,
        system::unix_now,
    },
};

/// One call, of a tool as it was last read.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) tool: &'a CachedTool,
    pub(crate) function: &'a str,
    /// The function's price, which a voucher or a cheque pays. A direct payment is the tool's.
    pub(crate) price: Amount,
    pub(crate) arguments: &'a Map<String, Value>,
    pub(crate) options: &'a CallOptions,
    /// What the owner has said yes to, if they were asked.
    pub(crate) approved: &'a Mutex<Option<Approved>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Approved {
    pub(crate) price: Amount,
    /// What has yet to leave the account.
    pub(crate) outlay: Outlay,
}

impl Call<'_> {
    /// Whether the function claims to change nothing.
    pub(crate) fn reads(self) -> bool {
        self.tool.record.function(self.function).map(Category::of) == Some(Category::Read)
    }

    /// A receipt that does not say yet how the call was paid.
    pub(crate) fn receipt(self, cx: &Context, amount: Amount, memo: Hash) -> Receipt {
        Receipt {
            tool_id: self.tool.state.id,
            function: self.function.into(),
            amount,
            fee: Amount::ZERO,
            new_accounts: Amount::ZERO,
            memo,
            time: unix_now(),
            channel: None,
            transaction: None,
            chequebook: None,
            asset: cx.registry.asset().cloned(),
            in_asset: None,
            signed: None,
            problem: None,
        }
    }

    pub(crate) fn sale(self, payer: Address) -> Sale {
        Sale { payer, revision: self.tool.state.revision, key: self.tool.record.receipt_key }
    }

    /// The longest that it may take, if its tool's calls are jobs.
    pub(crate) fn job_timeout_secs(self, cx: &Context) -> Option<u64> {
        self.tool.record.job_timeout_secs.map(|secs| cx.job_timeout_secs(secs))
    }

    /// The time from which its gateway keeps the answer for a day, at the latest.
    pub(crate) fn answer_due(self, cx: &Context) -> u64 {
        unix_now().saturating_add(self.job_timeout_secs(cx).unwrap_or(0))
    }

    /// What may still leave the account without another question, if there was one.
    pub(crate) fn allowance(self) -> Option<Outlay> {
        self.approved.lock().map(|approved| approved.outlay)
    }

    /// A yes covers one transaction.
    pub(crate) fn use_allowance(self) {
        if let Some(approved) = &mut *self.approved.lock() {
            approved.outlay = Outlay::default();
        }
    }
}

/// What a tool returned.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The result, which may be the tool's own `isError`.
    pub output: Output,
    /// What it cost. A free call has none, and nor has a failure.
    pub receipt: Option<Receipt>,
    /// A direct payment that the call did not use up. It is not refunded, and pays for the tool's
    /// next call.
    pub kept: Option<Amount>,
    /// The job that is still running after [`CallOptions::job_wait`]. The output then only says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    #[serde(skip)]
    kept_notice: Option<String>,
}

impl Answer {
    pub(crate) fn free(output: Output) -> Self {
        Self::with_receipt(output, None)
    }

    pub(crate) fn with_receipt(output: Output, receipt: Option<Receipt>) -> Self {
        Self { output, receipt, kept: None, job: None, kept_notice: None }
    }

    /// In place of the result of `job`.
    pub(crate) fn of_job(job: Job) -> Self {
        let how = "To collect its answer, make the same call again, without \"again\". That waits \
                   for this job, and does not pay twice.";
        let notice = match job.status {
            JobStatus::Running => format!("{job}. {how}"),
            _ => format!("{job}."),
        };
        let mut output = Output::from_text(notice.as_str());
        let structured = json!({ "job": job.id, "status": job.status, "notice": notice });
        output.0.insert("structuredContent".into(), structured);
        Self { job: Some(job), ..Self::free(output) }
    }

    pub(crate) fn keeping(self, amount: Amount, registry: &Registry) -> Self {
        Self { kept: Some(amount), kept_notice: Some(kept_notice(amount, registry)), ..self }
    }

    /// A sentence about the payment that is [`kept`](Self::kept), if there is one.
    pub fn kept_notice(&self) -> Option<String> {
        self.kept_notice.clone()
    }
}

pub(crate) fn kept_notice(amount: Amount, registry: &Registry) -> String {
    let amount = registry.money(amount);
    format!(
        "The direct payment of {amount} is kept for the next call of this tool. It is not refunded."
    )
}
