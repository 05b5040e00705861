//! The protocol's rules and formats, with no chain.

mod channels;
mod files;
mod functions;
mod money;
mod records;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(500),
        cases: 2000,
        failure_persistence: None,
        ..Config::default()
    }
}
