//! What holds for every run. The cases are random, from a fixed seed.

mod any_input;
mod falling_back;
mod parking;
mod reviewing;

use proptest::test_runner::{Config, RngSeed};

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(24), failure_persistence: None, ..Config::default() }
}
