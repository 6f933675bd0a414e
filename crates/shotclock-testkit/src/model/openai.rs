//! The Responses API, and chat completions.

use serde_json::{Value, json};

use super::message::{Message, Part, Timed, fresh_id};

pub(super) fn responses_events(message: &Message) -> Vec<Timed> {
    let id = fresh_id("resp");
    let mut events = vec![Timed::now(json!({"type": "response.created", "response": {"id": id}}))];
    let mut output = Vec::new();
    for (index, part) in message.parts.iter().enumerate() {
        events.extend(item_events(index, part));
        output.extend(events.last().map(|done| done.value["item"].clone()));
    }
    let tokens = message.tokens;
    let usage = json!({
        "input_tokens": tokens.prompt(),
        "input_tokens_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
        "output_tokens": tokens.output(),
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.prompt() + tokens.output(),
    });
    let reason = message.stop_reason([None, None, Some("max_output_tokens"), Some("content_filter")]);
    let status = if reason.is_some() { "incomplete" } else { "completed" };
    let details = reason.map(|reason| json!({"reason": reason}));
    let response =
        json!({"id": id, "status": status, "incomplete_details": details, "output": output, "usage": usage});
    events.push(Timed::now(json!({"type": format!("response.{status}"), "response": response})));
    events
}

/// The events that add, stream and complete the output item for `part`.
fn item_events(index: usize, part: &Part) -> Vec<Timed> {
    let id = fresh_id("item");
    let delta_type = match part {
        Part::Text(_) => "response.output_text.delta",
        Part::Thinking(_) => "response.reasoning_summary_text.delta",
        Part::Call { .. } => "response.function_call_arguments.delta",
    };
    let empty = item(&id, part, "");
    let added = json!({"type": "response.output_item.added", "output_index": index, "item": empty});
    let mut events = vec![Timed::now(added)];
    for piece in part.pieces() {
        let delta = json!({
            "type": delta_type,
            "item_id": id,
            "output_index": index,
            "content_index": 0,
            "summary_index": 0,
            "delta": piece.value,
        });
        events.push(Timed { wait: piece.wait, value: delta });
    }
    let whole = item(&id, part, &part.text());
    events
        .push(Timed::now(json!({"type": "response.output_item.done", "output_index": index, "item": whole})));
    events
}

fn item(id: &str, part: &Part, text: &str) -> Value {
    match part {
        Part::Text(_) => {
            let content = json!([{"type": "output_text", "text": text}]);
            json!({"type": "message", "role": "assistant", "id": id, "content": content})
        }
        Part::Thinking(_) => {
            json!({"type": "reasoning", "id": id, "summary": [{"type": "summary_text", "text": text}]})
        }
        Part::Call { id: call_id, name, .. } => {
            let mut call = json!({
                "type": "function_call",
                "id": id,
                "call_id": call_id,
                "namespace": null,
                "name": name,
                "arguments": text,
                "status": if text.is_empty() { "in_progress" } else { "completed" },
            });
            if let Some((namespace, name)) = name.split_once('.') {
                call["namespace"] = namespace.into();
                call["name"] = name.into();
            }
            call
        }
    }
}

pub(super) fn chat_events(message: &Message) -> Vec<Timed> {
    let mut events = Vec::new();
    for part in &message.parts {
        for piece in part.pieces() {
            events.push(Timed { wait: piece.wait, value: chat_chunk(chat_delta(part, &piece.value)) });
        }
    }
    let finish_reason = message.stop_reason(["stop", "tool_calls", "length", "content_filter"]);
    let mut last = chat_chunk(json!({}));
    last["choices"][0]["finish_reason"] = finish_reason.into();
    let tokens = message.tokens;
    last["usage"] = json!({
        "prompt_tokens": tokens.prompt(),
        "prompt_tokens_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
        "completion_tokens": tokens.output(),
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
    });
    events.push(Timed::now(last));
    events
}

fn chat_delta(part: &Part, piece: &str) -> Value {
    match part {
        Part::Text(_) => json!({"content": piece}),
        Part::Thinking(_) => json!({"reasoning_content": piece}),
        Part::Call { id, name, .. } => {
            let function = json!({"name": name, "arguments": piece});
            json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]})
        }
    }
}

fn chat_chunk(delta: Value) -> Value {
    json!({"id": "chat", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta}]})
}
