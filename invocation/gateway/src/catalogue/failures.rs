//! Telling an upstream that fails every call from a buyer whose arguments make it fail.
//!
//! A failed call is only a reason to look. What decides is a test call, whose arguments the
//! gateway chooses and which changes nothing.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, timeout};
use toolbooth_protocol::{Function, ToolDefinition, ToolType};
use toolbooth_transport::{self as transport, Upstream, UpstreamOptions};

use crate::fixed::FixedArguments;

const UNAUTHORIZED: u16 = 401;
/// Failures in a row before any status but 401 is looked into.
const STREAK: u32 = 3;
/// Failures in a row, of any kind, that the operator is warned of.
const WARNING_STREAK: u32 = 10;
/// Functions that are tested besides the one that failed.
const OTHERS: usize = 2;
/// The least time between two tests, and the most for one.
const SPACING: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(10);
/// How long sales stop after 401s that no test call can check.
const PAUSE: Duration = Duration::from_secs(30);
/// Bytes in a text that is remembered as a good argument.
const ARGUMENT_BYTES: usize = 256;
/// No MCP server has it, so calling it runs nothing.
const NO_FUNCTION: &str = "toolbooth_health_check";

type Arguments = Map<String, Value>;

pub(super) struct Failures {
    /// The functions that only read, with the fewest required arguments first.
    readers: Vec<Function>,
    /// The same with none of the tool's keys, if it has any.
    keyless: Option<Upstream>,
    history: Mutex<History>,
    /// When the last test ended. It is held during one.
    tested: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct History {
    /// Failures since the last success: all of them, and those that may be the upstream's fault.
    failures: u32,
    faults: u32,
    suspect: Option<Suspect>,
    /// For each function that only reads, arguments with which it has worked.
    good: HashMap<String, Arguments>,
}

#[derive(Clone)]
struct Suspect {
    function: String,
    status: u16,
    at: Instant,
    verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Works,
    Fails,
    Untested,
}

/// What a test needs of its tool.
pub(super) struct Tested<'a> {
    pub(super) record: &'a ToolDefinition,
    pub(super) upstream: &'a Upstream,
    pub(super) fixed: &'a FixedArguments,
}

impl Tested<'_> {
    /// The status with which a call fails, if it does.
    async fn status(&self, by: &Upstream, function: &str, mut arguments: Arguments) -> Option<u16> {
        self.fixed.add_to(function, &mut arguments);
        status_of(&by.call(function, arguments, None).await.err()?)
    }
}

impl Failures {
    /// For the tool of `record`, which has its real endpoint and is reached with `options`.
    pub(super) fn new(mut record: ToolDefinition, mut options: UpstreamOptions) -> Self {
        record.functions.retain(only_reads);
        record.functions.sort_by_key(|function| required(function).count());
        record.functions.truncate(OTHERS + 1);
        let has_keys = options.secret.take().is_some() || !options.credentials.is_empty();
        options.credentials.clear();
        let is_needed = has_keys && !record.functions.is_empty();
        let keyless = is_needed.then(|| Upstream::new(&record, options).ok()).flatten();
        let (history, tested) = Default::default();
        Self { readers: record.functions, keyless, history, tested }
    }

    /// Those of `arguments` that could serve in a test call once they have worked.
    pub(super) fn sample(function: &Function, mut arguments: Arguments) -> Option<Arguments> {
        let is_small = |value: &Value| match value {
            Value::String(text) => text.len() <= ARGUMENT_BYTES,
            other => !other.is_array() && !other.is_object(),
        };
        let is_plain = |name: &str| arguments.get(name).is_some_and(is_small);
        if !only_reads(function) || !required(function).all(is_plain) {
            return None;
        }
        arguments.retain(|name, _| required(function).any(|needed| needed == name));
        Some(arguments)
    }

    pub(super) fn note_success(&self, function: &str, sample: Option<Arguments>) {
        let mut history = self.history.lock();
        (history.failures, history.faults, history.suspect) = (0, 0, None);
        match (sample, history.good.get_mut(function)) {
            (Some(sample), Some(known)) => *known = sample,
            (Some(sample), None) => drop(history.good.insert(function.into(), sample)),
            (None, _) => {}
        }
    }

    /// Notes a failed call, with its HTTP status if it had one. Says whether to test the tool now.
    pub(super) fn note_failure(&self, function: &str, status: Option<u16>) -> bool {
        let mut history = self.history.lock();
        history.failures = history.failures.saturating_add(1);
        let Some(status) = status.filter(|status| is_fault(*status)) else { return false };
        history.faults = history.faults.saturating_add(1);
        if status == UNAUTHORIZED || history.faults >= STREAK {
            let verdict = history.suspect.as_ref().map_or(Verdict::Works, |it| it.verdict);
            let (function, at) = (function.into(), Instant::now());
            history.suspect = Some(Suspect { function, status, at, verdict });
        }
        history.suspect.is_some()
    }

    /// Fails if the tool fails whatever a buyer sends. It makes test calls only after a failure.
    pub(super) async fn check(&self, tool: Tested<'_>) -> Result<(), transport::Error> {
        let mut tested = self.tested.lock().await;
        let Some(mut suspect) = self.history.lock().suspect.clone() else { return Ok(()) };
        if tested.is_none_or(|at| at.elapsed() >= SPACING) {
            let verdict = timeout(PATIENCE, self.test(&tool, &suspect)).await;
            (suspect.verdict, *tested) = (verdict.unwrap_or(Verdict::Works), Some(Instant::now()));
            let mut history = self.history.lock();
            match (suspect.verdict, &mut history.suspect) {
                (Verdict::Works, _) | (_, None) => (history.faults, history.suspect) = (0, None),
                (verdict, Some(noted)) => noted.verdict = verdict,
            }
        }
        let is_paused = self.is_refused_untested() && suspect.at.elapsed() < PAUSE;
        if suspect.verdict != Verdict::Fails && !is_paused {
            return Ok(());
        }
        let detail = match suspect.status {
            UNAUTHORIZED => {
                "it refuses the gateway's key, which the operator can replace with \
                             `toolbooth gateway secret set`"
            }
            _ => "it fails every call",
        };
        Err(transport::Error::Status { status: suspect.status, detail: detail.into() })
    }

    /// Whether its last calls all got 401, and only another real one can show that this is over.
    pub(super) fn is_refused_untested(&self) -> bool {
        let history = self.history.lock();
        let is_untested = |it: &Suspect| it.verdict == Verdict::Untested;
        history.faults >= STREAK && history.suspect.as_ref().is_some_and(is_untested)
    }

    pub(super) fn warning(&self) -> Option<String> {
        let failures = self.history.lock().failures;
        (failures >= WARNING_STREAK).then(|| format!("its last {failures} calls have failed"))
    }

    async fn test(&self, tool: &Tested<'_>, suspect: &Suspect) -> Verdict {
        let is_refusal = suspect.status == UNAUTHORIZED;
        let fails = |status: Option<u16>| match is_refusal {
            true => status == Some(UNAUTHORIZED),
            false => status.is_some_and(is_fault),
        };
        if tool.record.tool_type != ToolType::Api {
            let refuses =
                is_refusal && fails(tool.status(tool.upstream, NO_FUNCTION, Map::new()).await);
            return if refuses { Verdict::Fails } else { Verdict::Works };
        }

        let mut verdict = Verdict::Untested;
        let own = tool.record.function(&suspect.function);
        match own.and_then(|own| self.test_arguments(own, is_refusal)) {
            Some(arguments) => {
                match fails(tool.status(tool.upstream, &suspect.function, arguments).await) {
                    true => verdict = Verdict::Fails,
                    false => return Verdict::Works,
                }
            }
            None if !is_refusal => return Verdict::Works,
            None => {}
        }
        // One function that is broken, or that is about logging in, says nothing of the rest.
        let others = Vec::from_iter(
            self.readers.iter().filter(|it| it.name() != suspect.function).take(OTHERS),
        );
        if !is_refusal && others.is_empty() && tool.record.functions.len() > 1 {
            return Verdict::Works;
        }
        for other in others {
            let (name, arguments) =
                (other.name(), self.test_arguments(other, true).unwrap_or_default());
            if fails(tool.status(tool.upstream, name, arguments.clone()).await) {
                verdict = Verdict::Fails;
                continue;
            }
            let is_public = match self.keyless.as_ref().filter(|_| is_refusal) {
                Some(keyless) => {
                    !matches!(tool.status(keyless, name, arguments).await, Some(401 | 403))
                }
                None => false,
            };
            if !is_public {
                return Verdict::Works;
            }
        }
        verdict
    }

    /// Arguments with which calling `function` changes nothing. Where `only_key` is to be tested,
    /// they need not be good ones.
    fn test_arguments(&self, function: &Function, only_key: bool) -> Option<Arguments> {
        let needs_arguments = required(function).next().is_some();
        if !only_reads(function) {
            let route = route(function);
            let is_plain = route["path"].as_str().is_none_or(|path| !path.contains('{'));
            let is_refused_anyway = route["method"] == "POST" && is_plain && needs_arguments;
            return (only_key && is_refused_anyway).then(Map::new);
        }
        let good = self.history.lock().good.get(function.name()).cloned();
        let invent =
            |name: &str| (name.into(), example(&function.0["inputSchema"]["properties"][name]));
        good.or_else(|| {
            (only_key || !needs_arguments).then(|| required(function).map(invent).collect())
        })
    }
}

/// The HTTP status of a failure, unless the upstream only asks for patience.
pub(super) fn status_of(error: &transport::Error) -> Option<u16> {
    match error {
        transport::Error::Status { status, .. } if error.retry_after().is_none() => Some(*status),
        _ => None,
    }
}

/// Whether a status can mean that the key is bad, its credit is spent or the service is broken.
fn is_fault(status: u16) -> bool {
    matches!(status, 401..=403 | 500..)
}

fn route(function: &Function) -> &Value {
    function.0.get("_meta").map_or(&Value::Null, |meta| &meta["toolbooth/route"])
}

fn only_reads(function: &Function) -> bool {
    matches!(route(function)["method"].as_str(), Some("GET" | "HEAD"))
}

fn required(function: &Function) -> impl Iterator<Item = &str> {
    let names = function.0.get("inputSchema").and_then(|schema| schema["required"].as_array());
    names.into_iter().flatten().filter_map(Value::as_str)
}

fn example(schema: &Value) -> Value {
    let given =
        [&schema["default"], &schema["example"], &schema["examples"][0], &schema["enum"][0]];
    given.into_iter().find(|it| !it.is_null()).cloned().unwrap_or(json!(1))
}
