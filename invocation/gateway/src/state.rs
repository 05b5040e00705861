//! What calls, claims, heartbeats and the health check all read. It does no work of its own.

use std::sync::Arc;

use toolbooth_client::Registry;
use toolbooth_protocol::Amount;
use toolbooth_transport::x402::ReceiptSigner;

use crate::{
    catalogue::Catalogue,
    chain::ChainView,
    claims::rule::{costs::Costs, credit::Credit},
    config::Config,
    error::Result,
    folder::SettingsStore,
    ledger::Ledger,
    log::CallLog,
    operator::{Funds, Operator},
    telemetry::Telemetry,
};

pub(crate) struct GatewayState {
    pub(crate) registry: Registry,
    pub(crate) config: Config,
    pub(crate) settings: SettingsStore,
    pub(crate) operator: Operator,
    pub(crate) receipts: ReceiptSigner,
    pub(crate) catalogue: Catalogue,
    pub(crate) chain: ChainView,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) log: CallLog,
    pub(crate) telemetry: Telemetry,
}

impl GatewayState {
    pub(crate) async fn read_funds(&self) -> Result<Funds> {
        let reserve = |costs: Costs| {
            let in_flight = self.operator.condition.lock().in_flight;
            Amount(costs.reserve(self.ledger.debts().iter()).0.saturating_add(in_flight.0))
        };
        // A pool that is emptied must not stop the claims.
        let last = self.operator.condition.lock().funds.and_then(|funds| funds.costs.in_asset);
        let claim_cost = self.config.smallest_claim.or(last);
        Funds::read(&self.registry, &self.operator.signer, claim_cost, reserve).await
    }

    /// Reads shared settings again, if the ledger's last turn saw that they have changed.
    pub(crate) async fn refresh_settings(&self) -> Result {
        let version = *self.ledger.settings_version().borrow();
        self.settings.catch_up(version).await
    }

    /// What the operator may spend on anything but claims.
    pub(crate) async fn spare_funds(&self) -> Result<Amount> {
        let Funds { balance, reserve, .. } = self.read_funds().await?;
        Ok(Amount(balance.0.saturating_sub(reserve.0)))
    }

    /// The limits on cheques now. It reads the chain's fees only if the claimer has not yet.
    pub(crate) async fn credit(&self) -> Result<Credit<'_>> {
        let known = self.operator.condition.lock().funds;
        let Funds { costs, .. } = match known {
            Some(funds) => funds,
            None => Box::pin(self.read_funds()).await?,
        };
        Ok(Credit { config: &self.config, costs, now: self.chain.now() })
    }
}
