//! One client's recent calls, and which of them a repeat shares.
//!
//! MCP clients time out, some without cancelling, and their models then ask again. But a tool may
//! keep state, so an answer is good only until that tool's next call. The caller gives the time,
//! so the rules here read no clock.

#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    time::{Duration, Instant},
};

use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;
use toolbooth_protocol::{Hash, ToolId};

/// A call that has run this long may have been given up on. Some clients wait only 5 seconds.
const SLOW: Duration = Duration::from_secs(4);
/// How long the answer to such a call is shared.
pub(super) const ANSWER_LIFE: Duration = Duration::from_secs(120);

/// A client's request for a call.
#[derive(Clone)]
pub(super) struct Request {
    pub(super) id: RequestId,
    /// The function's name in a set, which begins with its registry tool's id if it has one.
    pub(super) function: String,
    /// The same for every spelling of one call.
    pub(super) call: Hash,
    /// Whether it asks for a new run, whatever there is to share.
    pub(super) again: bool,
    pub(super) arrived: Instant,
    pub(super) cancellation: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RunId(u64);

/// `T` is a handle on a run's result.
pub(super) struct Runs<T> {
    runs: BTreeMap<RunId, Run<T>>,
    started: u64,
}

struct Run<T> {
    request: Request,
    answer: Option<Answer>,
    /// How often its call has been asked for `again`. An earlier run gives way to a later one.
    renewals: u64,
    shares: u64,
    /// Whether another call of its tool ran meanwhile, and may have changed what this one saw or did.
    overlapped: bool,
    result: T,
}

struct Answer {
    at: Instant,
    given_up: bool,
}

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self { runs: BTreeMap::new(), started: 0 }
    }
}

impl<T: Clone> Runs<T> {
    /// The result that `request` shares, if there is one.
    pub(super) fn share(&mut self, request: &Request, now: Instant) -> Option<T> {
        self.forget_old(now);
        let is_shared = |run: &&mut Run<T>| {
            let given_up = match &run.answer {
                Some(answer) => answer.given_up,
                // A request that is cancelled already may have been overtaken by its own repeat.
                None => run.request.is_given_up(now) || request.cancellation.is_cancelled(),
            };
            given_up && run.request.call == request.call && !request.again
        };
        // Identical calls that were given up on together each get their own answer back.
        let runs = self.runs.values_mut().filter(is_shared);
        let run = runs.max_by_key(|run| (run.renewals, Reverse(run.shares)))?;
        run.shares += 1;
        Some(run.result.clone())
    }

    /// Whether a run of `request`'s call is under way, and another call has overlapped it.
    pub(super) fn is_overlapped(&self, request: &Request) -> bool {
        self.runs.values().any(|run| run.overlapped && run.request.call == request.call)
    }

    pub(super) fn start(&mut self, request: Request, result: T) -> RunId {
        let is_other =
            |run: &Run<T>| run.request.call != request.call && run.request.tool() == request.tool();
        self.runs.retain(|_, run| !is_other(run) || run.answer.is_none());
        let mut overlapped = false;
        for run in self.runs.values_mut().filter(|run| is_other(run)) {
            // Calls of one function that were sent together time out together, and have no order.
            if run.request.function != request.function || run.request.is_given_up(request.arrived)
            {
                (run.overlapped, overlapped) = (true, true);
            }
        }

        self.started += 1;
        let same = self.runs.values().filter(|run| run.request.call == request.call);
        let renewals = same.map(|run| run.renewals).max().unwrap_or(0) + u64::from(request.again);
        let run = Run { request, answer: None, renewals, shares: 0, overlapped, result };
        self.runs.insert(RunId(self.started), run);
        RunId(self.started)
    }

    pub(super) fn succeed(&mut self, id: RunId, now: Instant) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.answer = Some(Answer { at: now, given_up: run.request.is_given_up(now) });
        let (call, renewals) = (run.request.call, run.renewals);
        if run.overlapped {
            self.runs.remove(&id);
        }
        // The client asked for a new answer, and must not get the old one after it.
        self.runs.retain(|_, old| {
            old.request.call != call || old.renewals >= renewals || old.answer.is_none()
        });
    }

    pub(super) fn fail(&mut self, id: RunId) {
        self.runs.remove(&id);
    }

    /// A cancellation can cross the answer on its way, and the client then ignores the answer.
    pub(super) fn cancel(&mut self, request: &RequestId) {
        let run = self.runs.values_mut().rfind(|run| run.request.id == *request);
        if let Some(answer) = run.and_then(|run| run.answer.as_mut()) {
            answer.given_up = true;
        }
    }

    pub(super) fn forget_old(&mut self, now: Instant) {
        self.runs.retain(|_, run| run.answer.as_ref().is_none_or(|it| now < it.at + it.life()));
    }
}

impl Request {
    /// Functions from outside the registry may share any state, so they count as one tool.
    pub(super) fn tool(&self) -> Option<ToolId> {
        self.function.split_once('/')?.0.parse().ok()
    }

    fn is_given_up(&self, now: Instant) -> bool {
        self.cancellation.is_cancelled() || now >= self.arrived + SLOW
    }
}

impl Answer {
    /// A quick answer is kept only for a cancellation that is still on its way.
    fn life(&self) -> Duration {
        if self.given_up { ANSWER_LIFE } else { SLOW }
    }
}
