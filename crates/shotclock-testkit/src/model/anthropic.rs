//! The Messages API.

use std::time::Duration;

use serde_json::{Value, json};

use super::reply::{CACHE_READ_TOKENS, Message, OUTPUT_TOKENS, Part, Timed, fresh_id, now};

const SIGNATURE: &str = "scripted";

fn head(message: &Message) -> Value {
    json!({
        "id": fresh_id("msg"), "type": "message", "role": "assistant", "model": message.model, "content": [],
        "stop_reason": null, "stop_sequence": null,
        "usage": {
            "input_tokens": message.input_tokens, "cache_read_input_tokens": CACHE_READ_TOKENS,
            "cache_creation_input_tokens": 0, "output_tokens": 1,
        },
    })
}

fn stop_reason(message: &Message) -> &str {
    if message.has_call() { "tool_use" } else { "end_turn" }
}

pub(super) fn events(message: &Message) -> Vec<Timed> {
    let mut events = vec![now(json!({"type": "message_start", "message": head(message)}))];
    for (index, part) in message.parts.iter().enumerate() {
        let (empty, kind, key) = match part {
            Part::Text(_) => (json!({"type": "text", "text": ""}), "text_delta", "text"),
            Part::Thinking(_) => {
                (json!({"type": "thinking", "thinking": "", "signature": ""}), "thinking_delta", "thinking")
            }
            Part::Call { id, name, .. } => (
                json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                "input_json_delta",
                "partial_json",
            ),
        };
        let delta =
            |wait, delta| (wait, json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(now(json!({"type": "content_block_start", "index": index, "content_block": empty})));
        events.extend(
            part.pieces().into_iter().map(|(wait, piece)| delta(wait, json!({"type": kind, key: piece}))),
        );
        if matches!(part, Part::Thinking(_)) {
            events.push(delta(Duration::ZERO, json!({"type": "signature_delta", "signature": SIGNATURE})));
        }
        events.push(now(json!({"type": "content_block_stop", "index": index})));
    }
    let delta = json!({"stop_reason": stop_reason(message), "stop_sequence": null});
    events.push(now(
        json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}),
    ));
    events.push(now(json!({"type": "message_stop"})));
    events
}

pub(super) fn whole(message: &Message) -> Value {
    let block = |part: &Part| match part {
        Part::Text(_) => json!({"type": "text", "text": part.text()}),
        Part::Thinking(_) => json!({"type": "thinking", "thinking": part.text(), "signature": SIGNATURE}),
        Part::Call { id, name, input } => json!({"type": "tool_use", "id": id, "name": name, "input": input}),
    };
    let mut whole = head(message);
    whole["content"] = message.parts.iter().map(block).collect();
    whole["stop_reason"] = stop_reason(message).into();
    whole["usage"]["output_tokens"] = OUTPUT_TOKENS.into();
    whole
}
