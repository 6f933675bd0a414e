//! The Responses API, and chat completions.

use serde_json::{Value, json};

use super::reply::{CACHE_READ_TOKENS, Message, OUTPUT_TOKENS, Part, Timed, fresh_id, now};

pub(super) fn responses(message: &Message) -> Vec<Timed> {
    let id = fresh_id("resp");
    let mut events = vec![now(json!({"type": "response.created", "response": {"id": id}}))];
    for (index, part) in message.parts.iter().enumerate() {
        let item_id = fresh_id("item");
        let item = |text: String| match part {
            Part::Text(_) => {
                json!({"type": "message", "role": "assistant", "id": item_id, "content": [{"type": "output_text", "text": text}]})
            }
            Part::Thinking(_) => {
                json!({"type": "reasoning", "id": item_id, "summary": [{"type": "summary_text", "text": text}]})
            }
            Part::Call { id, name, .. } => {
                let (namespace, name) =
                    name.split_once('.').map_or((None, &**name), |(namespace, name)| (Some(namespace), name));
                json!({"type": "function_call", "id": item_id, "call_id": id, "namespace": namespace, "name": name, "arguments": text})
            }
        };
        let kind = match part {
            Part::Text(_) => "response.output_text.delta",
            Part::Thinking(_) => "response.reasoning_summary_text.delta",
            Part::Call { .. } => "response.function_call_arguments.delta",
        };
        let delta = |piece| json!({"type": kind, "item_id": item_id, "output_index": index, "content_index": 0, "summary_index": 0, "delta": piece});
        events.push(now(
            json!({"type": "response.output_item.added", "output_index": index, "item": item(String::new())}),
        ));
        events.extend(part.pieces().into_iter().map(|(wait, piece)| (wait, delta(piece))));
        events.push(now(
            json!({"type": "response.output_item.done", "output_index": index, "item": item(part.text())}),
        ));
    }
    let input = message.input_tokens + CACHE_READ_TOKENS;
    let usage = json!({
        "input_tokens": input, "input_tokens_details": {"cached_tokens": CACHE_READ_TOKENS}, "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": input + OUTPUT_TOKENS,
    });
    events.push(now(
        json!({"type": "response.completed", "response": {"id": id, "status": "completed", "usage": usage}}),
    ));
    events
}

pub(super) fn chat(message: &Message) -> Vec<Timed> {
    let chunk = |delta: Value| json!({"id": "chat", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta}]});
    let mut events = Vec::new();
    for part in &message.parts {
        let delta = |piece| match part {
            Part::Text(_) => json!({"content": piece}),
            Part::Thinking(_) => json!({"reasoning_content": piece}),
            Part::Call { id, name, .. } => {
                json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": piece}}]})
            }
        };
        events.extend(part.pieces().into_iter().map(|(wait, piece)| (wait, chunk(delta(piece)))));
    }
    let mut last = chunk(json!({}));
    last["choices"][0]["finish_reason"] = if message.has_call() { "tool_calls" } else { "stop" }.into();
    last["usage"] = json!({
        "prompt_tokens": message.input_tokens + CACHE_READ_TOKENS, "prompt_tokens_details": {"cached_tokens": CACHE_READ_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
    });
    events.push(now(last));
    events
}
