//! Seeded property tests: each parser against a reference, and the aggregates against plain arithmetic.

mod access_log;
mod aggregates;
mod avro;
mod fields;
mod filter;
mod json;
mod protobuf;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
