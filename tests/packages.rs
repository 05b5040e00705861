//! The wheel and the npm package, each installed in an empty folder and used with no Rust on the path.
//!
//! They are made around a script that starts this build, and take their dependencies from the
//! checkout. With `PACKAGES` set to what `scripts/package` made, those are installed as a user would.

use std::{env, fs, os::unix::fs::PermissionsExt, path::PathBuf};

use serde_json::json;
use tokio::time::timeout;

use crate::{
    agent::function_prices::change,
    support::{Cli, DEADLINE, McpClient, Service, Shop, World, echo, eventually, tokens},
};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

struct Buyer {
    shop: Shop,
    cli: Cli,
    packages: PathBuf,
    is_release: bool,
    _indexer: Service,
}

impl Buyer {
    async fn start() -> Self {
        let shop = Shop::taking_cheques(World::new().await, "0.25", &[]).await;
        let mut indexer = shop.world.cli.spawn(&["index", "--listen", "127.0.0.1:0"]);
        let url = indexer.next_line().await["indexer"].as_str().unwrap().to_owned();
        let cli = shop.world.buyer().with("TOOLBOOTH_INDEXER", url).with("CHECKOUT", CHECKOUT);
        eventually("the tool is found", async || cli.lines(&["search"]).await.pop()).await;

        let release = env::var_os("PACKAGES").map(PathBuf::from);
        let (is_release, packages) =
            (release.is_some(), release.unwrap_or(cli.folder().join("made")));
        let buyer = Self { shop, cli, packages, is_release, _indexer: indexer };
        if !is_release {
            fs::create_dir_all(buyer.cli.folder().join("contents/bin")).unwrap();
            let script = format!("#!/bin/sh\nexec '{}' \"$@\"\n", env!("CARGO_BIN_EXE_toolbooth"));
            let program = buyer.cli.write("contents/bin/toolbooth", script);
            fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
            buyer.run(r#""$CHECKOUT/scripts/package-clients" contents made"#).await;
        }
        buyer
    }

    /// Runs a script that must succeed, with neither Rust nor this build on its path.
    async fn run(&self, script: &str) -> String {
        let path = env::var_os("PATH").unwrap();
        let path = env::split_paths(&path).filter(|folder| !folder.join("cargo").exists());
        let mut shell = self.cli.shell(&format!("set -eu; {script}"));
        shell.env("PATH", env::join_paths(path).unwrap()).env("PACKAGES", &self.packages);
        let output = timeout(5 * DEADLINE, shell.output()).await.expect("it ends").unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a script that must buy one call, and print its answer.
    async fn buys(&self, script: &str) {
        let before = self.shop.total("served").await;
        let said = self.run(script).await;
        assert!(said.contains("tide") || said.contains("\"run\""), "{script}: {said}");
        assert_eq!(
            self.shop.total("served").await.checked_sub(before),
            Ok(tokens("0.25")),
            "{script}"
        );
    }

    /// Has the tool run its calls as jobs. The script must then buy one.
    async fn buys_a_job(&self, script: &str) {
        change(&self.shop, &["--job-timeout", "1h"]).await;
        self.buys(script).await;
    }

    /// Raises the tool's price above that of `echo`. The script must then print both, `echo`'s first.
    async fn finds_the_function_s_price(&self, script: &str) {
        change(&self.shop, &["--price", "2", "--function-price", "echo=0.25"]).await;
        assert_eq!(self.run(script).await.trim(), "0.25 2");
    }

    /// Has a real MCP client buy a call from the server that `command` starts.
    async fn serves_mcp(&self, command: &str) {
        let mut server =
            self.cli.shell(&format!(r#"cd "$TOOLBOOTH_DATA_DIR"; exec {command} mcp"#));
        server.env("PACKAGES", &self.packages);
        let result = McpClient::of(server).await.call("call", &echo(self.shop.tool, "tide")).await;
        assert_eq!(result["_meta"]["toolbooth/receipt"]["amount"], json!(tokens("0.25")));
    }
}

#[tokio::test]
async fn the_wheel_buys_through_its_client_both_recipes_and_uvx() {
    let buyer = Buyer::start().await;
    let tools = r#""$CHECKOUT"/tests/python/.venv"#;
    let dependencies = match buyer.is_release {
        true => "venv/bin/pip install --quiet $PACKAGES/*.whl openai-agents langchain".into(),
        false => format!(
            "{tools}/bin/pip --python venv/bin/python install --quiet --no-deps $PACKAGES/*.whl
             echo {tools}/lib/*/site-packages > \"$(echo venv/lib/*/site-packages)/checkout.pth\""
        ),
    };
    let with_pip = if buyer.is_release { "" } else { "--without-pip" };
    buyer.run(&format!("python3 -m venv {with_pip} venv; {dependencies}")).await;
    buyer.run("ls $PACKAGES/*-manylinux_2_28_*.whl").await;
    buyer.run(r#"cp "$CHECKOUT"/packages/python/{recipes,tests}/*.py ."#).await;

    buyer.run("venv/bin/toolbooth policy set --per-day 50").await;
    buyer.buys("venv/bin/python client.py").await;
    buyer.run("venv/bin/toolbooth policy set --autonomy full").await;
    buyer.buys("venv/bin/python scripted.py openai").await;
    buyer.buys("venv/bin/python scripted.py langchain").await;

    // Without a package index, uvx is told that the wheel's dependencies are not wanted.
    buyer.cli.write("none.txt", "mcp; sys_platform == 'none'\npydantic; sys_platform == 'none'\n");
    let offline = if buyer.is_release { "" } else { "--offline --overrides none.txt" };
    let uvx = format!("{tools}/bin/uvx --no-cache --python venv/bin/python {offline}");
    buyer.serves_mcp(&format!("{uvx} --from $PACKAGES/*.whl toolbooth")).await;
    buyer.buys_a_job("venv/bin/python jobs.py").await;
    buyer.finds_the_function_s_price("venv/bin/python prices.py").await;
}

#[tokio::test]
async fn the_npm_package_buys_through_its_client_its_recipe_and_npx() {
    let buyer = Buyer::start().await;
    let source = r#""$CHECKOUT"/packages/npm"#;
    let install = match buyer.is_release {
        true => "npm install --silent $PACKAGES/*.tgz ai@6 @ai-sdk/mcp@1 tsx".into(),
        // Node looks for what the package needs in the folders above it.
        false => format!(
            "ln -s {source}/node_modules ../node_modules; tar xzf $PACKAGES/*.tgz
             (cd package && npm pkg delete dependencies); tar czf alone.tgz package; rm -r package
             npm install --silent --offline ./alone.tgz"
        ),
    };
    let project = r#"mkdir app; cd app; echo '{"type":"module"}' > package.json"#;
    buyer.run(&format!("{project}; {install}; cp -R {source}/{{recipes,tests}} .")).await;

    let libc = buyer.run("cd app/node_modules/toolbooth; npm pkg get libc[0]").await;
    assert_eq!(libc.trim(), r#""glibc""#);
    buyer.run("cd app; npx toolbooth policy set --per-day 50").await;
    buyer.buys("cd app; node --import tsx tests/client.ts").await;
    buyer.run("cd app; npx toolbooth policy set --autonomy full").await;
    buyer.buys("cd app; node --import tsx tests/scripted.ts").await;
    buyer.serves_mcp("npx --offline --prefix app toolbooth").await;
    buyer.buys_a_job("cd app; node --import tsx tests/jobs.ts").await;
    buyer.finds_the_function_s_price("cd app; node --import tsx tests/prices.ts").await;
}
