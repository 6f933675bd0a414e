//! Runs that wait for room.

use jiff::Timestamp;
use serde_json::{Value, json};
use shotclock_testkit::Api;

use super::HANG;
use crate::{run, scratch, script};

fn time_of(field: &Value) -> Timestamp {
    field.as_str().unwrap().parse().unwrap()
}

#[test]
fn runs_wait_their_turn_through_a_restart_and_take_messages_and_cancels_meanwhile() {
    let scratch = script("", &[HANG]);
    // A run from the command line takes up room too.
    scratch.must(&["run", "job.toml", "--detach", "--name", "first"]);
    let server = scratch.serve(&["--max-runs", "1"]);
    let [a, b, c] = [(); 3].map(|()| server.submit(&Api::job(&["{ listen = true }"])));
    for path in [&a, &c] {
        assert_eq!(
            server.post(&format!("{path}/messages"), json!({ "text": "early" })).json["state"],
            "queued"
        );
    }
    assert_eq!(server.post(&format!("{b}/cancel"), "").json["outcome"], "cancelled");
    let server = server.restart(|| scratch.must(&["verify", "last"]));
    let waiting = scratch.spawn(scratch.command(&["wait", "last", "--json"]));

    scratch.must(&["cancel", "first"]);
    let first = server.ended(&a, "succeeded");
    let last = waiting.output().ended("succeeded");
    assert!(time_of(&last.events("run_dequeued")[0]["time"]) >= time_of(&first["ended"]));
    assert_eq!(last.messages(), ["prompt", "steer"]);
    assert!(last.record["seconds"]["queued"].as_f64() > Some(0.0));
    assert!(server.events(&b, "agent_started").is_empty());
}

#[test]
fn direct_runs_that_want_one_workspace_take_turns_and_hold_up_no_other() {
    let scratch = scratch();
    let server = scratch.serve(&[]);
    let mut job = Api::job(&[&run("mkdir held && until [ -e go ]; do sleep 0.01; done; rmdir held")]);
    job["workspace"] = json!(scratch.path("work"));
    job["sandbox"] = json!({ "workspace": "direct" });
    let paths = [(); 3].map(|()| server.submit(&job));
    server.ended(&server.submit(&Api::job(&["{ say = 'hi' }"])), "succeeded");
    assert_eq!(
        paths.each_ref().map(|path| server.get(path).json["state"].clone()),
        ["running", "queued", "queued"]
    );
    scratch.write("work/go", "");
    for path in paths {
        server.ended(&path, "succeeded");
        assert_eq!(server.events(&path, "tool_ended")[0]["failed"], false);
    }
}

#[test]
fn a_job_that_can_no_longer_start_ends_and_says_why() {
    let scratch = script("", &[HANG]);
    scratch.must(&["run", "job.toml", "--detach"]);
    let server = scratch.serve(&["--max-runs", "1"]);
    let mut job = Api::job(&[HANG]);
    scratch.write("gone/file", "");
    job["workspace"] = json!(scratch.path("gone"));
    let path = server.submit(&job);
    scratch.sh("rm -r gone");
    // A runner that is killed tells nobody that its place, the only one, is free.
    let (runner, _) =
        scratch.processes().into_iter().find(|(_, command)| command.contains("--detach")).unwrap();
    rustix::process::kill_process(runner, rustix::process::Signal::KILL).unwrap();
    assert!(server.ended(&path, "runner_error/spawn")["message"].as_str().unwrap().contains("`workspace`"));
    assert_eq!(server.get("/v1/runs?reason=lost").json["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_start_that_hangs_holds_up_no_other_run() {
    let scratch = scratch().file("schema.json", "{}");
    let server = scratch.serve(&["--max-runs", "0"]);
    let mut job = Api::job(&[HANG]);
    job["report"] = json!({ "schema": scratch.path("schema.json") });
    let stuck = server.submit(&job);
    let next = server.submit(&Api::job(&["{ say = 'hi' }"]));
    scratch.sh("rm schema.json && mkfifo schema.json");
    let server = server.restart_with(&[]);
    server.ended(&next, "succeeded");
    assert_eq!(server.post(&format!("{stuck}/cancel"), "").json["outcome"], "cancelled");
}
