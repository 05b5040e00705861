//! Jobs between the official MCP SDKs' own task servers and clients.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::Router;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams,
        ClientCapabilities, ClientConfig, CreateTaskResult, GetTaskParams, GetTaskResult,
        Implementation, ListToolsResult, PaginatedRequestParams, ProtocolVersion,
        ServerCapabilities, ServerConfig, Tool,
    },
    service::{ClientLifecycleMode, ClientServiceExt, RequestContext},
    task_manager::{TaskExit, TaskManager, TaskOptions},
    transport::{
        StreamableHttpClientTransport, StreamableHttpService,
        streamable_http_client::StreamableHttpClientTransportConfig,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use toolbooth_protocol::ToolId;
use toolbooth_transport::{
    job::{PREFER_HEADER, RESPOND_ASYNC},
    x402::{self, PAYMENT_KEY, Proof, RECEIPT_KEY},
};

use super::{Seen, collect, payment, sell, start};
use crate::{
    interop::{listen, mcp_url, package, run},
    receipts,
    support::{Shop, World, eventually, http, postgres::Postgres},
};

/// rmcp's task server. Its `echo` waits until it is opened, and fails for the text "fail".
#[derive(Clone)]
struct Slow {
    tasks: TaskManager,
    is_open: watch::Sender<bool>,
    runs: Arc<AtomicUsize>,
}

impl Slow {
    async fn start() -> (Self, String) {
        let slow = Self {
            tasks: TaskManager::new(),
            is_open: watch::Sender::new(false),
            runs: Arc::default(),
        };
        let (each, sessions) = (slow.clone(), Arc::new(LocalSessionManager::default()));
        let service =
            StreamableHttpService::new(move || Ok(each.clone()), sessions, Default::default());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback_service(service)).into_future());
        (slow, url)
    }
}

impl ServerHandler for Slow {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema = json!({ "type": "object" }).as_object().unwrap().clone();
        Ok(ListToolsResult::with_all_items(vec![Tool::new("echo", "Takes its time", schema)]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.runs.fetch_add(1, SeqCst);
        let (arguments, mut is_open) = (json!(request.arguments), self.is_open.subscribe());
        let options = TaskOptions::new().with_poll_interval_ms(100).with_status_message("thinking");
        let task = self.tasks.spawn(options, move |task| {
            Box::pin(async move {
                tokio::select! {
                    () = task.cancelled() => return Err(TaskExit::Cancelled),
                    _ = async { is_open.wait_for(|it| *it).await.is_ok() } => {}
                }
                Ok(match arguments["text"] == "fail" {
                    true => CallToolResult::structured_error(arguments),
                    false => CallToolResult::structured(arguments),
                })
            })
        });
        Ok(CallToolResponse::Task(CreateTaskResult::new(task)))
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        Ok(GetTaskResult::new(self.tasks.get_task(&request.task_id)?))
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.tasks.cancel_task(&request.task_id)
    }
}

#[tokio::test]
async fn the_extension_s_tasks_are_served_followed_and_outlive_the_gateway() {
    let (mut shop, (slow, upstream)) = tokio::join!(Shop::new("0.25"), Slow::start());
    sell(&mut shop, "slow", &upstream, "1h").await;
    let channel = shop.open("5").await;
    let payments = [1, 2, 3].map(|calls| payment(&shop, &shop.voucher(&channel, calls)));

    let config = StreamableHttpClientTransportConfig::with_uri(mcp_url(&shop, shop.tool));
    let transport = StreamableHttpClientTransport::with_client(http(), config);
    let lifecycle =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let capabilities = ClientCapabilities::builder().enable_tasks().build();
    let client = ClientConfig::new(capabilities, Implementation::new("buyer", "1.0.0"));
    let client = client.serve_with_lifecycle(transport, lifecycle).await.unwrap();
    let start = async |text: &str, payment: &Value| {
        let meta = json!({ PAYMENT_KEY: payment });
        let params = json!({ "name": "echo", "arguments": { "text": text }, "_meta": meta });
        match client.call_tool_once(serde_json::from_value(params).unwrap()).await.unwrap() {
            CallToolResponse::Task(created) => created.task.task_id,
            other => panic!("no task: {other:?}"),
        }
    };
    let until = async |id: &str, key: &str, value: &str| {
        let state = async || {
            tokio::time::sleep(Duration::from_millis(50)).await;
            Some(json!(client.get_task(GetTaskParams::new(id)).await.ok()?))
        };
        eventually(value, async || state().await.filter(|task| task[key] == value)).await
    };

    let mut tasks = Vec::new();
    for (text, payment) in ["hello", "fail", "never mind"].into_iter().zip(&payments) {
        let id = start(text, payment).await;
        until(&id, "statusMessage", "thinking").await;
        tasks.push(id);
    }
    assert_eq!(start("hello", &payments[0]).await, tasks[0]);
    let unknown = client.get_task(GetTaskParams::new("0".repeat(32))).await.unwrap_err();
    assert!(unknown.to_string().contains("no such job"), "{unknown}");

    shop.gateway.kill().await;
    shop.start_again().await;
    until(&tasks[2], "statusMessage", "thinking").await;
    client.cancel_task(CancelTaskParams::new(tasks[2].clone())).await.unwrap();
    until(&tasks[2], "status", "cancelled").await;
    let is_passed_on = async || (slow.tasks.running_task_count() == 2).then_some(());
    eventually("the upstream's task is cancelled", is_passed_on).await;

    slow.is_open.send_replace(true);
    let failure = until(&tasks[1], "status", "completed").await["result"].take();
    let told = json!([failure["isError"], failure["_meta"][RECEIPT_KEY]["success"]]);
    assert_eq!(told, json!([true, false]), "{failure}");
    let answer = until(&tasks[0], "status", "completed").await["result"].take();
    let asked = json!({ "text": "hello" });
    assert_eq!(answer["structuredContent"], asked, "{answer}");
    receipts::check(&shop, ("echo", &asked), &answer, &answer["_meta"][RECEIPT_KEY]).await;
    assert_eq!((slow.runs.load(SeqCst), shop.total("served").await), (3, shop.price));
}

#[tokio::test]
async fn any_gateway_answers_for_a_job_and_takes_it_over() {
    let (postgres, mut world) = (Postgres::start(), World::new().await);
    world.cli = world.cli.with("TOOLBOOTH_GATEWAY_DATABASE", postgres.url("postgres", "postgres"));
    let (mut shop, (slow, upstream)) = tokio::join!(Shop::with(world, "0.25", &[]), Slow::start());
    sell(&mut shop, "slow", &upstream, "1h").await;
    let mut other = shop.world.cli.spawn(&["gateway", "serve", "--listen", "127.0.0.1:0"]);
    let mut elsewhere = other.next_line().await["gateway"].as_str().unwrap().to_owned();
    let channel = shop.open("5").await;
    let [kept, dropped, late] = [1, 2, 3].map(|calls| shop.voucher(&channel, calls));
    let jobs = [
        start(&shop, "kept", Some(&kept)).await,
        start(&shop, "no", Some(&dropped)).await,
        start(&shop, "late", Some(&late)).await,
    ];

    // From here on, every request goes to the process that did not start them.
    let [job, cancelled, orphan] =
        jobs.each_ref().map(|it| it.job().replace(&shop.url, &elsewhere));
    std::mem::swap(&mut shop.url, &mut elsewhere);
    for url in [&job, &cancelled, &orphan] {
        let has_begun = |it: &Seen| it.body["progress"]["message"] == "thinking";
        let seen = async || Some(Seen::of(http().get(url)).await).filter(has_begun);
        eventually("its progress is shared", seen).await;
    }
    assert_eq!(start(&shop, "kept", Some(&kept)).await.job(), jobs[0].job());
    start(&shop, "other", Some(&kept)).await.assert_fails("PaymentInUse", None);
    // A call that is refused before it reserves must not call that payment unspent either.
    let sold = std::mem::replace(&mut shop.tool, ToolId::random());
    start(&shop, "kept", Some(&kept)).await.assert_fails("PaymentInUse", None);
    shop.tool = sold;
    Seen::of(http().delete(&cancelled)).await;
    collect(&cancelled).await.assert_fails("JobCancelled", Some(false));

    // One is cancelled while no process runs it, and its task succeeds before it is taken over.
    shop.gateway.kill().await;
    Seen::of(http().delete(&orphan)).await;
    slow.is_open.send_replace(true);
    collect(&orphan).await.assert_fails("JobCancelled", Some(false));
    let (answer, asked) = (collect(&job).await, json!({ "text": "kept" }));
    assert_eq!(answer.body["structuredContent"], asked, "{answer:?} {}", other.log());
    receipts::check(&shop, ("echo", &asked), &answer.body, &answer.settlement).await;
    assert_eq!((slow.runs.load(SeqCst), shop.total("served").await), (3, shop.price));
}

#[tokio::test]
async fn the_tasks_of_2025_are_served_followed_and_outlive_the_gateway() {
    let program = package("server-everything");
    let arguments = [&*program, "streamableHttp"];
    let (mut shop, (_server, upstream)) = tokio::join!(Shop::new("0.25"), listen(&arguments));
    sell(&mut shop, "research", &format!("{upstream}/mcp"), "1h").await;
    let (function, asked) = ("simulate-research-query", json!({ "topic": "tolls" }));
    let channel = shop.open("5").await;
    let [first, second, third] = [1, 2, 3].map(|calls| shop.voucher(&channel, calls));

    // Both tasks are in one session of the server's, which the next process takes up.
    let start = async |topic: &str, proof: &Proof| {
        let request = http().post(format!("{}/tools/{}/call/{function}", shop.url, shop.tool));
        let request = request.header(x402::PAYMENT_HEADER, x402::to_header(&payment(&shop, proof)));
        let request = request.header(PREFER_HEADER, RESPOND_ASYNC).json(&json!({ "topic": topic }));
        let job = Seen::of(request).await.job();
        let has_begun = |it: &Seen| it.status != 202 || it.body["progress"]["message"].is_string();
        let seen = async || Some(Seen::of(http().get(&job)).await).filter(has_begun);
        eventually("the task says how far it is", seen).await;
        job
    };
    let jobs =
        [("ferries", start("ferries", &first).await), ("roads", start("roads", &second).await)];
    assert!(shop.gateway.stop().await.success());
    shop.start_again().await;

    let call = json!({ "name": function, "arguments": asked }).to_string();
    let payments = json!([null, payment(&shop, &third), payment(&shop, &third)]).to_string();
    let printed = run(&["src/tasks.ts", &mcp_url(&shop, shop.tool), &call, &payments]).await;
    let [unpaid, paid, repeated]: [Value; 3] = serde_json::from_str(&printed).unwrap();
    assert!(unpaid["code"] == 402 && unpaid["data"]["accepts"].is_array(), "{unpaid}");
    assert!(paid["task"].is_string() && paid == repeated, "{paid} {repeated}");
    let result = &paid["result"];
    receipts::check(&shop, (function, &asked), result, &result["_meta"][RECEIPT_KEY]).await;

    for (topic, job) in jobs {
        let answer = collect(&job).await;
        let text = answer.body["content"][0]["text"].as_str().unwrap_or_default();
        assert!(text.contains(&format!("Research Report: {topic}")), "{answer:?}");
    }
    assert_eq!(shop.total("served").await, shop.cost(3));
}
