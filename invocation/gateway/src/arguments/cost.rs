//! The most steps that a validator can take on a value, not counting the subschemas that it links.
//!
//! A step is about one item or member visited, or 64 bytes of a schema or a string read.

use fancy_regex::{Assertion, Expr, LookAround};
use serde_json::{Map, Value};

const STEP_BYTES: u64 = 64;

/// Remembering one result. It bounds the memory that results take.
pub(super) const RESULT: u64 = 16;
/// Making one error. It bounds the memory that errors take.
pub(super) const ERROR: u64 = 128;
/// Backtracks that a pattern in `patternProperties` may take on one key.
pub(super) const KEY_BACKTRACKS: usize = 1000;

/// The crate's checks of these take time that grows with the square of the length.
const QUADRATIC_FORMATS: [&str; 4] = ["regex", "hostname", "idn-hostname", "idn-email"];

#[derive(Default)]
pub(super) struct Cost {
    schema_bytes: u64,
    /// How many times it goes over the value's bytes, items or members.
    passes: u64,
    /// How many times it parses a string, for a `format` or `contentEncoding`.
    parses: u64,
    quadratic_parses: u64,
    /// Each pattern that keys are matched with, and how many times.
    key_patterns: Vec<(PatternCost, u64)>,
}

impl Cost {
    /// Counts `passes` evaluations of `keywords`. Returns their size in bytes.
    pub(super) fn add(
        &mut self,
        keywords: &Map<String, Value>,
        passes: u64,
        asserts_formats: bool,
    ) -> u64 {
        let bytes = serde_json::to_vec(keywords).map_or(0, |json| json.len() as u64);
        let add = |sum: &mut u64, each: u64| *sum = sum.saturating_add(each.saturating_mul(passes));
        add(&mut self.schema_bytes, bytes);
        add(&mut self.passes, 1);
        if asserts_formats {
            let format = keywords.get("format").and_then(Value::as_str);
            let has_content = keywords.keys().any(|keyword| keyword.starts_with("content"));
            add(&mut self.parses, (format.is_some() || has_content).into());
            let is_quadratic = format.is_some_and(|format| QUADRATIC_FORMATS.contains(&format));
            add(&mut self.quadratic_parses, is_quadratic.into());
        }
        let patterns = keywords.get("patternProperties").and_then(Value::as_object);
        let patterns = patterns.into_iter().flat_map(Map::keys);
        self.key_patterns.extend(patterns.map(|pattern| (PatternCost::new(pattern), passes)));
        bytes
    }

    pub(super) fn backtracks_on_keys(&self) -> bool {
        self.key_patterns.iter().any(|(pattern, _)| pattern.backtracks)
    }

    pub(super) fn of(&self, value: &Value) -> u64 {
        let pass = |steps: u64| self.passes.saturating_mul(steps);
        let steps = match value {
            Value::String(text) => {
                let bytes = text.len() as u64;
                sum([
                    pass(1 + bytes / STEP_BYTES),
                    self.parses.saturating_mul(bytes / 8),
                    self.quadratic_parses.saturating_mul(bytes.saturating_mul(bytes) / 8),
                ])
            }
            Value::Array(items) => pass(1 + items.len() as u64),
            Value::Object(members) => {
                let bytes = members.keys().map(|key| key.len() as u64).sum::<u64>();
                let (keys, longest) = (members.len() as u64, members.keys().map(String::len).max());
                let matches = self.key_patterns.iter().map(|(pattern, passes)| {
                    let each = pattern.of(longest.unwrap_or(0), KEY_BACKTRACKS);
                    each.saturating_mul(keys).saturating_mul(*passes)
                });
                sum(matches.chain([pass(1 + keys + bytes / STEP_BYTES)]))
            }
            _ => pass(1),
        };
        steps.saturating_add(self.schema_bytes / STEP_BYTES)
    }
}

fn sum(steps: impl IntoIterator<Item = u64>) -> u64 {
    steps.into_iter().fold(0, u64::saturating_add)
}

/// What makes a regular expression slow.
#[derive(Default)]
pub(super) struct PatternCost {
    /// The states of its automaton, any number of which can be active at each byte.
    states: u64,
    /// Whether it needs the backtracking engine, as a look-around or a back-reference does.
    pub(super) backtracks: bool,
    /// Whether it can scan the text again at each byte, with no backtrack to count.
    rescans: bool,
}

impl PatternCost {
    pub(super) fn new(pattern: &str) -> Self {
        let mut cost = Self::default();
        // What only ECMAScript's syntax allows, such as `\cA`, is priced by its length.
        let tree = Expr::parse_tree(pattern);
        cost.states = tree.map_or(pattern.len() as u64, |tree| cost.survey(&tree.expr, false));
        cost
    }

    /// The steps of one match on `bytes`, which is stopped after this many backtracks.
    pub(super) fn of(&self, bytes: usize, backtracks: usize) -> u64 {
        let bytes = bytes as u64;
        let scan = 1 + bytes.saturating_mul(self.states.saturating_add(16)) / STEP_BYTES;
        let rescans = match self.backtracks {
            true => backtracks as u64 + if self.rescans { bytes } else { 0 },
            false => 0,
        };
        scan.saturating_add(rescans.saturating_mul(1 + 2 * bytes / STEP_BYTES))
    }

    /// Returns the states of `expr`.
    fn survey(&mut self, expr: &Expr, repeated: bool) -> u64 {
        use Assertion::{EndLine, EndText, StartLine, StartText};
        match expr {
            Expr::Empty | Expr::Any { .. } | Expr::Delegate { .. } => 1,
            Expr::Assertion(StartText | EndText | StartLine { .. } | EndLine { .. }) => 1,
            Expr::Literal { val, .. } => val.len() as u64,
            Expr::Concat(parts) | Expr::Alt(parts) => {
                sum(parts.iter().map(|part| self.survey(part, repeated)))
            }
            Expr::Group(inner) => self.survey(inner, repeated),
            Expr::Repeat { child, lo, hi, .. } => {
                let copies = if *hi == usize::MAX { *lo } else { *hi }.max(1);
                self.survey(child, repeated || *hi > 1).saturating_mul(copies as u64)
            }
            Expr::LookAround(inner, LookAround::LookAheadNeg | LookAround::LookBehindNeg) => {
                self.backtracks = true;
                self.survey(inner, repeated)
            }
            Expr::LookAround(inner, _) | Expr::AtomicGroup(inner) => {
                (self.backtracks, self.rescans) = (true, self.rescans || repeated);
                self.survey(inner, repeated)
            }
            _ => {
                self.backtracks = true;
                1
            }
        }
    }
}
