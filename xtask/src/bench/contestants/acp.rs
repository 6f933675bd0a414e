//! Reads the output of the peers that relay the Agent Client Protocol.

use anyhow::Result;
use serde_json::Value;

use super::Tally;

/// Whether this line holds the response to the prompt. That one is short, so long lines are not searched.
pub fn ends_turn(line: &[u8]) -> bool {
    line.len() < 128 && memchr::memmem::find(line, br#""stopReason":"end_turn""#).is_some()
}

pub fn tally<'a>(messages: impl Iterator<Item = &'a str>) -> Result<Tally> {
    let mut tally = Tally::default();
    for message in messages {
        let message: Value = serde_json::from_str(message)?;
        let update = &message["params"]["update"];
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") => {
                tally.add_text(update["content"]["text"].as_str().unwrap_or_default())
            }
            Some("tool_call") => tally.calls += 1,
            Some("tool_call_update") => tally.results += 1,
            _ => {}
        }
    }
    Ok(tally)
}
