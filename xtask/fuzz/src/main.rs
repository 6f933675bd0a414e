//! Every fuzz target in one binary, which `FUZZ_TARGET` chooses among. Each panics at a fault.

#![no_main]

mod agents;
mod gateway;
mod rules;
mod store;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match &*std::env::var("FUZZ_TARGET").unwrap_or_default() {
        "lines" => agents::lines,
        "adapters" => agents::adapters,
        "journal" => store::journal,
        "redactor" => store::redactor,
        "rules" => rules::rules,
        "gateway" => gateway::request,
        other => panic!("there is no target {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));

/// A size to cut `data` into, which changes with any change to it.
fn piece_size(data: &[u8]) -> usize {
    data.iter().map(|byte| usize::from(*byte)).sum::<usize>() % 61 + 1
}
