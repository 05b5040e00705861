//! A real node, run by `toolbooth devnet`.

use serde_json::{Value, json};
use toolbooth_protocol::Hash;

use super::{Cli, DEADLINE, Service, http};

pub(crate) struct Node {
    pub(crate) url: String,
    pub(crate) process: Service,
    options: Vec<String>,
    cli: Cli,
    is_shared: bool,
}

impl Node {
    /// Starts a node with these options of `toolbooth devnet`.
    pub(crate) async fn start(options: &[&str]) -> Self {
        Self::start_in(Cli::new(), options).await
    }

    pub(super) async fn start_shared() -> Self {
        Self { is_shared: true, ..Self::start(&[]).await }
    }

    /// Restarts this node, and starts another on a copy of its chain. They never hear of each other.
    pub(crate) async fn twin(&mut self) -> Self {
        assert!(self.process.stop().await.success());
        let cli = Cli::new();
        let mut copy = tokio::process::Command::new("cp");
        copy.arg("-R").arg(self.cli.folder().join("chain")).arg(cli.folder());
        assert!(copy.status().await.unwrap().success());
        self.start_again().await;
        Self::start_in(cli, &Vec::from_iter(self.options.iter().map(String::as_str))).await
    }

    async fn start_in(cli: Cli, options: &[&str]) -> Self {
        let mut process =
            cli.spawn(&[&["devnet", "--dir", "chain", "--port", "0"], options].concat());
        let url = process.next_line().await["node"].as_str().unwrap().into();
        let options = options.iter().map(ToString::to_string).collect();
        Self { url, process, options, cli, is_shared: false }
    }

    /// Starts the node again, on the same chain and port, once its `process` has ended.
    pub(crate) async fn start_again(&mut self) {
        let mut arguments =
            vec!["devnet", "--dir", "chain", "--port", self.url.rsplit(':').next().unwrap()];
        arguments.extend(self.options.iter().map(String::as_str));
        self.process = self.cli.spawn(&arguments);
        self.process.next_line().await;
    }

    /// Calls an RPC method with the items of the array `params`.
    pub(crate) async fn rpc(&self, method: &str, params: Value) -> Value {
        assert!(!self.is_shared, "a test that calls {method} needs a node of its own");
        rpc(&self.url, method, params).await
    }

    /// Moves the clock forward, and seals a block.
    pub(crate) async fn advance_time(&self, seconds: u32) {
        self.rpc("dev_advanceTime", json!([seconds])).await;
    }

    /// Seals a block with whatever is in the pool, on `parent` or else on the best block.
    pub(crate) async fn seal(&self, finalize: bool, parent: Option<Hash>) -> Hash {
        let created = self.rpc("engine_createBlock", json!([true, finalize, parent])).await;
        serde_json::from_value(created["hash"].clone()).unwrap()
    }

    pub(crate) async fn finalize(&self, block: Hash) {
        self.rpc("engine_finalizeBlock", json!([block])).await;
    }

    /// How many transactions wait in the pool.
    pub(crate) async fn pooled(&self) -> usize {
        self.rpc("author_pendingExtrinsics", json!([])).await.as_array().unwrap().len()
    }

    /// Runs `work` on a node with `--block-time manual`, sealing and finalizing what it sends.
    pub(crate) async fn sealing<T>(&self, work: impl Future<Output = T>) -> T {
        sealing(&self.url, work).await
    }
}

/// Over HTTP, since the WebSocket client gives up on a busy node after 10 seconds.
async fn rpc(url: &str, method: &str, params: Value) -> Value {
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let post = http().post(url.replacen("ws", "http", 1)).json(&request).timeout(DEADLINE);
    let mut reply: Value = post.send().await.unwrap().json().await.unwrap();
    assert!(reply["error"].is_null(), "{method}: {reply}");
    reply["result"].take()
}

/// As [`Node::sealing`], for `work` that takes the node at `url` with it.
pub(crate) fn sealing<T>(url: &str, work: impl Future<Output = T>) -> impl Future<Output = T> {
    // On the heap, since a test that holds many of these would overflow its stack.
    Box::pin(seal_during(url, Box::pin(work)))
}

async fn seal_during<T>(url: &str, work: impl Future<Output = T>) -> T {
    let (done, finished) = tokio::sync::watch::channel(false);
    let seal = async {
        while !*finished.borrow() {
            if rpc(url, "author_pendingExtrinsics", json!([])).await != json!([]) {
                rpc(url, "engine_createBlock", json!([true, true, null])).await;
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    let work = async {
        let result = work.await;
        done.send_replace(true);
        result
    };
    tokio::join!(work, seal).0
}
