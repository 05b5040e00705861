//! The steps of `scripts/build-contract` that need a library.

use std::{env, fs};

use alloy_primitives::keccak256;
use anyhow::{Context, Result, anyhow, bail};
use ink::metadata::InkProject;
use polkavm_linker::{Config, TargetInstructionSet, TargetJsonArgs};
use serde_json::json;
// Linked for the metadata function below.
use toolbooth_registry as _;

/// The linker's default of 8 KiB leaves little room beside ink!'s dispatcher.
const STACK_BYTES: u32 = 32 * 1024;

#[allow(unsafe_code, reason = "ink! exports its metadata only under this unmangled name")]
unsafe extern "Rust" {
    safe fn __ink_generate_metadata() -> InkProject;
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["target"] => {
            let path = polkavm_linker::target_json_path(TargetJsonArgs::default());
            println!("{}", path.map_err(|reason| anyhow!(reason))?.display());
        }
        ["link", elf, blob] => fs::write(blob, link(&read(elf)?)?)?,
        ["metadata", blob, json] => fs::write(json, metadata(&read(blob)?)?)?,
        _ => bail!("usage: toolbooth-packer target | link ELF BLOB | metadata BLOB JSON"),
    }
    Ok(())
}

fn read(path: &str) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {path}"))
}

fn link(elf: &[u8]) -> Result<Vec<u8>> {
    let mut config = Config::default();
    // Inlining would add 4 KiB, which every call pays for as proof.
    config.set_inline_threshold(0);
    config.set_strip(true).set_optimize(true).set_min_stack_size(STACK_BYTES);
    polkavm_linker::program_from_elf(config, TargetInstructionSet::ReviveV1, elf)
        .map_err(|error| anyhow!("cannot link the contract: {error}"))
}

/// The layout that `cargo contract` writes: ink!'s own metadata, plus `source` and `contract`.
fn metadata(blob: &[u8]) -> Result<String> {
    let mut metadata = serde_json::to_value(__ink_generate_metadata())?;
    metadata["source"] = json!({
        "hash": keccak256(blob),
        "language": "ink! 6.0.0-beta.1",
        "compiler": concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), ".0"),
    });
    metadata["contract"] = json!({
        "name": "toolbooth-registry",
        "version": env!("CARGO_PKG_VERSION"),
        "authors": ["Toolbooth"],
        "license": env!("CARGO_PKG_LICENSE"),
    });
    Ok(serde_json::to_string_pretty(&metadata)? + "\n")
}
