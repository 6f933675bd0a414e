//! The Claude Code adapter, on streams recorded from version 2.1.358 with a scripted model.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use shotclock_agents::{Adapter, MAX_LINE_BYTES, Output};
use shotclock_core::agent::{AgentEvent, Reply, Subject};
use shotclock_core::job::Kind;
use shotclock_core::outcome::Reason;
use shotclock_core::usage::Usage;

use crate::{Captured, adapter_for, outline, read, turns, usage};

fn adapter(resume: Option<&str>) -> Box<dyn Adapter> {
    adapter_for(Kind::Claude, resume)
}

fn capture(name: &str) -> Vec<Captured> {
    crate::capture(&format!("claude/{name}"))
}

/// The first line of a capture that `is_wanted`.
fn find_line(name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    capture(name).into_iter().map(|captured| captured.line).find(is_wanted).unwrap()
}

fn replay_on(adapter: &mut dyn Adapter, name: &str) -> Vec<AgentEvent> {
    let mut events = Vec::new();
    for Captured { is_printed, line } in capture(name) {
        if is_printed {
            events.extend(read(adapter, format!("{line}\n")));
        } else if let Some(id) = line["uuid"].as_str() {
            adapter.send(id, "text");
        }
    }
    events
}

fn replay(name: &str) -> Vec<AgentEvent> {
    replay_on(&mut *adapter(None), name)
}

#[test]
fn text_is_told_once_and_totals_are_differenced() {
    let events = replay("two_turns");
    assert_eq!(outline(&events), ["Looking.", "call Bash", "result", "done", "end", "ok", "end"]);
    assert_eq!(
        usage(&events),
        Usage { input_tokens: 3000, output_tokens: 300, cost_usd: Some(0.018), ..Usage::default() }
    );
}

#[test]
fn background_work_is_listed_and_a_subagents_usage_counts() {
    assert_eq!(
        outline(&replay("background_bash")),
        ["call Bash", "1 tasks", "result", "started", "end", "0 tasks", "saw it", "end"]
    );
    let events = replay("background_subagent");
    assert!(outline(&events).contains(&"subagent: sub done".into()));
    assert_eq!(
        usage(&events),
        Usage { input_tokens: 5000, output_tokens: 500, cost_usd: Some(0.03), ..Usage::default() }
    );
}

#[test]
fn failures_are_named_from_the_protocol() {
    for (name, reason) in [
        ("api_401", Reason::Auth),
        ("api_429_long", Reason::Quota),
        ("api_500", Reason::Provider),
        ("max_turns", Reason::Failed),
    ] {
        let events = replay(name);
        assert_eq!(turns(&events)[0].failure.as_ref().map(|failure| failure.reason), Some(reason), "{name}");
        assert!(
            !events.iter().any(|event| matches!(event, AgentEvent::Text { .. })),
            "{name}: an error is not the model's text"
        );
    }
    assert_eq!(replay("resume_missing"), [AgentEvent::SessionMissing]);
}

#[test]
fn the_first_401_is_a_refusal() {
    let first = replay("api_401")
        .into_iter()
        .find(|event| matches!(event, AgentEvent::Refused(_) | AgentEvent::ProviderWait { .. }));
    assert!(matches!(first, Some(AgentEvent::Refused(failure)) if failure.reason == Reason::Auth));
}

#[test]
fn a_message_is_pending_until_a_turn_has_taken_it() {
    let pending =
        |events: &[AgentEvent]| turns(events).iter().map(|turn| turn.message_pending).collect::<Vec<_>>();
    assert_eq!(pending(&replay("midturn_during_text")), [true, false]);
    assert_eq!(pending(&replay("midturn_during_tool")), [false]);

    // The empty turn that opens a resumed session answers nothing.
    let mut resumed = adapter(Some("id"));
    resumed.send("00000000-0000-4000-8000-000000000002", "feedback");
    assert_eq!(pending(&replay_on(&mut *resumed, "sigterm_resumed")), [true, false]);
}

#[test]
fn a_resumed_session_is_not_charged_for_its_past() {
    let mut resumed = adapter(Some("id"));
    let request: Value = serde_json::from_slice(&resumed.take_input()).unwrap();
    let before = json!({ "session": { "total_cost_usd": 0.018 } });
    let response = json!({ "request_id": request["request_id"], "response": before });
    let line = json!({ "type": "control_response", "response": response });
    read(&mut *resumed, format!("{line}\n"));
    assert_eq!(usage(&replay_on(&mut *resumed, "sigterm_resumed")).cost_usd, Some(0.006));
}

#[test]
fn pings_and_invented_stops_are_not_progress() {
    let mut lines = String::new();
    for Captured { line, .. } in capture("api_stall_ping") {
        if matches!(line["event"]["type"].as_str(), Some("ping" | "content_block_stop" | "message_stop")) {
            lines += &format!("{line}\n");
        }
    }
    assert!(lines.contains("ping"));
    assert_eq!(read(&mut *adapter(None), lines), []);
}

#[test]
fn a_denial_is_told_only_if_the_runner_was_not_asked() {
    let denials =
        |events: Vec<_>| events.iter().filter(|event| matches!(event, AgentEvent::Denied { .. })).count();
    let result = find_line("approval_allow_deny", |line| line["permission_denials"][0].is_object());
    assert_eq!(denials(replay("approval_allow_deny")), 0);
    assert_eq!(
        denials(read(&mut *adapter(None), format!("{result}\n"))),
        result["permission_denials"].as_array().unwrap().len()
    );
}

#[test]
fn an_answer_restates_its_question() {
    let mut claude = adapter(None);
    let question = find_line("ask_user_question", |line| line["type"] == "control_request");
    let events = read(&mut *claude, format!("{question}\n"));
    let [AgentEvent::Asked(request)] = &events[..] else { panic!("{events:?}") };
    assert_eq!(request.subject, Subject::Question);

    claude.reply(&request.id, &Reply::Answer("B".into()));
    let recorded = find_line("ask_user_question", |line| line["type"] == "control_response");
    assert_eq!(serde_json::from_slice::<Value>(&claude.take_input()).unwrap(), recorded);
}

#[test]
fn damage_stays_within_its_line() {
    let mut bytes = b"banner\n\n[1]\n{\"type\":\"new\",\"message\":7}\n{\"type\":\n".to_vec();
    bytes.extend(b"{\"type\":\"result\",\"result\":\"a\xffb\xe2\x80\xa8\\ud83d\"}\r\n");
    let events = read(&mut *adapter(None), bytes);
    assert_eq!(turns(&events)[0].text.as_deref(), Some("a\u{fffd}b\u{2028}\u{fffd}"));
}

#[test]
fn a_line_past_the_limit_is_skipped_once_and_the_next_is_read() {
    let mut claude = adapter(None);
    let mut overlong = 0;
    for _ in 0..(MAX_LINE_BYTES >> 20) + 2 {
        claude.read(&mut vec![b'x'; 1 << 20], &mut |output| {
            overlong += usize::from(output == Output::Overlong)
        });
    }
    assert_eq!(overlong, 1);
    assert_eq!(turns(&read(&mut *claude, "x\n{\"type\":\"result\"}\n")).len(), 1);
}

/// All that the agent printed in a capture.
fn printed(name: &str) -> Vec<u8> {
    let lines = capture(name).into_iter().filter(|captured| captured.is_printed);
    lines.flat_map(|captured| format!("{}\n", captured.line).into_bytes()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(24),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn events_do_not_depend_on_where_reads_end_even_in_a_damaged_stream(
        size in 1..3000usize,
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..20),
    ) {
        let mut bytes = printed("background_subagent");
        for (index, byte) in damage {
            *index.get_mut(&mut bytes) = byte;
        }
        let mut claude = adapter(None);
        let in_pieces: Vec<_> = bytes.chunks(size).flat_map(|piece| read(&mut *claude, piece)).collect();
        prop_assert_eq!(in_pieces, read(&mut *adapter(None), bytes));
    }
}

#[test]
fn a_byte_order_mark_costs_no_line_wherever_it_falls_in_a_read() {
    let line = "\u{feff}{\"type\":\"stream_event\",\"event\":{\"type\":\"content_block_delta\",\"delta\":{\"text\":\"hi\"}}}\n";
    assert_eq!(outline(&read(&mut *adapter(None), line.repeat(3))), ["hi"; 3]);
}

#[test]
fn a_session_names_its_model() {
    let events = replay("two_turns");
    let Some(AgentEvent::Session { model, .. }) = events.first() else { panic!("{events:?}") };
    assert_eq!(model.as_deref(), Some("claude-opus-5-6"));
}
