//! MCP over stdio. The child is this test program, running one test that turns into the server.

use std::{
    env, fs,
    process::{self, Command, Stdio},
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolbooth_protocol::{SpawnSpec, ToolDefinition, ToolType};
use toolbooth_transport::{Error, Upstream};

use crate::{
    mcp::relayed,
    script::{self, Script},
    support::{auth, call, eventually, options, record, upstream, with_secret},
};

const IS_CHILD: &str = "TRANSPORT_TEST_CHILD";

pub(crate) fn child(change: impl FnOnce(&mut SpawnSpec)) -> ToolDefinition {
    let mut spec = SpawnSpec::new(env::current_exe().unwrap().to_str().unwrap());
    spec.args =
        ["--exact", "stdio::one_process_serves_many_calls", "--nocapture"].map(Into::into).into();
    spec.env.insert(IS_CHILD.into(), "1".into());
    change(&mut spec);
    let mut record = record(ToolType::McpStdio, "");
    record.spawn_spec = Some(spec);
    record
}

/// The functions that only a child has.
pub(crate) fn act(name: &str, text: &str) -> Value {
    let path = || text.replace('~', &env::var("HOME").unwrap());
    match name {
        "read" => fs::read_to_string(path()).ok().into(),
        "write" => fs::write(path(), "written").is_ok().into(),
        "fill" => fs::write(path(), vec![1; 257 << 20]).is_ok().into(),
        "signal" => {
            let asks = Command::new("sh").args(["-c", &format!("kill -0 {text}")]).output();
            asks.unwrap().status.success().into()
        }
        "pid" => process::id().into(),
        "surroundings" => {
            json!({
                "env": env::vars().collect::<Value>(),
                "dir": env::current_dir().unwrap(),
                "args": env::args().collect::<Value>(),
            })
        }
        // It is left for the transport to end.
        "spawn" => {
            Command::new("sleep").arg("120").stdout(Stdio::null()).spawn().unwrap().id().into()
        }
        // The runtime has one thread, so nothing is answered any more.
        "freeze" => loop {
            std::thread::park();
        },
        _ => process::exit(1),
    }
}

async fn answer(tool: &Upstream, name: &str) -> Value {
    call(tool, name, json!({})).await.unwrap().0["structuredContent"]["answer"].clone()
}

pub(crate) async fn until_ended(pid: &Value) {
    let has_ended = || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output();
        matches!(state.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
    };
    eventually("the process ends", has_ended).await;
}

#[tokio::test]
async fn one_process_serves_many_calls() {
    if env::var_os(IS_CHILD).is_some() {
        Script::serve_stdio().await;
    }
    let tool = upstream(&child(|_| {}));
    let (first, second) = tokio::join!(answer(&tool, "pid"), answer(&tool, "pid"));
    assert_eq!(first, second);
    assert_eq!(json!(tool.functions().await.unwrap()), script::functions());

    // It serves everyone, so only what names its call is passed on.
    let everything = json!({ "elicitation": {} });
    assert_eq!(relayed(&tool, "say", "hi", everything.clone()).await.1, ["progress \"hi\""]);
    assert_eq!(relayed(&tool, "ask", "hi", everything).await.0, "refused");
}

#[tokio::test]
async fn a_process_for_each_call_ends_with_it_and_may_ask() {
    let tool = upstream(&child(|spec| spec.persistent = false));
    let (first, second) = (answer(&tool, "pid").await, answer(&tool, "pid").await);
    assert_ne!(first, second);
    until_ended(&second).await;
    assert_eq!(relayed(&tool, "say", "hi", json!({})).await.1, ["progress \"hi\"", "log \"hi\""]);
    assert_eq!(relayed(&tool, "ask", "hi", json!({ "elicitation": {} })).await.0["message"], "hi");
}

#[tokio::test]
async fn a_process_that_crashes_floods_or_freezes_is_replaced() {
    let record = child(|spec| spec.timeout_secs = 4);
    let tool = Upstream::new(&record, options(|options| options.reply_bytes = 4096)).unwrap();
    let timeout = Error::Timeout(Duration::from_secs(4));
    for (name, error) in
        [("crash", Error::Disconnected), ("big", Error::ReplyTooLarge(4096)), ("freeze", timeout)]
    {
        let before = answer(&tool, "pid").await;
        assert_eq!(call(&tool, name, json!({})).await, Err(error));
        assert_ne!(answer(&tool, "pid").await, before);
        until_ended(&before).await;
    }
}

#[tokio::test]
async fn one_slow_call_does_not_cost_the_process() {
    let tool = upstream(&child(|spec| spec.timeout_secs = 4));
    let before = answer(&tool, "pid").await;
    assert_eq!(call(&tool, "hang", json!({})).await.unwrap_err().name(), "Timeout");
    assert_eq!(answer(&tool, "pid").await, before);
}

#[tokio::test]
async fn dropping_it_ends_the_child_and_the_childs_children() {
    let tool = upstream(&child(|_| {}));
    let family = [answer(&tool, "pid").await, answer(&tool, "spawn").await];
    drop(tool);
    for pid in &family {
        until_ended(pid).await;
    }
}

#[tokio::test]
async fn a_child_gets_only_what_is_named_and_no_shell() {
    let mut record = child(|spec| spec.args.push("$HOME; echo".into()));
    record.upstream_auth = auth("env_var", "KEY");
    let tool = with_secret(&record);
    let found = answer(&tool, "surroundings").await;
    let (given, own) = (&found["env"], ["PATH", IS_CHILD, "KEY"]);
    assert_eq!(
        own.map(|it| given[it].as_str().unwrap()),
        [&*env::var("PATH").unwrap(), "1", "[redacted]"]
    );
    assert_eq!((&given["HOME"], &given["CARGO_MANIFEST_DIR"]), (&found["dir"], &Value::Null));
    assert_eq!(found["args"][4], "$HOME; echo");
    assert_eq!(tool.functions().await.unwrap()[1].description(), "[redacted]");
}

#[tokio::test]
async fn with_a_workspace_a_child_starts_only_inside_it() {
    let folder = TempDir::new().unwrap();
    let workspace = folder.path().canonicalize().unwrap().join("workspace");
    fs::create_dir_all(workspace.join("inner")).unwrap();
    std::os::unix::fs::symlink(folder.path(), workspace.join("link")).unwrap();
    let start = |working_dir: Option<&str>| {
        let record = child(|spec| spec.working_dir = working_dir.map(Into::into));
        let confined = options(|options| {
            options.workspace = Some(workspace.clone());
            options.forwarded_env = vec!["CARGO_MANIFEST_DIR".into()];
        });
        Upstream::new(&record, confined).unwrap()
    };

    let found = answer(&start(None), "surroundings").await;
    assert_eq!(found["dir"], json!(workspace));
    assert_eq!(found["env"]["CARGO_MANIFEST_DIR"], env::var("CARGO_MANIFEST_DIR").unwrap());
    assert_eq!(
        answer(&start(Some("inner")), "surroundings").await["dir"],
        json!(workspace.join("inner"))
    );
    for outside in ["..", "link", folder.path().to_str().unwrap()] {
        assert_eq!(start(Some(outside)).functions().await.unwrap_err().name(), "InvalidUpstream");
    }
}

#[tokio::test]
async fn a_command_that_is_missing_or_no_server_fails() {
    for (command, name) in [("/no/such/program", "Unreachable"), ("true", "Disconnected")] {
        let tool = upstream(&child(|spec| spec.command = command.into()));
        assert_eq!(tool.functions().await.unwrap_err().name(), name);
    }
}

/// The timeout is a minute, so a reply that was waited out would show as `Timeout`.
#[tokio::test]
async fn words_on_the_line_of_a_reply_do_not_hide_it() {
    let reply = r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"ok"}]}}"#;
    let id_last = r#"{"result":{"content":[{"type":"text","text":"ok"}]},"jsonrpc":"2.0","id":ID}"#;
    let request = r#"{"jsonrpc":"2.0","id":ID,"method":"tools/call","params":{}}"#;
    let tool = upstream(&child(|_| {}));
    for (text, expected) in [
        (format!("working... {reply}"), Ok("ok")),
        (format!("50% {{\"id\": 1}}\r{id_last}"), Ok("ok")),
        (format!("{{\"level\":\"info\"}}{reply}"), Ok("ok")),
        (format!("{reply} done"), Ok("ok")),
        (format!("got {request}\n{reply}"), Ok("ok")),
        (
            r#"working... {"jsonrpc":"2.0","id":ID,"result":{"x":NaN}}"#.into(),
            Err("MalformedReply"),
        ),
    ] {
        let outcome = call(&tool, "raw", json!({ "text": text })).await;
        let outcome = outcome.map(|output| output.text()).map_err(|error| error.name());
        assert_eq!(outcome, expected.map(String::from), "{text}");
    }
}
