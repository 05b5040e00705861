//! Raw calls spoil only their own records, and an audit sees a spoilt database.

use miniz_oxide::deflate::compress_to_vec_zlib;
use serde_json::json;
use toolbooth_protocol::{Amount, Hash, Listing, Manifest, PartRef, Registration, pack_functions};

use super::{Indexer, assert_clean_audit, databases};
use crate::support::{World, function, record, tokens};

async fn upload(world: &World, hash: Hash, data: &[u8]) -> Option<Manifest> {
    let block = world.raw(&world.stranger, "upload", data, Amount::ZERO).await.unwrap().block;
    let sequence = world.view().await.info().await.unwrap().log.sequence;
    Some(Manifest { hash, parts: vec![PartRef { block, sequence }] })
}

#[tokio::test]
async fn each_bad_record_is_marked_and_the_rest_go_on() {
    let world = World::new().await;
    let packed = pack_functions(&[function("f", "Does things")]).unwrap().unwrap();
    let (hash, part) = (packed.hash, &packed.parts[0]);
    let bomb = compress_to_vec_zlib(&vec![b' '; 8 << 20], 9);
    let sound = record("sound").to_listing(upload(&world, hash, part).await).unwrap();
    let with_manifest = |manifest| Listing { manifest, ..sound.clone() };
    let with_definition = |json: &[u8]| Listing { definition: json.into(), ..sound.clone() };
    let nowhere = vec![PartRef { block: u32::MAX, sequence: u64::MAX }];

    let cases = [
        ("nul\0", sound.clone(), "control character"),
        ("escaped", with_definition(br#"{"tool_type":"native","category":"\u0000"}"#), "NUL"),
        ("bytes", with_definition(b"\xff\x00{"), "invalid JSON"),
        ("hash", with_manifest(upload(&world, Hash([1; 32]), part).await), "hash"),
        ("bomb", with_manifest(upload(&world, hash, &bomb).await), "inflate past the limit"),
        ("half", with_manifest(upload(&world, hash, &part[..part.len() / 2]).await), "incomplete"),
        ("nowhere", with_manifest(Some(Manifest { hash, parts: nowhere })), "no earlier part"),
    ];
    let registration = |name: &str, listing: &Listing| Registration {
        listing: Listing { name: name.into(), ..listing.clone() },
        ..record("raw").to_registration(None).unwrap()
    };
    let mut all =
        Vec::from_iter(cases.iter().map(|(name, listing, _)| registration(name, listing)));
    all.push(registration("sound", &sound));
    world.raw(&world.stranger, "register", &all, Amount::ZERO).await.unwrap();
    let paid = world.paid_tool("paid", tokens("1"), world.stranger.address()).await;
    world.registry.pay(&world.agent, &paid, Hash([7; 32])).await.unwrap();

    for database in &databases().await {
        let mut indexer = Indexer::start(&world, database, &[]).await;
        assert_eq!(indexer.listed(&world).await, ["sound", "paid"]);
        let invalid = indexer.all("/v1/tools?status=invalid").await.unwrap();
        assert_eq!(invalid.len(), cases.len());
        for (tool, (name, _, reason)) in invalid.iter().zip(&cases) {
            assert_eq!(tool["name"], *name);
            assert!(tool["invalid_reason"].as_str().unwrap().contains(reason), "{tool}");
        }
        // The indexer's records are those that a client reads from the chain alone.
        let info = world.view().await.info().await.unwrap();
        for Registration { id, .. } in &all {
            let direct = world.registry.record(&world.tool(*id).await, info.now).await;
            let served = indexer.get(&format!("/v1/tools/{id}")).await.unwrap();
            let valid = served["invalid_reason"].is_null();
            assert_eq!(direct.ok(), valid.then(|| serde_json::from_value(served).unwrap()));
        }
        assert_clean_audit(&world, database).await;
        assert!(indexer.process.stop().await.success());

        let audit = ["audit", "--database", &database.url];
        assert_eq!(world.cli.json(&audit).await["differences"], json!([]));
        database.execute("UPDATE tools SET wallet = owner WHERE payments = 1").await.unwrap();
        world.cli.fails(&audit, "AuditFailed").await;

        // Damage to the log and to the totals shows against the chain too.
        let forge =
            "UPDATE events SET data = (SELECT data FROM events WHERE tool = 3) WHERE tool = 4";
        database.execute(forge).await.unwrap();
        database.execute("UPDATE progress SET commission = volume").await.unwrap();
        let report = toolbooth_indexer::audit(&database.url, &world.registry).await.unwrap();
        let findings = [
            format!("tool {}: wallet is Some({})", paid.id, world.creator.address()),
            format!("tool {}: its name, definition or manifest is not the chain's", all[4].id),
            "totals: commission is 1000000000000000000, but the chain has 50000000000000000".into(),
        ];
        for finding in findings {
            assert!(report.differences.iter().any(|one| one.contains(&finding)), "{report:?}");
        }
    }
}
