//! The Gemini API.

use serde_json::{Value, json};

use super::reply::{CACHE_READ_TOKENS, Message, OUTPUT_TOKENS, Part, Timed, now};

pub(super) fn events(message: &Message) -> Vec<Timed> {
    let chunk =
        |part: Value| json!({"candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}}]});
    let mut events = Vec::new();
    for part in &message.parts {
        let delta = |piece| match part {
            Part::Text(_) => json!({"text": piece}),
            Part::Thinking(_) => json!({"text": piece, "thought": true}),
            Part::Call { name, input, .. } => json!({"functionCall": {"name": name, "args": input}}),
        };
        events.extend(part.pieces().into_iter().map(|(wait, piece)| (wait, chunk(delta(piece)))));
    }
    let mut last = chunk(json!({"text": ""}));
    last["candidates"][0]["finishReason"] = "STOP".into();
    last["usageMetadata"] = json!({
        "promptTokenCount": message.input_tokens + CACHE_READ_TOKENS, "cachedContentTokenCount": CACHE_READ_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
    });
    events.push(now(last));
    events
}
