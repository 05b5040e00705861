//! What a toolset asks to be allowed.

use std::collections::BTreeSet;

use serde::Serialize;
use strum::VariantNames;

use super::ToolsetError;

/// The `metadata` key that lists capabilities.
pub(super) const KEY: &str = "stellar-agent-capabilities";

/// Something that a toolset may do. None of them lifts a limit of the owner's policy.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Capability {
    /// Read the balance.
    ReadBalance,
    /// Get price quotes.
    ProposeTransaction,
    /// Grants nothing here.
    SuggestDestination,
    /// Search the registry, and read receipts.
    ObserveEvent,
    /// Make paid calls.
    SignPayment,
    /// Grants nothing here.
    ReadRules,
    /// Grants nothing here.
    SignRuleCreate,
}

pub(super) fn parse(list: &str) -> Result<BTreeSet<Capability>, ToolsetError> {
    let refuse = |token: &str| {
        let reason = match token {
            "sign-transaction" => {
                "a toolset never gets sign-transaction: for paid calls, ask for sign-payment".into()
            }
            _ => format!(
                "{token:?} is unknown: separate these with spaces: {}",
                Capability::VARIANTS.join(" ")
            ),
        };
        ToolsetError::invalid(KEY, reason)
    };
    list.split_ascii_whitespace().map(|token| token.parse().map_err(|_| refuse(token))).collect()
}
