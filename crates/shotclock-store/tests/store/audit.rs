//! An audit beside a fold that has changed, and reading beside reconciling.

use std::fs;

use serde_json::json;
use shotclock_core::outcome::Reason;
use shotclock_core::views::record::Record;
use shotclock_store::audit::verify;
use shotclock_store::{AuditError, remove_tree};

use crate::{Run, ending, event};

fn ended_run() -> Run {
    let mut run = Run::new();
    for happened in [
        json!({ "type": "activity", "activity": "working" }),
        json!({ "type": "text", "text": "Looking. " }),
        json!({ "type": "tool_denied", "tool": "Bash" }),
        json!({ "type": "usage", "input_tokens": 10, "cost_usd": 0.5 }),
        json!({ "type": "turn_ended", "text": "Fixed." }),
    ] {
        run.write(event(happened)).unwrap();
    }
    run.write(ending()).unwrap();
    run
}

/// What another release's fold might have made of the same journal.
fn as_another_fold_had_it(mut record: Record) -> Record {
    record.seconds.model += 1.0;
    record
}

#[test]
fn a_record_of_another_fold_verifies_with_and_without_its_private_folder() {
    let mut run = ended_run();
    let record = as_another_fold_had_it(run.record());
    let (folder, _home) = run.exit();
    folder.write_result(&record).unwrap();
    assert_ne!(folder.read().unwrap(), record);
    verify(&folder).unwrap();
    remove_tree(folder.private.path()).unwrap();
    verify(&folder).unwrap();
}

#[test]
fn a_record_from_before_a_field_was_added_verifies() {
    let mut run = ended_run();
    let mut record = serde_json::to_value(run.record()).unwrap();
    let (folder, _home) = run.exit();
    record.as_object_mut().unwrap().remove("seconds").unwrap();
    fs::write(folder.result(), record.to_string()).unwrap();
    verify(&folder).unwrap();
}

#[test]
fn any_edit_breaks_the_seal() {
    let mut run = ended_run();
    let record = run.record();
    let (folder, _home) = run.exit();
    folder.write_result(&record).unwrap();
    fs::write(folder.result(), serde_json::to_vec_pretty(&as_another_fold_had_it(record)).unwrap()).unwrap();
    assert!(matches!(verify(&folder), Err(AuditError::ResultDiffers)));
}

#[test]
fn an_edit_to_a_fact_is_found_without_a_seal() {
    let mut run = ended_run();
    let honest = serde_json::to_value(run.record()).unwrap();
    let (folder, _home) = run.exit();
    for (field, value) in [
        ("run", json!("b")),
        ("state", json!("parked")),
        ("outcome", json!("invalid")),
        ("reason", json!("idle")),
        ("message", json!("undone")),
        ("ended", json!("2030-01-01T00:00:00Z")),
        ("summary", json!("Mixed.")),
        ("report", json!("/elsewhere")),
        ("warnings", json!(["one"])),
        ("usage", json!({ "input_tokens": 1, "cost_usd": 0.5 })),
        ("usage", json!({ "input_tokens": 10, "cost_usd": 0.1 })),
        ("model", json!("another")),
        ("base", json!({ "is_dirty": true })),
        ("changes", json!({ "files": 1 })),
        ("delivery", json!({ "applied": true })),
        ("peak", json!({ "memory": 1 })),
        ("seconds", json!({ "free": true })),
        ("approved_by", json!("someone")),
    ] {
        let mut edited = honest.clone();
        edited[field] = value;
        fs::write(folder.result(), edited.to_string()).unwrap();
        assert!(matches!(verify(&folder), Err(AuditError::ResultDiffers)), "{field}");
    }
}

#[test]
fn reading_a_lost_run_changes_nothing_and_reconciling_ends_it() {
    let (folder, _home) = Run::new().exit();
    let journal = fs::read(folder.journal()).unwrap();
    assert_eq!(folder.read().unwrap().reason, Some(Reason::Lost));
    assert_eq!(fs::read(folder.journal()).unwrap(), journal);
    assert!(!folder.result().exists());

    let record = folder.reconcile().unwrap();
    assert_eq!(record.reason, Some(Reason::Lost));
    assert_eq!(folder.read_result().unwrap(), record);
    assert_eq!(verify(&folder).unwrap().tip.lines, 2);
}

#[test]
fn the_fold_states_the_facts_wherever_a_run_comes_to_rest() {
    let request = |id: &str| {
        json!({
            "type": "approval_requested", "id": id, "tool": "Bash", "input": { "command": id },
            "is_question": false, "why": "shell", "key": id,
        })
    };
    let deadline = |iteration: u32| {
        json!({
            "type": "deadline", "iteration": iteration, "deadline": 60 * iteration, "timeout_seconds": 60,
            "limit": "total",
        })
    };
    let events = [
        deadline(1),
        deadline(2),
        request("a1"),
        request("a2"),
        json!({ "type": "approval_resolved", "id": "a1", "decision": "deny", "is_stored": false }),
        json!({ "type": "session", "session_id": "s" }),
        json!({ "type": "text", "text": "Looking. " }),
        json!({ "type": "session", "session_id": "s", "model": "m" }),
        json!({ "type": "base", "commit": "c" }),
        json!({ "type": "changes", "files": 1, "paths": ["a"] }),
        json!({ "type": "delivery", "applied": true }),
        json!({ "type": "peak", "memory": 1, "processes": 2, "disk": 3 }),
        json!({ "type": "text", "text": "" }),
        json!({ "type": "text", "text": "語".repeat(200_000) }),
        json!({ "type": "text", "text": "aside", "parent": "c" }),
        json!({ "type": "tool_started", "id": "c", "tool": "Bash", "input": {} }),
        json!({ "type": "tool_started", "id": "d", "tool": "Bash", "input": {}, "parent": "c" }),
        json!({ "type": "tool_denied", "tool": "Bash" }),
        json!({ "type": "provider_wait", "notice": "busy" }),
        json!({ "type": "usage", "input_tokens": 10, "cost_usd": 0.1 }),
        json!({ "type": "usage", "output_tokens": 3 }),
        json!({ "type": "turn_ended", "text": "Fixed." }),
        json!({ "type": "turn_ended" }),
        json!({ "type": "refused", "what": "example.com", "allow": "a line" }),
        json!({ "type": "stopped", "limit": "idle", "open_calls": [], "processes": [] }),
        json!({ "type": "validation", "iteration": 1, "passed": false }),
        json!({ "type": "validation", "iteration": 1, "passed": true, "report": "r.md" }),
        json!({ "type": "validation", "iteration": 1, "passed": true, "report": "r.json", "summary": "Ok." }),
        json!({ "type": "run_resumed", "changes": [] }),
        json!({ "type": "run_dequeued", "workspace": "/other" }),
    ]
    .map(event);
    let rests = [
        ending(),
        event(json!({ "type": "run_parked", "expires": "2099-01-01T00:00:00Z", "is_deferred": false })),
        event(json!({ "type": "run_queued", "changes": [] })),
    ];
    let mut seed = 1_usize;
    let mut next = |bound: usize| {
        seed = seed.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        (seed >> 16) % bound
    };
    for case in 0..100 {
        let mut run = Run::new();
        for stretch in 0..=next(4) {
            if stretch > 0 {
                run.write(event(json!({ "type": "run_resumed", "changes": [] }))).unwrap();
            }
            for _ in 0..next(16) {
                run.write(events[next(events.len())].clone()).unwrap();
            }
            run.write(rests[next(rests.len())].clone()).unwrap();
        }
        let record = run.record();
        let (folder, _home) = run.exit();
        fs::write(folder.result(), serde_json::to_vec_pretty(&record).unwrap()).unwrap();
        assert_eq!(verify(&folder).err().map(|error| error.to_string()), None, "case {case}");
    }
}

#[test]
fn a_long_summary_must_be_cut_where_the_format_cuts_it() {
    let mut run = Run::new();
    for _ in 0..9 {
        run.write(event(json!({ "type": "text", "text": "語".repeat(200_000) }))).unwrap();
    }
    run.write(ending()).unwrap();
    let mut record = run.record();
    let (folder, _home) = run.exit();
    fs::write(folder.result(), serde_json::to_vec(&record).unwrap()).unwrap();
    verify(&folder).unwrap();

    record.summary.as_mut().unwrap().pop();
    fs::write(folder.result(), serde_json::to_vec(&record).unwrap()).unwrap();
    assert!(matches!(verify(&folder), Err(AuditError::ResultDiffers)));
}
