use serde_json::{Value, json};

use super::Steps;
use super::steps::MAX_HELD_BYTES;
use crate::journal::Entry;

fn entry(mut event: Value) -> Entry {
    event["seq"] = 1.into();
    event["time"] = "2026-01-01T00:00:00Z".into();
    let entry = Entry::parse(event.to_string().as_bytes()).unwrap();
    assert_ne!(entry.event, crate::journal::Event::Unknown);
    entry
}

/// The steps of one trajectory.
fn steps_of(subagent: Option<&str>, events: &[Value]) -> Vec<Value> {
    let mut found = Vec::new();
    let mut emit = |id: Option<&str>, step: &super::Step| {
        if id == subagent {
            found.push(serde_json::to_value(step).unwrap());
        }
    };
    let mut steps = Steps::default();
    for event in events {
        steps.apply(&entry(event.clone()), &mut emit);
    }
    steps.finish(&mut emit);
    found
}

fn call(id: &str, input: Value) -> Value {
    json!({ "type": "tool_started", "id": id, "tool": "t", "input": input })
}

fn result(id: &str) -> Value {
    json!({ "type": "tool_ended", "id": id, "failed": false, "output": format!("of {id}") })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

#[test]
fn parallel_calls_keep_their_results_when_a_message_comes_between() {
    let steer = json!({ "type": "message_sent", "purpose": "steer", "text": "hurry" });
    let events = [call("a", json!({})), call("b", json!([1])), result("b"), steer, result("a"), text("done")];
    let steps = steps_of(None, &events);
    assert_eq!(steps.iter().map(|step| &step["source"]).collect::<Vec<_>>(), ["agent", "user", "agent"]);
    assert_eq!(steps[0]["tool_calls"][1]["arguments"], json!({ "input": [1] }));
    assert_eq!(steps[0]["observation"]["results"][1]["content"], "of a");
}

#[test]
fn usage_goes_to_its_answer_whether_it_comes_first_or_last() {
    let usage = |input: u64| json!({ "type": "usage", "input_tokens": input, "cache_read_tokens": 10 });
    let first = [usage(1), call("a", json!({})), result("a"), usage(2), text("done")];
    let last = [call("a", json!({})), result("a"), usage(1), text("done"), usage(2)];
    for events in [first, last] {
        let steps = steps_of(None, &events);
        assert_eq!(
            steps[0]["metrics"],
            json!({ "prompt_tokens": 11, "completion_tokens": 0, "cached_tokens": 10 })
        );
        assert_eq!(steps[1]["metrics"]["prompt_tokens"], 12);
    }
}

#[test]
fn a_subagent_has_its_own_trajectory_also_when_no_call_names_it() {
    let speaks = |parent: &str| json!({ "type": "text", "text": "found", "parent": parent });
    let events = [call("a", json!({ "prompt": "look" })), speaks("a"), result("a"), speaks("thread")];
    let main = steps_of(None, &events);
    for (step, id) in main.iter().zip(["a", "thread"]) {
        assert_eq!(step["observation"]["results"][0]["subagent_trajectory_ref"][0]["trajectory_id"], id);
    }
    assert_eq!(main.len(), 2);
    let own = steps_of(Some("a"), &events);
    assert_eq!([&own[0]["message"], &own[1]["message"]], ["look", "found"]);
    assert_eq!(own[1]["step_id"], 2);
}

#[test]
fn a_call_that_stays_open_holds_back_no_flood() {
    let flood = text(&"x".repeat(MAX_HELD_BYTES + 1));
    let steps = steps_of(None, &[call("a", json!({})), flood, result("a")]);
    assert_eq!(steps[1]["extra"]["tool_call_id"], "a");
    assert_eq!(
        steps[1]["observation"]["results"],
        json!([{ "content": "of a", "extra": { "failed": false } }])
    );
}
