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

# Has cargo compile our own crates with clippy, warnings denied. A separate `cargo clippy` would
# check all of the node's crates once more.
lint_while_building() {
  RUSTC_WORKSPACE_WRAPPER=$(rustc --print sysroot)/bin/clippy-driver
  export RUSTC_WORKSPACE_WRAPPER CLIPPY_ARGS=-Dwarnings
}

# The oldest glibc that a release runs on.
RELEASE_GLIBC=2.28

# Where `scripts/setup --release` keeps a C and C++ compiler that links against that glibc.
release_compiler() {
  echo "$(target_dir)/glibc-$RELEASE_GLIBC"
}

# Runs cargo as a release is built: with the node's OpenSSL and the vector index's C++ library
# compiled in, and with the release's compiler if it is installed.
release_cargo() (
  local host tools
  host=$(rustc --print host-tuple | tr a-z- A-Z_)
  tools=$(release_compiler)/bin/$(uname -m)-conda-linux-gnu
  if [[ -x $tools-gcc ]]; then
    export CC=$tools-gcc CXX=$tools-g++ "CARGO_TARGET_${host}_LINKER=$tools-gcc"
  fi
  OPENSSL_NO_VENDOR=0 CXXSTDLIB_STATIC=1 cargo "$@"
)

# Fails if the program needs a symbol of a newer glibc than that.
check_glibc() {
  local newest
  newest=$({ echo "GLIBC_$RELEASE_GLIBC" && { objdump --dynamic-syms "$1" 2>/dev/null || true; }; } |
    sed -En 's/.*GLIBC_([0-9.]+).*/\1/p' | sort --version-sort | tail -n 1)
  [[ $newest == "$RELEASE_GLIBC" ]] || die "$1 needs glibc $newest, and a release must run on $RELEASE_GLIBC"
}

# Installs the checkout's last commit from a git URL, as a user would. Arguments go to `cargo install`.
install_commit() {
  [[ -z $(git status --porcelain) ]] || die "a release is made of a commit: commit your changes first"
  # Cargo takes what it has fetched for unchanging, and would reuse our crates from any earlier build.
  cargo clean --quiet --release --workspace
  release_cargo install --locked --git "file://$PWD" --rev "$(git rev-parse HEAD)" \
    --target-dir "$(target_dir)" "$@" toolbooth
}

# shellcheck disable=SC2034 # used by the scripts that source this one
TYPESCRIPT_PROJECTS=(examples/dapp examples/x402 benches/subsquid tests/interop tests/explorer indexer/wallet packages/npm)
# In the name of each test that repeats another on a chain that reorganises.
# shellcheck disable=SC2034 # likewise
REORGANISING_TESTS=while_blocks_are_replaced
# shellcheck disable=SC2034 # likewise
PYTHON_PROJECT=tests/python
