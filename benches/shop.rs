//! A gateway in a process of its own, which sells a REST service that does nothing.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    routing::{get, post},
    serve::ListenerExt,
};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir_in};
use tokio::{net::TcpListener, task::JoinSet};
use toolbooth_client::{Chain, Deployment, Registry, Signer};
use toolbooth_protocol::{Amount, ToolId, ToolState, limits};

use crate::{
    Settings,
    node::Node,
    server::{self, Server},
};

pub(crate) const FUNCTION: &str = "nothing";
/// Far below a transaction's fee.
const PRICE: Amount = Amount(Amount::TOKEN.0 / 10_000);

pub(crate) struct Shop {
    pub(crate) gateway: Server,
    pub(crate) registry: Registry,
    /// The service's own URL, with no gateway.
    pub(crate) upstream: String,
    pub(crate) free: ToolState,
    pub(crate) paid: ToolState,
    pub(crate) node: Node,
    _service: JoinSet<std::io::Result<()>>,
    /// The gateway's data folder. It is on a real disk, which the system's temporary one may not be.
    pub(crate) folder: TempDir,
}

impl Shop {
    pub(crate) async fn open(settings: &Settings) -> Result<Self> {
        Self::with(settings, &[]).await
    }

    /// With these options of `gateway serve`.
    pub(crate) async fn with(settings: &Settings, options: &[&str]) -> Result<Self> {
        Self::on(settings, &["--block-time", "instant"], options).await
    }

    /// On a chain with Hub's token, blocks and finality.
    pub(crate) async fn like_hub(settings: &Settings) -> Result<Self> {
        Self::on(settings, &["--like-hub"], &[]).await
    }

    /// With these options of `devnet`, and of `gateway serve`.
    pub(crate) async fn on(settings: &Settings, devnet: &[&str], options: &[&str]) -> Result<Self> {
        let folder = tempdir_in(&settings.scratch)?;
        let node = Node::with(settings, &folder.path().join("chain"), devnet).await?;
        let chain = Chain::connect(&node.url).await?;
        let mut deployment = Deployment::new(Signer::from_uri("//Ferdie")?.account());
        deployment.close_delay_blocks = Some(limits::CLOSE_DELAY_BLOCKS);
        let registry = Registry::deploy(&chain, &Signer::from_uri("//Alice")?, deployment).await?;
        let (service, _service) = serve_nothing().await?;

        let contract = registry.address().to_string();
        let chain = ["--node", &node.url, "--contract", &contract];
        // Every call comes from one address.
        let serve = ["gateway", "serve", "--listen", "127.0.0.1:0", "--rate-limit", "1000000"];
        let serve = [&serve[..], options, &chain].concat();
        let gateway = Server::start(folder.path(), &serve, "gateway").await?;

        let document = format!("{service}/openapi.json");
        let wallet = Signer::from_uri("//Eve")?.address().to_string();
        let add = async |name, price: Amount| {
            let add = ["gateway", "add", "--signer", "//Alice", "--from-openapi", &document];
            let terms = ["--name", name, "--price", &price.tokens(), "--wallet", &wallet];
            let added = server::run(folder.path(), &[&add[..], &terms, &chain].concat()).await?;
            let id = serde_json::from_value(added["tool_id"].clone())?;
            let tool = registry.finalized().await?.tool(id).await?;
            anyhow::Ok(tool.context("the tool is not registered")?.state)
        };
        let (free, paid) = (add("free", Amount::ZERO).await?, add("paid", PRICE).await?);
        let upstream = format!("{service}/{FUNCTION}");
        Ok(Self { gateway, registry, upstream, free, paid, node, _service, folder })
    }

    /// Where the gateway takes calls of `tool`.
    pub(crate) fn url(&self, tool: &ToolState) -> String {
        format!("{}/tools/{}/call/{FUNCTION}", self.gateway.url, tool.id)
    }

    /// Registers and serves `count` more tools like the paid one, each with a manifest of its own.
    pub(crate) async fn add_copies(&self, count: usize, price: Amount) -> Result<Vec<ToolId>> {
        let view = self.registry.finalized().await?;
        let paid = view.tool(self.paid.id).await?.context("the tool is not registered")?;
        let record = self.registry.record(&paid, view.info().await?.now).await?;
        let copy = |number| {
            let mut copy = record.clone();
            (copy.tool_id, copy.name) = (ToolId::random(), format!("copy-{number}"));
            copy.price_per_call = price;
            copy.functions[0].0.insert("title".into(), copy.name.clone().into());
            copy
        };
        let copies = Vec::from_iter((0..count).map(copy));
        self.registry.register(&Signer::from_uri("//Alice")?, &copies, |_| {}).await?;
        for copy in &copies {
            self.run(&["gateway", "add", &copy.tool_id.to_string(), "--signer", "//Alice"]).await?;
        }
        Ok(copies.iter().map(|copy| copy.tool_id).collect())
    }

    /// What `gateway status` prints.
    pub(crate) async fn status(&self) -> Result<Value> {
        self.run(&["gateway", "status"]).await
    }

    async fn run(&self, command: &[&str]) -> Result<Value> {
        let contract = self.registry.address().to_string();
        let chain = ["--node", &self.node.url, "--contract", &contract];
        server::run(self.folder.path(), &[command, &chain].concat()).await
    }
}

/// Serves one operation, which answers `{}`, and its OpenAPI document.
async fn serve_nothing() -> Result<(String, JoinSet<std::io::Result<()>>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (url, path) = (format!("http://{}", listener.local_addr()?), format!("/{FUNCTION}"));
    let operation = json!({
        "operationId": FUNCTION,
        "description": "Does nothing",
        "responses": { "200": { "description": "Nothing" } },
    });
    let document = json!({
        "openapi": "3.1.0",
        "info": { "title": "Nothing", "description": "Does nothing", "version": "1.0.0" },
        "servers": [{ "url": url }],
        "paths": { &path: { "post": operation } },
    });
    let router = Router::new()
        .route("/openapi.json", get(Json(document)))
        .route(&path, post(Json(json!({}))));

    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or_default());
    let mut task = JoinSet::new();
    task.spawn(axum::serve(listener, router).into_future());
    Ok((url, task))
}
