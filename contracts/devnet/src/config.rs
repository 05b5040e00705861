//! The node's settings: an archive with no peers, and RPC on loopback.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
};

use sc_network::config::{NetworkConfiguration, TransportConfig};
use sc_service::{
    BasePath, BlocksPruning, ChainType, Configuration, DatabaseSource, GenericChainSpec,
    NoExtension, Properties, PruningMode, Role, RpcMethods, TransactionPoolOptions,
    config::{KeystoreConfig, RpcBatchRequestConfig, RpcConfiguration, RpcEndpoint},
};
use sc_transaction_pool::TransactionPoolType;

use crate::Options;

const NAME: &str = "toolbooth-devnet";
const MAX_CONNECTIONS: u32 = 256;
const MAX_SUBSCRIPTIONS: u32 = 1024;
/// The default of the Polkadot SDK's nodes.
const MAX_PAYLOAD_MB: u32 = 15;
const MESSAGE_BUFFER: u32 = 1024;
const POOL_TRANSACTIONS: usize = 8192;
const POOL_BYTES: usize = 64 << 20;
const TRIE_CACHE_BYTES: usize = 64 << 20;

pub(crate) fn rpc_address(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

pub(crate) fn configuration(options: &Options, folder: &Path) -> Configuration {
    Configuration {
        impl_name: NAME.into(),
        impl_version: env!("CARGO_PKG_VERSION").into(),
        role: Role::Authority,
        tokio_handle: tokio::runtime::Handle::current(),
        transaction_pool: TransactionPoolOptions::new_with_params(
            POOL_TRANSACTIONS,
            POOL_BYTES,
            Some(0),
            TransactionPoolType::SingleState,
            true,
            false,
        ),
        network: network(),
        keystore: KeystoreConfig::InMemory,
        database: DatabaseSource::ParityDb { path: folder.join("db") },
        trie_cache_maximum_size: Some(TRIE_CACHE_BYTES),
        warm_up_trie_cache: None,
        state_pruning: Some(
            options.keep_blocks.map_or(PruningMode::ArchiveAll, PruningMode::blocks_pruning),
        ),
        blocks_pruning: BlocksPruning::KeepAll,
        chain_spec: Box::new(chain_spec(options, options.hub_token)),
        executor: Default::default(),
        wasm_runtime_overrides: None,
        rpc: rpc(options),
        prometheus_config: None,
        telemetry_endpoints: None,
        offchain_worker: Default::default(),
        force_authoring: true,
        disable_grandpa: true,
        dev_key_seed: None,
        tracing_targets: None,
        tracing_receiver: Default::default(),
        announce_block: false,
        data_path: folder.into(),
        base_path: BasePath::new(folder),
    }
}

/// Names the chain. Its genesis state is built apart, in `genesis`.
pub(crate) fn chain_spec(options: &Options, hub_token: bool) -> GenericChainSpec<NoExtension> {
    let properties: Properties = [
        ("tokenSymbol".into(), "UNIT".into()),
        ("tokenDecimals".into(), if hub_token { 10 } else { 12 }.into()),
        ("ss58Format".into(), 42.into()),
    ]
    .into_iter()
    .collect();
    GenericChainSpec::builder(&[], None)
        .with_name("Toolbooth devnet")
        .with_id(NAME)
        .with_protocol_id(NAME)
        .with_chain_type(if options.report_live { ChainType::Live } else { ChainType::Development })
        .with_properties(properties)
        .build()
}

/// The service needs a network. This one listens nowhere and looks for nobody.
fn network() -> NetworkConfiguration {
    let mut network = NetworkConfiguration::new(NAME, NAME, Default::default(), None);
    network.transport = TransportConfig::Normal { enable_mdns: false, allow_private_ip: false };
    network.enable_dht_random_walk = false;
    network
}

fn rpc(&Options { port, rate_limit, .. }: &Options) -> RpcConfiguration {
    // An explicit endpoint, since the default ones fall back to a random port.
    let endpoint = RpcEndpoint {
        listen_addr: rpc_address(port),
        batch_config: RpcBatchRequestConfig::Unlimited,
        max_connections: MAX_CONNECTIONS,
        max_payload_in_mb: MAX_PAYLOAD_MB,
        max_payload_out_mb: MAX_PAYLOAD_MB,
        max_subscriptions_per_connection: MAX_SUBSCRIPTIONS,
        max_buffer_capacity_per_connection: MESSAGE_BUFFER,
        rate_limit,
        rate_limit_trust_proxy_headers: false,
        rate_limit_whitelisted_ips: Vec::new(),
        cors: None,
        rpc_methods: RpcMethods::Safe,
        is_optional: false,
        retry_random_port: false,
    };
    RpcConfiguration {
        addr: Some(vec![endpoint]),
        max_connections: MAX_CONNECTIONS,
        cors: None,
        methods: RpcMethods::Safe,
        max_request_size: MAX_PAYLOAD_MB,
        max_response_size: MAX_PAYLOAD_MB,
        id_provider: None,
        max_subs_per_conn: MAX_SUBSCRIPTIONS,
        port,
        message_buffer_capacity: MESSAGE_BUFFER,
        batch_config: RpcBatchRequestConfig::Unlimited,
        rate_limit,
        rate_limit_whitelisted_ips: Vec::new(),
        rate_limit_trust_proxy_headers: false,
        request_logger_limit: 1024,
    }
}
