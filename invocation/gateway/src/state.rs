//! What calls, claims, heartbeats and the health check all read. It does no work of its own.

use std::sync::Arc;

use toolbooth_client::Registry;
use toolbooth_protocol::Amount;

use crate::{
    catalogue::Catalogue,
    chain::ChainView,
    config::Config,
    error::Result,
    folder::SettingsFile,
    ledger::Ledger,
    log::CallLog,
    operator::{Funds, Operator},
    telemetry::Telemetry,
};

pub(crate) struct GatewayState {
    pub(crate) registry: Registry,
    pub(crate) config: Config,
    pub(crate) settings: SettingsFile,
    pub(crate) operator: Operator,
    pub(crate) catalogue: Catalogue,
    pub(crate) chain: ChainView,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) log: CallLog,
    pub(crate) telemetry: Telemetry,
}

impl GatewayState {
    /// What the operator may spend on anything but claims.
    #[allow(dead_code)]
    pub(crate) async fn spare_funds(&self) -> Result<Amount> {
        let owing = self.ledger.open_accounts();
        let funds = Funds::read(&self.registry, &self.operator.signer, &owing).await?;
        Ok(Amount(funds.balance.0.saturating_sub(funds.reserve.0)))
    }
}
