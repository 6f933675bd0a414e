//! An adapter's tables are bounded, so they must forget what is over.

use serde_json::{Value, json};
use shotclock_agents::Adapter;
use shotclock_core::agent::{AgentEvent, Reply};
use shotclock_core::job::Kind;

use crate::{adapter_for, inputs, read, sent, text_of, usage};

/// More than any table holds.
const ROUNDS: usize = 600;

fn feed(adapter: &mut dyn Adapter, line: Value) -> Vec<AgentEvent> {
    read(adapter, format!("{line}\n"))
}

/// Answers the adapter's latest request.
fn answer(adapter: &mut dyn Adapter, result: Value) {
    let request = sent(adapter).pop().unwrap();
    feed(adapter, json!({ "id": request["id"], "result": result }));
}

/// An adapter whose session, or thread, has the id `s`.
fn in_session(kind: Kind) -> Box<dyn Adapter> {
    let mut adapter = adapter_for(kind, None);
    adapter.send("id", "the task");
    if kind != Kind::Claude {
        answer(&mut *adapter, json!({}));
        answer(&mut *adapter, json!({ "sessionId": "s", "thread": { "id": "s" } }));
    }
    adapter
}

fn acp_update(update: Value) -> Value {
    json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } })
}

/// Request number `id`, about the call `call-{id}`.
fn request(kind: Kind, id: usize) -> Value {
    let call = format!("call-{id}");
    match kind {
        Kind::Claude => json!({
            "type": "control_request",
            "request_id": id.to_string(),
            "request": { "subtype": "can_use_tool", "tool_name": "Bash", "tool_use_id": call },
        }),
        Kind::Codex => {
            json!({ "id": id, "method": "item/commandExecution/requestApproval", "params": { "itemId": call } })
        }
        _ => json!({
            "id": id, "method": "session/request_permission", "params": { "toolCall": { "toolCallId": call } },
        }),
    }
}

fn withdrawal(kind: Kind, id: usize) -> Value {
    match kind {
        Kind::Claude => json!({ "type": "control_cancel_request", "request_id": id.to_string() }),
        Kind::Codex => json!({ "method": "serverRequest/resolved", "params": { "requestId": id } }),
        _ => json!({ "method": "$/cancel_request", "params": { "requestId": id } }),
    }
}

fn end_of_call(kind: Kind, id: usize) -> Value {
    let call = format!("call-{id}");
    match kind {
        Kind::Claude => {
            json!({ "type": "user", "message": { "content": [{ "type": "tool_result", "tool_use_id": call }] } })
        }
        Kind::Codex => {
            json!({ "method": "item/completed", "params": { "item": { "type": "commandExecution", "id": call } } })
        }
        _ => {
            acp_update(json!({ "sessionUpdate": "tool_call_update", "toolCallId": call, "status": "failed" }))
        }
    }
}

/// Request 0 stays open throughout, and each later one is closed by `close` with no reply.
fn assert_closed_requests_are_forgotten(kind: Kind, close: fn(Kind, usize) -> Value) {
    let mut adapter = in_session(kind);
    for id in 0..ROUNDS {
        let events = feed(&mut *adapter, request(kind, id));
        assert!(matches!(events[..], [AgentEvent::Asked(_)]), "request {id} gave {events:?}");
        if id > 0 {
            feed(&mut *adapter, close(kind, id));
        }
    }
    sent(&mut *adapter);
    adapter.reply("0", &Reply::Allow);
    assert_eq!(sent(&mut *adapter).len(), 1);
}

#[test]
fn claude_forgets_withdrawn_requests() {
    assert_closed_requests_are_forgotten(Kind::Claude, withdrawal);
}

#[test]
fn codex_forgets_withdrawn_requests() {
    assert_closed_requests_are_forgotten(Kind::Codex, withdrawal);
}

#[test]
fn acp_forgets_withdrawn_requests() {
    assert_closed_requests_are_forgotten(Kind::Acp, withdrawal);
}

#[test]
fn claude_forgets_requests_whose_call_has_ended() {
    assert_closed_requests_are_forgotten(Kind::Claude, end_of_call);
}

#[test]
fn codex_forgets_requests_whose_call_has_ended() {
    assert_closed_requests_are_forgotten(Kind::Codex, end_of_call);
}

#[test]
fn acp_forgets_requests_whose_call_has_ended() {
    assert_closed_requests_are_forgotten(Kind::Acp, end_of_call);
}

#[test]
fn a_request_is_refused_while_too_many_are_open() {
    for kind in [Kind::Claude, Kind::Codex, Kind::Acp] {
        let mut adapter = in_session(kind);
        sent(&mut *adapter);
        let asked = (0..ROUNDS).flat_map(|id| feed(&mut *adapter, request(kind, id))).count();
        assert_eq!(asked, 256, "{kind}");
        assert_eq!(sent(&mut *adapter).len(), ROUNDS - asked, "{kind}");
    }
}

#[test]
fn codex_text_is_told_once_after_many_messages_that_never_completed() {
    let mut codex = in_session(Kind::Codex);
    for id in 0..=ROUNDS {
        let params = json!({ "itemId": id.to_string(), "delta": "hello" });
        feed(&mut *codex, json!({ "method": "item/agentMessage/delta", "params": params }));
    }
    let item = json!({ "type": "agentMessage", "id": ROUNDS.to_string(), "text": "hello" });
    assert_eq!(
        text_of(&feed(&mut *codex, json!({ "method": "item/completed", "params": { "item": item } }))),
        ""
    );
}

#[test]
fn every_codex_subagent_is_paid_for_once() {
    let mut codex = in_session(Kind::Codex);
    let mut events = Vec::new();
    for total in [10, 20] {
        for thread in 0..ROUNDS {
            let tokens = json!({ "total": { "outputTokens": total }, "last": { "outputTokens": 10 } });
            let params = json!({ "threadId": thread.to_string(), "tokenUsage": tokens });
            events.extend(feed(
                &mut *codex,
                json!({ "method": "thread/tokenUsage/updated", "params": params }),
            ));
        }
    }
    assert_eq!(usage(&events).output_tokens, 20 * ROUNDS as u64);
}

#[test]
fn an_acp_call_has_its_input_after_many_that_never_got_theirs() {
    let mut acp = in_session(Kind::Acp);
    let mut events = Vec::new();
    for id in 0..=ROUNDS {
        let announcement = json!({
            "sessionUpdate": "tool_call", "toolCallId": id.to_string(), "kind": "execute",
            "status": "pending", "rawInput": {},
        });
        events.extend(feed(&mut *acp, acp_update(announcement)));
    }
    let input = json!({ "command": "ls" });
    let update =
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": ROUNDS.to_string(), "rawInput": input });
    events.extend(feed(&mut *acp, acp_update(update)));
    assert_eq!(inputs(&events), [input]);
}
