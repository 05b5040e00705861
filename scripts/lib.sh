# shellcheck shell=bash
# What the scripts share. Source it from the top of the checkout.

# The oldest Rust that builds the project, and the one that the committed contract is built with.
RUST_VERSION=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
export RUST_VERSION

# Finds a Rust that scripts/setup has just installed.
export PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"

die() {
  echo "error: $*" >&2
  exit 1
}

# Where cargo builds, whichever way that is configured.
target_dir() {
  cargo metadata --no-deps --format-version 1 | sed -n 's/.*"target_directory":"\([^"]*\)".*/\1/p'
}

# shellcheck disable=SC2034 # used by the scripts that source this one
TYPESCRIPT_PROJECTS=(examples/dapp examples/x402 benches/subsquid tests/interop tests/explorer)
