use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc::{self, Receiver},
    thread,
};

use tempfile::TempDir;

use super::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Gives each request the next reply, then stops listening. Requests' heads go to the receiver.
fn server(host: &str, replies: Vec<String>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind((host, 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (seen, requests) = mpsc::channel();
    thread::spawn(move || {
        for reply in replies {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            seen.send(head.join("\n")).unwrap();
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    (url, requests)
}

fn reply(status: u16, header: &str, body: &str) -> String {
    format!("HTTP/1.1 {status} -\r\nconnection: close\r\n{header}\r\n\r\n{body}")
}

fn at_commit(commit: &str) -> String {
    reply(200, &format!("x-repo-commit: {commit}"), "")
}

fn whole(body: &str) -> String {
    reply(200, &format!("content-length: {}", body.len()), body)
}

/// A hub whose cache is in a new folder, with these further variables.
fn hub_with(replies: Vec<String>, more: &[(&str, &str)]) -> (Hub, Receiver<String>, TempDir) {
    let home = tempfile::tempdir().unwrap();
    let (url, requests) = server("127.0.0.1", replies);
    let usual = [("HF_ENDPOINT", &*url), ("HF_HOME", home.path().to_str().unwrap())];
    (Hub::new(variables(&[more, &usual].concat())).unwrap(), requests, home)
}

fn hub(replies: Vec<String>) -> (Hub, Receiver<String>, TempDir) {
    hub_with(replies, &[])
}

fn variables<'a>(all: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
    |name| all.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
}

fn contents(folder: &Path) -> [String; 3] {
    [CONFIG, TOKENIZER, WEIGHTS[0]].map(|file| fs::read_to_string(folder.join(file)).unwrap())
}

#[test]
fn one_commit_is_downloaded_once_and_the_token_stays_with_the_hub() {
    let (cdn, at_cdn) = server("127.0.0.2", vec![whole("weights")]);
    let replies = vec![
        reply(307, "location: /renamed", ""),
        at_commit(COMMIT),
        whole("config"),
        whole("tokens"),
        reply(302, &format!("location: {cdn}/blob"), ""),
    ];
    let (hub, at_hub, _home) = hub_with(replies, &[("HF_TOKEN", "hf_secret\n")]);

    let folder = hub.folder("a/b").unwrap();
    assert_eq!(contents(&folder), ["config", "tokens", "weights"]);
    assert_eq!(hub.folder("a/b").unwrap(), folder, "the hub has stopped listening by now");

    let at_hub = Vec::from_iter(at_hub);
    assert!(at_hub.iter().all(|head| head.contains("Bearer hf_secret")));
    assert!(
        at_hub[2..].iter().all(|head| head.starts_with(&format!("GET /a/b/resolve/{COMMIT}/")))
    );
    assert!(!at_cdn.recv().unwrap().contains("hf_secret"));
}

#[test]
fn a_download_that_is_cut_short_is_made_again() {
    let cut = reply(200, "content-length: 7", "wei");
    let (hub, _requests, _home) =
        hub(vec![at_commit(COMMIT), whole("config"), whole("tokens"), cut, whole("weights")]);

    let folder = hub.folder("a/b").unwrap();
    assert_eq!(contents(&folder), ["config", "tokens", "weights"]);
    assert_eq!(fs::read_dir(folder).unwrap().count(), 3);
}

#[test]
fn a_refusal_names_the_file_and_the_next_start_fetches_only_the_rest() {
    let first = [at_commit(COMMIT), whole("config"), reply(404, "content-length: 0", "")];
    let second = [at_commit(COMMIT), whole("tokens"), whole("weights")];
    let (hub, _requests, _home) = hub([first, second].concat());

    let refusal = hub.folder("a/b").unwrap_err().to_string();
    assert_eq!(refusal, "tokenizer.json: the model hub answered with status 404");
    assert_eq!(contents(&hub.folder("a/b").unwrap()), ["config", "tokens", "weights"]);
}

#[test]
fn a_commit_that_is_no_hash_names_no_folder() {
    let (hub, _requests, home) = hub(vec![at_commit(&format!("../../../{COMMIT}"))]);

    assert!(hub.folder("a/b").unwrap_err().to_string().contains("did not name the model's commit"));
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn an_error_does_not_quote_a_malformed_token() {
    let (hub, _requests, _home) = hub_with(Vec::new(), &[("HF_TOKEN", "hf_secret\nmore")]);

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let error = runtime.block_on(hub.commit("a/b")).unwrap_err().to_string();
    assert_eq!(error, "the model hub cannot be reached: failed to parse header value");
}

#[test]
fn a_model_without_a_quantised_file_gets_its_plain_one() {
    let start = [at_commit(COMMIT), whole("config"), whole("tokens")];
    for status in [404, 403] {
        let lacking = reply(status, "content-length: 0", "");
        let (hub, _requests, _home) = hub([&start[..], &[lacking, whole("graph")]].concat());

        let folder = hub.folder("a/b").unwrap();
        assert_eq!(fs::read_to_string(folder.join("onnx/model.onnx")).unwrap(), "graph");
        assert_eq!(hub.folder("a/b").unwrap(), folder);
    }
}

#[test]
fn a_rate_limit_is_waited_out_for_as_long_as_the_hub_says() {
    let limited = |header| reply(429, header, "");
    let (hub, _requests, _home) = hub(vec![
        limited("retry-after: 0"),
        at_commit(COMMIT),
        whole("config"),
        limited("ratelimit: \"resolvers\";r=0;t=0"),
        whole("tokens"),
        whole("weights"),
        limited("ratelimit: \"resolvers\";r=0;t=55"),
        limited("retry-after: 86400"),
    ]);
    assert_eq!(contents(&hub.folder("a/b").unwrap()), ["config", "tokens", "weights"]);

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let failure = runtime.block_on(hub.commit("a/c")).unwrap_err();
    assert_eq!(failure.wait(Some(Duration::ZERO)), Some(Duration::from_secs(55)));
    let too_long = hub.folder("a/c").unwrap_err().to_string();
    assert_eq!(too_long, "config.json: the model hub answered with status 429");
}

#[test]
fn offline_only_the_cache_is_used() {
    let files = vec![at_commit(COMMIT), whole("config"), whole("tokens"), whole("weights")];
    let (online, _requests, home) = hub(files);
    let folder = online.folder("a/b").unwrap();

    let cache = home.path().join("hub");
    let settings = [("HF_HUB_OFFLINE", "true"), ("HF_HUB_CACHE", cache.to_str().unwrap())];
    let (offline, requests, _home) = hub_with(vec![at_commit(COMMIT)], &settings);
    assert_eq!(offline.folder("a/b").unwrap(), folder);
    assert!(offline.folder("a/c").unwrap_err().to_string().contains("HF_HUB_OFFLINE forbids"));
    assert!(requests.try_recv().is_err());
}

#[test]
fn the_saved_token_is_used_unless_a_variable_says_otherwise() {
    let caches = tempfile::tempdir().unwrap();
    fs::create_dir(caches.path().join("huggingface")).unwrap();
    fs::write(caches.path().join("huggingface/token"), "saved\r\n").unwrap();
    let token = |more| {
        let all = [more, ("XDG_CACHE_HOME", caches.path().to_str().unwrap())];
        Settings::read(variables(&all)).unwrap().token
    };
    assert_eq!(token(("HF_TOKEN", "")).as_deref(), Some("saved"));
    assert_eq!(token(("HF_TOKEN", "given")).as_deref(), Some("given"));
    assert_eq!(token(("HF_TOKEN_PATH", "/nonexistent")), None);
    assert_eq!(token(("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")), None);
}
