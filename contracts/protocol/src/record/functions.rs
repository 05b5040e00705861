//! A tool's functions, and how they travel: canonical JSON, zlib, then parts.

use std::collections::HashSet;

use miniz_oxide::{
    deflate::compress_to_vec_zlib,
    inflate::{TINFLStatus, decompress_to_vec_zlib_with_limit},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    RecordError,
    check::{ensure, holds_nul, too_large},
};
use crate::{Hash, limits};

const BEST_COMPRESSION: u8 = 9;

/// One callable function: an MCP `Tool` object with every key kept, unknown ones too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Function(pub Map<String, Value>);

impl Function {
    /// Its name. Never empty in a valid record.
    pub fn name(&self) -> &str {
        self.text("name")
    }

    /// Its title, or nothing.
    pub fn title(&self) -> &str {
        self.text("title")
    }

    /// Its description, or nothing.
    pub fn description(&self) -> &str {
        self.text("description")
    }

    fn text(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default()
    }
}

/// Functions that are ready to upload.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PackedFunctions {
    /// The keccak-256 of their RFC 8785 form.
    pub hash: Hash,
    /// That form, compressed and cut into the arguments of `upload`.
    pub parts: Vec<Vec<u8>>,
}

/// Checks and packs `functions`. An empty list needs no upload, and gives `None`.
pub fn pack_functions(functions: &[Function]) -> Result<Option<PackedFunctions>, RecordError> {
    if functions.is_empty() {
        return Ok(None);
    }
    let json = canonical(functions)?;
    let compressed = compress_to_vec_zlib(&json, BEST_COMPRESSION);
    let parts = compressed.chunks(limits::PART_BYTES).map(Vec::from).collect();
    Ok(Some(PackedFunctions { hash: Hash::keccak(json), parts }))
}

/// Reads functions back from their parts, joined in order, and checks them against `hash`.
///
/// Time and memory are bounded by the size limit, whatever the input.
pub fn unpack_functions(compressed: &[u8], hash: Hash) -> Result<Vec<Function>, RecordError> {
    let invalid = |reason: String| RecordError::field("functions", reason);
    let json = decompress_to_vec_zlib_with_limit(compressed, limits::FUNCTIONS_BYTES).map_err(
        |error| match error.status {
            TINFLStatus::HasMoreOutput => {
                invalid(format!("they inflate past the limit of {} bytes", limits::FUNCTIONS_BYTES))
            }
            _ => invalid("the upload is incomplete, or is not zlib data".into()),
        },
    )?;
    let functions: Vec<Function> =
        serde_json::from_slice(&json).map_err(|error| invalid(format!("invalid JSON: {error}")))?;

    // One hash must mean one value, so the result is read from the form that was hashed.
    let json = canonical(&functions)?;
    ensure(Hash::keccak(&json) == hash, "functions", "they do not match the manifest's hash")?;
    serde_json::from_slice(&json).map_err(|error| invalid(error.to_string()))
}

/// Checks `functions`, and gives their RFC 8785 form.
pub(super) fn canonical(functions: &[Function]) -> Result<Vec<u8>, RecordError> {
    let mut names = HashSet::new();
    for (index, function) in functions.iter().enumerate() {
        let field = |key: &str| format!("functions[{index}].{key}");
        let has_schema = function.0.get("inputSchema").is_some_and(Value::is_object);
        ensure(!function.name().is_empty(), &field("name"), "is required, as text")?;
        ensure(names.insert(function.name()), &field("name"), "repeats an earlier function's")?;
        ensure(has_schema, &field("inputSchema"), "is required, as a JSON Schema object")?;
        for (key, value) in &function.0 {
            // The list and the function are the first two levels.
            if depth(value) + 2 > limits::FUNCTIONS_DEPTH {
                let reason = format!("nests deeper than the limit of {}", limits::FUNCTIONS_DEPTH);
                return Err(RecordError::field(field(&key.escape_debug().to_string()), reason));
            }
            let nul = key.contains('\0') || holds_nul(value);
            ensure(!nul, &field(&key.escape_debug().to_string()), "holds a NUL character")?;
        }
    }
    let json = serde_json_canonicalizer::to_vec(&functions)
        .map_err(|error| RecordError::field("functions", error))?;
    if json.len() > limits::FUNCTIONS_BYTES {
        return Err(too_large("functions", json.len(), limits::FUNCTIONS_BYTES));
    }
    Ok(json)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Whether RFC 8785, whose numbers are doubles, may round an integer in `functions`.
pub(super) fn rounds_an_integer(functions: &[Function]) -> bool {
    fn rounds(value: &Value) -> bool {
        match value {
            Value::Number(number) => number.as_i128().is_some_and(|n| n.unsigned_abs() > 1 << 53),
            Value::Array(items) => items.iter().any(rounds),
            Value::Object(map) => map.values().any(rounds),
            _ => false,
        }
    }
    functions.iter().flat_map(|function| function.0.values()).any(rounds)
}
