//! An owner's caps, and what tools may do.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Address, Amount, Function};

/// An owner's limits. The default pays for nothing, and asks before anything that may write.
///
/// Its own three caps are in the chain's token, and allow nothing in a registry that has an asset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Policy {
    /// The highest price of one call.
    pub per_call: Option<Amount>,
    /// The most that any one tool is paid in a UTC day. It counts prices, and the existential
    /// deposits that open its payees' accounts.
    pub per_tool: Option<Amount>,
    /// The budget for a UTC day. It counts prices, chain fees, and deposits that are not yet spent.
    pub per_day: Option<Amount>,
    /// Whether a record may lead to a private address. Unset, it may on a dev chain on loopback.
    pub allow_private: Option<bool>,
    /// What tools may do.
    pub security: ToolSecurity,
    /// The caps for registries that are priced in an ERC-20, by its address.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub assets: BTreeMap<Address, Caps>,
}

/// An owner's caps in one asset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Caps {
    /// The highest price of one call.
    pub per_call: Option<Amount>,
    /// The most that any one tool is paid in a UTC day.
    pub per_tool: Option<Amount>,
    /// The budget for a UTC day. It counts prices, deposits that are not yet spent, and the fees and
    /// swaps that the asset pays for.
    pub per_day: Option<Amount>,
    /// The most of the chain's token that fees take in a UTC day. With a budget, the default is 1.
    pub fees_per_day: Option<Amount>,
}

impl Caps {
    /// The cap on fees that is in force.
    pub fn fee_cap(&self) -> Option<Amount> {
        self.fees_per_day.or(self.per_day.map(|_| Amount::TOKEN))
    }

    fn within(self, other: Self) -> Self {
        let lower = |ours: Option<Amount>, theirs| ours.into_iter().chain(theirs).min();
        Self {
            per_call: lower(self.per_call, other.per_call),
            per_tool: lower(self.per_tool, other.per_tool),
            per_day: lower(self.per_day, other.per_day),
            fees_per_day: lower(self.fees_per_day, other.fees_per_day),
        }
    }
}

/// What tools may do, and what a tool's program is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ToolSecurity {
    /// What runs without a question.
    pub autonomy: Autonomy,
    /// The folder in which an approved program starts, and which it may read and write.
    pub workspace: Option<PathBuf>,
    /// The names of the environment variables that such a program is given.
    pub forwarded_env: Vec<String>,
    /// Whether such a program runs with all of its user's rights, as it must without Landlock.
    pub no_sandbox: bool,
}

/// How much an agent may do alone.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Autonomy {
    /// Only functions that read, within the caps.
    Readonly,
    /// The owner is asked before a write or a payment.
    #[default]
    Supervised,
    /// Anything within the caps.
    Full,
}

/// What a function does to the world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Category {
    /// It changes nothing.
    Read,
    /// It may change something.
    #[default]
    Write,
    /// It reads, and may change something.
    ReadWrite,
}

impl Policy {
    /// The caps in `asset`, or with none in the chain's token, where the budget counts the fees.
    pub fn caps(&self, asset: Option<Address>) -> Caps {
        let Self { per_call, per_tool, per_day, .. } = *self;
        match asset {
            Some(asset) => self.assets.get(&asset).copied().unwrap_or_default(),
            None => Caps { per_call, per_tool, per_day, fees_per_day: None },
        }
    }

    /// Replaces those caps.
    pub fn set_caps(&mut self, asset: Option<Address>, caps: Caps) {
        match asset {
            Some(asset) if caps == Caps::default() => _ = self.assets.remove(&asset),
            Some(asset) => _ = self.assets.insert(asset, caps),
            None => {
                (self.per_call, self.per_tool, self.per_day) =
                    (caps.per_call, caps.per_tool, caps.per_day)
            }
        }
    }

    /// This policy, made no looser than the caps and the `readonly` that the owner has `stored`.
    pub(crate) fn within(&self, stored: &Self) -> Self {
        let allow_private = self.allow_private.or(stored.allow_private);
        let mut policy = Self { allow_private, ..self.clone() };
        for asset in stored.assets.keys().copied().map(Some).chain([None]) {
            policy.set_caps(asset, self.caps(asset).within(stored.caps(asset)));
        }
        policy.security.no_sandbox &= stored.security.no_sandbox;
        if stored.security.autonomy == Autonomy::Readonly {
            policy.security.autonomy = Autonomy::Readonly;
        }
        policy
    }
}

impl Category {
    /// What `function`'s annotations claim. With none, or with two that disagree, it writes.
    pub fn of(function: &Function) -> Self {
        let hint = |name| function.0.get("annotations").is_some_and(|hints| hints[name] == true);
        if hint("readOnlyHint") && !hint("destructiveHint") { Self::Read } else { Self::Write }
    }
}
