//! Numbers, times and names as people read them.

use toolbooth_protocol::{Amount, Hash, MARKETPLACE_COMMISSION_BPS, ToolType};

use crate::query::{Tool, calendar};

const DECIMALS: usize = Amount::TOKEN.0.ilog10() as usize;
/// Digits after a fraction's leading zeros that a total keeps.
const BRIEF_DIGITS: usize = 4;

/// `1234567` as `1,234,567`.
pub(super) fn number(value: impl ToString) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 tool`, or `2 tools`.
pub(super) fn count(value: impl ToString, noun: &str) -> String {
    let number = number(value);
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// Atto-tokens as tokens, exactly. It works on the digits, since a total can pass 2^128.
pub(super) fn tokens(atto: impl ToString) -> String {
    let digits = format!("{:0>1$}", atto.to_string(), DECIMALS + 1);
    let (whole, fraction) = digits.split_at(digits.len() - DECIMALS);
    trim_fraction(&format!("{}.{fraction}", number(whole)))
}

/// As [`tokens`], rounded down to a few decimal places, but never to zero.
pub(super) fn brief_tokens(atto: impl ToString) -> String {
    let exact = tokens(atto);
    let Some((whole, fraction)) = exact.split_once('.') else { return exact };
    let zeros = if whole == "0" { fraction.find(|digit| digit != '0').unwrap_or(0) } else { 0 };
    trim_fraction(&format!("{whole}.{fraction:.0$}", zeros + BRIEF_DIGITS))
}

fn trim_fraction(decimal: &str) -> String {
    decimal.trim_end_matches('0').trim_end_matches('.').into()
}

pub(super) fn commission_percent() -> f64 {
    f64::from(MARKETPLACE_COMMISSION_BPS) / 100.0
}

/// A span of time, in the largest unit of which it has two.
pub(super) fn duration(seconds: u64) -> String {
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "second"));
    count(seconds / size, unit)
}

/// In RFC 3339.
pub(super) fn instant(seconds: &u64) -> String {
    calendar::timestamp(*seconds)
}

/// The two ends of an address or a hash.
pub(super) fn short(hex: &str) -> String {
    match (hex.get(..8), hex.get(hex.len().saturating_sub(6)..)) {
        (Some(start), Some(end)) => format!("{start}…{end}"),
        _ => hex.into(),
    }
}

/// A part of an element's id, for any text. An update keeps the element that has the same id.
pub(super) fn key(text: &str) -> String {
    Hash::keccak(text).to_string()[2..18].into()
}

/// A mean rating, rounded down to one decimal place, so that it passes a filter of what it shows.
pub(super) fn stars(mean: &f64) -> String {
    let tenths = (mean * 100.0).round() as u32 / 10;
    format!("{}.{}", tenths / 10, tenths % 10)
}

pub(super) fn tool_type(name: &str) -> &str {
    match name.parse() {
        Ok(ToolType::Mcp) => "MCP",
        Ok(ToolType::McpSse) => "MCP over SSE",
        Ok(ToolType::McpStdio) => "MCP over stdio",
        Ok(ToolType::Api) => "REST API",
        Ok(ToolType::Native) => "Native",
        _ => name,
    }
}

/// `active`, `paused`, `silent`, `deprecated` or `invalid`.
pub(super) fn condition(tool: &Tool) -> &str {
    match tool.invalid_reason {
        Some(_) => "invalid",
        None => tool.inactive_reason.as_ref().unwrap_or(&tool.status),
    }
}

/// Whether it has a price, and nowhere to spend a payment.
pub(super) fn lacks_gateway(tool: &Tool) -> bool {
    tool.price_per_call != "0" && tool.gateway.is_none()
}

/// The letter on a tool's badge. Of `@scope/name`, it is the name's.
pub(super) fn initial(name: &str) -> char {
    name.rsplit('/').flat_map(str::chars).find(|c| c.is_alphanumeric()).unwrap_or('#')
}

/// Which of the style sheet's tints an id or address has.
pub(super) fn tint(id: &str) -> u8 {
    id.bytes().fold(0, u8::wrapping_add) % 6
}
