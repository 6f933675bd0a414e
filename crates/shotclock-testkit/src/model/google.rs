//! The Gemini API.

use serde_json::{Value, json};

use super::message::{Message, Part, Timed};

pub(super) fn events(message: &Message) -> Vec<Timed> {
    let mut events = Vec::new();
    for part in &message.parts {
        for piece in part.pieces() {
            events.push(Timed { wait: piece.wait, value: chunk(delta(part, &piece.value)) });
        }
    }
    let mut last = chunk(json!({"text": ""}));
    last["candidates"][0]["finishReason"] =
        message.stop_reason(["STOP", "STOP", "MAX_TOKENS", "SAFETY"]).into();
    last["usageMetadata"] = json!({
        "promptTokenCount": message.tokens.prompt(),
        "cachedContentTokenCount": message.tokens.cache_read,
        "candidatesTokenCount": message.tokens.text,
        "thoughtsTokenCount": message.tokens.reasoning,
    });
    events.push(Timed::now(last));
    events
}

fn delta(part: &Part, piece: &str) -> Value {
    match part {
        Part::Text(_) => json!({"text": piece}),
        Part::Thinking(_) => json!({"text": piece, "thought": true}),
        Part::Call { name, input, .. } => json!({"functionCall": {"name": name, "args": input}}),
    }
}

fn chunk(delta: Value) -> Value {
    json!({"candidates": [{"index": 0, "content": {"role": "model", "parts": [delta]}}]})
}
