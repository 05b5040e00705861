//! What every release stored still opens. `fixtures/README.md` says how the files were made.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use alloy_primitives::hex;
use axum::{Json, Router, http::HeaderMap};
use parity_scale_codec::{DecodeAll, Encode};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};
use toolbooth_client::{Pending, Signer};
use toolbooth_indexer::offline::{Deployment, Writer};
use toolbooth_protocol::{Address, Amount, Config, Event, Hash, ToolDefinition, unpack_functions};
use toolbooth_sdk::{InstalledToolset, Wallet};
use toolbooth_transport::{Code, Problem, x402};

use crate::support::{Cli, World, eventually, get, postgres::Postgres, tokens};

const RELEASES: [Release; 4] = [Release(1), Release(2), Release(3), Release(4)];
const WITH_GATEWAY: [Release; 3] = [Release(2), Release(3), Release(4)];

#[derive(Clone, Copy)]
struct Release(u32);

impl Release {
    fn path(self, name: &str) -> PathBuf {
        format!("{}/tests/fixtures/release-{}/{name}", env!("CARGO_MANIFEST_DIR"), self.0).into()
    }

    fn events(self) -> Vec<Event> {
        let decode = |line| {
            let bytes = hex::decode(line).unwrap();
            let event = Event::decode_all(&mut &bytes[..]).unwrap();
            assert_eq!(event.encode(), bytes);
            event
        };
        fs::read_to_string(self.path("events.hex")).unwrap().lines().map(decode).collect()
    }

    /// The lines of the one payment in `folder`.
    fn payment(self, folder: &str) -> Vec<Value> {
        json_lines(&entries(&self.path(folder)).find(|path| path.is_file()).unwrap())
    }

    /// What the changes in its wallet's journal have at `pointer`, in order.
    fn journaled(self, pointer: &str) -> Vec<Value> {
        let lines = json_lines(&self.path("wallet/journal.jsonl"));
        let changes = lines.iter().filter_map(Value::as_array).flatten();
        changes.filter_map(|change| change.pointer(pointer).cloned()).collect()
    }

    /// How the direct payment that has bought nothing was opened, and how it was paid.
    fn unspent(self) -> (Value, Value) {
        if self.0 < 4 {
            let mut lines = self.payment("payments");
            return (lines[0]["opened"].take(), lines[2]["paid"].take());
        }
        (self.journaled("/payment_created").remove(0), self.journaled("/payment/1/paid").remove(0))
    }

    /// The direct payment that was signed and never finished.
    fn unfinished(self) -> Pending {
        let signed = match self.0 {
            ..3 => self.payment("payments/pending")[1]["signed"].take(),
            _ => self.journaled("/payment/1/signed").pop().unwrap(),
        };
        serde_json::from_value(signed).unwrap()
    }

    /// The calls, of 0.02 tokens each, that its story paid for by cheque.
    fn cheques(self) -> u128 {
        if self.0 < 3 { 0 } else { 2 }
    }

    /// The chain, contract, tool and payer of its direct payment.
    fn purpose(self) -> Value {
        self.unspent().0["purpose"].take()
    }

    fn deployment(self) -> (Hash, Address) {
        let purpose = self.purpose();
        serde_json::from_value(json!([purpose["genesis"], purpose["contract"]])).unwrap()
    }

    fn tool(self, name: &str) -> String {
        let tools = json_lines(&self.path("tools.jsonl"));
        tools.iter().find(|tool| tool["name"] == name).unwrap()["tool_id"].as_str().unwrap().into()
    }

    /// A new chain with its tools, and a data folder with its files, made to belong to that chain.
    async fn restore(self) -> World {
        let world = World::new().await;
        let (genesis, contract) = self.deployment();
        let [old, new] = [genesis, world.chain.genesis()].map(|hash| hash.to_string());
        let rewrite = |text: &str| {
            // A ledger's name holds the start of the genesis hash.
            let text = text.replace(&old, &new).replace(&old[2..18], &new[2..18]);
            text.replace(&contract.to_string(), &world.registry.address().to_string())
        };
        copy(&self.path(""), world.cli.folder(), &rewrite);
        world.cli.lines(&["register", "tools.jsonl"]).await;
        world.cli.json(&["fund", "--signer", "default"]).await;
        world
    }
}

fn json_lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// Copies a folder's content, with its names and text rewritten, for its owner alone.
fn copy(from: &Path, to: &Path, rewrite: &impl Fn(&str) -> String) {
    fs::create_dir_all(to).unwrap();
    for source in entries(from) {
        let target = to.join(rewrite(source.file_name().unwrap().to_str().unwrap()));
        if source.is_dir() {
            copy(&source, &target, rewrite);
            continue;
        }
        let bytes = fs::read(&source).unwrap();
        let content = str::from_utf8(&bytes).map_or(bytes.clone(), |text| rewrite(text).into());
        fs::write(&target, content).unwrap();
        fs::set_permissions(target, Permissions::from_mode(0o600)).unwrap();
    }
}

#[test]
fn recorded_events_keep_their_meaning() {
    for release in RELEASES {
        let events = release.events();
        let kinds = events.iter().map(<&str>::from).collect::<Vec<_>>().join(" ");
        assert!(
            kinds.contains(
                "functions_part registered paid updated operator_changed heartbeat registered \
                 status_changed ownership_offered ownership_transferred"
            ),
            "{kinds}"
        );

        let first_upload = kinds.split(' ').position(|kind| kind == "functions_part").unwrap();
        let [
            Event::FunctionsPart { data },
            Event::Registered { registration, .. },
            Event::Paid(paid),
        ] = &events[first_upload..first_upload + 3]
        else {
            panic!("{kinds}")
        };
        let record = ToolDefinition::from_listing(&registration.listing).unwrap();
        let functions = unpack_functions(data, record.manifest_hash.unwrap()).unwrap();
        assert_eq!((&*record.name, functions[0].name()), ("weather", "get_forecast"));
        assert_eq!((paid.treasury_share, paid.creator_share), (tokens("0.0125"), tokens("0.2375")));
    }
}

#[tokio::test]
async fn an_index_is_migrated_and_serves_what_it_held() {
    for release in RELEASES {
        let (cli, (genesis, contract)) = (Cli::new(), release.deployment());
        let database = cli.write("index.db", fs::read(release.path("index.db")).unwrap());
        let config = Config { genesis, liveness_ttl: 86_400, close_delay: 86_400 };
        let deployment = Deployment::new(contract, config, "MINI", 12);
        Writer::open(database.to_str().unwrap(), &deployment).await.unwrap();

        let mut replica = cli.spawn(&["index", "--replica", "--listen", "127.0.0.1:0"]);
        let url = replica.next_line().await["indexer"].as_str().unwrap().to_owned();
        let read = async |path: &str| {
            eventually(path, async || get(&format!("{url}/v1/{path}")).await).await
        };
        let weather = format!("tools/{}", release.tool("weather"));
        let tool = read(&weather).await;
        assert_eq!(tool["functions"][0]["name"], "get_forecast");
        assert_eq!(tool["price_per_call"], json!(tokens("0.5")));
        assert_eq!((&tool["revision"], &tool["invocation_count"]), (&json!(2), &json!(4)));

        let payment = read(&format!("{weather}/payments")).await["items"][0].take();
        let (_, made) = release.unspent();
        assert_eq!(payment["transaction"], made["receipt"]["transaction"]);
        assert_eq!(payment["creator_share"], json!(tokens("0.2375")));
        assert_eq!(read("tools?q=时钟&status=any").await["items"][0]["inactive_reason"], "paused");
        if release.0 > 1 {
            assert_eq!(read("channels/1").await["deposit"], json!(tokens("1")));
        }
        if release.cheques() > 0 {
            assert_eq!(read("chequebooks/1").await["bond"], json!(tokens("0.4")));
        }
        if release.0 > 3 {
            assert_eq!(tool["rating"]["stars"].as_f64(), Some(4.0));
        }
    }
}

#[tokio::test]
async fn a_key_signs_and_its_payments_are_presented_or_finished() {
    for release in RELEASES {
        let (world, weather) = (release.restore().await, release.tool("weather"));
        let key = world.cli.json(&["key", "show", "--signer", "default"]).await;
        assert_eq!(key["address"], release.purpose()["payer"]);

        let (gateway, mut presented) = refusing_gateway().await;
        let mut change = world.cli.json(&["export", "weather"]).await;
        change["gateway"] = gateway.into();
        world.cli.write("change.json", change.to_string());
        world.cli.json(&["update", "change.json"]).await;
        let call = ["call", &weather, "--args", r#"{"city": "Oslo"}"#, "--signer", "default"];
        world.cli.fails(&call, "Forbidden").await;
        let (opened, made) = release.unspent();
        let (block, sequence) = (&made["receipt"]["block"], &made["sequence"]);
        let expected = json!({ "block": block, "sequence": sequence, "secret": opened["secret"] });
        assert_eq!(presented.try_recv().unwrap()["payload"], expected);

        let transaction = release.unfinished().transaction();
        let pay = ["pay", &weather, "--signer", "default", "--timeout", "1s"];
        let said = String::from_utf8(world.cli.run(&pay).await.stderr).unwrap();
        assert!(said.contains(&format!("earlier payment first: {transaction}")), "{said}");
    }
}

/// A gateway's URL, and the payments that it is shown.
async fn refusing_gateway() -> (String, mpsc::UnboundedReceiver<Value>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let refuse = async move |headers: HeaderMap| {
        let payment = headers.get(x402::PAYMENT_HEADER).unwrap();
        sender.send(x402::from_header(payment.as_bytes()).unwrap()).unwrap();
        (reqwest::StatusCode::FORBIDDEN, Json(Problem::new(Code::Forbidden, "not today")))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(refuse)).into_future());
    (url, receiver)
}

/// Opens channel 1 and any chequebook as the story did, so that the books have something to describe.
async fn reopen(world: &World, release: Release) {
    let payer = Signer::from_file(&world.cli.folder().join("keys/default.key")).unwrap();
    let tool = world.tool(release.tool("keccak256").parse().unwrap()).await.state;
    let key = release.events().into_iter().find_map(|event| match event {
        Event::ChannelOpened { session_key, .. } => Some(session_key),
        _ => None,
    });
    world
        .registry
        .open_channel(&payer, &tool, key.unwrap(), tokens("1"), |_| Ok(()))
        .await
        .unwrap();
    for event in release.events() {
        if let Event::ChequebookOpened { session_key, deposit, .. } = event {
            world.registry.open_chequebook(&payer, session_key, deposit, |_| Ok(())).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_wallet_keeps_its_policy_receipts_channel_and_toolset() {
    for release in WITH_GATEWAY {
        let world = release.restore().await;
        let wallet = Wallet::open(world.cli.folder()).unwrap();
        let policy = wallet.policy().unwrap();
        assert_eq!(policy.per_day, Some(tokens("10")));
        assert_eq!(policy.security.autonomy.to_string(), "full");
        assert!(wallet.approvals().unwrap().iter().any(|approval| approval.name == "keccak256"));
        let receipts = wallet.receipts().unwrap().into_iter();
        let paid: Vec<_> = receipts.map(|paid| (paid.amount, paid.channel.is_some())).collect();
        let (by_cheque, paid) = paid.split_at(release.cheques() as usize);
        assert!(by_cheque.iter().all(|paid| *paid == (tokens("0.02"), false)));
        assert_eq!(paid, [true, true, false].map(|by_voucher| (tokens("0.1"), by_voucher)));

        reopen(&world, release).await;
        let channel = world.cli.json(&["channel", "list", "--signer", "default"]).await;
        assert_eq!((&channel["calls"], &channel["signed"]), (&json!(2), &json!(tokens("0.2"))));

        if release.cheques() > 0 {
            let chequebook = world.cli.json(&["chequebook", "show", "--signer", "default"]).await;
            assert_eq!(chequebook["signed"], json!(tokens("0.04")), "{chequebook}");
        }

        let toolset = InstalledToolset::load(world.cli.folder(), "hashing").unwrap();
        assert_eq!(toolset.tools()[0].name, "keccak256");
        assert_eq!(toolset.file().instructions, "Hash it.\n");
    }
}

#[tokio::test]
async fn a_gateway_keeps_its_ledger_keys_and_sealed_secret() {
    let postgres = Postgres::start();
    let in_place = WITH_GATEWAY.map(|release| (release, false));
    for (release, is_moved) in in_place.into_iter().chain([(Release(3), true)]) {
        let mut world = release.restore().await;
        reopen(&world, release).await;
        if is_moved {
            let url = postgres.url("postgres", "postgres");
            assert_eq!(world.cli.json(&["gateway", "move-ledger", &url]).await["ledgers"], 1);
            world.cli.fails(&["gateway", "serve"], "LedgerElsewhere").await;
            world.cli = world.cli.with("TOOLBOOTH_GATEWAY_DATABASE", url);
        }
        // Starting or moving is what migrates a ledger.
        let cli = &world.cli;
        let mut gateway = cli.spawn(&["gateway", "serve", "--listen", "127.0.0.1:0"]);
        let operator = gateway.next_line().await["operator"].take();
        assert_eq!(operator, cli.json(&["show", "vault"]).await["operator"]);

        let status = cli.json(&["gateway", "status"]).await;
        assert_eq!(status["direct"], json!(tokens("0.1")));
        let by_cheque = release.cheques() * tokens("0.02").0;
        assert_eq!(status["unclaimed"], json!(Amount(tokens("0.2").0 + by_cheque)));
        let statement = ["gateway", "statement", "--tool", "keccak256"];
        let period = cli.json(&statement).await["periods"][0].take();
        assert_eq!(period["period"] == "earlier", release.0 < 3);
        let figures = ["served", "charged", "commission", "owed"].map(|key| &period[key]);
        assert_eq!(json!(figures), json!([3, tokens("0.3"), tokens("0.005"), tokens("0.2")]));
        // The approvals hold. The story's `vault` runs `false`, and this chain's operator is empty.
        for tool in status["tools"].as_array().unwrap() {
            let problem = tool["problem"].as_str().unwrap();
            let expected = ["its upstream is down", "the operator's account has 0"];
            assert!(expected.iter().any(|start| problem.starts_with(start)), "{problem}");
        }
        let key = cli.json(&["gateway", "key", "list"]).await;
        assert_eq!(
            (&key["subject"], &key["max_price"]),
            (&json!("a-customer"), &json!(tokens("1")))
        );

        // Approving a tool again opens its secret, which only the right seal key does.
        cli.write("other.key", format!("{}=", "A".repeat(43)));
        cli.fails(&["gateway", "add", "vault", "--seal-key", "other.key"], "SealBroken").await;
        cli.json(&["gateway", "add", "vault"]).await;
        assert_eq!(cli.json(&["gateway", "secret", "list"]).await["name"], "vault");
    }
}
