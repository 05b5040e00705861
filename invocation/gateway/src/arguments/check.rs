//! One check: the callback from one subschema's validator into another's, and its count of steps.

use std::{cell::RefCell, collections::HashMap, ptr, sync::Arc};

use jsonschema::{Keyword, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::Value;

use super::cost::{self, Cost};

/// Subschemas within one another, which is what takes up the stack.
const DEPTH: usize = 512;
/// Characters in a number, which is parsed again for each comparison.
const NUMBER_CHARS: usize = 128;

/// The keyword that stands for a subschema. Its value is that one's index.
pub(super) const LINK: &str = "toolbooth:subschema";

pub(super) struct Subschema {
    pub(super) validator: Validator,
    pub(super) cost: Cost,
    /// One, plus the levels of subschemas that are written out in it.
    pub(super) levels: usize,
    /// Whether several links lead to it. Every cycle has such a subschema.
    pub(super) is_shared: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Valid,
    Invalid(String),
    /// They are invalid, and the steps ran out while finding out where.
    Unexplained,
    TooCostly,
}

#[derive(Default)]
struct State {
    subschemas: Arc<[Subschema]>,
    /// `None` once the check has been stopped.
    steps_left: Option<u64>,
    depth: usize,
    too_deep: bool,
    /// By the subschema's index and the value's address.
    results: HashMap<(usize, usize), bool>,
    last_failed: usize,
}

thread_local! {
    /// A custom keyword gets no context from the crate.
    static STATE: RefCell<State> = RefCell::default();
}

/// Checks `arguments` against the first of `subschemas`.
pub(super) fn check(subschemas: &Arc<[Subschema]>, arguments: &Value, steps: u64) -> Verdict {
    STATE.set(State {
        subschemas: subschemas.clone(),
        steps_left: Some(steps),
        ..State::default()
    });
    let verdict = match has_plain_numbers(arguments) {
        false => Verdict::Invalid(format!(
            "arguments: a number is out of range, or over the limit of {NUMBER_CHARS} characters"
        )),
        true if is_valid(0, arguments) => Verdict::Valid,
        true => Verdict::Unexplained,
    };
    // Once it is stopped, every subschema fails, and a `not` turns that into a pass.
    let verdict = match STATE.with_borrow(|state| (state.too_deep, state.steps_left)) {
        (true, _) => Verdict::Invalid(format!(
            "arguments: they are nested deeper than the limit of {DEPTH} subschemas"
        )),
        (_, None) => Verdict::TooCostly,
        _ if verdict == Verdict::Unexplained => {
            explain(subschemas, arguments).map_or(verdict, Verdict::Invalid)
        }
        _ => verdict,
    };
    STATE.take();
    verdict
}

/// Takes `steps` from what is left. If this gives false, the work must not be done.
pub(super) fn spend(steps: u64) -> bool {
    STATE.with_borrow_mut(|state| {
        state.steps_left = state.steps_left.and_then(|left| left.checked_sub(steps));
        state.steps_left.is_some()
    })
}

/// The crate panics on a number that is no `f64`, which `arbitrary_precision` lets through.
fn has_plain_numbers(value: &Value) -> bool {
    spend(1)
        && match value {
            Value::Number(number) => {
                number.as_f64().is_some() && number.to_string().len() <= NUMBER_CHARS
            }
            Value::Array(items) => items.iter().all(has_plain_numbers),
            Value::Object(members) => members.values().all(has_plain_numbers),
            _ => true,
        }
}

fn is_valid(index: usize, value: &Value) -> bool {
    let key = (index, ptr::from_ref(value).addr());
    let (subschemas, known) =
        STATE.with_borrow(|state| (state.subschemas.clone(), state.results.get(&key).copied()));
    if let Some(known) = known {
        return spend(1) && known;
    }
    let Subschema { validator, cost, levels, is_shared } = &subschemas[index];
    // The crate checks a key as a temporary string, so a string's address may come up again.
    let remembered = *is_shared && (value.is_array() || value.is_object());
    if !spend(cost.of(value).saturating_add(if remembered { cost::RESULT } else { 0 })) {
        return false;
    }

    let too_deep = STATE.with_borrow_mut(|state| {
        if *is_shared {
            // As in the crate, a subschema that comes back to itself on the same value passes.
            state.results.insert(key, true);
        }
        state.depth += levels;
        if state.depth > DEPTH {
            (state.too_deep, state.steps_left) = (true, None);
        }
        state.too_deep
    });
    let valid = !too_deep && validator.is_valid(value);
    STATE.with_borrow_mut(|state| {
        state.depth -= levels;
        match remembered {
            true => state.results.insert(key, valid),
            false => state.results.remove(&key),
        }
    });
    valid
}

/// Follows the first error from one subschema into the next, so that errors never pile up.
fn explain(subschemas: &[Subschema], arguments: &Value) -> Option<String> {
    let (mut index, mut value, mut path) = (0, arguments, String::new());
    for _ in 0..DEPTH {
        let Subschema { validator, cost, levels, .. } = &subschemas[index];
        // Where subschemas are written out in place, the crate collects an error for each misfit.
        let errors = if *levels > 1 { cost::ERROR } else { 1 };
        spend(cost.of(value).saturating_mul(errors)).then_some(())?;
        let error = validator.validate(value).err().filter(|_| spend(1))?;

        path += error.instance_path().as_str();
        if !matches!(error.kind(), ValidationErrorKind::Custom { keyword, .. } if keyword == LINK) {
            return Some(format!("arguments{path}: {}", error.masked()));
        }
        index = STATE.with_borrow(|state| state.last_failed);
        value = value.pointer(error.instance_path().as_str())?;
    }
    None
}

/// The [`LINK`] to the subschema with this index.
pub(super) struct Link(pub(super) usize);

impl Keyword for Link {
    fn is_valid(&self, value: &Value) -> bool {
        is_valid(self.0, value)
    }

    fn validate<'i>(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            return Ok(());
        }
        STATE.with_borrow_mut(|state| state.last_failed = self.0);
        Err(ValidationError::custom("a name or value does not fit the schema"))
    }
}
