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
    pub(crate) async fn read_funds(&self) -> Result<Funds> {
        let (signer, in_asset) = (&self.operator.signer, self.config.smallest_claim);
        Funds::read(&self.registry, signer, in_asset, |costs| {
            costs.reserve(self.ledger.debts().iter())
        })
        .await
    }

    /// What the operator may spend on anything but claims.
    pub(crate) async fn spare_funds(&self) -> Result<Amount> {
        let Funds { balance, reserve, .. } = self.read_funds().await?;
        let in_flight = self.operator.condition.lock().in_flight;
        Ok(Amount(balance.0.saturating_sub(reserve.0).saturating_sub(in_flight.0)))
    }
}
