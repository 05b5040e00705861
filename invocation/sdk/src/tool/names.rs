//! Names that model providers accept.

use toolbooth_protocol::Hash;

const PROVIDER_CHARS: usize = 64;
/// Hex digits of a hash that tell apart the names which sanitising would merge.
const SUFFIX_CHARS: usize = 8;

/// Turns each character outside `[A-Za-z0-9_-]` into one `_`.
///
/// Results can collide, or be too long: a [`ToolSet`](crate::ToolSet) deals with both.
pub fn sanitize_tool_name(name: &str) -> String {
    name.replace(|c| !is_safe(c), "_")
}

/// As [`sanitize_tool_name`], but keeps `.` too, for the providers that take it.
pub fn sanitize_tool_name_lenient(name: &str) -> String {
    name.replace(|c| !is_safe(c) && c != '.', "_")
}

/// A name that providers accept and that is not `taken`: `name` itself, or `label` and a hash.
///
/// It depends on the other tools only if one has it already, so it lasts from run to run.
pub(crate) fn provider_name(name: &str, label: &str, taken: impl Fn(&str) -> bool) -> String {
    let fits = (1..=PROVIDER_CHARS).contains(&name.len()) && name.chars().all(is_safe);
    if fits && !taken(name) {
        return name.into();
    }
    let mut stem = sanitize_tool_name(label);
    stem.truncate(PROVIDER_CHARS - 1 - SUFFIX_CHARS);
    let mut hash = Hash::keccak(name);
    loop {
        let [a, b, c, d, ..] = hash.0;
        let candidate = format!("{stem}_{:0SUFFIX_CHARS$x}", u32::from_be_bytes([a, b, c, d]));
        if !taken(&candidate) {
            return candidate;
        }
        hash = Hash::keccak(hash.0);
    }
}

fn is_safe(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
