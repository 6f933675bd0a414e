//! schemathesis against the OpenAPI document.

use serde_json::json;
use shotclock_testkit::{Api, Scratch, TOKEN};

#[test]
fn schemathesis_finds_nothing() {
    let scratch =
        Scratch::new(std::env::var_os("SHOTCLOCK_BIN").expect("run this with `cargo xtask test-api`"))
            .file("schemathesis.toml", include_str!("schemathesis.toml"));
    // Runs in each state, so that not every answer is a 404.
    let server = scratch.serve(&[]);
    let mut asking = Api::job(&["{ run = 'true' }"]);
    asking["approvals"] = json!({ "ask": ["shell"], "park_after": "1ms" });
    let mut stopped = Api::job(&["{ usage = { cost_usd = 1.0 } }, { run = 'sleep 60' }"]);
    stopped["limits"] = json!({ "tool": "100ms" });
    for (id, job, state) in [
        ("ended", Api::job(&["{ say = 'hi' }"]), "ended"),
        ("stopped", stopped, "ended"),
        ("parked", asking, "parked"),
    ] {
        server.post(&format!("/v1/runs?id={id}"), job).is(201);
        server.await_state(&format!("/v1/runs/{id}"), state);
    }
    // Made-up jobs name made-up programs, and none of them may start.
    let server = server.restart_with(&["--max-runs", "0"]);
    server.post("/v1/runs?id=queued", Api::job(&["{ say = 'hi' }"])).is(201);

    let command = format!(
        "schemathesis run {}/openapi.json --header 'Authorization: Bearer {TOKEN}' --checks all --seed 1 --max-examples 60",
        server.url
    );
    assert!(scratch.shell(&command).status().unwrap().success());
}
