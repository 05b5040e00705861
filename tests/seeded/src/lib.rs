//! Random tests make the same choices in every run, unless `SIMULATION_SEED` asks for others.

use proptest::test_runner::{Config, RngSeed};

/// `SIMULATION_SEED`, or else `usual`. It is printed, so a test that fails shows it.
pub fn seed(usual: u64) -> u64 {
    let given = std::env::var("SIMULATION_SEED").ok();
    let seed = given.map_or(usual, |seed| seed.parse().expect("SIMULATION_SEED is a number"));
    println!("SIMULATION_SEED={seed}");
    seed
}

/// The settings of a property test with this many cases.
pub fn cases(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(seed(1));
    Config { cases, rng_seed, failure_persistence: None, ..Config::default() }
}
