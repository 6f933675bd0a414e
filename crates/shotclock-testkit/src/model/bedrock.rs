//! Amazon Bedrock's stream: the events of the Messages API, each in a binary frame.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

pub(super) const MEDIA_TYPE: &str = "application/vnd.amazon.eventstream";

/// An event such as `{"exception": "throttlingException", "message": "..."}` becomes that exception.
pub(super) fn frame(event: &Value) -> Vec<u8> {
    let (named, message_type, payload) = match event["exception"].as_str() {
        Some(kind) => ((":exception-type", kind), "exception", json!({ "message": event["message"] })),
        None => {
            ((":event-type", "chunk"), "event", json!({ "bytes": BASE64_STANDARD.encode(event.to_string()) }))
        }
    };
    let mut headers = Vec::new();
    for (name, value) in [named, (":content-type", "application/json"), (":message-type", message_type)] {
        headers.push(name.len() as u8);
        headers.extend(name.as_bytes());
        // The type of a string.
        headers.push(7);
        headers.extend((value.len() as u16).to_be_bytes());
        headers.extend(value.as_bytes());
    }
    let payload = payload.to_string();

    let mut frame = Vec::new();
    frame.extend(((headers.len() + payload.len() + 16) as u32).to_be_bytes());
    frame.extend((headers.len() as u32).to_be_bytes());
    add_checksum(&mut frame);
    frame.extend(headers);
    frame.extend(payload.as_bytes());
    add_checksum(&mut frame);
    frame
}

fn add_checksum(frame: &mut Vec<u8>) {
    let mut checksum = flate2::Crc::new();
    checksum.update(frame);
    frame.extend(checksum.sum().to_be_bytes());
}
