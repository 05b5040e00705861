//! A world with a running gateway, which sells the [`Mock`]'s `echo`.

use std::mem::swap;

use serde_json::Value;
use toolbooth_client::Signer;
use toolbooth_protocol::{Amount, ToolId, ToolState};

use super::{Cli, Mock, Service, World, eventually, get, tokens};

pub(crate) struct Shop {
    /// Its `cli` is the seller's: the gateway's folder is in that data folder.
    pub(crate) world: World,
    pub(crate) mock: Mock,
    pub(crate) gateway: Service,
    /// The gateway's base URL.
    pub(crate) url: String,
    pub(crate) tool: ToolId,
    pub(crate) price: Amount,
    /// `//Eve`, who gets the creator's share and does nothing else.
    pub(crate) wallet: Signer,
    options: Vec<String>,
}

/// A gateway beside a shop's own, on the same chain.
pub(crate) struct Seller {
    cli: Cli,
    gateway: Service,
    url: String,
    tool: ToolId,
}

impl Shop {
    /// Sells `echo` for `price` tokens.
    pub(crate) async fn new(price: &str) -> Self {
        Self::with(World::new().await, price, &[]).await
    }

    /// As [`new`](Self::new), in `world` and with these options of `gateway serve`. It closes every
    /// channel on request, so that no test has to owe a claim's fee first.
    pub(crate) async fn with(world: World, price: &str, options: &[&str]) -> Self {
        Self::exactly(world, price, &[options, &["--always-close"]].concat()).await
    }

    /// As [`with`](Self::with), with no other option than these and the one that turns cheques off.
    pub(crate) async fn exactly(world: World, price: &str, options: &[&str]) -> Self {
        Self::taking_cheques(world, price, &[options, &["--no-cheques"]].concat()).await
    }

    /// With no other option at all, so that an agent's first choice is a chequebook.
    pub(crate) async fn taking_cheques(world: World, price: &str, options: &[&str]) -> Self {
        let serve = [&["gateway", "serve", "--listen", "127.0.0.1:0"], options].concat();
        let mut gateway = world.cli.spawn(&serve);
        let url = gateway.next_line().await["gateway"].as_str().unwrap().into();
        let mut shop = Self {
            world,
            mock: Mock::start().await,
            gateway,
            url,
            tool: ToolId::random(),
            price: tokens(price),
            wallet: Signer::from_uri("//Eve").unwrap(),
            options: options.iter().map(ToString::to_string).collect(),
        };
        shop.tool = shop.add(&["--from-mcp", &shop.mock.url, "--price", price]).await;
        shop
    }

    /// Runs `gateway add` with these arguments, and the shop's wallet.
    pub(crate) async fn add(&self, arguments: &[&str]) -> ToolId {
        let wallet = self.wallet.address().to_string();
        let add = [&["gateway", "add", "--wallet", &wallet], arguments].concat();
        self.world.cli.json(&add).await["tool_id"].as_str().unwrap().parse().unwrap()
    }

    /// Sells the same `echo` at the same price as a tool called `name`, and waits until it is served.
    pub(crate) async fn add_another(&self, name: &str) -> ToolId {
        let price = self.price.tokens();
        let tool =
            self.add(&["--from-mcp", &self.mock.url, "--price", &price, "--name", name]).await;
        let url = format!("{}/tools/{tool}", self.url);
        eventually("the gateway serves it", async || get(&url).await).await;
        tool
    }

    /// Starts a second gateway, with a folder of its own, that sells a tool called `name`.
    pub(crate) async fn another_seller(&mut self, name: &str) -> Seller {
        let cli = self.world.buyer().with("TOOLBOOTH_SIGNER", "//Alice");
        let mut gateway = cli.spawn(&["gateway", "serve", "--listen", "127.0.0.1:0"]);
        let url = gateway.next_line().await["gateway"].as_str().unwrap().into();
        let mut seller = Seller { cli, gateway, url, tool: self.tool };
        self.change_places(&mut seller);
        self.tool = self.add_another(name).await;
        self.change_places(&mut seller);
        seller
    }

    /// Makes `seller` the shop's, and leaves the shop's own in its place.
    pub(crate) fn change_places(&mut self, seller: &mut Seller) {
        swap(&mut self.world.cli, &mut seller.cli);
        swap(&mut self.gateway, &mut seller.gateway);
        swap(&mut self.url, &mut seller.url);
        swap(&mut self.tool, &mut seller.tool);
    }

    /// Starts the gateway again, on the same folder and port, once its process has ended.
    pub(crate) async fn start_again(&mut self) {
        let mut serve =
            vec!["gateway", "serve", "--listen", self.url.trim_start_matches("http://")];
        serve.extend(self.options.iter().map(String::as_str));
        self.gateway = self.world.cli.spawn(&serve);
        self.gateway.next_line().await;
    }

    /// The tool as the chain has it now.
    pub(crate) async fn state(&self) -> ToolState {
        self.world.tool(self.tool).await.state
    }

    /// What `gateway status` prints.
    pub(crate) async fn status(&self) -> Value {
        self.world.cli.json(&["gateway", "status"]).await
    }

    /// One of the totals of `gateway status`: served, direct, claimed, unclaimed or lost.
    pub(crate) async fn total(&self, name: &str) -> Amount {
        self.status().await[name].as_str().unwrap().parse().unwrap()
    }
}
