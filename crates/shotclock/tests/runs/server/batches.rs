//! Batches on a server's queue.

use serde_json::{Value, json};
use shotclock_testkit::{Api, eventually};

use super::HANG;
use crate::batches::{BATCH, costing, endings, numbered};
use crate::{run, scratch};

fn sent(steps: &str, runs: u32) -> Value {
    let run =
        |number: u32| json!({ "item": { "values": { "n": number.to_string() } }, "job": Api::job(&[steps]) });
    json!({ "id": "b", "jobs": 2, "runs": Vec::from_iter((1..=runs).map(run)) })
}

fn await_end(server: &Api) -> Value {
    eventually("the batch has ended", || server.get("/v1/batches/b?runs=false").json["state"] == "ended");
    server.get("/v1/batches/b").is(200).json
}

#[test]
fn the_same_command_runs_on_the_queue_through_a_restart() {
    let wait = run("cd ../signals; echo $SHOTCLOCK_ITEM_N >> began; until [ -e go ]; do sleep 0.02; done");
    let scratch = numbered("", &format!("{}, {wait}", costing(0.25)), 5);
    let server = scratch.serve(&[]);
    let client = server.client(&[&BATCH[..], &["-j", "2", "--budget", "2"]].concat());
    eventually("two runs are live", || scratch.sh("cat signals/* | wc -l") == "2\n");
    eventually("three are not started", || server.get("/v1/batches/b").json["not_started"] == 3);
    let server = server.restart(|| scratch.write("signals/go", ""));

    let ran = client.output();
    assert_eq!(endings(&ran.record), Vec::from_iter((1..=5).map(|number| format!("b-{number} succeeded"))));
    assert_eq!((ran.code, &ran.record["usage"]["cost_usd"]), (Some(0), &json!(1.25)), "{ran:?}");
    assert_eq!(server.cli(&[&BATCH[..], &["--budget", "2"]].concat()).code, Some(0));
    assert_eq!(scratch.sh("sort signals/began | xargs"), "1 2 3 4 5\n");
}

#[test]
fn the_cap_holds_while_the_server_is_away() {
    let wait = run("cd ../signals; touch at-$SHOTCLOCK_ITEM_N; until [ -e go ]; do sleep 0.02; done");
    let scratch = numbered("", &format!("{wait}, {}, {HANG}", costing(0.5)), 4);
    let server = scratch.serve(&[]);
    let client = server.client(&[&BATCH[..], &["-j", "2", "--budget", "1"]].concat());
    scratch.await_file("signals/at-1");
    scratch.await_file("signals/at-2");
    let _server = server.restart(|| {
        scratch.write("signals/go", "");
        assert_eq!(scratch.shotclock(&["wait", "b-1", "b-2"]).code, Some(4));
    });
    let ran = client.output();
    assert_eq!((ran.code, &ran.record["not_started"]), (Some(4), &json!(2)), "{ran:?}");
}

#[test]
fn a_repeat_joins_the_batch_and_a_cancel_ends_it() {
    let scratch = scratch();
    let server = scratch.serve(&["--max-runs", "1"]);
    let keyed = server.with("idempotency-key", "k");
    assert_eq!(keyed.post("/v1/batches", sent(HANG, 3)).is(201).header("location"), "/v1/batches/b");
    assert_eq!(server.post("/v1/batches", sent(HANG, 3)).is(201).json["round"], 1);
    server.post("/v1/batches", sent(HANG, 4)).is_problem(409, "still running");
    keyed.post("/v1/batches", sent(HANG, 4)).is_problem(422, "use a new key");
    eventually("two runs are made", || server.get("/v1/batches/b").json["not_started"] == 1);

    assert_eq!(server.cli(&["cancel", "--batch", "b"]).code, Some(0));
    assert_eq!(endings(&await_end(&server)), ["b-1 cancelled", "b-2 cancelled"]);
    assert_eq!(keyed.post("/v1/batches", sent(HANG, 3)).is(201).json["state"], "ended");
    assert_eq!(server.post("/v1/batches", sent("", 3)).is(201).json["round"], 2);
    assert_eq!(await_end(&server)["outcomes"], json!({ "succeeded": 3 }));
}

#[test]
fn a_mistake_names_its_run_and_nothing_starts() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    for (pointer, value, status, hint) in [
        ("/runs/1/job/agent/script", json!("missing.toml"), 422, "`runs[1]`"),
        ("/runs/1/item/values/n", json!("\0"), 422, "NUL"),
        ("/runs", json!([]), 422, "from 1 to"),
        ("/jobs", json!(0), 422, "at once"),
        ("/id", json!("../b"), 400, "cannot name a batch"),
    ] {
        let mut batch = sent("", 2);
        *batch.pointer_mut(pointer).unwrap() = value;
        server.post("/v1/batches", batch).is_problem(status, hint);
    }
    server.get("/v1/batches/b").is_problem(404, "no batch named b");
    assert_eq!(server.get("/v1/runs").json["runs"], json!([]));
}

#[test]
fn the_queue_holds_a_providers_runs_until_its_reset() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let mut batch = sent("", 3);
    batch["jobs"] = json!(1);
    batch["runs"][0]["job"] =
        Api::job(&["{ fail = { message = 'limit', reason = 'quota', resets_in = '3s' } }"]);
    server.post("/v1/batches", batch).is(201);
    let ended = await_end(&server);
    assert_eq!(endings(&ended), ["b-1 agent_error/quota", "b-2 succeeded", "b-3 succeeded"]);
    let time = |run: usize, field: &str| {
        ended["runs"][run][field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    assert!(time(1, "started") >= time(0, "resets"), "{ended}");
}

#[test]
fn a_batch_whose_budget_is_spent_waits_for_no_provider() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let mut batch = sent("{ fail = { message = 'no', reason = 'auth' } }", 3);
    batch["jobs"] = json!(1);
    batch["budget_usd"] = json!(1);
    batch["runs"][1]["job"]["agent"]["script"] = json!("other.toml");
    batch["files"] = json!({ "other.toml": format!("[[turn]]\nsteps = [{}]", costing(1.0)) });
    server.post("/v1/batches", batch).is(201);
    assert_eq!(await_end(&server)["is_stopped_by_budget"], true);
}
