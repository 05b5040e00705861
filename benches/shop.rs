//! A gateway in a process of its own, which sells a REST service that does nothing.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use axum::{
    Json, Router, extract,
    routing::{get, post},
    serve::ListenerExt,
};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir_in};
use tokio::{net::TcpListener, task::JoinSet};
use toolbooth_client::{Chain, Registry, Signer};
use toolbooth_protocol::{Address, Amount, ToolState, limits};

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
    service: String,
    program: PathBuf,
    /// The arguments that started the gateway.
    serve: Vec<String>,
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
        Self::on(settings, None, &["--block-time", "instant"], options).await
    }

    /// On a chain with Hub's token, whose blocks are final at once. Prices are in `asset`, if given.
    pub(crate) async fn with_hub_s_token(
        settings: &Settings,
        asset: Option<Address>,
    ) -> Result<Self> {
        let devnet = ["--like-hub", "--block-time", "instant", "--finality-lag", "0"];
        Self::on(settings, asset, &devnet, &[]).await
    }

    /// With these options of `devnet`, and of `gateway serve`.
    async fn on(
        settings: &Settings,
        asset: Option<Address>,
        devnet: &[&str],
        options: &[&str],
    ) -> Result<Self> {
        let folder = tempdir_in(&settings.scratch)?;
        let node = Node::with(settings, &folder.path().join("chain"), devnet).await?;
        let chain = Chain::connect(&node.url).await?;
        // Each program deploys its own version of the contract.
        let (program, treasury) = (settings.program.clone(), Signer::from_uri("//Ferdie")?);
        let (treasury, blocks) =
            (treasury.account().to_string(), limits::CLOSE_DELAY_BLOCKS.to_string());
        let asset = asset.map(|asset| asset.to_string());
        let mut deploy = vec!["deploy", "--node", &node.url, "--signer", "//Alice"];
        deploy.extend(["--treasury", &treasury, "--close-delay-blocks", &blocks]);
        deploy.extend(asset.iter().flat_map(|asset| ["--asset", asset]));
        let deployed =
            server::run_program(&program, folder.path(), &deploy).await?["contract"].take();
        let registry = Registry::open(&chain, serde_json::from_value(deployed)?).await?;
        let (service, _service) = serve_nothing().await?;

        let contract = registry.address().to_string();
        let chain = ["--node", &node.url, "--contract", &contract];
        // Every call comes from one address.
        let serve = ["gateway", "serve", "--listen", "127.0.0.1:0", "--rate-limit", "1000000"];
        let serve = [&serve[..], options, &chain].concat();
        let gateway = Server::start_program(&program, folder.path(), &serve, "gateway").await?;
        let serve = Vec::from_iter(serve.into_iter().map(String::from));

        let seller = Seller {
            program: &program,
            folder: folder.path(),
            registry: &registry,
            node: &node.url,
            service: &service,
            database: database(&serve),
        };
        let (free, paid) =
            (seller.add("free", Amount::ZERO).await?, seller.add("paid", PRICE).await?);
        let upstream = format!("{service}/{FUNCTION}");
        Ok(Self {
            gateway,
            registry,
            upstream,
            free,
            paid,
            node,
            service,
            program,
            serve,
            _service,
            folder,
        })
    }

    /// Where the gateway takes calls of `tool`.
    pub(crate) fn url(&self, tool: &ToolState) -> String {
        format!("{}/tools/{}/call/{FUNCTION}", self.gateway.url, tool.id)
    }

    /// Sells the service once more, as a tool with a manifest of its own.
    pub(crate) async fn add(&self, name: &str, price: Amount) -> Result<ToolState> {
        self.seller().add(name, price).await
    }

    /// Starts one more process on the gateway's shared ledger.
    pub(crate) async fn another_process(&self) -> Result<Server> {
        let serve = Vec::from_iter(self.serve.iter().map(String::as_str));
        Server::start_program(&self.program, self.folder.path(), &serve, "gateway").await
    }

    /// Takes the receipt key out of the paid tool's record, so that the gateway signs none.
    pub(crate) async fn stop_receipts(&mut self) -> Result<()> {
        let (id, file) = (self.paid.id.to_string(), self.folder.path().join("record.json"));
        std::fs::write(&file, json!({ "receipt_key": null }).to_string())?;
        let file = file.display().to_string();
        self.seller().run(&["update", &id, &file, "--signer", "//Alice"]).await?;
        let tool = self.registry.finalized().await?.tool(self.paid.id).await?;
        let now = tool.context("it is not registered")?.state;
        ensure!(now.revision > self.paid.revision, "the record had no receipt key");
        self.paid = now;
        Ok(())
    }

    /// What `gateway status` prints.
    pub(crate) async fn status(&self) -> Result<Value> {
        self.seller().run(&["gateway", "status"]).await
    }

    fn seller(&self) -> Seller<'_> {
        let Self { registry, node, service, program, serve, folder, .. } = self;
        Seller {
            program,
            folder: folder.path(),
            registry,
            node: &node.url,
            service,
            database: database(serve),
        }
    }
}

/// The shared ledger that these arguments of `gateway serve` name, if any.
fn database(serve: &[String]) -> Option<&str> {
    serve.iter().skip_while(|it| *it != "--database").nth(1).map(String::as_str)
}

/// The command, as the gateway's owner runs it.
struct Seller<'a> {
    program: &'a Path,
    folder: &'a Path,
    registry: &'a Registry,
    node: &'a str,
    service: &'a str,
    database: Option<&'a str>,
}

impl Seller<'_> {
    async fn add(&self, name: &str, price: Amount) -> Result<ToolState> {
        let document = format!("{}/{name}/openapi.json", self.service);
        let wallet = Signer::from_uri("//Eve")?.address().to_string();
        let add = ["gateway", "add", "--signer", "//Alice", "--from-openapi", &document];
        let terms = ["--name", name, "--price", &price.tokens(), "--wallet", &wallet];
        // Enough for the reserve that many channels and chequebooks need.
        let added = self.run(&[&add[..], &terms, &["--operator-funds", "100"]].concat()).await?;
        let id = serde_json::from_value(added["tool_id"].clone())?;
        Ok(self.registry.finalized().await?.tool(id).await?.context("it is not registered")?.state)
    }

    async fn run(&self, command: &[&str]) -> Result<Value> {
        let contract = self.registry.address().to_string();
        let mut arguments = [command, &["--node", self.node, "--contract", &contract]].concat();
        if let (Some(url), "gateway") = (self.database, command[0]) {
            arguments.extend(["--database", url]);
        }
        server::run_program(self.program, self.folder, &arguments).await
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
    let named = async move |extract::Path(name): extract::Path<String>| {
        let mut document = document;
        document["paths"][format!("/{FUNCTION}")]["post"]["summary"] = name.into();
        Json(document)
    };
    let router =
        Router::new().route("/{name}/openapi.json", get(named)).route(&path, post(Json(json!({}))));

    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or_default());
    let mut task = JoinSet::new();
    task.spawn(axum::serve(listener, router).into_future());
    Ok((url, task))
}
