//! A buyer starts slow calls, is killed, and collects or cancels them later.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use toolbooth_sdk::{CallOptions, JobStatus};

use super::{
    HELLO, agent, amount, cheques,
    function_prices::change,
    interceptor::{Act, Interceptor},
    times,
};
use crate::support::{Conduct, Shop, World, eventually};

const HOUR: u64 = 3600;

fn id(job: &Value) -> &str {
    job["job"].as_str().unwrap_or_else(|| panic!("no job: {job}"))
}

#[tokio::test]
async fn jobs_outlive_their_buyer_and_only_a_success_is_paid() {
    let shop = Shop::taking_cheques(World::new().await, "0.25", &["--claim-at", "100"]).await;
    let interceptor = Interceptor::of(&shop).await;
    change(&shop, &["--job-timeout", "1h", "--public-url", &interceptor.url]).await;
    let (buyer, tool) = (shop.world.buyer(), shop.tool.to_string());
    let call = |text| ["call", &tool, "--args", text];
    let detach = async |text| buyer.json(&[&call(text)[..], &["--detach"]].concat()).await;
    shop.mock.set(Conduct::Hold);

    // A direct payment outlasts its cancelled job, and pays for the next.
    let cancelled = detach(r#"{"text":"unwanted"}"#).await;
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(cancelled["kept_until"].as_u64() > Some(now + 24 * HOUR + HOUR / 2), "{cancelled}");
    shop.mock.until_runs(1).await;
    assert_eq!(buyer.json(&["job", "cancel", id(&cancelled)]).await["status"], "cancelled");
    let refusal = buyer.fails(&["job", "wait", id(&cancelled)], "JobCancelled").await;
    assert!(refusal.contains("is kept for the next call"), "{refusal}");
    let direct = detach(HELLO).await;
    assert_eq!(id(&detach(HELLO).await), id(&direct), "the same call finds the same job");

    // One buyer is killed while it waits, and one before it has read the gateway's first reply.
    cheques::open(&buyer, "10", "4").await;
    let mut waiting = buyer.spawn(&call(r#"{"text":"fail"}"#));
    eventually("it shows its job", async || waiting.log().contains("is running").then_some(()))
        .await;
    waiting.kill().await;
    interceptor.on_paid(Act::HoldReply);
    let mut starting = buyer.spawn(&call(r#"{"text":"early"}"#));
    interceptor.until_held().await;
    starting.kill().await;

    // An agent opens a channel for a job, though its chequebook has room.
    let (agent, options) = (agent(&shop.world, &buyer), CallOptions::default());
    let arguments = json!({ "text": "by channel" });
    let started = agent.start_job(shop.tool, "echo", arguments, &options).await.unwrap();
    assert_eq!(started.status, JobStatus::Running);
    drop(agent);

    shop.mock.until_runs(5).await;
    let running =
        buyer.lines(&["job", "list"]).await.into_iter().filter(|it| it["status"] == "running");
    let running = Vec::from_iter(running);
    assert_eq!(running.len(), 4, "{running:?}");
    shop.mock.set(Conduct::Answer);

    let (agent, mut said) = (super::agent(&shop.world, &buyer), Vec::new());
    for job in &running {
        let answer = agent.wait_job(id(job)).await.unwrap();
        let way =
            answer.receipt.map(|it| (it.channel.is_some(), it.chequebook.is_some(), it.problem));
        said.push((answer.output.text(), way));
    }
    said.sort();
    let paid =
        |text: &str, by_channel, by_cheque| (text.to_owned(), Some((by_channel, by_cheque, None)));
    let failed = ("it went wrong".into(), None);
    assert_eq!(
        said,
        [
            paid("by channel", true, false),
            paid("early", false, true),
            paid("hello", false, false),
            failed
        ]
    );

    let again = buyer.json(&["job", "wait", id(&direct), "--receipt", "receipt.json"]).await;
    assert_eq!(
        (&again["output"]["content"][0]["text"], amount(&again["amount_paid"])),
        (&json!("hello"), shop.price)
    );
    buyer.json(&["receipt", "verify", "receipt.json"]).await;
    buyer.fails(&["job", "wait", "0123456789abcdef"], "UnknownJob").await;
    assert_eq!((shop.mock.runs(), shop.total("served").await), (5, times(3, shop.price)));
    assert_eq!(agent.wallet().receipts().unwrap().len(), 3);
    assert_eq!(agent.chequebooks().await.unwrap()[0].unanswered, 0);

    // Once it is collected, the same call is a new one.
    assert_eq!(buyer.json(&call(HELLO)).await["output"]["structuredContent"]["run"], 6);

    // Waiting for a job starts no other, even if its function has become free.
    let lost = agent.start_job(shop.tool, "echo", json!({ "text": "lost" }), &options);
    interceptor.interrupt(Act::HoldRequest, lost).await;
    change(&shop, &["--function-price", "echo=0"]).await;
    let mut jobs = agent.jobs().await.unwrap().into_iter();
    let lost = jobs.find(|job| job.status == JobStatus::Running).unwrap();
    let refusal = agent.wait_job(&lost.id).await.unwrap_err();
    assert_eq!((refusal.name(), shop.mock.runs()), ("JobUnreachable", 6), "{refusal}");
}
