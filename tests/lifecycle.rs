//! A tool's life through the command: status, liveness, edits and handovers.

use serde_json::{Value, json};
use toolbooth_protocol::{
    Amount, Hash, Rating, Revision, Status, ToolDefinition, ToolId,
    limits::DEFAULT_PERIOD_SECS as TTL,
};

use crate::support::{World, function, record, tokens};

async fn status(world: &World, tool: &str) -> Value {
    let shown = world.cli.json(&["show", tool]).await;
    json!([shown["status"], shown["inactive_reason"]])
}

#[tokio::test]
async fn a_heartbeat_revives_a_silent_tool_and_never_a_paused_one() {
    let world = World::new().await;
    let cli = &world.cli;
    let quiet = world.register(&record("quiet")).await;
    let paused = world.register(&record("paused")).await.id;
    cli.json(&["pause", "paused"]).await;
    assert_eq!(
        cli.json(&["show", "quiet"]).await["silent_at"],
        quiet.last_seen_at + u64::from(TTL) + 1
    );

    world.node.advance_time(TTL - 600).await;
    assert_eq!(cli.json(&["sweep", "--all"]).await["tools"], json!([]));
    world.node.advance_time(601).await;
    assert_eq!(status(&world, "quiet").await, json!(["inactive", "silent"]));
    assert_eq!(
        cli.json(&["sweep", "--all", "--signer", "//Charlie"]).await["tools"],
        json!([quiet.id])
    );
    assert_eq!(world.tool(quiet.id).await.state.status, Status::Silent);

    assert_eq!(cli.json(&["heartbeat", "--all"]).await["tools"], json!([quiet.id, paused]));
    assert_eq!(status(&world, "quiet").await, json!(["active", null]));
    assert_eq!(status(&world, "paused").await, json!(["inactive", "paused"]));

    world.node.advance_time(TTL + 1).await;
    assert_eq!(cli.json(&["resume", "paused"]).await["status"], "active");
    assert_eq!(cli.json(&["deprecate", "paused"]).await["status"], "deprecated");
    cli.fails(&["resume", "paused"], "Deprecated").await;
    assert_eq!(cli.json(&["heartbeat", "--all"]).await["tools"], json!([quiet.id]));
}

#[tokio::test]
async fn a_rating_is_an_event_and_every_past_revision_can_be_read() {
    let world = World::shared().await;
    let World { registry, agent, .. } = &world;
    let tool = world.register(&record("tool")).await.id;
    let unknown = Rating { tool: ToolId([9; 16]), stars: 5 };
    let refused = registry.rate(agent, &[Rating { tool, stars: 5 }, unknown]).await;
    assert_eq!(refused.unwrap_err().name(), "UnknownTool");
    for stars in [0, 6] {
        let ratings = vec![Rating { tool, stars }];
        assert_eq!(registry.rate(agent, &ratings).await.unwrap_err().name(), "InvalidStars");
        world.raw(agent, "rate", ratings, Amount::ZERO).await.unwrap_err();
    }
    let before = world.view().await.info().await.unwrap().log.sequence;
    let receipt = registry.rate(agent, &[1, 5].map(|stars| Rating { tool, stars })).await.unwrap();
    let after = world.view().await.info().await.unwrap().log.sequence;
    assert_eq!((after - before, receipt.storage_deposit), (2, Amount::ZERO));

    for text in ["2", "3"] {
        world.cli.json(&["update", "tool", "--description", text]).await;
    }
    for (revision, text) in [(0, None), (2, Some("2")), (3, Some("3")), (4, None)] {
        let found = registry.tool_at_revision(tool, Revision(revision)).await.unwrap();
        let record = found.map(|it| ToolDefinition::from_listing(&it.listing).unwrap());
        assert_eq!(record.map(|it| it.description).as_deref(), text);
    }
}

#[tokio::test]
async fn an_operator_heartbeats_until_it_is_removed() {
    let world = World::new().await;
    let id = world.register(&record("tool")).await.id;
    let named =
        world.cli.json(&["update", "tool", "--operator", &world.agent.account().to_string()]).await;
    assert_eq!(
        (&named["operator"], &named["revision"]),
        (&json!(world.agent.address()), &json!(1))
    );

    world.cli.json(&["heartbeat", "tool", "--free-calls", "7", "--signer", "//Bob"]).await;
    assert_eq!(world.tool(id).await.state.invocation_count, 7);
    let mut repeating =
        world.cli.spawn(&["heartbeat", "--all", "--every", "1s", "--signer", "//Bob"]);
    for _ in 0..2 {
        assert_eq!(repeating.next_line().await["tools"], json!([id]));
    }
    assert!(repeating.stop().await.success());

    world.cli.json(&["update", "tool", "--no-operator"]).await;
    world.cli.fails(&["heartbeat", "tool", "--signer", "//Bob"], "NotOperator").await;
}

#[tokio::test]
async fn an_update_changes_what_it_names_and_keeps_the_rest() {
    let world = World::shared().await;
    let cli = &world.cli;
    let mut original = record("tool");
    original.description = "long ".repeat(1000);
    original.functions = vec![function("first", "The first function")];
    original.gateway = Some("https://gateway.example".into());
    let id = world.register(&original).await.id;

    cli.fails(&["update", "tool", "--price", "1"], "MissingCreatorWallet").await;
    let wallet = world.agent.account().to_string();
    assert_eq!(
        cli.json(&["update", "tool", "--price", "1", "--wallet", &wallet]).await["revision"],
        2
    );

    let edit = json!({
        "name": "renamed", "tool_type": "mcp", "endpoint": "https://new.example", "description": "short", "gateway": null,
    });
    cli.write("edit.json", edit.to_string());
    let updated = cli.json(&["update", "tool", "edit.json"]).await;
    assert_eq!(updated["revision"], 3);
    for (key, value) in edit.as_object().unwrap() {
        assert_eq!(&updated[key], value);
    }
    assert_eq!(updated["functions"], json!(original.functions));
    assert_eq!(updated["price_per_call"], json!(tokens("1")));
    assert_eq!(
        cli.json(&["update", "edit.json"]).await["revision"],
        3,
        "nothing changed, so nothing is sent"
    );

    let mut exported = cli.json(&["export"]).await;
    exported["functions"] = json!([function("second", "The second function")]);
    cli.write("exported.json", exported.to_string());
    let updated = cli.json(&["update", "exported.json"]).await;
    assert_eq!((&updated["revision"], &updated["functions"]), (&json!(4), &exported["functions"]));

    // The old name is free again.
    assert_ne!(world.register(&record("tool")).await.id, id);
}

#[tokio::test]
async fn ownership_moves_in_two_steps_and_takes_the_money_with_it() {
    let world = World::new().await;
    let (cli, heir) = (&world.cli, &world.agent);
    let id = world.paid_tool("tool", tokens("1"), world.creator.address()).await.id;
    world.registry.set_operator(&world.creator, id, Some(world.stranger.address())).await.unwrap();
    let (tool, to) = (id.to_string(), heir.account().to_string());
    let accept = ["transfer", &tool, "--accept", "--signer", "//Bob"];

    cli.json(&["transfer", "tool", "--to", &to]).await;
    cli.json(&["transfer", "tool", "--cancel"]).await;
    cli.fails(&accept, "NotOffered").await;
    assert_eq!(
        cli.json(&["transfer", "tool", "--to", &to]).await["owner"],
        json!(world.creator.address())
    );
    cli.json(&accept).await;

    let state = world.tool(id).await.state;
    assert_eq!(
        (state.owner, state.wallet, state.revision.0),
        (heir.address(), Some(heir.address()), 2)
    );
    assert_eq!((state.operator, state.offered_to), (None, None));
    cli.fails(&["pause", &tool], "NotOwner").await;
    let view = world.view().await;
    assert_eq!(view.find(heir.address(), "tool").await.unwrap(), Some(id));
    assert_eq!(view.find(world.creator.address(), "tool").await.unwrap(), None);

    let before = world.balance(heir.address()).await;
    world.registry.pay(&world.stranger, &state, Hash([0; 32])).await.unwrap();
    assert_eq!(world.balance(heir.address()).await - before, tokens("0.95").0);
}

#[tokio::test]
async fn the_treasury_hands_on_its_role_in_two_steps() {
    let world = World::new().await;
    let (cli, heir) = (&world.cli, &world.stranger);
    let tool = world.paid_tool("tool", tokens("1"), world.creator.address()).await;
    let to = heir.account().to_string();

    cli.fails(&["treasury", "--to", &to], "NotTreasury").await;
    let offered = cli.json(&["treasury", "--to", &to, "--signer", "//Dave"]).await;
    assert_eq!(offered["treasury"], json!(world.treasury.address()));
    let accepted = cli.json(&["treasury", "--accept", "--signer", "//Charlie"]).await;
    assert_eq!(
        (&accepted["treasury"], &accepted["offered_to"]),
        (&json!(heir.address()), &Value::Null)
    );

    let before = world.balance(heir.address()).await;
    world.registry.pay(&world.agent, &tool, Hash([0; 32])).await.unwrap();
    assert_eq!(world.balance(heir.address()).await - before, tokens("0.05").0);
}

#[tokio::test]
async fn a_bare_name_is_read_only_when_it_is_clear_whose_it_is() {
    let world = World::new().await;
    let theirs = world.registry.register(&world.agent, &[record("shared")], |_| {}).await.unwrap();
    assert_eq!(world.cli.json(&["show", "shared"]).await["tool_id"], json!(theirs[0].tool_id));
    world.cli.fails(&["pause", "shared"], "UnknownTool").await;

    let own = world.register(&record("shared")).await.id;
    assert_eq!(world.cli.json(&["show", "shared"]).await["tool_id"], json!(own));
    world.cli.fails(&["show", "shared", "--signer", "//Charlie"], "AmbiguousTool").await;
}
