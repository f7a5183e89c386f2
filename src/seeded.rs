//! The settings of every property test.

use proptest::test_runner::{Config, RngSeed};

/// The same cases on each run, and no file of past failures.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
