//! Three processes on one PostgreSQL, behind nginx, with the manual's settings for both.

use std::fs;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::process::Command;
use toolbooth_protocol::Amount;

use super::{Got, assert_says};
use crate::support::{
    Cli, Conduct, Nginx, Service, Shop, World, eventually, get, http, postgres::Postgres,
};

const MANUAL: &str = include_str!("../../docs/guides/run-in-production.md");
const DATABASE: &str = "TOOLBOOTH_GATEWAY_DATABASE";
const PASSWORD: &str = "hunter-2f61";

/// One process, with a folder of its own.
struct Process {
    cli: Cli,
    service: Service,
    url: String,
}

impl Process {
    async fn start(cli: Cli, address: &str) -> Self {
        let mut service = cli.spawn(&Self::serve(address));
        let url = service.next_line().await["gateway"].as_str().unwrap().into();
        Self { cli, service, url }
    }

    fn serve(address: &str) -> [&str; 7] {
        ["gateway", "serve", "--listen", address, "--behind-proxy", "--claim-at", "100"]
    }

    async fn start_again(&mut self) {
        self.service = self.cli.spawn(&Self::serve(self.url.trim_start_matches("http://")));
        self.service.next_line().await;
    }

    async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.service.pid());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    /// Sends it a request that was made for another.
    async fn answer(&self, request: reqwest::RequestBuilder) -> Got {
        let mut request = request.build().unwrap();
        *request.url_mut() = format!("{}{}", self.url, request.url().path()).parse().unwrap();
        Got::from(reqwest::RequestBuilder::from_parts(http(), request)).await.unwrap()
    }
}

/// A process that has a call under way.
async fn busy(processes: &mut [Process]) -> &mut Process {
    for process in processes {
        let metrics = http().get(format!("{}/metrics", process.url)).send().await.unwrap();
        let metrics = metrics.text().await.unwrap();
        if !metrics.lines().any(|line| line == "toolbooth_gateway_calls_under_way 0") {
            return process;
        }
    }
    panic!("no call is under way");
}

/// Has each of `wallets` buy `text`, asking again after a failure as its user would.
async fn buy(shop: &Shop, wallets: &[Cli], text: &str) -> Vec<Value> {
    let (tool, arguments) = (shop.tool.to_string(), json!({ "text": text }).to_string());
    let call = ["call", &tool, "--args", &arguments, "--json"];
    let answered = async |wallet: &Cli| {
        let output = wallet.run(&call).await;
        eprintln!("{text}: {}", String::from_utf8_lossy(&output.stderr));
        output.status.success().then(|| serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let bought = |wallet| eventually(text, async move || answered(wallet).await);
    let answers = join_all(wallets.iter().map(bought)).await;
    assert!(answers.iter().all(|it| it["output"]["content"][0]["text"] == text), "{answers:?}");
    answers
}

/// The same, with `mishap` happening while the tool has all of those calls.
async fn buy_during(shop: &Shop, wallets: &[Cli], text: &str, mishap: impl Future<Output = ()>) {
    let runs = shop.mock.runs() + wallets.len();
    shop.mock.set(Conduct::Hold);
    tokio::join!(buy(shop, wallets, text), async {
        shop.mock.until_runs(runs).await;
        mishap.await;
        shop.mock.set(Conduct::Answer);
    });
}

async fn until_processes(shop: &Shop, count: usize) -> Vec<Value> {
    let listed = async || {
        let all = shop.status().await["processes"].as_array().unwrap().clone();
        let claimers = all.iter().filter(|it| it["claims"] == true).count();
        if (all.len(), claimers) != (count, 1) {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            return None;
        }
        Some(all)
    };
    eventually("one of the processes claims", listed).await
}

#[tokio::test(flavor = "multi_thread")]
async fn three_processes_charge_each_answer_once_through_kills_pauses_upgrades_and_a_restart() {
    let postgres = Postgres::start();
    let set_up =
        MANUAL.lines().filter(|line| line.starts_with("CREATE ") && line.contains(" gateway"));
    set_up.for_each(|statement| postgres.administer(statement));
    let url = postgres.url(&format!("gateway:{PASSWORD}"), "gateway");

    // A folder that has sold a call moves into the database, and then serves only from there.
    let mut shop = Shop::taking_cheques(World::lagging().await, "0.25", &[]).await;
    let first = shop.pay().await;
    let repeat = shop.request("first", Some(&first));
    let answer = shop.echo("first", &first).await;
    let cli = &shop.world.cli;
    let key = cli.json(&["gateway", "key", "new", "--subject", "a-customer"]).await;
    assert!(
        cli.fails(&["gateway", "status", "--database", &url], "InvalidSetting")
            .await
            .contains("move-ledger")
    );
    assert!(
        cli.fails(&["gateway", "move-ledger", &url], "InvalidSetting").await.contains("stop it")
    );
    shop.gateway.stop().await;
    for _ in 0..2 {
        assert_eq!(cli.json(&["gateway", "move-ledger", &url]).await["tools"], 1);
    }
    for command in [&Process::serve("127.0.0.1:0")[..], &["channel", "claim"]] {
        assert!(!cli.fails(command, "LedgerElsewhere").await.contains(PASSWORD));
    }
    shop.world.cli = shop.world.cli.with(DATABASE, &url);

    let mut processes = Vec::new();
    for number in 0..3 {
        let cli = shop.world.buyer().with(DATABASE, &url);
        fs::create_dir(cli.folder().join("gateway")).unwrap();
        for key in ["gateway/operator.key", "gateway/seal.key"] {
            if number == 0 {
                assert!(
                    cli.fails(&Process::serve("127.0.0.1:0"), "KeyNotShared").await.contains(key)
                );
            }
            fs::copy(shop.world.cli.folder().join(key), cli.folder().join(key)).unwrap();
        }
        processes.push(Process::start(cli, "127.0.0.1:0").await);
    }
    let repeated = processes[1].answer(repeat).await;
    assert_eq!((repeated.body, repeated.settlement), (answer.body, answer.settlement));

    // A new tool and a revoked key reach all of them.
    let urls = Vec::from_iter(processes.iter().map(|process| process.url.as_str()));
    let nginx = Nginx::in_front_of(&urls, &shop.mock.url).await;
    let source = ["--from-mcp", &shop.mock.url, "--price", "0.25", "--name", "shared"];
    let tools =
        [shop.tool, shop.add(&[&source[..], &["--public-url", &nginx.tools]].concat()).await];
    (shop.tool, shop.url) = (tools[1], processes[0].url.clone());
    let with_key = || shop.request("hello", None).bearer_auth(key["key"].as_str().unwrap());
    for process in &processes {
        let tool = format!("{}/tools/{}", process.url, shop.tool);
        eventually("it serves the new tool", async || get(&tool).await).await;
        assert_eq!(process.answer(with_key()).await.status, 402);
    }
    shop.world.cli.json(&["gateway", "key", "revoke", key["id"].as_str().unwrap()]).await;
    for process in &processes {
        let refused = async || (process.answer(with_key()).await.status == 401).then_some(());
        eventually("it refuses the key", refused).await;
    }

    // One payment at all of them at once buys one answer.
    let tab = shop.open("5").await;
    let (voucher, runs) = (shop.voucher(&tab, 9), shop.mock.runs());
    let same = processes.iter().map(|it| it.answer(shop.request("same", Some(&voucher))));
    let same = join_all(same).await;
    same.iter().for_each(Got::assert_charged);
    assert!(same.iter().all(|got| got.body == same[0].body), "{same:?}");
    let voucher = shop.voucher(&tab, 9);
    let each = processes.iter().map(|it| it.answer(shop.request(&it.url, Some(&voucher))));
    let mut errors = Vec::from_iter(join_all(each).await.iter().map(|got| got.error().to_owned()));
    errors.sort();
    assert_eq!(errors, ["", "PaymentSpent", "PaymentSpent"]);
    assert_eq!(shop.mock.runs(), runs + 2);

    let wallets =
        [(); 3].map(|()| shop.world.buyer().with("SSL_CERT_FILE", nginx.certificate().display()));
    wallets[1].json(&["channel", "open", &shop.tool.to_string(), "--deposit", "5"]).await;
    wallets[2].json(&["chequebook", "open", "--deposit", "40", "--bond", "20"]).await;
    buy_during(&shop, &wallets, "killed", async {
        let process = busy(&mut processes).await;
        process.service.kill().await;
        process.start_again().await;
    })
    .await;

    let mut paused = String::new();
    buy_during(&shop, &wallets, "paused", async {
        until_processes(&shop, 3).await;
        let process = busy(&mut processes).await;
        process.signal("STOP").await;
        shop.mock.set(Conduct::Answer);
        until_processes(&shop, 2).await;
        process.signal("CONT").await;
        paused.clone_from(&process.url);
    })
    .await;
    let log = processes.iter().find(|it| it.url == paused).unwrap().service.log();
    assert!(log.contains("an answer is thrown away"), "{log}");

    tokio::join!(buy(&shop, &wallets, "upgraded"), async {
        for process in &mut processes {
            assert!(process.service.stop().await.success(), "{}", process.service.log());
            process.start_again().await;
        }
    });

    buy_during(&shop, &wallets, "restarted", async {
        postgres.run("pg_ctl stop -D data -m immediate");
        for process in &processes {
            let refused = async || {
                Some(process.answer(shop.request("hello", None)).await)
                    .filter(|got| got.status != 402)
            };
            assert_says(&eventually("it sells nothing", refused).await.body["detail"], "database");
        }
        let unknown = shop.echo("hello", &shop.voucher(&tab, 9)).await;
        assert_eq!((unknown.error(), &unknown.settlement), ("GatewayFailed", &Value::Null));
        let said = shop.world.cli.fails(&["gateway", "status"], "DatabaseUnavailable").await;
        assert!(!said.contains(PASSWORD), "{said}");
        shop.mock.set(Conduct::Answer);
        postgres.run("start");
    })
    .await;
    let receipts = Vec::from_iter(buy(&shop, &wallets, "last").await.iter().map(|it| {
        ["transaction", "channel", "chequebook"].map(|way| !it["receipt"][way].is_null())
    }));
    assert_eq!(receipts, [[true, false, false], [false, true, false], [false, false, true]]);

    // The claimer is killed with a claim that is not final, and two commands claim the rest at once.
    let claimer =
        until_processes(&shop, 3).await.into_iter().find(|it| it["claims"] == true).unwrap();
    let claimer =
        processes.iter_mut().find(|it| it.url.ends_with(claimer["address"].as_str().unwrap()));
    let (operator, claimer) = (shop.operator(), claimer.unwrap());
    assert_eq!(shop.sent_by(&operator).await, 0);
    tokio::join!(shop.ask_to_close(&tab), async {
        shop.until_sent(&operator, 1).await;
        claimer.service.kill().await;
    });
    assert_eq!(shop.until_closed(&tab).await.claimed, shop.cost(2));
    join_all([(); 2].map(|()| shop.world.cli.lines(&["channel", "claim"]))).await;
    assert_eq!(shop.sent_by(&operator).await, 3);

    let statement = shop.world.cli.json(&["gateway", "statement"]).await;
    let figures =
        ["served", "direct", "claimed", "owed", "lost"].map(|key| &statement["total"][key]);
    assert_eq!(json!(figures), json!([18, shop.cost(6), shop.cost(12), "0", "0"]), "{statement}");
    let volumes = join_all(tools.map(|tool| shop.world.tool(tool))).await;
    assert_eq!(Amount(volumes.iter().map(|tool| tool.state.volume.0).sum()), shop.cost(18));
    let log = shop.world.cli.lines(&["gateway", "log"]).await;
    for tool in tools {
        assert!(log.iter().any(|it| it["tool_id"] == json!(tool) && it["outcome"] == "Charged"));
    }
    assert!(processes.iter().all(|process| !process.service.log().contains(PASSWORD)));
}
