//! What a seller asks of `gateway add`.

use std::time::Duration;

use toolbooth_protocol::{Account, Amount, Revision, ToolId};
use toolbooth_transport::Natives;
use url::Url;

use super::source::Import;

/// What to sell, and on what terms. What is left out stays as the registered tool has it.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct AddOptions {
    /// A registered tool. Without it, the source is a new tool, or the signer's one of that name.
    pub tool: Option<ToolId>,
    /// Approves only this revision. Another owner's tool that runs a command needs it.
    pub revision: Option<Revision>,
    /// The tool's source and key.
    pub import: Import,
    /// The price of one call, and the most that any function costs.
    pub price: Option<Amount>,
    /// Lower prices for single functions, by name. The tool's own price removes an earlier one.
    pub function_prices: Vec<(String, Amount)>,
    /// Whether the upstream may lower the charge for a call that a voucher pays for.
    pub metered: Option<bool>,
    /// The longest that a call may take, as a job. Zero makes calls plain ones again.
    pub job_timeout: Option<Duration>,
    /// Where the creator's share goes.
    pub wallet: Option<Account>,
    /// Where agents reach this gateway. On a dev chain the default is where it listens.
    pub public_url: Option<Url>,
    /// Replaces the registered functions with those that the tool has now. It sells none that
    /// was not sold before.
    pub refresh: bool,
    /// Sells every function that the tool has now, those that were left out too.
    pub all_functions: bool,
    /// Arguments that the gateway sets, each as its name and its value. Buyers neither see nor set
    /// them. A value is taken as text where that fits the argument, and else as JSON.
    pub fix: Vec<(String, String)>,
    /// Arguments that were fixed before, and that buyers may set again.
    pub unfix: Vec<String>,
    /// What to keep in the operator's account. The default follows the chain's fees.
    pub operator_funds: Option<Amount>,
    /// Takes the tool from another gateway, though that one may be owed money.
    pub force: bool,
    /// The `native` tools that the gateway runs.
    pub natives: Natives,
}

impl AddOptions {
    /// Whether the tool's functions must be read again.
    pub(super) fn changes_functions(&self) -> bool {
        let changes_arguments = !self.fix.is_empty() || !self.unfix.is_empty();
        self.refresh || self.all_functions || self.import.chooses() || changes_arguments
    }

    /// Whether a source is meant to replace a registered tool's functions. That it has the tool's
    /// name may be a coincidence.
    pub(super) fn replaces_functions(&self) -> bool {
        self.refresh || self.tool.is_some() && self.changes_functions()
    }
}
