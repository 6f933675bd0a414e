//! The Messages API.

use serde_json::{Value, json};

use super::message::{Message, Part, Timed, fresh_id};

const SIGNATURE: &str = "scripted";

pub(super) fn events(message: &Message) -> Vec<Timed> {
    let mut events = vec![Timed::now(json!({"type": "message_start", "message": empty_message(message)}))];
    for (index, part) in message.parts.iter().enumerate() {
        let start =
            json!({"type": "content_block_start", "index": index, "content_block": empty_block(part)});
        events.push(Timed::now(start));
        for piece in part.pieces() {
            events.push(Timed { wait: piece.wait, value: delta_event(index, delta(part, &piece.value)) });
        }
        if matches!(part, Part::Thinking(_)) {
            let signature = json!({"type": "signature_delta", "signature": SIGNATURE});
            events.push(Timed::now(delta_event(index, signature)));
        }
        events.push(Timed::now(json!({"type": "content_block_stop", "index": index})));
    }
    events.push(Timed::now(json!({
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason(message), "stop_sequence": null},
        "usage": {"output_tokens": message.tokens.output()},
    })));
    events.push(Timed::now(json!({"type": "message_stop"})));
    events
}

/// The answer to a request that is not streamed.
pub(super) fn document(message: &Message) -> Value {
    let mut document = empty_message(message);
    document["content"] = message.parts.iter().map(whole_block).collect();
    document["stop_reason"] = stop_reason(message).into();
    document["usage"]["output_tokens"] = message.tokens.output().into();
    document
}

fn empty_message(message: &Message) -> Value {
    json!({
        "id": fresh_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": message.model,
        "content": [],
        "stop_reason": null,
        "stop_sequence": null,
        "usage": {
            "input_tokens": message.tokens.input,
            "cache_read_input_tokens": message.tokens.cache_read,
            "cache_creation_input_tokens": message.tokens.cache_write,
            "output_tokens": 1,
        },
    })
}

fn empty_block(part: &Part) -> Value {
    match part {
        Part::Text(_) => json!({"type": "text", "text": ""}),
        Part::Thinking(_) => json!({"type": "thinking", "thinking": "", "signature": ""}),
        Part::Call { id, name, .. } => json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
    }
}

fn whole_block(part: &Part) -> Value {
    match part {
        Part::Text(_) => json!({"type": "text", "text": part.text()}),
        Part::Thinking(_) => json!({"type": "thinking", "thinking": part.text(), "signature": SIGNATURE}),
        Part::Call { id, name, input, .. } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": input})
        }
    }
}

fn delta(part: &Part, piece: &str) -> Value {
    match part {
        Part::Text(_) => json!({"type": "text_delta", "text": piece}),
        Part::Thinking(_) => json!({"type": "thinking_delta", "thinking": piece}),
        Part::Call { .. } => json!({"type": "input_json_delta", "partial_json": piece}),
    }
}

fn delta_event(index: usize, delta: Value) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": delta})
}

fn stop_reason(message: &Message) -> &'static str {
    message.stop_reason(["end_turn", "tool_use", "max_tokens", "refusal"])
}
