//! Setting up: completions, a config file as people save it, and checking a deployment's code.

use std::fs;

use serde_json::{Value, json};
use toolbooth_client::{Error, message};
use toolbooth_protocol::CONTRACT_VERSION;

use crate::support::{Cli, World};

const METADATA: &str = include_str!("../contracts/registry/artifacts/registry.json");
pub(crate) const CURRENT: &[u8] =
    include_bytes!("../contracts/registry/artifacts/registry.polkavm");
const FIRST: &[u8] = include_bytes!("fixtures/release-1/registry.polkavm");

async fn deploy(world: &World, code: &[u8]) -> String {
    let input = message("new", (world.treasury.address(), world.registry.config()));
    let reverted = |_: &[u8]| Error::TransactionFailed("reverted".into());
    world.chain.instantiate(&world.stranger, code, &input, reverted).await.unwrap().to_string()
}

#[tokio::test]
async fn verify_knows_every_release_and_nothing_that_only_answers_like_one() {
    let world = World::new().await;
    let found = world.cli.json(&["verify"]).await;
    let metadata: Value = serde_json::from_str(METADATA).unwrap();
    assert_eq!(found["version"], CONTRACT_VERSION);
    assert_eq!(found["code_hash"], metadata["source"]["hash"]);
    assert_eq!(found["treasury"], json!(world.treasury.address()));

    let first = deploy(&world, FIRST).await;
    assert_eq!(world.cli.json(&["verify", &first]).await["version"], 1);

    // It gives the right version, so it can be read.
    let forged = deploy(&world, &altered(CURRENT)).await;
    world.cli.json(&["treasury", "--contract", &forged]).await;
    world.cli.fails(&["verify", &forged], "UnknownCode").await;

    world.cli.fails(&["verify", &world.agent.address().to_string()], "NotARegistry").await;
}

/// `code`, with one more section, of a kind that PolkaVM passes over.
pub(crate) fn altered(code: &[u8]) -> Vec<u8> {
    let (sections, end) = code.split_at(code.len() - 1);
    let mut code = [sections, &[0xff, 1, 0], end].concat();
    // The blob's length comes after its magic number and version.
    let length = code.len() as u64;
    code[5..13].copy_from_slice(&length.to_le_bytes());
    code
}

#[tokio::test]
async fn completions_offer_the_commands_and_their_options() {
    let cli = Cli::new();
    cli.write("toolbooth.bash", cli.text(&["completions", "bash"]).await);
    let complete = "source toolbooth.bash; COMP_WORDS=(toolbooth deploy --trea); COMP_CWORD=2; \
                    _toolbooth toolbooth --trea deploy; echo ${COMPREPLY[@]}";
    let mut bash = tokio::process::Command::new("bash");
    let offered = bash.args(["-c", complete]).current_dir(cli.folder()).output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&offered.stdout), "--treasury\n");

    let zsh = cli.json(&["completions", "zsh"]).await;
    assert!(zsh["script"].as_str().unwrap().starts_with("#compdef toolbooth"));
}

#[tokio::test]
async fn a_slip_in_the_config_file_is_named_with_its_line() {
    let cli = Cli::new();
    let utf16: Vec<u8> = "signer = '//Bob'".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&[u8], &str); 6] = [
        (&[b"\xff\xfe", &utf16[..]].concat(), "save it as UTF-8"),
        (&utf16, "save it as UTF-8"),
        (b"\r\nsigner = 0xfac7959dbfe72f05", "line 2: put the value in straight quotes"),
        ("signer = “//Bob”".as_bytes(), "line 1: put the value in straight quotes"),
        (b"node = ['ws://127.0.0.1:1']", "line 1: give one text in quotes"),
        (b"Signer = 7", "line 1: unknown field `Signer`"),
    ];
    for (content, expected) in cases {
        cli.write("config.toml", content);
        let error = cli.fails(&["key", "show"], "InvalidConfig").await;
        assert!(error.contains(expected), "{expected} is not in: {error}");
    }

    cli.write("tool.json", [b"\xff\xfe", &utf16[..]].concat());
    fs::remove_file(cli.folder().join("config.toml")).unwrap();
    let error = cli.fails(&["register", "tool.json", "--signer", "//Bob"], "InvalidFile").await;
    assert!(error.contains("not UTF-8"), "{error}");
}

#[tokio::test]
async fn a_tilde_in_the_config_file_is_the_home_folder() {
    let home = Cli::new();
    let cli = Cli::new().with("HOME", home.folder().display());
    cli.write("mine.toml", "data_dir = '~/booth'");
    let mut new = cli.command(&["key", "new", "--config", "mine.toml"]);
    assert!(new.env_remove("TOOLBOOTH_DATA_DIR").output().await.unwrap().status.success());

    let key = home.folder().join("booth/keys/default.key");
    cli.write("config.toml", "signer = '~/booth/keys/default.key '");
    assert_eq!(
        cli.json(&["key", "show"]).await,
        cli.json(&["key", "show", "--signer", key.to_str().unwrap()]).await
    );
}
