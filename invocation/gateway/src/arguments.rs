//! Holding a caller's arguments to a function's schema, within a bound on work and memory.
//!
//! Anyone can send arguments without paying, and the `jsonschema` crate has no limit of its own:
//! under a recursive schema its time and its list of errors can double with each level. So
//! [`split`] gives each subschema a validator of its own, which calls back into [`check`] for the
//! subschemas within it. The crate still decides what each keyword means. The callback counts the
//! work before it is done, remembers results, and answers at once when the count is used up.

mod check;
mod cost;
mod keywords;
mod split;
#[cfg(test)]
mod tests;

use std::{
    num::NonZero,
    sync::{Arc, LazyLock, OnceLock},
    thread::available_parallelism,
};

use serde_json::Value;
use tokio::sync::Semaphore;
use toolbooth_transport::{Code, Problem, mend_arguments, respell_arguments};

use self::check::{Subschema, Verdict};

/// The most work that one check may take. [`cost`] says what a step is.
const STEPS: u64 = 10_000_000;
/// A check within this many steps takes less time than handing it to another thread would.
const INLINE_STEPS: u64 = 200;
/// Checks within this many steps have threads of their own, so that costly ones cannot delay them.
const QUICK_STEPS: u64 = 20_000;
/// Costly checks that may run or wait at once.
const COSTLY_CHECKS: usize = 64;
/// Characters of a complaint, which can quote a caller's keys.
const COMPLAINT_CHARS: usize = 500;

/// All gateways of a process share its cores.
static THREADS: LazyLock<Threads> = LazyLock::new(|| {
    let cores = available_parallelism().map_or(2, NonZero::get);
    Threads {
        quick: Semaphore::new(cores),
        costly: Semaphore::new(cores.div_ceil(2)),
        costly_queue: Semaphore::new(COSTLY_CHECKS),
    }
});

struct Threads {
    quick: Semaphore,
    costly: Semaphore,
    costly_queue: Semaphore,
}

/// A function's `inputSchema` or `outputSchema`.
pub(crate) struct JsonSchema {
    source: Value,
    /// Made by the first check. `None` if it cannot be compiled: the tool then judges for itself.
    subschemas: OnceLock<Option<Arc<[Subschema]>>>,
}

impl JsonSchema {
    pub(crate) fn new(source: Value) -> Arc<Self> {
        Arc::new(Self { source, subschemas: OnceLock::new() })
    }

    /// Gives the arguments back if they fit, if need be with a model's slips mended.
    pub(crate) async fn check(self: &Arc<Self>, mut arguments: Value) -> Result<Value, Problem> {
        if self.fits_at_once(&arguments) && !respell_arguments(&self.source, &mut arguments) {
            return Ok(arguments);
        }
        let check = |steps| move |schema: &Self, it: &mut Value| schema.mended_verdict(it, steps);
        let mut checked = self.check_on(&THREADS.quick, arguments, check(QUICK_STEPS)).await?;
        if let (Verdict::TooCostly | Verdict::Unexplained, _) = checked {
            let busy = "too many large arguments are being checked: try again in a moment";
            let _queued =
                THREADS.costly_queue.try_acquire().map_err(|_| Problem::new(Code::Busy, busy))?;
            checked = self.check_on(&THREADS.costly, checked.1, check(STEPS)).await?;
        }
        let detail = match checked {
            (Verdict::Valid, arguments) => return Ok(arguments),
            (Verdict::Invalid(complaint), _) => complaint.chars().take(COMPLAINT_CHARS).collect(),
            (Verdict::Unexplained, _) => "arguments: they do not fit the function's schema".into(),
            (Verdict::TooCostly, _) => format!(
                "arguments: checking them takes more than the limit of {STEPS} steps: send fewer \
                 or shorter values"
            ),
        };
        Err(Problem::new(Code::InvalidArguments, detail))
    }

    /// Where a tool's result does not fit, if that is certain.
    pub(crate) async fn misfit(self: &Arc<Self>, result: Value) -> Option<String> {
        if self.fits_at_once(&result) {
            return None;
        }
        let check = |steps| move |schema: &Self, it: &mut Value| schema.verdict(it, steps);
        let mut checked = self.check_on(&THREADS.quick, result, check(QUICK_STEPS)).await.ok()?;
        if checked.0 == Verdict::TooCostly {
            checked = self.check_on(&THREADS.costly, checked.1, check(STEPS)).await.ok()?;
        }
        match checked.0 {
            Verdict::Invalid(complaint) => Some(
                complaint
                    .replacen("arguments", "result", 1)
                    .chars()
                    .take(COMPLAINT_CHARS)
                    .collect(),
            ),
            Verdict::Unexplained => Some("result: it does not fit".into()),
            Verdict::Valid | Verdict::TooCostly => None,
        }
    }

    /// Whether a seller's own value fits.
    pub(crate) fn admits(&self, value: &Value) -> bool {
        self.verdict(value, STEPS) == Verdict::Valid
    }

    /// Whether it can be compiled. If not, every value passes.
    pub(crate) fn is_enforced(&self) -> bool {
        self.subschemas().is_some()
    }

    /// Whether the serving thread can tell that `value` fits. It never compiles the schema.
    fn fits_at_once(&self, value: &Value) -> bool {
        self.subschemas.get().is_some() && self.verdict(value, INLINE_STEPS) == Verdict::Valid
    }

    fn subschemas(&self) -> Option<&Arc<[Subschema]>> {
        self.subschemas.get_or_init(|| split::split(&self.source)).as_ref()
    }

    async fn check_on(
        self: &Arc<Self>,
        threads: &'static Semaphore,
        mut value: Value,
        check: impl FnOnce(&Self, &mut Value) -> Verdict + Send + 'static,
    ) -> Result<(Verdict, Value), Problem> {
        let (schema, permit) = (self.clone(), threads.acquire().await);
        let checked = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            (check(&schema, &mut value), value)
        });
        let failed = |_| Problem::new(Code::GatewayFailed, "the arguments could not be checked");
        checked.await.map_err(failed)
    }

    /// Arguments that fit keep their meaning, so only others are mended.
    fn mended_verdict(&self, arguments: &mut Value, steps: u64) -> Verdict {
        respell_arguments(&self.source, arguments);
        match self.verdict(arguments, steps) {
            Verdict::Invalid(_) | Verdict::Unexplained
                if mend_arguments(&self.source, arguments) =>
            {
                self.verdict(arguments, steps)
            }
            verdict => verdict,
        }
    }

    fn verdict(&self, arguments: &Value, steps: u64) -> Verdict {
        match self.subschemas() {
            Some(subschemas) => check::check(subschemas, arguments, steps),
            None => Verdict::Valid,
        }
    }
}
