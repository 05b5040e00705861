//! The keywords that are not left to the crate: those whose work is counted as it goes, since the size
//! of a value does not bound it, and `multipleOf`.

use std::{
    collections::{BTreeMap, HashSet},
    hash::{Hash, Hasher},
    iter, mem,
};

use jsonschema::{
    Keyword, PatternOptions, ValidationError, Validator, error::ValidationErrorKind, ext::cmp,
};
use serde_json::{Map, Number, Value, json};

use super::{check::spend, cost::PatternCost};

/// The engine does not say how many backtracks a match took, so it gets these limits in turn, and
/// each is paid for in full. Nearly every match ends within the first.
const BACKTRACKS: [usize; 6] = [16, 128, 1024, 4096, 16_384, 100_000];

pub(super) struct Pattern {
    cost: PatternCost,
    attempts: Vec<(usize, Validator)>,
}

impl Pattern {
    pub(super) fn new(pattern: &Value) -> Result<Self, ValidationError<'static>> {
        let cost = PatternCost::new(pattern.as_str().unwrap_or_default());
        let limits = &BACKTRACKS[..if cost.backtracks { BACKTRACKS.len() } else { 1 }];
        let attempts = limits.iter().map(|&limit| {
            let options = PatternOptions::fancy_regex().backtrack_limit(limit);
            let options = jsonschema::options().with_pattern_options(options);
            options.build(&json!({ "pattern": pattern })).map(|validator| (limit, validator))
        });
        Ok(Self { attempts: attempts.collect::<Result<_, _>>()?, cost })
    }
}

impl Keyword for Pattern {
    fn validate<'i>(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        let Some(text) = value.as_str() else { return Ok(()) };
        for (limit, validator) in &self.attempts {
            if !spend(self.cost.of(text.len(), *limit)) {
                break;
            }
            match validator.validate(value) {
                Err(error)
                    if matches!(
                        error.kind(),
                        ValidationErrorKind::BacktrackLimitExceeded { .. }
                    ) => {}
                result => return result,
            }
        }
        // Whether it matches is unknown, so the whole check has no answer.
        spend(u64::MAX);
        Err(ValidationError::custom("the pattern takes too long"))
    }

    fn is_valid(&self, value: &Value) -> bool {
        self.validate(value).is_ok()
    }
}

/// In decimal, as JSON writes numbers. The crate divides binary fractions, by which 16714.83 is no
/// multiple of 0.01, and refuses every negative number.
pub(super) struct MultipleOf {
    complaint: String,
    /// Its digits, and their power of ten. `None` for zero, or more digits than anyone means.
    divisor: Option<(u64, i64)>,
}

impl MultipleOf {
    pub(super) fn new(divisor: &Value) -> Self {
        let read = |(digits, power): (String, i64)| Some((digits.parse().ok()?, power));
        let complaint = format!("value is not a multiple of {divisor}");
        Self { complaint, divisor: divisor.as_number().map(decimal).and_then(read) }
    }
}

impl Keyword for MultipleOf {
    fn is_valid(&self, value: &Value) -> bool {
        let Some((number, (divisor, unit))) = value.as_number().zip(self.divisor) else {
            return true;
        };
        let (digits, power) = decimal(number);
        // A divisor has fewer than 64 factors of 2 or 5, so further zeros change nothing.
        let zeros = iter::repeat_n(b'0', power.saturating_sub(unit).clamp(0, 64) as usize);
        let next =
            |rest: u128, digit: u8| (rest * 10 + u128::from(digit - b'0')) % u128::from(divisor);
        spend(2)
            && (digits.is_empty()
                || power >= unit && digits.bytes().chain(zeros).fold(0, next) == 0)
    }

    fn validate<'i>(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(value)
            .then_some(())
            .ok_or_else(|| ValidationError::custom(self.complaint.clone()))
    }
}

/// A number's digits without the zeros that end them, and the power of ten of the last.
fn decimal(number: &Number) -> (String, i64) {
    let text = number.to_string();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{fraction}", whole.trim_start_matches('-'));
    let kept = digits.trim_end_matches('0');
    let shift = (digits.len() - kept.len()) as i64 - fraction.len() as i64;
    (kept.into(), exponent.parse().unwrap_or(i64::MIN).saturating_add(shift))
}

/// The crate's own hash is the same for many distinct items, such as `[[]]` and `[[], []]`, or
/// large integers that round to one `f64`. It then compares each with all the others.
pub(super) struct UniqueItems(pub(super) bool);

impl Keyword for UniqueItems {
    fn is_valid(&self, value: &Value) -> bool {
        let Some(items) = value.as_array().filter(|_| self.0) else { return true };
        let mut seen = HashSet::new();
        items.iter().all(|item| spend(size(item)) && seen.insert(Item(item)))
    }

    fn validate<'i>(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        let repeats = || ValidationError::custom("value has non-unique elements");
        self.is_valid(value).then_some(()).ok_or_else(repeats)
    }
}

fn size(value: &Value) -> u64 {
    2 + match value {
        Value::String(text) => text.len() as u64 / 64,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| key.len() as u64 / 64 + size(member)).sum()
        }
        _ => 0,
    }
}

/// Equal as JSON Schema has it: 1 is 1.0, and the order of keys does not matter.
struct Item<'a>(&'a Value);

impl PartialEq for Item<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (Value::Array(ours), Value::Array(theirs)) => {
                ours.iter().map(Item).eq(theirs.iter().map(Item))
            }
            (Value::Object(ours), Value::Object(theirs)) => members(ours) == members(theirs),
            (ours, theirs) => cmp::equal(ours, theirs),
        }
    }
}

impl Eq for Item<'_> {}

impl Hash for Item<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        mem::discriminant(self.0).hash(hasher);
        match self.0 {
            Value::Null => {}
            Value::Bool(flag) => flag.hash(hasher),
            Value::String(text) => text.hash(hasher),
            Value::Number(number) => {
                let float = number.as_f64().unwrap_or_default();
                let integer = number.as_i64().map(i128::from).or(number.as_u64().map(i128::from));
                // Adding zero turns -0 into 0.
                (integer.unwrap_or(float as i128), (float + 0.0).to_bits()).hash(hasher);
            }
            Value::Array(items) => Vec::from_iter(items.iter().map(Item)).hash(hasher),
            Value::Object(object) => members(object).hash(hasher),
        }
    }
}

/// Sorted, which a `Map` is not in a build with `preserve_order`.
fn members(object: &Map<String, Value>) -> BTreeMap<&String, Item<'_>> {
    object.iter().map(|(key, member)| (key, Item(member))).collect()
}
