//! Builds `runtime/` to WebAssembly, for the node to embed.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

const RUSTFLAGS: &str = "--cfg substrate_runtime -C target-cpu=mvp \
    -C link-arg=--export-table -C link-arg=--allow-undefined";

/// What the outer build sets for itself, and would be wrong here or rebuild the runtime. Clippy's
/// wrapper is inherited, so that `cargo clippy` covers the runtime's crate too.
const NOT_INHERITED: [&str; 5] =
    ["CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_TARGET", "CARGO_TARGET_DIR", "CC", "CXX"];

fn main() {
    for input in ["Cargo.toml", "Cargo.lock", "empty-xcm", "src"] {
        println!("cargo::rerun-if-changed=runtime/{input}");
    }
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let target_dir = shared_folder(&out_dir).join("devnet-runtime");

    let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"));
    let host = env::var("HOST").expect("cargo sets HOST").replace('-', "_").to_uppercase();
    cargo.env_remove(format!("CARGO_TARGET_{host}_LINKER"));
    for name in NOT_INHERITED {
        cargo.env_remove(name);
    }
    // Stable Rust has no prebuilt standard library for this target unless rustup fetches one.
    let status = cargo
        .current_dir("runtime")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", RUSTFLAGS)
        .args(["build", "--locked", "--release", "--target", "wasm32v1-none"])
        .args(["-Zbuild-std=core,alloc", "--target-dir"])
        .arg(&target_dir)
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the runtime did not build; it needs rust-src: run scripts/setup");

    let wasm = target_dir.join("wasm32v1-none/release/toolbooth_devnet_runtime.wasm");
    fs::copy(wasm, out_dir.join("runtime.wasm")).expect("the runtime was just built");
}

/// The folder above `<profile>/build/<crate>/out`, so that all profiles share one runtime build.
fn shared_folder(out_dir: &Path) -> &Path {
    out_dir.ancestors().nth(4).unwrap_or(out_dir)
}
