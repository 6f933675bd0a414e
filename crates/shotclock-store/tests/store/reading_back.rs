//! Whatever is written reads back.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use shotclock_core::agent::Json;
use shotclock_core::journal::{Entry, Event};
use shotclock_store::audit::verify;
use shotclock_store::{LineHead, Reader, entries_of, lines_of};

use crate::{Run, ending, event};

/// One event of each type but `run_started`, with `text` and `number` wherever they fit.
fn every_event(text: &str, number: u32) -> Vec<Value> {
    let time = "2027-01-01T00:00:00.5Z";
    let seconds = f64::from(number) / 1000.0;
    vec![
        json!({ "type": "setup_started" }),
        json!({ "type": "delivery_started", "branch": text }),
        json!({ "type": "file_work", "task": "make a clean copy", "listed_files": 2, "copied_bytes": 3 }),
        json!({ "type": "setup_ended", "exit": { "signal": 9 }, "output": text }),
        json!({ "type": "hook", "hook": "before", "exit": { "signal": 9 }, "output": text }),
        json!({ "type": "deadline", "iteration": number, "deadline": -1, "timeout_seconds": u64::MAX, "limit": "total" }),
        json!({ "type": "agent_started", "pid": number, "resumed": true }),
        json!({ "type": "session", "session_id": text, "model": text }),
        json!({ "type": "message_sent", "purpose": "wrap_up", "text": text }),
        json!({ "type": "text", "text": text }),
        json!({ "type": "text", "text": text, "parent": text }),
        json!({ "type": "tool_started", "id": text, "tool": text, "input": null }),
        json!({ "type": "tool_started", "id": text, "tool": text, "input": null, "parent": text }),
        json!({ "type": "tool_ended", "id": text, "failed": true, "output": text }),
        json!({ "type": "tool_denied", "tool": text }),
        json!({ "type": "tasks", "tasks": [{ "id": text, "description": text }] }),
        json!({ "type": "reasoning", "text": text, "parent": text }),
        json!({ "type": "task_ended", "id": text, "failed": false, "output": text }),
        json!({ "type": "usage", "input_tokens": u64::MAX, "output_tokens": number, "cost_usd": seconds }),
        json!({ "type": "provider_wait", "notice": text }),
        json!({ "type": "turn_ended", "text": text, "failure": { "reason": "quota", "message": text, "resets": time } }),
        json!({ "type": "activity", "activity": "waiting" }),
        json!({
            "type": "stopped", "limit": "idle", "open_calls": [{ "id": text, "call": text, "seconds": seconds }],
            "last_progress": { "what": text, "seconds_ago": seconds }, "processes": [{ "pid": number, "command": text }],
        }),
        json!({ "type": "agent_exited", "exit": { "code": -1 } }),
        json!({ "type": "validation", "iteration": number, "passed": false, "check": "schema", "message": text }),
        json!({ "type": "validation", "iteration": number, "passed": true, "report": "r.json", "summary": text }),
        json!({ "type": "message_accepted", "id": text, "text": text }),
        json!({ "type": "approval_requested", "id": "a1", "tool": text, "input": null, "is_question": false, "why": text, "key": text }),
        json!({ "type": "approval_resolved", "id": "a1", "decision": "deny", "reason": text, "is_stored": true }),
        json!({ "type": "approval_resolved", "id": "a1", "decision": "answer", "answer": text, "is_stored": false }),
        json!({ "type": "approval_used", "id": "a1" }),
        json!({ "type": "recovery", "limit": "tool", "message": text }),
        json!({ "type": "quota_wait", "until": time }),
        json!({ "type": "run_parked", "expires": time, "is_deferred": true }),
        json!({ "type": "follow_up", "from": "base", "prompt": text }),
        json!({ "type": "part_applied", "part": 1, "applied": true }),
        json!({ "type": "shell_started", "command": [text] }),
        json!({ "type": "shell_ended", "exit": null, "has_edited": true }),
        json!({ "type": "run_resumed", "changes": [text], "has_message": true }),
        json!({ "type": "run_queued", "changes": [text], "prompt": text }),
        json!({ "type": "run_dequeued", "workspace": text, "login": "key" }),
        json!({ "type": "refused", "what": text, "allow": text, "flag": text }),
        json!({ "type": "base", "repository": text, "commit": text, "is_dirty": true }),
        json!({ "type": "changes", "files": number, "added": u64::MAX, "removed": 0, "refs": 1, "paths": [text], "dropped": [text] }),
        json!({ "type": "delivery", "applied": true, "branch": text, "commit": text, "pushed": true, "pull_request": text }),
        json!({ "type": "peak", "memory": u64::MAX, "processes": number, "disk": 0 }),
        json!({ "type": "files", "under": text, "files": {} }),
        json!({ "type": "attempt_started", "entry": 0, "agent": "codex", "model": text, "effort": text, "keeps_session": false,
                "after": { "outcome": "agent_error", "reason": "quota", "message": text } }),
        json!({ "type": "review_started", "agent": "codex", "model": text }),
        json!({ "type": "review_usage", "input_tokens": number, "cost_usd": 0.25 }),
        json!({ "type": "review_ended", "verdict": "revise" }),
        json!({ "type": "warning", "message": text }),
        json!({ "type": "run_ended", "outcome": "timed_out", "reason": "first_byte", "message": text, "stopped_by": "cost" }),
    ]
}

/// JSON as an agent may send it, much of which `serde_json::Value` refuses or alters.
fn any_input() -> impl Strategy<Value = Json> {
    let values = [
        r#"{"command":"make"}"#,
        "1e999",
        "123456789012345678901234567890.10",
        r#""\ud800""#,
        r#"{"\udc00":1}"#,
        "{\"b\": 1,\r\n \"a\": 2, \"a\": 3}",
    ];
    let depth = prop_oneof![0..3_usize, 120..135_usize, Just(100_000)];
    let sent = (prop::sample::select(values.to_vec()), depth).prop_map(|(value, depth)| {
        let text = format!("{}{value}{}", "[".repeat(depth), "]".repeat(depth));
        Json::from(serde_json::from_str::<&RawValue>(&text).unwrap())
    });
    let reserved_key = Json::of(&json!({ "$serde_json::private::RawValue": 1 }));
    prop_oneof![6 => sent, 1 => Just(reserved_key)]
}

fn any_event() -> impl Strategy<Value = Event> {
    let text = prop::collection::vec(any::<char>(), 1..12).prop_map(String::from_iter);
    (text, any::<u32>(), any_input(), any::<prop::sample::Index>()).prop_map(
        |(text, number, input, index)| {
            let mut event = event(index.get(&every_event(&text, number)).clone());
            match &mut event {
                Event::ToolStarted(call) => call.input = input,
                Event::ApprovalRequested(approval) => approval.input = input,
                _ => {}
            }
            event
        },
    )
}

#[test]
fn the_examples_cover_every_documented_type() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/record.md")).unwrap();
    let rows = manual.lines().skip_while(|line| !line.starts_with("| `run_started`")).skip(1);
    let documented: BTreeSet<_> = rows.map_while(|row| row.split('`').nth(1)).collect();
    let examples = every_event("text", 1);
    let covered: BTreeSet<_> = examples.iter().map(|example| example["type"].as_str().unwrap()).collect();
    assert_eq!(covered, documented);
    assert!(examples.into_iter().all(|example| event(example) != Event::Unknown));
}

#[test]
fn a_damaged_line_among_others_is_named() {
    let lines = b"{\"se\n{\"seq\":8,\"time\":\"2027-01-01T00:00:00Z\",\"type\":\"new\"}\n";
    let entries: Vec<_> = entries_of(lines).collect();
    assert!(entries[0].as_ref().unwrap_err().to_string().contains("line 7"));
    assert_eq!(entries[1].as_ref().unwrap().event, Event::Unknown);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_event_reads_back_and_its_run_verifies(events in prop::collection::vec(any_event(), 1..60)) {
        let mut run = Run::new();
        let mut shown: Vec<Entry> = Vec::new();
        for event in events.into_iter().chain([ending()]) {
            run.journal.push(jiff::Timestamp::UNIX_EPOCH, event);
            let before = shown.len();
            run.journal.flush(&mut |entries| shown.extend_from_slice(entries)).unwrap();
            for entry in &shown[before..] {
                run.history.apply(entry);
            }
            let so_far = serde_json::to_vec(&run.record()).unwrap();
            prop_assert!(serde_json::from_slice::<Value>(&so_far).is_ok());
        }
        let record = run.record();
        let (folder, _home) = run.exit();

        let mut reader = Reader::open(&folder).unwrap();
        reader.next_entry().unwrap();
        for written in &shown {
            prop_assert!(reader.next_entry().unwrap().as_ref() == Some(written), "line {}", written.seq);
        }
        for line in lines_of(&std::fs::read(folder.journal()).unwrap()) {
            prop_assert!(serde_json::from_slice::<Entry>(line).unwrap().is_all_of(line));
            prop_assert!(LineHead::parse(line).and_then(LineHead::kind).is_some());
        }
        folder.write_result(&record).unwrap();
        verify(&folder).unwrap();
        prop_assert_eq!(folder.read_result(), Some(record));
    }
}
