//! `shotclock export`. The real agents' suite gives exports to Harbor's validator.

use serde_json::{Value, json};
use shotclock_testkit::{Api, Ran};

use crate::{command, run, scratch, script, stand_in};

fn trajectory(ran: Ran) -> Value {
    assert_eq!(ran.code, Some(0), "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap()
}

fn sources(trajectory: &Value) -> Vec<&str> {
    trajectory["steps"].as_array().unwrap().iter().map(|step| step["source"].as_str().unwrap()).collect()
}

#[test]
fn a_run_of_0_1_0_has_its_feedback_and_its_cost() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1/ended");
    let scratch = scratch();
    scratch.sh(&format!("cp -R '{folder}' ended"));
    let exported = trajectory(scratch.shotclock(&["export", "./ended", "--atif"]));
    assert_eq!(
        sources(&exported),
        ["user", "agent", "agent", "agent", "system", "user", "agent", "agent", "system", "system"]
    );
    assert_eq!(exported["steps"][1]["observation"]["results"][0]["content"], "one\n");
    assert_eq!(exported["steps"][5]["extra"]["purpose"], "feedback");
    assert_eq!(exported["final_metrics"]["total_cost_usd"], 0.01);
}

#[test]
fn what_nobody_has_reported_is_absent() {
    let scratch = command("", "echo done");
    scratch.run().ended("succeeded");
    let exported = trajectory(scratch.shotclock(&["export", "last", "--atif"]));
    assert_eq!(exported["steps"][1]["message"], "done\n");
    assert_eq!(exported["final_metrics"], json!({ "total_steps": sources(&exported).len() }));
}

#[test]
fn a_persons_edit_a_fresh_session_and_a_follow_up_are_steps() {
    let scratch = script("validate = { command = 'test -e fixed', max_iterations = 1 }", &["", "", ""]);
    scratch.run().ended("invalid/attempts");
    scratch.must(&["shell", "last", "--", "true"]);
    scratch.must(&["shell", "last", "--", "touch", "fixed"]);
    scratch.resume(&["--fresh"]).ended("succeeded");
    scratch.resume(&["-p", "one more"]).ended("succeeded");

    let exported = trajectory(scratch.shotclock(&["export", "last", "--atif"]));
    let steps = exported["steps"].as_array().unwrap();
    let having = |key: &str| Vec::from_iter(steps.iter().filter_map(|step| step["extra"][key].as_str()));
    assert_eq!(having("outcome"), ["invalid", "succeeded", "succeeded"]);
    assert_eq!(having("event"), ["edit", "fresh_session"]);
    let last_message = steps.iter().rfind(|step| step["source"] == "user").unwrap();
    assert!(last_message["message"].as_str().unwrap().contains("one more"), "{last_message}");
}

#[test]
fn reasoning_is_redacted_across_its_pieces_and_subagents_are_embedded() {
    let says = |parent: Option<&str>, block: Value| {
        let line = json!({ "type": "assistant", "parent_tool_use_id": parent, "message": { "id": "m", "content": [block] } });
        format!("echo '{line}'\n")
    };
    let thinks = |text: &str| says(None, json!({ "type": "thinking", "thinking": text }));
    let starts = |id: &str| {
        says(None, json!({ "type": "tool_use", "id": id, "name": "Agent", "input": { "prompt": "look" } }))
    };
    let finds = |id: &str| says(Some(id), json!({ "type": "text", "text": format!("{id} found.") }));
    let lines =
        [thinks("It is made-up-"), thinks("secret-value."), starts("a"), starts("b"), finds("b"), finds("a")];
    let scratch = stand_in("env.secrets = ['HIDDEN']", &lines.concat()).env("HIDDEN", "made-up-secret-value");
    scratch.run().ended("agent_error/crashed");

    let exported = trajectory(scratch.shotclock(&["export", "last", "--atif"]));
    assert_eq!(exported["steps"][1]["reasoning_content"], "It is [redacted].");
    for (index, id) in ["a", "b"].into_iter().enumerate() {
        assert_eq!(exported["steps"][1]["tool_calls"][index]["tool_call_id"], id);
        let subagent = &exported["subagent_trajectories"][index];
        assert_eq!(subagent["trajectory_id"], id);
        assert_eq!(subagent["steps"][1]["message"], format!("{id} found."));
    }
    scratch.must(&["verify", "last"]);
}

#[test]
fn a_servers_run_exports_as_it_does_there_also_from_the_queue() {
    let scratch = scratch();
    let server = scratch.serve(&["--max-runs", "0"]);
    let path = server.submit(&Api::job(&[&run("echo hello")]));
    let export = ["export", "last", "--atif"];
    assert_eq!(sources(&trajectory(server.cli(&export))), ["system"]);
    let server = server.restart_with(&[]);
    server.ended(&path, "succeeded");
    let exported = trajectory(server.cli(&export));
    assert_eq!(exported["steps"][1]["observation"]["results"][0]["content"], "hello\n");
    assert_eq!(exported, trajectory(scratch.shotclock(&export)));
}
