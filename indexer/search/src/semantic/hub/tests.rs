use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc::{self, Receiver},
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

fn hub(replies: Vec<String>) -> (Hub, Receiver<String>, TempDir) {
    let home = tempfile::tempdir().unwrap();
    let (url, requests) = server("127.0.0.1", replies);
    (Hub::new(&url, Cache::new(home.path().join("hub"))), requests, home)
}

fn contents(folder: &Path) -> [String; 3] {
    FILES.map(|file| fs::read_to_string(folder.join(file)).unwrap())
}

#[test]
fn one_commit_is_downloaded_once_and_the_token_stays_with_the_hub() {
    let (cdn, at_cdn) = server("127.0.0.2", vec![whole("weights")]);
    let (hub, at_hub, home) = hub(vec![
        reply(307, "location: /renamed", ""),
        at_commit(COMMIT),
        whole("config"),
        whole("tokens"),
        reply(302, &format!("location: {cdn}/blob"), ""),
    ]);
    fs::write(home.path().join("token"), "hf_secret\n").unwrap();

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
    assert_eq!(fs::read_dir(folder).unwrap().count(), FILES.len());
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
    let (hub, _requests, home) = hub(Vec::new());
    fs::write(home.path().join("token"), "hf_secret\nmore").unwrap();

    let error = hub.request("HEAD", "a/b", "main", CONFIG).unwrap_err().to_string();
    assert_eq!(error, "the model hub cannot be reached: Bad Header");
}
