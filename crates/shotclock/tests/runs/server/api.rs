//! The routes, with good input and bad.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;
use shotclock_testkit::server::head_of;
use shotclock_testkit::{Api, TOKEN};

use super::{HANG, allow, asking, ids_in};
use crate::{run, scratch, script};

#[test]
fn a_job_with_its_files_runs_in_an_empty_workspace_and_its_output_can_be_fetched() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let steps = format!(r#"{}, {{ report = '{{"summary": "<b>done</b>"}}' }}"#, run("ls -A; echo empty"));
    let mut job = Api::job(&[&steps]);
    job["report"] = json!({ "schema": "rules/schema.json" });
    job["validate"] = json!({ "script": "check.sh" });
    job["name"] = json!(null);
    job["files"]["rules/schema.json"] = json!({ "base64": "e30=" });
    job["files"]["check.sh"] =
        json!("#!/bin/sh\ngrep -q done \"$SHOTCLOCK_REPORT\" && test -z \"$SHOTCLOCK_TOKEN\"");
    let path = server.submit(&job);

    assert_eq!(server.ended(&path, "succeeded")["summary"], "<b>done</b>");
    assert_eq!(server.events(&path, "tool_ended")[0]["output"], "empty\n");
    let report = server.get(&format!("{path}/files/iterations/1/output/report.json")).is(200);
    assert_eq!(report.header("content-type"), "text/plain; charset=utf-8");
    assert_eq!(report.header("x-content-type-options"), "nosniff");
    assert_eq!(
        server.get(&format!("{path}/files")).json["files"]["iterations/1/output/report.json"],
        report.text.len()
    );
}

#[test]
fn toml_is_taken_as_people_save_it_and_a_mistake_has_its_line() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let toml = server.with("content-type", "Application/TOML; charset=utf-8");
    let job = "\u{feff}prompt = 'hi'\r\n[agent]\r\nkind = 'command'\r\ncommand = ['cat']\r\n";
    toml.post("/v1/runs?id=saved", job).is(201);
    server.ended("/v1/runs/sav", "succeeded");
    toml.post("/v1/runs?id=saved", job).is_problem(409, "exists already");
    toml.post("/v1/runs", format!("{job}[limits]\ntotl = '1m'"))
        .is_problem(422, "line 6: `limits.totl`: unknown key; did you mean `limits.total`");
}

#[test]
fn a_bad_job_is_a_problem_and_leaves_nothing() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let with = |key: &str, value| {
        let mut job = Api::job(&[HANG]);
        job[key] = value;
        server.post("/v1/runs", job)
    };
    with("promt", json!("x")).is_problem(422, "did you mean `prompt`");
    with("workspace", json!("nowhere")).is_problem(422, "`workspace`");
    with("files", json!({})).is_problem(422, "`agent.script`");
    for name in ["../out", "/etc/out", "a/../../out", "", "a\0b"] {
        with("files", json!({ name: "x" })).is_problem(422, "relative path");
    }
    with("files", json!({ "a": "x", "a/b": "x" })).is_problem(422, "through a file");
    with("files", json!({ "a": { "base64": "!" } })).is_problem(422, "not base64");
    with("env", json!({ "agent": { "X": "${SHOTCLOCK_TOKEN}" } })).is_problem(422, "SHOTCLOCK_TOKEN");
    with("env", json!({ "agent": { "X": "a\0b" } })).is_problem(422, "NUL");
    with("limits", json!(vec![0; 1 << 20])).is_problem(413, "`limits`");
    scratch.sh("mkfifo pipe");
    with("report", json!({ "schema": scratch.path("pipe") })).is_problem(422, "not a file");
    let mut chain = serde_json::Map::new();
    for number in 0..5000 {
        let next = format!("#/$defs/a{}", (number + 1).min(4999));
        chain.insert(format!("a{number}"), json!({ "allOf": [{ "$ref": next }] }));
    }
    scratch.write(
        "deep.json",
        json!({ "$defs": chain, "$ref": "#/$defs/a0", "unevaluatedProperties": false }).to_string(),
    );
    with("report", json!({ "schema": scratch.path("deep.json") })).is_problem(422, "$ref");
    server.post("/v1/runs", "{").is_problem(400, "line 1");
    server.post("/v1/runs", "[]").is_problem(400, "not a JSON object");
    server.post("/v1/runs?id=../x", Api::job(&[HANG])).is_problem(400, "cannot name a run");
    server.with("content-type", "text/plain").post("/v1/runs", "").is_problem(415, "application/toml");
    assert_eq!(scratch.sh("ls state/runs state/private -A"), "state/private:\n.server\n\nstate/runs:\n");
}

#[test]
fn an_oversized_body_is_refused_before_it_is_sent() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let mut client = TcpStream::connect(server.address()).unwrap();
    write!(client, "POST /v1/runs HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\ncontent-type: application/json\r\ncontent-length: 99999999999\r\n\r\n").unwrap();
    let head = head_of(client);
    assert!(head.starts_with("HTTP/1.1 413"), "{head}");
    assert!(head.contains("application/problem+json"), "{head}");
}

#[test]
fn an_idempotency_key_makes_one_run_also_in_a_race_and_after_a_restart() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let job = Api::job(&["{ say = 'hi' }"]);
    let keyed = server.with("idempotency-key", "nightly 2031-01-01");
    let paths = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| keyed.submit(&job))).map(|racer| racer.join().unwrap())
    });
    let server = server.restart(|| {});
    assert_eq!([(); 4].map(|()| keyed.submit(&job)), paths);
    keyed.post("/v1/runs", Api::job(&[HANG])).is_problem(422, "another body");
    assert_eq!(server.get("/v1/runs").json["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn the_list_has_the_clis_runs_too_and_is_paged_and_filtered() {
    let scratch = script("name = 'by  hand'", &["{ say = 'hi' }"]);
    scratch.must(&["run", "job.toml", "--name", "a"]);
    let server = scratch.serve(&["--max-runs", "0"]);
    server.post("/v1/runs?id=b", Api::job(&[HANG])).is(201);
    scratch.must(&["run", "job.toml", "--name", "c"]);
    let page = |query: &str| server.get(&format!("/v1/runs?{query}")).is(200).json;
    let list = |query: &str| ids_in(&page(query)).concat();

    let first = page("limit=2");
    assert_eq!(ids_in(&first), ["c", "b"]);
    let second = page(&format!("limit=2&cursor={}", first["next"].as_str().unwrap()));
    assert_eq!(ids_in(&second), ["a"]);
    assert_eq!(second["next"], json!(null));
    assert_eq!(list("state=queued"), "b");
    assert_eq!(list("outcome=succeeded"), "ca");
    assert_eq!(list("name=by%20%20hand"), "ca");
    assert_eq!(list("agent=pi"), "");

    server.call("DELETE", "/v1/runs/b", "").is_problem(409, "cancel it first");
    server.call("DELETE", "/v1/runs/last", "").is_problem(404, "last");
    server.call("DELETE", "/v1/runs/a", "").is(204);
    scratch.must(&["cancel", "b"]);
    assert_eq!(list(""), "cb");
    assert_eq!(list("outcome=cancelled"), "b");
    for (query, hint) in
        [("cursor=x", "cursor"), ("limit=0", "limit"), ("state=busy", "queued"), ("stat=queued", "stat")]
    {
        server.get(&format!("/v1/runs?{query}")).is_problem(400, hint);
    }
}

#[test]
fn no_path_leads_out_of_a_run() {
    let scratch = script("", &["{ say = 'hi' }"]);
    scratch.must(&["run", "job.toml", "--name", "a"]);
    scratch.sh(
        "cd state/runs/a && ln -s ../../private/a/job.toml link && ln -s ../../private folder && mkfifo pipe",
    );
    let server = scratch.serve(&[]);
    server.get("/v1/runs/a/files/job.toml").is(200);
    for path in [
        "../../private/a/job.toml",
        "..%2F..%2Fprivate%2Fa%2Fjob.toml",
        "%2Fetc%2Fpasswd",
        "link",
        "folder/a/job.toml",
        "pipe",
        "iterations",
        "a%00",
    ] {
        server.get(&format!("/v1/runs/a/files/{path}")).is_problem(404, "no file");
    }
    let as_a_path = scratch.path("state/runs/a").display().to_string().replace('/', "%2F");
    server.get(&format!("/v1/runs/{as_a_path}")).is_problem(404, "no run");
    server.get("/v1/nothing").is_problem(404, "openapi");
    server.call("PUT", "/v1/runs", "").is_problem(405, "openapi");
}

#[test]
fn the_first_decision_stands_and_wakes_a_parked_run() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let mut job = asking("echo pushed");
    job["approvals"]["park_after"] = json!("100ms");
    let path = server.submit(&job);
    server.await_state(&path, "parked");
    let pending = &server.get("/v1/approvals").json["approvals"][0];
    assert_eq!(pending["id"], "a1");
    assert_eq!(pending["input"]["command"], "echo pushed");
    assert_eq!(pending["state"], "parked");

    let decide = |id: &str, body| server.post(&format!("{path}/approvals/{id}"), body);
    decide("a1", json!({ "decision": "maybe" })).is_problem(400, "allow");
    decide("a1", json!({ "answer": "yes" })).is_problem(409, "not a question; approve or deny it");
    decide("a9", allow()).is_problem(404, "a9");
    decide("a1", allow()).is(200);
    decide("a1", json!({ "decision": "deny" })).is(409);
    server.ended(&path, "succeeded");
    assert_eq!(server.events(&path, "tool_ended").last().unwrap()["output"], "pushed\n");
    assert_eq!(server.get("/v1/approvals").json, json!({ "approvals": [] }));
}

#[test]
fn a_run_is_steered_cancelled_and_resumed_and_the_metrics_say_so() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let path = server.submit(&Api::job(&[
        "{ listen = true }, { say = 'heard' }, { hang = true }",
        "{ usage = { cost_usd = 0.5 } }",
    ]));
    let mut events = server.stream(&format!("{path}/events"));
    events.find(|event| event["type"] == "session").unwrap();
    let send = |body| server.with("idempotency-key", "k").post(&format!("{path}/messages"), body);
    send(json!({ "text": " " })).is_problem(422, "empty");
    send(json!({ "text": "x".repeat((1 << 20) + 1) })).is_problem(413, "1 MiB");
    send(json!({ "txt": "x" })).is_problem(400, "txt");
    for _ in 0..2 {
        send(json!({ "text": "left" })).is(200);
    }
    events.find(|event| event["text"].to_string().contains("heard")).unwrap();
    server.post(&format!("{path}/resume"), "").is_problem(409, "still running");
    assert_eq!(server.post(&format!("{path}/cancel"), "").json["outcome"], "cancelled");
    server.post(&format!("{path}/cancel"), "").is_problem(409, "already ended");
    let metrics = server.get("/metrics").text;
    assert!(metrics.contains("shotclock_runs_ended_total{outcome=\"cancelled\",reason=\"\"} 1\n"));

    server.post(&format!("{path}/resume"), json!({ "extend": "1m", "prompt": "go on" })).is(200);
    server.ended(&path, "succeeded");
    assert_eq!(server.events(&path, "message_accepted").len(), 1);
    let messages = server.events(&path, "message_sent");
    let resume_message =
        messages.iter().find(|sent| sent["purpose"] == "resume").unwrap()["text"].to_string();
    assert!(resume_message.contains("go on"), "{resume_message}");
    assert!(resume_message.contains("cancelled"), "{resume_message}");
    let metrics = server.get("/metrics").text;
    for line in [
        "shotclock_runs{state=\"ended\"} 1\n",
        "shotclock_cost_usd_total 0.5\n",
        "shotclock_run_duration_seconds_count 2\n",
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
}
