//! What calls, claims, heartbeats and the health check all read. It does no work of its own.

use std::sync::Arc;

use toolbooth_client::Registry;

use crate::{
    catalogue::Catalogue, chain::ChainView, config::Config, folder::SettingsFile, ledger::Ledger,
    log::CallLog, operator::Operator, telemetry::Telemetry,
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
