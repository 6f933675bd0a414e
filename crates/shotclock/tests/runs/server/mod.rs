//! `shotclock serve`.

mod access;
mod api;
mod batches;
mod client;
mod copies;
mod crashes;
mod overload;
mod pages;
mod pod_delivery;
mod queue;
mod storage;
mod streams;

use serde_json::{Value, json};
use shotclock_testkit::Api;

const HANG: &str = "{ hang = true }";

fn allow() -> Value {
    json!({ "decision": "allow" })
}

/// A job whose one call needs an approval. If it parks, it makes the call again.
fn asking(command: &str) -> Value {
    let step = crate::run(command);
    let mut job = Api::job(&[&step, &step]);
    job["approvals"] = json!({ "ask": ["shell"] });
    job
}

/// The ids on one page of `GET /v1/runs`.
fn ids_in(page: &Value) -> Vec<String> {
    let runs = page["runs"].as_array().unwrap();
    runs.iter().map(|run| run["run"].as_str().unwrap().to_owned()).collect()
}
