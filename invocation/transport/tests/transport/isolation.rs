//! What one caller can learn of another, and what a tool's process can reach.

use std::{fs, num::NonZeroUsize, os::unix::fs::symlink, path::Path, process};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolbooth_protocol::{Address, Hash, ToolDefinition};
use toolbooth_transport::{CallOrigin, Caller, Upstream, keep_from_tools};

use crate::{
    mcp::both,
    stdio::{child, until_ended},
    support::{options, upstream},
};

fn payer(byte: u8) -> CallOrigin {
    CallOrigin::paid(Address([byte; 20]), Hash([0; 32]))
}

fn free(session: &str) -> CallOrigin {
    CallOrigin::unpaid().by(Some(Caller::session(session)))
}

async fn ask(tool: &Upstream, origin: CallOrigin, name: &str, text: impl AsRef<Path>) -> Value {
    let arguments = json!({ "text": text.as_ref() }).as_object().unwrap().clone();
    let output = tool.call_from(origin, name, arguments, None).await.unwrap();
    output.0["structuredContent"]["answer"].clone()
}

/// With one process for callers who pay, and one for the others.
fn with_homes(record: &ToolDefinition, homes: &TempDir) -> Upstream {
    let narrow =
        options(|it| (it.homes, it.processes) = (Some(homes.path().into()), NonZeroUsize::MIN));
    Upstream::new(record, narrow).unwrap()
}

#[tokio::test]
async fn each_caller_has_its_own_session_unless_the_tool_is_shared() {
    let servers = both().await;
    let over_http = servers.iter().map(|(_, record)| (record.clone(), "session"));
    for (record, name) in over_http.chain([(child(|_| {}), "pid")]) {
        let (session, subject) = (Some(Caller::session("ann")), Some(Caller::subject("ann")));
        let nobody = CallOrigin::unpaid();
        // Those with the same number are one caller.
        let calls = [
            (0, payer(1)),
            (1, payer(2)),
            (2, free("ann")),
            (2, payer(1).by(session)),
            (3, payer(1).by(subject)),
            (4, nobody),
            (5, nobody),
            (0, payer(1)),
        ];
        let shared = Upstream::new(&record, options(|it| it.isolation.shared = true)).unwrap();
        for (tool, is_shared) in [(upstream(&record), false), (shared, true)] {
            let mut seen: Vec<(u8, Value)> = Vec::new();
            for (caller, origin) in calls {
                let session = ask(&tool, origin, name, "").await;
                for (other, theirs) in &seen {
                    assert_eq!(session == *theirs, is_shared || caller == *other, "{seen:?}");
                }
                seen.push((caller, session));
            }
        }
    }
}

#[tokio::test]
async fn only_a_paying_callers_home_outlives_its_process() {
    let (homes, record) = (TempDir::new().unwrap(), child(|_| {}));
    let tool = with_homes(&record, &homes);
    tool.functions().await.unwrap();
    for origin in [payer(1), free("ann")] {
        assert_eq!(ask(&tool, origin, "write", "~/note").await, true);
    }
    let first = ask(&tool, payer(1), "pid", "").await;
    let home = ask(&tool, payer(1), "surroundings", "").await["dir"].take();
    let note = Path::new(home.as_str().unwrap()).join("note");

    assert_eq!(ask(&tool, free("bob"), "read", &note).await, Value::Null);
    assert_eq!(ask(&tool, free("ann"), "read", "~/note").await, Value::Null);
    assert_eq!(ask(&tool, payer(1), "pid", "").await, first);
    assert_eq!(ask(&tool, payer(2), "read", "~/note").await, Value::Null);
    until_ended(&first).await;

    drop(tool);
    let tool = with_homes(&record, &homes);
    tool.functions().await.unwrap();
    tool.tidy().await;
    assert_eq!(ask(&tool, payer(1), "read", "~/note").await, "written");
    assert_eq!(ask(&tool, payer(1), "fill", "~/large").await, true);
    tool.tidy().await;
    assert_eq!(ask(&tool, payer(1), "read", "~/note").await, Value::Null);
}

#[tokio::test]
async fn a_process_reaches_only_what_it_is_given() {
    let folder = TempDir::new().unwrap();
    let [named, read, write, other] = ["named", "read", "write", "other"].map(|name| {
        let inner = folder.path().join(name);
        fs::create_dir(&inner).unwrap();
        fs::write(inner.join("file"), name).unwrap();
        inner
    });
    symlink(other.join("file"), named.join("link")).unwrap();
    let record = child(|spec| spec.args.push(format!("--skip={}", named.display())));
    let start = |no_sandbox| {
        let granted = options(|it| {
            (it.isolation.allow_read, it.isolation.allow_write) =
                (vec![read.clone()], vec![write.clone()]);
            it.isolation.no_sandbox = no_sandbox;
        });
        Upstream::new(&record, granted).unwrap()
    };

    let (tool, own) = (start(false), process::id().to_string());
    let temporary = ask(&tool, payer(1), "surroundings", "").await["env"]["TMPDIR"].take();
    for (path, can_write, can_read) in [
        (named.join("file"), false, true),
        (named.join("link"), false, false),
        (read.join("file"), false, true),
        (write.join("file"), true, true),
        (other.join("file"), false, false),
        (Path::new(temporary.as_str().unwrap()).join("file"), true, true),
    ] {
        assert_eq!(ask(&tool, payer(1), "write", &path).await, can_write, "{path:?}");
        assert_eq!(ask(&tool, payer(1), "read", &path).await.is_string(), can_read, "{path:?}");
    }
    for path in ["/proc/self/environ".into(), format!("/proc/{own}/cmdline")] {
        assert_eq!(ask(&tool, payer(1), "read", &path).await, Value::Null);
    }
    assert_eq!(ask(&tool, payer(1), "signal", &own).await, false);

    let tool = start(true);
    assert_eq!(ask(&tool, payer(1), "read", other.join("file")).await, "other");
    assert_eq!(ask(&tool, payer(1), "signal", &own).await, true);
}

#[tokio::test]
async fn a_grant_that_holds_or_lies_in_what_is_protected_is_refused_at_each_start() {
    let (folder, homes) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = |name| folder.path().join(name);
    for name in ["data/inner", "keys", "files"] {
        fs::create_dir_all(path(name)).unwrap();
    }
    keep_from_tools(path("data"));
    keep_from_tools(path("keys/not-made-yet.key"));
    symlink(path("files"), path("link")).unwrap();
    let naming = |path: &Path| child(|spec| spec.args.push(path.display().to_string()));

    let tool = with_homes(&naming(&path("link")), &homes);
    ask(&tool, payer(1), "pid", "").await;
    fs::remove_file(path("link")).unwrap();
    symlink(path("data"), path("link")).unwrap();
    let refused = tool.call_from(payer(2), "pid", Default::default(), None).await;
    assert_eq!(refused.unwrap_err().name(), "InvalidUpstream");

    for grant in [path(""), path("data/inner"), path("files/../keys"), homes.path().into()] {
        let allowing = |write| {
            let options = options(|it| {
                it.homes = Some(homes.path().into());
                let paths = [&mut it.isolation.allow_read, &mut it.isolation.allow_write];
                paths.into_iter().nth(write).unwrap().push(grant.clone());
            });
            Upstream::new(&child(|_| {}), options).unwrap()
        };
        let inside = child(|spec| spec.working_dir = Some(grant.display().to_string()));
        let by_record = [naming(&grant), inside].map(|record| with_homes(&record, &homes));
        for tool in by_record.into_iter().chain([0, 1].map(allowing)) {
            let error = tool.functions().await.unwrap_err().to_string();
            assert!(error.contains("contains or lies in the data folder"), "{grant:?}: {error}");
        }
    }
}
