//! How many tokens an event of a stream holds, going by its length. Most APIs state usage only at an answer's end.

use serde_json::Value;

const BYTES_PER_TOKEN: usize = 4;
/// The parts of an event that hold a piece of the answer. Others may repeat the request.
const PIECES: [&str; 3] = ["delta", "choices", "candidates"];
/// The fields within those that hold what the model has written, as opposed to ids and signatures.
const WRITTEN: [&str; 7] =
    ["text", "content", "thinking", "reasoning", "reasoning_content", "partial_json", "arguments"];

/// An event that has any text counts as one token at least.
pub(super) fn estimated_tokens(event: &[u8]) -> u64 {
    let event: Value = serde_json::from_slice(event).unwrap_or_default();
    let bytes: usize = PIECES.iter().map(|name| written_bytes(&event[name], true)).sum();
    if bytes == 0 { 0 } else { (bytes / BYTES_PER_TOKEN).max(1) as u64 }
}

/// `is_written` says whether `value` counts if it is a string.
fn written_bytes(value: &Value, is_written: bool) -> usize {
    match value {
        Value::String(text) if is_written => text.len(),
        Value::Array(items) => items.iter().map(|item| written_bytes(item, false)).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| written_bytes(field, WRITTEN.contains(&name.as_str()))).sum()
        }
        _ => 0,
    }
}
