//! Edits to a `result.json` that has no seal.

use serde_json::{Value, json};

use super::Archived;

/// Checks that each edit, by JSON pointer, fails `verify` by itself.
#[track_caller]
fn assert_each_is_found(run: &'static str, edits: &[(&str, Value)]) {
    let archived = Archived::unpack(run);
    let path = archived.file("result.json");
    let honest: Value = serde_json::from_str(&archived.scratch.read(&path)).unwrap();
    let mut missed = Vec::new();
    for (pointer, value) in edits {
        let mut edited = honest.clone();
        *edited.pointer_mut(pointer).expect(pointer) = value.clone();
        assert_ne!(edited, honest, "{pointer}");
        archived.scratch.write(&path, edited.to_string());
        if !archived.shotclock(&format!("verify {run}")).stderr.contains("result.json does not say") {
            missed.push(format!("{pointer} = {value}"));
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
    archived.scratch.write(&path, honest.to_string());
    archived.assert_verifies();
}

#[test]
fn an_edit_to_what_a_parked_run_asks_is_found() {
    let edits = [
        ("/approvals/0/input/command", json!("echo harmless")),
        ("/approvals/0/tool", json!("Read")),
        ("/approvals/0/id", json!("a2")),
        ("/approvals/0/why", json!("no reason")),
        ("/approvals/0/key", json!("other")),
        ("/approvals/0/is_question", json!(true)),
        ("/approvals", json!([])),
        ("/expires", json!("2099-01-01T00:00:00Z")),
        ("/activity", json!("working")),
    ];
    assert_each_is_found("parked", &edits);
}

#[test]
fn an_edit_to_how_a_run_went_is_found() {
    let edits = [
        ("/sandbox", json!("none")),
        ("/agent", json!("claude")),
        ("/login", json!("a_made_up_login")),
        ("/workspace", json!("/elsewhere")),
        ("/iterations", json!(9)),
        ("/max_iterations", json!(9)),
        ("/session_id", json!("other")),
        ("/denials", json!(9)),
        ("/refused", json!([{ "what": "example.com", "allow": "", "flag": null }])),
        ("/deadline", json!(1)),
        ("/summary", json!(null)),
        ("/summary", json!(".")),
        ("/turns", json!([])),
        ("/turns/0/usage/input_tokens", json!(9)),
        ("/at_stop", json!(null)),
        ("/at_stop/limit", json!("total")),
    ];
    assert_each_is_found("timed-out", &edits);
}
