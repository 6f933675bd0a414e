//! Codex, pi and ACP.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use shotclock_core::agent::{AgentEvent, Reply};
use shotclock_core::job::Kind;
use shotclock_core::outcome::Reason;

use crate::{Captured, adapter_for, capture, inputs, read, sent, text_of, turns, usage};

/// Plays the agent's side, with each answer under the id that the adapter gave that kind of request.
fn replay(kind: Kind, resume: Option<&str>, lines: Vec<Captured>) -> Vec<AgentEvent> {
    let mut adapter = adapter_for(kind, resume);
    let mut events = Vec::new();
    // The method of each request in the capture by its id, and the adapter's latest id for each method.
    let mut methods = BTreeMap::new();
    let mut ids = BTreeMap::new();
    let mut prompts = 0;
    adapter.send("id", "the task");
    for Captured { is_printed, mut line } in lines {
        for request in sent(&mut *adapter) {
            ids.insert(request["method"].to_string(), request["id"].clone());
        }
        if !is_printed {
            methods.insert(line["id"].to_string(), line["method"].to_string());
            if is_prompt(&line) {
                prompts += 1;
                if prompts > 1 {
                    adapter.send("id", "more");
                }
            }
            continue;
        }
        if kind != Kind::Pi && line.get("method").is_none() {
            let Some(id) = ids.get(&methods[&line["id"].to_string()]) else { continue };
            line["id"] = id.clone();
        }
        events.extend(read(&mut *adapter, format!("{line}\n")));
    }
    events
}

fn is_prompt(line: &Value) -> bool {
    line["type"] == "prompt" || line["method"] == "turn/start" || line["method"] == "session/prompt"
}

#[test]
fn a_session_names_its_model() {
    for (kind, name, expected) in
        [(Kind::Codex, "codex/two-turns", "mock-model"), (Kind::Pi, "pi/two-prompts", "mock/mock-model")]
    {
        let events = replay(kind, None, capture(name));
        let Some(AgentEvent::Session { model, .. }) = events.first() else { panic!("{events:?}") };
        assert_eq!(model.as_deref(), Some(expected));
    }
}

fn reasons(events: &[AgentEvent]) -> Vec<Option<Reason>> {
    turns(events).iter().map(|turn| turn.failure.as_ref().map(|failure| failure.reason)).collect()
}

fn task_counts(events: &[AgentEvent]) -> Vec<usize> {
    let mut counts = Vec::new();
    for event in events {
        if let AgentEvent::Tasks(tasks) = event {
            counts.push(tasks.len());
        }
    }
    counts
}

#[test]
fn codex_usage_is_the_growth_of_its_total_and_a_resume_is_not_charged_again() {
    let events = replay(Kind::Codex, None, capture("codex/two-turns"));
    assert_eq!(reasons(&events), vec![None, None]);
    assert_eq!(usage(&events).input_tokens, 240);
    assert_eq!(usage(&events).cache_read_tokens, 60);
    assert!(text_of(&events).starts_with("Let me look.All done here."));
    assert_eq!(inputs(&events)[0]["command"], "echo hi; sleep 1; echo there");

    let events = replay(Kind::Codex, Some("thread"), capture("codex/resume"));
    assert_eq!(events[0], AgentEvent::SessionMissing);
    assert_eq!(usage(&events).input_tokens, 80);
}

#[test]
fn a_codex_subagent_is_a_task_that_is_paid_for_and_ends_no_turn() {
    let events = replay(Kind::Codex, None, capture("codex/subagent"));
    assert_eq!(turns(&events).len(), 1);
    assert_eq!(task_counts(&events), vec![1, 0]);
    assert_eq!(usage(&events).output_tokens, 30);
    assert_eq!(text_of(&events), "Spawned it.");
}

#[test]
fn a_command_that_codex_leaves_running_becomes_a_task() {
    assert_eq!(task_counts(&replay(Kind::Codex, None, capture("codex/background"))), [1, 2, 3, 2, 1, 0]);
}

#[test]
fn failures_are_named_from_the_protocol() {
    use Reason::*;
    let codex = replay(Kind::Codex, None, capture("codex/errors"));
    assert_eq!(reasons(&codex).into_iter().flatten().collect::<Vec<_>>(), [Auth, Provider, Failed, Provider]);
    assert_eq!(
        reasons(&replay(Kind::Pi, None, capture("pi/errors")))[..4],
        [Some(Provider), None, Some(Auth), None]
    );
}

#[test]
fn pi_settles_once_for_each_prompt_and_an_empty_session_is_not_the_one_to_resume() {
    let events = replay(Kind::Pi, None, capture("pi/two-prompts"));
    assert_eq!(reasons(&events), vec![None, None]);
    assert_eq!(usage(&events).input_tokens, 300);
    assert_eq!(usage(&events).cost_usd, None);
    assert_eq!(replay(Kind::Pi, Some("lost"), capture("pi/two-prompts"))[0], AgentEvent::SessionMissing);
}

#[test]
fn pi_compacting_after_an_overflow_is_a_call_and_no_failure() {
    let events = replay(Kind::Pi, None, capture("pi/compaction"));
    let is_compaction =
        |event: &&AgentEvent| matches!(event, AgentEvent::ToolStarted(call) if call.tool == "compaction");
    assert_eq!(events.iter().filter(is_compaction).count(), 2);
    assert_eq!(reasons(&events).pop(), Some(None));
}

#[test]
fn the_history_that_an_acp_agent_replays_is_not_new() {
    let lines = capture("acp/gemini-load");
    let session = lines[2].line["params"]["sessionId"].as_str().unwrap().to_owned();
    let events = replay(Kind::Gemini, Some(&session), lines);
    assert_eq!(text_of(&events), "again");
    assert_eq!(inputs(&events).len(), 0);
    assert_eq!(reasons(&events), vec![None]);
}

fn in_a_new_session(lines: Vec<Captured>) -> Vec<Captured> {
    let session = &lines[0].line["params"]["sessionId"];
    let opening = [
        Captured::sent(json!({ "id": 1, "method": "initialize" })),
        Captured::printed(json!({ "id": 1, "result": {} })),
        Captured::sent(json!({ "id": 2, "method": "session/new" })),
        Captured::printed(json!({ "id": 2, "result": { "sessionId": session } })),
    ];
    opening.into_iter().chain(lines).collect()
}

#[test]
fn an_acp_call_is_told_once_its_input_is_there() {
    for name in ["acp/opencode-permission-allow", "acp/claude-permission-allow"] {
        let events = replay(Kind::Opencode, None, in_a_new_session(capture(name)));
        assert_eq!(
            inputs(&events).iter().map(|input| &input["command"]).collect::<Vec<_>>(),
            ["touch made.txt && echo hi"]
        );
        assert!(
            events
                .iter()
                .any(|event| matches!(event, AgentEvent::ToolEnded(result) if result.output.trim() == "hi")),
            "{name}"
        );
    }
}

#[test]
fn every_request_gets_an_answer_and_what_is_unknown_is_passed_over() {
    let choices =
        json!([{ "optionId": "no", "kind": "reject_once" }, { "optionId": "yes", "kind": "allow_once" }]);
    for (kind, asking, params, yes) in [
        (Kind::Codex, "item/fileChange/requestApproval", json!({}), json!({ "decision": "accept" })),
        (
            Kind::Opencode,
            "session/request_permission",
            json!({ "options": choices }),
            json!({ "outcome": { "outcome": "selected", "optionId": "yes" } }),
        ),
    ] {
        let mut adapter = adapter_for(kind, None);
        sent(&mut *adapter);
        let lines = [
            json!({ "method": "new/notice", "params": { "other": 1 } }),
            json!({ "id": "a", "method": "new/request", "params": { "message": 1, "options": 2, "item": 3 } }),
            json!({ "id": 0, "method": asking, "params": params }),
        ];
        let events = read(&mut *adapter, lines.map(|line| format!("{line}\n")).concat());
        let [AgentEvent::Asked(request)] = &events[..] else { panic!("{events:?}") };
        adapter.reply(&request.id, &Reply::Allow);
        let answers = sent(&mut *adapter);
        assert_eq!(answers[0]["id"], json!("a"));
        assert_eq!(answers[0]["error"]["code"], json!(-32601));
        assert_eq!(answers[1]["id"], json!(0));
        assert_eq!(answers[1]["result"], yes);
    }
}
