//! `gateway log`, `gateway statement` and the metrics.

use std::fs;

use serde_json::{Value, json};
use toolbooth_protocol::Amount;

use crate::support::{Conduct, Mock, Shop, World, eventually, http};

impl Shop {
    async fn until_logged(&self, lines: usize) -> Vec<Value> {
        let logged = async || {
            Some(self.world.cli.lines(&["gateway", "log"]).await).filter(|it| it.len() >= lines)
        };
        eventually("the calls are logged", logged).await
    }
}

#[tokio::test]
async fn the_log_has_each_call_and_nothing_that_was_said_in_it() {
    let mut shop = Shop::new("0.25").await;
    let proof = shop.pay().await;
    shop.unpaid().await;
    shop.call("private-name", json!({}), None).await;
    shop.mock.set(Conduct::Fail);
    shop.echo("private words", &proof).await;
    shop.mock.set(Conduct::Answer);
    for _ in 0..2 {
        shop.echo("private words", &proof).await.assert_charged();
    }

    let (lines, payer) = (shop.until_logged(4).await, shop.world.agent.address());
    let facts =
        lines.iter().map(|it| json!([it["function"], it["payer"], it["outcome"], it["charge"]]));
    let expected = json!([
        [null, null, "UnknownFunction", "0"],
        ["echo", payer, "ToolFailed", "0"],
        ["echo", payer, "Charged", shop.price],
        ["echo", payer, "Repeated", "0"],
    ]);
    assert_eq!(Value::from_iter(facts), expected);
    assert!(lines.iter().all(|it| it["name"] == "echo"
        && it["duration_ms"].is_u64()
        && !it.to_string().contains("private")));

    let metrics =
        http().get(format!("{}/metrics", shop.url)).send().await.unwrap().text().await.unwrap();
    let charged = format!(
        "toolbooth_gateway_call_seconds_count{{tool=\"{}\",outcome=\"Charged\"}} 1\n",
        shop.tool
    );
    assert!(
        metrics.contains(&charged) && metrics.contains("toolbooth_gateway_healthy 1\n"),
        "{metrics}"
    );

    let count = async |shop: &Shop, filter: [&str; 2]| {
        shop.world.cli.lines(&[&["gateway", "log"], &filter[..]].concat()).await.len()
    };
    let other = toolbooth_protocol::ToolId::random().to_string();
    for (filter, expected) in [
        (["--since", "1h"], 4),
        (["--since", "2999-01-01"], 0),
        (["--tool", "echo"], 4),
        (["--tool", &other], 0),
    ] {
        assert_eq!(count(&shop, filter).await, expected, "{filter:?}");
    }

    // An old day goes, and half a line spoils no other.
    shop.gateway.stop().await;
    let entries = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let folder = entries(shop.world.cli.folder().join("gateway"))
        .find(|it| it.to_string_lossy().contains("/log-"))
        .unwrap();
    let today = entries(folder.clone()).max().unwrap();
    let text = fs::read_to_string(&today).unwrap();
    fs::write(folder.join("2020-01-01.jsonl"), &text).unwrap();
    fs::write(&today, text + "{\"time\":").unwrap();
    shop.start_again().await;
    shop.echo("private words", &proof).await.assert_charged();
    eventually("the old day is deleted", async || {
        (!folder.join("2020-01-01.jsonl").exists()).then_some(())
    })
    .await;
    assert_eq!(shop.until_logged(5).await.len(), 5);
}

async fn the_statement_agrees_with_the_chain(world: World) {
    // Its twentieth is no whole number of attos, so each way of rounding gives another sum.
    let mut shop = Shop::with(world, "0.100000000000000013", &[]).await;
    let (wallet, treasury, operator) =
        (shop.wallet.address(), shop.world.treasury.address(), shop.operator().account());
    let (world, name) = (&shop.world, "=cmd|' /C calc'!A0;@x, \"y\"");
    let before =
        (world.balance(wallet).await, world.balance(treasury).await, world.balance(operator).await);

    let (first, second, spent, _unspent) =
        tokio::join!(shop.open("1"), shop.open("1"), shop.pay(), shop.pay());
    shop.echo("hello", &spent).await.assert_charged();
    shop.buy(&first, 0, 2).await;
    world.cli.lines(&["channel", "claim"]).await;
    shop.buy(&first, 2, 3).await;
    shop.ask_to_close(&first).await;
    shop.until_closed(&first).await;
    shop.buy(&second, 0, 1).await;

    let fees = Amount(before.2 - world.balance(operator).await);
    let with_fees = async || {
        Some(world.cli.json(&["gateway", "statement"]).await)
            .filter(|it| it["totals"][0]["fees"] == json!(fees))
    };
    let statement = eventually("the statement has the last fee", with_fees).await;
    let commission = Amount(shop.cost(1).split().treasury.0 + shop.cost(5).split().treasury.0);
    let total = &statement["totals"][0];
    let figures = ["served", "charged", "direct", "claimed", "commission", "lost", "owed"]
        .map(|key| &total[key]);
    assert_eq!(
        json!(figures),
        json!([7, shop.cost(7), shop.cost(1), shop.cost(5), commission, "0", shop.cost(1)])
    );
    assert_eq!(total["net"], json!(Amount(shop.cost(6).0 - commission.0 - fees.0)));
    assert_eq!(statement["total"]["net"], total["net"]);
    assert_eq!(statement["unmatched"], json!({ shop.tool.to_string(): shop.cost(1) }));

    // The unspent payment has reached the wallet and the treasury too.
    let (unspent, volume) = (shop.cost(1).split().treasury.0, shop.state().await.volume);
    assert_eq!(volume, shop.cost(7));
    assert_eq!(world.balance(treasury).await - before.1, commission.0 + unspent);
    assert_eq!(world.balance(wallet).await - before.0, volume.0 - commission.0 - unspent);

    let mock = Mock::start().await;
    shop.sell(&["--from-mcp", &mock.url, "--name", name]).await;
    shop.echo("hello", &shop.pay().await).await.assert_charged();
    shop.until_logged(8).await;
    for command in ["statement", "log"] {
        let csv = shop.world.cli.text(&["gateway", command, "--csv", "--tool", name]).await;
        let rows = Vec::from_iter(
            csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap),
        );
        assert_eq!((rows.len(), &rows[0][1]), (1, "'=cmd|' /C calc'!A0;'@x, \"y\""));
        assert!(rows[0].iter().any(|cell| cell == "0.100000000000000013"), "{csv}");
        let symbol = &shop.world.chain.token().symbol;
        assert_eq!(
            csv.trim_end().ends_with(&format!(",{symbol},{symbol},0")),
            command == "statement"
        );
    }
}

#[tokio::test]
async fn the_statement_agrees_with_the_chain_to_the_atto() {
    the_statement_agrees_with_the_chain(World::new().await).await;
}

#[tokio::test]
async fn the_statement_agrees_with_a_chain_whose_finality_lags() {
    the_statement_agrees_with_the_chain(World::lagging().await).await;
}
